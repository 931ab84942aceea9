"""How a trial is named and summed up in a line."""

from bakeoff.core.agent import NO_REASONING
from bakeoff.core.outcomes import ExitStatus, Status
from bakeoff.core.records import TrialRecord
from bakeoff.core.text import one_line


def label(record: TrialRecord) -> str:
    """A trial of one run alone has that run's one task, so its agent names it."""
    if record.dir.startswith("runs/"):
        return one_line(record.agent.key.removesuffix(f"-{NO_REASONING}"), 60)
    repeat = f" #{record.repeat}" if record.repeat > 1 else ""
    return one_line(f"{record.task} {record.agent.key}{repeat}", 100)


def ending(record: TrialRecord) -> str:
    verdict = record.verdict
    if verdict.score is not None:
        return f"{verdict.status} {verdict.score:.4g}%"
    if record.status is not Status.COMPLETED:
        return record.status.replace("_", " ")
    return "submitted" if record.exit_status is ExitStatus.SUBMITTED else str(record.exit_status)
