"""Follows the `@PATH` imports in the user's own instruction files, for `personal = true`."""

import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bakeoff.agents.vendors.personal import Imports, Warn, is_private
from bakeoff.core.files import MAX_CONTEXT_BYTES, read_bytes

_CODE = r"^[ \t]*(?P<fence>```|~~~)[\s\S]*?(?:^[ \t]*(?P=fence)|\Z)|`[^`\n]*`"
_CODE_OR_IMPORT = re.compile(rf"{_CODE}|(?<![^\s\ufeff])@(?P<path>(?:\\ |[^\s#])+)", re.MULTILINE)
_SECRET_NAME = re.compile(r"(.*[._ -])?(creds|credentials?|secrets?|tokens?|keys?|passwords?)")


def with_imports(imports: Imports, start: list[Path], warn: Warn) -> Iterator[tuple[Path, bytes]]:
    """Yield the files of `start`, and those that they import and that are safe to copy.

    An import by a full path is made relative, because a trial has another home.
    """
    files = list(start)
    left_out: dict[str, None] = {}

    def follow(source: Path, match: re.Match[str]) -> str:
        """Queue the file that one import names, and return the text to put in its place."""
        written = (match["path"] or "").replace("\\ ", " ")
        named = os.path.expanduser(written) if imports.expands_home else written
        target = Path(os.path.normpath(source.parent / named))
        if not os.path.isfile(target):  # code, or a mention such as @someone
            beside_link = Path(os.path.realpath(source)).parent / named
            if os.path.isfile(beside_link):
                left_out[str(beside_link)] = None
            return match[0]
        if not _is_instruction_file(target, imports.folder):
            left_out[str(target)] = None
            return match[0]
        if target not in files:
            files.append(target)
        relative = os.path.relpath(target, source.parent)
        if os.path.normpath(written) == relative:
            return match[0]
        return "@./" + relative.replace(" ", "\\ ")

    for path in files:  # `follow` adds to the list
        text = read_bytes(path, MAX_CONTEXT_BYTES, "instructions").decode(errors="surrogateescape")
        text = _CODE_OR_IMPORT.sub(partial(follow, path), text)
        yield path, text.encode(errors="surrogateescape")
    if left_out:
        warn(
            f"personal leaves out these imports: {', '.join(left_out)}; it copies only Markdown "
            f"files in {imports.folder} that are not hidden or named like credentials"
        )


def _is_instruction_file(path: Path, folder: Path) -> bool:
    """Return whether a file is Markdown in the folder, with no name that suggests a secret."""
    if not path.is_relative_to(folder):
        return False
    real, parts = Path(os.path.realpath(path)), path.relative_to(folder).parts
    names = (*parts[:-1], path.stem, real.stem)
    return (
        all(file.suffix.lower() in (".md", ".markdown") for file in (path, real))
        and not is_private(path)
        and not any(name.startswith(".") or _SECRET_NAME.fullmatch(name.lower()) for name in names)
    )
