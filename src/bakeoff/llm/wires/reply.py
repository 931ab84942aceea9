"""A model's reply and its tool calls, in the same form for every wire format."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from bakeoff.core.events import Replied, ToolCall
from bakeoff.core.usage import Usage
from bakeoff.llm.payloads import (
    Json,
    as_dict,
    as_str,
    dump,
    parse,
)


@dataclass(frozen=True)
class ParsedReply:
    """The content of a model's reply, in the same form for every wire format."""

    text: str
    reasoning: str
    calls: tuple[ToolCall, ...]
    stop_reason: str
    """The provider's word for why the reply ended, or "" if it gave none."""
    cut_off: bool
    """Whether a token limit ended the reply early."""
    is_valid: bool
    """False if the body holds no message, or the provider aborted the reply."""
    echo: Json = field(default_factory=dict)
    """Data to send back with this reply in later requests, such as thinking signatures."""
    refusal: str = ""
    """Why the model or the provider's content filter refused to answer, or "" if neither did."""

    @property
    def is_empty(self) -> bool:
        return not (self.text or self.reasoning or self.calls or self.stop_reason)

    def correct_usage(self, usage: Usage) -> Usage:
        """Mark the reasoning tokens as unknown if the reply has reasoning but reports none."""
        if self.reasoning and not usage.reasoning_tokens:
            return replace(usage, reasoning_tokens=None)
        return usage

    def to_event(self, usage: Usage) -> Replied:
        """Return the transcript event for this reply, without its `echo`."""
        usage = self.correct_usage(usage)
        return Replied(self.text, self.reasoning, self.calls, usage, self.cut_off)


def build_tool_calls(raw_calls: Iterable[tuple[object, object, object]]) -> tuple[ToolCall, ...]:
    """Build tool calls from (id, name, arguments) triples.

    A call whose id is missing or repeated gets a new one, so that its result can refer to it.
    """
    calls: dict[str, ToolCall] = {}
    for raw_id, name, arguments in raw_calls:
        call_id = as_str(raw_id)
        if not call_id or call_id in calls:
            call_id = f"call_{secrets.token_hex(8)}"
        text = arguments if isinstance(arguments, str) else dump(arguments).decode()
        calls[call_id] = ToolCall(call_id, as_str(name) or "unnamed", text)
    return tuple(calls.values())


def parse_arguments(call: ToolCall) -> Json:
    """Return the arguments of a tool call, or {} if they are not a valid JSON object."""
    return as_dict(parse(call.arguments))
