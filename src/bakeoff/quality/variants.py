"""Chooses the few weakened solutions that a task's tests are most likely to accept. This blocks."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, zip_longest

from bakeoff.core.candidate import Candidate
from bakeoff.core.task import Task
from bakeoff.core.testrun import TestId
from bakeoff.core.text import count, format_paths, one_line
from bakeoff.quality.edits import EditedFile, new_lines, read_text, syntax_of
from bakeoff.quality.expectations import expected_values, is_literal
from bakeoff.quality.undoing import Part, parts_of
from bakeoff.storage import Store, matches
from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.ecosystems.syntax import Function, Span

MAX_FUNCTIONS = 3
MAX_TRIVIAL = 6
"""The most variants in which a function is made trivial."""
MAX_UNDONE = 3
"""The most variants in which parts of the solution are undone."""
_MAX_FILES = 50
_LARGE_LINES = 4
_NOT_PRODUCT = tuple(
    f"**/{name}" for name in ("doc", "docs", "example", "examples", "benches", "benchmarks")
)


@dataclass(frozen=True)
class Weakened:
    """A variant of the reference solution that good tests would reject."""

    description: str
    """What it is, in words that continue "the tests accept"."""
    files: Mapping[str, str]
    """The text of each file that differs from the reference solution's."""
    unless: Mapping[str, str] | None = None
    """Files that leave out the change in question. If the tests accept these too, that change is
    beside the fix or reaches the tests through a build, and the variant shows nothing."""


