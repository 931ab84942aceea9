"""The state that an adapter builds up from the events that a CLI prints."""

import json
from dataclasses import dataclass, field, replace

from bakeoff.core.events import Calling, Event, Observed, Replied, ToolCall
from bakeoff.core.usage import CostSource, Usage
from bakeoff.llm.errors import CallError


@dataclass(frozen=True)
class TokenCount:
    """The tokens of one model call, or of all calls to one model, as a CLI reported them."""

    model: str | None
    """None stands for the agent's own model."""
    usage: Usage
    hour_writes: int = 0
    """How many of the cache writes are kept for an hour, which costs more."""
    reported_usd: float | None = None
    """The cost that the CLI reports, if it knows the model's price."""


def read_tokens(
    *, prompt: int, cached: int, completion: int, reasoning: int | None, written: int = 0
) -> Usage:
    """Return a CLI's token counts as a `Usage` that has no cost yet.

    `prompt` includes `cached` and `written`, and `completion` includes `reasoning`.
    """
    counts = [max(0, int(count)) for count in (prompt, cached, written, completion)]
    thought = None if reasoning is None else max(0, int(reasoning))
    return Usage(counts[0], counts[1], counts[2], counts[3], thought, 0.0, CostSource.UNKNOWN)


@dataclass
class Transcript:
    """What a CLI has reported so far in one run: its steps, its usage and how it ended."""

    session: str | None = None
    summary: str = ""
    finished: bool = False
    """Whether the CLI reported that it finished without an error."""
    error: str = ""
    failure: CallError | None = None
    """The failed model call that ended the run, or that the CLI is waiting to retry."""
    resets_at: float | None = None
    """When the usage limit that the CLI has reached resets, in seconds since the epoch."""
    utc_offset: str = "+0000"
    """The time zone of the clock times in the CLI's messages."""
    usage: list[TokenCount] = field(default_factory=list)
    """The tokens of each call. `OutputListener` empties this and `events` as it goes."""
    totals: list[TokenCount] = field(default_factory=list)
    """The tokens of all calls, for each model, if the CLI has reported them at its end."""
    open_call: TokenCount | None = None
    """The tokens so far of a call whose reply is still arriving."""
    events: list[Event] = field(default_factory=list)
    _started_calls: list[ToolCall] = field(default_factory=list)
    _running_tool_ids: set[str] = field(default_factory=set)
    _counted_call_ids: set[str] = field(default_factory=set)
    _text: str = ""
    _reasoning: str = ""
    _calls: list[ToolCall] = field(default_factory=list)
    _results: list[Observed] = field(default_factory=list)

    def add_text(self, text: str, *, delta: bool = False) -> None:
        """Add a message to the current step or, with `delta`, a piece of a streamed message."""
        self._text += text if delta or not self._text else f"\n\n{text}"
        self.summary = self._text if delta else text

    def add_reasoning(self, text: str) -> None:
        self._reasoning += text

    def add_call(self, call_id: str, name: str, arguments: object) -> None:
        """Add a tool call to the current step, unless it was added and still awaits its result."""
        if call_id and call_id in self._running_tool_ids:
            return
        call = ToolCall(call_id, name, json.dumps(arguments))
        self._running_tool_ids.add(call_id)
        self._calls.append(call)
        self._started_calls.append(call)

    def take_started_calls(self) -> list[Calling]:
        """Return an event for each call that is new since the last time, and is still running."""
        started, self._started_calls = self._started_calls, []
        return [Calling(call) for call in started if call in self._calls]

    def add_result(self, call_id: str, result: object, exit_code: object = None) -> None:
        """End the current step, and add the result of a tool call."""
        self.end_step()
        self._running_tool_ids.discard(call_id)
        self.events.append(_observed(call_id, result, exit_code))

    def add_finished_call(
        self, call_id: str, name: str, arguments: object, result: object, exit_code: object
    ) -> None:
        """Add a tool call with its result. The step stays open, since more calls may follow."""
        self._calls.append(ToolCall(call_id, name, json.dumps(arguments)))
        self._results.append(_observed(call_id, result, exit_code))

    def reported_costs(self) -> dict[str, Usage]:
        """Return, by model, those of the run's totals for which the CLI gave a cost."""
        return {
            total.model: replace(total.usage, priced_usd=total.reported_usd)
            for total in self.totals
            if total.model and total.reported_usd is not None
        }

    def end_step(self) -> None:
        """Turn the text, reasoning and calls collected so far into one `Replied` event."""
        if self._text or self._reasoning or self._calls:
            self.events.append(Replied(self._text, self._reasoning, tuple(self._calls)))
        self.events += self._results
        self._text, self._reasoning, self._calls, self._results = "", "", [], []

    def add_usage(self, count: TokenCount, call_id: str | None = None) -> None:
        """Add the tokens of one model call, unless a call with this id was already added."""
        if call_id not in self._counted_call_ids:
            self.usage.append(count)
        if call_id:
            self._counted_call_ids.add(call_id)


def _observed(call_id: str, result: object, exit_code: object) -> Observed:
    text = result if isinstance(result, str) else json.dumps(result)
    return Observed(text, call_id, exit_code if type(exit_code) is int else None)
