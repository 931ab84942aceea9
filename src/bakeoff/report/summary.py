"""Compute a benchmark's statistics once, for the terminal, JSON, Markdown and the HTML page."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from bakeoff.core.agent import CONTROLS
from bakeoff.core.agent_names import AgentNames
from bakeoff.core.outcomes import Status
from bakeoff.core.records import STAGES, RunRecord, TrialRecord
from bakeoff.core.text import count, format_paths, spending
from bakeoff.core.usage import Usage
from bakeoff.report.advice import advise, comparison_warnings
from bakeoff.report.backtest.advice import backtest_advice, backtest_profile, backtest_warnings
from bakeoff.report.backtest.scores import Backtest
from bakeoff.report.changes import Difference
from bakeoff.report.failure_causes import UnsolvedTask, unsolved_tasks
from bakeoff.report.groups import Groups
from bakeoff.report.lineups import Lineup, best_lineups, profile_toml, recommended_lineup
from bakeoff.report.pairs import Pair, compare
from bakeoff.report.standings import Standing, standings, task_of
from bakeoff.report.variant_use import ToolUse, tool_uses
from bakeoff.report.variants import (
    StoredTrials,
    compare_variants,
    variant_advice,
    variant_caveats,
    with_variant_verdicts,
)

SCRIPTED = "The replies were scripted: these figures show Bakeoff at work and rate no real model."
FOLLOW_ADVICE = "To follow the advice"
_RACE_THE_BEST = "To race the best line-up"


@dataclass(frozen=True)
class Summary:
    """Everything that a benchmark's report says, in a form that any format can display."""

    records: Sequence[TrialRecord]
    agents: list[Standing]
    pairs: list[Pair]
    variants: list[Difference]
    lineups: list[Lineup]
    profile: str | None
    """The settings for the recommended line-up. Without a backtest, it needs two agents."""
    advice: list[str]
    warnings: list[str]
    tasks: int
    unfinished: int
    scripted: bool
    running: bool
    backtest: Backtest | None = None
    profile_purpose: str = _RACE_THE_BEST
    groups: Groups | None = None
    unsolved_tasks: Sequence[UnsolvedTask] = ()
    shown_profile: str | None = None
    """`profile` with the agents' names as people read them."""
    variant_verdicts: Sequence[str] = ()
    """The part of `advice` that is about variants."""

    @property
    def trials(self) -> int:
        return len(self.records)

    @cached_property
    def names(self) -> AgentNames:
        return AgentNames(agent.spec for agent in self.agents)

    @property
    def shown_advice(self) -> list[str]:
        """The advice as people read it. `advice` has the agents' keys, as `--json` does."""
        return [self.names.in_text(line) for line in self.advice]

    @cached_property
    def tool_use(self) -> list[ToolUse]:
        return tool_uses(self.records)

    @cached_property
    def title(self) -> str:
        spent = spending(sum((record.usage for record in self.records), Usage()))
        sizes = count(len(self.agents), "agent"), count(self.tasks, "task")
        cost = "cost unknown" if spent == "unknown" else f"{spent} spent"
        return f"{sizes[0]} on {sizes[1]}, {count(self.trials, 'trial')}, {cost}"

    @property
    def notices(self) -> list[str]:
        """The caveats that every format shows above the figures."""
        done = f"{self.trials - self.unfinished:,} of {count(self.trials, 'trial')}"
        state = "Still running" if self.running else "Unfinished"
        unfinished = [f"{state}: {done} ended, so the figures may move."] * bool(self.unfinished)
        uses = [use.sentence for use in self.tool_use]
        notices = [SCRIPTED] * self.scripted + unfinished + self.warnings + uses
        return [self.names.in_text(notice) for notice in notices]

    def to_json(self) -> dict[str, Any]:
        return {
            "agents": [agent.to_json() for agent in self.agents],
            "pairs": [{**asdict(pair), "better": pair.better} for pair in self.pairs],
            "tool_use": [asdict(use) for use in self.tool_use],
            "variants": [{**change.to_json(), "base": change.base.key} for change in self.variants],
            "lineups": [
                {
                    "agents": lineup.agents,
                    "coverage": lineup.coverage,
                    "cost_usd": lineup.cost_usd,
                    "tasks": lineup.tasks,
                }
                for lineup in self.lineups
            ],
            "unsolved_tasks": [task._asdict() for task in self.unsolved_tasks],
            **(self.groups.to_json() if self.groups else {}),
            "backtest": self.backtest and self.backtest.to_json(),
            "profile": self.profile,
            "advice": self.advice,
            "warnings": self.warnings,
            "scripted": self.scripted,
        }


