"""A chat's `!command` and `/diff`, and the instruction files that it reads."""

from pathlib import Path

import pytest
from support.command import wait_until
from support.files import git, write
from support.terminal import Terminal

from bakeoff.chat.changes import ChatChanges
from bakeoff.chat.guidance import read_guidance
from bakeoff.core.errors import UsageError
from bakeoff.scripted import Reply, ScriptedServer


def say(chat, text):
    """Type at the next prompt, and return what was shown since the last one."""
    shown = chat.see("\n\nscripted")
    chat.answer("\n>", text)
    return shown


@pytest.mark.slow
def test_the_users_commands_reach_the_model_and_the_diff_also_after_resuming(tmp_path):
    files = {"a.txt": "old\n", "mine.txt": "committed\n", ".gitignore": "*.log\n"}
    write(tmp_path, {**files, "CLAUDE.md": "Use tabs. See @style.md.", "style.md": "No globals."})
    git(tmp_path, "init")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-m", "start")
    write(tmp_path, {"mine.txt": "edited before the chat\n"})
    outside = write(tmp_path.with_name(tmp_path.name + "-outside"), {"secret": "not for the chat"})

    def script(request):
        return Reply("Done.") if request.turn else Reply("Editing.", "echo new > a.txt")

    with ScriptedServer(script) as server:
        flags = ["chat", "--yes", "--model", "scripted", "--base-url", server.url]
        with Terminal(*flags, columns=80) as chat:
            say(chat, "/help")
            shown = say(chat, "/diff")
            assert "/diff" in shown and "!COMMAND" in shown
            assert "No file has changed" in say(chat, "!")
            assert "no command after" in say(chat, f"!seq 101 130; cat {outside}/secret")
            shown = say(chat, "!echo $((6 * 7))th; sleep 0.2; touch made.txt x.log; sleep 600")
            assert "101\n102" in shown and "130" in shown and "Exit status 1." in shown
            assert "not for the chat" not in shown
            wait_until(Path("x.log").exists)
            chat.press("\x03")
            assert "42th\n\nThe command was stopped" in say(chat, "/exit")
            assert chat.wait() == 0 and not server.requests
        with Terminal(*flags, "--resume", "last", columns=80) as chat:
            say(chat, "Change it.")
            say(chat, "/diff")
            shown = say(chat, "/exit")
            assert chat.wait() == 0
    assert "-old\n+new" in shown and "b/made.txt" in shown
    assert "mine.txt" not in shown and "x.log" not in shown
    told = server.requests[0].text
    for text in ("Use tabs.", "No globals.", "ran this command themselves", "129\n130", "42th"):
        assert text in told


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"AGENTS.md": "one @b.md", "CLAUDE.md": "two", "b.md": "three"}, ["one @b.md"]),
        ({"AGENTS.md": "\n", ".claude/CLAUDE.md": "\ufeffone\r\n"}, ["one"]),
        ({"AGENTS.md": "one", "sub/CLAUDE.md": "@../AGENTS.md"}, ["one", "@../AGENTS.md"]),
        ({"CLAUDE.md": "@a\\ b.md", "a b.md": "@CLAUDE.md"}, ["@a\\ b.md", "@CLAUDE.md"]),
        ({"CLAUDE.md": "` @b` me@b\n```\n@b\n```", "b": "two"}, ["` @b` me@b\n```\n@b\n```"]),
        ({"CLAUDE.md": "@../outside @missing", "../outside": "two"}, ["@../outside @missing"]),
    ],
)
def test_claude_md_stands_in_for_agents_md_with_its_imports(tmp_path, files, expected):
    root = write(tmp_path / "project", {"sub/x": "", **files})
    found = read_guidance(root, root / "sub", pytest.fail)
    assert [text.partition("says:\n\n")[2] for text in found] == expected


def test_changes_are_found_without_a_repository_and_in_a_nested_one(tmp_path):
    root = write(tmp_path / "project", {"gone": "x\n", "kept": "x\n", "inner/a": "one\n"})
    git(root / "inner", "init")
    changes = ChatChanges("id", root)
    with pytest.raises(UsageError, match="no copy"):
        changes.patch()
    changes.remember_start()
    assert changes.patch() == ""
    (root / "gone").unlink()
    write(root, {"inner/a": "two\n", ".gitignore": "kept\n", "large": "x" * 3_000_000})
    patch = changes.patch()
    assert "--- a/gone\n+++ /dev/null" in patch and "-one\n+two" in patch
    assert "too large to compare: 3,000,000 bytes" in patch and "a/kept" not in patch
