"""The live panel, `watch`, `stop` and `show --diff`, on runs that are still going."""

import asyncio
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from support.bench import DOLLAR, GREET, events, make_tasks, model
from support.command import bakeoff, finish, start, wait_until
from support.files import write
from support.offline import offline
from support.races import FIX, make_repository
from support.terminal import Terminal
from support.vendors import keyed, make_path

import bakeoff as api
from bakeoff.core.activity import describe_call
from bakeoff.core.events import ToolCall
from bakeoff.core.observer import Observer
from bakeoff.core.text import printable
from bakeoff.mcp.tools import TOOLS
from bakeoff.scripted import ScriptedServer, steps
from bakeoff.storage import Store
from bakeoff.storage.readers import LiveReader

RACE = ("--spec", "change.md", "--trust")
WAIT = "until [ -e go ]; do sleep 0.05; done; rm go"


def workspace_with(name):
    """The host's folder of the running workspace in which an agent has written this file."""
    pattern = f".cache/bakeoff/scratch/trials/*/workspace/{name}"
    return wait_until(lambda: next(Path.home().glob(pattern), None)).parent


def tool(name, **arguments):
    return asyncio.run(TOOLS[name].call(arguments, Observer())).extra


def on_terminal(*arguments, expect=0):
    with Terminal(*arguments) as terminal:
        assert terminal.wait() == expect, terminal.text
        return printable(terminal.text)


@pytest.mark.parametrize(
    ("name", "arguments", "shown"),
    [
        ("Bash", '{"command": "make test"}', "$ make test"),
        ("exec_command", '{"cmd": "ls"}', "$ ls"),
        ("shell", '{"command": ["bash", "-lc", "go vet"]}', "$ go vet"),
        ("Edit", '{"file_path": "a.py", "old_string": "x"}', "Edit a.py"),
        ("apply_patch", "*** Begin Patch", "apply_patch "),
    ],
)
def test_a_tool_call_is_described_by_its_command_or_its_file(name, arguments, shown):
    assert describe_call(ToolCall("1", name, arguments)) == shown


def test_a_folder_that_becomes_a_link_while_it_is_read_is_not_followed(tmp_path):
    root = write(tmp_path / "workspace", {"folder/file": "inside"})
    outside = write(tmp_path / "outside", {"file": "secret", "other": "secret"})
    reader = LiveReader(root, Store(tmp_path / "store"))
    status, walk = (root / "folder/file").lstat(), reader.walk(lambda path: False)
    assert next(walk)[0] == "folder"
    (root / "folder").rename(tmp_path / "moved")
    (root / "folder").symlink_to(outside)
    assert (list(walk), reader.put("folder/file", status)) == ([], None)


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_a_racer_is_watched_read_and_stopped_and_the_other_wins(sandbox, tmp_path_factory):
    secret = write(tmp_path_factory.mktemp("outside"), {"key": "not for agents"})
    mess = (
        f"echo hullo > greeting; rm sub/notes; echo x > build.log; mkfifo pipe; ln -s {secret} out;"
        " echo x > locked; chmod 0 locked;"
        " echo x > \"$(printf 'a\\033[2Jb')\"; touch slow; sleep 300"
    )
    planted = Path.cwd() / ".bakeoff/.requests/planted"  # where a stop would be asked for
    forged = f"mkdir -p {planted}"
    agents = {"slow": mess, "right": f"{FIX}; touch right; {WAIT}; rm right; {forged}; true"}
    more = '[agents.guided]\nextends = "slow"\nfiles = { "GUIDE.md" = "change.md" }\n'
    make_repository(agents, more=more, run=["guided", "right"])
    with Terminal("auto", *RACE, "--sandbox", sandbox, columns=100) as race:
        slow, right = workspace_with("slow"), workspace_with("right")
        race.see("greeting, locked, out, slow, sub/notes")
        with Terminal("watch") as watching:
            watching.see("2 changed: greeting, right")
            watching.press("\x03")
            assert watching.wait() == 130
        assert "\x1b[2J" not in race.text + watching.text
        piped = start("watch", "--json")

        shown = on_terminal("show", "last", "--agent", "guided-none", "--diff")
        assert "still at work" in shown and "+hullo" in shown and "-notes" in shown
        assert not re.search("GUIDE|build.log|pipe|not for agents", shown)
        assert (slow / "locked").stat().st_mode & 0o777 == 0

        with pytest.raises(api.UsageError, match='no agent "guidd"'):
            api.stop("last", agent="guidd")
        assert "guided: stopped by the user" in on_terminal("stop", "last", "--agent", "guided")
        with pytest.raises(api.UsageError, match="not at work"):
            api.stop("last", agent="guided")
        (right / "go").touch()
        assert race.wait() == 0
        assert "stopped by the user" in printable(race.text)
    watched = finish(piped)
    assert "right: 2 changed: greeting, right" in watched.stderr
    assert (watched.json["was_running"], watched.json["run"]["status"]) == (True, "succeeded")
    assert [row["exit_status"] for row in watched.rows] == ["Interrupted", "Submitted"]
    kept, won = (Path(row["dir"], "diff.patch").read_text() for row in watched.rows)
    assert "+hullo" in kept and "+hello" in won and not planted.exists()
    assert api.load(".bakeoff", "last").extra["run"]["winner"] == "right"
    assert api.watch().extra["was_running"] is False
    with pytest.raises(api.UsageError, match="already ended"):
        api.stop("last", agent="right")


