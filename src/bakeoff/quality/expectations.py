"""Reads from a test's text which literals it compares a function's result with."""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

_STRING = r"""(?:\b[rb])?(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')|`[^`$\n]*`"""
_ATOM = (
    rf"{_STRING}|(?<![\w.)\]])-?\d[\w.]*"
    r"|\b(?:[Tt]rue|[Ff]alse|None|nil|null|NULL|undefined|NaN)\b"
)
_OPENING = r"\b(?:Some|Ok|List\.of|Arrays\.asList)\(|\bvec!\[|\[\]\w+\{|(?<![\w)\]])[(\[{]"
_LITERAL_START = re.compile(rf"(?P<atom>{_ATOM})|{_OPENING}")
_IN_LITERAL = re.compile(rf"{_ATOM}|(?P<open>{_OPENING})|(?P<close>[)\]}}])|[\s,:]+|=>|\w+:")
_BRACKET = re.compile(rf"{_STRING}|(?P<open>[(\[{{])|(?P<close>[)\]}}])")
_EQUALS = (
    r"\s*(?:[=!]==?|is\b|,|\)\s*\.(?:toBe|to(?:Strict)?Equal|isEqualTo|to\.(?:deep\.)?eq\w*)\("
    r"|\)\.to (?:eq|be)\w*[ (])\s*"
)
_REPORTS = re.compile(r"\b(?:Errorf?|Fatalf?|Logf?|f?printf|puts|it|test|describe)[( ].*")
_COMPARES = re.compile(r"(?i)assert|expect|want|should|must|check|equal|[=!]=")
_WANTED = r"(?i)(?:[=!]==?|expected:?|want(?:ed)?:?|right:|to (?:be|(?:deeply )?equal))\s+<?"
_FOLLOWING_LINES = 2


class Expected(NamedTuple):
    """The literals that tests may expect of a function."""

    compared: list[str]
    """The literals that a call's result is compared with directly."""
    nearby: list[str]
    """The literals near a call, which its result may be compared with."""
    lines: str
    """The lines that hold the calls, each with the next ones."""


def expected_values(tests: str, name: str) -> Expected:
    """Return the distinct literals near the calls of a function, the nearest first."""
    compared, same_line, later, passages = [], [], [], []
    for call in re.finditer(rf"(?<![\w$]){re.escape(name)}(?![\w$])(?!['\"])", tests):
        end = _arguments_end(tests, call.end())
        *_, previous, before = f"\n{tests[max(call.start() - 2000, 0) : call.start()]}".split("\n")
        if re.search(r"^\s*(import |from |use |# |//)|\b(def|func|fn|function) $", before):
            continue
        after = tests[end : end + 2000]
        equals = re.match(_EQUALS, after)
        if equals and (value := _literal_at(after, equals.end())):
            compared.append(value)
        line, *following = after.split("\n")[: _FOLLOWING_LINES + 1]
        passages += [before + name + line, *following]
        if _COMPARES.search(before + line):
            same_line += [*_literals(line), *_literals(before)]
        lines = filter(_COMPARES.search, [previous, *following])
        later += [value for line in lines if name not in line for value in _literals(line)]
    return Expected(_distinct(compared), _distinct([*same_line, *later]), "\n".join(passages))


def wanted_values(messages: Iterable[str], returned: str) -> list[str]:
    """Return the distinct literals that failed assertions wanted in place of `returned`."""
    values = [returned]
    for message in (message[:2000] for message in messages):
        values += (_literal_at(message, mark.end()) for mark in re.finditer(_WANTED, message))
        reversed_order = rf"({_ATOM}) [=!]==? {re.escape(returned)}(?!\S)"
        values += re.findall(reversed_order, message)
    return [value for value in _distinct(values)[1:] if value]


def is_literal(code: str) -> bool:
    """Return whether some code is one literal, which may be a list or a map of others."""
    return bool(code) and _literal_at(code, 0) == code


def _distinct(values: list[str]) -> list[str]:
    """Return the values without repeats. `1` equals `1.0` here, and `'a'` equals `"a"`."""
    by_key: dict[object, str] = {}
    for value in values:
        key: object = re.sub(r"\s", "", value).replace("'", '"')
        if re.fullmatch(r"-?[\d.]+", value):
            with suppress(ValueError, SyntaxError):
                key = ast.literal_eval(value)
        by_key.setdefault(key, value)
    return list(by_key.values())


def _arguments_end(text: str, start: int) -> int:
    """Return the offset after the argument list at `start`, or `start` if there is none."""
    if not text.startswith("(", start):
        return start
    depth = 0
    for mark in _BRACKET.finditer(text, start):
        depth += bool(mark["open"]) - bool(mark["close"])
        if not depth:
            return mark.end()
    return start


def _literals(line: str) -> Iterator[str]:
    """Yield the literals in a line, apart from the names of tests and their failure messages."""
    line, offset = _REPORTS.sub("", line), 0
    while start := _LITERAL_START.search(line, offset):
        value = _literal_at(line, start.start())
        offset = start.start() + max(len(value), 1)
        is_index = line[start.start() - 1 : start.start()] == "["
        if value and value != "()" and not is_index:
            yield value


def _literal_at(text: str, start: int) -> str:
    """Return the literal that starts at an offset, or "" if none does."""
    if not (first := _LITERAL_START.match(text, start)):
        return ""
    depth, end = int(not first["atom"]), first.end()
    while depth:
        if not (token := _IN_LITERAL.match(text, end)):
            return ""
        depth, end = depth + bool(token["open"]) - bool(token["close"]), token.end()
    return text[start:end]
