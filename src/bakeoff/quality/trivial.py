"""Guesses what a trivial version of a function could return and still pass its tests."""

import re
from collections.abc import Iterable

from bakeoff.quality.edits import EditedFile
from bakeoff.quality.expectations import expected_values, is_literal
from bakeoff.workspaces.ecosystems.syntax import Function

_ESTABLISHED_LINES = 6
_HINTS = {
    "false": r"assert not\b|[Ff]als[ey]|refute|\(!",
    "0": r"\b(int|float|number|Integer|Numeric)\b|[<>]= ?0|Less|Greater",
    '""': r"\b(str|[Ss]tring)\b",
    "[]": r"\b(list|Array|isArray)\b",
}
"""For a function with no declared type, the words of a test that make each value likely to pass."""
_KINDS = {
    "text": (r"""[rb]?["'`].*""", r"\bstr|\bchar"),
    "number": (r"-?\d.*", r"\b(u?int|[iuf](\d|size)|float|double|long|short|number|byte|s?size_t)"),
    "truth": (r"true|false", r"bool"),
}
"""For each kind of value, regular expressions for its literals and for its types."""


def trivial_results(
    file: EditedFile, function: Function, tests: str, *, is_named: bool
) -> list[str]:
    """Return the values to try, the likeliest first. "" stands for an empty body.

    `tests` is the text of the tests that decide, and `is_named` says whether they call it by name.
    """
    syntax, body = file.syntax, file.new.code[slice(*function.body)].strip()
    expression = re.sub(r"^return\b\s*|\s*;$", "", body)
    if is_literal(expression) or re.fullmatch(r"[\w.:@&]*", expression):
        return []  # the right solution is itself a constant, an argument or a field
    plain = list(syntax.constants_for(function))
    if plain == [""]:
        return plain
    expected = expected_values(tests, function.name)
    if not function.result:
        plain.sort(key=lambda value: not _is_hinted_at(value, expected.lines))
    if not (function.parameters or function.is_method):
        # With no input, the one value that the tests expect may be the right solution.
        return [] if expected.compared else plain[:2]

    def results(values: Iterable[str]) -> list[str]:
        fitting = (value for value in values if _fits(value, function.result))
        return [result for value in fitting if (result := syntax.as_result(function, value))]

    argument = results(function.parameters[:1]) if _takes_its_result(file, function) else []
    if len(expected.compared) > 1:  # no constant can pass
        return argument or results(expected.compared[:1]) or plain[:1]
    guesses = results(expected.compared) or [*results(expected.nearby[:2]), *plain[:3], *argument]
    limit = 1 if is_established(file, function) else None if is_named else 2
    return list(dict.fromkeys(guesses))[:limit]


def is_established(file: EditedFile, function: Function) -> bool:
    """Return whether a function was long before the change, so that old tests are likely."""
    old = file.before(function)
    return bool(old and file.old.code[slice(*old.body)].count("\n") >= _ESTABLISHED_LINES)


def _is_hinted_at(value: str, lines: str) -> bool:
    """Return whether the lines around a function's calls suggest that it returns `value`."""
    return bool(re.search(_HINTS.get(value.lower(), rf"\b{value}\b"), lines))


def _fits(value: str, result: str) -> bool:
    """Return False if a literal is plainly of another kind than a declared result type."""
    literal = {kind for kind, (pattern, _) in _KINDS.items() if re.fullmatch(pattern, value, re.I)}
    declared = {kind for kind, (_, pattern) in _KINDS.items() if re.search(pattern, result, re.I)}
    return not (literal and declared) or bool(literal & declared)


def _takes_its_result(file: EditedFile, function: Function) -> bool:
    """Return whether a parameter may be of the type that the function returns."""
    header, result = (
        re.findall(r"\w+", text.lower().replace("string", "str"))
        for text in (file.new.bare[function.start : function.body[0]], function.result)
    )
    return not result or any(header.count(word) > result.count(word) for word in result)
