"""Finds the run or trial that an id refers to, in any root. These functions block."""

import base64
import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bakeoff.config import find_repository
from bakeoff.core.agent_names import AgentNames
from bakeoff.core.details import RunDetails
from bakeoff.core.errors import BakeoffError, UsageError, did_you_mean
from bakeoff.core.outcomes import Status
from bakeoff.core.records import TEST_WRITING, RunRecord, TrialRecord
from bakeoff.storage import Store
from bakeoff.storage.ledger import Ledger, TrialFolder
from bakeoff.storage.ledger.lookup import check_unique, find_matches
from bakeoff.storage.ledger.requests import Requests, RunEnded
from bakeoff.storage.ledger.root import LEDGER, has_results


@dataclass(frozen=True)
class RunOrTrial:
    """The run or trial that an id refers to."""

    root: Path
    run: RunRecord
    records: list[TrialRecord]
    """For a verification, the candidates and then the judges."""
    is_trial: bool
    judges: frozenset[str] = frozenset()
    """The ids of a verification's own trials."""
    agent: str | None = None
    """The name that chose these trials from the run's, if one did."""

    @property
    def id(self) -> str:
        return self.records[0].id if self.is_trial else self.run.id

    def trials_of(self, agent: str | None, *, all_levels: bool = False) -> list[TrialRecord]:
        """Return an agent's trials. If it also judged or wrote tests, return only its candidates.

        With `all_levels`, and always in a benchmark, a name stands for all its reasoning levels.
        """
        is_race = self.run.command != "bench"
        with_name = partial(_with_name, all_levels=all_levels or not is_race)
        racers = [
            record
            for record in self.records
            if record.id not in self.judges and not (is_race and record.task == TEST_WRITING)
        ]
        name, _, repeat = (agent or "").rpartition("#")
        for among in (racers, self.records):
            of_repeat = (
                record for record in with_name(name, among) if str(record.repeat) == repeat
            )
            if records := with_name(agent or "", among) or list(of_repeat):
                return records
        return []

    def single_trial(self) -> TrialRecord:
        """Return the winner's trial or the only trial. Raise `UsageError` if there is neither."""
        if len(chosen := self.trials_of(RunDetails.of(self.run).winner) or self.records) == 1:
            return chosen[0]
        if self.agent:
            names = {AgentNames.of(self.records).of_trial(record) for record in self.records}
            hint = f"give a trial's id from `bakeoff show {self.run.id}`"
            if len(names) == len(self.records):
                hint = f"choose one, as in --agent {shlex.quote(min(names))}, or {hint}"
            message = f"{self.agent} has {len(self.records)} trials in the run {self.run.id}"
            raise UsageError(message, hint)
        raise UsageError(
            f"the run {self.run.id} has {len(self.records)} trials",
            f"add --agent NAME, or give a trial's id from `bakeoff show {self.run.id}`",
        )

    def folder(self, record: TrialRecord) -> TrialFolder:
        return TrialFolder(self.root / record.dir)

    def patch(self, record: TrialRecord) -> bytes:
        """Return a trial's patch. If its agent is still at work, return the work so far."""
        if record.status is Status.GENERATING:
            run = replace(self, records=[record], is_trial=True).in_live_run().run
            with suppress(RunEnded):
                ask = Requests(self.root, run.id).ask
                if run.status == "running" and (patch := ask("patch", record.id)) is not None:
                    return base64.b64decode(patch)
            with Ledger(self.root, read_only=True) as ledger:  # it may just have ended
                record = ledger.record(record.id)
        return self.folder(record).patch(record, Store(self.root / "store"))

    def in_live_run(self) -> "RunOrTrial":
        """Return the run that is working on these trials now, which need not be their first.

        For a trial, return the trial with that run. If no run has them, return this unchanged.
        """
        if self.run.status == "running":
            return self
        ids = {record.id for record in self.records}
        for live in _live_runs(self.root):
            is_only_read = self.is_trial and live.run.command == "verify" and not ids & live.judges
            if not is_only_read and any(record.id in ids for record in live.records):
                return replace(self, run=live.run) if self.is_trial else live
        return self

    def is_live(self) -> bool:
        """Return whether a run is working on these trials now."""
        return self.in_live_run().run.status == "running"


