"""The manual's commands run, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from support.mining import History
from support.offline import offline
from support.vendors import KEY, keyed, make_path

from bakeoff.cli.app import build
from bakeoff.scripted import ScriptedServer, steps

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def commands(page, program):
    blocks = re.findall(r"^```(?:sh|bash|console)\n(.*?)^```", page.read_text(), re.M | re.S)
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    return [line for line in lines if line.startswith(f"{program} ")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_command_flag_and_link_of_a_page_exists(page):
    tree = typer.main.get_command(build())
    for line in commands(page, "bakeoff"):
        command, words = tree, shlex.split(line, comments=True)[1:]
        while words and hasattr(command, "commands") and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        flags = {flag for parameter in command.params for flag in parameter.opts} | {"--help"}
        own = words[: min((words.index(it) for it in ("--", "|") if it in words), default=None)]
        assert {word for word in own if re.fullmatch(r"--?[a-z-]+", word)} <= flags, line
    for line in commands(page, "make"):
        assert f"\n{line.split()[1]}:" in (ROOT / "Makefile").read_text(), line
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in headings]


@pytest.mark.slow
@offline
def test_the_readmes_commands_go_from_a_repository_to_a_report_and_a_patch(tmp_path, monkeypatch):
    test = "import calc\n\n\ndef test_{0}():\n    assert calc.{0}\n"
    start = {
        "calc.py": "old = 1\n",
        "test_old.py": test.format("old"),
        ".gitignore": "__pycache__\n",
    }
    history = History({**start, "pytest.ini": "[pytest]\n"})
    source = "def double(number):\n    return number * 2\n"
    cases = test.format("double").replace("calc.double", "[*map(calc.double, (2, 7))] == [4, 14]")
    message = "Add calc.double(number), which returns twice the number that it is given, exactly"
    history.commit(message, {"calc.py": start["calc.py"] + source, "test_double.py": cases})
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{make_path(tmp_path / 'bin')}")

    solution = "echo 'double = verbose = lambda n: n + n' >> calc.py"
    with ScriptedServer(steps(solution), KEY) as server:
        for name, value in keyed(server).items():
            monkeypatch.setenv(name, value)
        for line in commands(ROOT / "README.md", "bakeoff"):
            ran = subprocess.run(line, shell=True, cwd=history.root, capture_output=True, text=True)
            assert ran.returncode == 0, f"{line}\n{ran.stdout}{ran.stderr}"

    assert (history.root / ".bakeoff/bench/metrics.csv").read_text().count(",passed,") == 3
    assert "Selected by cascade" in (history.root / ".bakeoff/bench/report.html").read_text()
    assert "verbose" in (history.root / "calc.py").read_text()
