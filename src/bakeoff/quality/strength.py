"""The strength check: whether a task's tests accept a trivial or half-undone solution."""

import asyncio
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from bakeoff.core.candidate import Candidate
from bakeoff.core.errors import BakeoffError, InfrastructureError
from bakeoff.core.outcomes import Owner, Stop
from bakeoff.core.task import Task
from bakeoff.core.testrun import TestId
from bakeoff.core.text import count, one_line
from bakeoff.quality.mutants import Mutant, Mutants
from bakeoff.verify import examine, service_of
from bakeoff.verify.expected import Baseline
from bakeoff.verify.grading import grade
from bakeoff.verify.result import FailureReason, VerifierFailure, VerifierResult
from bakeoff.verify.running import VerifierRun
from bakeoff.workspaces import WorkspaceFactory

_MIN_TIMEOUT_SECONDS = 10
_MAX_FURTHER_GUESSES = 2
_COPY_FILES = """#!/bin/sh
set -e
(cd /solution/files && find . -type f) | while IFS= read -r path; do
  cat "/solution/files/$path" >"$path"
done
"""


@dataclass(frozen=True)
class Strength:
    """Whether a task's tests rejected the mutants of its reference solution."""

    status: Literal["strong", "weak", "unchecked"]
    """`strong` only means that the tests rejected the mutants that were tried."""
    reason: str = ""
    mutants: int = 0
    """How many were tried."""

    @property
    def is_weak(self) -> bool:
        return self.status == "weak"


async def check_strength(
    factory: WorkspaceFactory,
    task: Task,
    reference: Candidate | None,
    to_fix: Collection[TestId] = (),
    *,
    seconds: float | None = None,
    passes_alone: bool | None = None,
    all_tests: Collection[TestId] = (),
) -> Strength:
    """Run the task's verifier on mutants of `reference`, until it accepts one.

    `to_fix` is the tests that fail without the solution and pass with it, which are run first.
    `passes_alone` says whether the reference passes them without the others; None finds that out.
    `seconds` is how long the whole verifier takes on the reference, and sets the time limit.
    `all_tests` is every test of that run. A run narrowed to them is complete, and yet faster.
    """
    if reference is None or task.verifier is None:
        lacking = "reference solution" if task.verifier else "verifier"
        return Strength("unchecked", f"the task has no {lacking}")
    if service_of(task).external:
        return Strength(
            "unchecked", "its service is external, so no weakened solution would be run"
        )
    try:
        source = await asyncio.to_thread(Mutants, factory.store, task, reference, to_fix)
        if not source.files:
            return Strength("unchecked", "the solution changes no source in a known language")
        if not (mutants := await asyncio.to_thread(source.choose)):
            reason = "the solution has no function to make trivial and no large part to undo"
            return Strength("unchecked", reason)
        runner = _MutantRunner(factory, task, reference, to_fix, seconds, all_tests)
        if to_fix and passes_alone is None:
            passes_alone = await runner.passes_to_fix(reference)
        if not passes_alone:
            runner.to_fix = ()
        return await _try_mutants(runner, source, mutants)
    except (BakeoffError, Stop) as error:
        return Strength(
            "unchecked", f"a weakened solution could not be run: {one_line(error.message, 200)}"
        )


async def _try_mutants(
    runner: "_MutantRunner", source: Mutants, chosen: Sequence[Mutant]
) -> Strength:
    """Run the mutants in turn, and stop at the first that the tests wrongly accept."""
    waiting, guesses_left = list(chosen), _MAX_FURTHER_GUESSES
    seen: list[Mapping[str, str]] = []
    rejected = 0
    while waiting:
        if (mutant := waiting.pop(0)).files in seen:
            continue
        seen.append(mutant.files)
        if not await runner.accepts(mutant.files):
            rejected += 1
            guess = source.next_guess(mutant, runner.messages) if guesses_left else None
            if guess and guess.files not in seen:
                waiting.insert(0, guess)
                guesses_left -= 1
        elif mutant.control and await runner.accepts(mutant.control):
            waiting = [other for other in waiting if other.control != mutant.control]
        else:
            return Strength("weak", f"the tests accept {mutant.description}", len(seen))
    tried = len(seen)
    if not rejected:
        return Strength("unchecked", "the tests do not depend on the functions tried", tried)
    return Strength("strong", f"the tests reject {count(rejected, 'weakened solution')}", tried)


