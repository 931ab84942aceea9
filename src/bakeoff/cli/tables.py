"""Print tables in the terminal, including those that summarise a benchmark."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.measure import Measurement
from rich.table import Column, Table
from rich.text import Text

from bakeoff.cli.output import print_wrapped
from bakeoff.core.text import one_line, printable
from bakeoff.report import Summary, tables
from bakeoff.report.table import ReportTable

_PART_OF_NAME = re.compile(r"[^/_:@-]*[/_:@-]*")


@dataclass(frozen=True)
class _Cell:
    """A table's cell, in which a name that is too wide breaks after a `/`, `-` or the like."""

    text: str

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        return Measurement.get(console, options, Text(self.text))

    def __rich_console__(self, _console: Console, options: ConsoleOptions) -> RenderResult:
        words = self.text.split()
        if not options.no_wrap:  # rich prefers to break lines at spaces, so add some
            words = [piece for word in words for piece in _split_name(word, options.max_width)]
        yield Text(" ".join(words))


def _split_name(name: str, width: int) -> list[str]:
    """Split a name after its separators, into pieces that fit in `width` where possible."""
    pieces = [""]
    for part in filter(None, _PART_OF_NAME.findall(name)):
        if pieces[-1] and cell_len(pieces[-1] + part) > width:
            pieces.append("")
        pieces[-1] += part
    return pieces


def print_table(console: Console, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table. A heading that starts with ">" marks a right-aligned column of numbers.

    Cells are never read as markup.
    """
    cells = [[one_line(str(cell)) for cell in row] for row in rows]
    width = sum(max(map(len, column)) + 2 for column in zip(header, *cells, strict=True))
    # If the table is too wide, shrink the gaps and fold the headings before breaking any name.
    tight = width - 2 > console.width
    columns = (
        Column(
            "\n".join(name[1:].rsplit(" ", 1)) if tight else name[1:], justify="right", no_wrap=True
        )
        if name.startswith(">")
        else Column(name, overflow="fold")
        for name in header
    )
    gap = (0, 0 if tight else 1, 0, 0)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=gap)
    for row in cells:
        table.add_row(*map(_Cell, row))
    console.print(table)


def print_report_table(console: Console, table: ReportTable) -> None:
    console.print(Text(f"\n{table.title}" if table.title else "", "bold"))
    header = [
        name if n in table.text_columns else f">{name}" for n, name in enumerate(table.header)
    ]
    print_table(console, header, table.rows)
    if table.note:
        print_wrapped(console, "", table.note, "dim")


def print_summary(console: Console, summary: Summary) -> None:
    """Print a benchmark's caveats, tables and advice. They are laid out to fit 80 columns."""
    console.print(Text(f"\n{summary.title}", "bold"))
    for notice in summary.notices:
        print_wrapped(console, "! ", notice, "yellow")
    for table in tables.main_tables(summary):
        print_report_table(console, table)
    if summary.shown_profile:
        print_profile(console, summary.profile_purpose, summary.shown_profile)
    print_advice(console, summary.shown_advice)


def print_profile(console: Console, purpose: str, profile: str) -> None:
    console.print(
        Text(
            f"\n{purpose}, put these tables in bakeoff.toml, replacing any of the same name:\n",
            "dim",
        )
    )
    console.print(Text(printable(profile)), soft_wrap=True)


def print_advice(console: Console, advice: Sequence[str]) -> None:
    console.print(Text("\nAdvice", "bold"))
    for line in advice:
        print_wrapped(console, "- ", line)
