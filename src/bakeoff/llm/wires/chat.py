"""OpenAI's Chat Completions format, including the variations of compatible servers."""

import re
from collections.abc import Iterator

from bakeoff.core.events import Observed, Replied
from bakeoff.core.usage import Usage
from bakeoff.llm.conversation import Turn
from bakeoff.llm.errors import CallError
from bakeoff.llm.payloads import (
    Json,
    append_text,
    as_dict,
    as_dicts,
    as_str,
    drop_nulls,
    extract_text,
    first_dict,
    read_count,
)
from bakeoff.llm.wires import gemini
from bakeoff.llm.wires.base import StreamAssembler, ToolResult, Wire
from bakeoff.llm.wires.client_wire import EMPTY, ClientWire, RequestOptions, encode_arguments
from bakeoff.llm.wires.hosted import find_hosted_tools, find_linked_files
from bakeoff.llm.wires.reply import ParsedReply, build_tool_calls

_CLIENT_TOOLS = re.compile("function|custom")
_LIMIT_NAMES = ("max_tokens", "max_completion_tokens")
_CUT_OFF = ("length", "max_tokens", "MAX_TOKENS", "incomplete")
_FILTERED = ("content_filter", "refusal", "guardrail_intervened")
_ABORTED = ("error", "aborted", "insufficient_system_resource")
_REASONING_FIELDS = ("reasoning_content", "reasoning")
_ECHOED_FIELDS = (*_REASONING_FIELDS, "reasoning_details", "extra_content")
_APPENDED_FIELDS = (*_REASONING_FIELDS, "content", "refusal", "arguments", "text", "summary")
"""The fields whose text a stream sends in pieces."""


class _ChatAssembler(StreamAssembler):
    def __init__(self, wire: Wire) -> None:
        super().__init__(wire)
        self._message: Json = {}
        self._calls: list[Json] = []
        self._reasoning_details: list[Json] = []

    def _add_content(self, event: Json) -> str:
        if not (choice := first_dict(event.get("choices"))):
            return ""
        self._stop_reason = choice.get("finish_reason") or self._stop_reason
        delta = as_dict(choice.get("delta") or choice.get("message"))
        if len(delta) == 1 and (text := as_str(delta.get("content"))):  # most events are like this
            append_text(self._message, "content", text)
            return text
        delta = dict(delta)
        for piece in as_dicts(delta.pop("tool_calls", None)):
            self._add_call_piece(piece)
        for piece in as_dicts(delta.pop("reasoning_details", None)):
            _merge_into_list(self._reasoning_details, piece, "index", "id", "type")
        for name in _REASONING_FIELDS:
            if delta.get(name) is not None:
                delta[name] = extract_text(delta[name])
        delta["content"] = text = _read_content(delta.get("content"))
        _merge(self._message, delta)
        return text

    def _add_call_piece(self, piece: Json) -> None:
        function = as_dict(piece.get("function"))
        is_continuation = function.get("arguments") and not function.get("name")
        if is_continuation and "index" in piece and _find_part(self._calls, piece, "index"):
            # Some servers give each piece of one call a new id.
            known_ids = [call.get("id") for call in self._calls]
            piece = piece if piece.get("id") in known_ids else piece | {"id": None}
        _merge_into_list(self._calls, piece, "index", "id")

    def body(self) -> Json:
        parts = {"tool_calls": self._calls, "reasoning_details": self._reasoning_details or None}
        choice = {"message": self._message | parts, "finish_reason": self._stop_reason}
        return {"choices": [choice] if self._message else [], "usage": self._usage}


