"""The interface through which the client and the gateway read every wire format.

A streamed reply is first assembled into the body that a request without streaming would have
returned. Each format therefore has one parser, `Wire.parse_reply`, for both.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import ClassVar, NamedTuple, TypeAlias

from bakeoff.core.agent import AgentSpec
from bakeoff.core.usage import UNKNOWN_USAGE, CostSource, Usage
from bakeoff.llm.payloads import (
    Json,
    as_amount,
    as_dict,
    as_dicts,
    as_str,
    drop_nulls,
    dump,
    extract_text,
    read_count,
)
from bakeoff.llm.prices import price_usage
from bakeoff.llm.sse import DONE
from bakeoff.llm.tiers import read_tier
from bakeoff.llm.wires.reply import ParsedReply

Query: TypeAlias = tuple[tuple[str, str], ...]


class ToolResult(NamedTuple):
    """The output of a tool call, as found in an agent's next request."""

    text: str
    call_id: str | None = None
    """None for a plain user message, which is how an agent without tools returns output."""
    tool_name: str | None = None
    """Set if the format identifies a result by its tool, because calls may have no id."""


class StreamAssembler(ABC):
    """Collects the events of one streamed reply into a body for `Wire.parse_reply`."""

    last_event_types: ClassVar[tuple[str, ...]] = ()

    def __init__(self, wire: "Wire") -> None:
        self.is_closed = False
        """Whether the stream's last event has arrived."""
        self.was_cut = False
        """Whether the connection failed after the content, perhaps before the usage."""
        self.events = 0
        self.tier: dict[str, str] = {}
        """The service tier that the events name."""
        self._wire = wire
        self._stop_reason: object = None
        self._usage: Json = {}

    @property
    def is_finished(self) -> bool:
        """Whether the reply's content is complete. Events with its usage may still follow."""
        return self.is_closed or bool(self._stop_reason)

    def add(self, event: Json) -> str:
        """Add one event, and return the reply text that it contributes."""
        kind = event.get("type")
        if kind == DONE or kind in self.last_event_types:
            self.is_closed = True
        if kind == DONE:
            return ""
        self.events += kind != "ping" and bool(event)
        self.tier |= read_tier(event)
        self._usage |= self._wire.find_usage(event)
        return self._add_content(event)

    @abstractmethod
    def _add_content(self, event: Json) -> str:
        """Store an event's content and stop reason, and return its new reply text."""

    @abstractmethod
    def body(self) -> Json:
        """Return the events so far as the body of a reply that was not streamed."""


