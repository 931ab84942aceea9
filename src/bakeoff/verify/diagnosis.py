"""Works out from each test's result why a candidate failed. This never changes a score."""

from collections.abc import Sequence
from dataclasses import replace

from bakeoff.core.candidate import Candidate, digest_of
from bakeoff.core.errors import BakeoffError
from bakeoff.core.outcomes import FailureCause, Verdict
from bakeoff.core.task import Task
from bakeoff.core.testrun import TestOutcome, TestResult, TestRun
from bakeoff.verify.control import control_of
from bakeoff.verify.result import VerifierFailure, VerifierResult
from bakeoff.verify.service import service_of
from bakeoff.verify.spellings import TestIndex
from bakeoff.workspaces import WorkspaceFactory

_DIGEST_LENGTH = 16


async def diagnose(
    factory: WorkspaceFactory,
    task: Task,
    candidate: Candidate,
    verdict: Verdict,
    outcome: VerifierResult | VerifierFailure,
) -> Verdict:
    """Return a failed verdict with its `cause` and `failed_checks_digest`, if they are known."""
    if failed := sorted({check.name for check in verdict.checks if not check.passed}):
        digest = digest_of(ascii(failed).encode())[:_DIGEST_LENGTH]
        verdict = replace(verdict, failed_checks_digest=digest)
    is_changed = candidate.paths or candidate.image
    if not (failed and outcome.tests and is_changed) or service_of(task).external:
        return verdict
    try:
        return replace(verdict, cause=await _cause(factory, task, verdict, outcome.tests))
    except BakeoffError:  # a control could not run, which is no reason to lose the score
        return verdict


async def _cause(
    factory: WorkspaceFactory, task: Task, verdict: Verdict, run: TestRun
) -> FailureCause:
    """Return why a run failed, by comparing it with the control runs."""
    assert task.verifier
    failures = list(run.failures)
    has_lists = bool(task.verifier.fail_to_pass)
    if has_lists:  # the lists say which tests passed at the start
        failures = list(filter(_did_not_load, failures))
    reference = TestRun()
    if failures and task.verifier.format == "junit" and task.solution:
        reference = (await control_of(factory, task)).outcome.tests
        excused = {failure.id for failure in reference.failures}
        failures = [failure for failure in failures if failure.id not in excused]
    if failures and _any_did_not_load(task.verifier.pass_to_pass, run, reference):
        return FailureCause.DID_NOT_BUILD
    start = (await control_of(factory, task, start=True)).outcome.tests if failures else TestRun()
    # A test that needs a function that is yet to be written does not load at the start either.
    if any(
        _did_not_load(failure) and not _did_not_load(start.result_for(failure.id))
        for failure in failures
    ):
        return FailureCause.DID_NOT_BUILD
    if has_lists:
        broke = not verdict.hard_pass
    else:
        broke = any(failure.id in start.passed for failure in failures)
    return FailureCause.BROKE_TESTS if broke else FailureCause.TARGETS_FAILING


def _any_did_not_load(names: Sequence[str], run: TestRun, reference: TestRun) -> bool:
    """Return whether a listed test never ran, in a run in which something did not load.

    The starting workspace's run cannot show this, because there the hidden tests may keep the old
    tests beside them from loading.
    """
    index = TestIndex(reference or run)
    if not reference:  # nothing says which file an absent test is in
        return not all(map(index.find, names))
    return any(_did_not_load(run.result_for(test)) for name in names for test in index.find(name))


def _did_not_load(result: TestResult | None) -> bool:
    return result is not None and result.outcome is TestOutcome.LOAD_FAILED
