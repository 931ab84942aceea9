"""Anthropic's Messages format, with prompt caching and thinking."""

import re
from collections.abc import Iterator

from bakeoff.core.events import Observed, Replied, ToolCall
from bakeoff.core.usage import Usage
from bakeoff.llm.conversation import Turn, UserInput
from bakeoff.llm.errors import CallError
from bakeoff.llm.payloads import (
    Json,
    append_text,
    as_dict,
    as_dicts,
    as_list,
    as_str,
    extract_text,
    read_count,
)
from bakeoff.llm.wires.base import StreamAssembler, ToolResult, Wire
from bakeoff.llm.wires.client_wire import EMPTY, ClientWire, RequestOptions
from bakeoff.llm.wires.hosted import find_hosted_tools
from bakeoff.llm.wires.reply import ParsedReply, build_tool_calls, parse_arguments

_CLIENT_TOOLS = re.compile(
    r"custom|(bash|text_editor|computer|computer_toolset|memory|wait)_\d+|tool_search_tool_\w+"
)
"""The tools that the client runs, and tool search, which looks only at the request's tools."""
_COMPACTION_PROMPT = re.compile(
    r"CRITICAL: Respond with TEXT ONLY.{0,1000}<summary>",
    re.DOTALL,
)
"""How Claude Code's request for a summary starts. Nothing else in the request marks it."""
_CACHE_CONTROL = {"cache_control": {"type": "ephemeral"}}
_THINKING_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384}
_CUT_OFF = ("max_tokens", "model_context_window_exceeded", "length")
_MODEL_OUTPUT_LIMIT = re.compile(r"max_tokens: \d+ > (\d+)")
_UNLIMITED_OUTPUT = 128_000
"""Sent as `max_tokens` when the user wants no limit, because this format requires a number."""
_DELTA_FIELDS = {
    "text": "text",
    "thinking": "thinking",
    "signature": "signature",
    "partial_json": "input",
}
"""For each field of a streamed delta, the field of the content block that it extends."""


class _MessagesAssembler(StreamAssembler):
    last_event_types = ("message_stop",)

    def __init__(self, wire: Wire) -> None:
        super().__init__(wire)
        self._blocks: list[Json] = []
        self._open_blocks: dict[str, Json] = {}
        self._index = "0"
        self._stop_details: object = None

    def _add_content(self, event: Json) -> str:
        message, delta = _unwrap(event), as_dict(event.get("delta"))
        stop_reason = message.get("stop_reason") or delta.get("stop_reason")
        self._stop_reason = stop_reason or self._stop_reason
        if stop_reason:
            self._stop_details = message.get("stop_details") or delta.get("stop_details")
        for position, whole_block in enumerate(as_dicts(message.get("content"))):
            self._start_block(str(position), whole_block)
        if event.get("index") is not None:  # with no index, continue the current block
            self._index = str(event["index"])
        index = self._index
        if "content_block" in event:
            self._start_block(index, as_dict(event["content_block"]))
        elif index not in self._open_blocks and (delta.get("text") or delta.get("thinking")):
            # The server did not announce this block.
            self._start_block(index, {"type": "text" if delta.get("text") else "thinking"})
        if (block := self._open_blocks.get(index)) is not None:
            for source, target in _DELTA_FIELDS.items():
                if piece := as_str(delta.get(source)):
                    append_text(block, target, piece)
        return as_str(delta.get("text"))

    def _start_block(self, index: str, block: Json) -> None:
        self._blocks.append(block)
        self._open_blocks[index] = block

    def body(self) -> Json:
        ending = {"stop_reason": self._stop_reason, "stop_details": self._stop_details}
        return {"content": self._blocks, **ending, "usage": self._usage}


