"""The statistics of a backtest. docs/backtest.md defines each."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

from bakeoff.core.agent import AgentSpec
from bakeoff.core.records import TrialRecord
from bakeoff.report import stats
from bakeoff.report.backtest.picks import STRATEGIES, BacktestPicks, finished_races
from bakeoff.report.backtest.plans import (
    NEGLIGIBLE,
    Performance,
    RacePlan,
    ScoredRace,
    choose,
    cross_validate,
    race_plans,
)
from bakeoff.report.standings import cost_or_inf, task_of
from bakeoff.report.stats import Count

_UNFINISHED = "an agent has no finished trial"
_UNSCORED = "a trial has no verdict"


@dataclass(frozen=True)
class PairedTest:
    """One solve rate minus another, on the same tasks."""

    difference: float
    stderr: float | None
    test: str
    p_value: float

    @classmethod
    def of(cls, one: Performance, other: Performance) -> "PairedTest":
        gaps = [a.rate - b.rate for a, b in zip(one.counts, other.counts, strict=True)]
        if any(count.trials > 1 for count in one.counts):
            test, p_value = "paired t", stats.paired_t(gaps)
        else:
            test, p_value = "exact McNemar", stats.mcnemar(gaps.count(1), gaps.count(-1))
        return cls(round(fmean(gaps), 12) + 0.0, stats.standard_error(gaps), test, p_value)


class Choice(NamedTuple):
    """The plan that does best on all the tasks, and the cross-validated result of choosing so."""

    plan: RacePlan
    held_out: Performance

    def to_json(self) -> dict[str, Any]:
        return {"agents": list(self.plan.agents), **_performance_json(self.held_out)}


@dataclass(frozen=True)
class Recommendation:
    """Whether to race, judged by cross-validation."""

    race: Choice
    single: Choice
    baseline: Performance
    """What the race must beat: the single agent, held out or in hindsight, whichever does better.

    Cross-validation underrates tied agents: leave out a task that one wins, and the other leads.
    """

    @cached_property
    def paired(self) -> PairedTest:
        return PairedTest.of(self.race.held_out, self.baseline)

    @property
    def plan(self) -> RacePlan:
        return self.race.plan if self.paired.difference >= NEGLIGIBLE else self.single.plan

    def to_json(self) -> dict[str, Any]:
        return {
            "agents": list(self.plan.agents),
            "strategy": self.plan.strategy if len(self.plan.agents) > 1 else None,
            "race": {**self.race.to_json(), "strategy": self.race.plan.strategy},
            "single": self.single.to_json(),
            "paired": asdict(self.paired),
        }


class Backtest:
    """A backtest's picks, scored by the verdicts that the trials have now.

    The rates are defined only if `tasks` is not empty.
    """

    def __init__(self, picks: BacktestPicks, records: Sequence[TrialRecord]) -> None:
        self.picks = picks
        self.plan = RacePlan(picks.agents, picks.strategy)
        own = [record for record in records if record.agent.key in picks.agents]
        self.specs: dict[str, AgentSpec] = {record.agent.key: record.agent for record in own}
        finished = finished_races(own, picks.agents)
        self.left_out = {
            task_of(record): _UNFINISHED
            for record in own
            if (task_of(record), record.repeat) not in finished
        } | dict(picks.left_out)
        """By task, why some or all of its races are not scored."""
        by_task = defaultdict(list)
        for race in picks.races:
            trials = finished[race.task, race.repeat]
            if any(trial.outcome.solved is None for trial in trials):
                self.left_out[race.task] = _UNSCORED
            else:
                by_agent = dict(zip(picks.agents, trials, strict=True))
                by_task[race.task].append(ScoredRace(race, by_agent))
        self.tasks = list(by_task.values())
        """The scored races of each task."""

    @cached_property
    def strategies(self) -> dict[str, Performance]:
        agents = self.plan.agents
        return {name: Performance.of(RacePlan(agents, name), self.tasks) for name in STRATEGIES}

    @property
    def selected(self) -> Performance:
        """The result of racing all the agents, under the strategy that was asked for."""
        return self.strategies[self.plan.strategy]

    @cached_property
    def singles(self) -> dict[RacePlan, Performance]:
        plans = (RacePlan((agent,)) for agent in self.plan.agents)
        return {plan: Performance.of(plan, self.tasks) for plan in plans}

    @cached_property
    def best_agent(self) -> str:
        """The agent that solved the most of these very tasks, which favours it over the race."""

        def place(plan: RacePlan) -> tuple[float, float]:
            return -round(self.singles[plan].rate, 9), cost_or_inf(self.singles[plan].cost_usd)

        return min(self.singles, key=place).agents[0]

    @property
    def best_single(self) -> Performance:
        return self.singles[RacePlan((self.best_agent,))]

    @cached_property
    def random(self) -> list[Count]:
        """For each task, how often an agent that is picked at random solves it."""
        agents = len(self.plan.agents)
        return [
            Count(sum(len(race.solvers) for race in races), agents * len(races))
            for races in self.tasks
        ]

    @cached_property
    def oracle(self) -> list[Count]:
        """For each task, how often at least one agent solves it."""
        return [
            Count(sum(bool(race.solvers) for race in races), len(races)) for races in self.tasks
        ]

    @cached_property
    def recovered(self) -> stats.Share | None:
        """How much of the gap from random to oracle the picks close. None if there is no gap."""
        rows = list(zip(self.random, self.selected.counts, self.oracle, strict=True))
        return stats.share_of_gap(
            [selected.rate - random.rate for random, selected, _ in rows],
            [oracle.rate - random.rate for random, _, oracle in rows],
        )

    @cached_property
    def paired(self) -> PairedTest:
        return PairedTest.of(self.selected, self.best_single)

    @cached_property
    def recommendation(self) -> Recommendation | None:
        """Whether to race, and whom. It is None with one task, as cross-validation needs two."""
        if len(self.tasks) < 2:
            return None
        races = {plan: Performance.of(plan, self.tasks) for plan in race_plans(self.plan.agents)}
        race = Choice(choose(races), cross_validate(races))
        single = Choice(choose(self.singles), cross_validate(self.singles))
        baseline = max(self.best_single, single.held_out, key=lambda agent: agent.rate)
        return Recommendation(race, single, baseline)

    @property
    def no_winner(self) -> int:
        """The number of races that nobody won. They count as unsolved."""
        picks = (race.pick for task in self.selected.tasks for race in task)
        return sum(not (pick and pick.winner) for pick in picks)

    def to_json(self) -> dict[str, Any]:
        counts = {
            "random": self.random,
            "selected": self.selected.counts,
            "best_single": self.best_single.counts,
            "oracle": self.oracle,
        }
        return {
            "agents": list(self.plan.agents),
            "strategy": self.plan.strategy,
            "test_writers": list(self.picks.writers),
            "judges": list(self.picks.judges),
            "tasks": len(self.tasks),
            "races": sum(map(len, self.tasks)),
            **{name: fmean(count.rate for count in tasks) for name, tasks in counts.items()},
            "intervals": {name: list(stats.interval(tasks)) for name, tasks in counts.items()},
            "best_agent": self.best_agent,
            "recovered": self.recovered and self.recovered.estimate,
            "interval": self.recovered and list(self.recovered.interval),
            "cost_usd": self.selected.cost_usd,
            "strategies": {
                name: _performance_json(result) for name, result in self.strategies.items()
            },
            "paired": asdict(self.paired),
            "no_winner": self.no_winner,
            "recommendation": self.recommendation and self.recommendation.to_json(),
            "left_out": self.left_out,
            "picks": [self._pick_json(race) for races in self.tasks for race in races],
        }

    def _pick_json(self, race: ScoredRace) -> dict[str, Any]:
        outcome = race.play(self.plan)
        assert outcome.pick
        return {
            "task": race.stored.task,
            "repeat": race.stored.repeat,
            "winner": outcome.pick.winner,
            "evidence": outcome.pick.evidence,
            "reason": outcome.pick.reason,
            "solved": outcome.solved,
            "solved_by": sorted(race.solvers),
        }


def _performance_json(performance: Performance) -> dict[str, Any]:
    return {
        "solve_rate": performance.rate,
        "interval": list(stats.interval(performance.counts)),
        "cost_usd": performance.cost_usd,
    }
