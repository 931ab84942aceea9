"""Finds the part of a task's hidden files that its failing tests run."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bakeoff.quality.source_lines import ChangedFile, Line, block_at
from bakeoff.workspaces.ecosystems.languages import is_code

_FUNCTION = re.compile(r"(?:[@\w()]+ +)*?(?:def|func|fn|fun|void|function|int) +(\w+)")
_TITLED = re.compile(r"(?:t\.|Deno\.)?(?:it|test|specify|scenario|TEST_CASE)\b(?:\.\w+)* *[( ]")
_MACRO = re.compile(r"(?:\w*TEST\w*|\w+!)\((?:\w+, *)?(\w+) *[:)]")
_TEST_MARK = re.compile(r"#\[(\w+::)?(rs)?test\b|@\w*Test\b")
_COMPILED = (".go", ".rs", ".java", ".kt", ".c", ".h", ".cc", ".cpp", ".cs")
_RUN_BY_RUNNER = re.compile(r"(?i)_*(set_?up|tear_?down|before|after|init|main|testmain|pytest_)")


@dataclass(frozen=True, eq=False)
class HiddenTest:
    """One test in a hidden file."""

    path: str
    title: str
    head: Line
    lines: Sequence[Line]


@dataclass(frozen=True)
class FailingCode:
    """The failing tests, and their lines together with the imports and helpers that they use."""

    tests: Sequence[HiddenTest]
    files: Sequence[ChangedFile]
    """The hidden files. Each one's `after` is cut down to what the failing tests use."""
    must_compile: Sequence[Line] = ()
    """The lines of other tests in a compiled language. The failing ones cannot run without them."""

    @property
    def lines(self) -> list[Line]:
        return [line for file in self.files for line in file.after]

    @property
    def added(self) -> list[Line]:
        return [line for file in self.files for line in file.added]


def failing_code(hidden: Sequence[ChangedFile], failing: Sequence[str]) -> FailingCode:
    """Return the code of the tests whose ids are `failing`, or of all if none can be found."""
    tests = [test for file in hidden for test in _tests_in(file)]
    chosen = _locate(tests, failing) or tests
    unused = {line for test in tests for line in test.lines}
    unused -= {line for test in chosen for line in test.lines}
    unused_paths = {test.path for test in tests} - {test.path for test in chosen}
    files = [file for file in hidden if file.path not in unused_paths]
    if len(chosen) < len(tests):
        unused |= _unused_helpers(files, unused, {test.head for test in tests})
    kept = [
        ChangedFile(file.path, file.before, [line for line in file.after if line not in unused])
        for file in files
    ]
    optional = {
        line
        for test in tests
        if any(part.code.startswith("#[cfg(") for part in test.lines)
        for line in test.lines
    }
    must_compile = [
        line
        for file in hidden
        if file.path.endswith(_COMPILED)
        for line in file.added
        if (line in unused or file.path in unused_paths) and line not in optional
    ]
    return FailingCode(chosen, kept, must_compile)


def _tests_in(file: ChangedFile) -> Iterator[HiddenTest]:
    """Yield the tests in a hidden file: test functions, macros and `it("title")` blocks."""
    inside: set[Line] = set()
    for index, line in enumerate(file.after if is_code(file.path) else ()):
        named = _FUNCTION.match(line.code) or _MACRO.match(line.code)
        if line in inside or not (named or _TITLED.match(line.code)):
            continue
        block = block_at(file.after, index)
        if not named:
            # `test.each([...])("title", ...)` has its title after the table.
            starts = (part for part in block if part is line or part.code[:1] in ("]", ")"))
            strings = [text for part in (*starts, *block) for text in part.strings]
            title = next(iter(strings), "")
        elif (
            re.match(r"(?i)test(?!main)|example|benchmark|fuzz", named[1])
            or (named.re is _MACRO and not line.code.startswith(("assert", "print", "panic")))
            or any(_TEST_MARK.match(part.code) for part in block)
        ):
            title = named[1]
        else:
            continue
        inside.update(block)
        yield HiddenTest(file.path, title, line, block)


def _locate(tests: Sequence[HiddenTest], failing: Sequence[str]) -> list[HiddenTest]:
    """Return the tests that the ids name, in whatever way their runner spells them."""
    by_title: dict[str, list[HiddenTest]] = defaultdict(list)
    for test in tests:
        by_title[test.title].append(test)
    located: set[HiddenTest] = set()
    for name in failing:
        titles = [title for title in by_title if title in name and _ends_id(title, name)]
        if not titles:  # a computed title, or the id of a whole file
            located.update(
                test
                for test in tests
                if re.search(r"[$#]\{|%[sdijop]|\$\w|^$", test.title) or name == test.path
            )
            continue
        # The test's own title comes last, after those of its file and its suites.
        title = max(titles, key=lambda title: (name.rfind(title) + len(title), len(title)))
        words = set(re.findall(r"\w+", name))
        fits = {test: len(words & _surroundings(test)) for test in by_title[title]}
        located.update(test for test, fit in fits.items() if fit == max(fits.values()))
    return [test for test in tests if test in located]


def _ends_id(title: str, name: str) -> bool:
    """Return whether `title` ends the id `name`, apart from a case such as `[1]` or `/empty`."""
    return bool(title and re.search(rf"(?<![^\W_]){re.escape(title)}($|[\[(/{{]| [#(\[]|::)", name))


def _surroundings(test: HiddenTest) -> set[str]:
    """Return the words in a test's path and in the classes or suites around it."""
    around = (line.text for line in test.head.ancestors())
    return set(re.findall(r"\w+", " ".join((test.path, *around))))


def _unused_helpers(files: Sequence[ChangedFile], unused: set[Line], heads: set[Line]) -> set[Line]:
    """Return the lines of the helper functions that only the `unused` lines call."""
    helpers: dict[str, set[Line]] = defaultdict(set)
    for file in files:
        for index, line in enumerate(file.after):
            named = _FUNCTION.match(line.code)
            if named and not line.parent and line not in heads:
                block = block_at(file.after, index)
                is_automatic = any("autouse" in part.code for part in block)
                if not (is_automatic or _RUN_BY_RUNNER.match(named[1])):
                    helpers[named[1]].update(block)
    skipped = unused.union(*helpers.values())
    waiting = [line for file in files for line in file.after if line not in skipped]
    while waiting:
        line = waiting.pop()
        for name in (*line.names, *line.strings):
            waiting += helpers.pop(name, ())
    return set[Line]().union(*helpers.values())
