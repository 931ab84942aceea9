"""Splits the failures that count against agents by cause, and finds tasks that all fail alike."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from bakeoff.core.outcomes import ExitStatus, FailureCause, Limit
from bakeoff.core.records import TrialRecord

_ENDINGS = {
    ExitStatus.CONTEXT_EXCEEDED: "context",
    ExitStatus.FORMAT_ERROR: "format",
    ExitStatus.AGENT_ERROR: "crash",
}


class Failure(NamedTuple):
    """How one trial failed."""

    cause: FailureCause
    stopped_by: str | None = None
    """For a trial that did not submit: the limit, or else how the agent ended."""
    failed_checks_digest: str | None = None


def failure_of(record: TrialRecord) -> Failure:
    """Return how an unsolved trial failed."""
    cause = record.failure_cause or FailureCause.OTHER
    if cause is FailureCause.NOT_SUBMITTED:
        return Failure(cause, _stopped_by(record))
    if cause is FailureCause.NO_CHANGE:
        return Failure(cause)
    return Failure(cause, None, record.verdict.failed_checks_digest)


def _stopped_by(record: TrialRecord) -> str:
    """Return the limit that a trial reached, or else how its agent ended."""
    if record.exit_status in _ENDINGS:
        return _ENDINGS[record.exit_status]
    if record.limit:
        return record.limit
    # The first release did not store the limit, but its totals show the usual ones.
    totals = (
        (Limit.TIME, record.seconds, record.limits.wall_seconds),
        (Limit.STEPS, record.steps, record.limits.steps),
        (Limit.COST, record.usage.cost_usd or 0, record.limits.max_cost_usd),
    )
    return next((limit for limit, used, allowed in totals if 0 < allowed <= used), "other")


@dataclass(frozen=True)
class FailureCounts:
    """How many of one agent's unsolved trials had each cause."""

    causes: Counter[FailureCause]
    stopped_by: Counter[str]

    @classmethod
    def of(cls, failures: Sequence[Failure]) -> "FailureCounts":
        return cls(
            Counter(failure.cause for failure in failures),
            Counter(failure.stopped_by for failure in failures if failure.stopped_by),
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "failure_causes": {cause.value: self.causes[cause] for cause in FailureCause},
            "not_submitted_by": {str(name): n for name, n in self.stopped_by.most_common()},
        }


class UnsolvedTask(NamedTuple):
    """A task that no real agent solved."""

    task: str
    task_version: str
    agents: int
    trials: int
    same_way: bool | None
    """Whether all its trials failed alike. None with one agent, or if no result says how."""
    cause: FailureCause | None
    """The cause that all its trials share, if they do."""
    stopped_by: str | None


def unsolved_tasks(counted: Iterable[TrialRecord]) -> Iterator[UnsolvedTask]:
    """Yield each task on which all of these scored trials failed."""
    by_task = defaultdict(list)
    for record in counted:
        by_task[record.task, record.task_version].append(record)
    for name, trials in sorted(by_task.items()):
        if any(trial.verdict.passed for trial in trials):
            continue
        first, *others = failures = set(map(failure_of, trials))
        agents = len({trial.agent.key for trial in trials})
        is_unknown = Failure(FailureCause.OTHER) in failures or (agents == 1 and not others)
        yield UnsolvedTask(
            *name,
            agents=agents,
            trials=len(trials),
            same_way=None if is_unknown else not others,
            cause=first.cause if all(failure.cause is first.cause for failure in others) else None,
            stopped_by=None if others else first.stopped_by,
        )
