"""The result of one of `doctor`'s checks."""

from dataclasses import asdict, dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class DoctorFinding:
    """The result of one check."""

    name: str
    status: Literal["ok", "fixed", "warning", "failed"]
    message: str
    hint: str = ""

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "hint": self.hint or None}
