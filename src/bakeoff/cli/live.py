"""Show a live panel in the terminal, with the running trials, the spend and the time left."""

import os
import time

from rich.console import Group
from rich.text import Text

from bakeoff.cli.output import console
from bakeoff.cli.panel import draw_rows, draw_totals, live_display, rows_that_fit
from bakeoff.cli.progress import Progress
from bakeoff.core.activity import Look
from bakeoff.core.events import Event, Spending
from bakeoff.core.records import TrialRecord
from bakeoff.core.text import duration, spending


class LiveProgress(Progress):
    """Prints the same lines as `Progress`, and keeps the panel below them."""

    def __init__(self) -> None:
        super().__init__()
        self._running: dict[str, TrialRecord] = {}
        self._look: Look = lambda _: {}
        self._spent = Spending()
        self._since = time.monotonic()
        self._console = console(stderr=True)
        self._live = live_display(self._console, self._draw)

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def abandon(self) -> None:
        os.write(2, b"\x1b[?25h\n")  # show the cursor again

    def say(self, line: str) -> None:
        self._console.print(Text.from_ansi(line), soft_wrap=True)

    def planned(self, missing: int, finished: int) -> None:
        super().planned(missing, finished)
        self._since = time.monotonic()
        if missing:
            self._live.start()

    def monitored(self, look: Look) -> None:
        self._look = look

    def progressed(self, record: TrialRecord, event: Event) -> None:
        super().progressed(record, event)
        self._spent.add(event, record.id)
        self._running[record.id] = record

    def finished(self, record: TrialRecord) -> None:
        self._running.pop(record.id, None)
        super().finished(record)
        if self.done == self.total:
            self._live.stop()

    def _draw(self) -> Group:
        """Return the panel. `rich` calls this from another thread, so it works on a copy."""
        running = list(self._running.values())
        activities = self._look([record.id for record in running[: rows_that_fit(self._console)]])
        return Group(
            draw_rows(self._console, running, activities, self.label),
            draw_totals(self._console, self.done, self.total, self._facts()),
        )

    def _facts(self) -> list[str]:
        took = time.monotonic() - self._since
        spent = spending(self._spent.total)
        facts = [duration(took), f"spent {spent}"]
        # Estimate only while trials are queued: the average says little about the last few.
        if self.done and self.total - self.done > len(self._running):
            facts.append(f"about {duration(took / self.done * (self.total - self.done))} left")
        return facts
