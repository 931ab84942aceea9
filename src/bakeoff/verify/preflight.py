"""Checks, before any agent runs, that a task with a service can be scored."""

import asyncio
import re

from bakeoff.core.errors import InfrastructureError, UsageError
from bakeoff.core.outcomes import Owner
from bakeoff.core.task import Task, Verifier
from bakeoff.verify.result import VerifierFailure
from bakeoff.verify.service import lock_ports, refuse_taken_ports, service_of
from bakeoff.workspaces import WorkspaceFactory, solve

_STARTS_A_PROCESS = r"Popen\(|spawn\(|(?m:[^&]&\s*$)"


async def check_verifiable(factory: WorkspaceFactory, task: Task) -> None:
    """Raise `UsageError` if a task's ports are taken, or if nothing starts its service."""
    service = service_of(task)
    if not task.verifier or not service.ports or service.external:
        return
    try:
        async with lock_ports(factory, task):
            refuse_taken_ports(factory, service)
    except InfrastructureError as error:
        raise UsageError(f"task {task.id}: {error.message}", error.hint) from None
    if not service.start and (
        problem := await _why_service_is_missing(factory, task, task.verifier)
    ):
        raise UsageError(
            f"task {task.id}: nothing starts the service that its verifier calls ({problem})",
            'give the command as "start" under [verification], or run the service yourself '
            "and add --external-service",
        )


async def _why_service_is_missing(factory: WorkspaceFactory, task: Task, verifier: Verifier) -> str:
    """Return the evidence that the verifier does not start the service itself, or ""."""
    from bakeoff.verify.blame import verify
    from bakeoff.verify.control import control_of
    from bakeoff.verify.heuristics import TaskHeuristics

    if task.solution:
        verdict = await verify(factory, task, await solve(factory, task))
        return "" if verdict.passed else f"the reference fails: {verdict.message or 'low score'}"
    mentions = TaskHeuristics(factory.store, task).mentions
    places = filter(None, (r"BAKEOFF_CANDIDATE\b", re.escape(task.environment.mount or "")))
    if verifier.format == "json" and not await asyncio.to_thread(mentions, "|".join(places)):
        return "the verifier never looks at $BAKEOFF_CANDIDATE"
    if await asyncio.to_thread(mentions, _STARTS_A_PROCESS):
        return ""  # a run would prove nothing, as the starting workspace may have no service yet
    outcome = (await control_of(factory, task)).outcome
    if isinstance(outcome, VerifierFailure) and outcome.owner is not Owner.CANDIDATE:
        return outcome.message
    return ""
