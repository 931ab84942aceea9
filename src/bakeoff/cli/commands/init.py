"""`bakeoff init`."""

from typing import TYPE_CHECKING, Annotated

import typer

from bakeoff.cli.check_runs import NoChecks, print_details
from bakeoff.cli.options import with_flags
from bakeoff.cli.output import Output, near, print_wrapped
from bakeoff.core.text import one_line
from bakeoff.engine.options import Options

if TYPE_CHECKING:
    from rich.console import Console

    from bakeoff.admin.init import InitResult


@with_flags("sandbox", "trust")
def init(
    options: Options,
    output: Output,
    force: Annotated[bool, typer.Option("--force", help="Overwrite an existing file.")] = False,
    no_checks: NoChecks = False,
) -> None:
    """Write a bakeoff.toml for this repository.

    Finds the agents, test commands and dependency folders that are there, and converts the
    settings in .voratiq/. Then it runs each check once in the sandbox.

    \b
    Examples:
      bakeoff init
      bakeoff init --trust
    """
    from bakeoff.admin.init import init
    from bakeoff.cli.execute import execute

    execute(
        "init", lambda observer: init(force, options, observer, no_checks=no_checks), output, _show
    )


def _show(console: "Console", result: "InitResult") -> None:
    path = near(result.artifacts[0].path)
    wrote = f"Wrote {path}" + ", from .voratiq/" * result.converted
    lines = {
        "": wrote if result.written else f"Kept {path}; --force overwrites it",
        "  agents: ": ", ".join(result.agents) or "none; name them with --agent or --model",
        "  checks: ": "; ".join(result.checks.values()) or "none; add one under [checks]",
        "  shared: ": ", ".join(result.share) or "nothing",
    }
    for head, text in lines.items():
        print_wrapped(console, head, text)
    for run in result.check_runs:
        style = "green" if run.status == "passes" else "yellow"
        print_wrapped(console, f"  {one_line(run.name)} ", run.summary, style)
        print_details(console, 4, run.output, run.hint)
    agent = "" if result.agents else " --model MODEL"
    print_wrapped(console, "Next: ", f"bakeoff auto --spec change.md{agent} --apply")


def register(app: typer.Typer) -> None:
    app.command()(init)
