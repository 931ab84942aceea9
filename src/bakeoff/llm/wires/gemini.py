"""Google's generateContent format, which Gemini CLI uses."""

import json
import re
from collections.abc import Iterator

from bakeoff.core.usage import UNKNOWN_USAGE, Usage
from bakeoff.llm.payloads import (
    Json,
    as_dict,
    as_dicts,
    as_list,
    as_str,
    drop_nulls,
    extract_text,
    first_dict,
    read_count,
)
from bakeoff.llm.wires.base import StreamAssembler, ToolResult, Wire
from bakeoff.llm.wires.reply import ParsedReply, build_tool_calls

THINKING_BUDGETS = {"minimal": 512, "low": 1024, "medium": 8192, "high": 24_576}
"""The thinking tokens that stand for each reasoning level in Gemini 2.5, which has no levels."""
FILTERED = re.compile(r"(IMAGE_)?(SAFETY|RECITATION|PROHIBITED_CONTENT)|BLOCKLIST|SPII|MODEL_ARMOR")
"""The reasons for which Google's filters end a reply."""
_CLIENT_TOOLS = ("functionDeclarations", "function_declarations", "computerUse", "computer_use")
"""The tools that the client runs. Google takes each field's name in either spelling."""
_HOLDS_PARTS = (
    "contents",
    "systemInstruction",
    "system_instruction",
    "parts",
    "functionResponse",
    "function_response",
)


class _GeminiAssembler(StreamAssembler):
    def __init__(self, wire: Wire) -> None:
        super().__init__(wire)
        self._parts: list[Json] = []
        self._feedback: Json = {}

    def _add_content(self, event: Json) -> str:
        self._stop_reason = _read_stop_reason(event) or self._stop_reason
        self._feedback |= as_dict(event.get("promptFeedback"))
        parts = _read_parts(event)
        self._parts += parts
        return _join_text(parts, thoughts=False)

    def body(self) -> Json:
        candidate = {"content": {"parts": self._parts}, "finishReason": self._stop_reason}
        return {
            "candidates": [candidate],
            "promptFeedback": self._feedback,
            "usageMetadata": self._usage,
        }


class GeminiWire(Wire):
    """The generateContent format: `POST /models/NAME:generateContent`."""

    path_pattern = (
        r"/models/(?P<model>\w[\w.-]*):((streamG|g)enerateContent|(?P<count>countTokens))"
    )
    relayed_query = (("alt", "sse"),)
    model_list_query = (("pageSize", "1000"),)
    messages_field = "contents"
    reasoning_fields = ("generationConfig",)
    # Gemini CLI retries when a stream ends early, but not when the connection drops.
    disconnect_on_stream_error = False
    assembler_class = _GeminiAssembler

    def asks_for(self, request: Json, level: str) -> bool:
        thinking = as_dict(as_dict(request.get("generationConfig")).get("thinkingConfig"))
        has_budget = thinking.get("thinkingBudget", -1) == THINKING_BUDGETS.get(level)
        return has_budget or super().asks_for(request, level)

    def url(self, base_url: str, path: str) -> str:
        # The endpoint may be Google's OpenAI-compatible one, which is under the native API's URL.
        base, mark, query = base_url.partition("?")
        return super().url(base.rstrip("/").removesuffix("/openai") + mark + query, path)

    def headers(self, key: str | None) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def parse_reply(self, body: Json) -> ParsedReply:
        parts, stop_reason = _read_parts(body), _read_stop_reason(body)
        calls = [call for part in parts if (call := as_dict(part.get("functionCall")))]
        return ParsedReply(
            text=_join_text(parts, thoughts=False),
            reasoning=_join_text(parts, thoughts=True),
            calls=build_tool_calls(
                (call.get("id"), call.get("name"), call.get("args")) for call in calls
            ),
            stop_reason=stop_reason,
            cut_off=stop_reason == "MAX_TOKENS",
            is_valid=bool(parts or stop_reason),
            refusal=stop_reason if FILTERED.fullmatch(stop_reason) else _read_block_reason(body),
        )

    def find_usage(self, body: Json) -> Json:
        response = as_dict(body.get("response")) or body
        return drop_nulls(as_dict(response.get("usageMetadata"))) | super().find_usage(response)

    def count_tokens(self, fields: Json) -> Usage:
        if (prompt := read_count(fields, "promptTokenCount")) is None:
            return UNKNOWN_USAGE
        # Google omits a count that is zero.
        tools, cached, output, thoughts = (
            read_count(fields, f"{name}TokenCount") or 0
            for name in ("toolUsePrompt", "cachedContent", "candidates", "thoughts")
        )
        return Usage(prompt + tools, cached, 0, output + thoughts, thoughts)

    def find_hosted_tools(self, request: Json) -> Iterator[str]:
        for tool in as_dicts(as_list(request.get("tools"))):
            # Each kind of tool is a field, which holds its settings.
            kinds = (name for name, value in tool.items() if not isinstance(value, str | None))
            yield from (kind for kind in kinds if kind not in _CLIENT_TOOLS)
        nodes = [request]
        while nodes:
            for name, value in nodes.pop().items():
                if name in ("fileData", "file_data") and (file := as_dict(value)):
                    yield f"a download of {file.get('fileUri') or file.get('file_uri')}"
                elif name in _HOLDS_PARTS:
                    nodes += as_dicts(as_list(value))

    def is_opening_event(self, event: Json) -> bool:
        return not _read_parts(event)

    def error_body(self, status: int, message: str) -> Json:
        usual = "INVALID_ARGUMENT" if status < 500 else "INTERNAL"
        name = {401: "UNAUTHENTICATED", 404: "NOT_FOUND"}.get(status, usual)
        return {"error": {"code": status, "message": message, "status": name}}

    def read_model_names(self, body: Json) -> list[str]:
        names = [as_str(model.get("name")) for model in as_dicts(body.get("models"))]
        return names or super().read_model_names(body)

    def _read_tool_results(self, message: Json) -> Iterator[ToolResult]:
        for part in as_dicts(message.get("parts")):
            result = as_dict(part.get("functionResponse"))
            name, response = as_str(result.get("name")), result.get("response")
            if name and isinstance(response, dict):
                text = extract_text(response.get("output") or json.dumps(response))
                yield ToolResult(text, as_str(result.get("id")) or None, name)


def _read_parts(body: Json) -> list[Json]:
    return as_dicts(as_dict(first_dict(body.get("candidates")).get("content")).get("parts"))


def _read_stop_reason(body: Json) -> str:
    """Return why the reply ended or why the prompt was blocked, or "" if neither happened."""
    finish_reason = first_dict(body.get("candidates")).get("finishReason")
    return str(finish_reason or _read_block_reason(body))


def _read_block_reason(body: Json) -> str:
    return as_str(as_dict(body.get("promptFeedback")).get("blockReason"))


def _join_text(parts: list[Json], *, thoughts: bool) -> str:
    """Join the text of the parts that are thoughts, or of those that are not."""
    return "".join(
        as_str(part.get("text")) for part in parts if bool(part.get("thought")) == thoughts
    )
