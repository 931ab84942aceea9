"""Build a model client's requests, and adapt them to what the server accepts."""

import re
from dataclasses import replace
from urllib.parse import urlsplit

from bakeoff.core.agent import Endpoint, WireName
from bakeoff.core.events import Replied
from bakeoff.llm.conversation import Conversation, Turn
from bakeoff.llm.errors import CallError
from bakeoff.llm.output_limit import default_limit, lower_limit
from bakeoff.llm.payloads import Json
from bakeoff.llm.wires import WIRES
from bakeoff.llm.wires.client_wire import ClientWire, RequestOptions, ToolDefinition

_OPENAI_HOST = re.compile(r"(\w+\.)?api\.openai\.com")
_NEEDS_RESPONSES = re.compile(r"v1/responses|not a chat model|use the responses api", re.I)
_NAMES_STREAM = re.compile(r"\bstream|include_usage", re.I)
_CANNOT_STREAM = re.compile(
    r"\bstream\w* (is )?not (yet )?(supported|implemented)|(not support|use tools with) stream",
    re.I,
)
"""A refusal to stream in an HTTP 5xx. It is strict, since other 5xx errors mention streams too."""

# Entries of `rejected` that are not parameters
_CHAT = "Chat Completions"
_LIMIT_SIZE = "the size of the output limit"
_NO_STREAMED_USAGE = "usage in a stream"
_NO_PLAIN_USAGE = "usage in a plain reply"


class RequestBuilder:
    """Writes one client's requests. `rejected` is shared by all clients of the same model."""

    def __init__(
        self,
        endpoint: Endpoint,
        reasoning: str,
        max_output_tokens: int | None,
        tool: ToolDefinition | None,
        rejected: dict[str, str],
    ) -> None:
        self._endpoint = endpoint
        self._user_limit = max_output_tokens
        self._rejected = rejected
        self._options = RequestOptions(endpoint, reasoning, max_output_tokens or 0, tool, rejected)
        self._ceiling: int | None = None
        """This client's lowered output limit, once the server has refused a larger one."""
        self._may_switch = endpoint.wire == "chat" and not endpoint.is_wire_set
        # OpenAI's current models refuse tools on Chat Completions unless reasoning is off.
        is_openai = _OPENAI_HOST.fullmatch(urlsplit(endpoint.base_url).hostname or "")
        uses_responses = self._may_switch and tool and is_openai
        self.wire = _client_wire("responses" if uses_responses else endpoint.wire)

    def build(self, conversation: Conversation, is_shown_live: bool) -> Json:
        """Return the next request without its turns.

        It asks for a stream unless the server refuses one, or reports no usage in one. A reply that
        `is_shown_live` is streamed even at the loss of its usage.
        """
        rejected = self._rejected
        if self._may_switch and _CHAT in rejected:
            self.wire = _client_wire("responses")
        if self._user_limit is None:
            limit = self._default_limit(conversation)
            self._options = replace(self._options, output_limit=limit)
        loses_usage = _NO_STREAMED_USAGE in rejected and _NO_PLAIN_USAGE not in rejected
        stream = "stream" not in rejected and (is_shown_live or not loses_usage)
        return self.wire.build_request(self._options, conversation.system, stream)

    def encode(self, request: Json, conversation: Conversation) -> bytes:
        """Return the body of a request with the conversation's turns."""
        turns = conversation.encode(self._encode_turn, self.wire)
        return self.wire.encode_request(request, turns)

    def lower_output_limit(self, error: CallError) -> int | None:
        """Lower a default output limit that an error calls too large, and return the new one."""
        if self._user_limit is not None:
            return None
        limit = lower_limit(self._options.output_limit, error)
        if limit and error.kind == "request" and not error.is_over_token_rate:
            self._rejected[_LIMIT_SIZE] = str(limit)
        self._ceiling = limit or self._ceiling
        return limit

    def reject_parameter(self, error: CallError, request: Json) -> tuple[str, bool] | None:
        """Remember what the server rejected. Return its name, and whether it is new."""
        if not (name := self._find_rejected(error, request)):
            return None
        is_new = name not in self._rejected
        self._rejected.setdefault(name, error.message)
        return name, is_new

    def note_missing_usage(self, request: Json) -> None:
        """Note a reply without usage. Some servers report usage only when they do not stream."""
        self._rejected[_NO_STREAMED_USAGE if request.get("stream") else _NO_PLAIN_USAGE] = ""

    def explain(self, error: CallError) -> CallError:
        """Return the error to report. If a switch to Responses failed, add the error behind it."""
        if self._may_switch and _CHAT in self._rejected and error.status in (404, 405):
            return CallError("request", f"{self._rejected[_CHAT]}; then: {error}", error.status)
        return error

    def _default_limit(self, conversation: Conversation) -> int:
        model, reasoning = self._endpoint.model or "", self._options.reasoning
        limit = default_limit(model, reasoning, conversation.overruns)
        return min(limit, self._ceiling or limit, int(self._rejected.get(_LIMIT_SIZE, limit)))

    def _find_rejected(self, error: CallError, request: Json) -> str | None:
        """Return the entry of `rejected` that an error calls for, or None."""
        message, streams = error.message, "stream" in request
        if error.kind not in ("request", "context"):
            return "stream" if streams and _CANNOT_STREAM.search(message) else None
        if self._may_switch and self.wire is WIRES["chat"] and _NEEDS_RESPONSES.search(message):
            return _CHAT
        if name := self.wire.find_rejected_parameter(error, request, self._options):
            return name
        # If only `stream_options` is rejected, stop streaming too: the stream would have no usage.
        return "stream" if streams and _NAMES_STREAM.search(message) else None

    def _encode_turn(self, turn: Turn, is_last: bool) -> list[Json]:
        if isinstance(turn, Replied) and turn.echo and turn.echo["model"] != self._endpoint.model:
            turn = replace(turn, echo=None)  # a signature is valid only for the model that made it
        return self.wire.encode_turn(turn, is_last)


def _client_wire(name: WireName) -> ClientWire:
    """Return the wire of this name, or Chat Completions if the client cannot write that one."""
    wire = WIRES[name]
    return wire if isinstance(wire, ClientWire) else _client_wire("chat")
