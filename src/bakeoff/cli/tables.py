"""The one look of a table in the terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Column, Table
from rich.text import Text

from bakeoff.core.text import one_line


def table(header: Sequence[str], rows: Iterable[Sequence[object]], width: int = 200) -> Table:
    """A heading that starts with ">" aligns its column right. Every cell stays plain text."""
    columns = (
        Column(
            name.removeprefix(">"), justify="right" if name[:1] == ">" else "left", overflow="fold"
        )
        for name in header
    )
    drawn = Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )
    for row in rows:
        drawn.add_row(*(Text(one_line(str(cell), width)) for cell in row))
    return drawn
