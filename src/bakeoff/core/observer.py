"""The callbacks through which a command reports its progress."""

from collections.abc import Sequence
from pathlib import Path

from bakeoff.core.activity import Look
from bakeoff.core.events import Event
from bakeoff.core.records import TrialRecord
from bakeoff.core.result import Result


class Observer:
    """Receives a command's progress and ignores it. A display overrides what it wants to show."""

    def notice(self, text: str) -> None:
        """Show a message that the user should read."""

    def warning(self, text: str) -> None:
        """Show a problem that the user may want to act on."""

    def working(self, text: str) -> None:
        """Show what the command is doing now, outside any trial."""

    def accept(self, source: Path, permissions: Sequence[str]) -> bool:
        """Ask the user to grant a file these permissions, and return the answer."""
        return False

    def began(self, result: Result) -> None:
        """Called once a run has been recorded in the ledger and has an id."""

    def enrolled(self, records: Sequence[TrialRecord]) -> None:
        """Called before `planned`, with all the trials that the run has so far."""

    def planned(self, missing: int, finished: int) -> None:
        """Called before a batch of trials starts, with how many are to run and already done."""

    def monitored(self, look: Look) -> None:
        """Called before a batch of trials starts, with a way to see what they are doing."""

    def progressed(self, record: TrialRecord, event: Event) -> None:
        """Called after each event of a trial has been written."""

    def finished(self, record: TrialRecord) -> None:
        """Called when a trial of the batch has ended."""

    def ended(self, result: Result) -> None:
        """Called when a run is over. After a cancellation, only this call gets its result."""
