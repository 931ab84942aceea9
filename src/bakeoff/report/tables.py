"""The summary's tables as plain text cells, which the terminal, Markdown and the page lay out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from bakeoff.core.outcomes import Owner
from bakeoff.core.text import dollars, duration
from bakeoff.report.advice import percent, span
from bakeoff.report.standings import Spend, Standing
from bakeoff.report.summary import Summary

OWNERS = {
    Owner.CANDIDATE: "Candidate",
    Owner.MODEL: "Provider",
    Owner.VERIFIER: "Verifier",
    Owner.INFRASTRUCTURE: "Infrastructure",
}


class Table(NamedTuple):
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: Sequence[int] = (0,)
    """The columns that hold words. The others hold figures."""


def leaderboard(summary: Summary) -> Table:
    def cells(agent: Standing) -> list[str]:
        rate = [percent(agent.solve_rate), span(agent), _points(agent.stderr, "±")]
        return [*rate, percent(agent.mean_score), f"{len(agent.counted):,}"]

    note = "Averaged over tasks. Clopper-Pearson interval, allowing for repeats of a task."
    header = ("Solved", "95% interval", "Std. error", "Score", "Trials")
    return _by_agent("Leaderboard", note, header, summary.agents, cells)


def spend(summary: Summary) -> Table:
    def cells(agent: Standing) -> list[str]:
        return [*_spend(agent.per_trial), *_spend(agent.per_solve)]

    header = [
        f"{what} /{each}" for each in ("trial", "solve") for what in ("Cost", "Tokens", "Time")
    ]
    return _by_agent("Spend", "Over the trials that count.", header, summary.agents, cells)


def repeats(summary: Summary) -> Table:
    agents = [agent for agent in summary.agents if len(agent.pass_at) > 1]
    most = max((k for agent in agents for k in agent.pass_at), default=1)
    shown = sorted({2, most})

    def cells(agent: Standing) -> list[str]:
        return [percent(rates.get(k)) for rates in (agent.pass_at, agent.pass_all) for k in shown]

    note = "pass@k: at least one of k trials solves the task. pass^k: all k do."
    return _by_agent("Repeats", note, [f"pass{s}{k}" for s in "@^" for k in shown], agents, cells)


def failures(summary: Summary) -> Table:
    def cells(agent: Standing) -> list[str]:
        return [*(f"{agent.failures[owner]:,}" for owner in OWNERS), percent(agent.strict_rate)]

    note = "Only a candidate's own failures lower its rate. The last column counts them all."
    header = (*OWNERS.values(), "Solved, with errors")
    return _by_agent("Failures by owner", note, header, summary.agents, cells)


def pairs(summary: Summary) -> Table:
    """Controls are shown only where there is nothing else to compare."""
    shown = [pair for pair in summary.pairs if not pair.control] or summary.pairs
    tests = " or ".join(sorted({pair.test for pair in shown}))
    rows = [
        (
            f"{pair.a} vs {pair.b}",
            f"{pair.difference * 100:+.0f} {_points(pair.stderr, '±') if pair.stderr else ''}",
            "<0.001" if pair.p_adjusted < 0.001 else f"{pair.p_adjusted:.3f}",
            pair.words,
        )
        for pair in shown
    ]
    note = f"Gap in points ± standard error, on shared tasks. p: {tests} test, Holm-adjusted."
    return Table("Pairs", note, ("Pair", "Gap", "p", "Finding"), rows, (0, 3))


def lineups(summary: Summary) -> Table:
    shown = summary.lineups if len(summary.lineups) > 1 else []
    rows = [(" + ".join(x.agents), percent(x.coverage), dollars(x.cost_usd)) for x in shown]
    note = "Solved by any of them. An upper bound: a race must still pick the right patch."
    return Table("Line-ups", note, ("Agents", "Coverage", "Cost /task"), rows)


def _by_agent(
    title: str,
    note: str,
    header: Sequence[str],
    agents: Sequence[Standing],
    cells: Callable[[Standing], list[str]],
) -> Table:
    return Table(title, note, ("Agent", *header), [(a.key, *cells(a)) for a in agents])


def _points(rate: float | None, sign: str) -> str:
    return "-" if rate is None else f"{sign}{rate * 100:.1f}"


def _spend(spent: Spend) -> list[str]:
    if spent.seconds is None:
        return ["-"] * 3
    tokens = "unknown" if spent.tokens is None else f"{spent.tokens:,.0f}"
    return [dollars(spent.cost_usd), tokens, duration(spent.seconds)]
