"""What a backtest stores. It holds no verdicts, so regrading a benchmark leaves it valid."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Literal, TypeAlias

from bakeoff.core.outcomes import ExitStatus, gave_up
from bakeoff.core.records import TrialRecord
from bakeoff.report.standings import task_of

Strategy: TypeAlias = Literal["all", "first", "cascade"]
STRATEGIES: tuple[Strategy, ...] = ("all", "first", "cascade")
MAX_SEARCHED_AGENTS = 3
"""Every line-up of up to this many agents is tried, besides that of all the agents."""


@dataclass(frozen=True)
class Pick:
    """What a race decides if it has the candidates of these agents. Agents are named by key."""

    agents: tuple[str, ...]
    winner: str | None
    reason: str
    evidence: str = "none"
    ends_race: bool = False
    """Whether `first` and `cascade` would stop at these candidates."""


@dataclass(frozen=True)
class RacePicks:
    """The picks among one trial of each agent on one task."""

    task: str
    repeat: int
    candidates: Mapping[str, str | None]
    """The digest of each agent's candidate."""
    picks: tuple[Pick, ...]
    helpers_usd: float | None = 0.0
    """What the test writers and judges cost, or None if that is unknown."""


@dataclass(frozen=True)
class BacktestPicks:
    """The options of one backtest, and its picks."""

    version: str
    """The release of Bakeoff that made the picks."""
    agents: tuple[str, ...]
    strategy: Strategy
    races: tuple[RacePicks, ...]
    writers: tuple[str, ...] = ()
    judges: tuple[str, ...] = ()
    checks: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By task, the checks that it had. It covers each task that all the agents had finished."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """By task, why some or all of its races have no picks."""


def finished_races(
    records: Iterable[TrialRecord], agents: Sequence[str]
) -> dict[tuple[str, int], list[TrialRecord]]:
    """Return the agents' trials by task and repeat, where all have finished their work."""
    grouped: dict[tuple[str, int], dict[str, TrialRecord]] = defaultdict(dict)
    for record in records:
        has_submitted = record.exit_status is ExitStatus.SUBMITTED and record.candidate
        if record.agent.key in agents and (has_submitted or gave_up(record.exit_status)):
            grouped[task_of(record), record.repeat][record.agent.key] = record
    return {
        race: [trials[agent] for agent in agents]
        for race, trials in sorted(grouped.items())
        if len(trials) == len(agents)
    }


def finishing_order(trials: Iterable[TrialRecord]) -> list[TrialRecord]:
    return sorted(trials, key=lambda trial: (trial.seconds, trial.agent.key))


def lineups_to_pick(trials: Sequence[TrialRecord]) -> list[tuple[str, ...]]:
    """Return each set of agents that a strategy or the advice needs a pick for, largest first."""
    given = [trial.agent.key for trial in trials]
    orders = (given, [trial.agent.key for trial in finishing_order(trials)])
    lineups = {tuple(sorted(order[: end + 1])) for order in orders for end in range(len(order))}
    for size in range(1, MAX_SEARCHED_AGENTS + 1):
        lineups.update(combinations(sorted(given), size))
    return sorted(lineups, key=lambda lineup: (-len(lineup), lineup))
