"""What a script is asked and what it answers, whichever wire the client speaks."""

import itertools
import shlex
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"

_SHELL_ARGUMENTS = {
    "bash": "command",
    "Bash": "command",
    "exec_command": "cmd",
    "run_shell_command": "command",
}
_TEXT_KEYS = frozenset(
    {"text", "content", "output", "arguments", "command", "system", "instructions", "input"}
)


@dataclass(frozen=True)
class Request:
    wire: str
    """`chat`, `responses`, `messages` or `gemini`."""
    model: str
    headers: Mapping[str, str]
    body: dict[str, Any]
    stream: bool = False

    @cached_property
    def messages(self) -> list[dict[str, Any]]:
        found = self.body.get("messages") or self.body.get("contents") or self.body.get("input")
        return found if isinstance(found, list) else [{"role": "user", "content": found}]

    @cached_property
    def text(self) -> str:
        """The whole conversation."""
        return "\n".join(_texts({key: value for key, value in self.body.items() if key != "tools"}))

    @property
    def last(self) -> str:
        """The newest message, which is usually the result of the last command."""
        return "\n".join(_texts(self.messages[-1]))

    @cached_property
    def turn(self) -> int:
        """How many replies the conversation already holds."""
        if self.wire != "responses":
            return sum(map(_from_model, self.messages))
        return sum(key for key, _ in itertools.groupby(self.messages, _from_model))

    @cached_property
    def tools(self) -> list[str]:
        added = [item for item in self.messages if item.get("type") == "additional_tools"]
        return list(_tool_names([self.body.get("tools"), added]))

    @property
    def shell(self) -> str | None:
        """The name of the tool that runs a command, if one is offered."""
        if named := next((name for name in self.tools if name in _SHELL_ARGUMENTS), None):
            return named
        # Codex may offer it only inside its `exec` tool, and still takes a plain call.
        return "exec_command" if self.wire == "responses" and "exec" in self.tools else None


class Tokens(NamedTuple):
    """`prompt` includes `cached` and `cache_write`; `completion` includes `reasoning`."""

    prompt: int
    completion: int
    cached: int = 0
    cache_write: int = 0
    reasoning: int = 0
    cost: float | None = None


class Call(NamedTuple):
    name: str
    arguments: dict[str, Any] | str
    """A string is sent as it is, so it may be broken JSON."""
    extra: Mapping[str, Any] | None = None
    """More fields of the call, such as a signature."""


@dataclass(frozen=True)
class Reply:
    text: str = ""
    command: str | None = None
    """Sent as a call of the request's shell tool, or else as a fenced block."""
    calls: Sequence[Call] = ()
    reasoning: str = ""
    usage: Tokens | None = None
    """None is four characters a token."""
    delay: float = 0
    cut_off: bool = False
    """The reply ran into the limit on output tokens."""

    status: int = 200
    """Any other status is an error, with `text` as its message."""
    headers: Mapping[str, str] = field(default_factory=dict)
    body: object = None
    """Replaces the whole body: bytes and text as they are, anything else as JSON."""
    break_after: int | None = None
    """Drop the connection after this many events of a stream."""


Script: TypeAlias = Callable[[Request], Reply | Awaitable[Reply]]


def steps(
    *commands: str, summary: str = "Done.", usage: Tokens | None = None, delay: float = 0
) -> Callable[[Request], Reply]:
    """Run these commands, one a turn, then finish in the way that the agent's prompt asks."""

    def script(request: Request) -> Reply:
        if request.turn < len(commands):
            return Reply(command=commands[request.turn], usage=usage, delay=delay)
        if SUBMIT in request.text:
            submit = f"echo {SUBMIT} && echo {shlex.quote(summary)}"
            return Reply(command=submit, usage=usage, delay=delay)
        return Reply(summary, usage=usage, delay=delay)

    return script


def spoken(request: Request, reply: Reply) -> tuple[str, list[Call]]:
    """A reply's text and calls, with its command in the form that the request allows."""
    if reply.command is None:
        return reply.text, list(reply.calls)
    if shell := request.shell:
        return reply.text, [Call(shell, {_SHELL_ARGUMENTS[shell]: reply.command}), *reply.calls]
    fence = "```"
    while fence in reply.command:
        fence += "`"
    return f"{reply.text}\n\n{fence}bash\n{reply.command}\n{fence}".lstrip(), list(reply.calls)


def _from_model(message: dict[str, Any]) -> bool:
    return message.get("role") in ("assistant", "model") or message.get("type") in (
        "function_call",
        "reasoning",
    )


def _texts(value: object, wanted: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _texts(inner, key in _TEXT_KEYS)
    elif isinstance(value, list):
        for inner in value:
            yield from _texts(inner, wanted)
    elif wanted and isinstance(value, str):
        yield value


def _tool_names(value: object) -> Iterator[str]:
    if isinstance(value, list):
        for inner in value:
            yield from _tool_names(inner)
    elif isinstance(value, dict):
        if "name" in value:
            yield value["name"]
        for key in ("function", "functionDeclarations", "tools"):
            yield from _tool_names(value.get(key))
