"""The source files that a reference solution edits, parsed and compared line by line."""

import re
from collections import Counter
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from typing import NamedTuple

from bakeoff.workspaces.ecosystems.syntax import Function, Source, Syntax

_CLOSING = re.compile(r"(?:[\s)\]},;]|end\b)*")


class CodeLine(NamedTuple):
    """A line of code, without its indentation. A string of several lines is part of one."""

    start: int
    end: int
    indent: int
    code: str
    bare: str
    """The code with nothing between the quotes of its strings."""

    @property
    def only_closes(self) -> bool:
        """Whether the line only closes brackets or blocks."""
        return bool(_CLOSING.fullmatch(self.bare))

    @property
    def key(self) -> str:
        """The code without its formatting, for comparing two lines."""
        return re.sub(r"\s+", "", self.code).replace("'", '"').rstrip(",;")


class Hunk(NamedTuple):
    """Lines that the solution removes, and those that it puts in their place."""

    old: list[CodeLine]
    new: list[CodeLine]


@dataclass(frozen=True)
class EditedFile:
    """A source file before and after the solution."""

    path: str
    syntax: Syntax
    old: Source
    new: Source

    @cached_property
    def lines(self) -> list[CodeLine]:
        return lines_of(self.new)

    @cached_property
    def hunks(self) -> list[Hunk]:
        """The differences in code. Closing brackets are left out, since any two of them match."""
        old, new = (
            [line for line in lines if not line.only_closes]
            for lines in (lines_of(self.old), self.lines)
        )
        before, after = ([(line.indent, line.key) for line in lines] for lines in (old, new))
        steps = SequenceMatcher(None, before, after).get_opcodes()
        return [
            Hunk(old[old_start:old_end], new[new_start:new_end])
            for step, old_start, old_end, new_start, new_end in steps
            if step != "equal"
        ]

    @cached_property
    def changed_functions(self) -> list[Function]:
        """The functions whose bodies are new or differ."""
        return [
            function
            for function in self.new.functions
            if not (old := self.before(function))
            or _body_key(self.old, old) != _body_key(self.new, function)
        ]

    def before(self, function: Function) -> Function | None:
        """Return the function as it was, or None if it is new."""
        olds, news = (
            [namesake for namesake in source.functions if namesake.name == function.name]
            for source in (self.old, self.new)
        )
        # Methods of several classes may share a name, so the unchanged ones are paired first.
        for new in news:
            key = _body_key(self.new, new)
            if same := next((old for old in olds if _body_key(self.old, old) == key), None):
                if new == function:
                    return same
                olds.remove(same)
                news = [other for other in news if other != new]
        return dict(zip(news, olds, strict=False)).get(function)

    def function_at(self, offset: int) -> Function | None:
        """Return the innermost function whose body holds an offset of the new text."""
        around = [
            function
            for function in self.new.functions
            if function.body[0] <= offset < function.body[1]
        ]
        return around[-1] if around else None


def new_lines(files: list[EditedFile]) -> dict[str, list[CodeLine]]:
    """Return the lines of code that are added to each file, without those that only moved."""
    removed = Counter(line.key for file in files for hunk in file.hunks for line in hunk.old)
    added: dict[str, list[CodeLine]] = {file.path: [] for file in files}
    for file in files:
        for line in (line for hunk in file.hunks for line in hunk.new):
            removed[line.key] -= 1
            if removed[line.key] < 0:
                added[file.path].append(line)
    return added


def lines_of(source: Source) -> list[CodeLine]:
    """Return the lines that hold code."""
    return [
        CodeLine(*line.span(2), len(line[1]), source.code[slice(*line.span(2))], line[2])
        for line in re.finditer(r"^([ \t]*)(\S(?:.*\S)?)", source.bare, re.MULTILINE)
    ]


def _body_key(source: Source, function: Function) -> str:
    """Return a function's body without its formatting, for comparing two versions."""
    return re.sub(r"[\s,;]+", "", source.code[slice(*function.body)]).replace("'", '"')
