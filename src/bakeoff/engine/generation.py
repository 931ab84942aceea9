"""The first stage of a trial: an agent works in a sandbox, and its workspace is frozen."""

import asyncio
import tempfile
import traceback
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from bakeoff.core.agent import AGENTS, CONTROLS, AgentSpec
from bakeoff.core.agent_files import AgentFiles
from bakeoff.core.candidate import Candidate, Digest, Entry
from bakeoff.core.errors import BakeoffError, as_bakeoff_error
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
from bakeoff.core.isolation import SandboxExtras
from bakeoff.core.outcomes import ExitStatus, Limit, Stop, gave_up
from bakeoff.core.protocols import Agent, Attempt, Sandbox
from bakeoff.core.records import RACING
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
from bakeoff.engine.named_files import mark_written, read_named_files
from bakeoff.engine.revisions import load_earlier_work, restore_session, store_session
from bakeoff.engine.variants.files import task_caveats
from bakeoff.engine.variants.setup import VariantSetup
from bakeoff.sandbox.hosts import opens_network
from bakeoff.storage import Store, diff
from bakeoff.storage.readers import TemporaryStore
from bakeoff.verify import port_turn
from bakeoff.workspaces import Workspace, WorkspaceFactory, solve
from bakeoff.workspaces.disk_watch import DiskWatch
from bakeoff.workspaces.refusals import InstallWatch
from bakeoff.workspaces.scratch import LOW_DISK_BYTES, free_bytes
from bakeoff.workspaces.services import reserve_ports

_MAX_CONTEXT_NAMES = 50
_MAX_ERROR_LOG_BYTES = 4096
_NO_EXTRAS = SandboxExtras()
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


