"""How Java writes methods."""

from bakeoff.workspaces.ecosystems.syntax import Syntax


class JavaSyntax(Syntax):
    languages = {".java": "java"}
    headers = (
        r"(?<![\w.@])(?!(?:new|else|return|record|public|protected|private)\b)"
        r"(?P<result>[\w.]+(?:<[^(){};=]*>)?(?:\[\])*)\s+(?P<method>)"
        r"(?!(?:if|for|while|switch|catch|try|synchronized)\b)(?P<name>\w+)\s*\(",
    )
    header_end = r"\s*(?:throws[\w\s,.]+)?\{"
    parameter_name = r"(\w+)\s*$"
    constants = {
        "void": ("",),
        "[Bb]oolean": ("true", "false"),
        "int|long|short|byte|float|double|Integer": ("0", "1", "-1"),
        "char": ("0",),
        "String": ('""', "null"),
        r"(List|Collection|Iterable)\b.*": ("java.util.Collections.emptyList()", "null"),
        r"Optional\b.*": ("java.util.Optional.empty()",),
        ".*": ("null",),
    }
