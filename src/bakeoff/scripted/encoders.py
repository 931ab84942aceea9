"""Encode a scripted reply in each of the four wire formats, whole or as a stream.

This shares no code with `bakeoff.llm.wires`, so that a mistake there cannot cancel out in tests.
"""

import json
import secrets
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

from bakeoff.scripted.script import Call, Tokens

Json: TypeAlias = dict[str, Any]

_OPENING_EVENTS = ("created", "in_progress")
_PART_EVENTS = {
    "content": ("content_part", "output_text"),
    "summary": ("reasoning_summary_part", "reasoning_summary_text"),
}
"""For each field of a Responses item that holds text, the names of its part's and text's events."""


class ReplyContent(NamedTuple):
    """What the server sends for one request, before it is encoded in a wire format."""

    model: str
    text: str
    reasoning: str
    calls: list[Call]
    tokens: Tokens
    cut_off: bool


class Encoder(NamedTuple):
    """The two functions that encode a reply in one wire format."""

    whole: Callable[[ReplyContent], Json]
    """Builds the body of a reply that is not streamed."""
    stream: Callable[[Json], Iterator[Json | str]]
    """Splits that body into stream events."""


def _new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(8)}"


def _encode_arguments(arguments: Json | str) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _halves(text: str) -> list[str]:
    """Split a text in two, so that clients have to join streamed pieces."""
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def _chat_body(reply: ReplyContent) -> Json:
    tokens = reply.tokens
    message: Json = {"role": "assistant", "content": reply.text or None}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.calls:
        message["tool_calls"] = [
            {
                "id": _new_id("call"),
                "type": "function",
                "function": {"name": call.name, "arguments": _encode_arguments(call.arguments)},
                **(call.extra or {}),
            }
            for call in reply.calls
        ]
    finish = "length" if reply.cut_off else "tool_calls" if reply.calls else "stop"
    writes = {"cache_write_tokens": tokens.cache_write} if tokens.cache_write else {}
    return {
        "id": _new_id("chatcmpl"),
        "object": "chat.completion",
        "created": 0,
        "model": reply.model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": tokens.prompt,
            "completion_tokens": tokens.completion,
            "total_tokens": tokens.prompt + tokens.completion,
            "prompt_tokens_details": {"cached_tokens": tokens.cached, **writes},
            "completion_tokens_details": {"reasoning_tokens": tokens.reasoning},
            **({} if tokens.cost is None else {"cost": tokens.cost}),
        },
    }


