"""Reads a file in any language as lines, with its code, strings and comments told apart."""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from bakeoff.core.candidate import Entry
from bakeoff.core.files import MB
from bakeoff.storage import Store

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_CODE_FILE = re.compile(
    r"\.(pyi?|[cm]?[jt]sx?|go|rs|java|kt|scala|groovy|rb|rake|[ch](pp)?|cc|hh|cs|php|swift)$"
)
_QUOTED = re.compile(r"""[A-Za-z]{0,2}#*("{3}|'{3}|["'`/])(.*)\1#*[a-z]{0,3}""", re.DOTALL)
_PYTHON_DEFINITION = re.compile(r"(?<=\n\n)(?=def |class |@)")
_CLOSING = re.compile(r"[)\]}]|end\b|where\b|\{$")


@dataclass(eq=False)
class Line:
    """One line of a file."""

    text: str
    code: str = ""
    """The line without its comments, and with `""` in place of each string."""
    strings: list[str] = field(default_factory=list)
    """The strings that start on this line, without their quotes."""
    comment: str = ""
    parent: "Line | None" = None
    """The nearest line of code above that is indented less."""
    is_new: bool = False

    @property
    def indent(self) -> int:
        return len(self.text.expandtabs()) - len(self.text.expandtabs().lstrip())

    @property
    def names(self) -> list[str]:
        return re.findall(r"(?<!\w)[^\W\d]\w*", self.code)

    def ancestors(self) -> Iterator["Line"]:
        line = self.parent
        while line:
            yield line
            line = line.parent


@dataclass(frozen=True)
class ChangedFile:
    """A file's lines before and after a change. `is_new` marks those that the other lacks."""

    path: str
    before: Sequence[Line]
    after: Sequence[Line]

    @property
    def added(self) -> list[Line]:
        return [line for line in self.after if line.is_new]

    @property
    def removed(self) -> list[Line]:
        return [line for line in self.before if line.is_new]


def is_code(path: str) -> bool:
    return bool(_CODE_FILE.search(path))


def text_of(store: Store, entry: Entry | None) -> str:
    """Return a file's text, or "" if it is missing, binary or very large."""
    if not (entry and entry.type == "file" and entry.size <= MB):
        return ""
    data = store.get(entry.sha256)
    return "" if b"\0" in data else re.sub(r"\r\n?", "\n", data.decode("utf-8-sig", "replace"))


def compare(path: str, old: str, new: str) -> ChangedFile:
    """Read two versions of a file. A line whose spacing or quotes alone differ is not new."""
    before, after = read_lines(path, old), read_lines(path, new)
    old_keys, new_keys = [
        [re.sub(r"[\s'\"]|[;,]$", "", line.text) for line in side] for side in (before, after)
    ]
    matcher = difflib.SequenceMatcher(None, old_keys, new_keys)
    for kind, start, end, new_start, new_end in matcher.get_opcodes():
        if kind != "equal":
            for line in (*before[start:end], *after[new_start:new_end]):
                line.is_new = True
    return ChangedFile(path, before, after)


def read_lines(path: str, text: str) -> list[Line]:
    """Split a file into lines. In a data file, the strings are the quoted parts or whole lines."""
    lines = [Line(line) for line in text.split("\n")] if text else []
    if not (lines and is_code(path)):
        for line in lines:
            quoted = re.findall(r'"((?:[^"\\]|\\.)+)"', line.text)
            line.strings = quoted or [line.text.strip()] * bool(line.text.strip())
        return lines
    number = 0
    for kind, part in _parts(path.rpartition(".")[2], text):
        if kind == "string":
            quoted_part = _QUOTED.fullmatch(part)
            lines[number].strings.append(quoted_part[2] if quoted_part else part)
            lines[number].code += '""'
        else:
            for line, piece in zip(
                lines[number : number + part.count("\n") + 1], part.split("\n"), strict=False
            ):
                if kind == "code":
                    line.code += piece
                else:
                    line.comment += piece
        number = min(number + part.count("\n"), len(lines) - 1)
    _link_parents(lines)
    return lines


def block_at(lines: Sequence[Line], start: int) -> list[Line]:
    """Return a line with everything indented under it, and the decorators above it."""
    head, first, end = lines[start], start, start + 1
    while end < len(lines) and (not lines[end].code or head in lines[end].ancestors()):
        end += 1
    for index in range(start - 1, -1, -1):
        line = lines[index]
        if line.code and line.parent is head.parent:
            if not line.code.startswith(("@", "#[")):
                break
            first = index
    return list(lines[first:end])


def _link_parents(lines: Sequence[Line]) -> None:
    """Set each line's parent. A closing bracket belongs to the line that it is aligned with."""
    open_lines: list[tuple[int, Line]] = []
    for line in lines:
        in_string = bool(line.code) and not line.text.startswith(line.code.partition('""')[0])
        line.code, indent = line.code.strip(), line.indent
        if not line.code:
            continue
        if in_string or re.match(r"#\s*(if|else|endif)", line.code):  # its indent means nothing
            line.parent = open_lines[-1][1] if open_lines else None
            continue
        closes = bool(_CLOSING.match(line.code))
        while open_lines and open_lines[-1][0] >= indent + closes:
            open_lines.pop()
        line.parent = open_lines[-1][1] if open_lines else None
        if not closes:
            open_lines.append((indent, line))


def _parts(suffix: str, text: str) -> Iterator[tuple[str, str]]:
    """Yield the runs of "code", "string" and "comment" that make up a source file.

    Python's lexer is slow, so it gets one definition at a time: most are the same in every version.
    """
    waiting = ""
    for chunk in _PYTHON_DEFINITION.split(text) if suffix in ("py", "pyi") else [text]:
        parts = _lex(suffix, waiting + chunk)
        is_inside_string = parts[-1][0] == "string"
        waiting = waiting + chunk if is_inside_string else ""
        yield from () if is_inside_string else parts
    yield from _lex(suffix, waiting) if waiting else ()


@lru_cache(maxsize=1024)
def _lex_cached(suffix: str, text: str) -> list[tuple[str, str]]:
    return list(_runs(suffix, text))


def _lex(suffix: str, text: str) -> list[tuple[str, str]]:
    return _lex_cached(suffix, text) if len(text) < 10_000 else list(_runs(suffix, text))


@cache
def _lexer(suffix: str) -> "Lexer":
    from pygments.lexers import get_lexer_for_filename

    suffix = re.sub(r"^[cm]?([jt]s)x?$", r"\1", suffix)
    return get_lexer_for_filename(f"file.{suffix}", stripnl=False)


def _runs(suffix: str, text: str) -> Iterator[tuple[str, str]]:
    from pygments.token import Comment, String

    current, run, depth = "code", list[str](), 0
    for token, part in _lexer(suffix).get_tokens(text):
        if token in String.Interpol:  # code inside a string stays part of the string
            depth = max(0, depth + part.count("{") - part.count("}"))
        if token in String.Doc or (token in Comment and "Preproc" not in str(token)):
            kind = "comment"
        else:
            kind = "string" if depth or (token in String and token not in String.Symbol) else "code"
        if kind != current:
            yield current, "".join(run)
            current, run = kind, []
        run.append(part)
    yield current, "".join(run)
