"""The command tree, and the one place where a failure becomes a message and an exit status."""

import signal
import sys
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Annotated

import typer

from bakeoff.cli.output import Output, aborted, leave
from bakeoff.cli.usage import Command, as_usage_error
from bakeoff.core.errors import BakeoffError, UsageError, as_bakeoff_error
from bakeoff.core.version import VERSION

if TYPE_CHECKING:
    from bakeoff.core.result import Result

MODULES = {
    **{name: name for name in ("demo", "bench", "report", "compare", "backtest")},
    **dict.fromkeys(("auto", "run", "verify", "revise", "apply", "undo"), "race"),
    **dict.fromkeys(("spec", "message", "reduce"), "operators"),
    **dict.fromkeys(("watch", "stop"), "running"),
    **dict.fromkeys(("list", "show", "prune"), "history"),
    **{name: name for name in ("chat", "shell", "tasks", "init", "doctor", "mcp")},
}
"""The module in `cli/commands/` that defines each command, in the order of the help."""
_NO_COMMAND_RUNS = ("--help", "-h", "--version")


def home(
    context: typer.Context,
    prompt: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The first message to the agent.")
    ] = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="The agent to open.")] = None,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
    json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    """Run coding agents against each other in sandboxes, and verify what they make.

    With no command, opens an agent of your choice with Bakeoff's tools attached.

    \b
    Examples:
      bakeoff demo
      bakeoff bench tasks/ --model openai/gpt-6.2-sol --agent claude
      bakeoff auto --spec change.md --apply
    """
    if version:
        typer.echo(f"bakeoff {VERSION}")
        raise typer.Exit
    name = context.invoked_subcommand
    if json or (name and (prompt or agent)):
        hint = f"`bakeoff {name or 'COMMAND'} --help` shows them"
        raise UsageError("a command's flags go after its name", hint)
    if name is None:
        from bakeoff.cli.commands.launcher import launch

        raise typer.Exit(launch(prompt, agent))


def build(wanted: str = "") -> typer.Typer:
    """Return the Typer app. If `wanted` names a command, load only its module, to start faster."""
    app = typer.Typer(
        name="bakeoff",
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 80},
    )
    app.callback(invoke_without_command=True)(home)
    for name in [MODULES[wanted]] if wanted in MODULES else dict.fromkeys(MODULES.values()):
        import_module(f"bakeoff.cli.commands.{name}").register(app)
    for group in (app, *(added.typer_instance for added in app.registered_groups)):
        for command in group.registered_commands if group else ():
            command.cls = Command
            if wanted in _NO_COMMAND_RUNS and command.callback:
                command.callback = _without_flags(command.callback)
    return app


def _without_flags(function: Callable[..., object]) -> Callable[[], None]:
    """Return a command with only the name and help of `function`. Building flags is slow."""

    def listed() -> None: ...

    listed.__name__, listed.__doc__ = function.__name__, function.__doc__
    return listed


def run() -> None:
    """Run the command in `sys.argv` and exit with its status."""
    arguments = sys.argv[1:]
    arguments = [*arguments[1:], "--help"] if arguments[:1] == ["help"] else arguments
    words = arguments[: arguments.index("--")] if "--" in arguments else arguments
    names = [word for word in words if not word.startswith("-")] or ["bakeoff"]
    command, output = " ".join(names[: 1 + (names[0] == "tasks")]), Output(json="--json" in words)

    def failed(error: BakeoffError | None = None) -> "Result":
        from bakeoff.core.result import Result

        return Result(command, "errored", error=error)

    def stop(number: int, _frame: object) -> None:
        leave(aborted(failed(), number), output, 128 + number)

    signal.signal(signal.SIGTERM, stop)
    if output.json:  # without --json, a prompt handles KeyboardInterrupt itself
        signal.signal(signal.SIGINT, stop)
    try:
        app = build(words[0] if words else "")
        sys.exit(app(arguments, prog_name="bakeoff", standalone_mode=False))
    except (KeyboardInterrupt, typer.Abort):
        sys.exit(128 + signal.SIGINT)
    except typer.TyperException as error:
        leave(failed(as_usage_error(error)), output)
    except Exception as error:
        leave(failed(as_bakeoff_error(error)), output)
