"""How JavaScript and TypeScript write functions."""

import re
from collections.abc import Iterator

from bakeoff.workspaces.ecosystems.syntax import Function, Source, Syntax, body_after

_GENERICS = r"\s*(?:<[^()\n]*>)?\s*"


class JavaScriptSyntax(Syntax):
    languages = {
        **dict.fromkeys((".js", ".mjs", ".cjs", ".jsx"), "javascript"),
        **dict.fromkeys((".ts", ".mts", ".cts", ".tsx"), "typescript"),
    }
    headers = (
        rf"\bfunction[\s*]+(?P<name>[\w$]+){_GENERICS}\(",
        rf"\b(?P<name>[\w$]+)\s*(?::[^=\n(]+=|[=:])\s*(?:async\b\s*)?(?:function\b\*?)?{_GENERICS}\(",
        r"(?:^|(?<=[{}]))[ \t]*(?P<method>(?:(?:public|private|protected|static|async|override|get"
        r"|set) +)*)[*#]?(?!(?:if|for|while|switch|catch|with|function|return|async)\b)"
        rf"(?P<name>[\w$]+){_GENERICS}\(",
    )
    header_end = r"(?:\s*:(?P<result>\s*\{[^{}]*\}|[^;={}\n]+))?\s*(?:(?:=>\s*)?\{|=>\s*)"
    parameter_name = r"([\w$]+)\s*(?:[?:=]|$)"
    constants = {
        "void|Promise<void>": ("",),
        r"boolean|\w+ is .*": ("true", "false"),
        "number": ("0", "1", "-1"),
        "string": ('""',),
        r".*\[\]|Array<.*": ("[]",),
        ".*": ("undefined", "true", "false", "0", '""', "[]", "null"),
    }

    def find_functions(self, bare: str) -> Iterator[Function]:
        yield from super().find_functions(bare)
        for arrow in re.finditer(r"\b([\w$]+)\s*[=:]\s*(?:async +)?([\w$]+)\s*=>\s*\{?", bare):
            body = body_after(bare, arrow.end())
            is_expression = not arrow[0].endswith("{")
            yield Function(arrow[1], arrow.start(), body, (arrow[2],), is_expression=is_expression)

    def constants_for(self, function: Function) -> tuple[str, ...]:
        return ("",) if function.name == "constructor" else super().constants_for(function)

    def returning(self, source: Source, function: Function, value: str) -> str:
        if function.is_expression:
            return f"({value or 'undefined'})"
        if function.result:  # only TypeScript refuses what is unused
            return super().returning(source, function, value)
        return f" return {value}; "
