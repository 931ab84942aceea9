"""A small benchmark, run for real with command agents."""

import asyncio

from bakeoff.scripted import steps
from support.files import write
from support.tasks import command_agents

VERIFIER = """
import json, os, pathlib
answer = pathlib.Path(os.environ["BAKEOFF_CANDIDATE"], "answer.txt").read_text()
passed = answer.startswith("right")
checks = [{"name": "the answer is right", "passed": passed, "message": f"found {answer}"}]
report = {"version": 1, "score": {"percentage": 100 * passed, "hardFailPassed": True}}
pathlib.Path(os.environ["BAKEOFF_REPORT"]).write_text(json.dumps({**report, "checks": checks}))
"""
SOLVE = "echo right > answer.txt"


def solve_once_exists(file):
    """Return a model's script that waits for `file` to exist, and then solves its task."""

    async def script(request):
        while not file.exists():
            await asyncio.sleep(0.05)
        return steps(SOLVE)(request)

    return script


def suite(folder, tasks=("alpha", "beta"), **agents):
    """Write tasks that `SOLVE` solves, and settings that name each command as an agent."""
    for task in tasks:
        files = {
            "project.toml": f'[project]\nid = "{task}"\nversion = 1\n',
            "instruction.md": f"Put the right answer to {task} in answer.txt.\n",
            "workspace/answer.txt": "unanswered\n",
            "solution/answer.txt": "right\n",
            "verifier/run_verifier.py": VERIFIER,
        }
        write(folder / "tasks" / task, files)
    command_agents(folder, agents)
    return folder / "tasks"
