"""What one verification says of a candidate."""

from dataclasses import dataclass

from bakeoff.core.outcomes import Owner, VerificationStatus


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    passed: bool
    message: str = ""


@dataclass(frozen=True, slots=True)
class Verdict:
    status: VerificationStatus = VerificationStatus.NOT_RUN
    score: float | None = None
    """A percentage."""
    hard_pass: bool | None = None
    owner: Owner | None = None
    message: str = ""
    hint: str = ""
    checks: tuple[Check, ...] = ()
    log: str = ""
    """The head and tail of what the verifier printed."""
    seconds: float = 0.0

    @property
    def passed(self) -> bool:
        return self.status is VerificationStatus.PASSED

    @classmethod
    def error(cls, owner: Owner, message: str, hint: str = "", log: str = "") -> "Verdict":
        return cls(VerificationStatus.ERROR, owner=owner, message=message, hint=hint, log=log)
