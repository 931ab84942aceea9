"""Finds the tests that a change fixes, and those that it keeps, in as few runs as is safe.

The whole suite runs once with the change and once without, because a test's result can depend
on the other tests. The tests that the change fixes or breaks are then repeated alone. The whole
suite runs a second round only if their results differ.
"""

import time
from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from bakeoff.core.testrun import TestId, TestRun
from bakeoff.mining.change import Change
from bakeoff.mining.journal import Dropped
from bakeoff.mining.old_tests import absent_tests
from bakeoff.mining.runs import CRASH, WHOLE_SUITE, failing, first_failure, format_tests, run_tests
from bakeoff.workspaces import WorkspaceFactory


@dataclass(frozen=True)
class Round:
    """A run without the change's source, and one with it."""

    change: Change
    before: TestRun
    after: TestRun
    is_by_name: bool = False
    """Whether the run with the source was narrowed to single tests."""
    seconds: float | None = None
    """How long that run took, in the first round."""
    all_tests: frozenset[TestId] = frozenset()
    """Every test of that run, if narrowing a run to them is known to skip none. Else empty."""

    @property
    def fixed(self) -> set[TestId]:
        passed = self.after.passed
        return failing(self.before, passed) | absent_tests(self.change, self.before, passed)

    @property
    def broken(self) -> set[TestId]:
        return failing(self.after, self.before.passed)

    @property
    def kept(self) -> frozenset[TestId]:
        return self.before.passed & self.after.passed

    def differences(self, other: "Round", asked: Set[TestId] = frozenset()) -> set[TestId]:
        """Return the tests whose results differ in `other`, which should have run those `asked`."""
        flipped = {
            test
            for ours, theirs in ((self.before, other.before), (self.after, other.after))
            for test in ours.passed ^ theirs.passed
            if test in ours.results and test in theirs.results
        }
        unconfirmed = (self.fixed - other.fixed) | (self.broken - other.broken)
        return (flipped | (unconfirmed & asked)) - {WHOLE_SUITE}


@dataclass(frozen=True)
class Agreement:
    """What all the runs of a change agree on."""

    first: Round
    fixed: Set[TestId]
    kept: Set[TestId]
    passes_alone: bool | None = None
    """Whether the fixed tests pass when no others run. None means that this was not tried."""


async def find_agreement(factory: WorkspaceFactory, change: Change) -> Agreement:
    """Run the tests until each fixed one was seen twice on each side, or raise `Dropped`."""
    quick = await _try_changed_files(factory, change)
    first = await _first_round(factory, change)
    if not first.fixed:
        if not quick and _fails_in_changed_file(change, first.after):
            raise Dropped("fails_after", first_failure(first.after))
        raise Dropped("passes_before")
    if not (deciding := (first.fixed | first.broken) - {WHOLE_SUITE}):
        return _agree([first, await _run_round(factory, change)])

    doubtful = first.differences(quick) if quick else set()
    if quick and deciding <= quick.fixed:
        check = quick
    else:
        check = await _run_round(factory, change, deciding)
        if _size(check.after) >= _size(first.after):  # the runner cannot be narrowed
            return _agree([first, check])
        doubtful |= first.differences(check, deciding)
    if not doubtful:
        return _agree([first], passes_alone=check.is_by_name or None)
    # A test that depends on others differs every time that it runs alone. A flaky one need not.
    flaky = doubtful - first.differences(await _run_round(factory, change, doubtful), doubtful)
    return _agree([first, await _run_round(factory, change)], flaky, passes_alone=False)


async def _try_changed_files(factory: WorkspaceFactory, change: Change) -> Round | None:
    """Run only the changed test files, which drops most unusable changes quickly."""
    if "{tests}" not in change.recipe.command or not (files := change.test_files):
        return None
    whole_files = {TestId(file) for file in files}
    before = await run_tests(factory, change, solved=False, files=files, only=whole_files)
    if before.passed and not before.failures:
        raise Dropped("passes_before")
    failed = {failure.id for failure in before.failures} - {WHOLE_SUITE}
    if failed and all(test.name for test in failed):
        after = await run_tests(factory, change, solved=True, files=files, only=failed)
        if failed <= after.passed:
            return Round(change, before, after, is_by_name=True)
    after = await run_tests(factory, change, solved=True, files=files, only=whole_files)
    if _ran_and_failed(after) and _ran_and_failed(before) and not failing(before, after.passed):
        raise Dropped("fails_after", first_failure(after))
    return Round(change, before, after)


async def _first_round(factory: WorkspaceFactory, change: Change) -> Round:
    """Run the task's own verifier with the change, and the same tests without it."""
    began = time.monotonic()
    after = await run_tests(factory, change, solved=True)
    seconds = time.monotonic() - began
    if not after.passed:
        raise Dropped("fails_after", first_failure(after))
    # No test is left out, but the runner need not build the cases that the project deselects.
    before = await run_tests(factory, change, solved=False, only=after.results.keys())
    first = Round(change, before, after, seconds=seconds)
    functions = {test.without_parameters for test in before.results}
    if any(test.without_parameters not in functions for test in after.passed - first.fixed):
        # The report and the runner may name a test differently, so narrowing may have skipped it.
        return replace(first, before=await run_tests(factory, change, solved=False))
    return replace(first, all_tests=frozenset(after.results.keys() - {WHOLE_SUITE}))


async def _run_round(
    factory: WorkspaceFactory, change: Change, only: Collection[TestId] = ()
) -> Round:
    after = await run_tests(factory, change, solved=True, only=only)
    if not (after.passed or only):
        raise Dropped("flaky", first_failure(after))
    before = await run_tests(factory, change, solved=False, only=only)
    return Round(change, before, after, is_by_name=bool(only))


def _agree(
    rounds: Sequence[Round], flaky: Set[TestId] = frozenset(), passes_alone: bool | None = None
) -> Agreement:
    """Return the tests with the same results in each round of the whole suite, or raise `Dropped`.

    That leaves out flaky tests, and tests whose names vary between runs.
    """
    if broken := set.intersection(*(round_.broken for round_ in rounds)) - flaky:
        raise Dropped("breaks_tests", format_tests(broken))
    fixed = set.intersection(*(round_.fixed for round_ in rounds)) - flaky
    # The status may be decided by something that no reporter sees, such as a second script.
    if fixed != {WHOLE_SUITE}:
        fixed.discard(WHOLE_SUITE)
    if not fixed:
        raise Dropped("flaky")
    kept = frozenset.intersection(*(round_.kept for round_ in rounds)) - flaky - {WHOLE_SUITE}
    return Agreement(rounds[0], fixed, kept, passes_alone)


def _size(run: TestRun) -> int:
    """Return the number of tests that ran, without the records about files or the command."""
    return sum(bool(test.name) for test in run.results.keys() - run.skipped - {WHOLE_SUITE})


def _ran_and_failed(run: TestRun) -> bool:
    return any(failure.id != CRASH for failure in run.failures)


def _fails_in_changed_file(change: Change, run: TestRun) -> bool:
    """Return whether a test of a changed file failed. JUnit may name only the file's module."""
    modules = {PurePosixPath(file).stem for file in change.test_files}
    return any(
        failure.id.file in change.tests.changed
        or not modules.isdisjoint(".".join(failure.id.suites).split("."))
        for failure in run.failures
    )
