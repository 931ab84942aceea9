"""What the first release stored opens, whole, in this one. The archive is never made again.

It holds a benchmark's root with its tasks, a repository with a verified race, and a chat. All the
models' replies in it were scripted.
"""

import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from support.bench import column
from support.command import bakeoff
from support.files import contents, git
from support.terminal import Terminal

from bakeoff.scripted import Reply, ScriptedServer, Tokens, steps

ARCHIVE = Path(__file__).with_name("format-1.tar.gz")


@pytest.fixture(autouse=True)
def unpacked():
    subprocess.run(["tar", "--no-same-owner", "-xzf", ARCHIVE], check=True)


def test_the_root_gives_the_rows_that_it_stored_and_every_trial_opens():
    stored = json.loads(Path("root/benchmark.json").read_text())["trials"]
    rows = bakeoff("report", "root", "--json").rows
    for old, new in zip(stored, rows, strict=True):
        assert {name: new[name] for name in old} == old | {
            "dir": str(Path("root", old["dir"]).absolute())
        }
    assert column(rows, "solved") == [True, False, True, None]

    show = ["show", rows[2]["id"], "--bench-root", "root"]
    shown = bakeoff(*show, "--diff", "--transcript", "--checkout", "out", "--json").json
    assert "+hello" in shown["diff"] and shown["transcript"][-1]["type"] == "verified"
    assert contents(Path("out")) == {"greeting.txt": (False, b"hello\n")}


def test_the_root_takes_its_tasks_as_unchanged_and_its_interrupted_trial_goes_on():
    with ScriptedServer(steps("unused", usage=Tokens(100, 10, cost=1.0))) as server:
        flags = ["--agent", "reference,idle", "--model", "m,cut", "--base-url", server.url]
        rows = bakeoff("bench", "tasks", *flags, "--bench-root", "root", "--json").rows
    assert [(request.model, request.turn) for request in server.requests] == [("cut", 1)]
    assert column(rows, "solved") == [True, False, True, True]
    assert column(rows, "cost_usd") == [0, 0, 2, 2]


def test_the_race_is_listed_and_its_winner_applied():
    git("repository", "init", "-q")
    runs = bakeoff("list", "--json", cwd="repository").json["runs"]
    assert [(run["command"], run["winner"]) for run in runs] == [
        ("verify", "right"),
        ("run", "right"),
    ]
    bakeoff("apply", "--run", "last", cwd="repository")
    assert Path("repository/greeting").read_text() == "hello\n"


def test_the_chat_goes_on_with_its_history_and_its_cost(tmp_path):
    (chat,) = Path("state/bakeoff/chats").glob("*/chat.json")
    env = {"XDG_STATE_HOME": str(tmp_path / "state")}
    with ScriptedServer(lambda _: Reply("Still here.", usage=Tokens(10, 5, cost=0.25))) as server:
        flags = ["--resume", chat.parent.name, "--base-url", server.url]
        with Terminal("chat", *flags, env=env) as terminal:
            terminal.answer("$0.25", "And now?")
            terminal.see("Still here.")
            terminal.answer("$0.50", "/exit")
            assert terminal.wait() == 0
    assert "What is the word?" in server.requests[0].text
    assert "The word is hello." in server.requests[0].text


@pytest.mark.parametrize("file", ["ledger.db", "events.jsonl", "verifier.json"])
def test_what_a_later_release_stored_is_refused(file):
    path = next(Path("root").glob(f"**/m-none/*/{file}"), Path("root", file))
    if file == "ledger.db":
        with closing(sqlite3.connect(path)) as ledger:
            ledger.execute("PRAGMA user_version = 999")
    else:
        path.write_text(path.read_text().replace('"version": 1', '"version": 999', 1))
    ran = bakeoff("show", "--agent", "m", "--transcript", "--bench-root", "root", expect=2)
    assert "format version 999" in ran.stderr and "upgrade" in ran.stderr
