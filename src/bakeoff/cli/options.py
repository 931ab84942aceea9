"""The flags that commands share, declared once.

    @shared(*AGENTS, *LIMITS, *SANDBOX, "resume")
    def run(options: Options, output: Output, spec: Annotated[Path, typer.Option()]) -> None:

The named flags arrive as `options`. A command that takes `output` gets --json and --quiet.
"""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

import typer

from bakeoff.cli.output import Output
from bakeoff.workflows.options import Options

Command: TypeAlias = Callable[..., None]

AGENTS = ("agents", "models", "reasoning", "profile", "base_url", "actions")
LIMITS = (
    *("max_parallel", "budget", "max_cost", "steps", "wall", "timeout", "max_output_tokens"),
    "outage_wait",
)
SANDBOX = ("sandbox", "allow_hosts", "trust")
_BUILT = ("options", "output")


def _flag(kind: Any, flag: str, metavar: str | None, text: str) -> Any:
    return Annotated[kind | None, typer.Option(flag, metavar=metavar, help=text)]


_FLAGS = {
    "agents": _flag(
        list[str],
        "--agent",
        "NAME",
        "One from the settings, or claude, codex, gemini, opencode, "
        "KIND:MODEL, reference or idle. Repeat it, or use commas.",
    ),
    "models": _flag(list[str], "--model", "MODEL", "The built-in agent with this model."),
    "reasoning": _flag(list[str], "--reasoning", "LEVEL", "off, minimal, low, medium, high, ..."),
    "profile": _flag(str, "--profile", "NAME", "Take the agents from this profile."),
    "base_url": _flag(str, "--base-url", "URL", "Send model calls here, with BAKEOFF_API_KEY."),
    "actions": _flag(
        Literal["fences", "tools"], "--actions", "fences|tools", "How the built-in agent acts."
    ),
    "max_parallel": _flag(int, "--max-parallel", "N", "Agents at work at once (8)."),
    "budget": _flag(float, "--budget", "USD", "The most that this command spends."),
    "max_cost": _flag(float, "--max-cost", "USD", "The most that one trial spends."),
    "steps": _flag(int, "--steps", "N", "Model replies in one trial (60; 0 is no limit)."),
    "wall": _flag(float, "--wall", "SECONDS", "Working time for one trial (3600)."),
    "timeout": _flag(float, "--timeout", "SECONDS", "Time for one shell command (60)."),
    "max_output_tokens": _flag(int, "--max-output-tokens", "N", "Tokens in one reply (8192)."),
    "outage_wait": _flag(
        float, "--outage-wait", "SECONDS", "How long to wait for a provider that is down (900)."
    ),
    "extra_context": _flag(
        list[Path],
        "--extra-context",
        "FILE",
        "A file for the agents to read, beside the workspace.",
    ),
    "sandbox": _flag(str, "--sandbox", "NAME", "auto, bubblewrap, landlock, container or none."),
    "allow_hosts": _flag(list[str], "--allow-host", "HOST", "Let sandboxes reach this host."),
    "trust": _flag(
        bool,
        "--trust",
        None,
        "Accept the hosts and paths that a task or the repository's settings ask for.",
    ),
    "resume": _flag(str, "--resume", "ID", "Go on with a run, or one trial with fresh limits."),
    "executor": _flag(Literal["local", "ray"], "--executor", "local|ray", "Where trials run."),
    "ray_address": _flag(
        str, "--ray-address", "A", "A Ray head's HOST:PORT, or auto. Without it, Ray is started."
    ),
    "json": _flag(bool, "--json", None, "Print the result as one JSON object."),
    "quiet": _flag(bool, "--quiet", None, "Show no progress."),
}


def shared(*names: str) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters
        added = (*names, *(("json", "quiet") if "output" in own else ()))

        def call(**values: Any) -> None:
            given = {name: value for name in added if (value := values.pop(name)) is not None}
            if "output" in own:
                values["output"] = Output(given.pop("json", False), given.pop("quiet", False))
            if "options" in own:
                values["options"] = Options(**given)
            command(**values)

        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters = [it.replace(kind=keyword) for it in own.values() if it.name not in _BUILT]
        parameters += [
            inspect.Parameter(name, keyword, default=None, annotation=_FLAGS[name])
            for name in added
        ]
        call.__name__, call.__doc__ = command.__name__, command.__doc__
        call.__annotations__ = {it.name: it.annotation for it in parameters}
        call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return call

    return decorate
