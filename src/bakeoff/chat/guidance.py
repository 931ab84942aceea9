"""Reads the project's instructions for agents, which join a chat's system prompt."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from bakeoff.agents.builtin import render_prompt
from bakeoff.core.errors import UsageError
from bakeoff.core.files import MAX_INSTRUCTION_BYTES, read_text

_CLAUDE_FILES = ("CLAUDE.md", ".claude/CLAUDE.md")
_CODE = re.compile(r"^ *(`{3,}|~{3,}).*?(?:^ *\1|\Z)|`[^`\n]*`", re.MULTILINE | re.DOTALL)
_IMPORT = re.compile(r"(?<![^\s(])@((?:\\ |[^\s\0])+)")
_MAX_IMPORT_DEPTH = 5


def read_guidance(root: Path, folder: Path, warn: Callable[[str], None]) -> list[str]:
    """Return the text of each folder's AGENTS.md, or else its CLAUDE.md, from `root` to `folder`.

    A CLAUDE.md is followed by the files that it names as `@path`. No file is read twice, and none
    outside `root`.
    """
    seen: set[Path] = set()

    def is_readable(path: Path) -> bool:
        return os.path.isfile(path) and path.resolve().is_relative_to(root)

    def read(path: Path, depth: int) -> Iterator[str]:
        if not is_readable(path) or path.resolve() in seen:
            return
        seen.add(path.resolve())
        try:
            text = read_text(path, MAX_INSTRUCTION_BYTES, "guidance")
        except UsageError as error:
            warn(error.message)
            return
        if text.strip():
            yield render_prompt("guidance", name=os.path.relpath(path, root), text=text)
        for name in _IMPORT.findall(_CODE.sub(" ", text)) if depth else ():
            yield from read(path.parent / name.replace("\\ ", " ").rstrip(".,;:!?)"), depth - 1)

    texts: list[str] = []
    for place in reversed([folder, *folder.parents]):
        if place.is_relative_to(root):
            own = list(read(place / "AGENTS.md", 0))
            texts += own or (
                text for name in _CLAUDE_FILES for text in read(place / name, _MAX_IMPORT_DEPTH)
            )
    return texts
