"""Finds what failing tests demand when there is no reference solution to compare them with.

A name that is nowhere in the task may belong to a library, so only uses that clearly lead into the
project count.
"""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from bakeoff.quality.literals import EXPECTS_ERROR, FLAG
from bakeoff.quality.names import IMPORT
from bakeoff.quality.source_lines import ChangedFile, Line
from bakeoff.quality.task_text import TaskText
from bakeoff.workspaces.ecosystems.languages import is_code

_OTHER_PROGRAM = re.compile(r"\b(git|pytest|pip|uv|npm|npx|cargo|curl|docker|make|add_argument)\b")
_START = re.compile(r"\b(run\w*|invoke|spawn\w*|exec\w*|main|cli|Command|Popen|check_\w+|args?)\(")
_MESSAGE = re.compile(
    r"(?:match=|Raises?Regexp?\(\w+, *|toThrow(?:Error)?\(|raise_error\(\w+, *|expected = "
    r'|EqualError\(.*|hasMessage\w*\(|\.Error\(\) [!=]= )""'
)
_KEYWORDS = {"from", "import", "use", "as", "const", "require", "type", "static", "self", "crate"}


def unknown_names(task: TaskText) -> list[str]:
    """Return the names that the tests take from the project, and that it does not have."""
    source = (path for path in task.tree if not re.match(r"(tests?|docs?|examples?)/", path))
    parts = {part for path in source for part in PurePosixPath(path).with_suffix("").parts}
    modules = {part.replace("-", "_") for part in parts} - {"test", "tests", "java", "main"}
    names = {name for file in task.failing.files for name in _project_names(file, modules)}
    own = {PurePosixPath(file.path).stem for file in task.failing.files}
    own |= {
        name
        for line in task.failing.lines
        for name in re.findall(r"\b(?:def|class|func|function|type|fn|as) (\w+)", line.code)
    }
    return _unknown(task, names - own - modules - _KEYWORDS)


def unknown_flags(task: TaskText) -> list[str]:
    """Return the flags with which the tests start a program, unless that is a well-known one."""
    statements = ((line, _statement(line)) for line in _code(task))
    lines = (
        line for line, text in statements if _START.search(text) and not _OTHER_PROGRAM.search(text)
    )
    flags = {text for line in lines for text in line.strings if FLAG.fullmatch(text)} - {"--help"}
    bare = task.not_in_tree(flag[2:] for flag in flags)
    return _unknown(task, {flag for flag in flags if flag[2:] in bare})


def unknown_messages(task: TaskText) -> list[str]:
    """Return the error messages that the tests match."""
    messages = set()
    for line in _code(task):
        if (match := _MESSAGE.search(line.code)) and (
            EXPECTS_ERROR.search(_statement(line)) or "match=" not in match[0]
        ):
            messages.update(line.strings[line.code.count('""', 0, match.end()) - 1 :][:1])
    return _unknown(task, {text for text in messages if re.fullmatch(r"[\w ,:'-]+\.?", text)})


def _project_names(file: ChangedFile, modules: set[str]) -> Iterator[str]:
    """Yield the names that a test file imports from the project's `modules`, or uses on them."""
    imported: set[str] = set()
    for line in file.after:
        head = line.parent if line.parent and IMPORT.match(line.parent.code) else line
        if IMPORT.match(head.code):
            source = re.match(r"(?:from|import|use) +(?:static )?(\.|\w+)", head.code)
            is_relative = any(text.startswith(".") for text in line.strings)
            if is_relative or (source and source[1] in {*modules, ".", "crate", "super"}):
                imported.update(line.names)
                yield from line.names
    for line in file.added:
        for owner, name in re.findall(r"(?<![\w.])(\w+)(?:\.|::)(\w+)", line.code):
            if owner in imported and not name.startswith("__"):
                yield name
        for called, arguments in re.findall(r"(\w+)(?:\.\w+)?\(([^()]*)\)", line.code):
            if called in imported:
                yield from re.findall(r"(\w+)=(?!=)", arguments)
        if file.path.endswith(".go"):  # a test in the package itself imports nothing from it
            yield from re.findall(r"(?<![\w.])(?<!\) )([A-Z]\w*)\(", line.code)


def _code(task: TaskText) -> list[Line]:
    """Return the failing tests' new lines, without data files."""
    return [line for file in task.failing.files if is_code(file.path) for line in file.added]


def _statement(line: Line) -> str:
    """Return a line's text, after that of the line that it continues, if any."""
    is_continued = line.parent and line.parent.code.endswith(("(", "[", ","))
    return (line.parent.text if line.parent and is_continued else "") + line.text


def _unknown(task: TaskText, texts: set[str]) -> list[str]:
    """Return the texts that are neither in the instruction nor in the starting tree."""
    return sorted(task.not_in_tree(text for text in texts if not task.says(text)))
