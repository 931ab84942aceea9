"""Checks in sandboxes that a change makes a task: its tests fail before and pass after, twice."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Collection, Sequence, Set
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from bakeoff.core.candidate import Candidate, Tree
from bakeoff.core.errors import InfrastructureError, UsageError
from bakeoff.core.outcomes import Owner
from bakeoff.core.testrun import TestId, TestOutcome, TestResult, TestRun
from bakeoff.core.text import count, duration, one_line
from bakeoff.engine.runtime import Runtime
from bakeoff.mining.change import Change
from bakeoff.mining.journal import Dropped
from bakeoff.mining.old_tests import absent_tests, needs_parent_run, regroup
from bakeoff.mining.recipe import Recipe
from bakeoff.tasks.leaks import leaks
from bakeoff.verify.result import FailureReason, VerifierFailure, VerifierResult
from bakeoff.verify.running import VerifierRun
from bakeoff.verify.spellings import report_names
from bakeoff.workspaces import WorkspaceFactory
from bakeoff.workspaces.scratch import Scratch, scratch_root
from bakeoff.workspaces.workspace import on_disk

_MIN_TIMEOUT_SECONDS = 120
_WHOLE_SUITE = TestId(name="the test command")
"""The one test of a command that gives only an exit status."""
_CRASH = TestId()
"""The id of a failure that hides every test."""


@dataclass(frozen=True)
class Proof:
    """The tests that a change fixes, and those that pass both before and after it."""

    fail_to_pass: list[str]
    pass_to_pass: list[str]
    fixed: frozenset[TestId] = frozenset()
    """The ids of `fail_to_pass`. It is empty if only the command's exit status is known."""

    @property
    def names_tests(self) -> bool:
        """Whether it lists single tests. If not, only the command's exit status is known."""
        return self.fail_to_pass != [str(_WHOLE_SUITE)]


async def calibrate(runtime: Runtime, recipe: Recipe, tree: Tree, name: str) -> Recipe:
    """Run the tests once on `tree`, and return the recipe with a timeout that suits them.

    Raise `UsageError` if the tests cannot run at all. `name` is what messages call the tree.
    """
    project = runtime.project
    project.observer.working(f"trying the tests on {name}: {one_line(recipe.command_for(), 100)}")
    change = await asyncio.to_thread(Change.between, project.store, tree, tree, recipe)
    async with temporary_factory(runtime) as factory:
        await factory.prepare(task := change.task())
        began = time.monotonic()
        outcome = await VerifierRun(factory, task, change.source).outcome()
        seconds = time.monotonic() - began
    results = _tests_of(outcome)
    if isinstance(outcome, VerifierFailure) and (
        outcome.reason is FailureReason.NO_REPORT or outcome.owner is not Owner.CANDIDATE
    ):
        raise UsageError(
            f"the tests do not run on {name} in the sandbox: {outcome.message}",
            "install the dependencies, or give --test-command; `bakeoff shell` opens the sandbox",
            outcome.log[-2000:],
        )
    if not results.passed:  # only a warning, because earlier commits may still work
        project.observer.warning(f"on {name} in the sandbox, nothing passes: {_why(results)}")
    elif results.failures:
        failed = _format_tests([failure.id for failure in results.failures])
        project.observer.warning(f"on {name} in the sandbox, these fail: {failed}")
    project.observer.working(f"they take {duration(seconds)}")
    if project.options.timeout is not None:
        return recipe
    return replace(recipe, timeout_seconds=max(_MIN_TIMEOUT_SECONDS, 10 * math.ceil(seconds)))


async def prove(runtime: Runtime, change: Change) -> Proof:
    """Run the tests twice with the change and twice without, and return what it fixes.

    Raise `Dropped` if the change cannot be a task, and `BakeoffError` if the tests could not be
    run.
    """
    async with temporary_factory(runtime) as factory:
        await _try_changed_tests(factory, change)
        befores: list[TestRun] = []
        afters: list[TestRun] = []
        for _ in range(2):
            afters.append(await _run(factory, change, solved=True))
            if not afters[-1].passed:
                raise Dropped("flaky" if befores else "fails_after", _why(afters[-1]))
            befores.append(await _run(factory, change, solved=False))
            fixed, kept = _compare_runs(change, befores, afters)
        if needs_parent_run(befores[-1], fixed):
            run = VerifierRun(factory, change.parent_task(), Candidate(change.source.base))
            runs = (befores[-1], _tests_of(await run.outcome()))
            fixed, kept = await asyncio.to_thread(
                regroup, factory.store, change, *runs, fixed, kept
            )
            if not fixed:
                raise Dropped("passes_before")
    found = leaks(runtime.project.store, change.task(), change.source)
    if leak := await asyncio.to_thread(next, found, ""):
        raise Dropped("leak", leak)
    names = report_names(afters[-1]) if change.recipe.format == "junit" else {}
    to_fix, to_keep = (sorted(names.get(id, str(id)) for id in each) for each in (fixed, kept))
    return Proof(to_fix, to_keep, frozenset(fixed - {_WHOLE_SUITE}))


async def _try_changed_tests(factory: WorkspaceFactory, change: Change) -> None:
    """Run only the changed test files, which drops most unusable changes quickly."""
    if "{tests}" not in change.recipe.command or not (files := change.test_files):
        return
    before = await _run(factory, change, solved=False, only=files)
    if before.passed and not before.failures:
        raise Dropped("passes_before")
    after = await _run(factory, change, solved=True, only=files)
    if _ran_and_failed(after) and _ran_and_failed(before) and not _failing(before, after.passed):
        raise Dropped("fails_after", _why(after))


