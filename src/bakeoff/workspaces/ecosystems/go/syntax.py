"""How Go writes functions."""

import re
from dataclasses import replace

from bakeoff.workspaces.ecosystems.syntax import Function, Source, Syntax


class GoSyntax(Syntax):
    languages = {".go": "go"}
    headers = (r"^func\s*(?P<method>\([^)]*\))?\s*(?P<name>\w+)(?:\[[^(\n]*\])?\(",)
    header_end = r"(?P<result>(?:(?:interface|struct)\{\}|[^{\n])*)\{"
    constants = {
        "": ("",),
        "bool": ("true", "false"),
        r"int\d*|float\d+": ("0", "-1", "1"),
        r"uint\d*|byte|rune": ("0", "1"),
        "string": ('""',),
        r"error|any|(\*|\[\]|map\[|func\(|chan |interface\{).*": ("nil",),
    }

    def constants_for(self, function: Function) -> tuple[str, ...]:
        first, *others = (self._values(function, kind) for kind in _results(function))
        return tuple(", ".join([value, *(values[0] for values in others)]) for value in first)

    def as_result(self, function: Function, value: str) -> str | None:
        first, *others = _results(function)
        if not first:
            return None
        return ", ".join([value, *(self._values(function, kind)[0] for kind in others)])

    def returning(self, source: Source, function: Function, value: str) -> str:
        return f" if true {{ return {value} }};{source.text[slice(*function.body)]}"

    def _values(self, function: Function, kind: str) -> tuple[str, ...]:
        return super().constants_for(replace(function, result=kind)) or (f"*new({kind})",)


def _results(function: Function) -> list[str]:
    """Return the type of each result, without its name. A function with none has the type ""."""
    if not function.result.startswith("("):
        return [function.result]
    parts = [part.strip() for part in function.result[1:-1].split(",") if part.strip()]
    if not any(re.match(r"(?!chan )\w+ ", part) for part in parts):
        return parts or [""]
    kinds: list[str] = []
    for part in reversed(parts):  # in `a, b int` a name has the type that follows it
        kinds.insert(0, part.partition(" ")[2] or (kinds[0] if kinds else part))
    return kinds