def _chat_stream(whole: Json) -> Iterator[Json | str]:
    frame = {**whole, "object": "chat.completion.chunk", "usage": None}
    choice = whole["choices"][0]

    def chunk(finish: str | None = None, **delta: object) -> Json:
        return {**frame, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk(role="assistant")
    for key in ("reasoning_content", "content"):
        for half in _halves(choice["message"].get(key) or ""):
            yield chunk(**{key: half})
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        function = call["function"]
        yield chunk(tool_calls=[{**call, "index": index, "function": function | {"arguments": ""}}])
        for half in _halves(function["arguments"]):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": half}}])
    yield chunk(choice["finish_reason"])
    yield {**frame, "choices": [], "usage": whole["usage"]}
    yield "[DONE]"


def _messages_body(reply: ReplyContent) -> Json:
    tokens = reply.tokens
    content: list[Json] = []
    if reply.reasoning:
        content.append(
            {"type": "thinking", "thinking": reply.reasoning, "signature": _new_id("sig")}
        )
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    for call in reply.calls:
        content.append(
            {"type": "tool_use", "id": _new_id("toolu"), "name": call.name, "input": call.arguments}
        )
    stop = "max_tokens" if reply.cut_off else "tool_use" if reply.calls else "end_turn"
    return {
        "id": _new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": reply.model,
        "content": content,
        "stop_reason": stop,
        "usage": {
            "input_tokens": tokens.prompt - tokens.cached - tokens.cache_write,
            "cache_read_input_tokens": tokens.cached,
            "cache_creation_input_tokens": tokens.cache_write,
            "output_tokens": tokens.completion,
        },
    }


def _messages_stream(whole: Json) -> Iterator[Json]:
    usage = whole["usage"]
    opening = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": whole | opening}
    for index, block in enumerate(whole["content"]):
        if (kind := block["type"]) == "tool_use":
            empty: Json = {"input": {}}
            pieces = _halves(_encode_arguments(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in pieces]
        else:
            empty = {key: "" for key in block if key != "type"}
            deltas = [{"type": f"{kind}_delta", kind: half} for half in _halves(block[kind])]
        if kind == "thinking":
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": whole["stop_reason"], "stop_sequence": None},
        "usage": {"output_tokens": usage["output_tokens"]},
    }
    yield {"type": "message_stop"}


def _responses_body(reply: ReplyContent) -> Json:
    tokens = reply.tokens
    output: list[Json] = []
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        thought = {"summary": summary, "encrypted_content": _new_id("encrypted")}
        output.append({"type": "reasoning", "id": _new_id("rs"), **thought})
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        output.append(
            {"type": "message", "id": _new_id("msg"), "role": "assistant", "content": content}
        )
    for call in reply.calls:
        named = {
            "id": _new_id("fc"),
            "call_id": _new_id("call"),
            "name": call.name,
            **(call.extra or {}),
        }
        output.append(
            {"type": "function_call", **named, "arguments": _encode_arguments(call.arguments)}
        )
    return {
        "id": _new_id("resp"),
        "object": "response",
        "created_at": 0,
        "model": reply.model,
        "status": "incomplete" if reply.cut_off else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if reply.cut_off else None,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "output": [item | {"status": "completed"} for item in output],
        "usage": {
            "input_tokens": tokens.prompt,
            "input_tokens_details": {
                "cached_tokens": tokens.cached,
                "cache_write_tokens": tokens.cache_write,
            },
            "output_tokens": tokens.completion,
            "output_tokens_details": {"reasoning_tokens": tokens.reasoning},
            "total_tokens": tokens.prompt + tokens.completion,
        },
    }


def _responses_stream(whole: Json) -> Iterator[Json]:
    opening: Json = {
        "status": "in_progress",
        "incomplete_details": None,
        "output": [],
        "usage": None,
    }
    events = [{"type": f"response.{name}", "response": whole | opening} for name in _OPENING_EVENTS]
    for index, item in enumerate(whole["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        events += (
            {"type": f"response.{name}", **place, **fields} for name, fields in _item_events(item)
        )
    events.append({"type": f"response.{whole['status']}", "response": whole})
    return (event | {"sequence_number": number} for number, event in enumerate(events))


def _item_events(item: Json) -> Iterator[tuple[str, Json]]:
    """Yield the name and the fields of each event that streams one item of a response."""
    field = {"function_call": "arguments", "message": "content"}.get(item["type"], "summary")
    empty = {field: "" if field == "arguments" else [], "status": "in_progress"}
    yield "output_item.added", {"item": item | empty}
    if field == "arguments":
        for half in _halves(item[field]):
            yield "function_call_arguments.delta", {"delta": half}
        yield "function_call_arguments.done", {field: item[field]}
    else:
        (part,), place = item[field], {f"{field}_index": 0}
        part_name, text_name = _PART_EVENTS[field]
        text_place: Json = {**place, "logprobs": []} if field == "content" else place
        yield f"{part_name}.added", {**place, "part": part | {"text": ""}}
        for half in _halves(part["text"]):
            yield f"{text_name}.delta", {**text_place, "delta": half}
        yield f"{text_name}.done", {**text_place, "text": part["text"]}
        yield f"{part_name}.done", {**place, "part": part}
    yield "output_item.done", {"item": item}


def _gemini_body(reply: ReplyContent) -> Json:
    tokens = reply.tokens
    parts: list[Json] = [{"text": reply.reasoning, "thought": True}] if reply.reasoning else []
    parts += [{"text": reply.text}] if reply.text else []
    parts += [{"functionCall": {"name": call.name, "args": call.arguments}} for call in reply.calls]
    finish = "MAX_TOKENS" if reply.cut_off else "STOP"
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": finish}],
        "modelVersion": reply.model,
        "usageMetadata": {
            "promptTokenCount": tokens.prompt,
            "cachedContentTokenCount": tokens.cached,
            "candidatesTokenCount": tokens.completion - tokens.reasoning,
            "thoughtsTokenCount": tokens.reasoning,
            "totalTokenCount": tokens.prompt + tokens.completion,
        },
    }


def _gemini_stream(whole: Json) -> Iterator[Json]:
    (candidate,) = whole["candidates"]
    parts = candidate["content"]["parts"]
    so_far = {"promptTokenCount": whole["usageMetadata"]["promptTokenCount"]}
    for part in parts[:-1]:
        content = {"role": "model", "parts": [part]}
        yield whole | {"candidates": [{"content": content}], "usageMetadata": so_far}
    yield whole | {"candidates": [candidate | {"content": {"role": "model", "parts": parts[-1:]}}]}


ENCODERS = {
    "chat": Encoder(_chat_body, _chat_stream),
    "messages": Encoder(_messages_body, _messages_stream),
    "responses": Encoder(_responses_body, _responses_stream),
    "gemini": Encoder(_gemini_body, _gemini_stream),
}
