"""The interface between a chat and the terminal that shows it."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from bakeoff.core.errors import BakeoffError
from bakeoff.core.events import Event


class Interrupted(Exception):
    """Raised when the user cancels a question or a turn. The chat itself continues."""


class ChatUI(Protocol):
    """Reads a chat's input and shows its output."""

    @property
    def is_terminal(self) -> bool: ...

    async def read(self, status: str, earlier: Sequence[str], words: Sequence[str]) -> str | None:
        """Return the user's next message, or None at the end of input.

        The up arrow recalls the `earlier` messages, and Tab completes `words`.
        """

    async def ask(
        self, question: str, *, default: str = "", hidden: bool = False, words: Sequence[str] = ()
    ) -> str:
        """Ask a question and return the answer. Raise `Interrupted` if the user cancels."""

    def turn(self) -> AbstractContextManager[None]:
        """Return a context in which Ctrl-C cancels the work and raises `Interrupted`."""

    def stream(self, text: str) -> None:
        """Show the next piece of a reply or of a command's output."""

    def command(self, text: str) -> None:
        """Show a command in full, with any control characters made visible."""

    def show(self, event: Event, *, whole: bool = False) -> None:
        """Show an event. Without `whole`, only the end of a command's output is shown."""

    def patch(self, text: str) -> None: ...

    def say(self, text: str) -> None: ...

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None: ...

    def error(self, error: BakeoffError) -> None: ...
