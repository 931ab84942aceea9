"""Reading what a server sent, which may have any shape, and writing what it is sent."""

import json
from typing import Any, TypeAlias

Json: TypeAlias = dict[str, Any]


def parse(data: bytes | str) -> Any:
    """The JSON value, or None."""
    text = data if isinstance(data, str) else data.decode("utf-8-sig", "replace")
    try:
        return json.loads(text, strict=False, parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        return None


def dump(value: object) -> bytes:
    """JSON with no lone surrogate, which some servers cannot take."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def table(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def tables(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def present(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


class Events:
    """Cuts a stream of server-sent events, fed in any pieces, into each event's data."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes]:
        ended, newline, begun = chunk.rpartition(b"\n")
        found = []
        if newline:
            for line in (bytes(self._line) + ended).split(b"\n"):
                if line.startswith(b"data:"):
                    self._data.append(line[5:].strip())
                elif self._data and not line.strip():
                    found.append(b"\n".join(self._data))
                    self._data = []
            self._line.clear()
        self._line += begun
        return found

    def close(self) -> list[bytes]:
        """The last event, if no blank line followed it."""
        return self.feed(b"\n\n")


def is_stream(start: bytes) -> bool | None:
    """Whether a body is a stream, which its Content-Type does not always say. None: too early."""
    first = start.lstrip(b"\xef\xbb\xbf \t\r\n")[:1]
    return first in b"deir:" if first else None  # data, event, id, retry or a comment
