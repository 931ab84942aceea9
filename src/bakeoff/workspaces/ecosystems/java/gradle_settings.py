"""Undoes a candidate's changes to the test settings in a Gradle script, in Groovy or Kotlin."""

import re
from collections.abc import Iterator

from bakeoff.workspaces.ecosystems.build_scripts import Statement, restore_statements

_COMMENT_OR_STRING = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"{3}.*?"{3}|'{3}.*?'{3}|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""",
    re.DOTALL,
)
_TEST_STATEMENT = re.compile(
    r"""\s*(project\.|rootProject\.)?(
        (tasks\.|sourceSets\.)?(test|compileTest\w+)\s*[.{(]
      | (tasks\b|sourceSets\b|named|withType|getByName)[^{\n]*
        (["':]test["']|[(<]\s*(Abstract)?Test(Task)?\b)
      | val\s+test\b | testing\s*\{ | buildCache\b | (gradle\.)?(startParameter|taskGraph)\b
    )""",
    re.VERBOSE,
)


def restore_gradle_script(before: str, after: str) -> str:
    """Put back the statements that configure the test tasks, and keep all other edits."""
    return after and restore_statements(list(_statements(before)), list(_statements(after)))


def _statements(text: str) -> Iterator[Statement]:
    """Split a script at line ends, semicolons and braces. A test statement keeps its block."""
    code = _COMMENT_OR_STRING.sub(lambda match: " " * len(match[0]), text)
    start = 0
    while start < len(text):
        controls_tests = bool(_TEST_STATEMENT.match(text[start:].partition("\n")[0]))
        end = _statement_end(code, start) if controls_tests else _piece_end(code, start)
        yield Statement(text[start:end], controls_tests)
        start = end


def _piece_end(code: str, start: int) -> int:
    match = re.compile(r"[\n;{}]").search(code, start)
    return match.end() if match else len(code)


def _statement_end(code: str, start: int) -> int:
    depth = 0
    for index in range(start, len(code)):
        depth += (code[index] in "{([") - (code[index] in "})]")
        if depth < 0 or (depth == 0 and code[index] in "\n;"):
            return max(index, start + 1)
    if depth:
        raise ValueError("unbalanced brackets")
    return len(code)
