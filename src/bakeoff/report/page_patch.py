"""Prepare a patch for the race's page: shortened to fit, with its syntax colours.

templates/diff.js draws it. Every file keeps its name and its counts, however much is cut.
"""

import codecs
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from bakeoff.report.patches import patch_size

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_PATCH_CHARACTERS = 1_500_000
_FILE_CHARACTERS = 250_000
_COLOURED_CHARACTERS = 120_000
_COLOURED_LINE = 1000
"""A file with a longer line gets no colours, because lexers can take very long on one."""
_HUNK = re.compile(r"@@ -(\d+)(,0)?")
_CLASSES = {
    "Token.Keyword": "k",
    "Token.Operator.Word": "k",
    "Token.Comment.Preproc": "k",
    "Token.Comment": "c",
    "Token.Literal.String": "s",
    "Token.Literal.Number": "n",
    "Token.Name.Builtin": "n",
    "Token.Name.Attribute": "n",
    "Token.Name.Function": "f",
    "Token.Name.Class": "f",
    "Token.Name.Decorator": "f",
    "Token.Name.Tag": "f",
    "Token.Generic.Heading": "f",
    "Token.Generic.Subheading": "f",
}


def changed_paths(patch: str) -> list[str]:
    return [_path(section) for section in _sections(patch)]


def page_patch(
    patch: str, generated: Collection[str], originals: Mapping[str, str]
) -> dict[str, Any]:
    """Return the arguments of `parsePatch` in diff.js. Large files are the first to be cut."""
    sections = _sections(patch)
    extras: list[dict[str, Any]] = [{} for _ in sections]
    room = _PATCH_CHARACTERS
    colour_room = original_room = _COLOURED_CHARACTERS
    for index in sorted(range(len(sections)), key=lambda index: len(sections[index])):
        section, extra = sections[index], extras[index]
        path, size = _path(section), patch_size(section)
        extra.update(added=size.added, removed=size.removed, generated=path in generated)
        head, marker, body = section.partition("\n@@")
        if not marker:
            sections[index] = "".join(section.partition("\nGIT binary patch\n")[:2])
            continue
        limit = max(0, min(room, _FILE_CHARACTERS))
        if len(body) > limit:
            kept = (marker + body[:limit]).rpartition("\n")[0]
            section = sections[index] = f"{head}{kept}\n"
            extra["cut"] = True
        room -= len(section)
        if len(section) <= colour_room and path not in generated:
            original = originals.get(path, "")
            if len(original) > original_room:
                original = ""
            extra["colours"] = _colours(path, section, original)
            colour_room -= len(section)
            original_room -= len(original)
    return {"patch": "".join(sections), "extras": extras}


def _sections(patch: str) -> list[str]:
    return [section for section in re.split(r"(?m)^(?=diff --git )", patch) if section]


def _path(section: str) -> str:
    """Return the path in a section's `diff --git` line, which git may have quoted."""
    both = section.partition("\n")[0].removeprefix("diff --git ")
    last = both[len(both) // 2 + 1 :]
    if not last.startswith('"'):
        return last[2:]
    unescaped = codecs.decode(last[3:-1].encode(), "unicode_escape")
    return os.fsdecode(unescaped.encode("latin-1"))


@lru_cache(maxsize=256)  # `auto` writes the page twice
def _colours(path: str, section: str, original: str) -> dict[int, list[int | str]]:
    """Return the colours of a file's lines, by their index in its section of the patch."""
    lines = section.split("\n")
    lexer = _lexer(PurePosixPath(path).name)
    if not lexer or max(map(len, [*lines, *original.split("\n")])) > _COLOURED_LINE:
        return {}
    colours: dict[int, list[int | str]] = {}
    for sign in "-+":
        for passage in _passages(lines, sign, original):
            if any(index and lines[index].startswith(sign) for index, _ in passage):
                pieces = _pieces(lexer, [text.replace("\r", " ") for _, text in passage])
                by_index = zip((index for index, _ in passage), pieces, strict=False)
                colours.update((index, line) for index, line in by_index if index)
    return colours


def _passages(lines: Sequence[str], sign: str, original: str) -> list[list[tuple[int, str]]]:
    """Return the old ("-") or new ("+") text to lex, as (index in the patch, line) pairs.

    A hunk can begin inside a string or a comment, so the lines before it are filled in from the
    original, with index 0. Without the original, each hunk is a passage of its own.
    """
    original_lines, position = original.split("\n"), 0
    passages: list[list[tuple[int, str]]] = []
    for index, line in enumerate(lines):
        if hunk := _HUNK.match(line):
            if not (passages and original):
                passages.append([])
            start = int(hunk[1]) - (0 if hunk[2] else 1)
            passages[-1] += [(0, text) for text in original_lines[position:start]]
            position = start
        elif passages:
            position += line.startswith(("-", " "))
            if line.startswith((sign, " ")):
                passages[-1].append((index, line[1:]))
    return passages


def _pieces(lexer: "Lexer", code: Sequence[str]) -> Iterator[list[int | str]]:
    """Yield for each line its pieces' lengths in UTF-16 units, each followed by its class."""
    pieces: list[Any] = []
    for token, text in lexer.get_tokens("\n".join(code) + "\n"):
        name = _class_of(str(token))
        for number, part in enumerate(text.split("\n")):
            if number:
                yield pieces
                pieces = []
            length = len(part.encode("utf-16-le")) // 2
            if pieces and pieces[-1] == name:
                pieces[-2] += length
            elif length:
                pieces += [length, name]


@lru_cache
def _class_of(token: str) -> str:
    return next((name for prefix, name in _CLASSES.items() if token.startswith(prefix)), "")


@lru_cache
def _lexer(name: str) -> "Lexer | None":
    from pygments.lexers import find_lexer_class_for_filename

    lexer_class = find_lexer_class_for_filename(name) if _may_be_code(name) else None
    return lexer_class(stripnl=False) if lexer_class else None


def _may_be_code(name: str) -> bool:
    """Return False for plain text, to avoid Pygments' slow first look-up of a lexer."""
    suffix = PurePosixPath(name).suffix
    return suffix not in ("", ".txt") or name.endswith("file")
