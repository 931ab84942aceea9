"""Compares a check's results on a candidate with its results on the starting tree."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

from bakeoff.core.outcomes import Verdict, VerificationStatus
from bakeoff.core.testrun import TestId, TestOutcome, TestResult, TestRun

WHOLE_CHECK = TestId()
"""Stands for a check as a whole, where nothing says which part of it failed."""
_MESSAGE_CHARACTERS = 2000


@dataclass(frozen=True)
class CheckResult:
    """One run of one of a race's checks."""

    verdict: Verdict
    tests: tuple[TestResult, ...] = ()
    findings: tuple[TestResult, ...] = ()
    """What a linter reported, if the check failed and no test did."""
    timed_out: bool = False
    only_files: tuple[str, ...] = ()
    """The test files that the run was limited to, if it was."""

    @property
    def passed(self) -> bool | None:
        """Whether the check passed. None means an error that the candidate did not cause."""
        return None if self.verdict.status is VerificationStatus.ERROR else self.verdict.passed

    @cached_property
    def results(self) -> TestRun:
        """The tests and findings. If none explains a failed run, `WHOLE_CHECK` fails instead."""
        if self.passed:
            return TestRun.of(test for test in self.tests if not test.outcome.is_failure)
        named = TestRun.of([*map(self._with_timeout, self.tests), *self.findings])
        if named.failures and not self.timed_out:
            return named
        message = f"{self.verdict.message}\n{self.verdict.log[-_MESSAGE_CHARACTERS:]}".strip()
        return TestRun.of([*named, TestResult(WHOLE_CHECK, TestOutcome.ERROR, message)])

    def _with_timeout(self, test: TestResult) -> TestResult:
        """Add the timeout's message to a test's error, since that test may have been cut off."""
        if not (self.timed_out and test.outcome is TestOutcome.ERROR):
            return test
        return replace(test, message=f"{test.message}\n{self.verdict.message}")

    @property
    def names_its_failures(self) -> bool:
        return WHOLE_CHECK not in self.results.results

    def failure_of(self, test: TestId) -> TestResult | None:
        """Return the failure of a test, or of the file, suite or check that holds it."""
        if test == WHOLE_CHECK:
            return next(iter(self.results.failures), None)
        result = self.results.result_for(test)
        return result if result and result.outcome.is_failure else None


@dataclass(frozen=True)
class CheckChange:
    """How a candidate changed the results of one check. Flaky tests are left out."""

    passed: bool | None
    """Whether nothing fails. None means an error that the candidate did not cause."""
    comparable: bool = True
    """False if the check fails before and after, and does not say what fails."""
    broken: Sequence[TestResult] = ()
    """The failures that the starting tree does not have."""
    unfixed: Sequence[TestResult] = ()
    """The failures that the starting tree has too."""
    fixed: Collection[TestId] = ()
    """The tests that fail on the starting tree and pass now. `WHOLE_CHECK` if a check that names
    no such test passes now."""
    harmed: Sequence[TestResult] = ()
    """The starting tree's tests that pass only in the candidate's version, or no longer run."""
    has_edited_tests: bool = False
    is_lint: bool = False
    """Whether the failures are a linter's findings, and not tests."""


def flaky_tests(runs: Sequence[CheckResult]) -> set[TestId]:
    """Return the tests whose result differs between runs of one check on the same files."""
    flaky: set[TestId] = set()
    for first, other in permutations((run for run in runs if run.passed is not None), 2):
        parametrised = {test.id.without_parameters for test in other.tests if test.id.parameters}
        for test in first.results:
            if counterpart := other.results.results.get(test.id):
                differs = test.passed and not counterpart.passed
            elif test.id == WHOLE_CHECK or other.passed:
                differs = True
            else:
                # A failing run may have stopped before this test, so its absence shows nothing.
                # But a parameter such as today's date gives a passing test a new name each time.
                differs = test.passed and test.id.without_parameters in parametrised
            if differs:
                flaky.add(test.id)
    return flaky


def compare(
    base: CheckResult,
    result: CheckResult,
    restored: CheckResult | None = None,
    *,
    flaky: Collection[TestId] = (),
    changed_paths: Collection[str] = (),
    renamed: Mapping[str, str] | None = None,
) -> CheckChange:
    """Compare a candidate's `result` with the starting tree's.

    `restored` is its result with the starting tree's tests put back, if it changed any. `renamed`
    gives the former path of each file that it moved.
    """
    if result.passed is None:
        return CheckChange(None)
    failures = [failure for failure in result.results.failures if failure.id not in flaky]
    harmed = [
        test for test in _harmed_tests(base, result, restored or result) if test.id not in flaky
    ]
    failed_before = any(failure.id not in flaky for failure in base.results.failures)
    if not failed_before:
        return CheckChange(not failures, broken=failures, harmed=harmed)
    fixed = {test for test in result.results.passed if test not in flaky and base.failure_of(test)}
    if not failures:
        return CheckChange(True, fixed=fixed or {WHOLE_CHECK}, harmed=harmed)
    if not _can_compare(base, result):
        return CheckChange(False, comparable=False, unfixed=failures)
    old = {
        failure.id
        for failure in failures
        if _failed_before(base, failure.id, changed_paths, renamed or {})
    }
    return CheckChange(
        False,
        broken=[failure for failure in failures if failure.id not in old],
        unfixed=[failure for failure in failures if failure.id in old],
        fixed=fixed,
        harmed=harmed,
    )


def _can_compare(base: CheckResult, result: CheckResult) -> bool:
    """Return whether the failures of two failed runs can be matched one by one."""
    # In `pytest && ruff`, the linter does not run on a tree whose tests fail.
    return base.names_its_failures and not (result.findings and not base.findings)


def _failed_before(
    base: CheckResult, test: TestId, changed_paths: Collection[str], renamed: Mapping[str, str]
) -> bool:
    """Return whether the starting tree has this failure too, as far as its run shows."""
    if test == WHOLE_CHECK:
        return False
    former = TestId(renamed.get(test.file, test.file), test.suites, test.name, test.parameters)
    if before := base.results.result_for(former):
        return before.outcome.is_failure
    # A runner may stop at its first failure, and never reach a file that the candidate left alone.
    reached = any(other.id.file == test.file for other in base.tests)
    is_untouched = not any(f"{path}/".startswith(f"{test.file}/") for path in changed_paths)
    return bool(base.tests and test.file) and not base.findings and is_untouched and not reached


def _harmed_tests(
    base: CheckResult, result: CheckResult, restored: CheckResult
) -> Iterable[TestResult]:
    """Yield the starting tree's tests that do not pass in `restored`, although they should.

    They should if they passed on the starting tree, or if the candidate's version does not fail.
    """
    if restored.passed is None:
        return
    if restored is not result and not restored.names_its_failures and result.names_its_failures:
        yield restored.results.results[WHOLE_CHECK]
        return
    expected = base.results.passed | {
        failure.id for failure in restored.results.failures if base.failure_of(failure.id)
    }
    for test in sorted(expected - restored.results.passed):
        if result.failure_of(test):
            continue
        after = restored.results.result_for(test)
        if after and after.outcome.is_failure:
            yield TestResult(test, after.outcome, after.message)
        elif (
            not result.results.failures or test in restored.results.skipped or base.passed is False
        ):
            yield TestResult(test, TestOutcome.SKIPPED, "it no longer runs")
