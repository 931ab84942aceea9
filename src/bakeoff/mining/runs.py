"""Runs a change's tests with and without its source, and reads the results."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from bakeoff.core.candidate import Candidate
from bakeoff.core.errors import InfrastructureError
from bakeoff.core.outcomes import Owner
from bakeoff.core.testrun import TestId, TestOutcome, TestResult, TestRun
from bakeoff.core.text import count, one_line
from bakeoff.mining.change import Change
from bakeoff.mining.journal import Dropped
from bakeoff.verify.result import FailureReason, VerifierFailure, VerifierResult
from bakeoff.verify.running import VerifierRun
from bakeoff.workspaces import WorkspaceFactory

WHOLE_SUITE = TestId(name="the test command")
"""The one test of a command that gives only an exit status."""
CRASH = TestId()
"""The id of a failure that hides every test."""


async def run_tests(
    factory: WorkspaceFactory,
    change: Change,
    *,
    solved: bool,
    files: Sequence[str] = (),
    only: Collection[TestId] = (),
) -> TestRun:
    """Run the tests on the starting tree, with the change's source applied if `solved`.

    `files` are given to the command as `{tests}`, and `only` narrows the run further.
    """
    candidate = change.source if solved else Candidate(change.source.base)
    only = set(only) - {WHOLE_SUITE}
    outcome = await VerifierRun(factory, change.task(files), candidate, only=only).outcome()
    if isinstance(outcome, VerifierFailure):
        if outcome.reason is FailureReason.TIMED_OUT:
            raise Dropped("timeout", outcome.message)
        # The change itself may add the program that the command runs, or its lock file may.
        if outcome.reason is FailureReason.COULD_NOT_START:
            return TestRun.of([TestResult(CRASH, TestOutcome.ERROR, outcome.message)])
        if outcome.owner is not Owner.CANDIDATE and not files:
            raise InfrastructureError(outcome.message, outcome.hint, outcome.log)
    return tests_of(outcome)


def failing(run: TestRun, tests: Collection[TestId]) -> set[TestId]:
    """Return which of the tests failed in a run, or whose file or suite did."""
    results = {test: run.result_for(test) for test in tests}
    # Some reports name a file that did not load, but not the file of each test.
    unloaded = any(fail.outcome is TestOutcome.LOAD_FAILED for fail in run.failures if fail.id.file)
    # Others give that failure a made-up test name, in a suite where nothing passed.
    made_up = {fail.id.suites for fail in run.failures if fail.id not in tests}
    made_up -= {(), *(test.suites for test in run.passed)}
    return {
        test
        for test, result in results.items()
        if (result and result.outcome.is_failure)
        or (not result and (test.suites in made_up or (unloaded and not test.file)))
    }


def tests_of(outcome: VerifierResult | VerifierFailure) -> TestRun:
    """Return a run's tests. For a command with no report, the exit status is one more test."""
    if isinstance(outcome, VerifierFailure):
        if outcome.reason is FailureReason.NO_REPORT:
            return TestRun.of([TestResult(CRASH, TestOutcome.ERROR, outcome.message)])
        return TestRun.of([TestResult(WHOLE_SUITE, TestOutcome.SKIPPED, outcome.message)])
    if outcome.is_from_report or (outcome.score and outcome.tests and not outcome.tests.passed):
        return outcome.tests
    if outcome.score:
        return TestRun.of([*outcome.tests, TestResult(WHOLE_SUITE, TestOutcome.PASSED)])
    status = TestResult(WHOLE_SUITE, TestOutcome.FAILED, outcome.message)
    if outcome.tests.failures:
        return TestRun.of([*outcome.tests, status])
    # No test explains the status, so the command broke before or after them, and none can score.
    message = f"{outcome.message}: {line}" if (line := _error_line(outcome.log)) else status.message
    return TestRun.of(
        [replace(status, message=message), TestResult(CRASH, TestOutcome.ERROR, message)]
    )


def _error_line(log: str) -> str:
    """Return the first line of a command's output that says "error", or else its first line."""
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    return next((line for line in lines if re.search(r"(?i)\berror\b", line)), "".join(lines[:1]))


def first_failure(run: TestRun) -> str:
    """Return the first failure of a run that passes too little, as one line."""
    first = next(iter(run.failures), None) or run.results.get(WHOLE_SUITE)
    if first is None:
        return "all were skipped"
    name = "" if first.id in (CRASH, WHOLE_SUITE) else f"{first.id}: "
    return one_line(name + first.message, 160)


def format_tests(tests: Collection[TestId]) -> str:
    """Name the first of some tests, and count the rest."""
    tests = [test for test in tests if test != WHOLE_SUITE] or tests
    more = f" and {count(len(tests) - 1, 'other')}" if len(tests) > 1 else ""
    return one_line(str(min(tests)), 120) + more
