"""Builds the `Attempt` that an agent is given, and runs the agent on it."""

import asyncio
import traceback
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import replace

from bakeoff.core.errors import BakeoffError
from bakeoff.core.events import Ended, Event, Identified, Noted
from bakeoff.core.isolation import SandboxExtras
from bakeoff.core.outcomes import ExitStatus, Stop
from bakeoff.core.protocols import Agent, Attempt, Sandbox
from bakeoff.core.records import RACING
from bakeoff.core.task import Task
from bakeoff.core.trial import Trial
from bakeoff.core.trial_meter import TrialMeter
from bakeoff.core.waiting import run_uninterrupted
from bakeoff.engine.revisions import store_session
from bakeoff.engine.variants.setup import VariantSetup
from bakeoff.sandbox.hosts import opens_network
from bakeoff.storage import Store
from bakeoff.workspaces import Workspace, WorkspaceFactory
from bakeoff.workspaces.disk_watch import DiskWatch
from bakeoff.workspaces.services import reserve_ports
from bakeoff.workspaces.workspace import NO_EXTRAS

_MAX_CONTEXT_NAMES = 50


def build_attempt(
    factory: WorkspaceFactory,
    trial: Trial,
    workspace: Workspace,
    variant: VariantSetup,
    meter: TrialMeter,
    earlier: Sequence[Event],
) -> Attempt:
    """Write the prompt file, and return everything that the agent is given."""
    task, environment = trial.task, trial.task.environment
    prompt_suffix = _context_note(factory.store, task, workspace) + variant.prompt()
    prompt = task.prompt + prompt_suffix
    prompt_mount = workspace.stage("prompt", "read")
    (prompt_mount.source / "prompt.md").write_text(prompt, errors="replace")
    env = {
        "BAKEOFF_PROMPT_FILE": str(prompt_mount.target / "prompt.md"),
        "BAKEOFF_TASK_ID": task.id,
        "BAKEOFF_REPEAT": str(trial.repeat),
    }

    @asynccontextmanager
    async def open_sandbox(extras: SandboxExtras = NO_EXTRAS, /) -> AsyncIterator[Sandbox]:
        with ExitStack() as closing, reserve_ports(environment, factory.backend) as ports:
            extras = variant.extend(extras)
            mounts, variables = (prompt_mount, *extras.mounts), {**env, **ports, **extras.env}
            async with (
                workspace.sandbox(
                    replace(extras, mounts=mounts, env=variables),
                    on_refused=lambda host: meter.emit(Noted("refused_host", host)),
                ) as sandbox,
                AsyncExitStack() as services,
            ):
                with meter.paused():
                    await services.enter_async_context(factory.run_services(sandbox, environment))
                    await variant.apply(sandbox, private=extras.env)
                try:
                    yield sandbox
                finally:  # saving an image can be slow, and must not use up the agent's time
                    closing.enter_context(meter.paused())

    async def save_session(files: Mapping[str, bytes]) -> None:
        tree = await asyncio.to_thread(store_session, factory.store, files)
        await meter.emit(Identified(session_files=tree))

    is_racer = task.id == RACING and task.from_working_tree
    hosts = environment.container.agent.hosts if environment.container else environment.allow_hosts
    policy = factory.policy
    return Attempt(
        trial,
        prompt,
        meter,
        open_sandbox,
        workspace.workspace,
        workspace.home,
        workspace.host_home,
        earlier,
        follow_up=task.revision.prompt + prompt_suffix if task.revision else "",
        save_session=save_session if is_racer else None,
        open_network=opens_network((*policy.allow_hosts, *hosts), policy.deny_hosts),
        skills=variant.skills,
        mcp_servers=variant.server_commands,
    )


async def run_agent(agent: Agent, attempt: Attempt, disk: DiskWatch) -> Ended:
    """Run the agent until it stops or its time is up, and return how it ended.

    The agent's sandbox is closed by the time this returns. An unexpected exception counts against
    a Python agent or a plug-in. From one of Bakeoff's own agents it is a bug, and is raised.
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
        spec = attempt.trial.agent
        is_ours = spec.kind != "python" and not spec.is_plugin
        if is_ours or isinstance(error, BakeoffError):
            raise
        frame = traceback.extract_tb(error.__traceback__)[-1]
        hint = f"it was raised in {frame.filename}, line {frame.lineno}"
        return Ended(ExitStatus.AGENT_ERROR, f"{type(error).__name__}: {error}", hint)


def _context_note(store: Store, task: Task, workspace: Workspace) -> str:
    """Return the end of the prompt, which lists the task's extra context files, if it has any."""
    if task.context is None:
        return ""
    names = sorted(store.tree(task.context))
    lines = [f"- {workspace.context}/{name}" for name in names[:_MAX_CONTEXT_NAMES]]
    if len(names) > _MAX_CONTEXT_NAMES:
        lines.append("- and more")
    return "\n\nThese files lie beside the workspace, to be read:\n" + "\n".join(lines) + "\n"
