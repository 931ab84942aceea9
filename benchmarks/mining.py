"""Measure what a mined task costs, in runs of its repository's whole test suite.

The figure is the CPU time of `tasks mine --limit 12` and its children for each kept task, divided
by the CPU time in the sandbox of one run of the newest task's verifier.
"""

import asyncio
import atexit
import json
import resource
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from statistics import median

from bakeoff.core.isolation import Policy
from bakeoff.sandbox import choose_backend
from bakeoff.storage import Store, remove, run_git
from bakeoff.tasks import load_task
from bakeoff.verify.reference import reference_of
from bakeoff.verify.running import VerifierRun
from bakeoff.workspaces import WorkspaceFactory
from benchmarks.harnesses import ROOT, timed

MODULES = 30
BURN = "python3 -c 'import time\nwhile time.process_time() < 0.5: pass'"
TESTS = """\
import pytest
import {module}

@pytest.mark.parametrize("n", range(40))
def test_total(n):
    assert {module}.total(range(n * 10_000)) == sum(range(n * 10_000))
"""


def make_repository(repo, modules, features):
    """Commit a project, and then features with tests. After every third comes a refactoring."""

    def commit(message, texts):
        for path, text in texts.items():
            (repo / path).parent.mkdir(parents=True, exist_ok=True)
            with (repo / path).open("a") as file:
                file.write(text)
        run_git("add", "-A", cwd=repo)
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
        run_git(*identity, "commit", "-qm", message, cwd=repo)

    repo.mkdir()
    run_git("init", "-q", cwd=repo)
    names = [f"part{number}" for number in range(modules)]
    commit(
        "Start",
        {"pytest.ini": "[pytest]\naddopts = -p no:hypothesispytest -p no:asyncio\n"}
        | {f"{name}.py": "def total(numbers):\n    return sum(numbers)\n" for name in names}
        | {f"tests/test_{name}.py": TESTS.format(module=name) for name in names},
    )
    for number in range(2, features + 2):
        name, function = names[number % modules], f"times_{number}"
        source, tests = f"{name}.py", f"tests/test_{name}.py"
        checks = "".join(f"    assert {name}.{function}({n}) == {n * number}\n" for n in (2, 3))
        commit(
            f"Add {name}.{function}, which multiplies its argument by {number}",
            {
                source: f"\ndef {function}(value):\n    return value * {number}\n",
                tests: f"\ndef test_{function}():\n{checks}",
            },
        )
        if number % 3 == 0:
            commit("Tidy", {source: f"# {number}\n", tests: f"\ndef test_{number}():\n    pass\n"})
    return repo


async def suite_seconds(folder, task_folder):
    """Return the CPU time that the sandbox takes to verify a task's reference solution."""
    policy = Policy(scratch=str(folder / "scratch"))
    backend = await choose_backend(policy, print)
    factory = WorkspaceFactory(Store(folder / "store"), backend, policy)
    task = load_task(task_folder, factory.store).task
    await factory.prepare(task)
    reference = await reference_of(factory, task)

    async def seconds(verifier):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        await VerifierRun(factory, replace(task, verifier=verifier), reference).outcome()
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    burnt = await seconds(replace(task.verifier, command=BURN))
    assert burnt >= 0.5, "the CPU time of processes in this sandbox is not counted"
    return median([await seconds(task.verifier) for _ in range(3)])


def measure(clone=None, *, tiny=False):
    """Mine a clone, or else a generated repository, and return the figures by name."""
    folder, limit = Path(tempfile.mkdtemp()), 2 if tiny else 12
    try:
        repo = clone or make_repository(folder / "repo", 3 if tiny else MODULES, limit)
        counter = ("env", f"PYTHONPATH={ROOT}", sys.executable, "-m", __name__, folder / "runs")
        mined = timed([*counter, "tasks", "mine", "--out", folder / "out", "--limit", limit], repo)
        runs = json.loads((folder / "runs").read_text())
        tasks = sorted(folder.glob("out/*/project.toml"), key=lambda path: _age(repo, path))
        suite = asyncio.run(suite_seconds(folder, tasks[0].parent))
    finally:
        remove(folder)
    figures = {
        "ratio": mined.all_cpu / len(tasks) / suite,
        "kept tasks": len(tasks),
        "CPU seconds": mined.all_cpu,
        "CPU seconds of the driver": mined.driver_cpu,
        "CPU seconds of the whole suite": suite,
    }
    return {name: round(value, 2) for name, value in (figures | runs).items()}


def _age(repo, project):
    """Return the number of commits since a task's own."""
    commit = project.read_text().partition('\ncommit = "')[2].partition('"')[0]
    return int(run_git("rev-list", "--count", f"{commit}..HEAD", cwd=repo).stdout)


def run_counted(file):
    """Run the `bakeoff` command, and write the number of its verifier runs to a file."""
    from bakeoff.cli import main

    runs, outcome = Counter(), VerifierRun.outcome

    def counted(self):
        runs["narrowed runs" if self.only else "whole runs"] += 1
        return outcome(self)

    VerifierRun.outcome = counted
    atexit.register(lambda: Path(file).write_text(json.dumps(runs)))
    return main()


if __name__ == "__main__":
    sys.exit(run_counted(sys.argv.pop(1)))