class Variants:
    """The weakened variants of one task's reference solution."""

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
        self._size = sum(map(len, self._added.values()))

    def choose(self) -> list[Weakened]:
        """Return the variants in the order in which to try them. It is the same every time."""
        by_function = [self._trivial(*target) for target in self._targets()]
        in_turn = (each for row in zip_longest(*by_function) for each in row if each)
        return [*islice(in_turn, MAX_TRIVIAL), *islice(self._undone(), MAX_UNDONE)]

    def _edited_files(self) -> Iterator[EditedFile]:
        for path, entry in sorted(self._reference.changed.items()):
            syntax = syntax_of(path)
            if not syntax or matches(path, (*self._tests, *_NOT_PRODUCT)):
                continue
            if text := read_text(self._store, entry):
                old = syntax.read(path, read_text(self._store, self._base.get(path)))
                yield EditedFile(path, syntax, old, syntax.read(path, text))

    @cached_property
    def _test_text(self) -> str:
        """The tests that decide: the new lines of the hidden tests, or else the visible tests."""
        pairs = [(file.old.inline_tests, file.new.inline_tests) for file in self.files]
        for path, entry in sorted(self._hidden.items()):
            if not path.startswith("workspace/") and (syntax_of(path) or path.endswith(".sh")):
                old, new = (read_text(self._store, each) for each in (self._base.get(path), entry))
                pairs.append((old, new))
        if text := "\n".join(_changed_passages(old, new) for old, new in pairs).strip():
            return text
        named = {test.file for test in self._to_fix} & self._base.keys()
        paths = named or (path for path in self._base if matches(path, self._tests))
        readable = islice(filter(syntax_of, sorted(paths)), _MAX_FILES)
        texts = [read_text(self._store, self._base[path]) for path in readable]
        return "\n".join([*texts, *(new for _, new in pairs)])

    @cached_property
    def _test_words(self) -> set[str]:
        return _words(self._test_text)

    def _is_named(self, function: Function) -> bool:
        return function.name.rstrip("?!=") in self._test_words

    def _lines_in(self, file: EditedFile, function: Function) -> int:
        lines = self._added[file.path]
        return sum(line.end > function.start and line.start < function.body[1] for line in lines)

    def _targets(self) -> list[tuple[EditedFile, Function]]:
        """Return the functions that the task is about: the tests name them, or they are most of it.

        A small helper or accessor beside a larger change is not worth a flag.
        """
        changed = [
            (file, function)
            for file in self.files
            for function in file.changed_functions
            if not file.function_at(function.start)
        ]
        changed.sort(key=lambda each: -self._lines_in(*each))
        named = [each for each in changed if self._is_named(each[1])]
        least = min(_LARGE_LINES, self._size / 4)
        targets = named[:1] + [each for each in named[1:] if self._lines_in(*each) >= least]
        for each in changed[:1]:
            if each not in targets and 2 * self._lines_in(*each) >= self._size:
                targets.append(each)
        return targets[:MAX_FUNCTIONS]

    def _trivial(self, file: EditedFile, function: Function) -> list[Weakened]:
        """Return variants in which one function returns a constant, its argument or nothing."""
        syntax, old = file.syntax, file.before(function)
        unless = None
        if old and not (self._reference.paths == [file.path] and self._is_all(file, function)):
            unless = _edited(file, [(function.body, file.old.text[slice(*old.body)])])
        elif not old and self._reference.image:
            unless = self._without_source
        variants = []
        for value in self._values(file, function):
            body = syntax.returning(file.new, function, value)
            what = f"`return {one_line(value, 60)}` as the whole body" if value else "an empty body"
            where = f"`{function.name}` in {file.path}"
            files = _edited(file, [(function.body, body)])
            variants.append(Weakened(f"{what} of {where}", files, unless))
        return variants

    def _is_all(self, file: EditedFile, function: Function) -> bool:
        lines = [line for hunk in file.hunks for line in hunk.new]
        inside = (function.body[0] <= line.start < function.body[1] for line in lines)
        return len(file.changed_functions) == 1 and all(inside)

    def _values(self, file: EditedFile, function: Function) -> list[str]:
        """Return what a trivial version of a function might return, the likeliest first."""
        syntax, body = file.syntax, file.new.code[slice(*function.body)].strip()
        only = re.sub(r"^return\b\s*|\s*;$", "", body)
        if is_literal(only) or re.fullmatch(r"[A-Z_][A-Z_\d.:]*|pass|\.\.\.|", only):
            return []  # the right solution is a constant
        plain = list(syntax.constants_for(function))
        if plain == [""]:
            return plain
        if not (function.parameters or function.is_method):  # its result may rightly be constant
            return []
        expected = expected_values(self._test_text, function.name)
        arguments = [name for name in function.parameters[:2] if name != only]

        def results(values: Iterable[str]) -> list[str]:
            return [result for value in values if (result := syntax.as_result(function, value))]

        if len(expected.compared) > 1:  # no constant can pass
            return results(arguments[:1]) or results(expected.compared[:1])
        if expected.compared:
            return results(expected.compared)
        if file.before(function) and not self._is_named(function):
            return plain[:1]
        guesses = [*results(expected.nearby[:2]), *plain[:3], *results(arguments[:1])]
        return [value for value in dict.fromkeys(guesses) if value != only]

    def _undone(self) -> Iterator[Weakened]:
        """Yield variants that undo over half of the solution, and keep what the tests mention."""
        parts = [part for file in self.files for part in self._parts(file)]
        parts.sort(key=lambda part: -self._relevance(part))
        seen: list[list[Part]] = []
        total = sum(part.size for part in parts)
        # If the parts are the whole solution, one of them is needed for the tests to pass.
        for first in parts if total == self._size else [None, *parts]:
            undone = [part for part in parts if part is not first]
            for part in list(undone):
                if 2 * (sum(each.size for each in undone) - part.size) > self._size:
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
                len(re.findall(rf"\b{re.escape(function.name)}\b", each.new.code))
                for each in self.files
            )
            values, size = file.syntax.constants_for(function), self._lines_in(file, function)
            is_idle = uses == 1 and not self._is_named(function) and not file.before(function)
            if is_idle and values and size and not file.function_at(function.start):
                body = file.syntax.returning(file.new, function, values[0])
                unused.append(Part(file, function, function.body, body, size))
        return unused + [
            part
            for part in parts_of(file, self._added[file.path])
            if not any(each.span[0] <= part.span[0] < each.span[1] for each in unused)
        ]

    def _relevance(self, part: Part) -> float:
        """Return how likely the tests are to need a part, going by the words that they share."""
        words = _words(part.file.new.code[slice(*part.span)])
        return self._is_named(part.function) + len(words & self._test_words) / max(len(words), 1)

    def _without(self, parts: Sequence[Part], size: int) -> Weakened:
        files: dict[str, str] = {}
        places = []
        for file in self.files:
            if own := sorted((p for p in parts if p.file is file), key=lambda part: part.span):
                files |= _edited(file, [(part.span, part.replacement) for part in own])
                names = format_paths(list(dict.fromkeys(f"`{p.function.name}`" for p in own)))
                lines = [str(file.new.text.count("\n", 0, part.span[0]) + 1) for part in own]
                at = f"line{'s' * (len(lines) > 1)} {format_paths(lines)}"
                places.append(f"{names} in {file.path}, at {at}")
        share = f"{size} of its {count(self._size, 'new line')}"
        description = f"the solution with {share} undone: {'; '.join(places[:3])}"
        is_all_source = len(self.files) == len(self._reference.paths)
        needs_no_proof = is_all_source and not self._reference.image
        return Weakened(description, files, None if needs_no_proof else self._without_source)

    @property
    def _without_source(self) -> dict[str, str]:
        return {file.path: file.old.text for file in self.files}


def _edited(file: EditedFile, edits: Iterable[tuple[Span, str]]) -> dict[str, str]:
    text = file.new.text
    for (start, end), replacement in sorted(edits, reverse=True):
        text = text[:start] + replacement + text[end:]
    return {file.path: text}


def _changed_passages(old: str, new: str) -> str:
    """Return the lines of `new` that `old` lacks, each with the line before and after it."""
    known, lines = set(old.split("\n")), new.split("\n")
    changed = [index for index, line in enumerate(lines) if line not in known]
    shown = {index + step for index in changed for step in (-1, 0, 1)}
    return "\n".join(line for index, line in enumerate(lines) if index in shown)


def _words(text: str) -> set[str]:
    return set(re.findall(r"[\w$]+", text))