def roots(cwd: Path, bench_root: Path | None = None) -> list[Path]:
    """Return `bench_root`, or else the roots under `.bakeoff` in `cwd` and in its repository."""
    if bench_root:
        if not Ledger.exists(cwd / bench_root):
            raise UsageError(f"{bench_root} holds no results", "check --bench-root")
        return [(cwd / bench_root).resolve()]
    homes = {folder / ".bakeoff" for folder in (cwd.resolve(), find_repository(cwd)) if folder}
    folders = (folder for home in homes for folder in (home, *home.glob("*/")))
    return sorted(filter(_is_root, folders))


def _is_root(folder: Path) -> bool:
    """Return whether a folder holds results, even without a ledger, so that its loss is shown."""
    return os.access(folder, os.X_OK) and ((folder / LEDGER).exists() or has_results(folder))


def locate(
    cwd: Path,
    typed: str,
    commands: Sequence[str] = (),
    *,
    agent: str | None = None,
    all_levels: bool = False,
    bench_root: Path | None = None,
) -> RunOrTrial:
    """Find the run or trial for an id, a prefix or "last", searching every root."""
    matches, errors = [], []
    for root in roots(cwd, bench_root):
        try:
            matches += _matches(root, typed, commands)
        except BakeoffError as error:
            errors.append(error)
    if errors and (typed == "last" or not matches):  # the match may be in the damaged root
        raise errors[0]
    if typed == "last":
        matches = sorted(matches, key=lambda match: match.run.started)[-1:]
    ids = [match.id for match in matches]
    if not ids and not commands and not bench_root and typed != "last":
        hint = "`bakeoff list` shows what there is; for another benchmark's root, add --bench-root"
        raise UsageError(f'there is no run or trial with the id "{typed}"', hint)
    check_unique(ids, typed, " or ".join(commands) or "run or trial")
    return of_agent(matches[0], agent, all_levels=all_levels) if agent else matches[0]


def locate_live(cwd: Path, typed: str, bench_root: Path | None = None) -> RunOrTrial:
    """Find a run as `locate` does, but prefer one that is running."""
    target = locate(cwd, typed, bench_root=bench_root)
    if typed != "last":
        return target.in_live_run()
    live = [run for root in roots(cwd, bench_root) for run in _live_runs(root)]
    return max(live, key=lambda match: match.run.started, default=target)


def _live_runs(root: Path) -> list[RunOrTrial]:
    """Return the runs that are working on trials, oldest first."""
    with Ledger(root, read_only=True) as ledger:
        runs = [run for run in ledger.runs() if run.status == "running"]
        return [_with_trials(ledger, root, run) for run in runs if run.command != "tasks mine"]


def _with_trials(ledger: Ledger, root: Path, run: RunRecord) -> RunOrTrial:
    """Return a run with its trials. A verification also gets the candidates that it judged."""
    judges = ledger.records(run.id) if run.command == "verify" else []
    records = [*ledger.records(source_run_id(run)), *judges]
    return RunOrTrial(
        root, run, records, is_trial=False, judges=frozenset(judge.id for judge in judges)
    )


def _matches(root: Path, typed: str, commands: Sequence[str]) -> list[RunOrTrial]:
    matches = []
    with Ledger(root, read_only=True) as ledger:
        for item in find_matches(ledger, typed, *commands):
            if isinstance(item, RunRecord):
                matches.append(_with_trials(ledger, root, item))
            else:
                matches.append(
                    RunOrTrial(root, ledger.first_run_of(item.id), [item], is_trial=True)
                )
    return matches


def _with_name(typed: str, among: list[TrialRecord], *, all_levels: bool) -> list[TrialRecord]:
    """Return the trials of the agent with this shown name or key, or else of all its levels."""
    every_level = [record for record in among if record.agent.name == typed]
    key = AgentNames.of(among).find(typed)
    if not key or (every_level and all_levels):
        return every_level
    return [record for record in among if record.agent.key == key]


def of_agent(target: RunOrTrial, agent: str, *, all_levels: bool = False) -> RunOrTrial:
    """Return only one agent's trials. Raise `UsageError` if the run has no such agent."""
    if not (records := target.trials_of(agent, all_levels=all_levels)):
        known = {record.agent.name for record in target.records}
        if agent[-1].isdigit():  # a mistyped repeat must not lead to all the repeats
            known.update(map(AgentNames.of(target.records).of_trial, target.records))
        hint = did_you_mean(agent, known)
        raise UsageError(f'the run {target.run.id} has no agent "{agent}"', hint)
    return replace(target, records=records, is_trial=len(records) == 1, agent=agent)


def source_run_id(run: RunRecord) -> str:
    """Return the id of the run that made the candidates: the verified run, or else this one."""
    verified = RunDetails.of(run).made_from if run.command == "verify" else None
    return verified.id if verified else run.id
