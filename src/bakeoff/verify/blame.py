"""Turns verifier runs into a verdict, and decides whether the candidate caused a failure.

Where one run does not settle that, it is compared with a control: a run of the same verifier on the
reference solution or, if the task has none, on the starting workspace.
"""

import asyncio
import time
from dataclasses import replace

from bakeoff.core.candidate import Candidate
from bakeoff.core.errors import BakeoffError, InfrastructureError
from bakeoff.core.outcomes import Owner, Verdict, VerificationStatus
from bakeoff.core.task import Task, Verifier
from bakeoff.verify.control import baseline_for, control_of
from bakeoff.verify.diagnosis import diagnose
from bakeoff.verify.grading import grade
from bakeoff.verify.heuristics import TaskHeuristics
from bakeoff.verify.result import FailureReason, VerifierFailure, VerifierResult
from bakeoff.verify.running import VerifierRun
from bakeoff.verify.service import service_of
from bakeoff.workspaces import WorkspaceFactory
from bakeoff.workspaces.ecosystems.empty_runs import ran_no_test


async def verify(
    factory: WorkspaceFactory, task: Task, candidate: Candidate, name: str | None = None
) -> Verdict:
    """Score a candidate. A failure is returned as a verdict, whoever caused it.

    `name` is the name of the workspace that the candidate was made in. With it, the copy under test
    gets the same path.
    """
    verdict, outcome = await examine(factory, task, candidate, name)
    if verdict.status is VerificationStatus.FAILED:
        return await diagnose(factory, task, candidate, verdict, outcome)
    return verdict


async def examine(
    factory: WorkspaceFactory, task: Task, candidate: Candidate, name: str | None = None
) -> tuple[Verdict, VerifierResult | VerifierFailure]:
    """Score a candidate as `verify` does, and also return the run that the verdict rests on."""
    began = time.monotonic()
    try:
        verdict, outcome = await _examine(factory, task, candidate, name)
    except BakeoffError as error:
        verdict = Verdict.error(Owner.INFRASTRUCTURE, error.message, error.hint, error.detail)
        outcome = VerifierFailure(
            FailureReason.STOPPED, Owner.INFRASTRUCTURE, error.message, error.hint, error.detail
        )
    if verdict.status is VerificationStatus.FAILED and outcome.undone:
        message = "; ".join(filter(None, (verdict.message, outcome.undone)))
        verdict = replace(verdict, message=message)
    return replace(verdict, seconds=time.monotonic() - began), outcome


async def _examine(
    factory: WorkspaceFactory, task: Task, candidate: Candidate, name: str | None
) -> tuple[Verdict, VerifierResult | VerifierFailure]:
    """Run the verifier and grade the result. Run it again if a failure may have been chance."""
    assert task.verifier
    outcome = await VerifierRun(factory, task, candidate, name).outcome()
    if isinstance(outcome, VerifierFailure) and outcome.owner is not Owner.CANDIDATE:
        outcome = await VerifierRun(factory, task, candidate, name).outcome()
    if isinstance(outcome, VerifierFailure) and outcome.reason is FailureReason.INSTALL_FAILED:
        outcome = await _without_install(factory, task, candidate, outcome)
    if isinstance(outcome, VerifierFailure):
        return await _blame(factory, task, outcome), outcome
    result = await _grade(factory, task, task.verifier, outcome)
    # One of the many tests that must keep passing may be flaky, or time out on a busy machine.
    if task.verifier.pass_to_pass and result.score == 100 and not result.hard_pass:
        outcome = await VerifierRun(factory, task, candidate, name).outcome()
        if isinstance(outcome, VerifierResult):
            result = await _grade(factory, task, task.verifier, outcome)
    return _to_verdict(result, task.verifier), result


async def _without_install(
    factory: WorkspaceFactory, task: Task, candidate: Candidate, failure: VerifierFailure
) -> VerifierResult | VerifierFailure:
    """Run the verifier without an install that failed through no error of the candidate's.

    The result stands only if nothing new fails, since the missing install could explain that.
    Otherwise `failure` is returned.
    """
    if failure.owner is Owner.CANDIDATE:
        return failure
    result = await VerifierRun(factory, task, candidate, install=False).outcome()
    if isinstance(result, VerifierFailure):
        return failure
    if not result.score:
        before = (await control_of(factory, task)).outcome.tests.failures
        failed = {test.id for test in result.tests.failures}
        if not (failed and failed <= {test.id for test in before}):
            return failure
    return replace(result, skipped_install=failure.message)


async def _grade(
    factory: WorkspaceFactory, task: Task, verifier: Verifier, result: VerifierResult
) -> VerifierResult:
    """Compute the score from the test results, as the verifier's format and settings require."""
    if verifier.format == "exit":
        if not (verifier.undo_hooks and result.score):
            return result
        # A project that is raced may have no tests yet.
        if not (result.tests or task.from_working_tree) and ran_no_test(result.output):
            return replace(result, score=0, message="the status was 0, but no test ran")
        # A runner also exits with 0 when its tests are skipped, or the code under test calls exit.
        has_tests = TaskHeuristics(factory.store, task).has_tests
        if len(result.tests) == 0 and not await asyncio.to_thread(has_tests):
            return result
    elif verifier.format != "junit":
        return result
    baseline = await baseline_for(factory, task, result.tests)
    return await asyncio.to_thread(grade, result, verifier, baseline)


def _to_verdict(result: VerifierResult, verifier: Verifier) -> Verdict:
    passed = result.score >= verifier.pass_score and result.hard_pass is not False
    return Verdict(
        VerificationStatus.PASSED if passed else VerificationStatus.FAILED,
        result.score,
        result.hard_pass,
        None if passed else Owner.CANDIDATE,
        result.message,
        checks=result.checks,
        log=result.log,
        tests_left_out=len(result.left_out),
    )


async def _blame(factory: WorkspaceFactory, task: Task, failure: VerifierFailure) -> Verdict:
    """Return a failed verdict if the candidate caused the failure, and otherwise an error."""
    if factory.low_on_disk():
        hint = "free some space, then run the same command again"
        raise InfrastructureError("the disk is nearly full, so nobody is blamed", hint, failure.log)
    needs_no_control = service_of(task).external or failure.reason is FailureReason.INSTALL_FAILED
    if needs_no_control and failure.owner is not Owner.CANDIDATE:
        return Verdict.error(failure.owner, failure.message, failure.hint, failure.log)
    message = failure.message
    # The starting workspace may be expected to hang or crash, so only a reference that does the
    # same clears the candidate.
    if task.solution or failure.owner is not Owner.CANDIDATE:
        control = await control_of(factory, task)
        if control.result:
            message += f", though {control.name} is verified without error"
        elif control.is_reference or failure.owner is not Owner.CANDIDATE:
            owner = Owner.INFRASTRUCTURE if failure.owner is Owner.CANDIDATE else failure.owner
            hint = failure.hint or f"{control.name} fails too; try `bakeoff tasks check`"
            return Verdict.error(owner, message, hint, failure.log)
    return Verdict(VerificationStatus.FAILED, 0, False, Owner.CANDIDATE, message, log=failure.log)
