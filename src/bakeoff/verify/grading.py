"""Computes a score from a run's tests. Adding, hiding or skipping tests gains nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from bakeoff.core.outcomes import Check
from bakeoff.core.task import Verifier
from bakeoff.core.testrun import TestId, TestOutcome, TestResult
from bakeoff.core.text import count, excerpt, format_paths, one_line
from bakeoff.verify.expected import Baseline, ListedTests
from bakeoff.verify.result import VerifierResult
from bakeoff.verify.spellings import report_names

_DID_NOT_RUN = "did not run"


def grade(result: VerifierResult, verifier: Verifier, baseline: Baseline) -> VerifierResult:
    """Return the result with the score that its tests earn. This blocks on a large suite."""
    grading = _Grading(result, verifier, baseline)
    if verifier.fail_to_pass:
        graded = grading.by_lists()
    else:
        graded = grading.all_or_nothing() if verifier.format == "exit" else grading.by_share()
    if not (names := grading.left_out):
        return graded
    note = f"left out, as the reference solution does not pass {count(len(names), 'test')} here"
    message = f"{graded.message}; {note}: {format_paths(names)}"
    return replace(graded, message=message, left_out=(*names,))


def to_check(name: str, result: TestResult | None) -> Check:
    """Return the stored form of a test's result. None stands for a test that did not run."""
    if result is None:
        return Check(name, False, _DID_NOT_RUN)
    message = "skipped" if result.outcome is TestOutcome.SKIPPED else result.message
    return Check(name, result.passed, excerpt(message, 1000), result.outcome)


