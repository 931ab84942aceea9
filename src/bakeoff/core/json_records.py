"""Reads a data set: JSON Lines, a JSON array, or a JSON object of records by id."""

import gzip
import json
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from bakeoff.core.errors import UsageError
from bakeoff.core.files import MB, decode_text

MAX_DATA_SET_BYTES = 2048 * MB


def read_maybe_gzipped(file: Path, limit: int, hint: str) -> str:
    """Return a file's text. Raise `UsageError` with `hint` if it cannot be read."""
    chunks: list[bytes] = []
    try:
        with file.open("rb") as raw:
            if raw.peek(4).startswith(b"PAR1"):
                raise UsageError(f"{file} is a Parquet file", "convert it to JSON Lines")
            source = gzip.open(raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw  # noqa: SIM115
            while len(chunks) * MB <= limit and (chunk := source.read(MB)):
                chunks.append(chunk)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"{file}: cannot read it: {reason}", hint) from None
    if sum(map(len, chunks)) > limit:
        raise UsageError(f"{file} is over the limit of {limit // MB} MB", "split it")
    return decode_text(b"".join(chunks), file)


def read_records(file: Path, id_key: str, hint: str) -> Iterator[tuple[str, dict[str, Any] | None]]:
    """Yield each location, such as "line 3", and its record, or None if that is no JSON object.

    In an object of records by id, a record that lacks `id_key` gets its key as the id.
    """
    text = read_maybe_gzipped(file, MAX_DATA_SET_BYTES, hint)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith(("[", "{\n")):
            raise UsageError(f"{file}: not valid JSON: {error}", hint) from None
        yield from _read_lines(text)
        return
    if isinstance(document, dict) and any(isinstance(value, str) for value in document.values()):
        document = [document]  # JSON Lines with a single line
    if isinstance(document, dict):
        for key, value in document.items():
            yield f'key "{key}"', {id_key: key, **value} if isinstance(value, dict) else None
    else:
        for number, value in enumerate(document if isinstance(document, list) else [document], 1):
            yield f"record {number}", value if isinstance(value, dict) else None


def _read_lines(text: str) -> Iterator[tuple[str, dict[str, Any] | None]]:
    for number, line in enumerate(text.split("\n"), 1):
        # Files that were joined with `cat` may each start with a byte order mark.
        if line := line.strip().removeprefix("\ufeff"):
            value = None
            with suppress(ValueError, RecursionError):
                value = json.loads(line)
            yield f"line {number}", value if isinstance(value, dict) else None
