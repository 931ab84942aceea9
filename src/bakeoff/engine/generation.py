"""The first stage of a trial: an agent works in a sandbox, and its workspace is frozen."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from bakeoff.core.agent import AGENTS, CONTROLS, AgentSpec
from bakeoff.core.agent_files import AgentFiles
from bakeoff.core.candidate import Candidate, Digest, Entry
from bakeoff.core.errors import as_bakeoff_error
from bakeoff.core.events import (
    STOPPED,
    Emit,
    Ended,
    Event,
    Frozen,
    Identified,
    Metered,
    Noted,
    Observed,
    Started,
)
from bakeoff.core.outcomes import ExitStatus, Limit, Stop, gave_up, has_finished
from bakeoff.core.protocols import Agent
from bakeoff.core.start_failure import (
    START_HINT,
    is_start_error,
    reports_start_failure,
    start_message,
)
from bakeoff.core.trial import Trial, scratch_name
from bakeoff.core.trial_meter import TrialMeter
from bakeoff.core.usage import UNKNOWN_USAGE, Usage
from bakeoff.core.waiting import run_uninterrupted
from bakeoff.engine.attempt import build_attempt, run_agent
from bakeoff.engine.live_workspace import LiveWorkspace
from bakeoff.engine.named_files import mark_written, read_named_files
from bakeoff.engine.revisions import load_earlier_work, restore_session
from bakeoff.engine.variants.setup import VariantSetup
from bakeoff.storage import Store, diff
from bakeoff.verify import lock_ports
from bakeoff.workspaces import Workspace, WorkspaceFactory, solve
from bakeoff.workspaces.disk_watch import DiskWatch
from bakeoff.workspaces.refusals import InstallWatch
from bakeoff.workspaces.scratch import LOW_DISK_BYTES, free_bytes

_MAX_ERROR_LOG_BYTES = 4096
_FILLED_DISK = Ended(
    ExitStatus.LIMITS_EXCEEDED,
    "the agent filled the disk, so its files were deleted",
    'if the task needs that much, set "scratch" in [sandbox] to a folder on a larger disk',
    Limit.DISK,
)
_DISK_RAN_OUT = Ended(
    ExitStatus.INTERRUPTED,
    "something else filled the scratch disk while the agent worked",
    "free some space or lower --max-parallel, and run again to start this trial over",
)


@dataclass(frozen=True)
class _Work:
    """The workspace of an agent that has started, and what watches over it."""

    workspace: Workspace
    variant: VariantSetup
    meter: TrialMeter
    disk: DiskWatch


class Generation:
    """Runs one attempt of an agent, and stores the result as a candidate.

    The scratch folder is named after the trial and the attempt, so that the next attempt can find
    it if this one is killed.
    """

    def __init__(
        self,
        factory: WorkspaceFactory,
        trial: Trial,
        emit: Emit,
        live_workspaces: dict[str, LiveWorkspace],
    ) -> None:
        """While the agent works, `live_workspaces` has its workspace under the trial's id."""
        self._factory = factory
        self._trial = trial
        self._emit = emit
        self._status = trial.exit_status
        self._candidate = trial.candidate
        self._agent_files: AgentFiles = {}
        self._installs = InstallWatch(factory)
        self._live_workspaces = live_workspaces
        self._work: _Work | None = None

    async def run(
        self, agent_for: Callable[[AgentSpec], Agent]
    ) -> tuple[ExitStatus | None, Digest | None]:
        """Run the agent unless it has already finished. Return its exit status and candidate."""
        if not (self._status and self._candidate):
            await self._factory.prepare(self._trial.task)
            if self._trial.agent.kind in CONTROLS:
                await self._run_control()
            else:
                async with lock_ports(self._factory, self._trial.task):
                    await self._generate(agent_for(self._trial.agent))
        for earlier in range(1, self._trial.attempt):
            await self._factory.discard(self._scratch_name(earlier))
        return self._status, self._candidate

    async def _run_control(self) -> None:
        """Produce the candidate of `idle` (no change) or of `reference` (the task's solution)."""
        task = self._trial.task
        meter = await self._start(from_scratch=True)
        is_idle = self._trial.agent.kind == "idle"
        candidate = Candidate(task.base) if is_idle else await solve(self._factory, task)
        await self._end(meter, Ended(ExitStatus.SUBMITTED))
        await self._store_candidate(candidate)

    async def _generate(self, agent: Agent) -> None:
        """Recover or create the workspace, and run the agent in it if it has work left."""
        workspace = await self._recover_workspace()
        if workspace and self._status:  # killed between the agent's end and the freeze
            variant = await self._stage_variant(workspace)
            await run_uninterrupted(self._freeze(workspace, variant))
            return
        if gave_up(self._status):  # its files exceeded the size limit, so it has no candidate
            return
        meter = await self._start(from_scratch=workspace is None)
        with meter.paused():
            await self._identify(meter)
            store, task = self._factory.store, self._trial.task
            revised, earlier = await asyncio.to_thread(load_earlier_work, store, task)
            if workspace is None:
                workspace = await self._factory.create(task, revised, name=self._scratch_name())
                await asyncio.to_thread(restore_session, store, earlier, workspace.host_home)
            variant = await self._stage_variant(workspace)
            for caveat in await variant.caveats():
                await meter.emit(caveat)
        self._work = _Work(workspace, variant, meter, self._factory.watch_disk(workspace))
        await self._run_agent(agent, self._work, earlier)

    async def _stage_variant(self, workspace: Workspace) -> VariantSetup:
        trial = self._trial
        return await VariantSetup.stage(self._factory.store, trial.agent, trial.task, workspace)

    async def _run_agent(self, agent: Agent, work: _Work, earlier: Sequence[Event]) -> None:
        """Run the agent and record how it ended, also if it is cancelled or the disk fills up."""
        try:
            with self._show_live(work):
                attempt = build_attempt(
                    self._factory, self._trial, work.workspace, work.variant, work.meter, earlier
                )
                ending = await run_agent(agent, attempt, work.disk)
        except asyncio.CancelledError:
            await run_uninterrupted(self._end_and_freeze(work, STOPPED))
            raise
        except Exception as error:  # a full disk may stop Bakeoff's own writes first
            await work.disk.check(as_bakeoff_error(error).message)
            if not work.disk.ran_out:
                raise
            ending = _FILLED_DISK if work.disk.filled_by_agent else _DISK_RAN_OUT
            await run_uninterrupted(self._discard_and_end(work, ending))
        else:
            await run_uninterrupted(self._finish(work, ending))

    @contextmanager
    def _show_live(self, work: _Work) -> Iterator[None]:
        """Let the monitor read the workspace for the length of a `with` block."""
        live = LiveWorkspace(self._factory.store, self._trial.task, work.workspace, work.variant)
        self._live_workspaces[self._trial.id] = live
        try:
            yield
        finally:
            del self._live_workspaces[self._trial.id]
            live.close()

    async def _finish(self, work: _Work, ending: Ended) -> None:
        """Record the agent's ending and store its work, unless a full disk rules that out."""
        disk = work.disk
        await disk.check(ending.message)
        ending = work.variant.checked_ending(ending)
        if disk.ran_out and not disk.filled_by_agent:
            # Its files and its conversation are both damaged, so a resume would not be fair.
            await self._discard_and_end(work, _DISK_RAN_OUT)
        elif disk.ran_out and self._factory.low_on_disk() and not self._can_store(ending):
            await self._discard_and_end(
                work, ending if gave_up(ending.exit_status) else _FILLED_DISK
            )
        else:
            await self._end_and_freeze(work, ending)

    def _can_store(self, ending: Ended) -> bool:
        """Return whether the agent submitted, and the store has room for its work."""
        has_room = free_bytes(self._factory.store.root) >= LOW_DISK_BYTES
        return ending.exit_status is ExitStatus.SUBMITTED and has_room

    async def _discard_and_end(self, work: _Work, ending: Ended) -> None:
        """End without a candidate. The files go first, because the transcript may need the room."""
        servers_used = work.variant.servers_used()  # this is read from the files
        await work.workspace.discard()
        await self._end_work(work.meter, ending, servers_used)

    async def _watch_and_emit(self, event: Event) -> bool:
        """Emit an event, followed by notes on the skills and failed installs that it shows."""
        work = self._work
        if work and isinstance(event, Observed):
            await work.disk.check(event.text)
        within_budget = await self._emit(event)
        skills_used = work.variant.skills_used(event) if work else []
        for note in (*skills_used, *await self._installs.warnings(event)):
            await self._emit(replace(note, time=event.time, clock=event.clock))
        return within_budget

    async def _recover_workspace(self) -> Workspace | None:
        """Return the workspace that an earlier attempt left, or None if there is none.

        The scratch folder of a killed attempt is preferred, because it is newer than the last
        frozen candidate.
        """
        trial, factory = self._trial, self._factory
        starts = [event.attempt for event in trial.history if isinstance(event, Started)]
        for earlier in reversed(range(starts[-1], trial.attempt) if starts else ()):
            if workspace := await factory.adopt(
                trial.task, self._scratch_name(earlier), self._scratch_name()
            ):
                return workspace
        if trial.candidate is None:
            return None
        frozen = await asyncio.to_thread(factory.store.candidate, trial.candidate)
        if not await factory.has_image(trial.task, frozen):
            return None
        return await factory.create(trial.task, frozen, name=self._scratch_name())

    async def _start(self, *, from_scratch: bool) -> TrialMeter:
        """Emit the `Started` event, and return the meter that enforces this attempt's limits."""
        if from_scratch:
            self._trial = replace(self._trial, history=(), candidate=None, exit_status=None)
        trial, self._status, self._candidate = self._trial, None, None
        meter = TrialMeter(
            trial.limits, self._watch_and_emit, trial.history, has_budget=trial.has_budget
        )
        started = Started(
            self._factory.backend.name,
            trial.attempt,
            restarted=from_scratch and trial.attempt > 1,
            renewed=trial.renewed,
            image=await self._factory.image_of(trial.task),
        )
        await meter.emit(started)
        return meter

    async def _identify(self, meter: TrialMeter) -> None:
        """Record the files that the agent names and, for a plug-in, its package's version."""
        spec = self._trial.agent
        if spec.names_files:
            self._agent_files = await asyncio.to_thread(read_named_files, spec)
        version = AGENTS.version(spec.kind) if spec.is_plugin else None
        if version or self._agent_files:
            await meter.emit(Identified(version, files=self._agent_files))

    async def _record_written_files(self, meter: TrialMeter) -> None:
        """Record which named files the agent wrote, so that they do not count as a change to it."""
        spec, factory, before = self._trial.agent, self._factory, self._agent_files
        writable = factory.policy.allow_write if factory.backend.capabilities.files else ("/",)
        if spec.names_files and writable:
            with meter.paused():
                files = await asyncio.to_thread(mark_written, spec, before, writable)
            if files != before:
                await meter.emit(Identified(files=files))

    async def _end_and_freeze(self, work: _Work, ending: Ended) -> None:
        """Record the ending and store the candidate. Keep the workspace if it can be resumed."""
        meter = work.meter
        await self._end_work(meter, ending, work.variant.servers_used())
        can_resume = not has_finished(ending.exit_status) and meter.used.steps > 0
        await self._freeze(work.workspace, work.variant, keep=can_resume)
        if not meter.used.steps and await self._could_not_start(ending):
            message = start_message(ending.message)
            await self._end(meter, Ended(ExitStatus.REQUEST_ERROR, message, START_HINT))

    async def _could_not_start(self, ending: Ended) -> bool:
        """Return whether the agent failed as a mistyped command does, and left no work."""
        return (
            ending.exit_status is ExitStatus.AGENT_ERROR
            and reports_start_failure(ending.message)
            and self._candidate is not None
            and not await asyncio.to_thread(_holds_work, self._factory.store, self._candidate)
        )

    async def _end_work(self, meter: TrialMeter, ending: Ended, notes: Sequence[Noted]) -> None:
        """Emit the last events of an agent that ran: `notes`, its ending and what it wrote."""
        if self._trial.agent.endpoint is None and meter.used.usage == Usage():
            await meter.emit(Metered(UNKNOWN_USAGE))  # its model calls bypassed the gateway
        for note in notes:
            await meter.emit(note)
        await self._end(meter, ending)
        await self._record_written_files(meter)

    async def _end(self, meter: TrialMeter, ending: Ended) -> None:
        self._status = ending.exit_status
        await meter.emit(ending)

    async def _freeze(
        self, workspace: Workspace, variant: VariantSetup, *, keep: bool = False
    ) -> None:
        """Store the workspace as a candidate, and then delete it unless `keep` is set.

        If storing fails, the workspace is not deleted, because it is the only copy of the work.
        """
        try:
            candidate, left_out = await variant.freeze()
            await self._store_candidate(candidate, left_out)
        except Stop as stop:
            self._status = stop.status
            await self._emit(Ended(stop.status, stop.message, stop.hint, stop.limit))
        if not keep:
            await workspace.discard()

    async def _store_candidate(self, candidate: Candidate, left_out: tuple[str, ...] = ()) -> None:
        store = self._factory.store
        frozen = await asyncio.to_thread(
            lambda: Frozen(
                store.put_candidate(candidate), store.put(diff(store, candidate)), left_out
            )
        )
        self._candidate = frozen.candidate
        await self._emit(frozen)

    def _scratch_name(self, attempt: int | None = None) -> str:
        return scratch_name(self._trial.id, attempt or self._trial.attempt)


def _holds_work(store: Store, digest: Digest) -> bool:
    """Return whether a candidate changes more than empty files and logs of a failed start."""

    def is_work(entry: Entry) -> bool:
        if not 0 < entry.size <= _MAX_ERROR_LOG_BYTES:
            return entry.size > 0
        return not is_start_error(store.path(entry.sha256).read_text("utf-8", errors="replace"))

    candidate = store.candidate(digest)
    return bool(candidate.deleted) or any(map(is_work, candidate.changed.values()))
