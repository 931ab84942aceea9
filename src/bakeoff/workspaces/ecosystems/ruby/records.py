"""Reads the records that the hooks for RSpec and minitest write."""

from base64 import b64decode
from collections.abc import Iterator
from pathlib import Path

from bakeoff.core.text import printable


def read_records(data: bytes, workspace: Path) -> Iterator[list[str]]:
    """Yield the fields of each complete line, with paths made relative to the workspace."""
    for line in data.split(b"\n")[:-1]:
        fields = (b64decode(field).decode(errors="replace") for field in line.split(b","))
        yield [printable(field).replace(f"{workspace}/", "") for field in fields]
