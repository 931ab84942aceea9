"""Describes what a running agent is doing, for the live views."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

from bakeoff.core.events import ToolCall
from bakeoff.core.text import one_line

_SUBJECTS = ("file_path", "filePath", "absolute_path", "path", "pattern", "query", "url")


@dataclass(frozen=True)
class Activity:
    """The state of one running trial."""

    doing: str
    """One printable line, such as "$ pytest -q" or "verifying"."""
    files: tuple[str, ...] = ()
    """The first few paths that the agent has changed."""
    file_count: int | None = None
    """How many paths it has changed, or None if that is not known."""

    @property
    def files_text(self) -> str:
        """The changed files in one line, with their count first, so that the end can be cut."""
        number = f"{self.file_count:,} changed: " if self.file_count else ""
        more = ", …" if (self.file_count or 0) > len(self.files) else ""
        return number + ", ".join(one_line(path, 80) for path in self.files) + more


Look: TypeAlias = Callable[[Sequence[str]], Mapping[str, Activity]]
"""Takes trial ids, and returns the activities of the running ones. Any thread may call it."""


def shell_command(call: ToolCall) -> str | None:
    """Return the shell command of a tool call, or None if it is another kind of call."""
    match _arguments(call):
        case {"command": str(command)} | {"cmd": str(command)}:
            return command
        case {"command": [str(), "-c" | "-lc", str(command)]}:
            return command
        case {"command": [*words]}:
            return " ".join(map(str, words))
    return None


def describe_call(call: ToolCall) -> str:
    """Return "$ COMMAND" for a shell call, and otherwise the tool's name and what it works on."""
    if (command := shell_command(call)) is not None:
        return f"$ {command}"
    arguments = _arguments(call)
    subject = next((arguments[key] for key in _SUBJECTS if key in arguments), "")
    return f"{call.name} {subject}"


def _arguments(call: ToolCall) -> dict[str, object]:
    with suppress(ValueError, RecursionError):
        if isinstance(arguments := json.loads(call.arguments), dict):
            return arguments
    return {}
