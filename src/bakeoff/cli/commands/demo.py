"""`bakeoff demo`."""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from bakeoff.cli.options import with_flags
from bakeoff.cli.output import Output
from bakeoff.core.example_models import SMALL_MODEL
from bakeoff.engine.options import Options

if TYPE_CHECKING:
    from rich.console import Console

    from bakeoff.benchmark.run import BenchResult


@with_flags("sandbox", "max_parallel")
def demo(
    options: Options,
    output: Output,
    race: Annotated[
        bool, typer.Option("--race", help="Show a race instead of a benchmark.")
    ] = False,
) -> None:
    """Run a whole benchmark with no key and no network.

    The models' replies are scripted; everything else is real. The results go to .bakeoff/demo,
    replacing those of the last demo.

    \b
    Examples:
      bakeoff demo
      bakeoff demo --race
    """
    from bakeoff.cli.execute import execute

    if race:
        from bakeoff.cli.races import show_candidates
        from bakeoff.demo.race import demo_race

        execute("demo", lambda observer: demo_race(observer, options), output, show_candidates)
    from bakeoff.demo.bench import demo_bench

    execute("demo", lambda observer: demo_bench(observer, options), output, _show)


def _show(console: "Console", result: "BenchResult") -> None:
    from bakeoff.cli.scores import show_bench
    from bakeoff.demo.bench import TASKS

    show_bench(console, result)
    console.print("\nThe prices were scripted too: nothing was spent.")
    console.print("For a real model on the same tasks, set OPENAI_API_KEY and run:\n")
    command = f"bakeoff bench {shlex.quote(str(TASKS))} --model {SMALL_MODEL} --budget 1"
    console.print(f"  {command}", style="bold", soft_wrap=True)


def register(app: typer.Typer) -> None:
    app.command()(demo)
