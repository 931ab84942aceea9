"""The result of one of `doctor`'s checks."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

from bakeoff.core.errors import BakeoffError


@dataclass(frozen=True)
class DoctorFinding:
    """The result of one check."""

    name: str
    status: Literal["ok", "fixed", "warning", "failed"]
    message: str
    hint: str = ""

    @classmethod
    def of_error(cls, name: str, error: BakeoffError, *, needed: bool = True) -> Self:
        """Return the finding for an error: a failure, or a warning if the part is not needed."""
        return cls(name, "failed" if needed else "warning", error.message, error.hint)

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "hint": self.hint or None}
