"""`bakeoff watch` and `stop`."""

import signal
from pathlib import Path

import typer

from bakeoff.admin.requests import StopRequest, WatchRequest
from bakeoff.cli.options import with_flags
from bakeoff.cli.output import Output, console, leave


@with_flags()
def watch(request: WatchRequest, output: Output) -> None:
    """Follow a running race or benchmark, or one agent's transcript.

    It ends when the run does. Ctrl-C leaves the run alone.

    \b
    Examples:
      bakeoff watch
      bakeoff watch last --agent claude
    """
    from bakeoff.admin import running
    from bakeoff.cli.watch import WatchView, print_watched

    if not output.json:  # exit when the pipe closes, as in `bakeoff watch | head`
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    with WatchView(console(stderr=output.json), has_agent=bool(request.agent)) as view:
        result = running.watch(Path.cwd(), request, running.Watcher() if output.quiet else view)
    if not (output.json or result.error):
        print_watched(console(), result)
    leave(result, output)


@with_flags()
def stop(request: StopRequest, output: Output) -> None:
    """Stop one agent of a running race or benchmark.

    Its queued trials do not start, its work and spend are kept, and the other agents go on.

    \b
    Examples:
      bakeoff stop last --agent codex
      bakeoff stop last --agent 'codex#2'
    """
    from bakeoff.admin import running
    from bakeoff.cli.watch import print_stopped

    result = running.stop(Path.cwd(), request)
    if not output.json:
        print_stopped(console(), result)
    leave(result, output)


def register(app: typer.Typer) -> None:
    app.command()(watch)
    app.command()(stop)