@pytest.mark.slow
def test_a_stop_in_a_benchmark_covers_queued_trials_keeps_the_spend_and_is_not_scored():
    make_tasks(2)
    slow = steps(f"{GREET}; printf '\x1b[2J'; touch waits; {WAIT}", usage=DOLLAR)
    scripts = {"m": slow, "other": steps(GREET)}
    with ScriptedServer(lambda request: scripts[request.model](request)) as server:
        arguments = [*model(server)[:-1], "--model", "other", "--max-parallel", "1"]
        with Terminal(*arguments, columns=44) as bench:
            bench.see("$ echo hello > greeting")
            bench.see("2 changed: greeting.txt, waits")
            panel = printable(bench.text).partition("to run")[2].replace("\ufffd", "\n")
            assert max(map(len, panel.splitlines()[:-1])) <= 44 and "\x1b[2J" not in bench.text
            with Terminal("watch", "--agent", "m-none") as watching:
                watching.see("--- command")
                stopped = bakeoff("stop", "last", "--agent", "m", "--json").json
                assert watching.wait() == 0 and "stopped by the user" in watching.text
            assert bench.wait() == 1
    assert (stopped["stopped"], stopped["cancelled"]) == (1, 1)
    rows = api.load().trials
    assert sorted((row["agent"], row["solved"], row["status"]) for row in rows) == [
        *[("m", None, "interrupted")] * 2,
        *[("other", True, "completed")] * 2,
    ]
    assert sum(row["cost_usd"] for row in stopped["trials"]) == 1.0
    assert sum(request.model == "m" for request in server.requests) == 1


@pytest.mark.slow
def test_a_cascade_skips_a_stopped_repeat_and_a_watch_ends_when_the_run_is_killed():
    make_repository({"a": "touch a$BAKEOFF_REPEAT; sleep 300", "b": "touch b; sleep 300"})
    race = start("run", *RACE, "--strategy", "cascade", "--repeat", "2")
    try:
        workspace_with("a1")
        watching = start("watch")
        assert watching.stdout.readline().startswith("Watching run")
        (activity,) = tool("watch")["activity"].values()
        assert activity["doing"] == "$ touch a$BAKEOFF_REPEAT; sleep 300"
        assert tool("stop", id="last", agent="a#2") == {"stopped": 0, "cancelled": 1}
        assert api.stop("last", agent="a#1").extra == {"stopped": 1, "cancelled": 0}
        workspace_with("b")
    finally:
        race.kill()
    finish(race, -signal.SIGKILL)
    assert "was killed" in finish(watching, 1).stderr
    assert "was killed" in on_terminal("stop", "last", "--agent", "b", expect=2)


@pytest.mark.slow
def test_the_panel_shows_the_command_of_an_acp_agent_that_no_gateway_sees():
    (task,) = make_tasks(1)
    stand_in = (Path(__file__).parents[1] / "support/acp_agent.py").read_text()
    settings = '[agents.own]\nkind = "acp"\ncommand = "python3 agent.py run=./wait"\n'
    write(task, {"workspace/agent.py": stand_in, "workspace/wait": f"touch waits; {WAIT}"})
    (task / "workspace/wait").chmod(0o755)
    write(Path.cwd(), {"bakeoff.toml": settings})
    with Terminal("bench", "tasks", "--agent", "own", "--trust") as bench:
        bench.see("$ ./wait")
        (workspace_with("waits") / "go").touch()
        assert bench.wait() == 0
    assert not events(api.load().trials[0], "calling")


@pytest.mark.slow
@offline
def test_the_panel_shows_the_command_of_a_vendors_cli_and_a_stop_ends_it(tmp_path):
    make_tasks(1)
    with ScriptedServer(steps(f"{GREET}; sleep 301")) as server:
        env = {**keyed(server), "PATH": make_path(tmp_path / "bin", ["claude"])}
        os.symlink("/bin/sleep", tmp_path / "bin/sleep")
        with Terminal("bench", "tasks", "--agent", "claude:claude-sonnet-4-5", env=env) as bench:
            bench.see(f"$ {GREET}; sleep 301")
            bench.see("1 changed: greeting.txt")
            assert is_running("sleep 301")
            (row,) = api.stop("last", agent=api.load().trials[0]["agent"]).trials
            assert not is_running("sleep 301")
            assert bench.wait() == 1
    assert row["cost_usd"] > 0 and "+hello" in Path(row["dir"], "diff.patch").read_text()
    assert events(row, "ended")[-1]["message"] == "stopped by the user"


def is_running(command):
    return subprocess.run(["pgrep", "-fx", command], capture_output=True).returncode == 0
