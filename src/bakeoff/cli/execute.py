"""Runs one command: shows its progress, handles signals, prints the result and exits."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NoReturn, TypeVar

from bakeoff.cli.output import Output, aborted, console, leave, print_json
from bakeoff.cli.progress import Progress
from bakeoff.core.errors import as_bakeoff_error
from bakeoff.core.observer import Observer
from bakeoff.core.result import Result
from bakeoff.core.resuming import restart_clause

if TYPE_CHECKING:
    from rich.console import Console

R = TypeVar("R", bound=Result)
_DUPLICATE_SIGNAL_SECONDS = 0.2
"""A second signal within this time is ignored: `timeout` and `uv run` forward duplicates."""


def execute(
    command: str,
    work: Callable[[Observer], Awaitable[R]],
    output: Output,
    show: "Callable[[Console, R], None] | None" = None,
) -> NoReturn:
    """Run `work`, `show` its result unless JSON was asked for, and exit with its status."""
    progress = _display(output)
    signals: list[int] = []

    def abandon(number: int) -> None:
        progress.abandon()
        if output.json:
            print_json(
                aborted(progress.so_far(command), number, _resume_hint(command, progress.last))
            )

    try:
        with progress:
            result = asyncio.run(_run_until_signal(work, progress, signals, abandon))
    except (asyncio.CancelledError, KeyboardInterrupt):
        number = signals[0] if signals else signal.SIGINT
        ended = aborted(progress.so_far(command), number, _resume_hint(command, progress.last))
        leave(ended, output, 128 + number)
    except Exception as failure:
        error = as_bakeoff_error(failure)
        leave(replace(progress.so_far(command), status="errored", error=error), output)
    if show and not output.json:
        show(console(), result)
    leave(replace(result, command=command), output)


def _display(output: Output) -> Progress:
    """Return the live panel on a terminal, and otherwise plain lines of progress."""
    if output.quiet or not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        return Progress(quiet=output.quiet)
    from bakeoff.cli.live import LiveProgress

    return LiveProgress()


async def _run_until_signal(
    work: Callable[[Observer], Awaitable[R]],
    progress: Progress,
    signals: list[int],
    abandon: Callable[[int], None],
) -> R:
    """Run `work`. The first signal cancels it so that it can clean up. A second exits at once."""
    loop, task, first_at = asyncio.get_running_loop(), asyncio.current_task(), 0.0
    assert task

    # Use `signal.signal`, because the loop's signal handlers do not run while the loop is blocked.
    def stop(number: int, _frame: object) -> None:
        nonlocal first_at
        if signals and time.monotonic() - first_at < _DUPLICATE_SIGNAL_SECONDS:
            return
        if signals or loop.is_closed():
            abandon(number)
            os._exit(128 + number)
        signals.append(number)
        first_at = time.monotonic()
        loop.call_soon_threadsafe(progress.stopping)
        loop.call_soon_threadsafe(task.cancel)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, stop)
    try:
        return await work(progress)
    finally:
        if signals:  # a duplicate must arrive while `stop` is there to ignore it
            time.sleep(max(0, first_at + _DUPLICATE_SIGNAL_SECONDS - time.monotonic()))


def _resume_hint(command: str, last: Result | None) -> str:
    """Return the hint that says how to resume an interrupted command, or "" if it cannot be."""
    if last is None or command == "demo":
        return ""
    if last.command in ("bench", "backtest", "tasks mine"):
        return f"the same command resumes from here{restart_clause(last.records)}"
    command = command if last.command == "run" else last.command  # `auto` resumes its race
    return f"`bakeoff {command} --resume {last.id}` resumes from here{restart_clause(last.records)}"
