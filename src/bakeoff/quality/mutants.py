"""Chooses the few weakened solutions that a task's tests are most likely to accept. This blocks."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, zip_longest
from operator import attrgetter

from bakeoff.core.candidate import Candidate, Entry
from bakeoff.core.task import Task
from bakeoff.core.testrun import TestId
from bakeoff.core.text import count, format_paths, one_line
from bakeoff.quality.edits import EditedFile, new_lines
from bakeoff.quality.expectations import expected_values, wanted_values
from bakeoff.quality.files import NOT_BUILT, NOT_PRODUCT, SUPPORTING_FOLDERS, text_of
from bakeoff.quality.trivial import is_established, trivial_results
from bakeoff.quality.undoing import Part, parts_of
from bakeoff.storage import Store, matches
from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.ecosystems.languages import syntax_of
from bakeoff.workspaces.ecosystems.syntax import Function, Span

_MAX_FUNCTIONS = 3
_MAX_TRIVIAL = 6
"""The most mutants in which a function is made trivial."""
_MAX_UNDONE = 3
"""The most mutants in which parts of the solution are undone."""
_MAX_FILES = 50
_LARGE_LINES = 4
_Place = tuple[EditedFile, Function]


@dataclass(frozen=True)
class Mutant:
    """A weakened copy of the reference solution, which good tests would reject."""

    description: str
    """What it is, in words that continue "the tests accept"."""
    files: Mapping[str, str]
    """The text of each file that differs from the reference solution's."""
    control: Mapping[str, str]
    """The files with the weakened change left out completely. If the tests accept these too, the
    mutant shows nothing: that change is not the fix, or reaches the tests only through a build.
    It is empty if neither is possible."""
    guess: tuple[_Place, str] | None = None
    """The function that is made trivial, and what it returns."""


