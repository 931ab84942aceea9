"""Read an HTTP response as one body or as a stream of server-sent events (SSE).

Events are kept as raw bytes, so that the gateway can relay them unchanged.
"""

import re
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING

from bakeoff.core.files import MAX_REPLY_BYTES, MB
from bakeoff.llm.errors import CallError
from bakeoff.llm.payloads import Json, as_dict, parse

if TYPE_CHECKING:
    from aiohttp import ClientResponse

DONE = "[DONE]"
"""The data of the event with which OpenAI-compatible servers end a stream."""

_BOM = b"\xef\xbb\xbf"
_EVENT_END = re.compile(rb"\n\r?\n|\r\r")
_STREAM_START = re.compile(rb"(\xef\xbb\xbf)?\s*[deir:]")  # data, event, id, retry or a comment
_FRAME_BYTES = 400
"""The framing of each event, which is not counted: with it, 100,000 tokens would be too large."""
_LEAST_EVENT_BYTES = 128
"""The least that an event counts toward the size limit, so that an endless stream is stopped."""


async def read_response(
    response: "ClientResponse", on_keep_alive: Callable[[], None]
) -> bytes | AsyncIterator[bytes]:
    """Return the whole body or, for a stream, an iterator over its raw events.

    The first bytes decide which it is, because some servers send the wrong Content-Type.
    `on_keep_alive` is called for the white space that some servers send before a body.
    """
    _check_size(response.content_length or 0)
    chunks, body = response.content.iter_any(), bytearray()
    async for chunk in chunks:
        body += chunk
        if response.status == 200 and _STREAM_START.match(body, 0, 256):
            return _split_events(body, chunks)
        _check_size(len(body))
        if chunk.isspace():
            on_keep_alive()
    return bytes(body)


def parse_event(raw: bytes) -> Json:
    """Return the JSON object in a raw event, or {}. `[DONE]` becomes an event of that type."""
    if raw.startswith(b"data: {") and raw.find(b"\n") == len(raw) - 2 and b"\r" not in raw:
        return as_dict(parse(raw[6:-2]))  # most events are one line
    lines = raw.removeprefix(_BOM).splitlines()
    data = b"\n".join(line[5:].strip() for line in lines if line.startswith(b"data:"))
    return {"type": DONE} if data == DONE.encode() else as_dict(parse(data))


async def _split_events(buffer: bytearray, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Yield each event with its closing blank line, wherever the network chunks were cut."""
    searched = size = 0
    while True:
        while match := _EVENT_END.search(buffer, searched):
            end, searched = match.end(), 0
            size += max(end - _FRAME_BYTES, _LEAST_EVENT_BYTES)
            _check_size(size)
            yield bytes(buffer[:end])
            del buffer[:end]
        _check_size(size + len(buffer))
        searched = max(len(buffer) - 2, 0)
        if not (chunk := await anext(rest, b"")):
            break
        buffer += chunk
    if buffer:
        yield bytes(buffer)


def _check_size(size: int) -> None:
    if size > MAX_REPLY_BYTES:
        limit = f"the limit is {MAX_REPLY_BYTES // MB} MB"
        raise CallError("unusable", f"the model's reply is {size:,} bytes or more; {limit}")
