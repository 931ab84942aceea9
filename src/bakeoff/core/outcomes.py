"""Statuses, verdicts and the outcome table.

The table says, for each way that a trial can end, who caused it, whether the trial is retried, and
whether it counts in solve rates.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from bakeoff.core.testrun import TestOutcome


class Status(StrEnum):
    """A trial's state: one of four stages while it runs, or the way that it ended."""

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
    """Whether a candidate passed its verifier, or why there is no answer."""

    PASSED = "passed"
    FAILED = "failed"
    ERROR = "error"
    NOT_RUN = "not_run"
    NOT_CONFIGURED = "not_configured"


class Owner(StrEnum):
    """The party that caused a failure."""

    CANDIDATE = "candidate"
    MODEL = "model_error"
    VERIFIER = "verifier"
    INFRASTRUCTURE = "infrastructure"


class Limit(StrEnum):
    """The limit that ended a trial as `LimitsExceeded`."""

    STEPS = "steps"
    TIME = "time"
    COST = "cost"
    OUTPUT = "output"
    MEMORY = "memory"
    PROCESSES = "processes"
    DISK = "disk"


class FailureCause(StrEnum):
    """Why a trial that counts against its agent is unsolved. The first that applies is used."""

    NOT_SUBMITTED = "did_not_submit"
    NO_CHANGE = "no_change"
    DID_NOT_BUILD = "did_not_build"
    BROKE_TESTS = "broke_passing_tests"
    TARGETS_FAILING = "target_tests_failing"
    OTHER = "other"
    """The results of the tests do not show why."""


class Stop(Exception):
    """Raised by or inside an agent to end its work without a submission."""

    def __init__(
        self, status: ExitStatus, message: str, hint: str = "", limit: Limit | None = None
    ) -> None:
        super().__init__(status, message, hint)
        self.status = status
        self.message = message
        self.hint = hint
        self.limit = limit

    def __str__(self) -> str:
        return self.message


class Outcome(NamedTuple):
    """What one way of ending means for a trial: its status, who caused it, and its score."""

    status: Status
    owner: Owner | None
    solved: bool | None
    """None leaves the trial out of every solve rate."""
    retried: bool
    """Whether running the same command again resumes or retries the trial."""


SOLVED = Outcome(Status.COMPLETED, None, True, retried=False)
UNSOLVED = Outcome(Status.COMPLETED, Owner.CANDIDATE, False, retried=False)
UNGRADED = Outcome(Status.COMPLETED, None, None, retried=False)
INTERRUPTED = Outcome(Status.INTERRUPTED, None, None, retried=True)
PROVIDER_FAILED = Outcome(Status.MODEL_ERROR, Owner.MODEL, None, retried=True)
REQUEST_REFUSED = Outcome(Status.REQUEST_ERROR, Owner.INFRASTRUCTURE, None, retried=True)
VERIFIER_FAILED = Outcome(Status.ERROR, Owner.VERIFIER, None, retried=True)
INFRASTRUCTURE_FAILED = Outcome(Status.ERROR, Owner.INFRASTRUCTURE, None, retried=True)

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
    """Return the outcome for an agent's exit status and the result of its verification."""
    if verification is VerificationStatus.NOT_RUN:
        return _WITHOUT_VERDICT[exit_status]
    if verification is VerificationStatus.ERROR:
        return VERIFIER_FAILED if owner is Owner.VERIFIER else INFRASTRUCTURE_FAILED
    return _BY_VERDICT[verification]


def gave_up(exit_status: ExitStatus | None) -> bool:
    """Return whether the agent stopped without submitting, for a reason that counts against it."""
    return _WITHOUT_VERDICT[exit_status] is UNSOLVED


def has_finished(exit_status: ExitStatus | None) -> bool:
    """Return whether the agent submitted or gave up, and so was not cut off by anything else."""
    return exit_status is ExitStatus.SUBMITTED or gave_up(exit_status)


@dataclass(frozen=True, slots=True)
class Check:
    """The result of one test or assertion in a verification."""

    name: str
    passed: bool
    message: str = ""
    outcome: TestOutcome | None = None
    """How the test ended. None if it did not run, or if no test runner reported it."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """The result of verifying a candidate: its status, score and individual checks."""

    status: VerificationStatus = VerificationStatus.NOT_RUN
    score: float | None = None
    """A percentage, or None if the candidate was not scored."""
    hard_pass: bool | None = None
    owner: Owner | None = None
    message: str = ""
    hint: str = ""
    checks: tuple[Check, ...] = ()
    log: str = ""
    """The head and tail of what the verifier printed."""
    seconds: float = 0.0
    tests_left_out: int = 0
    """How many tests were not counted because the reference solution does not pass them."""
    cause: FailureCause | None = None
    """Why it failed, if the results of its tests show that."""
    failed_checks_digest: str | None = None
    """Equal for two verdicts in which the same checks failed."""

    @property
    def passed(self) -> bool:
        return self.status is VerificationStatus.PASSED

    @classmethod
    def error(cls, owner: Owner, message: str, hint: str = "", log: str = "") -> "Verdict":
        """Return the verdict for a verification that failed to produce a score."""
        return cls(VerificationStatus.ERROR, owner=owner, message=message, hint=hint, log=log)