class Mutants:
    """The mutants of one task's reference solution."""

    def __init__(
        self, store: Store, task: Task, reference: Candidate, to_fix: Collection[TestId] = ()
    ) -> None:
        assert task.verifier
        self._store, self._reference, self._to_fix = store, reference, to_fix
        self._base = store.tree(reference.base)
        self._hidden = store.tree(task.verifier.files) if task.verifier.files else {}
        self._tests = (*ecosystems().test_globs, *ecosystems().runner_hooks)
        self.files = list(islice(self._edited_files(), _MAX_FILES))
        self._added = new_lines(self.files)
        self._changed = [
            (file, function)
            for file in self.files
            for function in file.changed_functions
            if not file.function_at(function.start)
        ]
        self._size = sum(map(len, self._added.values()))

    def choose(self) -> list[Mutant]:
        """Return the mutants in the order in which to try them. It is the same every time."""
        by_function = [self._trivial(*target) for target in self._targets()]
        in_turn = (mutant for row in zip_longest(*by_function) for mutant in row if mutant)
        return [*islice(in_turn, _MAX_TRIVIAL), *self._undone()] or self._fallback()

    def _fallback(self) -> list[Mutant]:
        """Return mutants for a solution that has no main function and no large part to undo.

        Its most changed function is made trivial. A very small solution can only be undone whole.
        """
        for file, function in sorted(self._changed, key=lambda place: -self._lines_in(*place)):
            if self._lines_in(file, function) and (mutants := self._trivial(file, function)):
                return mutants
        if self._size >= _LARGE_LINES:
            return []
        undone = {file.path: file.old.text for file in self.files}
        return [Mutant("the source as it was", undone, control=undone)]

    def next_guess(self, rejected: Mutant, messages: Iterable[str]) -> Mutant | None:
        """Return a mutant that returns what the failed tests wanted, if that is one literal.

        It finds a value that a test holds in a variable or a table, far from the call.
        """
        if not rejected.guess:
            return None
        (file, function), returned = rejected.guess
        wanted = wanted_values(messages, returned)
        has_input = function.parameters or function.is_method
        compared = expected_values(self._test_text, function.name).compared
        if len(wanted) != 1 or compared or not has_input or is_established(file, function):
            return None
        value = file.syntax.as_result(function, wanted[0])
        return self._returning(file, function, value) if value else None

    def _text(self, entry: Entry | None) -> str:
        """Return a file's text in a form that can be written back, whatever its encoding."""
        return text_of(self._store, entry, "surrogateescape")

    def _edited_files(self) -> Iterator[EditedFile]:
        for path, entry in sorted(self._reference.changed.items()):
            syntax = syntax_of(path)
            if not syntax or matches(path, (*self._tests, *NOT_PRODUCT, *SUPPORTING_FOLDERS)):
                continue
            if text := self._text(entry):
                old = syntax.read(path, self._text(self._base.get(path)))
                yield EditedFile(path, syntax, old, syntax.read(path, text))

    @cached_property
    def _test_text(self) -> str:
        """The tests that decide: the new lines of the hidden tests, or else the visible tests."""
        inline = [(file.old.inline_tests, file.new.inline_tests) for file in self.files]
        passages = [_changed_passages("", old, new) for old, new in inline]
        for path, entry in sorted(self._hidden.items()):
            if not path.startswith("workspace/") and (syntax_of(path) or path.endswith(".sh")):
                old, new = (self._text(version) for version in (self._base.get(path), entry))
                passages.append(_changed_passages(path, old, new))
        if text := "\n".join(passages).strip():
            return text
        named = {test.file for test in self._to_fix} & self._base.keys()
        paths = named or (path for path in self._base if matches(path, self._tests))
        readable = islice(filter(syntax_of, sorted(paths)), _MAX_FILES)
        texts = [self._text(self._base[path]) for path in readable]
        return "\n".join([*texts, *(new for _, new in inline)])

    @cached_property
    def _test_words(self) -> set[str]:
        return _words(re.sub(r"\bdef \w+", "", self._test_text))

    def _is_named(self, function: Function) -> bool:
        """Return whether the tests mention a function's name."""
        return function.name.rstrip("?!=") in self._test_words

    def _lines_in(self, file: EditedFile, function: Function) -> int:
        """Count the solution's new lines in a function."""
        lines = self._added[file.path]
        return sum(line.end > function.start and line.start < function.body[1] for line in lines)

    def _targets(self) -> list[_Place]:
        """Return the functions to make trivial: those that the tests name, or most of the change.

        A small helper or accessor in a larger change is no reason to flag a task.
        """
        changed = sorted(self._changed, key=lambda place: -self._lines_in(*place))
        named = [place for place in changed if self._is_named(place[1])]
        least = min(_LARGE_LINES, self._size / 4)
        targets = named[:1] + [place for place in named[1:] if self._lines_in(*place) >= least]
        for place in changed[:1]:
            if place not in targets and 2 * self._lines_in(*place) >= self._size:
                targets.append(place)
        return targets[:_MAX_FUNCTIONS]

    def _trivial(self, file: EditedFile, function: Function) -> list[Mutant]:
        """Return mutants in which one function returns a constant, its argument or nothing."""
        values = trivial_results(file, function, self._test_text, is_named=self._is_named(function))
        return [self._returning(file, function, value) for value in values]

    def _returning(self, file: EditedFile, function: Function, value: str) -> Mutant:
        """Return the mutant in which a function only returns `value`."""
        # A function may be written once for each platform, and the tests run only one of those.
        copies = [place for place in self._changed if _is_copy(place[1], function)]
        is_helper = not (file.before(function) or self._is_named(function))
        what = f"`return {one_line(value, 60)}` as the whole body" if value else "an empty body"
        return Mutant(
            f"{what} of `{function.name}` in {file.path}",
            _edited(
                (own, copy.body, own.syntax.returning(own.new, copy, value)) for own, copy in copies
            ),
            self._without_change(() if is_helper else copies, function),
            ((file, function), value),
        )

    def _without_change(self, copies: Sequence[_Place], function: Function) -> dict[str, str]:
        """Return the files with `copies` as they were or, if there are none, their callers."""
        places = copies or [
            (file, caller)
            for file, caller in self._changed
            if function.name in _words(file.new.bare[slice(*caller.body)])
        ]
        return (
            _edited(
                (file, changed.body, file.old.text[slice(*old.body)])
                for file, changed in places
                if (old := file.before(changed))
            )
            or self._without_source()
        )

    def _undone(self) -> Iterator[Mutant]:
        """Yield mutants that undo over half of the solution, and keep what the tests mention."""
        parts = [part for file in self.files for part in self._parts(file)]
        parts.sort(key=lambda part: -self._relevance(part))
        seen: list[list[Part]] = []
        total = sum(part.size for part in parts)
        # If the parts are the whole solution, one of them is needed for the tests to pass.
        firsts: list[Part | None] = [*parts] if total == self._size else [None, *parts]
        # With many parts, keeping another one first gives nearly the same mutant again.
        for first in firsts[: _MAX_UNDONE if len(parts) <= _MAX_UNDONE + 1 else 1]:
            undone = [part for part in parts if part is not first]
            for part in list(undone):
                if 2 * (sum(other.size for other in undone) - part.size) > self._size:
                    undone.remove(part)
            size = sum(part.size for part in undone)
            if 2 * size > self._size and size > 1 and undone not in seen:
                seen.append(undone)
                yield self._without(undone, size)

    def _parts(self, file: EditedFile) -> list[Part]:
        """Return a file's parts. A new function that nothing uses is one part."""
        unused = []
        for function in file.changed_functions:
            uses = sum(
                len(re.findall(rf"\b{re.escape(function.name)}\b", other.new.code))
                for other in self.files
            )
            values, size = file.syntax.constants_for(function), self._lines_in(file, function)
            is_unused = uses == 1 and not self._is_named(function) and not file.before(function)
            if is_unused and values and size and not file.function_at(function.start):
                body = file.syntax.returning(file.new, function, values[0])
                unused.append(Part(file, function, function.body, body, size))
        return unused + [
            part
            for part in parts_of(file, self._added[file.path])
            if not any(whole.span[0] <= part.span[0] < whole.span[1] for whole in unused)
        ]

    def _relevance(self, part: Part) -> float:
        """Return how likely the tests are to need a part, going by the words that they share."""
        words = _words(part.file.new.code[slice(*part.span)])
        return self._is_named(part.function) + len(words & self._test_words) / max(len(words), 1)

    def _without(self, parts: Sequence[Part], size: int) -> Mutant:
        """Return the mutant in which these parts, of `size` new lines, are undone."""
        places = []
        for file in self.files:
            if own := sorted(
                (part for part in parts if part.file is file), key=lambda part: part.span
            ):
                names = format_paths(list(dict.fromkeys(f"`{part.function.name}`" for part in own)))
                lines = [str(file.new.text.count("\n", 0, part.span[0]) + 1) for part in own]
                at = f"line{'s' * (len(lines) > 1)} {format_paths(lines)}"
                places.append(f"{names} in {file.path}, at {at}")
        share = f"{size} of its {count(self._size, 'new line')}"
        description = f"the solution with {share} undone: {'; '.join(places[:3])}"
        files = _edited((part.file, part.span, part.replacement) for part in parts)
        return Mutant(description, files, self._without_source())

    def _without_source(self) -> dict[str, str]:
        """Return the source as it was, if the solution's other files could make the tests pass."""
        others = set(self._reference.paths) - {file.path for file in self.files}
        if self._reference.image or not all(matches(path, NOT_BUILT) for path in others):
            return {file.path: file.old.text for file in self.files}
        return {}


