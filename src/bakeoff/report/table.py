"""A report's table as plain text."""

from collections.abc import Sequence
from typing import NamedTuple


class ReportTable(NamedTuple):
    """A table of text cells, with a title and a note that explains it."""

    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Sequence[int] = (0,)
    """The indexes of the columns that hold text. The others hold numbers, and are right-aligned."""
