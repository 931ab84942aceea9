"""Runs a task's controls: its verifier on the reference solution and on the starting workspace."""

import asyncio
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from bakeoff.core.candidate import Candidate, Digest, digest_of
from bakeoff.core.errors import InfrastructureError
from bakeoff.core.task import Task, Verifier
from bakeoff.core.testrun import TestRun
from bakeoff.verify.expected import Baseline, ListedTests, is_inline
from bakeoff.verify.heuristics import TaskHeuristics
from bakeoff.verify.reference import reference_of
from bakeoff.verify.result import VerifierFailure, VerifierResult
from bakeoff.verify.running import VerifierRun
from bakeoff.verify.spellings import TestIndex
from bakeoff.workspaces import WorkspaceFactory


@dataclass(frozen=True)
class Control:
    """One run of a task's verifier that candidates are compared with."""

    candidate: Candidate
    outcome: VerifierResult | VerifierFailure
    is_reference: bool

    @property
    def name(self) -> str:
        return "the reference solution" if self.is_reference else "the starting workspace"

    @property
    def result(self) -> VerifierResult | None:
        """The control's result, or None if it has no valid one."""
        return self.outcome if isinstance(self.outcome, VerifierResult) else None


@dataclass
class _CachedControl:
    control: Control | None = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


_controls: WeakKeyDictionary[WorkspaceFactory, dict[Digest, _CachedControl]] = WeakKeyDictionary()


async def control_of(factory: WorkspaceFactory, task: Task, *, start: bool = False) -> Control:
    """Return a task's control, running it only the first time that it is needed.

    It is the reference solution, unless the task has none or `start` is set.
    """
    solved = bool(task.solution) and not start
    key = digest_of(ascii((task, solved)).encode())
    cached = _controls.setdefault(factory, {}).setdefault(key, _CachedControl())
    async with cached.lock:
        if cached.control is None:
            reference = await reference_of(factory, task) if solved else None
            candidate = reference or Candidate(task.base)
            outcome = await VerifierRun(factory, task, candidate).outcome()
            if isinstance(outcome, VerifierFailure) and factory.low_on_disk():
                raise InfrastructureError("the disk is nearly full", "free some space")
            cached.control = Control(candidate, outcome, reference is not None)
        return cached.control


async def baseline_for(factory: WorkspaceFactory, task: Task, run: TestRun) -> Baseline:
    """Run the controls that are needed to grade a candidate's `run`, and return what they show."""
    assert task.verifier
    control = await control_of(factory, task)
    if control.is_reference and control.result:
        baseline = Baseline(control.result.tests, reference_tests=control.result.own_tests)
        if not await asyncio.to_thread(_reference_suffices, baseline, task.verifier):
            start = await control_of(factory, task, start=True)
            baseline = replace(baseline, start=start.outcome.tests)
            if not await asyncio.to_thread(_reference_beats_start, baseline, task.verifier):
                control, baseline = start, Baseline(start=baseline.start)
    else:
        if control.is_reference:
            control = await control_of(factory, task, start=True)
        baseline = Baseline(start=control.outcome.tests)

    if baseline.reference is None and (unseen := run.skipped - baseline.start.results.keys()):
        heuristics = TaskHeuristics(factory.store, task)
        baseline = replace(
            baseline,
            has_skips=await asyncio.to_thread(heuristics.has_skips, {test.file for test in unseen}),
            own_skips=await asyncio.to_thread(heuristics.own_skips, unseen, baseline.start),
        )
    # Only a second run can tell a name that varies, such as a date, from a test that was replaced.
    if baseline.substitutes(run):
        again = (await VerifierRun(factory, task, control.candidate).outcome()).tests
        baseline = replace(baseline, varying=baseline.substitutes(again).keys())
    return baseline


def _reference_suffices(baseline: Baseline, verifier: Verifier) -> bool:
    """Return whether the reference's run alone says which tests are expected."""
    run = baseline.control
    if run.failures or baseline.reference_tests or (run and not run.passed):
        return False
    if any(map(is_inline, run.passed)):
        return False
    names = (*verifier.required, *verifier.fail_to_pass)
    index = TestIndex(result for result in run if names and result.passed)
    return all(map(index.find, names))


def _reference_beats_start(baseline: Baseline, verifier: Verifier) -> bool:
    """Return whether the reference passes a test that the starting workspace does not.

    Only then are the tests that it fails left out. Otherwise a candidate could pass without
    changing anything.
    """
    run = baseline.control
    if names := verifier.fail_to_pass:
        listed = ListedTests((*names, *verifier.pass_to_pass), baseline, ())
        return any(listed.resolve(name, fails_at_start=True) for name in names)
    return bool(run.passed - baseline.start.passed)
