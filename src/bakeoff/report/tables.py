"""Build a summary's tables as plain text, for the terminal, Markdown and the page to lay out."""

from collections import Counter
from collections.abc import Callable, Sequence
from math import ceil, floor
from statistics import fmean

from bakeoff.core.agent_names import AgentNames
from bakeoff.core.outcomes import Owner
from bakeoff.core.text import count, dollars, duration, one_line
from bakeoff.report import breakdown_tables, stats
from bakeoff.report.backtest.scores import Backtest
from bakeoff.report.change_tables import floor_note, solve_rate_table, spend_table
from bakeoff.report.figures import (
    gap_cell,
    interval_text,
    p_cell,
    p_text,
    percent,
    points,
    range_text,
    solve_rate_text,
    stderr_cell,
)
from bakeoff.report.standings import Spend, Standing
from bakeoff.report.summary import Summary
from bakeoff.report.table import ReportTable

_OWNERS = {
    Owner.CANDIDATE: "Candidate",
    Owner.MODEL: "Provider",
    Owner.VERIFIER: "Verifier",
    Owner.INFRASTRUCTURE: "Infrastructure",
}


def main_tables(summary: Summary) -> list[ReportTable]:
    """Return the tables that the terminal and Markdown show, leaving out the empty ones."""
    shown = [leaderboard(summary), breakdown_tables.groups(summary, limit=30)]
    shown += [spend(summary), repeats(summary)]
    shown += [breakdown_tables.causes(summary), breakdown_tables.stops(summary)]
    shown += [breakdown_tables.suspect_tasks(summary, limit=10)]
    if any(agent.errored for agent in summary.agents):
        shown += [failures(summary), errors(summary, limit=3)]
    shown += [pairs(summary, limit=10), *variants(summary)]
    shown += [lineups(summary), backtest(summary.backtest)]
    return [table for table in shown if table.rows]


def leaderboard(summary: Summary) -> ReportTable:
    def cells(agent: Standing) -> list[str]:
        rate = [solve_rate_text(agent), interval_text(agent), stderr_cell(agent.stderr)]
        return [*rate, percent(agent.mean_score), f"{len(agent.counted):,}"]

    note = "Averaged over tasks. Clopper-Pearson interval, allowing for repeats of a task."
    if {agent.control for agent in summary.agents} == {True, False}:
        note += " Controls are listed last."
    header = ("Solved", "95% interval", "Std. error", "Score", "Trials")
    return _by_agent(summary.names, "Leaderboard", note, header, summary.agents, cells)


def spend(summary: Summary) -> ReportTable:
    def cells(agent: Standing) -> list[str]:
        return [
            cell
            for spent in (agent.per_trial, agent.per_solve)
            for cell in _spend_cells(spent, agent.cost_estimated)
        ]

    header = [
        f"{what} /{unit}" for unit in ("trial", "solve") for what in ("Cost", "Tokens", "Time")
    ]
    note = "Over the trials that count."
    if any(agent.cost_estimated for agent in summary.agents):
        note += " A cost with ~ is partly estimated."
    return _by_agent(summary.names, "Spend", note, header, summary.agents, cells)


def repeats(summary: Summary) -> ReportTable:
    """Return pass@k and pass^k for a few values of k. It has no rows if no task was repeated."""
    agents = [agent for agent in summary.agents if len(agent.counted) > len(agent.counts)]
    most = {max(agent.pass_at) for agent in agents} - {1}
    shown = sorted({2, min(most), max(most)}) if most else []

    def cells(agent: Standing) -> list[str]:
        return [percent(rates.get(k)) for rates in (agent.pass_at, agent.pass_all) for k in shown]

    note = "pass@k: at least one of k trials solves the task. pass^k: all k do."
    if any(k not in agent.pass_at for agent in agents for k in shown):
        note += " A dash: some task has fewer than k trials that count."
    header = [f"pass{sign}{k}" for sign in "@^" for k in shown]
    return _by_agent(summary.names, "Repeats", note, header, agents if shown else [], cells)


def failures(summary: Summary) -> ReportTable:
    def cells(agent: Standing) -> list[str]:
        return [
            *(f"{agent.failures[owner]:,}" for owner in _OWNERS),
            percent(agent.solve_rate_with_errors),
        ]

    note = (
        "Only the candidate's failures lower a solve rate. "
        "'Solved of all' is the solve rate with the others counted as unsolved."
    )
    header = (*_OWNERS.values(), "Solved of all")
    return _by_agent(summary.names, "Failures by owner", note, header, summary.agents, cells)


