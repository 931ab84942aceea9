"""The summary's tables as plain text cells, which the terminal, Markdown and the page lay out."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from bakeoff.core.outcomes import Owner
from bakeoff.core.text import count, dollars, duration, one_line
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


def in_brief(summary: Summary) -> list[Table]:
    """What the terminal and Markdown show: the tables that have something to say."""
    shown = [leaderboard(summary), spend(summary), repeats(summary)]
    if any(agent.errored for agent in summary.agents):
        shown += [failures(summary), errors(summary, most=3)]
    return [table for table in (*shown, pairs(summary, most=10), lineups(summary)) if table.rows]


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
    agents = [agent for agent in summary.agents if len(agent.counted) > len(agent.counts)]
    most = {max(agent.pass_at) for agent in agents} - {1}
    shown = sorted({2, min(most), max(most)}) if most else []

    def cells(agent: Standing) -> list[str]:
        return [percent(rates.get(k)) for rates in (agent.pass_at, agent.pass_all) for k in shown]

    note = "pass@k: at least one of k trials solves the task. pass^k: all k do."
    if any(k not in agent.pass_at for agent in agents for k in shown):
        note += " A dash: some task has fewer than k trials that count."
    header = [f"pass{sign}{k}" for sign in "@^" for k in shown]
    return _by_agent("Repeats", note, header, agents if shown else [], cells)


def failures(summary: Summary) -> Table:
    def cells(agent: Standing) -> list[str]:
        return [*(f"{agent.failures[owner]:,}" for owner in OWNERS), percent(agent.strict_rate)]

    note = "Only the candidate's lower a rate. With errors: the rate if all of them did."
    header = (*OWNERS.values(), "With errors")
    return _by_agent("Failures by owner", note, header, summary.agents, cells)


def errors(summary: Summary, most: int) -> Table:
    """What went wrong in the trials that are left out, commonest first."""
    causes = Counter(
        (OWNERS[owner], one_line(record.verdict.message or record.message))
        for agent in summary.agents
        for record in agent.errored
        if (owner := record.outcome.owner)
    )
    rows = [(owner, f"{number:,}", text) for (owner, text), number in causes.most_common(most)]
    note = "The commonest causes. These trials are left out of the rates."
    return Table("Errors", note, ("Owner", "Trials", "Message"), rows, (0, 2))


def pairs(summary: Summary, most: int) -> Table:
    """Controls are shown only where there is nothing else to compare."""
    shown = [pair for pair in summary.pairs if not pair.control] or summary.pairs
    tests = " or ".join(sorted({pair.test for pair in shown}))
    rows = [
        (
            f"{pair.a} vs {pair.b}",
            f"{pair.difference * 100:+.1f} {_points(pair.stderr, '±')}".removesuffix(" -"),
            f"{pair.tasks:,}",
            "<0.001" if pair.p_adjusted < 0.001 else f"{pair.p_adjusted:.3f}",
            pair.words,
        )
        for pair in shown[:most]
    ]
    note = f"Points ± standard error, on shared tasks. p: {tests}, Holm-adjusted."
    if len(shown) > most:
        note += f" The JSON form has {len(shown) - most:,} more."
    return Table("Pairs", note, ("Pair", "Gap", "Tasks", "p", "Finding"), rows, (0, 4))


def lineups(summary: Summary) -> Table:
    shown = summary.lineups if len(summary.lineups) > 1 else []
    rows = [(" + ".join(x.agents), percent(x.coverage), dollars(x.cost_usd)) for x in shown]
    tasks = count(shown[0].tasks if shown else 0, "task")
    note = f"Of {tasks}. An upper bound: a race must still pick the right patch."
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
