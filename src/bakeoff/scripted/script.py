"""The requests that a script receives and the replies that it returns, in any wire format."""

import itertools
import shlex
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
"""The line that a command prints to tell the built-in agent that the work is finished."""

_SHELL_ARGUMENTS = {
    "bash": "command",
    "Bash": "command",
    "exec_command": "cmd",
    "run_shell_command": "command",
}
"""The name of each agent's shell tool, and of the argument that takes the command."""
_TEXT_KEYS = frozenset(
    {"text", "content", "output", "arguments", "command", "system", "instructions", "input"}
)


@dataclass(frozen=True)
class Request:
    """A model call that the scripted server has received."""

    wire: str
    """The wire format: `chat`, `responses`, `messages` or `gemini`."""
    model: str
    headers: Mapping[str, str]
    body: dict[str, Any]
    stream: bool = False

    @cached_property
    def messages(self) -> list[dict[str, Any]]:
        conversation = (
            self.body.get("messages") or self.body.get("contents") or self.body.get("input")
        )
        return (
            conversation
            if isinstance(conversation, list)
            else [{"role": "user", "content": conversation}]
        )

    @cached_property
    def text(self) -> str:
        """The text of the whole conversation, including the system prompt."""
        return "\n".join(
            _find_texts({key: value for key, value in self.body.items() if key != "tools"})
        )

    @property
    def last(self) -> str:
        """The text of the last message, which is usually the result of the last command."""
        return "\n".join(_find_texts(self.messages[-1]))

    @cached_property
    def turn(self) -> int:
        """The number of model replies that the conversation already holds."""
        if self.wire != "responses":
            return sum(map(_is_from_model, self.messages))
        return sum(key for key, _ in itertools.groupby(self.messages, _is_from_model))

    @cached_property
    def tools(self) -> list[str]:
        """The names of the tools that the request offers."""
        added = [item for item in self.messages if item.get("type") == "additional_tools"]
        return list(_find_tool_names([self.body.get("tools"), added]))

    @property
    def shell(self) -> str | None:
        """The name of the tool that runs a command, if one is offered."""
        if named := next((name for name in self.tools if name in _SHELL_ARGUMENTS), None):
            return named
        # Codex may list the shell only inside its `exec` tool, but still accepts a direct call.
        return "exec_command" if self.wire == "responses" and "exec" in self.tools else None


class Tokens(NamedTuple):
    """The usage that a scripted reply reports.

    `prompt` includes `cached` and `cache_write`; `completion` includes `reasoning`.
    """

    prompt: int
    completion: int
    cached: int = 0
    cache_write: int = 0
    reasoning: int = 0
    cost: float | None = None


class Call(NamedTuple):
    """A tool call in a scripted reply."""

    name: str
    arguments: dict[str, Any] | str
    """The arguments. A string is sent unchanged, so that a test can send invalid JSON."""
    extra: Mapping[str, Any] | None = None
    """More fields of the call, such as a signature."""


@dataclass(frozen=True)
class Reply:
    """What a script tells the server to send: a model's reply, an error, or a raw body."""

    text: str = ""
    command: str | None = None
    """A shell command, sent as a call of the request's shell tool or else as a fenced block."""
    calls: Sequence[Call] = ()
    reasoning: str = ""
    usage: Tokens | None = None
    """If None, the usage is estimated at four characters per token."""
    delay: float = 0
    cut_off: bool = False
    """Whether to report that the reply hit the output token limit."""

    status: int = 200
    """The HTTP status. Any other than 200 sends an error, with `text` as its message."""
    headers: Mapping[str, str] = field(default_factory=dict)
    body: object = None
    """Replaces the whole body. Bytes and text are sent unchanged, and anything else as JSON."""
    break_after: int | None = None
    """Drop the connection after this many events of a stream."""
    error_after: int | None = None
    """Send the error of `status` inside a stream with HTTP 200, after this many of its events."""


Script: TypeAlias = Callable[[Request], Reply | Awaitable[Reply]]
"""A function that stands in for a model: it returns the reply to each request."""


def steps(
    *commands: str, summary: str = "Done.", usage: Tokens | None = None, delay: float = 0
) -> Callable[[Request], Reply]:
    """Return a script that runs one command per turn, then finishes as the agent's prompt asks."""

    def script(request: Request) -> Reply:
        if request.turn < len(commands):
            return Reply(command=commands[request.turn], usage=usage, delay=delay)
        if SUBMIT in request.text:
            submit = f"echo {SUBMIT} && echo {shlex.quote(summary)}"
            return Reply(command=submit, usage=usage, delay=delay)
        return Reply(summary, usage=usage, delay=delay)

    return script


def render_command(request: Request, reply: Reply) -> tuple[str, list[Call]]:
    """Return a reply's text and calls, with its command added as a tool call or a fenced block."""
    if reply.command is None:
        return reply.text, list(reply.calls)
    if shell := request.shell:
        return reply.text, [Call(shell, {_SHELL_ARGUMENTS[shell]: reply.command}), *reply.calls]
    fence = "```"
    while fence in reply.command:
        fence += "`"
    return f"{reply.text}\n\n{fence}bash\n{reply.command}\n{fence}".lstrip(), list(reply.calls)


def _is_from_model(message: dict[str, Any]) -> bool:
    role, kind = message.get("role"), message.get("type")
    return role in ("assistant", "model") or kind in ("function_call", "reasoning")


def _find_texts(value: object, wanted: bool = False) -> Iterator[str]:
    """Yield every string in a JSON value that is stored under one of `_TEXT_KEYS`."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _find_texts(inner, key in _TEXT_KEYS)
    elif isinstance(value, list):
        for inner in value:
            yield from _find_texts(inner, wanted)
    elif wanted and isinstance(value, str):
        yield value


def _find_tool_names(value: object) -> Iterator[str]:
    if isinstance(value, list):
        for inner in value:
            yield from _find_tool_names(inner)
    elif isinstance(value, dict):
        if "name" in value:
            yield value["name"]
        for key in ("function", "functionDeclarations", "tools"):
            yield from _find_tool_names(value.get(key))
