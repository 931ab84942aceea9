"""Each agent's own statistics: its solve rate, its errors and what it spent."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

from bakeoff.core.agent import CONTROLS, AgentSpec
from bakeoff.core.outcomes import Owner
from bakeoff.core.records import TrialRecord
from bakeoff.report import stats
from bakeoff.report.failure_causes import FailureCounts, failure_of
from bakeoff.report.stats import Count


class Spend(NamedTuple):
    """An average cost, token count and time. Each is None if it is unknown."""

    cost_usd: float | None = None
    tokens: float | None = None
    seconds: float | None = None


def task_of(record: TrialRecord) -> str:
    """Return `task@version`. The statistics treat each version as a separate task."""
    return f"{record.task}@{record.task_version}"


def total(amounts: Iterable[float | None]) -> float | None:
    """Return the sum, or None if any amount is unknown."""
    parts = list(amounts)
    return None if None in parts else round(sum(filter(None, parts)), 10)


def _mean(values: Iterable[float]) -> float | None:
    listed = list(values)
    return fmean(listed) if listed else None


class _TrialsByTask(dict[str, list[TrialRecord]]):
    def __init__(self, records: Iterable[TrialRecord]) -> None:
        grouped = defaultdict(list)
        for record in records:
            grouped[task_of(record)].append(record)
        super().__init__(grouped)

    def counts(self) -> dict[str, Count]:
        return {
            task: Count(sum(bool(trial.outcome.solved) for trial in trials), len(trials))
            for task, trials in self.items()
        }


@dataclass(frozen=True)
class Standing:
    """The statistics of one agent's trials.

    Rates are averaged over tasks, and are None if no trial was scored.
    """

    records: Sequence[TrialRecord]
    too_little_measured: bool = False
    """Whether it was scored so much less than another agent that their rates do not compare."""

    @property
    def spec(self) -> AgentSpec:
        return self.records[0].agent

    @property
    def key(self) -> str:
        return self.spec.key

    @property
    def control(self) -> bool:
        """Whether this is `reference` or `idle`, which test the tasks and are not real agents."""
        return self.spec.kind in CONTROLS

    @property
    def ranked(self) -> bool:
        """Whether it has a place on the leaderboard, and may be recommended."""
        return bool(self.counts) and not self.control and not self.too_little_measured

    @cached_property
    def counted(self) -> list[TrialRecord]:
        """The trials that count towards the rates: those known to be solved or unsolved."""
        return [record for record in self.records if record.outcome.solved is not None]

    @cached_property
    def errored(self) -> list[TrialRecord]:
        """The trials that ended in an error of the provider, the verifier or the infrastructure."""
        return [
            trial for trial in self.records if trial.outcome.owner not in (None, Owner.CANDIDATE)
        ]

    @cached_property
    def by_task(self) -> _TrialsByTask:
        return _TrialsByTask(self.counted)

    @cached_property
    def counts(self) -> Mapping[str, Count]:
        return self.by_task.counts()

    @cached_property
    def solve_rate(self) -> float | None:
        return _mean(count.rate for count in self.counts.values())

    @cached_property
    def solve_rate_with_errors(self) -> float | None:
        """The solve rate if every error counted as a failure."""
        return _mean(
            count.rate for count in _TrialsByTask(self.counted + self.errored).counts().values()
        )

    @cached_property
    def mean_score(self) -> float | None:
        """The mean verifier score, from 0 to 1. A trial that never submitted scores 0."""
        tasks = self.by_task.values()
        return _mean(fmean(trial.verdict.score or 0 for trial in trials) / 100 for trials in tasks)

    @cached_property
    def stderr(self) -> float | None:
        return stats.standard_error([count.rate for count in self.counts.values()])

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        return stats.interval(list(self.counts.values())) if self.counts else None

    @cached_property
    def pass_at(self) -> dict[int, float]:
        return self._by_k(stats.pass_at)

    @cached_property
    def pass_all(self) -> dict[int, float]:
        return self._by_k(stats.pass_all)

    @cached_property
    def failures(self) -> dict[Owner, int]:
        """The number of failed trials, by what caused the failure."""
        owners = Counter(record.outcome.owner for record in self.records)
        return {owner: owners[owner] for owner in Owner}

    @cached_property
    def failure_counts(self) -> FailureCounts:
        """Why the trials that count against the agent failed."""
        return FailureCounts.of([failure_of(r) for r in self.counted if not r.verdict.passed])

    @cached_property
    def cost_usd(self) -> float | None:
        """The cost of all the trials, including those that do not count in the solve rate."""
        return total(record.usage.cost_usd for record in self.records)

    @cached_property
    def cost_estimated(self) -> bool:
        """Whether the cost of any trial is an estimate."""
        return any(record.usage.is_estimated for record in self.records)

    @cached_property
    def per_trial(self) -> Spend:
        return self._spend_over(len(self.counted))

    @cached_property
    def per_solve(self) -> Spend:
        return self._spend_over(sum(count.solved for count in self.counts.values()))

    def to_json(self) -> dict[str, Any]:
        return {
            "key": self.key,
            "control": self.control,
            "ranked": self.ranked,
            "too_little_measured": self.too_little_measured,
            "tasks": len(self.counts),
            "trials": len(self.records),
            "counted": len(self.counted),
            "errors": len(self.errored),
            "failures": self.failures,
            **self.failure_counts.to_json(),
            "solve_rate": self.solve_rate,
            "solve_rate_with_errors": self.solve_rate_with_errors,
            "mean_score": self.mean_score,
            "stderr": self.stderr,
            "interval": self.interval and list(self.interval),
            "pass_at": {str(k): rate for k, rate in self.pass_at.items()},
            "pass_all": {str(k): rate for k, rate in self.pass_all.items()},
            "cost_usd": self.cost_usd,
            "cost_estimated": self.cost_estimated,
            "per_trial": self.per_trial._asdict(),
            "per_solve": self.per_solve._asdict(),
        }

    def _by_k(self, estimate: Callable[[int, Count], float]) -> dict[int, float]:
        """Average an estimate over tasks, for each k up to the fewest trials that a task has.

        Above 20, only every 50th k is given.
        """
        tasks_by_count = Counter(self.counts.values())
        return {
            k: fmean(
                [estimate(k, count) for count in tasks_by_count], list(tasks_by_count.values())
            )
            for k in range(1, min((count.trials for count in tasks_by_count), default=0) + 1)
            if k <= 20 or k % 50 == 0
        }

    def _spend_over(self, number: int) -> Spend:
        """Return what the counted trials spent, divided by `number`."""
        usages = [record.usage for record in self.counted]
        sums = (
            total(usage.cost_usd for usage in usages),
            total(n for usage in usages for n in (usage.prompt_tokens, usage.completion_tokens)),
            total(record.seconds for record in self.counted),
        )
        return Spend(*(part / number if number and part is not None else None for part in sums))


def standings(records: Iterable[TrialRecord]) -> list[Standing]:
    """Group trials by agent, and sort by solve rate and then by cost.

    The ranked agents come first, and the controls last.
    """
    grouped = defaultdict(list)
    for record in records:
        grouped[record.agent.key].append(record)
    return sorted(
        _mark_too_little_measured([Standing(trials) for trials in grouped.values()]),
        key=lambda agent: (
            agent.control,
            not agent.counts,
            agent.too_little_measured,
            -(agent.solve_rate or 0),
            cost_or_inf(agent.cost_usd),
            agent.key,
        ),
    )


def _mark_too_little_measured(agents: Sequence[Standing]) -> list[Standing]:
    """Mark each agent that was scored on under half as many tasks as another real agent.

    With few tasks and many repeats, errors can take nearly all trials and still leave one for each
    task. So an agent is also marked if most of its trials are errors, and it has under half as many
    scored trials as another.
    """
    real = [agent for agent in agents if not agent.control]
    tasks = max((len(agent.counts) for agent in real), default=0)
    trials = max((len(a.counted) for a in real if 2 * len(a.counts) >= tasks), default=0)

    def is_too_little(agent: Standing) -> bool:
        scored = len(agent.counted)
        return 2 * len(agent.counts) < tasks or (
            2 * scored < trials and scored < len(agent.errored)
        )

    return [replace(a, too_little_measured=True) if is_too_little(a) else a for a in agents]


def cost_or_inf(cost: float | None) -> float:
    """Return a sort key under which an unknown cost is never the cheapest."""
    return float("inf") if cost is None else cost