class MessagesWire(ClientWire):
    """The Messages format: `POST /messages`."""

    path = "/messages"
    path_pattern = r"/messages(?P<count>/count_tokens)?"
    relayed_query = (("beta", "true"),)
    model_list_query = (("limit", "1000"),)
    reasoning_fields = ("output_config",)
    assembler_class = _MessagesAssembler

    def headers(self, key: str | None) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def sdk_environment(self, origin: str, key: str) -> dict[str, str]:
        return {"ANTHROPIC_BASE_URL": origin, "ANTHROPIC_API_KEY": key}

    def parse_reply(self, body: Json) -> ParsedReply:
        message = _unwrap(body)
        blocks = [dict(block) for block in as_dicts(message.get("content"))]
        uses = [block for block in blocks if block.get("type") == "tool_use"]
        calls = build_tool_calls((use.get("id"), use.get("name"), use.get("input")) for use in uses)
        for use, call in zip(uses, calls, strict=True):
            use |= _encode_call(call)  # the blocks may be sent back, so they must be valid
        stop_reason = str(message.get("stop_reason") or "")
        return ParsedReply(
            text="".join(as_str(block.get("text")) for block in blocks),
            reasoning="\n\n".join(
                filter(None, (as_str(block.get("thinking")) for block in blocks))
            ),
            calls=calls,
            stop_reason=stop_reason,
            cut_off=stop_reason in _CUT_OFF,
            is_valid=isinstance(message.get("content"), list) or bool(stop_reason),
            echo=_build_echo(blocks),
            refusal=_describe_refusal(message) if stop_reason == "refusal" else "",
        )

    def find_usage(self, body: Json) -> Json:
        return super().find_usage(_unwrap(body))

    def count_tokens(self, fields: Json) -> Usage:
        uncached = read_count(fields, "input_tokens")
        cached = read_count(fields, "cache_read_input_tokens") or 0
        written = read_count(fields, "cache_creation_input_tokens") or 0
        prompt = None if uncached is None else uncached + cached + written
        thinking = read_count(as_dict(fields.get("output_tokens_details")), "thinking_tokens") or 0
        return Usage(prompt, cached, written, read_count(fields, "output_tokens"), thinking)

    def find_hosted_tools(self, request: Json) -> Iterator[str]:
        yield from find_hosted_tools(request.get("tools"), _CLIENT_TOOLS)
        blocks = [*as_dicts(request.get("system")), *as_dicts(request.get("messages"))]
        while blocks:
            block = blocks.pop()
            source = as_dict(block.get("source"))
            if source.get("type") == "url":
                yield f"a download of {source.get('url')}"
            if added := as_dict(block.get("tool")):  # a tool may be defined in mid-conversation
                yield from find_hosted_tools(added.get("definition"), _CLIENT_TOOLS)
            blocks += as_dicts(block.get("content")) + as_dicts(source.get("content"))

    def is_compaction(self, request: Json) -> bool:
        if request.get("compaction"):
            return True
        messages = map(as_dict, reversed(as_list(request.get("messages"))))
        last = next((message for message in messages if message.get("role") != "system"), {})
        texts = map(extract_text, as_list(last.get("content")))
        return any(map(_COMPACTION_PROMPT.match, texts))

    def is_opening_event(self, event: Json) -> bool:
        return event.get("type") in ("message_start", "ping")

    def error_body(self, status: int, message: str) -> Json:
        usual = "invalid_request_error" if status < 500 else "api_error"
        kind = {401: "authentication_error", 404: "not_found_error"}.get(status, usual)
        return {"type": "error", "error": {"type": kind, "message": message}}

    def _read_tool_results(self, message: Json) -> Iterator[ToolResult]:
        for block in as_dicts(message.get("content")):
            if call_id := as_str(block.get("tool_use_id")):
                yield ToolResult(extract_text(block.get("content")), call_id)

    def build_request(self, options: RequestOptions, system: str, stream: bool) -> Json:
        limit = options.output_limit or _UNLIMITED_OUTPUT
        if model_limit := _MODEL_OUTPUT_LIMIT.search(options.rejected.get("max_tokens", "")):
            limit = min(limit, int(model_limit[1]))
        request: Json = {"model": options.endpoint.model, "max_tokens": limit, "messages": []}
        request["system"] = [_text_block(system) | _CACHE_CONTROL]
        if "thinking" in options.rejected and options.reasoning in _THINKING_BUDGETS:
            budget = _THINKING_BUDGETS[options.reasoning]
            request["thinking"] = {"type": "enabled", "budget_tokens": budget}
        elif options.uses_reasoning:
            request["thinking"] = {"type": "adaptive"}
            request["output_config"] = {"effort": options.reasoning}
        if tool := options.tool:
            named = {"name": tool.name, "description": tool.description}
            request["tools"] = [{**named, "input_schema": tool.schema}]
        return request | {"stream": True} if stream else request

    def encode_turn(self, turn: Turn, is_last: bool) -> list[Json]:
        if isinstance(turn, Replied):
            return [{"role": "assistant", "content": _encode_reply(turn)}]
        blocks = sorted(map(_encode_input, turn), key=lambda block: block["type"] != "tool_result")
        if is_last:  # the next request can then read everything up to here from the cache
            blocks[-1] |= _CACHE_CONTROL
        return [{"role": "user", "content": blocks}]

    def find_rejected_parameter(
        self, error: CallError, request: Json, options: RequestOptions
    ) -> str | None:
        model_limit = _MODEL_OUTPUT_LIMIT.search(error.message)
        if model_limit and int(model_limit[1]) < request["max_tokens"]:
            return "max_tokens"
        # Models before Claude 4.6 take a thinking budget, and later ones take an effort level.
        needs_budget = re.search(r"adaptive|not support the effort", error.message)
        has_budget = options.reasoning in _THINKING_BUDGETS
        return "thinking" if needs_budget and has_budget and "output_config" in request else None


