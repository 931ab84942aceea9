"""Writing to the two streams. A reader that has gone away never stops the work."""

import json
import os
import sys
import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn, TextIO

from bakeoff.core.errors import BakeoffError
from bakeoff.core.text import printable

if TYPE_CHECKING:
    from rich.console import Console

    from bakeoff.core.result import Result

_COLOURS = {"error": "31", "warning": "33", "hint": "36", "note": "2"}


@dataclass(frozen=True)
class Output:
    json: bool = False
    quiet: bool = False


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
    """Text is never read as markup here: style it with `rich.text.Text`."""
    from rich.console import Console

    class Patient(Console):
        def on_broken_pipe(self) -> None:
            _silence(sys.stderr if stderr else sys.stdout)

    return Patient(stderr=stderr, markup=False, emoji=False, highlight=False)


def labelled(label: str, text: str, indent: str = "") -> str:
    """A message for standard error. On a terminal it is wrapped, and its label coloured."""
    text, head = printable(text), f"{indent}{label}:"
    if not sys.stderr.isatty():
        return f"{head} {text}"
    wrapper = textwrap.TextWrapper(
        os.get_terminal_size(sys.stderr.fileno()).columns or 80,
        subsequent_indent=" " * (len(head) + 1),
        break_long_words=False,
        break_on_hyphens=False,
    )
    text = "\n".join(wrapper.fill(line) for line in f"{head} {text}".split("\n"))
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return f"\x1b[{_COLOURS[label]}m{head}\x1b[0m{text.removeprefix(head)}"


def print_error(error: BakeoffError) -> None:
    lines = [labelled("error", error.message)]
    lines += [textwrap.indent(printable(error.detail).rstrip(), "  ")] if error.detail else []
    lines += [labelled("hint", error.hint, "  ")] if error.hint else []
    write(sys.stderr, "\n".join(lines) + "\n")


def leave(result: "Result", output: Output, status: int | None = None) -> NoReturn:
    """End the process with a result's error, its JSON and its exit status."""
    if result.error:
        print_error(result.error)
    if output.json:
        write(sys.stdout, json.dumps(result.to_json()) + "\n")
    sys.exit(result.exit_status if status is None else status)


def fail(command: str, error: BakeoffError, output: Output) -> NoReturn:
    from bakeoff.core.result import Result

    leave(Result(command, "errored", error=error), output)


def _silence(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