def summarise(
    records: Sequence[TrialRecord],
    runs: Sequence[RunRecord] = (),
    backtest: Backtest | None = None,
    warnings: Sequence[str] = (),
    stored: StoredTrials | None = None,
) -> Summary:
    """Compute the summary of these trials. `runs` tell whether any is scripted or running."""
    from bakeoff.core.details import RunDetails  # it loads pydantic, which is slow to import

    agents = standings(records)
    variants = compare_variants(agents)
    pairs = with_variant_verdicts(compare(agents), variants)
    lineups = best_lineups([agent for agent in agents if agent.ranked])
    best = recommended_lineup(lineups)
    names = AgentNames(agent.spec for agent in agents)
    profile = shown_profile = None
    if best and len(best.specs) > 1:
        profile, shown_profile = profile_toml(best.specs), profile_toml(best.specs, names=names)
    from_backtest: list[str] = []
    if backtest:
        warnings = [*warnings, *backtest_warnings(backtest)]
        # Advice from a backtest of only some agents must not hide a better agent.
        if leader := _stronger_outsider(agents, backtest):
            warnings.append(f"The advice ignores the backtest, which lacks the leader, {leader}.")
        elif from_backtest := list(backtest_advice(backtest)):
            profile, shown_profile = backtest_profile(backtest), backtest_profile(backtest, names)
    unsolved = list(unsolved_tasks(r for a in agents if not a.control for r in a.counted))
    if suspects := _suspect_tasks(unsolved, stored.records if stored else ()):
        warnings = [*warnings, f"Every agent fails {format_paths(suspects)} in the same way."]
    verdicts = list(variant_advice(agents, variants, stored))
    return Summary(
        records=records,
        agents=agents,
        pairs=pairs,
        variants=variants,
        lineups=lineups,
        profile=profile,
        advice=[*advise(agents, pairs, best, from_backtest), *verdicts],
        shown_profile=shown_profile,
        variant_verdicts=verdicts,
        warnings=[
            *warnings,
            *variant_caveats(agents, agents),
            *comparison_warnings(agents, records),
        ],
        tasks=len(set(map(task_of, records))),
        unfinished=sum(
            record.status in STAGES or record.status is Status.INTERRUPTED for record in records
        ),
        scripted=any(RunDetails.of(run).scripted for run in runs),
        running=any(run.status == "running" for run in runs),
        backtest=backtest,
        unsolved_tasks=unsolved,
        profile_purpose=FOLLOW_ADVICE if from_backtest else _RACE_THE_BEST,
    )


def _suspect_tasks(unsolved: Sequence[UnsolvedTask], stored: Sequence[TrialRecord]) -> list[str]:
    """Return the tasks that all agents fail alike, unless another real agent has solved them."""
    solved = {
        (record.task, record.task_version)
        for record in stored
        if record.outcome.solved and record.agent.kind not in CONTROLS
    }
    return [
        task.task
        for task in unsolved
        if task.same_way and (task.task, task.task_version) not in solved
    ]


def _stronger_outsider(agents: Sequence[Standing], backtest: Backtest) -> str | None:
    """Return the agent that solves more than all those in the backtest, if there is one."""
    rates = {agent.key: agent.solve_rate or 0 for agent in agents if agent.ranked}
    best_inside = max(rates.get(key, 0) for key in backtest.plan.agents)
    return next((key for key, rate in rates.items() if rate > best_inside), None)
