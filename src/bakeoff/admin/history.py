"""Describes earlier runs and trials, for `list` and `show`. These functions block."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from bakeoff.admin.lookup import RunOrTrial, roots, source_run_id
from bakeoff.core.agent_names import AgentNames, records_by_name
from bakeoff.core.codec import encode, event_json
from bakeoff.core.details import Placing, RunDetails
from bakeoff.core.errors import BakeoffError
from bakeoff.core.events import Event
from bakeoff.core.outcomes import Status, Verdict
from bakeoff.core.records import TEST_WRITING, RunRecord, TrialRecord
from bakeoff.core.result import Artifact, Result
from bakeoff.core.text import spending
from bakeoff.core.usage import UNKNOWN_USAGE, Usage
from bakeoff.storage.ledger import Ledger


@dataclass(frozen=True)
class RunOverview:
    """One run, with the totals that `list` and `show` give for it."""

    record: RunRecord
    details: RunDetails
    trials: int
    cost_usd: float | None
    root: Path
    cost_estimated: bool = False
    names: AgentNames = field(default_factory=AgentNames, compare=False)
    """The shown names of its candidates."""
    spent: Usage = UNKNOWN_USAGE
    """The spend to display, which is a lower bound if part of it is unknown."""

    @property
    def cost_text(self) -> str:
        return spending(self.spent)

    def to_json(self) -> dict[str, Any]:
        run = self.record
        return {
            "id": run.id,
            "command": run.command,
            "status": run.status,
            "started": _timestamp(run.started),
            "ended": run.ended and _timestamp(run.ended),
            "title": self.details.title,
            "winner": self.details.winner,
            "trials": self.trials,
            "cost_usd": self.cost_usd,
            "cost_estimated": self.cost_estimated,
            "root": str(self.root),
        }


@dataclass(frozen=True, kw_only=True)
class ListResult(Result):
    runs: Sequence[RunOverview]
    damaged: Mapping[Path, BakeoffError]
    """The roots that could not be read, each with its error."""

    def _own_keys(self) -> dict[str, Any]:
        damaged = [
            {"root": str(root), "message": error.message, "hint": error.hint}
            for root, error in self.damaged.items()
        ]
        return {"runs": [run.to_json() for run in self.runs], "damaged": damaged}


@dataclass(frozen=True)
class ShownTrial:
    """The trial that `show` was asked about. Its diff and transcript are read only on request."""

    record: TrialRecord
    verdict: Verdict
    patch: bytes | None
    transcript: Sequence[Event] | None

    @property
    def diff(self) -> str | None:
        return None if self.patch is None else self.patch.decode(errors="replace")


@dataclass(frozen=True, kw_only=True)
class ShowResult(Result):
    run: RunOverview
    trial: ShownTrial | None

    @property
    def placings(self) -> list[Placing]:
        """The results of the latest verification, for the trials that are shown."""
        shown = {record.id for record in self.records}
        return [placing for placing in self.run.details.candidates if placing.trial in shown]

    def _own_keys(self) -> dict[str, Any]:
        keys: dict[str, Any] = {
            "run": {**self.run.to_json(), "details": self.run.record.details},
            "left_out": {record.id: record.left_out for record in self.records if record.left_out},
        }
        if self.placings:
            keys["evidence"] = self.run.details.evidence
            keys["disputes"] = [encode(dispute) for dispute in self.run.details.disputes]
            keys["candidates"] = [encode(placing) for placing in self.placings]
        if trial := self.trial:
            keys |= {"message": trial.record.message, "verdict": encode(trial.verdict)}
            if trial.diff is not None:
                keys["diff"] = trial.diff
            if trial.transcript is not None:
                keys["transcript"] = [event_json(event) for event in trial.transcript]
        return keys


def list_runs(
    cwd: Path, commands: Sequence[str] = (), limit: int = 20, bench_root: Path | None = None
) -> ListResult:
    """Return the runs, newest first. A limit of 0 means all. Unreadable roots go in `damaged`."""
    described, errors = [], {}
    for root in (every_root := roots(cwd, bench_root)):
        try:
            with Ledger(root, read_only=True) as ledger:
                described += [_describe(ledger, run) for run in ledger.runs(*commands)[-limit:]]
        except BakeoffError as error:
            if len(every_root) == 1:
                raise
            errors[root] = error
    described.sort(key=lambda run: run.record.started, reverse=True)
    return ListResult("list", runs=described[: limit or None], damaged=errors)


def show(target: RunOrTrial, *, diff: bool = False, transcript: bool = False) -> ShowResult:
    """Describe a run or a trial, reading the diff and the transcript only if asked."""
    with Ledger(target.root, read_only=True) as ledger:
        run = _describe(ledger, target.run)
    trial = None
    if target.is_trial or diff or transcript:
        record = target.single_trial()
        folder = target.folder(record)
        trial = ShownTrial(
            record,
            folder.verdict(),
            patch=target.patch(record) if diff else None,
            transcript=folder.events() if transcript else None,
        )
    return ShowResult(
        "show",
        id=target.id,
        root=target.root,
        records=target.records,
        artifacts=[Artifact("report", page) for page in _pages(target) if page.exists()],
        run=run,
        trial=trial,
    )


def _describe(ledger: Ledger, run: RunRecord) -> RunOverview:
    spent = UNKNOWN_USAGE if run.command == "interactive" else ledger.spend(run.id)
    details, trials = RunDetails.of(run), ledger.count(run.id)
    names = AgentNames()
    # Only a key that ends in "-none" is shown differently, so most runs' trials need not be read.
    if run.command != "bench" and "-none" in str(run.details):
        records = ledger.records(source_run_id(run))
        racers = [record for record in records if record.task != TEST_WRITING]
        names = AgentNames.of_race(records_by_name(racers))
    shown = spent
    if not run.ended and any(map(_is_unmetered, ledger.records(run.id))):
        shown += UNKNOWN_USAGE
    return RunOverview(
        run, details, trials, spent.cost_usd, ledger.root, spent.is_estimated, names, shown
    )


def usage_so_far(record: TrialRecord) -> Usage:
    """Return a trial's usage, which is unknown while its agent makes its own model calls."""
    return record.usage + UNKNOWN_USAGE if _is_unmetered(record) else record.usage


def _is_unmetered(record: TrialRecord) -> bool:
    """Return whether a running agent makes model calls that are not metered."""
    agent = record.agent
    has_own_calls = agent.is_plugin or (agent.kind == "command" and not agent.model)
    return record.status is Status.GENERATING and has_own_calls


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def _pages(target: RunOrTrial) -> list[Path]:
    """Return the paths at which the run's report may be."""
    return [
        target.root / "runs" / source_run_id(target.run) / "report.html",
        target.root / "report.html",
    ]
