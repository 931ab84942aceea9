"""Tries the MCP servers of a command's agents, before anything is spent."""

from collections.abc import Sequence
from contextlib import suppress

from bakeoff.core.agent import AgentSpec
from bakeoff.core.errors import InfrastructureError, UsageError
from bakeoff.core.isolation import SandboxExtras
from bakeoff.core.outcomes import Stop
from bakeoff.core.task import Task
from bakeoff.engine.variants.setup import VariantSetup
from bakeoff.workspaces import WorkspaceFactory
from bakeoff.workspaces.services import reserve_ports


async def check_servers(
    factory: WorkspaceFactory, tasks: Sequence[Task], agents: Sequence[AgentSpec]
) -> None:
    """Raise `UsageError` if an agent's MCP server does not start on the first task."""
    for agent in agents if tasks else ():
        if agent.variant and agent.variant.mcp_servers:
            try:
                with suppress(InfrastructureError):  # a broken task must not stop the others
                    await _start_servers(factory, tasks[0], agent)
            except Stop as stop:
                raise UsageError(f"agent {agent.name}: {stop.message}", stop.hint) from None


async def _start_servers(factory: WorkspaceFactory, task: Task, agent: AgentSpec) -> None:
    async with await factory.create(task) as workspace:
        setup = await VariantSetup.stage(factory.store, agent, task, workspace)
        with reserve_ports(task.environment, factory.backend) as ports:
            async with (
                workspace.sandbox(setup.extend(SandboxExtras(env=ports))) as sandbox,
                factory.run_services(sandbox, task.environment),
            ):
                await setup.apply(sandbox)
