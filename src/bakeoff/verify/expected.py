"""Works out which tests a candidate must pass, from the task's lists and from control runs."""

import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from bakeoff.core.testrun import TestId, TestOutcome, TestResult, TestRun
from bakeoff.storage import matches
from bakeoff.verify.spellings import TestIndex
from bakeoff.workspaces.ecosystems import ecosystems


@dataclass(frozen=True)
class Baseline:
    """What the control runs show about a task's tests on this machine."""

    reference: TestRun | None = None
    """The reference solution's run. None if the task has no reference that works."""
    start: TestRun = field(default_factory=TestRun)
    """The starting workspace's run. It is empty if the reference's run settles everything."""
    reference_tests: Collection[str] = ()
    """The test files that the reference itself adds or edits. Candidates need not have them."""
    varying: Collection[TestId] = ()
    """The control's tests whose names change from run to run."""
    has_skips: bool = False
    """Whether the task's own tests contain code that skips a test."""
    own_skips: Collection[TestId] = ()
    """The skipped tests that the candidate itself added."""

    @property
    def control(self) -> TestRun:
        return self.start if self.reference is None else self.reference

    @cached_property
    def expected(self) -> list[TestId]:
        """The tests that the reference passes or, with no reference, that the start runs."""
        if self.reference is None:
            ran = (result for result in self.start if result.outcome is not TestOutcome.SKIPPED)
            return [result.id for result in ran if result.id.name]
        passed = (result.id for result in self.reference if result.passed)
        return [test for test in passed if not self._is_added_by_reference(test)]

    def _is_added_by_reference(self, test: TestId) -> bool:
        """Return whether the reference solution itself added a test."""
        if test in self.start.results:
            return False
        if is_inline(test):
            return True
        if not self.reference_tests:
            return False
        # Without a file, only the start's run could have shown that the test is the task's.
        return not test.file or any(
            f"{path}/".startswith(f"{test.file}/") for path in self.reference_tests
        )

    def substitutes(self, run: TestRun) -> Mapping[TestId, TestId]:
        """Pair each test of the control that `run` lacks with a new test beside it, if any."""
        new: defaultdict[TestId, deque[TestId]] = defaultdict(deque)
        for result in sorted(run, key=lambda result: result.passed):
            if result.id.name and result.id not in self.control.results:
                new[_group(result.id)].append(result.id)
        absent = (test for test in self.control.results if test.name and test not in run.results)
        return {test: new[_group(test)].popleft() for test in absent if new[_group(test)]}

    def moved(self, run: TestRun) -> Mapping[TestId, TestId]:
        """Pair each inline test or doctest that `run` lacks with a new one of its last name."""
        new: defaultdict[str, deque[TestId]] = defaultdict(deque)
        for result in sorted(run, key=lambda result: result.passed):
            if result.id not in self.control.results and is_in_source(result.id):
                new[last_name(result.id)].append(result.id)
        lost = (test for test in self.control.results if new and test not in run.results)
        absent = (test for test in lost if is_in_source(test) and not run.result_for(test))
        return {test: new[last_name(test)].popleft() for test in absent if new[last_name(test)]}


def last_name(test: TestId) -> str:
    """Return a test's name without the modules that a doctest's name starts with."""
    return re.split(r"\.|::", test.name)[-1]


def is_in_source(test: TestId) -> bool:
    """Return whether a test is an inline test or a doctest, which moves with the code it tests."""
    if not test.name or matches(test.file, ecosystems().test_globs):
        return False
    # Python names a doctest by its module, as in `calc.core.add`.
    dotted = re.fullmatch(r"(\w+)(?:\.\w+)+", test.name)
    places = re.split(r"[./]", "/".join((test.file, *test.suites)))
    return is_inline(test) or bool(dotted and dotted[1] in places)


def is_inline(test: TestId) -> bool:
    """Return whether a test lies in a source file, where the reference may have added it."""
    known = ecosystems()
    return matches(test.file, known.inline_tests) and not matches(test.file, known.test_globs)


def is_unit_test(test: TestId) -> bool:
    """Return whether a test lies in a source file, and is not an example in its documentation."""
    return is_inline(test) and test.suites != ("doctests",)


def _group(test: TestId) -> TestId:
    """Return the parametrised test that a case belongs to, or the suite of any other test."""
    return test.without_parameters if test.parameters else TestId(test.file, test.suites)


class ListedTests:
    """Resolves the names that a task lists to the tests that they stand for.

    Names are looked up in the control's run. Otherwise a candidate could remove a test and have a
    different one with the same short name count in its place.
    """

    def __init__(self, names: Sequence[str], baseline: Baseline, run: Iterable[TestResult]) -> None:
        self._baseline = baseline
        self._control = TestIndex(baseline.control)
        self._candidate = TestIndex(run if baseline.reference is None else ())
        self._found = {
            name: list(dict.fromkeys(self._control.find(name) + self._candidate.find(name)))
            for name in names
        }
        self._listed = {test for tests in self._found.values() for test in tests}

    def resolve(self, name: str, *, fails_at_start: bool = False) -> list[TestId] | None:
        """Return the tests that must pass for `name`, or None if the reference passes none."""
        tests = self._found[name] or self._renamed(name, fails_at_start)
        if (reference := self._baseline.reference) is None:
            return tests
        return [test for test in tests if test in reference.passed] or None

    def _renamed(self, name: str, fails_at_start: bool) -> list[TestId]:
        """Return the unlisted cases of a test whose listed case not even the control has.

        A parameter such as today's date gives a case a new name.
        """
        cases = self._control.other_cases(name)
        if fails_at_start:
            cases = [test for test in cases if test not in self._baseline.start.passed]
        elif not cases:
            cases = self._candidate.other_cases(name)
        return [test for test in cases if test not in self._listed]
