"""Runs trials on this machine. It never opens the ledger, so a Ray node can use it too."""

import asyncio
import os
import sys
from collections.abc import Callable, Mapping, Sequence

from bakeoff.agents import agent_for, preflight
from bakeoff.core.agent import AgentSpec, Limits
from bakeoff.core.candidate import Digest
from bakeoff.core.errors import UsageError, as_bakeoff_error
from bakeoff.core.events import Emit, Verified, Verifying
from bakeoff.core.outcomes import Owner, Verdict, VerificationStatus
from bakeoff.core.protocols import Agent
from bakeoff.core.task import Task
from bakeoff.core.trial import Trial, scratch_name
from bakeoff.engine.generation import Generation
from bakeoff.engine.live_workspace import LiveWorkspace
from bakeoff.engine.run import should_verify
from bakeoff.llm import ModelHub
from bakeoff.verify import check_verifiable, verify
from bakeoff.workspaces import WorkspaceFactory
from bakeoff.workspaces.variables import passed_values

_MIN_PARALLEL_SERVICES = 8


class LocalExecutor:
    """The `Executor` for this machine. It runs one trial's verifier per core at a time."""

    def __init__(
        self,
        factory: WorkspaceFactory,
        hub: ModelHub,
        notify: Callable[[str], None],
        custom: Mapping[str, Agent] | None = None,
    ) -> None:
        self.factory = factory
        self.backend_name = factory.backend.name
        self.live_workspaces: dict[str, LiveWorkspace] = {}
        """The workspaces in which agents are working, by trial id."""
        self._hub = hub
        self._notify = notify
        self._custom = custom or {}
        self._verifiers = asyncio.Semaphore(cores())
        # A verifier that talks to a service mostly waits, so it does not count against the cores.
        self._services = asyncio.Semaphore(max(_MIN_PARALLEL_SERVICES, cores()))

    async def check_tasks(self, tasks: Sequence[Task]) -> None:
        """Raise `UsageError` if this machine cannot set up or verify one of the tasks."""
        for task in tasks:
            await self.factory.check(task)
            await check_verifiable(self.factory, task)

    async def check_agents(self, agents: Sequence[AgentSpec], limits: Limits) -> None:
        """Raise `UsageError` if one of the agents cannot start here or cannot reach its model."""
        for agent in agents:
            if agent.kind == "python" and agent.name not in self._custom:
                raise UsageError(f"{agent.name} is a Python agent", "resume it from Python")
        checks = (preflight(agent, self._hub, limits, self._notify) for agent in agents)
        for failure in await asyncio.gather(*checks, return_exceptions=True):
            if failure:
                raise failure

    async def run(self, trial: Trial, emit: Emit) -> None:
        """Run a trial to its verdict, starting from the stage that it last reached."""
        try:
            self._hub.passed |= passed_values(trial.task.environment)
            await self.factory.wait_for_disk(self._notify)
            generation = Generation(self.factory, trial, emit, self.live_workspaces)
            status, candidate = await generation.run(self._agent)
            if candidate and should_verify(trial, status):
                await emit(Verified(await self._verify(trial, candidate, emit)))
        except Exception as error:
            await emit(Verified(infrastructure_verdict(error)))

    async def _verify(self, trial: Trial, digest: Digest, emit: Emit) -> Verdict:
        task = trial.task
        if task.verifier is None:
            return Verdict(VerificationStatus.NOT_CONFIGURED)
        async with self._services if task.verifier.service else self._verifiers:
            await emit(Verifying())
            candidate = await asyncio.to_thread(self.factory.store.candidate, digest)
            name = scratch_name(trial.id, trial.attempt)
            return await verify(self.factory, task, candidate, name)

    def _agent(self, spec: AgentSpec) -> Agent:
        return self._custom[spec.name] if spec.kind == "python" else agent_for(spec, self._hub)


def infrastructure_verdict(error: BaseException) -> Verdict:
    """Return the verdict for an error of Bakeoff or the machine, which does not count as a loss."""
    cause = as_bakeoff_error(error)
    return Verdict.error(Owner.INFRASTRUCTURE, cause.message, cause.hint, cause.detail)


def cores() -> int:
    """Return the number of CPU cores that this process may use."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