class _Grading:
    """One run's tests, compared with the expected ones."""

    def __init__(self, result: VerifierResult, verifier: Verifier, baseline: Baseline) -> None:
        self.result, self.verifier, self.baseline = result, verifier, baseline
        self.run = result.tests
        pairs = baseline.substitutes(self.run).items() if baseline.varying else ()
        self.renamed = {old: new for old, new in pairs if old in baseline.varying}
        self.renamed |= baseline.moved(self.run)
        self.left_out: list[str] = []

    def by_lists(self) -> VerifierResult:
        """Score the percentage of `fail_to_pass` that pass. All of `pass_to_pass` must pass."""
        fixed = list(self._listed_checks(self.verifier.fail_to_pass, fails_at_start=True))
        kept = list(self._listed_checks(self.verifier.pass_to_pass))
        passed = sum(check.passed for check in fixed)
        message = f"{passed} of {count(len(fixed), 'test')} went from failing to passing"
        if broken := [check.name for check in kept if not check.passed]:
            message += one_line(
                f", and {len(broken)} that passed no longer do: {', '.join(broken)}"
            )
        score, checks = 100 * passed / len(fixed) if fixed else 0, (*fixed, *kept)
        return replace(
            self.result, score=score, hard_pass=not broken, message=message, checks=checks
        )

    def by_share(self) -> VerifierResult:
        """Score the percentage of tests that pass. The `required` ones must all pass."""
        checks = list(self._checks())
        unmet = [check for check in self._listed_checks(self.verifier.required) if not check.passed]
        if self.verifier.required:  # then only those tests must be present
            checks = [check for check in checks if check.outcome]
            checks += [check for check in unmet if not check.outcome]
        passed = sum(check.passed for check in checks)
        message = f"{passed} of {count(len(checks), 'test')} passed"
        if skipped := sum(check.outcome is TestOutcome.SKIPPED for check in checks):
            message += f", {skipped} skipped"
        if unmet:
            message += one_line(
                f", and not the required {', '.join(check.name for check in unmet)}"
            )
        score = 100 * passed / len(checks) if checks else 0
        return replace(
            self.result, score=score, hard_pass=not unmet, message=message, checks=(*checks,)
        )

    def all_or_nothing(self) -> VerifierResult:
        """Score 0 for a command that exited with status 0, unless every expected test passed."""
        unmet = [check for check in self._checks() if not check.passed]
        if unmet:
            names = format_paths([check.name for check in unmet])
            problem = f"{count(len(unmet), 'test')} did not pass: {names}"
        elif not self.run.passed and (self.run or self.baseline.control):
            problem = "no test passed"
        else:
            return replace(self.result, checks=())
        message = f"the status was 0, but {problem}"
        return replace(self.result, score=0, message=message, checks=(*unmet,))

    def _checks(self) -> Iterator[Check]:
        """Yield a check for each expected test, and for each other result that counts."""
        covered: set[TestId] = set()
        for test in self.baseline.expected:
            if result := self._result_for(test):
                covered.add(result.id)
            yield to_check(self._name(self.renamed.get(test, test)), result)
        for result in self.run:
            if result.id not in covered and self._counts(result):
                yield to_check(self._name(result.id), result)
        if self.baseline.reference is None and not self.result.is_from_report:
            # The start's run does not name the tests of a file that it could not load.
            for failure in self.baseline.start.failures:
                if failure.outcome is TestOutcome.LOAD_FAILED and self._has_vanished(failure.id):
                    yield to_check(self._name(failure.id), None)

    def _has_vanished(self, file: TestId) -> bool:
        """Return whether the candidate's run has no result at all for a file."""
        return not any(file.contains(test) or test.contains(file) for test in self.run.results)

    def _counts(self, result: TestResult) -> bool:
        """Return whether a result counts although its test is not an expected one."""
        baseline, by_exit_status = self.baseline, self.verifier.format == "exit"
        is_own = result.id.file in self.result.own_tests
        if baseline.reference is not None:
            known = baseline.reference.results.get(result.id)
            if result.outcome.is_failure and known and not known.passed and not by_exit_status:
                self.left_out.append(self._name(result.id))
                return False
            return result.outcome.is_failure and not by_exit_status
        if is_own and (by_exit_status or (baseline.expected and not result.outcome.is_failure)):
            return False
        if result.outcome is not TestOutcome.SKIPPED:
            return True
        if result.id in baseline.own_skips:
            return False
        if result.id in baseline.start.skipped:
            # If the starting workspace fails no test, the task may be to make skipped tests pass.
            return not (by_exit_status or baseline.start.failures)
        return not baseline.has_skips

    def _listed_checks(
        self, names: Sequence[str], *, fails_at_start: bool = False
    ) -> Iterator[Check]:
        """Yield one check for each name. It passes only if all tests of that name do."""
        for name in names:
            tests = self._listed.resolve(name, fails_at_start=fails_at_start)
            if tests is None:
                if name not in self.left_out:
                    self.left_out.append(name)
                continue
            results = [self._result_for(test) for test in tests] or [None]
            if fails_at_start and self.baseline.start.passed.issuperset(tests):
                results += self._still_unloaded  # the test that is meant may be in such a file
            worst = next(
                (result for result in results if not (result and result.passed)), results[0]
            )
            yield to_check(name, worst)

    @cached_property
    def _still_unloaded(self) -> list[TestResult]:
        """With no reference, the files that load neither at the start nor for the candidate."""
        start = self.baseline.start.results if self.baseline.reference is None else {}
        return [
            failure for failure in self.run.failures if not failure.id.name and failure.id in start
        ]

    @cached_property
    def _listed(self) -> ListedTests:
        verifier, own = self.verifier, self.result.own_tests
        names = (*verifier.required, *verifier.fail_to_pass, *verifier.pass_to_pass)
        # A task may ask for a test by name. But where it has hidden tests, those are meant.
        run = (result for result in self.run if not (verifier.files and result.id.file in own))
        return ListedTests(names, self.baseline, run)

    def _result_for(self, test: TestId) -> TestResult | None:
        return self.run.result_for(self.renamed.get(test, test))

    def _name(self, test: TestId) -> str:
        return self._short_names.get(test) or str(test) or "the test run"

    @cached_property
    def _short_names(self) -> dict[TestId, str]:
        results = (*self.baseline.control, *self.run)
        return report_names(results) if self.result.is_from_report else {}
