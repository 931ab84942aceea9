"""Writes to standard output and standard error. A closed pipe never stops the command."""

import json
import os
import re
import signal
import sys
import textwrap
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn, TextIO

from bakeoff.core.errors import BakeoffError
from bakeoff.core.text import one_line, printable
from bakeoff.engine.flags import Flag

if TYPE_CHECKING:
    from rich.console import Console

    from bakeoff.core.result import Result

_COLOURS = {"error": "31", "warning": "33", "hint": "36", "note": "2"}


@dataclass(frozen=True)
class Output:
    """The options that choose how a command prints."""

    json: Annotated[bool, Flag("Print the result as one JSON object.")] = False
    quiet: Annotated[bool, Flag("Show no progress.")] = False


def write(stream: TextIO, data: str | bytes) -> None:
    try:
        stream.flush()
        stream.buffer.write(
            data.encode(stream.encoding, "replace") if isinstance(data, str) else data
        )
        stream.buffer.flush()
    except OSError:
        _silence(stream)


def console(*, stderr: bool = False) -> "Console":
    """Return a console that does not interpret markup. Style text with `rich.text.Text`."""
    from rich.console import Console

    class PipeSafeConsole(Console):
        def on_broken_pipe(self) -> None:
            _silence(sys.stderr if stderr else sys.stdout)

    return PipeSafeConsole(stderr=stderr, markup=False, emoji=False, highlight=False)


def near(path: str | Path) -> str:
    """Return the path as given or relative to the current folder, whichever is shorter."""
    return min(os.path.relpath(path), str(path), key=len)


def print_wrapped(console: "Console", head: str, text: str, style: str = "") -> None:
    """Print `head` and then `text` with a hanging indent. Without a `style`, `head` is bold."""
    from rich.text import Text

    lines = Text(_wrapped(head, one_line(text, 2000), console.width), style)
    lines.stylize("" if style else "bold", 0, len(head))
    console.print(lines, soft_wrap=True)


def print_whole(console: "Console", head: str, text: str) -> None:
    """Print a path or a command without wrapping it, so that it can be copied."""
    from rich.text import Text

    console.print(Text.assemble((head, "bold"), printable(text)), soft_wrap=True)


def labelled(label: str, text: str, indent: str = "") -> str:
    """Return "label: text" for standard error. On a terminal it is wrapped and coloured."""
    text, head = printable(text), f"{indent}{label}:"
    if not sys.stderr.isatty():
        return f"{head} {text}"
    text = _wrapped(f"{head} ", text, os.get_terminal_size(sys.stderr.fileno()).columns or 80)
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return f"\x1b[{_COLOURS[label]}m{head}\x1b[0m{text.removeprefix(head)}"


def _wrapped(head: str, text: str, width: int) -> str:
    """Wrap text without breaking a word or a `command`, so that either can be copied."""
    glued = re.sub("`[^`]*`", lambda match: match[0].replace(" ", "\0"), text)
    wrapper = textwrap.TextWrapper(
        max(width - len(head), 20), break_long_words=False, break_on_hyphens=False
    )
    lines = (part for line in glued.split("\n") for part in wrapper.wrap(line))
    return head + f"\n{' ' * len(head)}".join(lines).replace("\0", " ")


def print_error(error: BakeoffError) -> None:
    lines = [labelled("error", error.shown(error.message))]
    detail = printable(error.shown(error.detail)).rstrip()
    lines += [textwrap.indent(detail, "  ")] if detail else []
    lines += [labelled("hint", error.shown(error.hint), "  ")] if error.hint else []
    write(sys.stderr, "\n".join(lines) + "\n")


def print_json(result: "Result") -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # their handlers would print a second object
        signal.signal(number, signal.SIG_DFL)
    write(sys.stdout, json.dumps(result.to_json()) + "\n")


def leave(result: "Result", output: Output, status: int | None = None) -> NoReturn:
    """Print a result's error and, with --json, the result itself. Then exit with its status."""
    if result.error:
        print_error(result.error)
    if output.json:
        print_json(result)
    sys.exit(result.exit_status if status is None else status)


def aborted(result: "Result", number: int, hint: str = "") -> "Result":
    """Return the result marked as stopped by the signal `number`."""
    error = BakeoffError(f"stopped by {signal.Signals(number).name}", hint)
    return replace(result, status="aborted", error=error)


def _silence(stream: TextIO) -> None:
    """Redirect a broken stream to /dev/null, so that later writes succeed."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