def _compare_runs(
    change: Change, befores: Sequence[TestRun], afters: Sequence[TestRun]
) -> tuple[Set[TestId], Set[TestId]]:
    """Return the tests that are fixed and those that always pass, or raise `Dropped`.

    Requiring agreement leaves out flaky tests, and tests whose names vary between runs.
    """
    before, after = (
        frozenset.intersection(*(run.passed for run in runs)) for runs in (befores, afters)
    )
    failing = (_failing(run, after) | absent_tests(change, run, after) for run in befores)
    fixed = set.intersection(*failing)
    broken = set.intersection(*(_failing(run, before) for run in afters))
    if len(afters) > 1 and broken:
        raise Dropped("breaks_tests", _format_tests(broken))
    # The status may be decided by something that no reporter sees, such as a second script.
    if fixed != {_WHOLE_SUITE}:
        fixed.discard(_WHOLE_SUITE)
    if not fixed:
        raise Dropped("flaky" if len(afters) > 1 else "passes_before")
    return fixed, (before & after) - {_WHOLE_SUITE}


def _failing(run: TestRun, tests: Collection[TestId]) -> set[TestId]:
    """Return those of the tests that failed in a run, or whose file or suite did."""
    results = {test: run.result_for(test) for test in tests}
    # Some reports name a file that did not load, but not the file of each test.
    unloaded = any(each.outcome is TestOutcome.LOAD_FAILED for each in run.failures if each.id.file)
    # Others give that failure a made-up test name, in a suite where nothing passed.
    made_up = {each.id.suites for each in run.failures if each.id not in tests}
    made_up -= {(), *(test.suites for test in run.passed)}
    return {
        test
        for test, result in results.items()
        if (result and result.outcome.is_failure)
        or (not result and (test.suites in made_up or (unloaded and not test.file)))
    }


def _ran_and_failed(run: TestRun) -> bool:
    return any(failure.id != _CRASH for failure in run.failures)


async def _run(
    factory: WorkspaceFactory, change: Change, *, solved: bool, only: Sequence[str] = ()
) -> TestRun:
    """Run the tests on the starting tree, with the change's source applied if `solved`."""
    candidate = change.source if solved else Candidate(change.source.base)
    outcome = await VerifierRun(factory, change.task(only), candidate).outcome()
    if isinstance(outcome, VerifierFailure):
        if outcome.reason is FailureReason.TIMED_OUT:
            raise Dropped("timeout", outcome.message)
        # The change itself may add the program that the test command runs.
        if outcome.reason is FailureReason.COULD_NOT_START and not solved:
            return TestRun.of([TestResult(_CRASH, TestOutcome.ERROR, outcome.message)])
        if outcome.owner is not Owner.CANDIDATE and not only:
            raise InfrastructureError(outcome.message, outcome.hint, outcome.log)
    return _tests_of(outcome)


def _tests_of(outcome: VerifierResult | VerifierFailure) -> TestRun:
    """Return a run's tests. For a command with no report, the exit status is one more test."""
    if isinstance(outcome, VerifierFailure):
        if outcome.reason is FailureReason.NO_REPORT:
            return TestRun.of([TestResult(_CRASH, TestOutcome.ERROR, outcome.message)])
        return TestRun.of([TestResult(_WHOLE_SUITE, TestOutcome.SKIPPED, outcome.message)])
    if outcome.is_from_report or (outcome.score and outcome.tests and not outcome.tests.passed):
        return outcome.tests
    if outcome.score:
        return TestRun.of([*outcome.tests, TestResult(_WHOLE_SUITE, TestOutcome.PASSED)])
    status = TestResult(_WHOLE_SUITE, TestOutcome.FAILED, outcome.message)
    if outcome.tests.failures:
        return TestRun.of([*outcome.tests, status])
    # No test explains the status, so the command broke before or after them, and none can score.
    return TestRun.of([status, TestResult(_CRASH, TestOutcome.ERROR, outcome.message)])


def _why(run: TestRun) -> str:
    """Return the first failure of a run that passes too little, as one line."""
    first = next(iter(run.failures), None) or run.results.get(_WHOLE_SUITE)
    if first is None:
        return "all were skipped"
    name = "" if first.id in (_CRASH, _WHOLE_SUITE) else f"{first.id}: "
    return one_line(name + first.message, 160)


def _format_tests(tests: Collection[TestId]) -> str:
    tests = [test for test in tests if test != _WHOLE_SUITE] or tests
    more = f" and {count(len(tests) - 1, 'other')}" if len(tests) > 1 else ""
    return one_line(str(min(tests)), 120) + more


@asynccontextmanager
async def temporary_factory(runtime: Runtime) -> AsyncIterator[WorkspaceFactory]:
    """Yield a workspace factory whose scratch folder is deleted afterwards.

    With the usual one, every commit would leave a copy of the project in the cache.
    """
    usual = runtime.workspaces
    await usual.wait_for_disk(runtime.project.observer.warning)
    scratch = Scratch(scratch_root(usual.policy), usual.store)
    folder = scratch.new()
    try:
        policy = replace(usual.policy, scratch=str(folder))
        yield WorkspaceFactory(usual.store, usual.backend, policy, usual.require_trust)
    finally:
        await on_disk(lambda: scratch.delete(folder), "delete the workspace")
