"""Reads benchmark roots without changing them, and merges several. These functions block."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bakeoff.benchmark.requests import DEFAULT_ROOT
from bakeoff.core.agent_names import AgentNames
from bakeoff.core.candidate import Digest
from bakeoff.core.errors import UsageError
from bakeoff.core.records import RunRecord, TrialRecord, has_work
from bakeoff.report.standings import task_of
from bakeoff.storage.ledger import Ledger

_TASK_INPUTS = ("prompt", "workspace", "environment", "verifier", "solution")
_AGENT_INPUTS = ("agent", "actions")


@dataclass(frozen=True)
class Root:
    """What one root's ledger held when it was read."""

    path: Path
    records: Sequence[TrialRecord]
    runs: Sequence[RunRecord]

    @property
    def last_benchmark(self) -> RunRecord:
        return next(run for run in reversed(self.runs) if run.command == "bench")


def read_root(path: Path) -> Root:
    """Read a root, and write nothing in it. Raise `UsageError` if it holds no benchmark."""
    if Ledger.exists(path):
        with Ledger(path, snapshot=True) as ledger:
            if ledger.runs("bench"):
                return Root(path, ledger.records(), ledger.runs())
    raise no_benchmark(path)


def no_benchmark(root: Path) -> UsageError:
    """Return the error for a folder with no benchmark, suggesting a root nearby if there is one."""
    near = (root / DEFAULT_ROOT, root / DEFAULT_ROOT.name, *root.parents)
    meant = next((path for path in near if (path / "metrics.csv").exists()), None)
    return UsageError(
        f"{root} holds no benchmark",
        f"did you mean {meant}?"
        if meant
        else "name the folder that was its --bench-root, or run `bakeoff bench` first",
    )


@dataclass(frozen=True)
class MergedRoots:
    """The trials of one or more roots, each trial once."""

    roots: Sequence[Root]
    """Ordered by their last runs, oldest first."""
    base: Path
    """The deepest folder that holds all the roots."""
    records: Sequence[TrialRecord]
    """The trials, each with a `dir` that is relative to `base`."""
    root_of: Mapping[str, Root]
    """The root that each trial was taken from, by the trial's id."""

    @property
    def runs(self) -> list[RunRecord]:
        return [run for root in self.roots for run in root.runs]

    @property
    def duplicates(self) -> int:
        """How many trials were dropped because another root holds them too."""
        return sum(len(root.records) for root in self.roots) - len(self.records)

    def refuse_mixing(self, records: Iterable[TrialRecord]) -> None:
        """Raise `UsageError` if two roots mean different things by a task's or an agent's name."""
        if len(self.roots) == 1:
            return
        worked = [record for record in records if has_work(record)]
        tasks = ((task_of(record), record) for record in worked)
        if difference := self._first_difference(tasks, _TASK_INPUTS):
            record, what, where = difference
            regrade = ", or run `bench --regrade` on the older root" * (what == "verifier")
            raise UsageError(
                f"task {task_of(record)} has a different {what} in {where}",
                f"leave it out with --exclude-task {record.task}{regrade}",
            )
        agents = ((record.agent.key, record) for record in worked)
        if difference := self._first_difference(agents, _AGENT_INPUTS):
            record, _, where = difference
            raise UsageError(
                f"agent {record.agent.key} has different settings in {where}",
                f"leave it out with --exclude-agent {record.agent.key}, "
                "or set the two against each other with `bakeoff compare`",
            ).shown_by(AgentNames.of(worked).in_text)

    def _first_difference(
        self, named: Iterable[tuple[str, TrialRecord]], inputs: Sequence[str]
    ) -> tuple[TrialRecord, str, str] | None:
        """Return a trial, an input and two roots in which that input differs under one name."""
        first: dict[tuple[str, str], tuple[Digest, Root]] = {}
        for name, record in named:
            root = self.root_of[record.id]
            for what in filter(record.inputs.__contains__, inputs):
                digest, other = first.setdefault((name, what), (record.inputs[what], root))
                if other is not root and digest != record.inputs[what]:
                    return record, what, f"{other.path} and {root.path}"
        return None


def merge_roots(paths: Sequence[Path]) -> MergedRoots:
    """Read the roots, and merge their trials.

    A copy of a root has the same trial ids. Of two copies of a trial, one that will not be retried
    is preferred, and then the one in the root that ran last.
    """
    distinct = {path.resolve(): path for path in reversed(paths)}
    base = Path(os.path.commonpath(list(distinct)))
    roots = sorted(map(read_root, distinct.values()), key=lambda root: root.runs[-1].started)
    records: dict[str, TrialRecord] = {}
    root_of: dict[str, Root] = {}
    for root in roots:
        prefix = "".join(f"{part}/" for part in root.path.resolve().relative_to(base).parts)
        for record in root.records:
            earlier = records.get(record.id)
            if not earlier or earlier.outcome.retried or not record.outcome.retried:
                records[record.id] = replace(record, dir=prefix + record.dir) if prefix else record
                root_of[record.id] = root
    return MergedRoots(roots, base, list(records.values()), root_of)
