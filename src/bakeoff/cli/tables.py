"""The one look of a table in the terminal."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from bakeoff.cli.output import print_wrapped
from bakeoff.core.text import one_line

if TYPE_CHECKING:
    from bakeoff.report import tables


def print_table(console: Console, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A heading that starts with ">" is over figures. Every cell stays plain text."""
    cells = [[one_line(str(cell)) for cell in row] for row in rows]
    width = sum(max(map(len, column)) + 2 for column in zip(header, *cells, strict=True))
    tight = width - 2 > console.width  # then gaps shrink and headings fold, before names must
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
        table.add_row(*map(Text, row))
    console.print(table)


def print_report_table(console: Console, table: "tables.Table") -> None:
    console.print(Text(f"\n{table.title}", "bold"))
    header = [name if n in table.words else f">{name}" for n, name in enumerate(table.header)]
    print_table(console, header, table.rows)
    print_wrapped(console, "", table.note, "dim")
