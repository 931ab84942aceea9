"""Looks for a task's solution in the files that the agent can read."""

import os
import re
from collections.abc import Iterator, Set
from itertools import chain
from pathlib import Path, PurePath

from bakeoff.core.candidate import Candidate, Entry
from bakeoff.core.files import MB
from bakeoff.core.task import Task
from bakeoff.storage import Store, matches
from bakeoff.storage.globs import expand

_MIN_LEAK_BYTES = 30
"""Added text that is shorter than this could appear in another file by chance."""
_CREDITS = ("**/AUTHORS*", "**/CONTRIBUTORS*", "**/LICEN[CS]E*", "**/NOTICE*")
"""Files to skip: installing a project copies them, and they are no part of a solution."""
_MAX_IDIOM_LINES = 8
"""A match of more lines than this is a leak, even if they are in another function."""
_IMPORT = re.compile(rb"(import|from \S+ import|use|using|require|#include)\b.*|.* = require\(.*")


def leaks(store: Store, task: Task, reference: Candidate) -> Iterator[str]:
    """Yield a message for each file that has all the lines that the solution adds to a file.

    A few lines that other code uses for its own purpose, such as a guard, are no leak.
    """
    base = store.tree(task.base)
    added: dict[str, set[bytes]] = {}
    for path, entry in reference.changed.items():
        lines = _lines(store, entry) - _lines(store, base.get(path))
        if sum(map(len, lines)) >= _MIN_LEAK_BYTES and not matches(path, _CREDITS):
            added[path] = lines
    # Code that the solution moves from one file to another is no leak.
    shown = {path: base[path] for path in sorted(base.keys() - set(reference.paths))}
    places = ((f"the workspace's {path}", _read(store, entry)) for path, entry in shown.items())
    names = {path.rpartition("/")[2] for path in added}
    for place, data in chain(places, _shared(task, names)):
        for path, lines in added.items():
            if not all(line in data for line in lines):
                continue
            is_edit_of_like_file = path in base and _suffix(place) == _suffix(path)
            solved = _read(store, reference.changed[path])
            if not (is_edit_of_like_file and _is_idiom(lines, solved, data)):
                yield f"{place} holds the solution's {path}"


def _suffix(path: str) -> str:
    return PurePath(path).suffix


def _is_idiom(added: Set[bytes], solved: bytes, other: bytes) -> bool:
    """Return whether the file `other` has the lines added to `solved` as part of different code.

    A copy of the solution would also have the lines that open the blocks around them, such as the
    function's signature.
    """
    code = {line for line in added if re.search(rb"\w", line) and not _IMPORT.fullmatch(line)}
    there = {line.strip() for line in other.splitlines()}
    if len(code) > _MAX_IDIOM_LINES or not code <= there:
        return False
    return not code or not _enclosing_lines(solved, code) <= there


def _enclosing_lines(text: bytes, lines: Set[bytes]) -> set[bytes]:
    """Return the lines that open the blocks, by indentation, that contain these lines."""
    enclosing: set[bytes] = set()
    blocks: list[tuple[int, bytes]] = []
    for raw in text.splitlines():
        # A bracket that starts a line continues the signature above it.
        if not (line := raw.strip()) or line.startswith((b")", b"{")):
            continue
        indent = len(raw) - len(raw.lstrip())
        blocks = [block for block in blocks if block[0] < indent]
        if line in lines:
            enclosing.update(opening for _, opening in blocks)
        blocks.append((indent, line))
    return enclosing


def _read(store: Store, entry: Entry | None) -> bytes:
    return store.get(entry.sha256) if entry and entry.type == "file" and entry.size <= MB else b""


def _lines(store: Store, entry: Entry | None) -> set[bytes]:
    return {line.strip() for line in _read(store, entry).splitlines()}


def _shared(task: Task, names: set[str]) -> Iterator[tuple[str, bytes]]:
    """Yield a description and the contents of each shared file that has one of these names.

    Shared folders are too large to read whole. A file that is itself shared is always read.
    """
    root = Path(task.environment.share_root or "")
    for pattern in task.environment.share:
        for match in expand(root, pattern):
            top = root / match
            inside = (
                Path(folder, name) for folder, _, files in os.walk(top) for name in names & {*files}
            )
            for path in (top, *inside):
                if path.is_file() and path.stat().st_size <= MB and os.access(path, os.R_OK):
                    yield f"the shared {path}", path.read_bytes()
