"""OpenAI's Responses format.

The client stores nothing at the provider, so it sends each reply's encrypted reasoning back.
"""

import re
from collections.abc import Iterator

from bakeoff.core.events import Observed, Replied, ToolCall
from bakeoff.core.usage import Usage
from bakeoff.llm.conversation import Turn, UserInput
from bakeoff.llm.errors import CallError
from bakeoff.llm.payloads import (
    Json,
    as_dict,
    as_dicts,
    as_list,
    as_str,
    drop_nulls,
    extract_text,
    first_dict,
    parse,
)
from bakeoff.llm.wires.base import StreamAssembler, ToolResult, Wire
from bakeoff.llm.wires.chat import count_openai_tokens
from bakeoff.llm.wires.client_wire import EMPTY, ClientWire, RequestOptions, encode_arguments
from bakeoff.llm.wires.hosted import find_hosted_tools, find_linked_files
from bakeoff.llm.wires.reply import ParsedReply, build_tool_calls

_CLIENT_TOOLS = re.compile(
    "function|custom|local_shell|apply_patch|computer|computer_use_preview|tool_search"
)
"""The tools that the client runs, and tool search, which looks only at the request's tools."""
_OPENING_EVENT = re.compile(r"response\.(created|queued|in_progress|\w+\.added)|keepalive|ping")
_OPTIONAL_PARAMETERS = {
    "max_output_tokens": re.compile(r"max_(\w+_)?tokens"),
    "reasoning.summary": re.compile(r"reasoning.summar", re.I),
    "include": re.compile(r"encrypted content is not supported|['\"(`]include\b", re.I),
}
"""The parameters that a request can do without, and how an error names each."""
_FINAL_STATUSES = ("completed", "incomplete")


class _ResponsesAssembler(StreamAssembler):
    last_event_types = ("response.completed", "response.incomplete")

    def __init__(self, wire: Wire) -> None:
        super().__init__(wire)
        self._streamed_items: list[Json] = []
        self._listed_items: list[Json] = []
        self._incomplete_details: object = None

    def _add_content(self, event: Json) -> str:
        if (kind := as_str(event.get("type"))).endswith(".delta"):
            return as_str(event.get("delta")) if kind == "response.output_text.delta" else ""
        response = _unwrap(event)
        if (status := kind.removeprefix("response.") or response.get("status")) in _FINAL_STATUSES:
            self._stop_reason = status
            self._incomplete_details = response.get("incomplete_details")
        if kind == "response.output_item.done":
            self._streamed_items.append(as_dict(event.get("item")))
        self._listed_items = as_dicts(response.get("output")) or self._listed_items
        return ""

    def body(self) -> Json:
        # A server may send the items one by one, list them in its last event, or do both.
        items = max(self._streamed_items, self._listed_items, key=len)
        ending = {"status": self._stop_reason, "incomplete_details": self._incomplete_details}
        return {"output": items, **ending, "usage": self._usage}


class ResponsesWire(ClientWire):
    """The Responses format: `POST /responses`."""

    path = path_pattern = "/responses"
    messages_field = "input"
    reasoning_fields = ("reasoning",)
    assembler_class = _ResponsesAssembler

    def parse_reply(self, body: Json) -> ParsedReply:
        response = _unwrap(body)
        items = as_dicts(response.get("output"))
        messages = [item for item in items if item.get("type") == "message"]
        parts = [part for message in messages for part in as_dicts(message.get("content"))]
        calls = build_tool_calls(_read_call(item) for item in items if _is_call(item))
        status = as_str(response.get("status"))
        reason = as_dict(response.get("incomplete_details")).get("reason")
        refusal = "".join(as_str(part.get("refusal")) for part in parts)
        refusal = refusal or ("content_filter" if reason == "content_filter" else "")
        return ParsedReply(
            text="\n\n".join(
                filter(None, (extract_text(message.get("content")) for message in messages))
            ),
            reasoning="\n\n".join(filter(None, map(_read_reasoning, items))),
            calls=calls,
            stop_reason=status if status in _FINAL_STATUSES else "",
            cut_off=status == "incomplete" and not refusal,
            is_valid=status in _FINAL_STATUSES,
            echo=_build_echo(items, calls) if status == "completed" else {},
            refusal=refusal,
        )

    def find_usage(self, body: Json) -> Json:
        return super().find_usage(_unwrap(body))

    def count_tokens(self, fields: Json) -> Usage:
        return count_openai_tokens(fields)

    def offers_tools(self, request: Json) -> bool:
        # Codex may list its tools in an input item instead of the `tools` field.
        items = as_dicts(request.get(self.messages_field))
        has_tools_item = any(item.get("type") == "additional_tools" for item in items)
        return has_tools_item or super().offers_tools(request)

    def find_hosted_tools(self, request: Json) -> Iterator[str]:
        yield from _find_hosted_tools(request.get("tools"))
        for item in as_dicts(request.get("input")):
            if "tools" in item:
                yield from _find_hosted_tools(item["tools"])
            for part in as_dicts([*as_list(item.get("content")), *as_list(item.get("output"))]):
                yield from find_linked_files(part)

    def is_compaction(self, request: Json) -> bool:
        codex_turn = as_dict(request.get("client_metadata")).get("x-codex-turn-metadata")
        if as_dict(parse(as_str(codex_turn))).get("request_kind") == "compaction":
            return True
        return first_dict(as_list(request.get("input"))[-1:]).get("type") == "compaction_trigger"

    def is_opening_event(self, event: Json) -> bool:
        return bool(_OPENING_EVENT.fullmatch(as_str(event.get("type"))))

    def _is_reply(self, message: Json) -> bool:
        return as_str(message.get("type")).endswith("_call") or super()._is_reply(message)

    def _read_tool_results(self, message: Json) -> Iterator[ToolResult]:
        if (call_id := as_str(message.get("call_id"))) and "output" in message:
            yield ToolResult(extract_text(message["output"]), call_id)

    def build_request(self, options: RequestOptions, system: str, stream: bool) -> Json:
        request: Json = {"model": options.endpoint.model, "input": [], "store": False}
        request["instructions"] = system
        if options.output_limit and "max_output_tokens" not in options.rejected:
            request["max_output_tokens"] = options.output_limit
        if "include" not in options.rejected:
            request["include"] = ["reasoning.encrypted_content"]
        if options.uses_reasoning:
            request["reasoning"] = {"effort": options.reasoning}
            # Summaries fill the transcript, and break the silence while the model thinks.
            if "reasoning.summary" not in options.rejected:
                request["reasoning"]["summary"] = "auto"
        if tool := options.tool:
            named = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
            request["tools"] = [{"type": "function", **named, "strict": False}]
        return request | {"stream": True} if stream else request

    def encode_turn(self, turn: Turn, is_last: bool) -> list[Json]:
        if isinstance(turn, Replied):
            return _encode_reply(turn)
        return sorted(map(_encode_input, turn), key=lambda item: "role" in item)

    def find_rejected_parameter(
        self, error: CallError, request: Json, options: RequestOptions
    ) -> str | None:
        named = (
            name for name, words in _OPTIONAL_PARAMETERS.items() if words.search(error.message)
        )
        return next(named, None)


