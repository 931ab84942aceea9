"""Records a running trial's events, in its transcript first and then in the ledger."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from bakeoff.core.errors import InfrastructureError
from bakeoff.core.events import (
    Ended,
    Event,
    Frozen,
    Spending,
    Started,
    Tally,
    Verified,
    Verifying,
    since_restart,
)
from bakeoff.core.outcomes import Status, Verdict
from bakeoff.core.records import TrialRecord, has_work
from bakeoff.core.trial import Trial
from bakeoff.storage import Store
from bakeoff.storage.ledger.inputs import work_is_over
from bakeoff.storage.ledger.ledger import Claim, Ledger
from bakeoff.storage.ledger.transitions import advance, conclude, correct_start_failure, with_totals

_MILESTONES = (Started, Ended, Frozen, Verifying)
"""The events after which the record is saved even without a new step or cost."""


class TrialWriter:
    """Writes the events of one claimed trial, and keeps its record up to date."""

    def __init__(self, ledger: Ledger, claim: Claim) -> None:
        self.record = claim.record
        self.events: list[Event] = []
        self.folder = ledger.folder(claim.record)
        self._ledger = ledger
        self._claim = claim
        self._tally = Tally()
        self._spent = Spending()

    @classmethod
    async def open(cls, ledger: Ledger, claim: Claim, trial: Trial) -> "TrialWriter":
        """Return a writer whose record is rebuilt from the transcript.

        After a crash, the transcript may hold events that never reached the ledger.
        """
        writer = cls(ledger, claim)
        await asyncio.to_thread(writer._replay, trial)
        ledger.save(claim, writer.record, writer._spent.total)
        if claim.attempt > 1:
            ledger.settle_spend(claim, writer.record.usage)
        return writer

    def trial_to_resume(self, trial: Trial) -> Trial:
        """Return the trial with the history and candidate that it needs in order to resume."""
        record = self.record
        trial = replace(trial, id=record.id, attempt=self._claim.attempt)
        if not has_work(record):
            return trial
        return replace(
            trial,
            history=tuple(since_restart(self.events)),
            exit_status=record.exit_status if work_is_over(record, trial) else None,
            candidate=record.candidate,
        )

    def has_verdict(self) -> bool:
        return any(isinstance(event, Verified) for event in self.events)

    def write(self, event: Event) -> None:
        """Append an event to the transcript, and update the ledger on a step, cost or stage."""
        if not event.time:
            event = replace(event, time=time.time())
        self.folder.append(event)
        self._ledger.sync_later(self.folder.transcript)
        self.events.append(event)
        self._tally.add(event)
        self.record = advance(self.record, event)
        usage = self._spent.add(event)
        if usage or self.record.steps != self._tally.steps or isinstance(event, _MILESTONES):
            self.record = with_totals(self.record, self._tally)
            self._ledger.save(self._claim, self.record, self._spent.total)
        if isinstance(event, Verified):
            run, record = self._claim.run, self.record
            self._ledger.add_verification(run, record.id, None, record.candidate, record.verdict)

    async def close(self, store: Store, on_end: Callable[[TrialRecord], None]) -> TrialRecord:
        """Write the trial's result files, then mark it as ended in the ledger."""
        self.record = conclude(with_totals(self.record, self._tally))
        await asyncio.to_thread(self._export, store, on_end)
        self._ledger.release(self.record)
        return self.record

    def _export(self, store: Store, on_end: Callable[[TrialRecord], None]) -> None:
        """Write the result files, and queue the candidate's blobs for flushing. This blocks."""
        self.folder.export(self.record, self.events, store)
        on_end(self.record)
        if digest := self.record.candidate:
            with suppress(InfrastructureError):  # a damaged candidate has its verdict already
                blobs = [entry.sha256 for entry in store.candidate(digest).changed.values()]
                for blob in (digest, *blobs):
                    self._ledger.sync_later(store.path(blob))

    def _replay(self, trial: Trial) -> None:
        """Rebuild the record from the transcript, without its verdict. This blocks."""
        self.folder.prepare(self.record, trial.task)
        self.events = self.folder.events()
        self._tally = Tally.of(self.events)
        record = replace(self.record, status=Status.PENDING, exit_status=None, candidate=None)
        for event in self.events:
            record = advance(record, event)
        record = correct_start_failure(with_totals(record, self._tally))
        self.record = replace(record, verdict=Verdict())
