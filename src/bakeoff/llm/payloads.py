"""JSON helpers for request and reply bodies.

A server may send JSON of any shape, so the readers here return an empty value instead of raising.
"""

import json
from typing import Any, TypeAlias

Json: TypeAlias = dict[str, Any]

_NUMBER_LIMIT = 10**12
_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
"""Made once, because `json.loads` would make one for every event of a stream."""


def _build_unique(pairs: list[tuple[str, Any]]) -> Json:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return fields


_UNIQUE_DECODER = json.JSONDecoder(
    strict=False, parse_constant=lambda _: None, object_pairs_hook=_build_unique
)


def parse(data: bytes | str, *, unique_keys: bool = False) -> Any:
    """Return the JSON value in `data`, or None if it is not JSON or breaks `unique_keys`."""
    text = data if isinstance(data, str) else data.decode(errors="replace").removeprefix("\ufeff")
    try:
        return (_UNIQUE_DECODER if unique_keys else _DECODER).decode(text)
    except (ValueError, RecursionError):
        return None


def dump(value: object) -> bytes:
    """Encode a value as compact JSON. Lone surrogates, which some servers reject, become "?"."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def as_dict(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_dicts(value: object) -> list[Json]:
    """Return the dicts in a list, or an empty list if `value` is not a list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_list(value: object) -> list[object]:
    """Return a field's values as a list. Some servers also accept a single value."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def first_dict(value: object) -> Json:
    """Return the first dict in a list, or an empty dict."""
    return next(iter(as_dicts(value)), {})


def as_str(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_amount(value: object) -> float | None:
    """Return `value` if it is a plausible token count or cost, and otherwise None."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return value if 0 <= value < _NUMBER_LIMIT else None


def read_count(fields: Json, *names: str) -> int | None:
    """Return the first of the named fields that holds a count, as a number or a string."""
    for name in names:
        value = fields.get(name)
        if isinstance(value, str) and value.isdecimal() and len(value) < 13:
            return int(value)
        if (number := as_amount(value)) is not None:
            return int(number)
    return None


def append_text(fields: Json, name: str, piece: str) -> None:
    """Append a streamed piece to a text field."""
    # With the only reference in a local variable, CPython extends the text without copying it.
    text = as_str(fields.pop(name, ""))
    text += piece
    fields[name] = text


def drop_nulls(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def extract_text(content: object) -> str:
    """Return the text of a string, a content part or a list of parts, skipping images."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(extract_text, content)))
    if isinstance(content, dict):
        return extract_text(content.get("text"))
    return as_str(content)
