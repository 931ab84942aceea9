"""Works through a list of trials: claims each, gives it to the executor and records its events."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from bakeoff.core.errors import InfrastructureError, WorkerLost
from bakeoff.core.events import (
    OUT_OF_BUDGET,
    STOPPED,
    STOPPED_BY_USER,
    Asking,
    Calling,
    Emit,
    Ended,
    Event,
    Frozen,
    Identified,
    Noted,
    Released,
    Reserving,
    Running,
    Started,
    Verified,
    Verifying,
)
from bakeoff.core.outcomes import ExitStatus, Status, has_finished
from bakeoff.core.protocols import Executor
from bakeoff.core.records import TrialRecord
from bakeoff.core.trial import Trial
from bakeoff.core.waiting import run_uninterrupted
from bakeoff.engine.local import infrastructure_verdict
from bakeoff.engine.project import Project
from bakeoff.engine.run import Run
from bakeoff.engine.slots import Ramp, Slots
from bakeoff.storage.ledger import Claim, TrialWriter
from bakeoff.storage.ledger.damage import find_damage
from bakeoff.storage.ledger.detail import write_detail
from bakeoff.storage.ledger.inputs import work_is_over
from bakeoff.storage.ledger.transitions import advance, conclude

OnEnded: TypeAlias = Callable[[TrialRecord], None]
_AFTER_START = (Asking, Running, Frozen)
"""Events that show that a trial's set-up is over."""
_POLL_SECONDS = 0.2
_BACKLOG = 256
"""How many frozen trials may wait for a verifier before new trials are held back."""
_MAX_LOST_WORKERS = 3
"""A trial is given up after this many workers die under it, because it may be the cause."""


