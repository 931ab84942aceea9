"""Finds signs that failing tests demand a choice which the instruction leaves open."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from bakeoff.quality.literals import DESCRIPTION, ExpectedText
from bakeoff.quality.names import IMPORT, NeededName
from bakeoff.quality.source_lines import ChangedFile, Line, is_code
from bakeoff.quality.task_text import TaskText
from bakeoff.quality.wording import content_words, quote

_BRANCH = re.compile(r"\b(if|elif|elsif|unless|case|when|catch|except)\b| \? |\|\||\?\?")
_COMPARISON = re.compile(r"\b(func \(.*\) Less|def __lt__|int compareTo|fn cmp)\(|def <=>")
_ORDER = re.compile(
    r"(?i)\b((sort|order|compar|rank)\w*( \S+){0,4} by|(a|de)scending|alphabetic\w*|lexic\w*"
    r"|numeric\w*|chronologic\w*|before|after|first|last|precedence)\b| < "
)
_ENDS_IN_STRING = re.compile(r'""[\s)\]},;]*$')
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
    said = " ".join((task.description, *(name.definition.summary for name in names)))
    sorts = any(re.search(r"(?i)\bsort", line.code) for line in task.failing.added)
    adds_order = _count(_COMPARISON, task.added) > _count(_COMPARISON, removed)
    if sorts and adds_order and not _ORDER.search(said):
        yield "the tests sort by a new order, which the instruction does not state"
    values = [
        value
        for file in task.failing.files
        for value in _replaced_values(file)
        if not task.says(value)
        if not any(piece in value for each in texts for piece in each.pieces)
    ]
    if unknown := sorted(task.not_in_tree(values)):
        yield f"an old test now expects {quote(unknown)}, which the instruction does not state"


def _count(pattern: re.Pattern[str], lines: Iterable[Line]) -> int:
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