class Generation:
    """Runs one attempt of an agent, and stores the result as a candidate.

    The scratch folder is named after the trial and the attempt, so that the next attempt can find
    it if this one is killed.
    """

    def __init__(self, factory: WorkspaceFactory, trial: Trial, emit: Emit) -> None:
        self._factory = factory
        self._trial = trial
        self._emit = emit
        self._status = trial.exit_status
        self._candidate = trial.candidate
        self._agent_files: AgentFiles = {}
        self._disk: DiskWatch | None = None
        self._installs = InstallWatch(factory)
        self._variant: VariantSetup | None = None
        self._in_use: Workspace | None = None
        """The workspace, for as long as the agent works in it."""

    async def run(
        self, agent_for: Callable[[AgentSpec], Agent]
    ) -> tuple[ExitStatus | None, Digest | None]:
        """Run the agent unless it has already finished. Return its exit status and candidate."""
        if not (self._status and self._candidate):
            await self._factory.prepare(self._trial.task)
            if self._trial.agent.kind in CONTROLS:
                await self._run_control()
            else:
                async with port_turn(self._factory, self._trial.task):
                    await self._generate(agent_for(self._trial.agent))
        for earlier in range(1, self._trial.attempt):
            await self._factory.discard(self._scratch_name(earlier))
        return self._status, self._candidate

    def paths_so_far(self) -> tuple[str, ...] | None:
        """Return the agent's changed paths, or None if it is not at work. This blocks."""
        candidate = self._peek(self._factory.store, names_only=True)
        return None if candidate is None else tuple(candidate.paths)

    def patch_so_far(self) -> bytes | None:
        """Return the agent's changes as a patch, or None if it is not at work. This blocks."""
        if self._in_use and self._trial.task.environment.container:
            message = "the agent works in a container's image, which can be read only once it ends"
            raise BakeoffError(message, "`bakeoff watch` shows its commands meanwhile")
        with tempfile.TemporaryDirectory() as folder:
            store = TemporaryStore(Path(folder), self._factory.store)
            candidate = self._peek(store, names_only=False)
            return None if candidate is None else diff(store, candidate)

    def _peek(self, store: Store, *, names_only: bool) -> Candidate | None:
        workspace, candidate = self._in_use, None
        try:
            candidate = workspace.peek(store, names_only=names_only) if workspace else None
        except OSError:
            if self._in_use:
                raise
        if candidate is None or not self._in_use:  # its files may have been deleted meanwhile
            return None
        return self._variant.without_own_files(candidate)[0] if self._variant else candidate

    async def _run_control(self) -> None:
        """Produce the candidate of `idle` (no change) or of `reference` (the task's solution)."""
        task = self._trial.task
        meter = await self._start(from_scratch=True)
        is_idle = self._trial.agent.kind == "idle"
        candidate = Candidate(task.base) if is_idle else await solve(self._factory, task)
        await self._end(meter, Ended(ExitStatus.SUBMITTED))
        await self._store_candidate(candidate)

    async def _generate(self, agent: Agent) -> None:
        workspace = await self._recover_workspace()
        if workspace and self._status:  # killed between the agent's end and the freeze
            await self._stage_variant(workspace)
            await run_uninterrupted(self._freeze(workspace))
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
            await self._stage_variant(workspace)
            if self._variant:
                for caveat in await asyncio.to_thread(task_caveats, store, self._trial.agent, task):
                    await meter.emit(Noted("caveat", caveat))
        self._disk = disk = self._factory.watch_disk(workspace)
        try:
            self._in_use = workspace
            try:
                attempt = self._attempt(workspace, meter, earlier)
                ending = await self._run_agent(agent, attempt, disk)
            finally:
                self._in_use = None
        except asyncio.CancelledError:
            await run_uninterrupted(self._end_and_freeze(workspace, meter, STOPPED))
            raise
        except Exception as error:  # a full disk may stop Bakeoff's own writes first
            await disk.check(as_bakeoff_error(error).message)
            if not disk.ran_out:
                raise
            ending = _FILLED_DISK if disk.filled_by_agent else _DISK_RAN_OUT
            await run_uninterrupted(self._discard_and_end(workspace, meter, ending))
        else:
            await run_uninterrupted(self._finish(workspace, meter, ending, disk))

    async def _stage_variant(self, workspace: Workspace) -> None:
        trial = self._trial
        self._variant = await VariantSetup.stage(
            self._factory.store, trial.agent, trial.task, workspace
        )

    async def _finish(
        self, workspace: Workspace, meter: TrialMeter, ending: Ended, disk: DiskWatch
    ) -> None:
        """Record the agent's ending and store its work, unless a full disk rules that out."""
        await disk.check(ending.message)
        if self._variant:
            ending = self._variant.checked_ending(ending)
        if disk.ran_out and not disk.filled_by_agent:
            # Its files and its conversation are both damaged, so a resume would not be fair.
            await self._discard_and_end(workspace, meter, _DISK_RAN_OUT)
        elif disk.ran_out and self._factory.low_on_disk() and not self._can_store(ending):
            own = ending if gave_up(ending.exit_status) else _FILLED_DISK
            await self._discard_and_end(workspace, meter, own)
        else:
            await self._end_and_freeze(workspace, meter, ending)

    def _can_store(self, ending: Ended) -> bool:
        """Return whether the agent submitted, and the store has room for its work."""
        has_room = free_bytes(self._factory.store.root) >= LOW_DISK_BYTES
        return ending.exit_status is ExitStatus.SUBMITTED and has_room

    async def _discard_and_end(
        self, workspace: Workspace, meter: TrialMeter, ending: Ended
    ) -> None:
        """End without a candidate. The files go first, because the transcript may need the room."""
        await workspace.discard()
        await self._end_work(meter, ending)

    async def _watch_and_emit(self, event: Event) -> bool:
        if self._disk and isinstance(event, Observed):
            await self._disk.check(event.text)
        within_budget = await self._emit(event)
        notes = self._variant.skills_used(event) if self._variant else []
        for note in (*notes, *await self._installs.warnings(event)):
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

    async def _save_session(self, meter: TrialMeter, files: Mapping[str, bytes]) -> None:
        tree = await asyncio.to_thread(store_session, self._factory.store, files)
        await meter.emit(Identified(session_files=tree))

    def _attempt(
        self, workspace: Workspace, meter: TrialMeter, earlier: Sequence[Event]
    ) -> Attempt:
        """Write the prompt file, and return everything that the agent is given."""
        trial = self._trial
        note, revision = _context_note(self._factory.store, trial, workspace), trial.task.revision
        if variant := self._variant:
            note += variant.prompt()
        prompt = trial.task.prompt + note
        staged = workspace.stage("prompt", "read")
        (staged.source / "prompt.md").write_text(prompt, errors="replace")
        env = {
            "BAKEOFF_PROMPT_FILE": str(staged.target / "prompt.md"),
            "BAKEOFF_TASK_ID": trial.task.id,
            "BAKEOFF_REPEAT": str(trial.repeat),
        }

        @asynccontextmanager
        async def sandbox(extras: SandboxExtras = _NO_EXTRAS, /) -> AsyncIterator[Sandbox]:
            factory, environment = self._factory, trial.task.environment
            with ExitStack() as closing, reserve_ports(environment, factory.backend) as ports:
                variables = {**env, **ports, **extras.env}
                extras = variant.extend(extras) if variant else extras
                async with (
                    workspace.sandbox(
                        replace(extras, mounts=(staged, *extras.mounts), env=variables),
                        on_refused=lambda host: meter.emit(Noted("refused_host", host)),
                    ) as opened,
                    AsyncExitStack() as services,
                ):
                    with meter.paused():
                        await services.enter_async_context(
                            factory.run_services(opened, environment)
                        )
                        if variant:
                            await variant.apply(opened, private=extras.env)
                    try:
                        yield opened
                    finally:  # saving an image can be slow, and must not use up the agent's time
                        closing.enter_context(meter.paused())

        is_racer = trial.task.id == RACING and trial.task.from_working_tree
        policy, environment = self._factory.policy, trial.task.environment
        hosts = (
            environment.container.agent.hosts if environment.container else environment.allow_hosts
        )
        return Attempt(
            trial,
            prompt,
            meter,
            sandbox,
            workspace.workspace,
            workspace.home,
            workspace.host_home,
            earlier,
            follow_up=revision.prompt + note if revision else "",
            save_session=partial(self._save_session, meter) if is_racer else None,
            open_network=opens_network((*policy.allow_hosts, *hosts), policy.deny_hosts),
            skills=variant.skills if variant else None,
            mcp_servers=variant.server_commands if variant else {},
        )

    async def _run_agent(self, agent: Agent, attempt: Attempt, disk: DiskWatch) -> Ended:
        """Run the agent until it stops or its time is up, and return how it ended.

        The agent's sandbox is closed by the time this returns.
        """
        work = asyncio.create_task(agent.work(attempt))
        timeout = asyncio.create_task(attempt.allowance.expiry())
        tasks = (work, timeout, asyncio.create_task(disk.poll()))
        try:
            await asyncio.wait([work, timeout], return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await run_uninterrupted(asyncio.gather(*tasks, return_exceptions=True))
        try:
            if work.cancelled():
                raise timeout.result()
            return Ended(ExitStatus.SUBMITTED, work.result() or "")
        except Stop as stop:
            return Ended(stop.status, stop.message, stop.hint, stop.limit)
        except Exception as error:
            is_ours = self._trial.agent.kind != "python" and not self._trial.agent.is_plugin
            if is_ours or isinstance(error, BakeoffError):
                raise
            place = traceback.extract_tb(error.__traceback__)[-1]
            hint = f"it was raised in {place.filename}, line {place.lineno}"
            return Ended(ExitStatus.AGENT_ERROR, f"{type(error).__name__}: {error}", hint)

    async def _end_and_freeze(self, workspace: Workspace, meter: TrialMeter, ending: Ended) -> None:
        await self._end_work(meter, ending)
        status = ending.exit_status
        is_over = status is ExitStatus.SUBMITTED or gave_up(status)
        await self._freeze(workspace, keep=not is_over and meter.used.steps > 0)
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

    async def _end_work(self, meter: TrialMeter, ending: Ended) -> None:
        if self._trial.agent.endpoint is None and meter.used.usage == Usage():
            await meter.emit(Metered(UNKNOWN_USAGE))  # its model calls bypassed the gateway
        for note in self._variant.servers_used() if self._variant else ():
            await meter.emit(note)
        await self._end(meter, ending)
        await self._record_written_files(meter)

    async def _end(self, meter: TrialMeter, ending: Ended) -> None:
        self._status = ending.exit_status
        await meter.emit(ending)

    async def _freeze(self, workspace: Workspace, *, keep: bool = False) -> None:
        """Store the workspace as a candidate, and then delete it unless `keep` is set.

        If storing fails, the workspace is not deleted, because it is the only copy of the work.
        """
        try:
            if self._variant:
                await self._store_candidate(*await self._variant.freeze())
            else:
                await self._store_candidate(await workspace.freeze(), workspace.left_out)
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
    """Return whether a candidate has more than a redirection such as `>log 2>&1` leaves behind."""

    def is_work(entry: Entry) -> bool:
        if not 0 < entry.size <= _MAX_ERROR_LOG_BYTES:
            return entry.size > 0
        return not is_start_error(store.path(entry.sha256).read_text("utf-8", errors="replace"))

    candidate = store.candidate(digest)
    return bool(candidate.deleted) or any(map(is_work, candidate.changed.values()))


def _context_note(store: Store, trial: Trial, workspace: Workspace) -> str:
    """Return the end of the prompt, which lists the task's extra context files, if it has any."""
    if trial.task.context is None:
        return ""
    names = sorted(store.tree(trial.task.context))
    lines = [f"- {workspace.context}/{name}" for name in names[:_MAX_CONTEXT_NAMES]]
    lines += ["- and more"] * (len(names) > _MAX_CONTEXT_NAMES)
    return "\n\nThese files lie beside the workspace, to be read:\n" + "\n".join(lines) + "\n"
