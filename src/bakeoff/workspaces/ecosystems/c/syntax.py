"""How C and C++ write functions."""

from bakeoff.workspaces.ecosystems.syntax import Syntax


class CSyntax(Syntax):
    lexers = {".c": "c"} | dict.fromkeys((".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp"), "cpp")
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
