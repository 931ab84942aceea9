"""Undoes a candidate's changes to the test settings in CMake's files."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from bakeoff.workspaces.ecosystems.build_scripts import Statement, restore_statements
from bakeoff.workspaces.ecosystems.mixed_files import MixedFiles

_TOKEN = re.compile(
    r"""(?P<comment> \#\[(?P<a>=*)\[.*?\](?P=a)\] | \#[^\n]* )
    | \[(?P<b>=*)\[.*?\](?P=b)\] | "(?:\\.|[^"\\])*" | [()] | (?:\\.|[^\s()\#"\\])+""",
    re.VERBOSE | re.DOTALL,
)
_TEST_COMMAND = re.compile(
    r"(?i:add_test|set_tests_properties|enable_testing|gtest_add_tests|\w+_discover_tests)( |$)"
    r"|(?i:set_property) TEST |(?i:include) CTest$"
    r"|(?i:set|option|list \w+) (BUILD_TESTING|CMAKE_CTEST_\w+|CTEST_\w+)\b"
    r"|(?i:set)\w* .*(TEST_INCLUDE_FILES?|TEST_LAUNCHER|CROSSCOMPILING_EMULATOR)\b"
)
_ADDS_TEST = re.compile(r"(\w+_)?add_\w*test")
"""The name of a project's own function that declares a test."""
_SOURCE = re.compile(r"\.(c|cc|cpp|cxx)$")
_TEST_SOURCE = re.compile(r"(^|/)(tests?/|test_[^/]*$)|_(unit)?tests?\.\w+$")


class _Command(NamedTuple):
    text: str
    """The command as written, or the spaces and comments between two commands."""
    words: tuple[str, ...] = ()
    """Its name and its arguments, without quotes."""


class CMakeLists(MixedFiles):
    """A script's tests are the commands that declare tests, and those that build their programs."""

    globs = ("**/CMakeLists.txt",)

    def with_tests(self, text: str, other: str) -> str:
        """Return `text` with the tests of `other`.

        A test program that has the same test sources in both keeps its commands from `text`.
        """
        if not (text and other):
            return text
        own, wanted = list(_commands(text)), list(_commands(other))
        differing = {name for name, _ in _test_programs(own) ^ _test_programs(wanted)}
        return restore_statements(_whole_loops(wanted, differing), _whole_loops(own, differing))


def restore_cmake_lists(before: str, after: str) -> str:
    """Put back the commands that declare tests and set their properties, and keep all others.

    Test programs that the candidate added are left out, since hidden tests may use their names.
    """
    if not after:
        return after
    old, new = list(_commands(before)), list(_commands(after))
    known = {command.words[1] for command in old if len(command.words) > 1}
    added = {command.words[1] for command in new if _builds_test_program(command)} - known
    added = {target for target in added if "$" not in target}
    return restore_statements(_statements(old, set()), _statements(new, added))


def restore_presets(before: str, after: str) -> str:
    """Put back the test presets, and keep all other edits."""
    old, new = json.loads(before or "{}"), json.loads(after or "{}")
    if not after or old.get("testPresets") == new.get("testPresets"):
        return after
    return json.dumps(new | {"testPresets": old.get("testPresets", [])}, indent=2) + "\n"


def _commands(text: str) -> Iterator[_Command]:
    """Split a script into commands and the text between them."""
    words: list[str] = []
    depth = start = end = 0
    for token in _TOKEN.finditer(text):
        if token["comment"]:
            continue
        if token[0] == "(":
            depth += 1
        elif token[0] == ")":
            depth -= 1
            if depth == 0:
                yield _Command(text[end:start])
                yield _Command(text[start : (end := token.end())], tuple(words))
        elif depth:
            words.append(token[0].strip('"'))
        else:
            start, words = token.start(), [token[0]]
    if depth:
        raise ValueError("unbalanced parentheses")
    yield _Command(text[end:])


def _builds_test_program(command: _Command) -> bool:
    is_program = len(command.words) > 2 and command.words[0].lower() == "add_executable"
    return is_program and any(
        _SOURCE.search(word) and _TEST_SOURCE.search(word) for word in command.words[2:]
    )


def _test_programs(commands: list[_Command]) -> set[tuple[str, str]]:
    """Return each test program's name with each of its test sources."""
    programs = (command.words for command in commands if _builds_test_program(command))
    return {
        (name, word)
        for _, name, *sources in programs
        for word in sources
        if _TEST_SOURCE.search(word)
    }


def _whole_loops(commands: list[_Command], test_programs: set[str]) -> list[Statement]:
    """Return the statements, with each `foreach` as one, since its list may name the tests."""
    statements: list[Statement] = []
    depth = 0
    for command, statement in zip(commands, _statements(commands, test_programs), strict=True):
        name = command.words[0].lower() if command.words else ""
        text, is_test = statement.text, statement.controls_tests or bool(_ADDS_TEST.match(name))
        if depth:
            start = statements.pop()
            text, is_test = start.text + text, start.controls_tests or is_test
        statements.append(Statement(text, is_test))
        depth = max(0, depth + (name == "foreach") - (name == "endforeach"))
    return statements


def _statements(commands: list[_Command], test_programs: set[str]) -> list[Statement]:
    def controls_tests(words: tuple[str, ...]) -> bool:
        # The target is the first argument, or the second after a keyword such as TARGET.
        has_keyword = words[1:2] in (("TARGET",), ("TARGETS",))
        is_block = bool(words) and words[0].lower() in ("if", "foreach", "function", "macro")
        targets = () if is_block else words[1 + has_keyword : 2 + has_keyword]
        return bool(_TEST_COMMAND.match(" ".join(words)) or test_programs.intersection(targets))

    return [Statement(command.text, controls_tests(command.words)) for command in commands]