class ChatWire(ClientWire):
    """The Chat Completions format: `POST /chat/completions`."""

    path = path_pattern = "/chat/completions"
    reasoning_fields = ("reasoning_effort", "reasoning")
    assembler_class = _ChatAssembler

    def parse_reply(self, body: Json) -> ParsedReply:
        choice = first_dict(body.get("choices"))
        # Gemini appends a cause after a colon, and omits the message when it is empty.
        stop_reason = as_str(choice.get("finish_reason")).partition(":")[0]
        message = as_dict(choice.get("message") or choice.get("delta"))
        has_message = bool(message or stop_reason) or choice.get("message") == {}
        raw_calls = as_dicts(message.get("tool_calls"))
        calls = build_tool_calls(map(_read_call, raw_calls))
        call_echoes = {
            call.id: fields
            for call, raw in zip(calls, raw_calls, strict=True)
            if (fields := _pick_echoed_fields(raw))
        }
        echo = {"message": _pick_echoed_fields(message), "calls": call_echoes}
        is_filtered = stop_reason in _FILTERED or gemini.FILTERED.fullmatch(stop_reason)
        filtered = as_str(choice.get("finish_reason")) if is_filtered else ""
        return ParsedReply(
            text=_read_content(message.get("content")) or as_str(message.get("refusal")),
            reasoning=extract_text(message.get("reasoning_content") or message.get("reasoning")),
            calls=calls,
            stop_reason=stop_reason,
            cut_off=stop_reason in _CUT_OFF,
            is_valid=has_message and stop_reason not in _ABORTED,
            echo={name: fields for name, fields in echo.items() if fields},
            refusal=as_str(message.get("refusal")) or filtered,
        )

    def find_usage(self, body: Json) -> Json:
        holder = body if body.get("usage") else first_dict(body.get("choices"))
        return super().find_usage(holder) if holder.get("usage") else {}

    def count_tokens(self, fields: Json) -> Usage:
        return count_openai_tokens(fields)

    def fields_for_usage(self, request: Json) -> Json:
        options = as_dict(request.get("stream_options"))
        if request.get("stream") and not options.get("include_usage"):
            return {"stream_options": options | {"include_usage": True}}
        return {}

    def is_usage_event(self, event: Json) -> bool:
        return bool(event.get("usage")) and not event.get("choices")

    def find_hosted_tools(self, request: Json) -> Iterator[str]:
        yield from find_hosted_tools(request.get("tools"), _CLIENT_TOOLS)
        for message in as_dicts(request.get("messages")):
            for part in as_dicts(message.get("content")):
                yield from find_linked_files(part)
                # OpenRouter takes a link in place of a file's data.
                url = as_str(as_dict(part.get("file")).get("file_data"))
                if re.match(r"\s*\w+://", url):
                    yield f"a download of {url}"

    def is_opening_event(self, event: Json) -> bool:
        choice = first_dict(event.get("choices"))
        delta = as_dict(choice.get("delta") or choice.get("message"))
        return not any(value for name, value in delta.items() if name != "role")

    def _read_tool_results(self, message: Json) -> Iterator[ToolResult]:
        if call_id := as_str(message.get("tool_call_id")):
            yield ToolResult(extract_text(message.get("content")), call_id)

    def build_request(self, options: RequestOptions, system: str, stream: bool) -> Json:
        endpoint = options.endpoint
        request: Json = {"model": endpoint.model, "messages": [_message("system", system)]}
        names = _LIMIT_NAMES[::-1] if "//api.openai.com/" in endpoint.base_url else _LIMIT_NAMES
        limit_name = next((name for name in names if name not in options.rejected), None)
        if options.output_limit and limit_name:
            request[limit_name] = options.output_limit
        if options.uses_reasoning:
            request["reasoning_effort"] = options.reasoning
        if tool := options.tool:
            function = {
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.schema,
            }
            request["tools"] = [{"type": "function", "function": function}]
        if stream:
            request["stream"] = True
            request |= self.fields_for_usage(request)
        if endpoint.provider == "openrouter" and (endpoint.model or "").startswith("anthropic/"):
            request["cache_control"] = {"type": "ephemeral"}  # Claude caches only when asked to
        return request

    def encode_turn(self, turn: Turn, is_last: bool) -> list[Json]:
        if isinstance(turn, Replied):
            return [_encode_reply(turn)]
        results, texts = [], []
        for entry in turn:
            if isinstance(entry, Observed) and entry.call_id:
                results.append(_message("tool", entry.text) | {"tool_call_id": entry.call_id})
            else:
                texts.append(entry.text)
        return [*results, _message("user", "\n\n".join(texts))] if texts else results

    def find_rejected_parameter(
        self, error: CallError, request: Json, options: RequestOptions
    ) -> str | None:
        limit_name = next((name for name in _LIMIT_NAMES if name in request), None)
        is_named = re.search(r"max_(\w+_)?tokens|(in|for) the (completion|output)", error.message)
        return limit_name if is_named else None


