"""The tables and advice that close a benchmark, for a terminal of 80 columns."""

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from bakeoff.core.text import one_line, printable
from bakeoff.report import Summary, tables


def print_summary(console: Console, summary: Summary) -> None:
    console.print()
    console.print(Text(summary.title, "bold"))
    _print_list(console, "!", summary.notices, "yellow")
    for table in tables.in_brief(summary):
        _print_table(console, table)
    if summary.profile:
        console.print(Text("\nTo race the best line-up, paste this into bakeoff.toml:\n", "dim"))
        console.print(Text(printable(summary.profile)), soft_wrap=True)
    console.print(Text("\nAdvice", "bold"))
    _print_list(console, "-", summary.advice)


def _print_table(console: Console, table: tables.Table) -> None:
    widths = (max(map(len, column)) + 1 for column in zip(table.header, *table.rows, strict=True))
    tight = sum(widths) > console.width  # then headings fold, before names must
    columns = (
        Column(name, overflow="fold")
        if index in table.words
        else Column(
            "\n".join(name.rsplit(" ", 1)) if tight else name, justify="right", no_wrap=True
        )
        for index, name in enumerate(table.header)
    )
    drawn = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    for row in table.rows:
        drawn.add_row(*(Text(one_line(cell)) for cell in row))
    console.print(Text(f"\n{table.title}", "bold"))
    console.print(Padding(drawn, 0, expand=False))
    console.print(Text(table.note, "dim"))


def _print_list(console: Console, mark: str, lines: list[str], style: str = "") -> None:
    grid = Table.grid(Column(), Column(overflow="fold"), padding=(0, 1))
    for line in lines:
        grid.add_row(Text(mark, style), Text(one_line(line, 1000), style))
    console.print(grid)
