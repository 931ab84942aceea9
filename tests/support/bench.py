"""Small benchmarks: a task that wants a greeting, and reading back what a root holds."""

import json
from pathlib import Path

from bakeoff.scripted import Tokens, steps
from support.files import write

ROOT = Path(".bakeoff/bench")
GREET = "echo hello > greeting.txt"
DOLLAR = Tokens(100, 10, cost=1.0)
solves = steps(GREET)


def make_task(name="greet", check="grep -qx hello greeting.txt", more="", parent="tasks"):
    project = f"[project]\nid = '{name}'\n[verification]\nformat = 'exit'\ncommand = '{check}'\n"
    files = {
        "project.toml": project + more,
        "instruction.md": f"Task <{name}>: write hello to greeting.txt.\n",
        "workspace/greeting.txt": "nothing yet\n",
        "solution/greeting.txt": "hello\n",
    }
    return write(Path(parent, name), files)


def make_tasks(number):
    return [make_task(f"t{index}") for index in range(number)]


def model(server, name="m"):
    """The arguments of a benchmark of ./tasks with this server's model."""
    return ["bench", "tasks", "--model", name, "--base-url", server.url, "--json"]


def events(trial, *types):
    """The whole lines of the transcript of a trial, given by its row or its folder."""
    path = Path(trial["dir"] if isinstance(trial, dict) else trial, "events.jsonl")
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    return [event for event in map(json.loads, lines) if not types or event["type"] in types]


def trial_folder(task="greet", agent="m"):
    return ROOT / f"{task}@1" / f"{agent}-none" / "run-01"


def stored(row, name="result.json"):
    return json.loads(Path(row["dir"], name).read_text())


def column(rows, name):
    return [row[name] for row in rows]
