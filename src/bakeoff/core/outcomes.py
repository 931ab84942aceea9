"""The outcome table: whose fault an ending is, whether it is retried and whether it counts."""

from enum import StrEnum
from typing import NamedTuple


class Status(StrEnum):
    """Where a trial is: one of four stages, or an end."""

    PENDING = "pending"
    GENERATING = "generating"
    FROZEN = "frozen"
    VERIFYING = "verifying"
    COMPLETED = "completed"
    INTERRUPTED = "interrupted"
    MODEL_ERROR = "model_error"
    REQUEST_ERROR = "request_error"
    ERROR = "error"


class ExitStatus(StrEnum):
    """How an agent stopped working."""

    SUBMITTED = "Submitted"
    LIMITS_EXCEEDED = "LimitsExceeded"
    CONTEXT_EXCEEDED = "ContextExceeded"
    FORMAT_ERROR = "FormatError"
    AGENT_ERROR = "AgentError"
    INTERRUPTED = "Interrupted"
    MODEL_ERROR = "ModelError"
    REQUEST_ERROR = "RequestError"


class VerificationStatus(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    ERROR = "error"
    NOT_RUN = "not_run"
    NOT_CONFIGURED = "not_configured"


class Owner(StrEnum):
    """Whose failure it was."""

    CANDIDATE = "candidate"
    MODEL = "model_error"
    VERIFIER = "verifier"
    INFRASTRUCTURE = "infrastructure"


class Stop(Exception):
    """Raised by or inside an agent to end its work without a submission."""

    def __init__(self, status: ExitStatus, message: str, hint: str = "") -> None:
        super().__init__(status, message, hint)
        self.status = status
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return self.message


class Outcome(NamedTuple):
    status: Status
    owner: Owner | None
    solved: bool | None
    """None leaves the trial out of every solve rate."""
    retried: bool
    """Whether running the same command again takes the trial up."""


SOLVED = Outcome(Status.COMPLETED, None, True, retried=False)
UNSOLVED = Outcome(Status.COMPLETED, Owner.CANDIDATE, False, retried=False)
UNGRADED = Outcome(Status.COMPLETED, None, None, retried=False)
INTERRUPTED = Outcome(Status.INTERRUPTED, None, None, retried=True)
PROVIDER_FAILED = Outcome(Status.MODEL_ERROR, Owner.MODEL, None, retried=True)
REQUEST_REFUSED = Outcome(Status.REQUEST_ERROR, Owner.INFRASTRUCTURE, None, retried=True)
VERIFIER_FAILED = Outcome(Status.ERROR, Owner.VERIFIER, None, retried=True)
WE_FAILED = Outcome(Status.ERROR, Owner.INFRASTRUCTURE, None, retried=True)

_WITHOUT_VERDICT = {
    None: INTERRUPTED,
    ExitStatus.SUBMITTED: INTERRUPTED,
    ExitStatus.INTERRUPTED: INTERRUPTED,
    ExitStatus.LIMITS_EXCEEDED: UNSOLVED,
    ExitStatus.CONTEXT_EXCEEDED: UNSOLVED,
    ExitStatus.FORMAT_ERROR: UNSOLVED,
    ExitStatus.AGENT_ERROR: UNSOLVED,
    ExitStatus.MODEL_ERROR: PROVIDER_FAILED,
    ExitStatus.REQUEST_ERROR: REQUEST_REFUSED,
}
_BY_VERDICT = {
    VerificationStatus.PASSED: SOLVED,
    VerificationStatus.FAILED: UNSOLVED,
    VerificationStatus.NOT_CONFIGURED: UNGRADED,
}


def outcome_of(
    exit_status: ExitStatus | None,
    verification: VerificationStatus = VerificationStatus.NOT_RUN,
    owner: Owner | None = None,
) -> Outcome:
    """The row of the table for a trial that ended like this."""
    if verification is VerificationStatus.NOT_RUN:
        return _WITHOUT_VERDICT[exit_status]
    if verification is VerificationStatus.ERROR:
        return VERIFIER_FAILED if owner is Owner.VERIFIER else WE_FAILED
    return _BY_VERDICT[verification]


def gave_up(exit_status: ExitStatus | None) -> bool:
    """Whether the agent ended without submitting, through its own fault."""
    return _WITHOUT_VERDICT[exit_status] is UNSOLVED