def _unwrap(body: Json) -> Json:
    """Return the message inside a `message_start` event, or else the body itself."""
    return as_dict(body.get("message")) or body


def _describe_refusal(message: Json) -> str:
    details = as_dict(message.get("stop_details"))
    parts = (as_str(details.get("category")), as_str(details.get("explanation")))
    return ": ".join(filter(None, parts)) or "no reason was given"


def _build_echo(blocks: list[Json]) -> Json:
    """Return a reply's content blocks to send back, or {} if it has no signed thinking.

    The API requires signed thinking to come back unchanged and in its original position. It
    rejects blank text blocks, and a message that ends with thinking.
    """
    if not any(block.get("signature") or block.get("data") for block in blocks):
        return {}
    kept = [
        block
        for block in blocks
        if block.get("type") != "text" or as_str(block.get("text")).strip()
    ]
    return {"content": kept} if kept and "thinking" not in str(kept[-1].get("type")) else {}


def _encode_reply(reply: Replied) -> list[Json]:
    if signed_blocks := (reply.echo or {}).get("content"):
        return list(signed_blocks)
    calls = [_encode_call(call) for call in reply.calls]
    return [_text_block(reply.text), *calls] if reply.text.strip() or not calls else calls


def _encode_call(call: ToolCall) -> Json:
    call_id = _sanitize_id(call.id)
    return {"type": "tool_use", "id": call_id, "name": call.name, "input": parse_arguments(call)}


def _encode_input(entry: UserInput) -> Json:
    if isinstance(entry, Observed) and entry.call_id:
        call_id = _sanitize_id(entry.call_id)
        return {"type": "tool_result", "tool_use_id": call_id, "content": entry.text}
    return _text_block(entry.text)


def _text_block(text: str) -> Json:
    return {"type": "text", "text": text if text.strip() else EMPTY}


def _sanitize_id(call_id: str) -> str:
    """Replace the characters that Anthropic rejects, which another provider's call id may hold."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call_id)
