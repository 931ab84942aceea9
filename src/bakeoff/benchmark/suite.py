"""What loading a suite of tasks has to report: skipped tasks, flagged tasks, and warnings."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bakeoff.core.codec import encode
from bakeoff.core.observer import Observer
from bakeoff.core.text import count, format_paths, one_line
from bakeoff.quality.findings import Findings
from bakeoff.tasks import LoadedTask


@dataclass(frozen=True)
class SkippedTask:
    """A task that was left out because Bakeoff cannot run it."""

    task: str
    folder: str
    reason: str


@dataclass(frozen=True)
class TaskWarning:
    """Something that a task asks for and does not get."""

    task: str
    message: str


@dataclass(frozen=True)
class FlaggedTask:
    """A task whose metadata says that the fairness or the strength check flagged it."""

    task: str
    reasons: tuple[str, ...]


@dataclass(frozen=True)
class SuiteNotes:
    """The skipped tasks, the flagged tasks and the warnings of one command."""

    skipped: tuple[SkippedTask, ...] = ()
    warnings: tuple[TaskWarning, ...] = ()
    flagged: tuple[FlaggedTask, ...] = ()
    outdated: tuple[str, ...] = ()
    """The tasks whose instruction or tests changed after their findings were recorded."""

    def show(self, observer: Observer) -> None:
        """Warn once for each reason. Every skipped task is named."""
        skipped, warned = defaultdict(list), defaultdict(list)
        for entry in self.skipped:
            skipped[entry.reason].append(one_line(entry.task))
        for warning in self.warnings:
            warned[warning.message].append(warning.task)
        for reason, names in skipped.items():
            observer.warning(f"skipped {', '.join(names)}: {reason}")
        for message, names in warned.items():
            observer.warning(f"{format_paths(names)}: {message}")
        if self.outdated:
            observer.notice(
                f"the instruction or tests of {format_paths(self.outdated)} changed after the "
                "quality checks, so those findings count as unknown; "
                "`bakeoff tasks check --write` renews them"
            )
        if names := [entry.task for entry in self.flagged]:
            observer.warning(
                f"the suite holds {count(len(names), 'task')} flagged as unfair or weakly tested, "
                f"whose scores may mislead: {format_paths(names)}; "
                "`bakeoff tasks check` says why, and --fair-only leaves them out"
            )

    def to_json(self) -> dict[str, Any]:
        return {
            "skipped": [encode(entry) for entry in self.skipped],
            "task_warnings": [encode(entry) for entry in self.warnings],
            "flagged_tasks": [encode(entry) for entry in self.flagged],
        }


def notes_on(loaded: Sequence[LoadedTask], skipped: Sequence[SkippedTask]) -> SuiteNotes:
    warnings = (TaskWarning(source.task.id, text) for source in loaded for text in source.warnings)
    flagged = (
        FlaggedTask(source.task.id, tuple(findings.reasons))
        for source in loaded
        if (findings := Findings.from_labels(source.labels)).status == "flagged"
    )
    return SuiteNotes(tuple(skipped), tuple(warnings), tuple(flagged))
