"""Steps, time and spend, added up from events. Limits and the ledger count the same way."""

from collections.abc import Iterable
from dataclasses import dataclass

from bakeoff.core.events import Event, Metered, Replied, Started
from bakeoff.core.usage import Usage


def usage_of(event: Event) -> Usage | None:
    return event.usage if isinstance(event, Replied | Metered) else None


@dataclass
class Tally:
    steps: int = 0
    usage: Usage = Usage()
    last_context_tokens: int | None = None
    earlier_seconds: float = 0.0
    clock: float = 0.0

    @classmethod
    def of(cls, events: Iterable[Event]) -> "Tally":
        tally = cls()
        for event in events:
            tally.add(event)
        return tally

    @property
    def seconds(self) -> float:
        return self.earlier_seconds + self.clock

    def add(self, event: Event) -> None:
        if isinstance(event, Started):
            self.earlier_seconds, self.clock = self.seconds, 0.0
            if event.restarted:  # the work is void, but it was paid for
                self.steps, self.earlier_seconds = 0, 0.0
        self.clock = max(self.clock, event.clock)
        self.steps += isinstance(event, Replied)
        if usage := usage_of(event):
            self.usage += usage
            self.last_context_tokens = usage.prompt_tokens
