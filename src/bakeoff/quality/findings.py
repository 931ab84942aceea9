"""What the fairness and strength checks found in a task, as its `[metadata]` records it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

from bakeoff.core.candidate import digest_of
from bakeoff.core.codec import encode
from bakeoff.core.task import Task
from bakeoff.tasks.metadata import Labels, labels_of

Status: TypeAlias = Literal["passed", "flagged", "unknown"]
NO_VERDICT = "the review gave no verdict"
"""The start of a reason that says nothing about the task itself."""


@dataclass(frozen=True)
class Finding:
    """The result of one check. `reasons` say why it flagged the task, or could not tell."""

    status: Status = "unknown"
    reasons: tuple[str, ...] = ()

    @classmethod
    def of(cls, problems: Sequence[str]) -> Self:
        """Return the finding of a check that reported these problems."""
        if problems and all(problem.startswith(NO_VERDICT) for problem in problems):
            return cls("unknown", tuple(problems))
        return cls("flagged" if problems else "passed", tuple(problems))


@dataclass(frozen=True)
class Findings:
    """The results of both checks."""

    fairness: Finding = Finding()
    strength: Finding = Finding()

    @classmethod
    def from_labels(cls, labels: Labels) -> Self:
        """Return the findings in a task's metadata. A status that is not valid is `unknown`."""

        def read(key: str) -> Finding:
            known: tuple[Status, ...] = ("passed", "flagged")
            status = next((value for value in known if labels.get(key) == (value,)), None)
            return Finding(status or "unknown", labels.get(f"{key}_reasons", ()))

        return cls(read("fairness"), read("strength"))

    @property
    def status(self) -> Status:
        """`passed` only if both checks passed."""
        statuses = {self.fairness.status, self.strength.status}
        if "flagged" in statuses:
            return "flagged"
        return "unknown" if "unknown" in statuses else "passed"

    @property
    def reasons(self) -> list[str]:
        """Why the task has its status."""
        both = (self.fairness, self.strength)
        return [
            reason
            for finding in both
            if finding.status == self.status
            for reason in finding.reasons
        ]

    def to_json(self) -> dict[str, object]:
        return {"status": self.status, **encode(self)}

    def metadata(self) -> dict[str, object]:
        """Return the keys for `[metadata]`. A key that should be absent is None."""
        return {
            "quality": self.status,
            "fairness": self.fairness.status,
            "fairness_reasons": list(self.fairness.reasons) or None,
            "strength": self.strength.status,
            "strength_reasons": list(self.strength.reasons) or None,
        }


def instruction_hash(text: str) -> str:
    """Return the value of `instruction_hash`, which tells whether an instruction was edited."""
    return digest_of(text.rstrip().encode(errors="replace"))[:16]


def checked_hashes(task: Task) -> dict[str, str]:
    """Return the `[metadata]` keys that say which instruction and tests the findings are about."""
    verifier = task.verifier
    tests = verifier and (verifier.command, verifier.files, sorted(verifier.fail_to_pass))
    return {
        "checked_instruction": instruction_hash(task.instruction),
        "checked_tests": digest_of(json.dumps(tests).encode())[:16],
    }


def current_labels(labels: Labels, task: Task) -> Labels:
    """Return a task's labels, with `unknown` for findings about another instruction or tests."""
    # Findings that were recorded without these keys are about the instruction as it was mined.
    recorded = {"checked_instruction": labels.get("instruction_hash"), **labels}
    changed = {
        key for key, now in checked_hashes(task).items() if recorded.get(key) not in (None, (now,))
    }
    before = Findings.from_labels(labels)
    after = Findings(strength=Finding() if "checked_tests" in changed else before.strength)
    if not changed or after == before:
        return labels
    values = after.metadata()
    others = {key: value for key, value in labels.items() if key not in values}
    return {**others, **labels_of({key: value for key, value in values.items() if value})}


def is_as_written(labels: Labels, instruction: str) -> bool:
    """Return whether a task's metadata shows that its instruction is as Bakeoff wrote it."""
    return labels.get("instruction_hash") == (instruction_hash(instruction),)


def is_mined(labels: Labels) -> bool:
    """Return whether a task's metadata is that of `tasks mine` or `tasks from-run`."""
    sources = (("messages",), ("issue",), ("model",), ("spec",))
    return labels.get("instruction") in sources and ("commit" in labels or "run" in labels)
