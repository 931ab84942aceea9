"""Replays line-ups and strategies on stored picks, and chooses among them by cross-validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, permutations
from statistics import fmean
from typing import NamedTuple

from bakeoff.core.records import TrialRecord
from bakeoff.core.text import dollars
from bakeoff.report.backtest.picks import (
    MAX_SEARCHED_AGENTS,
    Pick,
    RacePicks,
    Strategy,
    finishing_order,
)
from bakeoff.report.standings import cost_or_inf, total
from bakeoff.report.stats import Count

NEGLIGIBLE = 0.02
"""A gain in solve rate that is too small to be worth a more expensive plan."""


class RacePlan(NamedTuple):
    """A way to get a patch. With one agent there is no race: its patch is taken as it is."""

    agents: tuple[str, ...]
    strategy: Strategy = "all"


class RaceOutcome(NamedTuple):
    """The outcome and the cost of a plan in one race."""

    solved: bool
    cost_usd: float | None
    agents_started: int
    pick: Pick | None = None
    cost_estimated: bool = False


@dataclass(frozen=True)
class ScoredRace:
    """A race's picks, with the trials that hold the verdicts and the costs."""

    stored: RacePicks
    trials: Mapping[str, TrialRecord]

    @cached_property
    def solvers(self) -> set[str]:
        return {agent for agent, trial in self.trials.items() if trial.outcome.solved}

    @cached_property
    def _picks(self) -> dict[frozenset[str], Pick]:
        return {frozenset(pick.agents): pick for pick in self.stored.picks}

    def play(self, plan: RacePlan) -> RaceOutcome:
        """Return what the plan would have solved and cost in this race."""
        trials = [self.trials[agent] for agent in plan.agents]
        estimated = any(trial.usage.is_estimated for trial in trials)
        if len(trials) == 1:
            cost = trials[0].usage.cost_usd
            return RaceOutcome(plan.agents[0] in self.solvers, cost, 1, None, estimated)
        if plan.strategy == "first":
            trials = finishing_order(trials)
        for end in range(len(trials) if plan.strategy == "all" else 1, len(trials) + 1):
            pick = self._picks[frozenset(trial.agent.key for trial in trials[:end])]
            if pick.ends_race:
                break
        costs = [trial.usage.cost_usd for trial in trials[:end]]
        if plan.strategy == "first":
            costs += [_cost_until(trial, trials[end - 1].seconds) for trial in trials[end:]]
        cost = total([*costs, self.stored.helpers_usd])
        return RaceOutcome(pick.winner in self.solvers, cost, len(costs), pick, estimated)


def _cost_until(trial: TrialRecord, seconds: float) -> float | None:
    """Estimate what a trial costs if it is stopped early, assuming that it spends evenly."""
    cost = trial.usage.cost_usd
    return cost * seconds / trial.seconds if cost and trial.seconds else cost


@dataclass(frozen=True)
class Performance:
    """A plan's outcomes on each task. A task has one outcome for each repeat."""

    tasks: Sequence[Sequence[RaceOutcome]]

    @classmethod
    def of(cls, plan: RacePlan, tasks: Sequence[Sequence[ScoredRace]]) -> "Performance":
        return cls([[race.play(plan) for race in races] for races in tasks])

    @cached_property
    def counts(self) -> list[Count]:
        return [Count(sum(race.solved for race in task), len(task)) for task in self.tasks]

    @cached_property
    def rate(self) -> float:
        return fmean(count.rate for count in self.counts)

    @cached_property
    def cost_usd(self) -> float | None:
        """The mean cost of a task, or None if any cost is unknown."""
        return None if self._total_cost is None else round(self._total_cost / len(self.tasks), 10)

    @property
    def cost_text(self) -> str:
        estimated = any(race.cost_estimated for task in self.tasks for race in task)
        return dollars(self.cost_usd, estimated)

    def rate_and_expense(self, without: int | None = None) -> tuple[float, tuple[float, float]]:
        """Return the solve rate and a sort key for the expense, ignoring the task `without`."""
        size = len(self.tasks)
        solved, cost, started = self.rate * size, cost_or_inf(self._total_cost), sum(self._started)
        if without is not None:
            size -= 1
            solved -= self.counts[without].rate
            cost -= self._costs[without] or 0
            started -= self._started[without]
        return round(solved / size, 9), (round(cost, 9), round(started, 9))

    @cached_property
    def _costs(self) -> list[float | None]:
        sums = [(total(race.cost_usd for race in task), len(task)) for task in self.tasks]
        return [None if cost is None else cost / repeats for cost, repeats in sums]

    @cached_property
    def _total_cost(self) -> float | None:
        return total(self._costs)

    @cached_property
    def _started(self) -> list[float]:
        return [fmean(race.agents_started for race in task) for task in self.tasks]


def race_plans(agents: Sequence[str]) -> list[RacePlan]:
    """Return the races that the advice chooses among."""
    sizes = range(2, MAX_SEARCHED_AGENTS + 1)
    lineups = [*(lineup for size in sizes for lineup in combinations(agents, size)), tuple(agents)]
    orders = [*(order for size in sizes for order in permutations(agents, size)), tuple(agents)]
    plans = [*map(RacePlan, lineups), *(RacePlan(order, "cascade") for order in orders)]
    return list(dict.fromkeys(plans))


def choose(plans: Mapping[RacePlan, Performance], without: int | None = None) -> RacePlan:
    """Return the cheapest plan that nearly matches the best, ignoring the task `without`."""
    scores = {plan: performance.rate_and_expense(without) for plan, performance in plans.items()}
    best = max(rate for rate, _ in scores.values())
    close = [plan for plan, (rate, _) in scores.items() if rate > best - NEGLIGIBLE]
    return min(close, key=lambda plan: (scores[plan][1], -scores[plan][0]))


def cross_validate(plans: Mapping[RacePlan, Performance]) -> Performance:
    """Score each task by the plan that the other tasks would have chosen. It needs two tasks."""
    size = len(next(iter(plans.values())).tasks)
    return Performance([plans[choose(plans, task)].tasks[task] for task in range(size)])