class TrialQueue:
    """Runs one batch of trials for the `Scheduler`, with at most `max_parallel` agents at work."""

    def __init__(
        self,
        project: Project,
        executor: Executor,
        run: Run,
        max_parallel: int,
        on_ended: OnEnded | None,
        *,
        regrade: bool,
    ) -> None:
        self._ledger = project.ledger
        self._store = project.store
        self._observer = project.observer
        self._meter = project.meter
        self._agent_changes = project.agent_changes
        self._write_detail = partial(write_detail, project.root)
        self._executor = executor
        self._run = run
        self._control = run.control
        self._queued: dict[str, Trial] = {}
        """By id, the trials whose agent has work left, and that have not been claimed."""
        self._deadlines: dict[str, tuple[Trial, asyncio.Timeout]] = {}
        """By id, each trial whose agent is at work, with the timeout that cancels it."""
        self._cancelled: set[str] = set()
        """The ids of the trials that the user stopped while they were queued."""
        self._on_ended = on_ended
        # A trial that ended before this command began may be claimed again, even in a resumed run.
        self._claimant = replace(run.record, started=run.opened_at)
        self._regrade = regrade
        self._slots = Slots(max_parallel)
        self._ramp = Ramp()
        self._in_progress = asyncio.Semaphore(2 * max_parallel + _BACKLOG)
        self._rejections: dict[str, Ended] = {}
        """By agent, the error with which its provider rejected a trial's first request."""

    async def run(self, trials: Sequence[Trial], records: Mapping[str, TrialRecord]) -> None:
        """Return once each trial has ended, here or in another command on the same root."""
        waiting = list(trials)
        self._queued = {
            trial.id: trial for trial in trials if not work_is_over(records[trial.id], trial)
        }
        self._control.stoppers.append(self._stop_requested)
        self._stop_requested()
        try:
            async with asyncio.TaskGroup() as group:
                while waiting := [
                    trial
                    for trial in waiting
                    if not await self._dispatch(trial, records[trial.id], group)
                ]:
                    await asyncio.sleep(_POLL_SECONDS)
        except BaseException:
            self._end_unstarted(trials, STOPPED)
            raise
        finally:
            self._control.stoppers.remove(self._stop_requested)

    def _stop_requested(self) -> None:
        """Cancel the agents that the user has stopped, and end their queued trials."""
        stopped = self._control.stopped
        for trial, deadline in list(self._deadlines.values()):
            if trial.key in stopped:
                del self._deadlines[trial.id]
                deadline.reschedule(0)
        if queued := [trial for trial in self._queued.values() if trial.key in stopped]:
            self._cancelled.update(trial.id for trial in queued)
            self._end_unstarted(queued, STOPPED_BY_USER)
            for trial in queued:
                self._finished(trial, self._ledger.record(trial.id))

    def _finished(self, trial: Trial, record: TrialRecord) -> None:
        """Report that this queue is done with a trial."""
        self._queued.pop(trial.id, None)
        self._control.done(trial)
        self._observer.finished(record)

    async def _dispatch(self, trial: Trial, record: TrialRecord, group: asyncio.TaskGroup) -> bool:
        """Start or skip a trial. Return False if it has to be tried again later."""
        if trial.id in self._cancelled:
            return True
        needs_agent = not work_is_over(record, trial)
        if needs_agent and self._slots.is_paused(trial):
            return False
        # Check before claiming, because a claim records the old score as the current verifier's.
        if record.status is Status.COMPLETED and (damage := await self._find_damage(record)):
            self._run.damaged.append(damage)
            self._observer.warning(f"{record.key} was left as it is: {damage}; {damage.hint}")
            self._finished(trial, record)
            return True
        is_paid = needs_agent and trial.agent.endpoint is not None
        if is_paid:  # before it takes a slot, which a running trial may need again after an outage
            await self._meter.wait_for_room(trial.agent)
        await self._in_progress.acquire()
        await self._slots.acquire(trial)
        await self._ramp.enter(trial)
        if trial.id in self._cancelled:  # while it waited
            self._release(trial)
            return True
        claim: Claim | str = "busy"
        if needs_agent and (reason := self._reason_to_skip(trial)):
            self._end_unstarted([trial], reason)
            claim = "ended"
        elif not (needs_agent and self._slots.is_paused(trial)):
            claim = self._ledger.claim(self._claimant, trial)
        if isinstance(claim, Claim):
            self._queued.pop(trial.id, None)
            if is_paid:
                self._meter.pacing.start(trial.id, trial.agent.key)
            group.create_task(self._run_claimed(trial, claim))
            return True
        self._release(trial)
        if claim == "ended":
            self._finished(trial, self._ledger.record(trial.id))
        return claim == "ended"

    async def _find_damage(self, record: TrialRecord) -> InfrastructureError | None:
        folder = self._ledger.folder(record)
        return await asyncio.to_thread(find_damage, record, folder, self._store)

    def _reason_to_skip(self, trial: Trial) -> Ended | None:
        """Return the ending for a trial that must not start, or None if it may."""
        if trial.agent.endpoint and self._meter.is_over_budget:
            return OUT_OF_BUDGET
        return self._rejections.get(trial.agent.key)

    async def _run_claimed(self, trial: Trial, claim: Claim) -> None:
        """Run a claimed trial to its end, with a new attempt each time its worker dies."""
        try:
            for number in range(1, _MAX_LOST_WORKERS + 1):
                if await self._attempt(trial, claim, is_last=number == _MAX_LOST_WORKERS):
                    break
                renewed = self._ledger.claim(self._claimant, trial)
                assert isinstance(renewed, Claim), "this run never released the trial"
                claim = renewed
        finally:
            self._release(trial)

    def _release(self, trial: Trial) -> None:
        """Give back the trial's slot and its places in the other limits."""
        self._ramp.leave(trial)
        self._slots.release(trial)
        self._meter.pacing.end(trial.id)
        self._in_progress.release()

    async def _attempt(self, trial: Trial, claim: Claim, *, is_last: bool) -> bool:
        """Run one attempt. Return False if its worker died and the trial needs another."""
        try:
            is_unchecked = claim.attempt > 1 and claim.record.status is not Status.COMPLETED
            if is_unchecked and (damage := await self._find_damage(claim.record)):
                raise damage
            writer = await TrialWriter.open(self._ledger, claim, trial)
        except InfrastructureError as error:  # a damaged transcript stops only its own trial
            record = conclude(replace(claim.record, verdict=infrastructure_verdict(error)))
            self._ledger.release(record)
            self._finished(trial, record)
            return True
        emit, ended = partial(self._emit, trial, writer), True
        resumed = replace(writer.trial_to_resume(trial), has_budget=self._meter.has_budget)
        if claim.record.verdict.score is not None and not writer.has_verdict():
            self._observer.warning(f"{writer.folder.transcript} is damaged: it lost its verdict")
        try:
            # A regrade never runs an agent, even if the transcript shows that it has more to do.
            if not self._regrade or (resumed.exit_status and resumed.candidate):
                await self._execute(resumed, writer, emit)
        except WorkerLost as error:
            if ended := is_last:
                await emit(Verified(infrastructure_verdict(error)))
        finally:
            self._meter.release_all(trial.id)
            if ended:
                await run_uninterrupted(self._close(trial, writer))
        return ended

    async def _execute(self, trial: Trial, writer: TrialWriter, emit: Emit) -> None:
        """Run a trial on the executor. A stop cancels it as Ctrl-C does, which keeps its work."""
        try:
            async with asyncio.timeout(None) as deadline:
                if not trial.exit_status:
                    self._deadlines[trial.id] = trial, deadline
                    if trial.key in self._control.stopped:
                        self._stop_requested()
                await self._executor.run(trial, emit)
        except TimeoutError:
            if not deadline.expired():
                raise
            if writer.record.exit_status is None:  # its sandbox had not started
                await emit(STOPPED_BY_USER)
        finally:
            self._deadlines.pop(trial.id, None)

    def _announce_restart(self, writer: TrialWriter, attempt: int) -> None:
        """Tell the user if an agent's earlier work is not continued, and keep its saved patch."""
        message = f"{writer.record.agent.name} starts over in the trial {writer.record.id}"
        if kept := writer.folder.set_patch_aside(attempt):
            self._observer.warning(f"{message}; its earlier patch is kept as {kept}")
        elif writer.record.status is Status.GENERATING:
            self._observer.notice(f"{message}; it was killed before its work was saved")

    async def _emit(self, trial: Trial, writer: TrialWriter, event: Event) -> bool:
        """Record one event of a trial. Return whether the budget allows more model calls."""
        if isinstance(event, _AFTER_START):
            self._ramp.leave(trial)
        if isinstance(event, Reserving | Released):
            return await self._meter.answer(event, trial.agent, trial.id)
        if isinstance(event, Asking):
            if not event.is_probe:
                await self._slots.acquire(trial)
            return not self._meter.is_over_budget
        self._control.monitor.record(trial.id, event)
        if isinstance(event, Calling):
            return not self._meter.is_over_budget
        event = self._ending(trial, event) if isinstance(event, Ended) else event
        if isinstance(event, Started) and event.restarted:
            self._announce_restart(writer, event.attempt)
        writer.write(event)
        if isinstance(event, Identified):
            self._agent_changes.compare(trial.agent, event.version, event.files)
        self._update_scheduling(trial, writer.record, event)
        self._meter.record(event, trial.agent, trial.id)
        self._observer.progressed(writer.record, event)
        return not self._meter.is_over_budget

    def _update_scheduling(self, trial: Trial, record: TrialRecord, event: Event) -> None:
        """Update the slots, the pacing and the rejected agents after an event was written."""
        match event:
            case Frozen() | Verifying():
                self._slots.release(trial)
            case Noted(topic="outage"):
                self._slots.pause(trial)
                self._meter.pacing.pause(trial.id)
            case Ended(exit_status=status) if has_finished(status):
                self._meter.pacing.end(trial.id, record.usage.capped_usd)
            # Only a rejected first request stops the agent's other trials. A later rejection, or a
            # command that could not start (reported after the freeze), may be due to this task.
            case Ended(exit_status=ExitStatus.REQUEST_ERROR) if not (
                record.steps or record.candidate
            ):
                self._rejections[trial.agent.key] = event

    def _ending(self, trial: Trial, event: Ended) -> Ended:
        """Note that an agent can no longer be stopped, and return the ending to record for it."""
        self._deadlines.pop(trial.id, None)
        if trial.key in self._control.stopped and event.exit_status is ExitStatus.INTERRUPTED:
            return replace(STOPPED_BY_USER, time=event.time, clock=event.clock)
        return event

    async def _close(self, trial: Trial, writer: TrialWriter) -> None:
        record = await writer.close(self._store, self._write_detail)
        self._finished(trial, record)
        if self._on_ended:
            self._on_ended(record)

    def _end_unstarted(self, trials: Sequence[Trial], reason: Ended) -> None:
        """End these trials with `reason`, except any that a running command is working on."""

        def end(record: TrialRecord) -> TrialRecord:
            # If the agent had finished, keep its exit status: only verification was cut off.
            return conclude(record if record.exit_status else advance(record, reason))

        self._ledger.end_unreached(self._run.id, [trial.id for trial in trials], end)
