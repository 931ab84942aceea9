"""The fairness check: whether a task's instruction says what its failing tests demand."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import PurePosixPath

from bakeoff.core.candidate import Candidate
from bakeoff.core.task import Task
from bakeoff.core.text import count, printable
from bakeoff.quality import no_reference
from bakeoff.quality.literals import (
    ExpectedText,
    expected_errors,
    expected_flags,
    expected_numbers,
    expected_texts,
)
from bakeoff.quality.names import NeededName, needed_files, needed_names
from bakeoff.quality.packages import needed_packages
from bakeoff.quality.task_text import TaskText
from bakeoff.quality.unstated import unstated_behaviour
from bakeoff.quality.wording import gives_fix_away, other_topics, quote, says_too_little
from bakeoff.storage import Store

_MAX_TEXTS = 6
"""The most exact texts to add to an instruction. More would give the expected values away."""
_NAMES = "The tests use these new names and signatures:"


@dataclass(frozen=True)
class Fairness:
    """What a task's instruction lacks."""

    additions: str = ""
    """Markdown to append to the instruction. It gives no part of the fix away."""
    problems: tuple[str, ...] = ()
    """Why the task is unfair even with the additions."""
    missing: tuple[str, ...] = ()
    """Why the task is unfair as long as the additions are not made."""


def check_fairness(
    store: Store, task: Task, reference: Candidate | None, failing: Sequence[str] = ()
) -> Fairness:
    """Compare what the tests `failing` demand with the instruction and the starting tree.

    With no test named, every new or changed test counts. This function blocks and runs nothing.
    """
    text = TaskText.read(store, task, reference, failing)
    if not text.failing.files:
        return Fairness()
    if text.solution:
        return _against_reference(text)
    if task.environment.image:  # the project is inside the image, where its names cannot be read
        return Fairness()
    lists = {
        "names": no_reference.unknown_names(text),
        "command-line flags": no_reference.unknown_flags(text),
        "exact texts": no_reference.unknown_messages(text),
    }
    problems = (*says_too_little(text, (), ()),)
    return Fairness("\n\n".join(_sections(lists, {})), problems, (*_missing(lists),))


def _against_reference(task: TaskText) -> Fairness:
    """Check fairness for a task whose reference solution shows which names and texts are new."""
    names, flags, texts = needed_names(task), expected_flags(task), expected_texts(task)
    topics = other_topics(task, texts)
    problems = [*says_too_little(task, names, topics), *gives_fix_away(task)]
    problems = problems or [*unstated_behaviour(task, names, texts)]
    if packages := needed_packages(task):
        problems.append(f"the tests use packages that only the solution adds: {quote(packages)}")
    called = {name.definition.called for name in names}
    listed = {*called, *topics, *flags, *(flag[2:] for flag in flags)}
    texts = _unknown_texts(task, [expected for expected in texts if expected.text not in listed])
    shown = [expected.text for expected in texts]
    if any(expected.is_the_fix for expected in texts):
        problems.append(f"the tests expect exact text that is itself the fix: {quote(shown)}")
        shown = []
    elif len(texts) > _MAX_TEXTS:
        many = count(len(texts), "exact text")
        problems.append(f"the tests expect {many} that the instruction lacks: {quote(shown)}")
        shown = []
    files = [path for path in needed_files(task) if not _names_file(task, path)]
    lists = {
        "new files": files,
        "command-line flags": flags,
        "error types": [
            name for name in expected_errors(task) if not (name in called or task.says(name))
        ],
        "values": expected_numbers(task),
        "exact texts": shown,
    }
    names = [name for name in names if not task.says(name.definition.signature)]
    unstated = [name.definition.called for name in names if not name.is_stated]
    examples = {expected.text: expected.example for expected in texts if expected.example}
    sections = [*_name_sections(names), *_sections(lists, examples)]
    missing = _missing({"names or signatures": unstated, **lists})
    return Fairness(printable("\n\n".join(sections)), (*problems,), (*missing,))


def _unknown_texts(task: TaskText, texts: Sequence[ExpectedText]) -> list[ExpectedText]:
    """Return the texts with a part that the starting tree lacks."""
    unknown = task.not_in_tree(piece for expected in texts for piece in expected.pieces)
    return [expected for expected in texts if unknown.intersection(expected.pieces)]


def _names_file(task: TaskText, path: str) -> bool:
    """Return whether the instruction names a file, by its name or as a dotted module."""
    file = PurePosixPath(path)
    parts = file.parent.parts if file.stem == "__init__" else file.with_suffix("").parts
    return task.says(file.name) or task.says(".".join(parts[-2:]))


def _name_sections(names: Sequence[NeededName]) -> Iterator[str]:
    """Yield the Markdown that lists new names and signatures, by file."""
    if names:
        yield _NAMES
    for path, group in groupby(sorted(names, key=lambda name: name.path), lambda name: name.path):
        yield "\n".join([f"In `{path}`:", "", *dict.fromkeys(map(_name_item, group))])


def _name_item(name: NeededName) -> str:
    definition = name.definition
    item = f"- {_code_span(definition.signature)}"
    if definition.owner not in definition.signature:
        item += f" in `{definition.owner}`"
    return f"{item}: {definition.summary}" if name.is_new and definition.summary else item


def _sections(lists: dict[str, list[str]], examples: Mapping[str, str]) -> Iterator[str]:
    """Yield a Markdown list for each kind of demand that has items."""
    for kind, items in lists.items():
        if items:
            note = ", where `{}` stands for a value" * any("{}" in item for item in items)
            notes = {item: f", as in {_code_span(text)}" for item, text in examples.items()}
            bullets = (f"- {_code_span(item)}{notes.get(item, '')}" for item in items)
            yield "\n".join([f"The tests expect these {kind}{note}:", "", *bullets])


def _missing(lists: dict[str, list[str]]) -> Iterator[str]:
    """Yield a reason for each kind of demand that has items."""
    for kind, items in lists.items():
        if items:
            yield f"the tests need {kind} that the instruction lacks: {quote(items)}"


def _code_span(text: str) -> str:
    return f"`` {text} ``" if "`" in text else f"`{text}`"