@dataclass
class _MutantRunner:
    """Runs a task's verifier on mutants of its reference solution."""

    factory: WorkspaceFactory
    task: Task
    reference: Candidate
    to_fix: Collection[TestId]
    seconds: float | None
    all_tests: Collection[TestId]
    messages: Sequence[str] = ()
    """What the tests that failed in the last run said."""

    async def accepts(self, files: Mapping[str, str]) -> bool:
        """Return whether the reference with these files gets the full score."""
        assert self.task.verifier
        verifier, candidate = self.task.verifier, await self._candidate(files)
        if self.to_fix and not await self.passes_to_fix(candidate):
            return False
        if verifier.fail_to_pass or not self.to_fix:
            result = await self._run(candidate, self.all_tests)
            if result and verifier.fail_to_pass:
                # The lists say what must pass, so no control run is needed to grade it.
                result = await asyncio.to_thread(grade, result, verifier, Baseline())
                return result.score == 100 and result.hard_pass is not False
            if not result or (result.score < 100 and verifier.format != "junit"):
                return False
        verdict, _ = await examine(self.factory, self.task, candidate)
        return verdict.passed and verdict.score == 100

    async def passes_to_fix(self, candidate: Candidate) -> bool:
        """Return whether a candidate passes the tests `to_fix`, in a run narrowed to them."""
        if (result := await self._run(candidate, self.to_fix)) is None:
            return False
        if not result.tests:
            return result.score == 100
        results = [result.tests.result_for(test) for test in self.to_fix]
        return all(result.passed for result in results if result) and any(results)

    async def _run(
        self, candidate: Candidate, only: Collection[TestId] = ()
    ) -> VerifierResult | None:
        """Run the verifier with a short time limit. Return None if the candidate breaks the run."""
        assert self.task.verifier
        limit = self.task.verifier.timeout_seconds
        if self.seconds is not None:
            limit = min(limit, max(_MIN_TIMEOUT_SECONDS, math.ceil(3 * self.seconds)))
        task = replace(self.task, verifier=replace(self.task.verifier, timeout_seconds=limit))
        outcome = await VerifierRun(self.factory, task, candidate, only=only).outcome()
        self.messages = [failure.message for failure in outcome.tests.failures]
        if not isinstance(outcome, VerifierFailure):
            return outcome
        is_machine_error = outcome.reason in (
            FailureReason.DISK_FULL,
            FailureReason.COULD_NOT_START,
        )
        if is_machine_error and outcome.owner is not Owner.CANDIDATE:
            raise InfrastructureError(outcome.message, outcome.hint, outcome.log)
        return None

    async def _candidate(self, files: Mapping[str, str]) -> Candidate:
        """Return the reference with the files written over it, in its image too if it has one."""
        store, reference = self.factory.store, self.reference
        entries = {
            path: store.put_entry(
                text.encode(errors="surrogateescape"), reference.changed[path].mode
            )
            for path, text in files.items()
        }
        candidate = replace(reference, changed={**reference.changed, **entries})
        if not (container := self.task.environment.container):
            return candidate
        tree = {f"files/{path}": entry for path, entry in entries.items()}
        script = store.put_tree(tree | {"solve.sh": store.put_entry(_COPY_FILES.encode(), 0o755)})
        async with await self.factory.image_workspace(self.task, reference) as workspace:
            done = await workspace.run_hidden("/solution/solve.sh", script, container.solution, 60)
            if done.exit_code:
                raise InfrastructureError(f"cannot edit the image: {one_line(done.output)}")
            return replace(candidate, image=workspace.image)
