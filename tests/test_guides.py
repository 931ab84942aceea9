"""A reader who follows a guide from top to bottom gets the result that it describes."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.guides import Model, make_project
from support.offline import offline
from support.vendors import KEY, keyed, make_path

from bakeoff.scripted import ScriptedServer

DOCS = Path(__file__).parents[1] / "docs"
pytestmark = pytest.mark.slow


def follow(guide, root, monkeypatch, model):
    """Run a guide's commands, and add its settings to bakeoff.toml. Return all that was printed."""
    clis = make_path(root.parent / "bin", ("claude", "codex"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{clis}:/usr/bin:/bin")
    printed = ""
    blocks = re.findall(r"^```(sh|toml)\n(.*?)^```", (DOCS / guide).read_text(), re.M | re.S)
    with ScriptedServer(model, KEY) as server:
        for name, value in keyed(server).items():
            monkeypatch.setenv(name, value)
        for language, text in blocks:
            if language == "toml":
                with (root / "bakeoff.toml").open("a") as settings:
                    settings.write(f"\n{text}")
                continue
            ran = subprocess.run(["bash", "-ec", text], cwd=root, capture_output=True, text=True)
            assert ran.returncode == 0, f"{text}\n{ran.stdout}{ran.stderr}"
            printed += ran.stdout
    return printed


@offline
def test_the_race_guide_applies_the_right_patch_and_takes_it_back(monkeypatch):
    root = make_project(commits=0)
    before = (root / "textkit.py").read_text()
    printed = follow("race-guide.md", root, monkeypatch, Model())
    assert "Applied: the patch of claude" in printed
    assert "isalnum" in printed
    assert (root / "textkit.py").read_text() == before


@offline
def test_the_benchmark_guide_scores_three_agents_and_backtests_them(monkeypatch):
    root = make_project(commits=1)
    printed = follow("benchmark-guide.md", root, monkeypatch, Model())
    assert (root / ".bakeoff/bench/metrics.csv").read_text().count(",passed,") == 3
    assert "Selected by cascade" in printed
    assert len(list(root.parent.glob("my-tasks/*/instruction.md"))) == 2


@offline
def test_the_agents_md_guide_compares_each_variant_with_its_base(monkeypatch):
    root = make_project(commits=1)
    model = Model(fails=lambda request, _: "on two inputs" not in request.text)
    printed = follow("agents-md-guide.md", root, monkeypatch, model)
    assert re.search(r"with-guide vs plain +0% +100%", printed)
    assert (root / ".bakeoff/bench/metrics.csv").read_text().count(",passed,") == 2


@offline
def test_the_ci_guide_compares_a_run_with_the_committed_baseline(monkeypatch):
    root = make_project(commits=1)
    printed = follow("ci.md", root, monkeypatch, Model())
    assert re.search(r"gpt-6-luna +100% +100%", printed)
