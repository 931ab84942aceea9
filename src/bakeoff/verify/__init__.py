"""Runs a verifier on a candidate, scores the result, and decides who caused a failure."""

from bakeoff.core.candidate import Candidate
from bakeoff.core.outcomes import Verdict
from bakeoff.core.task import Task
from bakeoff.verify.preflight import check_verifiable
from bakeoff.verify.result import VerifierFailure, VerifierResult
from bakeoff.verify.service import lock_ports, service_of, with_external_service
from bakeoff.workspaces import WorkspaceFactory

__all__ = [
    "check_verifiable",
    "examine",
    "lock_ports",
    "service_of",
    "verify",
    "with_external_service",
]


async def verify(
    factory: WorkspaceFactory, task: Task, candidate: Candidate, name: str | None = None
) -> Verdict:
    """Score a candidate, as `blame.verify` describes."""
    from bakeoff.verify import blame  # slow to import, and many commands verify nothing

    return await blame.verify(factory, task, candidate, name)


async def examine(
    factory: WorkspaceFactory, task: Task, candidate: Candidate, name: str | None = None
) -> tuple[Verdict, VerifierResult | VerifierFailure]:
    """Score a candidate and also return the verifier's run, as `blame.examine` describes."""
    from bakeoff.verify import blame

    return await blame.examine(factory, task, candidate, name)
