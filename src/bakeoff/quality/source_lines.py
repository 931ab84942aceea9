"""Reads a file in any language as lines, with its code, strings and comments told apart."""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from bakeoff.workspaces.ecosystems.languages import is_code, language_of
from bakeoff.workspaces.ecosystems.lexing import joined

_QUOTED = re.compile(r"""[A-Za-z]{0,2}#*("{3}|'{3}|["'`/])(.*)\1#*[a-z]{0,3}""", re.DOTALL)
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
    language = language_of(path)
    if not (lines and language and is_code(path)):
        for line in lines:
            quoted = re.findall(r'"((?:[^"\\]|\\.)+)"', line.text)
            line.strings = quoted or [line.text.strip()] * bool(line.text.strip())
        return lines
    number = 0
    pieces = language.syntax.pieces(path, text)
    for kind, part in joined(
        ("string" if kind == "interpolated" else kind, part) for kind, part in pieces
    ):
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
