"""Finds signs that failing tests demand a choice which the instruction leaves open."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import PurePosixPath

from bakeoff.quality.literals import DESCRIPTION, ExpectedText
from bakeoff.quality.names import IMPORT, NeededName
from bakeoff.quality.source_lines import ChangedFile, Line
from bakeoff.quality.task_text import TaskText
from bakeoff.quality.wording import content_words, quote
from bakeoff.workspaces.ecosystems.languages import is_code

_BRANCH = re.compile(r"\b(if|elif|elsif|unless|case|when|catch|except)\b| \? |\|\||\?\?")
_COMPARISON = re.compile(r"\b(func \(.*\) Less|def __lt__|int compareTo|fn cmp)\(|def <=>")
_ORDER = re.compile(
    r"(?i)\b((sort|order|compar|rank)\w*( \S+){0,4} by|(a|de)scending|alphabetic\w*|lexic\w*"
    r"|numeric\w*|chronologic\w*|before|after|first|last|precedence)\b| < "
)
_ENDS_IN_STRING = re.compile(r'""[\s)\]},;]*$')
_READS_LOG = re.compile(r"\b(caplog|assertLogs|LogCapture|ListAppender)\b")
_EXPECTS_FAILURE = re.compile(
    r"(?i)\b(raises|assert_?raises?\w*|assert_?throws|to_?throw\w*|raise_error|should_panic)\b"
    r"|\.is_err\(|\bunwrap_err\b|::Err(or)?\(|\brecover\(\)|\bcatchPanic\b"
)
_MENTIONS_FAILURE = re.compile(
    r"(?i)err|exception|rais|throw|panic|fail|reject|refus|valid|disallow|forbid|prevent|strict"
    r"|malformed|illegal|out of|bad|wrong|unknown|unsupported"
    r"|requir|must|limit|\bnot\b|n't\b|\bonly\b"
)
_FEW_WORDS = 5
_SEVERAL_BRANCHES = 3


def unstated_behaviour(
    task: TaskText, names: Sequence[NeededName], texts: Sequence[ExpectedText]
) -> Iterator[str]:
    """Yield the signs of behaviour that neither the instruction, `names` nor `texts` state."""
    removed = [line for file in task.solution for line in file.removed]
    branches = _count(_BRANCH, task.added) - _count(_BRANCH, removed)
    is_short = len(content_words(task)) <= _FEW_WORDS and not any(name.is_new for name in names)
    if is_short and branches >= _SEVERAL_BRANCHES:
        yield f"the instruction has only a few words for a solution with {branches} new conditions"
    stated = " ".join((task.description, *(name.definition.summary for name in names)))
    sorts = any(re.search(r"(?i)\bsort", line.code) for line in task.failing.added)
    adds_order = _count(_COMPARISON, task.added) > _count(_COMPARISON, removed)
    if sorts and adds_order and not _ORDER.search(stated):
        yield "the tests sort by a new order, which the instruction does not state"
    yield from _unstated_effects(task, stated)
    if files := _data_files(task):
        yield f"the tests read {quote(files)}, whose new contents are only in the solution"
    values = [
        value
        for file in task.failing.files
        for value in _replaced_values(file)
        if not task.says(value)
        if not any(piece in value for expected in texts for piece in expected.pieces)
    ]
    if unknown := sorted(task.not_in_tree(values)):
        yield f"an old test now expects {quote(unknown)}, which the instruction does not state"


def _unstated_effects(task: TaskText, stated: str) -> Iterator[str]:
    """Yield a sign if new tests expect a log or an error, and `stated` mentions none."""
    checks = "\n".join(line.code for line in task.failing.added)
    if _READS_LOG.search(checks) and not re.search(r"(?i)\blog|warn|debug", stated):
        yield "the tests read the log, but the instruction asks for no logging"
    removed = (line for file in task.failing.files for line in file.removed)
    is_new = len(_EXPECTS_FAILURE.findall(checks)) > _count(_EXPECTS_FAILURE, removed)
    if is_new and not _MENTIONS_FAILURE.search(stated):
        yield "the tests expect an error, but the instruction does not say what must be refused"


def _data_files(task: TaskText) -> list[str]:
    """Return the solution's data files that the tests name and the instruction does not."""
    named = {PurePosixPath(text).name for line in task.failing.lines for text in line.strings}
    paths = (PurePosixPath(file.path) for file in task.solution if not is_code(file.path))
    return [str(path) for path in paths if path.name in named and path.name not in task.description]


def _count(pattern: re.Pattern[str], lines: Iterable[Line]) -> int:
    """Count the matches of a pattern in the code of these lines."""
    return sum(len(pattern.findall(line.code)) for line in lines)


def _replaced_values(file: ChangedFile) -> Iterator[str]:
    """Yield the strings that replace another at the end of an otherwise unchanged line.

    A change of case alone is left out, since an instruction can state it without the value.
    """

    def last_strings(lines: Sequence[Line]) -> dict[tuple[str, ...], str]:
        return {
            (above.text.strip(), line.code, *line.strings[:-1]): line.strings[-1]
            for above, line in pairwise(lines)
            if line.is_new and line.strings and _ENDS_IN_STRING.search(line.code)
            if not IMPORT.match(line.code)
            if line.parent and not DESCRIPTION.match(line.code)
        }

    old = last_strings(file.before) if is_code(file.path) else {}
    for key, value in last_strings(file.after).items():
        if old.get(key, value).lower() != value.lower():
            yield value
