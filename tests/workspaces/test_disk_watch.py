"""A full scratch disk, through the installed command. The disk is a tmpfs that only it sees."""

import json
import subprocess
import threading
from pathlib import Path

import pytest
from support.bench import GREET, column, make_task, make_tasks
from support.command import BAKEOFF, Ran
from support.files import write
from support.variants import SERVER

from bakeoff.scripted import Reply, ScriptedServer

pytestmark = pytest.mark.slow

SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
FILL = "cat /dev/zero >"


@pytest.fixture
def disk(tmp_path):
    """A 560 MB tmpfs in a mount namespace: its path there and here, and how to run there."""
    inside = tmp_path / "disk"
    inside.mkdir()
    script = f"mount -t tmpfs -o size=560m tmpfs {inside} && echo ready && cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "-Urm", "sh", "-c", script], **pipes) as holder:
        if not holder.stdout.readline():
            pytest.skip("unshare cannot mount a tmpfs here")

        class Disk:
            path = inside

            def run(self, *command):
                enter = ["nsenter", f"-t{holder.pid}", "-U", "-m", "--preserve-credentials"]
                shell = ["sh", "-c", 'cd "$0" && exec "$@"', Path.cwd()]
                env = ["env", f"BAKEOFF_SCRATCH={inside}"]
                done = subprocess.run(
                    [*enter, *shell, *env, *command], capture_output=True, text=True, timeout=120
                )
                return Ran(done.returncode, done.stdout, done.stderr)

            def bench(self, *flags):
                return self.run(BAKEOFF, "bench", "tasks", "--json", "--max-parallel", "1", *flags)

        yield Disk()


@pytest.mark.parametrize("frees_it", [False, True])
def test_a_trial_is_left_out_and_starts_over_if_something_else_filled_the_disk(disk, frees_it):
    make_task()
    junk, first_run = disk.path / "junk", threading.Event()

    def script(request):
        if first_run.is_set() and request.turn == 0:
            disk.run("sh", "-c", f"head -c 558M /dev/zero >{junk}")
        if first_run.is_set() and request.turn == 1 and frees_it:
            disk.run("rm", junk)
        work = f"head -c 20M /dev/zero >/tmp/build && {GREET}; rm /tmp/build"
        return Reply(command=SUBMIT if request.turn else work)

    with ScriptedServer(script) as server:
        flags = ["--model", "m", "--base-url", server.url]
        first_run.set()
        (row,) = disk.bench(*flags).rows
        assert (row["exit_status"], row["solved"]) == ("Interrupted", None)
        first_run.clear()
        disk.run("rm", "-f", junk)
        assert column(disk.bench(*flags).rows, "solved") == [True]


@pytest.mark.parametrize("place", ["junk", "~/junk", "/tmp/junk"])
def test_an_agent_that_fills_the_disk_keeps_its_own_ending_and_the_others_run(disk, place):
    make_tasks(2)

    def script(request):
        return Reply(command=FILL + place if request.model == "hog" else f"{GREET}; {SUBMIT}")

    with ScriptedServer(script) as server:
        rows = disk.bench("--model", "hog,good", "--base-url", server.url, "--steps", "2").rows
    assert {(row["agent"], row["exit_status"], row["solved"]) for row in rows} == {
        ("hog", "LimitsExceeded", False),
        ("good", "Submitted", True),
    }


def test_a_command_agent_that_fills_the_disk_of_the_root_too_is_blamed(disk):
    make_task()
    commands = {
        "hog": f"{FILL}junk; true",
        "liar": "echo No space left on device; exit 1",
        "good": GREET,
    }
    tables = (f"[agents.{name}]\ncommand = {json.dumps(text)}\n" for name, text in commands.items())
    write(Path(), {"bakeoff.toml": "".join(tables)})
    rows = disk.bench("--agent", "hog,liar,good", "--bench-root", disk.path / "root").rows
    assert {row["agent"]: (row["exit_status"], row["solved"]) for row in rows} == {
        "hog": ("LimitsExceeded", False),
        "liar": ("AgentError", False),
        "good": ("Submitted", True),
    }


def test_an_agent_with_an_mcp_server_that_fills_the_disk_is_blamed(disk, monkeypatch, tmp_path):
    make_task()
    program = f'#!/bin/bash\n[ "$1" = --version ] && exit\n{FILL}junk\n'
    write(tmp_path, {"claude": program}).joinpath("claude").chmod(0o755)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-stand-in")
    settings = (
        "[agents.v]\nextends = 'claude:claude-sonnet-4-5'\nbinary = './claude'\n"
        "mcp_servers.search.command = 'bash server.sh'"
    )
    write(Path(), {"bakeoff.toml": settings, "tasks/greet/workspace/server.sh": SERVER})
    with ScriptedServer(lambda _: Reply("Done.")) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.origin)
        (row,) = disk.bench("--agent", "v", "--trust").rows
    assert (row["exit_status"], row["solved"]) == ("LimitsExceeded", False)


def test_the_user_is_told_when_trials_wait_for_space(disk):
    make_task()
    junk = disk.path / "junk"
    script = f"""
        head -c 100M /dev/zero >{junk}
        timeout 100 {BAKEOFF} bench tasks --agent reference --json 2>errors &
        timeout 100 sh -c 'until grep -qs "new trials wait" errors; do sleep 0.1; done' && rm {junk}
        wait
    """
    assert column(disk.run("sh", "-c", script).rows, "solved") == [True]