def count_openai_tokens(fields: Json) -> Usage:
    """Convert the usage fields of Chat Completions or Responses, which servers mix, to counts."""
    prompt = read_count(fields, "prompt_tokens", "input_tokens")
    completion = read_count(fields, "completion_tokens", "output_tokens")
    inputs = fields.get("prompt_tokens_details") or fields.get("input_tokens_details")
    outputs = fields.get("completion_tokens_details") or fields.get("output_tokens_details")
    details = fields | drop_nulls(as_dict(inputs)) | drop_nulls(as_dict(outputs))
    reasoning = read_count(details, "reasoning_tokens") or 0
    if prompt is not None and completion is not None:
        # Some servers leave reasoning out of the completion count. That shows as a total that
        # is too large, or as more reasoning tokens than completion tokens.
        total = read_count(fields, "total_tokens") or 0
        omitted = max(total - prompt - completion, 0)
        if not omitted and reasoning > completion:
            omitted = reasoning
        completion, reasoning = completion + omitted, reasoning or omitted
    cached = read_count(
        details, "cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens"
    )
    written = read_count(details, "cache_write_tokens", "cache_creation_input_tokens")
    return Usage(prompt, cached or 0, written or 0, completion, reasoning)


def _read_content(content: object) -> str:
    """Return the text of a message's content, leaving out parts such as thinking."""
    if not isinstance(content, list):
        return extract_text(content)
    return "".join(
        extract_text(part) for part in content if "text" in str(as_dict(part).get("type", "text"))
    )


def _read_call(call: Json) -> tuple[object, object, object]:
    function = as_dict(call.get("function"))
    return call.get("id"), function.get("name"), function.get("arguments", "")


def _pick_echoed_fields(source: Json) -> Json:
    return drop_nulls({name: source.get(name) for name in _ECHOED_FIELDS})


def _find_part(parts: list[Json], piece: Json, *keys: str) -> Json | None:
    """Return the last part that agrees with a streamed piece on each of `keys` that both have."""
    given = [key for key in keys if piece.get(key) not in (None, "")]
    for part in reversed(parts):
        if all(part.get(key, piece[key]) == piece[key] for key in given):
            return part
    return None


def _merge_into_list(parts: list[Json], piece: Json, *keys: str) -> None:
    """Merge a streamed piece into the part that it continues, or else start a new part."""
    if (part := _find_part(parts, piece, *keys)) is None:
        parts.append(part := {})
    _merge(part, piece)


def _merge(part: Json, piece: Json) -> None:
    """Merge a streamed piece into a part, appending to text fields and replacing the others."""
    for name, value in piece.items():
        if value is None:
            continue
        if name == "function":
            _merge(part.setdefault(name, {}), as_dict(value))
        elif name in _APPENDED_FIELDS and isinstance(value, str):
            append_text(part, name, value)
        elif value != "":
            part[name] = value


def _message(role: str, text: str) -> Json:
    return {"role": role, "content": text if text.strip() else EMPTY}


def _encode_reply(reply: Replied) -> Json:
    echo = reply.echo or {}
    message: Json = _message("assistant", reply.text) | echo.get("message", {})
    if reply.calls:
        message["content"] = reply.text or None
        message["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": encode_arguments(call)},
                **echo.get("calls", {}).get(call.id, {}),
            }
            for call in reply.calls
        ]
    return message