def _unwrap(body: Json) -> Json:
    """Return the response object inside a stream event, or else the body itself."""
    return as_dict(body.get("response")) or body


def _find_hosted_tools(tools: object) -> Iterator[str]:
    for tool in as_list(tools):
        match tool:
            case {"type": "namespace", "tools": members}:
                yield from _find_hosted_tools(members)
            case {"type": "shell", **rest} if not rest.get("environment"):
                pass
            case {"type": "shell", "environment": {"type": "local"}}:
                pass
            case {"type": "video_read", "execution": "client"}:
                pass
            case _:
                yield from find_hosted_tools(tool, _CLIENT_TOOLS)


def _is_call(item: Json) -> bool:
    return bool(item.get("call_id")) and item.get("type") not in ("message", "reasoning")


def _read_call(item: Json) -> tuple[object, object, object]:
    # Custom tools have `input`, and built-in ones `action`, instead of `arguments`.
    arguments = item.get("arguments") or {"input": item.get("input") or item.get("action")}
    return item["call_id"], item.get("name") or item.get("type"), arguments


def _read_reasoning(item: Json) -> str:
    """Return a reasoning item's summary, or the full text that servers of open models send."""
    if item.get("type") != "reasoning":
        return ""
    return extract_text(item.get("summary")) or extract_text(item.get("content"))


def _build_echo(items: list[Json], calls: tuple[ToolCall, ...]) -> Json:
    """Return a reply's items to send back, or {} if its text and calls are enough.

    The API rejects reasoning that it would have to look up by its id, reasoning that no item
    follows, and an item whose id belongs with reasoning that is left out.
    """
    kept, remaining_calls = [drop_nulls(item) for item in items], iter(calls)
    for item in filter(_is_call, kept):
        item |= _encode_call(next(remaining_calls))
    while kept and kept[-1].get("type") == "reasoning":
        kept.pop()
    thoughts = [item for item in kept if item.get("type") == "reasoning"]
    if thoughts and all(item.get("encrypted_content") or item.get("content") for item in thoughts):
        for item in thoughts:
            item.pop("status", None)
        return {"items": kept}
    if not any(item.get("phase") for item in kept):
        return {}
    return {"items": [_without_id(item) for item in kept if item.get("type") != "reasoning"]}


def _without_id(item: Json) -> Json:
    """Return an item in the form that needs no id, and so none of the reasoning before it."""
    if item.get("type") != "message":
        return {name: value for name, value in item.items() if name != "id"}
    message = _message("assistant", extract_text(item.get("content")))
    return drop_nulls(message | {"phase": item.get("phase")})


def _encode_reply(reply: Replied) -> list[Json]:
    if items := (reply.echo or {}).get("items"):
        return list(items)
    calls = [_encode_call(call) for call in reply.calls]
    return [_message("assistant", reply.text), *calls] if reply.text.strip() or not calls else calls


def _encode_call(call: ToolCall) -> Json:
    named = {"call_id": call.id, "name": call.name, "arguments": encode_arguments(call)}
    return {"type": "function_call", **named}


def _encode_input(entry: UserInput) -> Json:
    if isinstance(entry, Observed) and entry.call_id:
        return {"type": "function_call_output", "call_id": entry.call_id, "output": entry.text}
    return _message("user", entry.text)


def _message(role: str, text: str) -> Json:
    return {"type": "message", "role": role, "content": text if text.strip() else EMPTY}
