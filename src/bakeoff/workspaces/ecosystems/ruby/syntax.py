"""How Ruby writes methods."""

import re
from collections.abc import Iterator

from bakeoff.workspaces.ecosystems.syntax import Function, Source, Syntax

_HEADER = (
    r"^(?P<indent>[ \t]*)(?:\w+ )?def (?P<owner>\w+\.)?(?P<name>\w+[?!=]?|[^\w\s(]+)"
    r"(?:\((?P<list>(?:[^()]|\([^()]*\))*)\)| (?P<words>[\w*&][^;\n]*))?(?P<endless> *=)?[\s;]*"
)


class RubySyntax(Syntax):
    languages = {".rb": "ruby", ".rake": "ruby"}
    unparsed = (".rake",)

    def find_functions(self, bare: str) -> Iterator[Function]:
        """Yield the methods. Each ends on its first line, or at an `end` with the same indent."""
        for header in re.finditer(_HEADER, bare, re.MULTILINE):
            ending = rf"\s*\n{header['indent']}end\b"
            if header["endless"]:
                ending = r"$"
            elif ";" in header[0]:
                ending = r"[; ]*\bend *$"
            end = re.compile(ending, re.MULTILINE).search(bare, header.end())
            if end and not re.match(r"end\b", bare[header.end() : header.end() + 4]):
                yield Function(
                    header["name"],
                    header.end("indent"),
                    (header.end(), end.start()),
                    tuple(self.parameter_names(header["list"] or header["words"] or "")),
                    is_method=bool(header["indent"]) and not header["owner"],
                    is_expression=bool(header["endless"]),
                )

    def constants_for(self, function: Function) -> tuple[str, ...]:
        if function.name == "initialize":
            return ("",)
        is_question = function.name.endswith("?")
        return ("true", "false") if is_question else ("nil", "true", "false", "0", '""', "[]")

    def returning(self, source: Source, function: Function, value: str) -> str:
        return value or "nil"

    def disabled(self, statement: str) -> str:
        if statement.startswith("if ") and not statement.endswith("end"):  # an `elsif` follows
            return "if false"
        return "" if statement.startswith(("elsif", "when ")) else "nil"
