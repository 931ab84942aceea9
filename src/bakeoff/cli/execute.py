"""Running one workflow for a terminal: its display, its signals and its ending."""

import asyncio
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NoReturn, TypeVar

from bakeoff.cli.output import Output, console, leave
from bakeoff.cli.progress import Progress
from bakeoff.core.errors import BakeoffError, as_bakeoff_error
from bakeoff.core.observer import Observer
from bakeoff.core.result import Result

if TYPE_CHECKING:
    from rich.console import Console

R = TypeVar("R", bound=Result)
T = TypeVar("T")


def execute(
    command: str,
    work: Callable[[Observer], Awaitable[R]],
    output: Output,
    show: "Callable[[Console, R], None] | None" = None,
) -> NoReturn:
    """Run it, `show` its result unless JSON was asked for, and exit with its status."""
    progress = _display(output)
    signals: list[int] = []
    try:
        with progress:
            result = asyncio.run(_stoppable(work, progress, signals))
    except (asyncio.CancelledError, KeyboardInterrupt):
        number = signals[0] if signals else signal.SIGINT
        error = BakeoffError(f"stopped by {signal.Signals(number).name}", _way_on(progress.last))
        ended = replace(progress.last or Result(command), command=command, error=error)
        leave(replace(ended, status="aborted"), output, 128 + number)
    except Exception as failure:
        ended = replace(progress.last or Result(command), command=command, status="errored")
        leave(replace(ended, error=as_bakeoff_error(failure)), output)
    if show and not output.json:
        show(console(), result)
    leave(replace(result, command=command), output)


def _display(output: Output) -> Progress:
    if output.quiet or not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        return Progress(quiet=output.quiet)
    from bakeoff.cli.live import LiveProgress

    return LiveProgress()


async def _stoppable(
    work: Callable[[Observer], Awaitable[T]], progress: Progress, signals: list[int]
) -> T:
    """The first signal cancels the work, so that it tears down. A second leaves at once."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task

    # Not the loop's own handlers, which would wait for whatever blocks the loop.
    def stop(number: int, _frame: object) -> None:
        signals.append(number)
        if len(signals) > 1 or loop.is_closed():
            progress.abandon()
            os._exit(128 + number)
        loop.call_soon_threadsafe(progress.notice, "stopping; press Ctrl-C again to leave at once")
        loop.call_soon_threadsafe(task.cancel)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, stop)
    return await work(progress)


def _way_on(last: Result | None) -> str:
    if last is None:
        return ""
    if last.command in ("bench", "tasks mine"):
        return "nothing is lost: the same command goes on from here"
    return f"nothing is lost: `bakeoff {last.command} --resume {last.id}` goes on from here"