class Wire(ABC):
    """One wire format: its paths and headers, and how its requests and replies are read.

    Instances hold no state. No method that reads JSON raises because of its shape.
    """

    path_pattern: ClassVar[str]
    """A regular expression for the paths of model calls, without the API version.

    The group `model` captures a model's name, and `count` marks a free token-counting request.
    """
    relayed_query: ClassVar[Query] = ()
    """The query parameters that the gateway passes on when an agent sends them."""
    model_list_query: ClassVar[Query] = ()
    """The query parameters of a request for the list of models."""
    messages_field: ClassVar[str] = "messages"
    """The request field that holds the conversation."""
    reasoning_fields: ClassVar[tuple[str, ...]]
    """The request fields that can hold a reasoning level."""
    disconnect_on_stream_error: ClassVar[bool] = True
    """Whether the gateway drops the agent's connection to tell it that a stream has failed."""
    assembler_class: ClassVar[type[StreamAssembler]]

    def url(self, base_url: str, path: str) -> str:
        """Append a path to a base URL, keeping any query, such as Azure's `api-version`."""
        base, mark, query = base_url.partition("?")
        return base.rstrip("/") + path + mark + query

    def headers(self, key: str | None) -> dict[str, str]:
        """Return the headers that every request needs, including the API key if there is one."""
        return {"Authorization": f"Bearer {key}"} if key else {}

    def sdk_environment(self, origin: str, key: str) -> dict[str, str]:
        """Return the variables, besides OpenAI's, that point this format's SDK at a server."""
        return {}

    def new_assembler(self) -> StreamAssembler:
        return self.assembler_class(self)

    @abstractmethod
    def parse_reply(self, body: Json) -> ParsedReply:
        """Parse the body of a reply, whether it arrived whole or was assembled from a stream."""

    def find_usage(self, body: Json) -> Json:
        """Return the usage fields of a reply or of one stream event, or {} if it has none."""
        return drop_nulls(as_dict(body.get("usage")))

    @abstractmethod
    def count_tokens(self, fields: Json) -> Usage:
        """Convert this format's usage fields to token counts, with None for a missing count."""

    def read_usage(
        self,
        body: Json,
        spec: AgentSpec,
        model: str | None = None,
        *,
        tier: Mapping[str, str] | None = None,
        guess: bool = False,
    ) -> Usage:
        """Return a reply's token counts, and its cost if that is reported or can be computed.

        `model`, `tier` and `guess` are as for `price_usage`.
        """
        fields = self.find_usage(body)
        usage = replace(self.count_tokens(fields), cost_source=CostSource.UNKNOWN)
        if usage.prompt_tokens == 0:  # no prompt is empty: proxies put 0 for what they do not know
            usage = replace(usage, prompt_tokens=None) if usage.tokens else UNKNOWN_USAGE
        if usage.prompt_tokens is None:
            usage = replace(usage, cached_tokens=None, cache_write_tokens=None)
        if usage.completion_tokens is None:
            usage = replace(usage, reasoning_tokens=None)
        # Proxies add a cost, and Anthropic's cache details, to the usage of any format.
        if (cost := _read_reported_cost(fields)) is not None:
            return replace(usage, priced_usd=cost, cost_source=CostSource.REPORTED)
        hour_writes = read_count(as_dict(fields.get("cache_creation")), "ephemeral_1h_input_tokens")
        return price_usage(usage, spec, model, hour_writes=hour_writes or 0, tier=tier, guess=guess)

    def fields_for_usage(self, request: Json) -> Json:
        """Return the fields to add to a request so that its reply reports usage."""
        return {}

    def is_usage_event(self, event: Json) -> bool:
        """Return whether a stream event was sent only because of `fields_for_usage`."""
        return False

    def asks_for(self, request: Json, level: str) -> bool:
        """Return whether a request asks for this reasoning level."""
        sent = dump([request.get(name) for name in self.reasoning_fields])
        return f'"{level}"' in sent.decode().lower()

    def offers_tools(self, request: Json) -> bool:
        return bool(request.get("tools"))

    @abstractmethod
    def find_hosted_tools(self, request: Json) -> Iterator[str]:
        """Yield the name of each tool or download that a request asks the provider to run."""

    def is_compaction(self, request: Json) -> bool:
        """Return whether a request asks for a summary that is to replace the conversation.

        A CLI may keep its tools in such a request, so that the prompt cache still matches.
        """
        return False

    @abstractmethod
    def is_opening_event(self, event: Json) -> bool:
        """Return whether a stream event only announces a reply, and has none of its content."""

    def error_body(self, status: int, message: str) -> Json:
        """Return the body of an error response, as this format's SDK expects it."""
        kind = "invalid_request_error" if status < 500 else "server_error"
        return {"error": {"type": kind, "code": None, "param": None, "message": message}}

    def read_model_names(self, body: Json) -> list[str]:
        """Return the names in a reply to a request for the list of models."""
        return [as_str(model.get("id")) for model in as_dicts(body.get("data"))]

    def find_tool_results(self, request: Json) -> Iterator[ToolResult]:
        """Yield the tool results and user messages that follow the model's last message."""
        messages = as_dicts(request.get(self.messages_field))
        replies = [index for index, message in enumerate(messages) if self._is_reply(message)]
        for message in messages[replies[-1] + 1 :] if replies else ():
            if message.get("role") == "user":
                yield ToolResult(extract_text(message.get("parts") or message.get("content")))
            yield from self._read_tool_results(message)

    def _is_reply(self, message: Json) -> bool:
        """Return whether a message in a request came from the model."""
        return message.get("role") in ("assistant", "model")

    @abstractmethod
    def _read_tool_results(self, message: Json) -> Iterator[ToolResult]:
        """Yield the tool results in one message of a request."""


def _read_reported_cost(fields: Json) -> float | None:
    if (cost := as_amount(fields.get("cost"))) is None:
        return None
    if fields.get("is_byok"):  # with the user's own provider key, `cost` is only OpenRouter's fee
        cost += as_amount(as_dict(fields.get("cost_details")).get("upstream_inference_cost")) or 0
    return float(cost)
