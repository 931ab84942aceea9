"""Build the tables that set agents against their baselines: for variants, and for `compare`."""

import textwrap
from collections.abc import Callable, Sequence

from bakeoff.core.agent_names import AgentNames
from bakeoff.core.text import dollars, duration
from bakeoff.report.changes import Difference, SpendChange
from bakeoff.report.comparison import Comparison
from bakeoff.report.figures import gap_cell, p_cell, percent, percent_change
from bakeoff.report.pairs import Pair
from bakeoff.report.table import ReportTable


def comparison_tables(comparison: Comparison, limit: int | None = None) -> list[ReportTable]:
    """Return the tables of `compare`, leaving out the empty ones. `limit` cuts lists of tasks."""
    changes, names = comparison.changes, comparison.names
    shown = [
        solve_rate_table("Solve rate", changes, names),
        spend_table("Cost and time", changes, names),
        _flipped_tasks(changes, names, limit),
    ]
    return [table for table in shown if table.rows]


def floor_note(pairs: Sequence[Pair]) -> str:
    """Return a note on how a paired t test's p-value is bounded, or "" if no pair uses one."""
    if all(pair.test != "paired t" for pair in pairs):
        return ""
    return (
        " The t test's p is raised to the sign test's least p-value,"
        " or with unequal repeats to a shuffle test's, where that is larger."
    )


def solve_rate_table(title: str, changes: Sequence[Difference], names: AgentNames) -> ReportTable:
    rows = [
        (
            names.in_text(change.name),
            percent(change.base_rate),
            percent(change.new_rate),
            gap_cell(change.pair),
            f"{change.pair.tasks:,}",
            p_cell(change.pair.p_adjusted),
            change.finding + ("; but see the warnings" if change.caveats else ""),
        )
        for change in changes
    ]
    tests = " or ".join(sorted({change.pair.test for change in changes}))
    note = (
        f"Points ± standard error, on shared tasks. p: {tests}, Holm-adjusted within this table. "
        "A limit in points holds with 95% confidence."
    ) + floor_note([change.pair for change in changes])
    header = ("Agent", "Base", "New", "Gap", "Tasks", "p", "Finding")
    return ReportTable(title, note, header, rows, (0, 6))


def spend_table(title: str, changes: Sequence[Difference], names: AgentNames) -> ReportTable:
    rows = [row for change in changes for row in _spend_rows(change, names)]
    note = "For one trial, on the shared tasks where it is known. p: paired t, not adjusted."
    header = ("Agent", "Of", "Base", "New", "Change", "Tasks", "p", "Finding")
    return ReportTable(title, note, header, rows, (0, 1, 7))


def _spend_rows(change: Difference, names: AgentNames) -> list[Sequence[str]]:
    estimated = change.new.cost_estimated or change.base.cost_estimated
    cost = _spend_cells(change.cost, lambda amount: dollars(amount, estimated))
    return [
        (names.in_text(change.name), "cost", *cost),
        ("", "time", *_spend_cells(change.time, duration)),
    ]


def _spend_cells(spend: SpendChange | None, text: Callable[[float], str]) -> list[str]:
    if spend is None:
        return ["-", "-", "-", "0", "-", "unknown"]
    relative = percent_change(spend.base, spend.new) if spend.base else "-"
    test = [f"{spend.tasks:,}", p_cell(spend.p_value), spend.verdict]
    return [text(spend.base), text(spend.new), relative, *test]


def _flipped_tasks(
    changes: Sequence[Difference], names: AgentNames, limit: int | None
) -> ReportTable:
    def listed(tasks: Sequence[str]) -> list[str]:
        """Return the list as cells that are short enough for every format to show whole."""
        shown = tasks[:limit]
        rest = len(tasks) - len(shown)
        more = f" and {rest:,} more (--format markdown or --json lists all)" if rest else ""
        text = ", ".join(shown) + more
        return textwrap.wrap(text, 200, break_long_words=False, break_on_hyphens=False)

    rows = [
        (names.in_text(change.name), label, cell)
        for change in changes
        for label, tasks in (("failing", change.newly_failing), ("solved", change.newly_solved))
        for cell in listed(tasks)
    ]
    note = "Solved at least once in one root, and never in the other. Chance alone flips some."
    return ReportTable("Tasks that flipped", note, ("Agent", "Newly", "Tasks"), rows, (0, 1, 2))