def errors(summary: Summary, limit: int) -> ReportTable:
    """Return the commonest messages of the trials that ended in an error."""
    causes = Counter(
        (_OWNERS[owner], one_line(record.verdict.message or record.message))
        for agent in summary.agents
        for record in agent.errored
        if (owner := record.outcome.owner)
    )
    rows = [(owner, f"{number:,}", text) for (owner, text), number in causes.most_common(limit)]
    note = "The commonest causes. These trials are left out of the rates."
    return ReportTable("Errors", note, ("Owner", "Trials", "Message"), rows, (0, 2))


def pairs(summary: Summary, limit: int) -> ReportTable:
    """Return the comparisons of ranked agents or, if there are none, those with controls.

    A variant and its base are left to the table of variants.
    """
    measured = [pair for pair in summary.pairs if not pair.too_little_measured]
    shown = [pair for pair in measured if pair.ranked] or measured
    shown = [pair for pair in shown if not pair.variant]
    tests = " or ".join(sorted({pair.test for pair in shown}))
    rows = [
        (
            f"{summary.names(pair.a)} vs {summary.names(pair.b)}",
            gap_cell(pair),
            f"{pair.tasks:,}",
            p_cell(pair.p_adjusted),
            summary.names.in_text(pair.finding),
        )
        for pair in shown[:limit]
    ]
    note = f"Points ± standard error, on shared tasks. p: {tests}, Holm-adjusted."
    note += floor_note(shown)
    if len(shown) > limit:
        note += f" The JSON report has {len(shown) - limit:,} more."
    return ReportTable("Pairs", note, ("Pair", "Gap", "Tasks", "p", "Finding"), rows, (0, 4))


def variants(summary: Summary) -> list[ReportTable]:
    """Return the tables that set each variant ("New") against the agent that it extends."""
    return [
        solve_rate_table("Variants", summary.variants, summary.names),
        spend_table("Cost and time of variants", summary.variants, summary.names),
    ]


def lineups(summary: Summary) -> ReportTable:
    shown = summary.lineups if len(summary.lineups) > 1 else []
    rows = [
        (" + ".join(map(summary.names, lineup.agents)), percent(lineup.coverage), lineup.cost_text)
        for lineup in shown
    ]
    tasks = count(shown[0].tasks if shown else 0, "task")
    note = f"Measured on {tasks}. An upper bound: a race must still pick the right patch."
    return ReportTable("Line-ups", note, ("Agents", "Coverage", "Cost /task"), rows)


def backtest(scored: Backtest | None) -> ReportTable:
    """Return what each way to pick a patch solves and costs. It has no rows without a backtest."""
    header = ("Pick", "Solved", "95% interval", "Cost /task")
    if not scored:
        return ReportTable("Backtest", "", header, [])

    def row(name: str, counts: Sequence[stats.Count], cost: str = "-") -> Sequence[str]:
        rate = fmean(task.rate for task in counts)
        return name, percent(rate), range_text(stats.interval(counts)), cost

    best_agent = AgentNames(scored.specs.values())(scored.best_agent)
    played = {f"Best single agent: {best_agent}": scored.best_single}
    played |= {f"Selected by {name}": result for name, result in scored.strategies.items()}
    rows = [
        row("Random", scored.random),
        *(row(name, result.counts, result.cost_text) for name, result in played.items()),
        row("Oracle", scored.oracle),
    ]
    paired = scored.paired
    tasks = count(len(scored.tasks), "task")
    note = f"Selected: a race of all {len(scored.specs)} agents, on {tasks}. "
    note += f"Under {scored.plan.strategy}, the race "
    if share := scored.recovered:
        low, high = share.interval
        note += (
            f"recovers {share.estimate:z.0%} of the gap from random to oracle "
            f"(95% interval {floor(low * 100)}% to {ceil(high * 100)}%), and "
        )
    note += (
        f"is {points(paired.difference)} points from the best single agent "
        f"({paired.test}, {p_text(paired.p_value)})."
    )
    if scored.no_winner:
        note += f" Nobody won {count(scored.no_winner, 'race')}; that counts as unsolved."
    return ReportTable("Backtest", note, header, rows)


def _by_agent(
    names: AgentNames,
    title: str,
    note: str,
    header: Sequence[str],
    agents: Sequence[Standing],
    cells: Callable[[Standing], list[str]],
) -> ReportTable:
    return ReportTable(
        title, note, ("Agent", *header), [(names(agent.key), *cells(agent)) for agent in agents]
    )


def _spend_cells(spent: Spend, estimated: bool) -> list[str]:
    if spent.seconds is None:
        return ["-"] * 3
    tokens = "unknown" if spent.tokens is None else f"{spent.tokens:,.0f}"
    return [dollars(spent.cost_usd, estimated), tokens, duration(spent.seconds)]
