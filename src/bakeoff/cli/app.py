"""The command tree, and the one place where a failure becomes a message and an exit status."""

import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

from bakeoff.cli.output import Output, fail
from bakeoff.core.errors import UsageError, as_bakeoff_error
from bakeoff.core.version import VERSION

MODULES = {
    **{name: name for name in ("demo", "bench", "report")},
    **dict.fromkeys(("auto", "run", "verify", "apply"), "race"),
    **dict.fromkeys(("spec", "message", "reduce"), "operators"),
    **dict.fromkeys(("list", "show", "prune"), "history"),
    **{name: name for name in ("chat", "shell", "tasks", "init", "doctor", "mcp")},
}
"""Where each command is, in the order of the help."""


def home(
    context: typer.Context,
    prompt: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The first message to the agent.")
    ] = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="The agent to open.")] = None,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Run coding agents against each other in sandboxes, and verify what they make.

    With no command, opens an agent of your choice with Bakeoff's tools attached.

    \b
    Examples:
      bakeoff demo
      bakeoff bench tasks/ --model openai/gpt-5 --agent claude
      bakeoff auto --spec change.md --apply
    """
    if version:
        typer.echo(f"bakeoff {VERSION}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        from bakeoff.cli.commands.launcher import launch

        raise typer.Exit(launch(prompt, agent))
    if prompt or agent:
        name = context.invoked_subcommand
        raise UsageError("a command's flags go after its name", f"try `bakeoff {name} --help`")


def build(wanted: str = "") -> typer.Typer:
    """Building every command takes longer than some of them run, so one may be `wanted`."""
    app = typer.Typer(
        name="bakeoff",
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 80},
    )
    app.callback(invoke_without_command=True)(home)
    for name in [MODULES[wanted]] if wanted in MODULES else dict.fromkeys(MODULES.values()):
        import_module(f"bakeoff.cli.commands.{name}").register(app)
    return app


def run() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    words = sys.argv[1 : sys.argv.index("--")] if "--" in sys.argv else sys.argv[1:]
    command = next((word for word in words if not word.startswith("-")), "bakeoff")
    output = Output(json="--json" in words)
    try:
        sys.exit(build(words[0] if words else "")(prog_name="bakeoff", standalone_mode=False))
    except (KeyboardInterrupt, typer.Abort):
        sys.exit(128 + signal.SIGINT)
    except typer.TyperException as error:
        path = getattr(getattr(error, "ctx", None), "command_path", "bakeoff")
        message = getattr(error, "format_message", error.__str__)()
        fail(command, UsageError(message, f"`{path} --help` shows how to use it"), output)
    except Exception as error:
        fail(command, as_bakeoff_error(error), output)
