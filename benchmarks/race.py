"""Measure what a race costs beyond its agents, in runs of its repository's whole test suite.

Three scripted agents each add a function and a test at once. The figure is the CPU time of
`bakeoff auto` and its children, divided by that of one run of the suite outside any sandbox.
"""

import json
import sys
import tempfile
from pathlib import Path
from statistics import median

from bakeoff.storage import remove, run_git
from benchmarks.harnesses import BAKEOFF, timed
from benchmarks.mining import MODULES, make_repository

AGENTS = ("first", "second", "third")
PYTEST = f"{sys.executable} -m pytest -q"
AGENT = """\
printf '\\ndef double(value):  # %s\\n    return value * 2\\n' "$1" >> part0.py
printf '\\ndef test_%s():\\n    assert part0.double(2) == 4\\n' "$1" >> tests/test_part0.py
"""


def measure(runs, *, tiny=False):
    """Race on a generated repository, and return the figures by name."""
    folder = Path(tempfile.mkdtemp())
    try:
        repo = make_repository(folder / "repo", 3 if tiny else MODULES, features=0)
        _add_agents(repo)
        suite = median(timed(PYTEST.split(), repo).all_cpu for _ in range(runs))
        command = [BAKEOFF, "auto", "--description", "Add part0.double", "--trust"]
        command += ["--run-agent", ",".join(AGENTS), "--sandbox", "bubblewrap"]
        races = [_race(command, repo) for _ in range(runs)]
    finally:
        remove(folder)
    cpu = median(race.all_cpu for race in races)
    figures = {
        "ratio": cpu / suite,
        "seconds": median(race.seconds for race in races),
        "CPU seconds of the driver": median(race.driver_cpu for race in races),
        "CPU seconds of the whole suite": suite,
    }
    return {name: round(value, 2) for name, value in figures.items()}


def _add_agents(repo):
    agents = "".join(f'[agents.{name}]\ncommand = "sh agent.sh {name}"\n' for name in AGENTS)
    (repo / "bakeoff.toml").write_text(f"{agents}[checks]\ntests = {json.dumps(PYTEST)}\n")
    (repo / "agent.sh").write_text(AGENT)
    (repo / ".gitignore").write_text("__pycache__\n.pytest_cache\n")
    run_git("add", "-A", cwd=repo)
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
    run_git(*identity, "commit", "-qm", "Add the agents", cwd=repo)


def _race(command, repo):
    """Time one race with no stored results. Fail unless tests chose its winner."""
    remove(repo / ".bakeoff")
    with tempfile.NamedTemporaryFile("r") as result:
        measured = timed(["sh", "-c", 'exec "$@" --json > "$0"', result.name, *command], repo)
        assert json.load(result)["evidence"] == "tests"
    return measured
