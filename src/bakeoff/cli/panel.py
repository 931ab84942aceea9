"""Draws the live panel: a row for each running trial, above a progress bar."""

from collections.abc import Callable, Mapping, Sequence

from rich.cells import cell_len
from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from bakeoff.core.activity import Activity
from bakeoff.core.records import TrialRecord

_MAX_ROWS = 8
_STARTING = Activity("starting")
_WIDE = 60
"""The least width of a terminal in which the steps and the progress bar are shown."""


def live_display(console: Console, draw: Callable[[], Group]) -> Live:
    return Live(
        console=console,
        get_renderable=draw,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )


def rows_that_fit(console: Console) -> int:
    """Return how many trials the panel shows. Each takes up to two lines."""
    return max(1, min(_MAX_ROWS, (console.height - 4) // 2))


def draw_rows(
    console: Console,
    running: Sequence[TrialRecord],
    activities: Mapping[str, Activity],
    label: Callable[[TrialRecord], str],
) -> Group:
    """Return each trial's name, step and command, with its changed files on a second line."""
    shown, width = running[: rows_that_fit(console)], console.width
    names = [_shorten(label(record), min(36, width // 3)) for record in shown]
    steps = [f"step {trial.steps}" if trial.steps and width >= _WIDE else "" for trial in shown]
    name_width, step_width = (max(map(cell_len, texts), default=0) for texts in (names, steps))
    lines = [Text()]
    for record, name, step in zip(shown, names, steps, strict=True):
        activity = activities.get(record.id, _STARTING)
        head = name + " " * (name_width - cell_len(name) + 2)
        head += f"{step:>{step_width}}  " if step_width else ""
        lines.append(Text.assemble(head, activity.doing))
        if activity.files:
            lines.append(Text(" " * cell_len(head) + activity.files_text, "dim"))
    if len(running) > len(shown):
        lines.append(Text(f"and {len(running) - len(shown):,} more"))
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return Group(*lines)


def draw_totals(console: Console, done: int, total: int, facts: Sequence[str]) -> Table:
    text = Text("  ".join([f"{done:,}/{total:,}", *facts]))
    if console.width < _WIDE:
        row = Table.grid(Column(no_wrap=True))
        row.add_row(text)
    else:
        row = Table.grid(Column(), Column(no_wrap=True), padding=(0, 2))
        row.add_row(ProgressBar(max(total, 1), done, width=20), text)
    return row


def _shorten(name: str, width: int) -> str:
    """Cut a name in the middle, because its two ends are the task and the agent."""
    if len(name) <= width:
        return name
    start = width // 3
    return f"{name[:start]}…{name[len(name) - (width - start - 1) :]}"
