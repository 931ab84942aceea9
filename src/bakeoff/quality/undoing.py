"""Splits a solution into the parts that add behaviour and can be undone one by one.

No rule tells every refactoring from a fix. So a part counts only if it looks like a fix: a new
branch or statement, an added call, or another operator or number in the same expression.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from bakeoff.quality.edits import CodeLine, EditedFile, Hunk
from bakeoff.workspaces.ecosystems.syntax import Function, Span

_BRANCH = re.compile(
    r"\b(?:if|elif|elsif|unless|case|when|catch|except|rescue|and|or)\b|&&|\|\||\s\?\??\s"
)
_STARTS_BRANCH = re.compile(
    r"(?:if|elif|elsif|unless|when)\b|case .*(?::|->)|.*\s(?:if|unless)\s(?!.*else)"
)
_CONTINUES = re.compile(r"[)\]}{]|(?:else|except|finally|catch|rescue|ensure|end)\b")
_NO_BEHAVIOUR = re.compile(
    r"(?i)(?:\w+\.)?_?(?:log|logger|logging|console|tracing|slog)(?:\.|::)"
    r"|(?:debug_)?assert|(?:debug|trace|info)!|(?:import|from|use|global|nonlocal|pass|type)\b|[@#]"
    r"|(?:if\b.*\b(?:TYPE_CHECKING|debug|verbose)\b)"
)
_TOKEN = re.compile(r'"+|\w+|[<>=!]=+|[^\w\s]')
_OPERAND = re.compile(r"\d\w*|[<>=!]=+|[-+*/<>%]|[Tt]rue|[Ff]alse|min|max")


@dataclass(frozen=True)
class Part:
    """A piece of the solution, and the text that undoes it."""

    file: EditedFile
    function: Function
    span: Span
    replacement: str
    size: int
    """How many of the solution's new lines it holds."""


def parts_of(file: EditedFile, added: Sequence[CodeLine]) -> list[Part]:
    """Return the parts of one file, which do not overlap. `added` is its lines that are new."""
    parts: list[Part] = []
    new = set(added)
    for hunk in file.hunks:
        in_hunk = list(_new_statements(file, hunk, new)) or list(_corrections(file, hunk, new))
        parts += [part for part in in_hunk if not parts or part.span[0] >= parts[-1].span[1]]
    return parts


def _new_statements(file: EditedFile, hunk: Hunk, new: set[CodeLine]) -> Iterator[Part]:
    """Yield each new branch, and each statement that is put between lines that stay."""
    done, in_hunk = 0, set(hunk.new)
    for line in hunk.new:
        if line.start < done or not (function := file.function_at(line.start)):
            continue
        statement = _statement(file, line, function)
        counted = [part for part in statement if not part.only_closes]
        if _NO_BEHAVIOUR.match(line.bare):
            done = statement[-1].end
            continue
        if _STARTS_BRANCH.match(line.bare):
            is_part = _gains_branches(file, function) and _branches(hunk.new) > _branches(hunk.old)
        else:
            is_part = not hunk.old and _adds_a_step(file, function, line)
            is_part = is_part and not _calls_moved_code(file, line, new)
        if is_part and line in new and in_hunk.issuperset(counted) and not function.is_expression:
            span = (line.start, done := statement[-1].end)
            replacement = file.syntax.disabled(file.new.text[slice(*span)])
            yield Part(file, function, span, replacement, len(new.intersection(counted)))


def _adds_a_step(file: EditedFile, function: Function, line: CodeLine) -> bool:
    """Return whether a line is a statement in an old function, and not just a new variable."""
    if not (old := file.before(function)) or line.bare.endswith(","):
        return False
    variable = re.match(r"(?:[\w<>\[\]*&]+[ ,]+)*?\*?(\w+)\s*(?::[^=]*)?=(?!=)", line.bare)
    return not variable or variable[1] in re.findall(r"\w+", file.old.bare[old.start : old.body[1]])


def _calls_moved_code(file: EditedFile, line: CodeLine, new: set[CodeLine]) -> bool:
    """Return whether a line calls a function that was extracted from old code."""
    words = re.findall(r"\w+", line.bare)
    return any(
        function.body[0] <= body_line.start < function.body[1]
        and not (body_line in new or body_line.only_closes)
        for function in file.changed_functions
        if function.name in words and not file.before(function)
        for body_line in file.lines
    )


def _corrections(file: EditedFile, hunk: Hunk, new: set[CodeLine]) -> Iterator[Part]:
    """Yield the lines of a hunk that are corrected in place, or that gain a condition."""
    pairs = zip(hunk.old, hunk.new, strict=True) if len(hunk.old) == len(hunk.new) else ()
    for old, line in pairs:
        function = file.function_at(line.start)
        if not function or line not in new or _NO_BEHAVIOUR.match(line.bare):
            continue
        branches = _branches([line]) > _branches([old]) and _gains_branches(file, function)
        if branches or _is_corrected(old, line):
            yield Part(file, function, line[:2], file.old.text[old.start : old.end], 1)


def _is_corrected(old: CodeLine, new: CodeLine) -> bool:
    """Return whether a line only gains a call or an operand, or changes operators and numbers."""
    before, after = (_TOKEN.findall(line.bare) for line in (old, new))
    if len(before) == len(after):
        changes = [pair for pair in zip(before, after, strict=True) if pair[0] != pair[1]]
        tokens = [token for pair in changes for token in pair]
        is_spelling = set(tokens) <= {"==", "===", "!=", "!=="} and all(
            removed[0] == added[0] for removed, added in changes
        )
        return not is_spelling and all(map(_OPERAND.fullmatch, tokens))
    remaining = iter(after)
    gains = (r"(?<!cast)(?<=\w)\(", r" [-+*/] ")
    return all(token in remaining for token in before) and any(
        len(re.findall(gain, new.bare)) > len(re.findall(gain, old.bare)) for gain in gains
    )


def _statement(file: EditedFile, first: CodeLine, function: Function) -> list[CodeLine]:
    """Return the lines of the statement that starts with `first`, going by their indentation."""
    lines = [first]
    for line in file.lines[file.lines.index(first) + 1 :]:
        continues = line.indent == first.indent and _CONTINUES.match(line.bare)
        if line.start >= function.body[1] or not (line.indent > first.indent or continues):
            break
        if continues and re.match(r"elif|elsif|case|when", first.bare) and line.bare[0] not in ")]":
            break
        lines.append(line)
    return lines


def _gains_branches(file: EditedFile, function: Function) -> bool:
    """Return whether the solution adds branches, and does not just arrange them differently."""
    if _branches_in(file.new.bare) <= _branches_in(file.old.bare):
        return False
    old = file.before(function)
    before = _branches_in(file.old.bare[slice(*old.body)]) if old else 0
    return _branches_in(file.new.bare[slice(*function.body)]) > before


def _branches(lines: Iterable[CodeLine]) -> int:
    return sum(_branches_in(line.bare) for line in lines)


def _branches_in(bare: str) -> int:
    return len(_BRANCH.findall(bare))
