"""How C and C++ write functions."""

from collections.abc import Iterable

from bakeoff.workspaces.ecosystems.lexing import Piece, lex
from bakeoff.workspaces.ecosystems.syntax import Syntax


class CSyntax(Syntax):
    languages = {
        ".c": "c",
        ".h": "c",
        **dict.fromkeys((".cc", ".cpp", ".cxx", ".hh", ".hpp"), "cpp"),
    }
    headers = (
        r"(?<![\w:#])(?!(?:else|return|new|define|explicit)\b)"
        r"(?P<result>[\w:]+(?:<[^(){};=]*>)?[\s*&]+)(?P<method>(?:\w+::)+)?"
        r"(?!(?:if|for|while|switch|catch|constexpr)\b)(?P<name>\w+)\s*\(",
    )
    header_end = r"\s*(?:(?P<method>const|override)\s*|noexcept\s*)*\{"
    parameter_name = r"\b(?!void\b)(\w+)\s*(?:=|$)"
    constants = {
        "void": ("",),
        "bool|_Bool": ("1", "0"),
        r"char ?\*": ('""', "0"),
        r".*\*": ("0",),
        r".*(::|<).*": ("{}",),
        ".*": ("0", "1", "-1"),
    }

    def pieces(self, path: str, text: str) -> Iterable[Piece]:
        return lex("c" if path.endswith(".c") else "cpp", text)  # a `.h` may hold either
