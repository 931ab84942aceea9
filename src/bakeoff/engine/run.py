"""A run in progress: one command's entry in the ledger, and the trials that belong to it."""

import asyncio
import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeVar

from bakeoff.core.agent_names import AgentNames
from bakeoff.core.errors import BakeoffError, as_bakeoff_error
from bakeoff.core.events import STOPPED
from bakeoff.core.observer import Observer
from bakeoff.core.outcomes import ExitStatus, Status, VerificationStatus, gave_up
from bakeoff.core.records import RunRecord, RunStatus, TrialRecord
from bakeoff.core.result import Result
from bakeoff.core.text import count
from bakeoff.core.trial import Trial
from bakeoff.core.usage import Usage
from bakeoff.engine.control import RunControl
from bakeoff.storage import PendingStore
from bakeoff.storage.ledger import Ledger
from bakeoff.storage.ledger.inputs import work_is_over
from bakeoff.storage.ledger.requests import Requests

R = TypeVar("R", bound=Result)


class Run:
    """A run that is being recorded in the ledger. Get one from `Project.start_run`.

    If its `with` block ends without `finish`, it is recorded as errored or, if the command was
    cancelled, as aborted.
    """

    def __init__(
        self, record: RunRecord, root: Path, ledger: Ledger, store: PendingStore, observer: Observer
    ) -> None:
        self.record = record
        self.id = record.id
        self.opened_at = time.time()
        """When this command opened the run. For a resumed run it is later than its start."""
        self.damaged: list[BakeoffError] = []
        """An error for each finished trial that was skipped because its files are damaged."""
        self.control = RunControl(Requests(root, record.id))
        self._root = root
        self._ledger = ledger
        self._store = store
        self._observer = observer

    def __enter__(self) -> Self:
        self.control.open()
        self._observer.began(Result(self.record.command, "running", self.id, self._root))
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        self.control.close()
        if self.record.status == "running":
            failure = as_bakeoff_error(error) if isinstance(error, Exception) else None
            status: RunStatus = "errored" if failure else "aborted"
            command, records = self.record.command, self._ledger.records(self.id)
            self.finish(Result(command, status, self.id, self._root, records, error=failure))

    def note(self, **details: Any) -> None:
        """Add JSON values to the run's details, and save them at once."""
        self.record = replace(self.record, details={**self.record.details, **details})
        self._ledger.save_run(self.record)

    def charge(self, usage: Usage) -> None:
        """Record the cost of a model call that belongs to no trial."""
        self._ledger.add_spend(self.id, usage)

    async def enroll(
        self, trials: Sequence[Trial], *, keyed: bool = False, regrade: bool = False
    ) -> tuple[list[TrialRecord], list[Trial]]:
        """Add trials to the run. Return their records, in order, and the trials with work left.

        A benchmark's trials are `keyed`: the root keeps one trial for each key, which all runs
        share. With `regrade`, a trial has work left if it has a candidate to verify again.
        """
        await asyncio.to_thread(self._store.commit)
        trials = self._ledger.enroll(self.id, trials, keyed=keyed)
        records = {record.id: record for record in self._ledger.records(self.id)}
        missing = [
            trial for trial in trials if is_missing(records[trial.id], trial, regrade=regrade)
        ]
        self.control.expect(missing)
        self._observer.enrolled(list(records.values()))
        self._observer.planned(len(missing), len(trials) - len(missing))
        return [records[trial.id] for trial in trials], missing

    def finish(self, result: R) -> R:
        """End the run with this result's status, tell the observer, and return the result."""
        self.record = replace(self.record, status=result.status, ended=time.time())
        self._ledger.save_run(self.record)
        self._observer.ended(result)
        return result


def is_missing(record: TrialRecord | None, trial: Trial, *, regrade: bool = False) -> bool:
    """Return whether a trial has work left. With `regrade`, only verification counts as work."""
    if record is None:
        return not regrade
    verifiable = record.candidate is not None and should_verify(trial, record.exit_status)
    if regrade:
        return verifiable
    unscored = verifiable and record.verdict.status is VerificationStatus.NOT_RUN
    return unscored or record.outcome.retried or not work_is_over(record, trial)


def should_verify(trial: Trial, status: ExitStatus | None) -> bool:
    """Return whether the candidate of an agent that ended with `status` goes to the verifier."""
    if status is ExitStatus.SUBMITTED:
        return True
    return trial.verify_unsubmitted and trial.task.verifier is not None and gave_up(status)


def unfinished_error(records: Collection[TrialRecord]) -> BakeoffError | None:
    """Return an error that says why some trials have no result, or None if all completed.

    It describes the first trial that ended in an error, or else the first that was interrupted.
    """
    unfinished = [record for record in records if record.status is not Status.COMPLETED]
    errors = [record for record in unfinished if record.status is not Status.INTERRUPTED]
    if not unfinished:
        return None
    first = (errors or unfinished)[0]
    if not errors:
        reason = first.message if first.exit_status is ExitStatus.INTERRUPTED else STOPPED.message
        if first.was_stopped:
            names = AgentNames.of(records)
            keys = {record.agent.key for record in unfinished if record.was_stopped}
            stopped = sorted(map(names, keys))
            reason = f"{', '.join(stopped)} {'was' if len(stopped) == 1 else 'were'} {reason}"
        return BakeoffError(
            f"{reason}; {count(len(unfinished), 'trial')} did not finish",
            "run the same command to resume",
        )
    cause = first.verdict if first.verdict.message else first
    return BakeoffError(
        f"{first.agent.name} on {first.task}: {cause.message}",
        cause.hint or f"`bakeoff show {first.id}` has more; the same command tries it again",
        f"{count(len(errors), 'trial')} ended in an error and are left out of the scores"
        if len(errors) > 1
        else "",
    )