def _is_copy(first: Function, second: Function) -> bool:
    """Return whether two functions are one and the same, or versions for different platforms."""
    signature = attrgetter("name", "parameters", "result")
    return first is second or (signature(first) == signature(second) and not first.is_method)


def _edited(edits: Iterable[tuple[EditedFile, Span, str]]) -> dict[str, str]:
    """Return the text of each file with spans of it replaced. They must not overlap."""
    texts: dict[str, str] = {}
    for file, (start, end), replacement in sorted(edits, key=lambda edit: edit[1], reverse=True):
        text = texts.get(file.path, file.new.text)
        texts[file.path] = text[:start] + replacement + text[end:]
    return texts


def _changed_passages(path: str, old: str, new: str) -> str:
    """Return the code on the lines of `new` that `old` lacks, and on the lines next to those."""
    known, lines = set(old.split("\n")), new.split("\n")
    changed = [index for index, line in enumerate(lines) if line not in known]
    shown = {index + step for index in changed for step in (-1, 0, 1)}
    if changed and (syntax := syntax_of(path)):
        lines = syntax.without_comments(path, new)[0].split("\n")
    return "\n".join(line for index, line in enumerate(lines) if index in shown)


def _words(text: str) -> set[str]:
    return set(re.findall(r"[\w$]+", text))
