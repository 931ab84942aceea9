"""What a CLI's own event stream has said so far."""

import json
from dataclasses import dataclass, field

from bakeoff.core.events import Event, Observed, Replied, ToolCall
from bakeoff.core.usage import CostSource, Usage


@dataclass
class Transcript:
    session: str | None = None
    summary: str = ""
    finished: bool = False
    """The CLI said that it is done, and that nothing went wrong."""
    error: str = ""
    status: int | None = None
    """The provider's HTTP status, where the CLI names it with the error."""
    usage: list[tuple[str | None, Usage]] = field(default_factory=list)
    """By model. The agent takes these away as they come, and `events` too."""
    events: list[Event] = field(default_factory=list)
    _text: str = ""
    _reasoning: str = ""
    _calls: list[ToolCall] = field(default_factory=list)

    def say(self, text: str, *, delta: bool = False) -> None:
        self._text += text if delta or not self._text else f"\n\n{text}"
        self.summary = self._text if delta else text

    def think(self, text: str) -> None:
        self._reasoning += text

    def call(self, call_id: str, name: str, arguments: object) -> None:
        if all(call.id != call_id for call in self._calls):
            self._calls.append(ToolCall(call_id, name, json.dumps(arguments)))

    def observe(self, call_id: str, result: object, exit_code: object = None) -> None:
        self.end_step()
        text = result if isinstance(result, str) else json.dumps(result)
        self.events.append(Observed(text, call_id, exit_code if type(exit_code) is int else None))

    def end_step(self) -> None:
        if self._text or self._reasoning or self._calls:
            self.events.append(Replied(self._text, self._reasoning, tuple(self._calls)))
        self._text, self._reasoning, self._calls = "", "", []

    def count(
        self,
        model: str | None,
        *,
        prompt: int,
        cached: int,
        completion: int,
        reasoning: int | None,
        written: int = 0,
    ) -> None:
        """As in `Usage`, the prompt includes the cache and the completion the reasoning."""
        self.end_step()
        counts = [max(0, int(each)) for each in (prompt, cached, written, completion)]
        thought = None if reasoning is None else max(0, int(reasoning))
        used = Usage(counts[0], counts[1], counts[2], counts[3], thought, 0.0, CostSource.UNKNOWN)
        self.usage.append((model, used))
