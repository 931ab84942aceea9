"""Find the sets of agents that solve the most tasks between them, to race them together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from heapq import nsmallest
from operator import mul
from statistics import fmean

from bakeoff.core.agent import NO_REASONING, AgentSpec
from bakeoff.core.agent_names import AgentNames
from bakeoff.core.text import dollars
from bakeoff.report.standings import Standing, cost_or_inf, total

_MAX_AGENTS = 4
_NEGLIGIBLE = 0.02
"""A gain in coverage that is too small to be worth another agent."""
_BEAM_WIDTH = 1200
"""How many sets the search keeps at each size. Up to 20 agents, that makes it exhaustive."""


@dataclass(frozen=True)
class Lineup:
    """A set of agents to race together."""

    specs: tuple[AgentSpec, ...]
    coverage: float
    """The share of tasks that at least one of them solves, with one trial each."""
    cost_usd: float | None
    """The mean cost of racing them on one task."""
    tasks: int
    cost_estimated: bool = False

    @property
    def cost_text(self) -> str:
        return dollars(self.cost_usd, self.cost_estimated)

    @property
    def agents(self) -> list[str]:
        return [spec.key for spec in self.specs]


def best_lineups(contenders: Sequence[Standing]) -> list[Lineup]:
    """Return the set with the widest coverage for each size up to four, by beam search.

    Coverage is measured on the tasks that all the agents were scored on. Ties go to the cheaper
    set.
    """
    tasks = sorted(set.intersection(*(set(c.counts) for c in contenders))) if contenders else []
    if not tasks:
        return []
    misses = [[1 - agent.counts[task].rate for task in tasks] for agent in contenders]
    costs = [_mean_cost(agent, tasks) for agent in contenders]
    # For each set of agents, the chance on each task that all of them fail.
    kept: dict[tuple[int, ...], list[float]] = {(): [1.0] * len(tasks)}
    lineups = []
    for _ in range(min(_MAX_AGENTS, len(contenders))):
        grown = {
            tuple(sorted((*team, new))): (team, new)
            for team in kept
            for new in range(len(contenders))
            if new not in team
        }
        ranked = [
            (
                round(sum(map(mul, kept[old], misses[new])), 9),
                sum(cost_or_inf(costs[i]) for i in team),
                team,
            )
            for team, (old, new) in grown.items()
        ]
        best = [team for *_, team in nsmallest(_BEAM_WIDTH, ranked)]
        kept = {team: list(map(mul, kept[grown[team][0]], misses[grown[team][1]])) for team in best}
        specs = tuple(contenders[index].spec for index in best[0])
        cost = total(costs[index] for index in best[0])
        estimated = any(contenders[index].cost_estimated for index in best[0])
        coverage = round(1 - fmean(kept[best[0]]), 12)
        lineups.append(Lineup(specs, coverage, cost, len(tasks), estimated))
    return lineups


def recommended_lineup(lineups: Sequence[Lineup]) -> Lineup | None:
    """Return the smallest line-up that nearly matches the best, since each agent costs money."""
    widest = max((lineup.coverage for lineup in lineups), default=0)
    return next((lineup for lineup in lineups if lineup.coverage > widest - _NEGLIGIBLE), None)


def _mean_cost(agent: Standing, tasks: Sequence[str]) -> float | None:
    """Return the agent's mean cost per trial on these tasks, or None if any cost is unknown."""
    tried = [agent.by_task[task] for task in tasks]
    if any(trial.usage.cost_usd is None for trials in tried for trial in trials):
        return None
    return fmean(fmean(trial.usage.priced_usd for trial in trials) for trials in tried)


def profile_toml(
    specs: Sequence[AgentSpec],
    helpers: Mapping[str, Sequence[str]] | None = None,
    strategy: str = "all",
    names: AgentNames | None = None,
) -> str:
    """Return the settings to paste into bakeoff.toml to race these agents.

    `helpers` names the agents of the profile's other stages. New tables are named after the
    agents' keys, or by `names` if it is given.
    """
    import tomlkit

    def table_name(spec: AgentSpec) -> str:
        # A variant's table extends the one that has its name.
        return names(spec.key) if names and not (spec.extends or spec.variant) else spec.key

    stages = {"run": [table_name(spec) if _needs_table(spec) else spec.name for spec in specs]}
    stages |= {stage: list(members) for stage, members in (helpers or {}).items() if members}
    agents = {table_name(spec): _agent_table(spec) for spec in specs if _needs_table(spec)}
    tables = {"agents": agents} if agents else {}
    profile = stages if strategy == "all" else {**stages, "strategy": strategy}
    return tomlkit.dumps({**tables, "profiles": {"lineup": profile}}).rstrip()


def _needs_table(spec: AgentSpec) -> bool:
    """Return whether the agent was defined by --model or --reasoning.

    A profile lists only names, so such an agent needs an `[agents]` table too.
    """
    return spec.kind != "python" and (spec.name == spec.model or spec.reasoning != NO_REASONING)


def _agent_table(spec: AgentSpec) -> dict[str, object]:
    if spec.extends or spec.variant:  # its own table holds the prompt, the files and the skills
        return {"extends": spec.name, "reasoning": spec.reasoning}
    keys = ("kind", "model", "reasoning", "command", "binary", "extra_args")
    values = {key: getattr(spec, key) for key in keys}
    return {key: value for key, value in values.items() if value and value != NO_REASONING}
