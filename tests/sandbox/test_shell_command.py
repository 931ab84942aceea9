"""`bakeoff shell`, as a user types it."""

import os
import pty
import select
import subprocess

import pytest
from support.command import BAKEOFF, bakeoff
from support.files import contents, git, write

TASK = {
    "project.toml": '[project]\nid = "greet"\n[verification]\ncommand = "true"\nformat = "exit"\n',
    "instruction.md": "Say hello.",
    "workspace/word": "before\n",
    "solution/word": "after\n",
    "verifier/hidden": "SECRET",
}


@pytest.fixture
def task(tmp_path):
    return write(tmp_path / "task", TASK)


@pytest.mark.backends(files=True)
def test_a_command_sees_what_an_agent_sees_and_changes_nothing(rig, task, tmp_path):
    before = contents(tmp_path)
    script = f'cat word "$BAKEOFF_PROMPT_FILE" {task}/verifier/hidden; rm word; exit 7'
    ran = bakeoff("shell", "task", "--sandbox", rig.backend.name, "--", script, expect=7)
    assert ran.stdout.strip() == "before\nSay hello."
    assert contents(tmp_path) == before


def test_with_no_target_it_opens_the_repository_and_passes_arguments_whole(tmp_path):
    git(write(tmp_path, {"a file": "uncommitted"}), "init")
    assert bakeoff("shell", "--", "cat", "--", "a file").stdout == "uncommitted"


def test_a_trial_is_opened_with_its_changes(task):
    bakeoff("bench", task, "--agent", "reference,idle")
    assert bakeoff("shell", "last", "--agent", "reference", "--", "cat word").stdout == "after\n"
    assert "--agent" in bakeoff("shell", "last", expect=2).stderr


@pytest.mark.backends("bubblewrap", "container")
def test_hosts_are_allowed_and_refused_as_for_an_agent(rig, task, server):
    flags = ["--sandbox", rig.backend.name, "--allow-host", server.host]
    ran = bakeoff("shell", task, *flags, "--", f"curl -s {server.host} http://refused.test")
    assert ran.stdout.startswith("hello") and "--allow-host refused.test" in ran.stderr
    assert "deny_hosts" in ran.stderr


def test_a_failing_setup_can_be_left_out(task):
    write(task, {"project.toml": TASK["project.toml"] + '[environment]\nsetup = "exit 9"\n'})
    assert "setup" in bakeoff("shell", task, "--", "true", expect=1).stderr
    bakeoff("shell", task, "--no-setup", "--", "true")


def test_bad_targets_are_named(task, tmp_path):
    write(tmp_path / "other", TASK)
    for words, complaint in {
        (): "not in a git repository",
        ("task", "ls"): "a command goes after --",
        (".",): "holds 2 tasks",
        ("no/such",): "does not exist",
        ("abc",): 'no run or trial with the id "abc"',
    }.items():
        assert complaint in bakeoff("shell", *words, expect=2).stderr


@pytest.mark.backends(files=True)
def test_on_a_terminal_it_is_a_shell_that_survives_ctrl_c(rig, task):
    def answer(keys, awaited):
        os.write(terminal, keys)
        shown = b""
        while awaited not in shown:
            assert select.select([terminal], [], [], 60)[0], shown
            shown += os.read(terminal, 4096)
        return shown

    terminal, inside = pty.openpty()
    command = ["setsid", "--ctty", "--wait", BAKEOFF, "shell", task, "--sandbox", rig.backend.name]
    with subprocess.Popen(command, stdin=inside, stdout=inside, stderr=inside) as process:
        try:
            answer(b"", b"[bakeoff]")
            answer(b"sh -c 'echo $((6 * 7))nd; exec sleep 600'\n", b"42nd")
            answer(b"\x03", b"[bakeoff]")
            if not rig.image:  # a container has a terminal of its own
                typing = b"import fcntl, termios; fcntl.ioctl(0, termios.TIOCSTI, b' ')"
                answer(b'python3 -c "%s"\n' % typing, b"PermissionError")
            answer(b"exit 5\n", b"exit")
            assert process.wait(60) == 5
        finally:
            process.kill()
            os.close(terminal)
            os.close(inside)
