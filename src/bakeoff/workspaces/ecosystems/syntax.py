"""Finds the functions in a source file, and writes the code that makes one of them trivial."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from bakeoff.workspaces.ecosystems.lexing import Piece, lex

Span = tuple[int, int]
"""The offsets at which a piece of text starts and ends."""


@dataclass(frozen=True)
class Function:
    """A function or method that has a body."""

    name: str
    start: int
    body: Span
    """What lies between its braces, or its statements."""
    parameters: tuple[str, ...] = ()
    result: str = ""
    """Its declared result type, if it has one."""
    is_method: bool = False
    is_expression: bool = False
    """Whether the body is one expression, as an arrow function's may be."""


@dataclass(frozen=True)
class Source:
    """A parsed source file. Its three texts have the same length, so one offset fits them all."""

    text: str
    code: str
    """The text with blanks in place of comments, docstrings and inline tests."""
    bare: str
    """`code`, with each string replaced by quote marks."""
    functions: tuple[Function, ...] = ()
    inline_tests: str = ""


class Syntax:
    """How a language writes functions. The defaults suit one that has braces."""

    languages: Mapping[str, str] = {}
    """The language of each file suffix, by its name in Pygments."""
    unparsed: tuple[str, ...] = ()
    """The suffixes of files that are lexed, but not searched for functions."""
    has_docstrings = False
    """Whether a definition's documentation stands below its header, and not above."""
    headers: tuple[str, ...] = ()
    """Regular expressions for a function's header up to the `(` of its parameters. Each has the
    group `name`, and may have `result` and `method`."""
    header_end = r"\s*\{"
    """A regular expression for the rest of the header. It may have the group `result`."""
    constants: Mapping[str, tuple[str, ...]] = {}
    """The simplest values of each result type, by a regular expression. "" returns no value."""
    parameter_name = r"(\w+)"
    """A regular expression that finds the name in one parameter."""

    def read(self, path: str, text: str) -> Source:
        """Parse a file. One that is not valid may come back without functions."""
        code, bare = self.without_comments(path, text)
        functions = sorted(self.find_functions(bare), key=lambda function: function.start)
        return Source(text, code, bare, tuple(functions))

    def pieces(self, path: str, text: str) -> Iterable[Piece]:
        """Split a file into its code, strings and comments."""
        return lex(self.languages[PurePosixPath(path).suffix.lower()], text)

    def without_comments(self, path: str, text: str) -> tuple[str, str]:
        """Return the `code` and the `bare` text of a `Source`."""
        comments: list[Span] = []
        strings: list[Span] = []
        end = 0
        for kind, piece in self.pieces(path, text):
            start, end = end, min(end + len(piece), len(text))
            if kind == "comment":
                comments.append((start, end))
            elif kind == "string":
                strings.append((start, end))
        code = blanked(text, comments)
        return code, emptied(code, strings)

    def find_functions(self, bare: str) -> Iterator[Function]:
        """Yield the functions in a file's `bare` text."""
        rest = re.compile(self.header_end)
        for pattern in self.headers:
            for header in re.finditer(pattern, bare, re.MULTILINE):
                close = closing_bracket(bare, header.end() - 1)
                if not (end := rest.match(bare, close + 1)):
                    continue
                groups = header.groupdict() | end.groupdict()
                names = self.parameter_names(bare[header.end() : close])
                yield Function(
                    header["name"],
                    header.start(),
                    body_after(bare, end.end()),
                    tuple(name for name in names if name != "self"),
                    " ".join((groups.get("result") or "").split()),
                    is_method=groups.get("method") is not None or "self" in names,
                    is_expression=not end[0].endswith("{"),
                )

    def parameter_names(self, text: str) -> list[str]:
        """Return the names in a list of parameters."""
        replaced = 1
        while replaced:
            text, replaced = re.subn(r"\([^()]*\)|<[^<>]*>|\[[^\[\]]*\]|\{[^{}]*\}", " ", text)
        names = (re.search(self.parameter_name, part) for part in text.split(","))
        return [name[1] for name in names if name]

    def constants_for(self, function: Function) -> tuple[str, ...]:
        """Return the simplest values that a function could return."""
        kinds = (kind for kind in self.constants if re.fullmatch(kind, function.result))
        return next((self.constants[kind] for kind in kinds), ())

    def as_result(self, function: Function, value: str) -> str | None:
        """Return a literal or a parameter as the function would return it. None if it cannot."""
        return None if self.constants_for(function) == ("",) else value

    def returning(self, source: Source, function: Function, value: str) -> str:
        """Return a body for a function that only returns `value`.

        The old body stays, unreached, since compilers may refuse unused imports and parameters.
        """
        return f" if (1 == 1) {{ return {value}; }}{source.text[slice(*function.body)]}"

    def disabled(self, statement: str) -> str:
        """Return what to write in place of a statement, so that it is never run."""
        return "" if statement.startswith("case ") else f"if (1 == 0) {{ {statement}\n}}"


def blanked(text: str, spans: Iterable[Span], fill: str = " ") -> str:
    """Overwrite each span with `fill`. Line breaks are kept only if `fill` is a space."""
    pieces, done = [], 0
    for start, end in sorted(spans):
        if (start := max(start, done)) < end:
            filled = re.sub(r"[^\n]" if fill == " " else r"[\s\S]", fill, text[start:end])
            pieces += [text[done:start], filled]
            done = end
    return "".join(pieces) + text[done:]


def emptied(code: str, strings: Iterable[Span]) -> str:
    """Replace every character of each string, even a line break, with a quote mark."""
    return blanked(code, strings, '"')


def closing_bracket(bare: str, opening: int) -> int:
    """Return the offset of the bracket that closes the one at `opening`, or else the text's end."""
    depth = 0
    for bracket in re.compile(r"[(\[{}\])]").finditer(bare, opening):
        depth += 1 if bracket[0] in "([{" else -1
        if depth == 0:
            return bracket.start()
    return len(bare)


def body_after(bare: str, start: int) -> Span:
    """Return the span of the body at an offset: a block if it follows `{`, or an expression."""
    if bare[start - 1] == "{":
        return start, closing_bracket(bare, start - 1)
    marks, end = re.compile(r"[(\[{}\]),;]|\n(?!\s*[.?:&|+*-])"), start
    while (mark := marks.search(bare, end)) and mark[0] in "([{":
        end = closing_bracket(bare, mark.start()) + 1
    return start, mark.start() if mark else len(bare)
