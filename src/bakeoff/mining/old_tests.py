"""Separates the tests that a change fixes from old tests that only failed to load with them.

New tests often do not compile or import before the change, so their package's old tests fail
too. Counting those as fixed would inflate a partial score.
"""

import re
from collections.abc import Collection, Set
from difflib import SequenceMatcher

from bakeoff.core.files import MB
from bakeoff.core.testrun import TestId, TestOutcome, TestRun
from bakeoff.mining.change import Change
from bakeoff.storage import Store
from bakeoff.verify.expected import is_inline, is_unit_test, last_name
from bakeoff.workspaces.ecosystems import ecosystems


def absent_tests(change: Change, before: TestRun, passing: Collection[TestId]) -> set[TestId]:
    """Return the tests that cannot run before the change, and so have no result.

    They lie in a source file that the change adds, or come after a test that crashes.
    """
    return {
        test
        for test in passing
        if not before.result_for(test)
        if (change.adds_files_with_tests and is_unit_test(test))
        or any(ecosystem.was_cut_off(test, before) for ecosystem in ecosystems())
    }


def needs_parent_run(before: TestRun, fixed: Collection[TestId]) -> bool:
    """Return whether some of the fixed tests may be old ones that did not load."""
    return any(_never_ran(before, test) for test in fixed)


def regroup(
    store: Store,
    change: Change,
    before: TestRun,
    parent: TestRun,
    fixed: Set[TestId],
    kept: Set[TestId],
) -> tuple[set[TestId], set[TestId]]:
    """Return the fixed and the kept tests, with those that pass on the parent among the kept.

    `parent` is a run of the parent with its own tests. If every test is an old one, those that the
    change edited count as fixed, or else those of the files that it edited.
    """
    old = {test for test in fixed if test in parent.passed and _never_ran(before, test)}
    # A doctest is part of the solution, so a candidate need not have a new one.
    hidden = {test for test in fixed if is_unit_test(test) or not is_inline(test)}
    decisive = hidden - old
    if not decisive:
        edited = _edited_text(store, change)
        decisive = (
            {test for test in hidden if _is_named_in(test, edited)}
            or {test for test in hidden if test.file in change.tests.changed}
            or hidden
        )
    return decisive, (set(kept) | old) - decisive


def _never_ran(run: TestRun, test: TestId) -> bool:
    result = run.results.get(test)
    return result is None or result.outcome is TestOutcome.LOAD_FAILED


def _is_named_in(test: TestId, text: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(last_name(test))}(?!\w)", text))


def _edited_text(store: Store, change: Change) -> str:
    """Return the edited lines of the tests, each with the lines that open the blocks around it."""
    base, edited = store.tree(change.source.base), []
    for path in change.tests.changed.keys() & base.keys():
        entries = (base[path], change.tests.changed[path])
        if any(entry.type != "file" or entry.size > MB for entry in entries):
            continue
        old, new = (
            store.get(version.sha256).decode(errors="replace").splitlines() for version in entries
        )
        for action, _, _, start, end in SequenceMatcher(None, old, new).get_opcodes():
            if action != "equal":
                edited += new[start:end]
                for number in range(start, min(max(end, start + 1), len(new))):
                    edited += _opening_lines(new, number)
    return "\n".join(edited)


def _opening_lines(lines: list[str], number: int) -> list[str]:
    """Return the lines that open the blocks around a line, judging by indentation."""
    openers, depth = [], _indent(lines[number])
    while depth and (number := number - 1) >= 0:
        if lines[number].strip() and _indent(lines[number]) < depth:
            openers.append(lines[number])
            depth = _indent(lines[number])
    return openers


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
