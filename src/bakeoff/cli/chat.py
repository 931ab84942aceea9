"""The terminal interface of `bakeoff chat`.

Control codes are removed from all that the model or a command wrote before it is printed.
"""

import asyncio
import re
import signal
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from types import FrameType

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.live import Live
from rich.markdown import Markdown
from rich.segment import SegmentLines
from rich.spinner import Spinner
from rich.syntax import Syntax
from rich.text import Text

from bakeoff.chat import Interrupted
from bakeoff.cli.chat_input import read_from_pipe, read_from_terminal
from bakeoff.cli.output import console, print_error
from bakeoff.cli.tables import print_table
from bakeoff.core.errors import BakeoffError
from bakeoff.core.events import Asking, Event, Noted, Observed, Replied, Running
from bakeoff.core.text import one_line, printable, refusal

_GRACE_SECONDS = 1
_OUTPUT_LINES = 12
_LIVE_CHARACTERS = 40_000


class Terminal:
    """The `ChatUI` for standard input and output, whether they are a terminal or pipes."""

    def __init__(self) -> None:
        self.is_terminal = sys.stdin.isatty()
        self._console = console()
        self._live: Live | None = None
        self._previous_handler: object = None
        self._stream_view = _StreamView("", is_reply=False)

    async def read(self, status: str, earlier: Sequence[str], words: Sequence[str]) -> str | None:
        """Print the status line and return the user's next message, or None at the end of input."""
        self._console.print(Text(f"\n{one_line(status)}", "dim"))
        while True:
            try:
                if self.is_terminal:
                    return await read_from_terminal("> ", earlier=earlier, words=words)
                return await read_from_pipe()
            except Interrupted:
                self.say("/exit or Ctrl-D leaves.")
            except EOFError:
                return None

    async def ask(
        self, question: str, *, default: str = "", hidden: bool = False, words: Sequence[str] = ()
    ) -> str:
        """Return the user's answer to a question. Raise `Interrupted` on Ctrl-C or Ctrl-D."""
        self._stop_spinner()
        try:
            if self.is_terminal:
                return await read_from_terminal(
                    question, default=default, hidden=hidden, words=words
                )
            self.say(question)
            return await read_from_pipe()
        except EOFError:
            raise Interrupted from None

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Run one turn of the chat, during which Ctrl-C raises `Interrupted` and does not exit."""
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task
        pressed = False
        ended_at: float | None = None

        def cancel() -> None:
            nonlocal pressed
            if not pressed and ended_at is None:
                pressed = task.cancel()

        def on_signal(number: int, frame: FrameType | None) -> None:
            if ended_at is None:
                loop.call_soon_threadsafe(cancel)
            # Ignore a second Ctrl-C just after the turn stopped: it was not meant to end the chat.
            elif callable(previous_handler) and (
                not pressed or time.monotonic() > ended_at + _GRACE_SECONDS
            ):
                previous_handler(number, frame)

        previous_handler = self._previous_handler = self._previous_handler or signal.getsignal(
            signal.SIGINT
        )
        signal.signal(signal.SIGINT, on_signal)
        try:
            yield
        except asyncio.CancelledError:
            if pressed and not task.uncancel():
                raise Interrupted from None
            raise
        finally:
            ended_at = time.monotonic()
            self._stop_spinner()

    def stream(self, text: str) -> None:
        self._stream_view.add(text)

    def command(self, text: str) -> None:
        # Show escape sequences instead of removing them, or they could hide text that bash runs.
        shown = printable(text.replace("\x1b", "␛")).replace("\n", "\n  ")
        self._console.print(Text.assemble(("$ ", "bold cyan"), (shown, "bold")), soft_wrap=True)

    def show(self, event: Event, *, whole: bool = False) -> None:
        match event:
            case Observed() if whole:
                self._stop_spinner()
                if event.text.strip():
                    self.say("\n".join(map(_final_state, event.text.strip("\n").split("\n"))))
                self._print_output(replace(event, text=""))
            case Asking():
                self._start_spinner("thinking", is_reply=True)
            case Running():
                self._start_spinner("running", is_reply=False)
            case Replied():
                self._stop_spinner()
                if event.text.strip():
                    self._console.print(_markdown(event.text))
                if event.cut_off:
                    self._print_note("The reply was cut off; --max-output-tokens sets its limit.")
            case Observed(exit_code=None):
                self._stop_spinner()
                self._print_note(re.split(r"(?<=\.)\s", event.text)[0])  # the rest is for the model
            case Observed():
                self._stop_spinner()
                self._print_output(event)
            case Noted(topic="refused_host"):
                self._print_note(refusal(event.text))
            case Noted():
                self._print_note(event.text)

    def patch(self, text: str) -> None:
        shown = Syntax("", "diff", theme="ansi_dark").highlight(printable(text))
        self._console.print(shown, soft_wrap=True, end="")

    def say(self, text: str) -> None:
        self._console.print(Text(printable(text)), soft_wrap=True)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        print_table(self._console, header, rows)

    def error(self, error: BakeoffError) -> None:
        print_error(error)

    def _print_note(self, text: str) -> None:
        self._console.print(Text(one_line(text, 600), "yellow"), soft_wrap=True)

    def _print_output(self, result: Observed) -> None:
        if result.text.strip():
            self._console.print(_tail(result.text), no_wrap=True, overflow="ellipsis")
        if result.timed_out:
            self._print_note("It timed out; --timeout sets the limit.")
        elif result.exit_code:
            self._print_note(f"Exit status {result.exit_code}.")

    def _start_spinner(self, label: str, *, is_reply: bool) -> None:
        self._stop_spinner()
        self._stream_view = _StreamView(f"{label} (Ctrl-C stops it)", is_reply=is_reply)
        if self._console.is_interactive:
            self._live = Live(
                self._stream_view,
                console=self._console,
                transient=True,
                refresh_per_second=8,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start(refresh=True)

    def _stop_spinner(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None


class _StreamView:
    """The last lines of a reply or of a command's output as it arrives, above a spinner."""

    def __init__(self, label: str, *, is_reply: bool) -> None:
        self._spinner = Spinner("dots", Text(label, "dim"))
        self._is_reply = is_reply
        self._text = ""

    def add(self, text: str) -> None:
        self._text = (self._text + text)[-_LIVE_CHARACTERS:]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if text := self._text:
            shown = _markdown(text) if self._is_reply else _tail(text, with_count=False)
            lines = console.render_lines(shown, options.update(height=None), pad=False)
            yield SegmentLines(lines[-max(console.height - 3, 1) :], new_lines=True)
        yield self._spinner


def _markdown(text: str) -> RenderableType:
    return Markdown(printable(text), code_theme="ansi_dark", hyperlinks=False)


def _final_state(line: str) -> str:
    """Return what a terminal would show of a line that redraws itself, such as a progress bar."""
    return printable(line.rstrip("\r").rpartition("\r")[2])


def _tail(output: str, *, with_count: bool = True) -> Text:
    """Return the last lines of a command's output, with only the final state of a progress bar."""
    lines = output.rstrip().split("\n")
    kept = [_final_state(line) for line in lines[-_OUTPUT_LINES:]]
    if with_count and len(lines) > len(kept):
        kept.insert(0, f"({len(lines) - len(kept):,} lines above)")
    return Text("\n".join(f"  {line}" for line in kept), "dim")
