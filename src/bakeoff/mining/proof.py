"""Checks in sandboxes that a change makes a task: its tests fail before and pass after, twice."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from bakeoff.core.candidate import Candidate, Tree
from bakeoff.core.errors import UsageError
from bakeoff.core.outcomes import Owner
from bakeoff.core.testrun import TestId
from bakeoff.core.text import duration, one_line
from bakeoff.engine.runtime import Runtime
from bakeoff.mining.change import Change
from bakeoff.mining.journal import Dropped
from bakeoff.mining.old_tests import needs_parent_run, regroup
from bakeoff.mining.recipe import Recipe
from bakeoff.mining.rounds import find_agreement
from bakeoff.mining.runs import (
    WHOLE_SUITE,
    first_failure,
    format_tests,
    tests_of,
)
from bakeoff.tasks.leaks import leaks
from bakeoff.verify.result import FailureReason, VerifierFailure
from bakeoff.verify.running import VerifierRun
from bakeoff.verify.spellings import report_names
from bakeoff.workspaces import WorkspaceFactory
from bakeoff.workspaces.scratch import Scratch, key_of, scratch_root
from bakeoff.workspaces.workspace import on_disk

_MIN_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Proof:
    """The tests that a change fixes, and those that pass both before and after it."""

    fail_to_pass: list[str]
    pass_to_pass: list[str]
    fixed: frozenset[TestId] = frozenset()
    """The ids of `fail_to_pass`. It is empty if only the command's exit status is known."""
    passes_alone: bool | None = None
    """Whether those tests pass when no others run. None means that this was not tried."""
    seconds: float | None = None
    """How long the whole verifier took on the solution."""
    all_tests: frozenset[TestId] = frozenset()
    """Every test of that run, if narrowing a run to them is known to skip none. Else empty."""

    @property
    def names_tests(self) -> bool:
        """Whether it lists single tests. If not, only the command's exit status is known."""
        return self.fail_to_pass != [str(WHOLE_SUITE)]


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
    results = tests_of(outcome)
    if isinstance(outcome, VerifierFailure) and (
        outcome.reason is FailureReason.NO_REPORT or outcome.owner is not Owner.CANDIDATE
    ):
        raise UsageError(
            f"the tests do not run on {name} in the sandbox: {outcome.message}",
            "install the dependencies, or give --test-command; `bakeoff shell` opens the sandbox",
            outcome.log[-2000:],
        )
    if not results.passed:  # only a warning, because earlier commits may still work
        project.observer.warning(
            f"on {name} in the sandbox, nothing passes: {first_failure(results)}"
        )
    elif results.failures:
        failed = format_tests([failure.id for failure in results.failures])
        project.observer.warning(f"on {name} in the sandbox, these fail: {failed}")
    project.observer.working(f"they take {duration(seconds)}")
    if project.options.timeout is not None:
        return recipe
    return replace(recipe, timeout_seconds=max(_MIN_TIMEOUT_SECONDS, 10 * math.ceil(seconds)))


async def prove(runtime: Runtime, change: Change, factory: WorkspaceFactory | None = None) -> Proof:
    """Run the tests with the change and without it, and return what it fixes.

    Raise `Dropped` if the change cannot be a task, and `BakeoffError` if the tests could not be
    run. `factory` comes from `temporary_factory`, for a caller that has more to run.
    """
    if factory is None:
        async with temporary_factory(runtime) as factory:
            return await prove(runtime, change, factory)
    agreed = await find_agreement(factory, change)
    first, fixed, kept = agreed.first, agreed.fixed, agreed.kept
    if needs_parent_run(first.before, fixed):
        parent, only = change.parent_task(), fixed - {WHOLE_SUITE}
        run = VerifierRun(factory, parent, Candidate(parent.base), only=only)
        runs = (first.before, tests_of(await run.outcome()))
        fixed, kept = await asyncio.to_thread(regroup, factory.store, change, *runs, fixed, kept)
        if not fixed:
            raise Dropped("passes_before")
    leaked = leaks(runtime.project.store, change.task(), change.source)
    if leak := await asyncio.to_thread(next, leaked, ""):
        raise Dropped("leak", leak)
    names = report_names(first.after) if change.recipe.format == "junit" else {}
    to_fix, to_keep = (sorted(names.get(id, str(id)) for id in tests) for tests in (fixed, kept))
    # That the larger set passed alone says nothing about a subset of it.
    passes_alone = agreed.passes_alone if fixed == agreed.fixed else None
    ids = frozenset(fixed - {WHOLE_SUITE})
    return Proof(to_fix, to_keep, ids, passes_alone, first.seconds, first.all_tests)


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
        factory = WorkspaceFactory(usual.store, usual.backend, policy, usual.require_trust)
        if usual.backend.capabilities.remap:  # compiled code holds the workspace's path
            key = key_of("compiled for mining", str(runtime.project.repository))
            factory.compile_cache = await on_disk(
                lambda: scratch.cached(key, lambda _: None), "keep a cache"
            )
        yield factory
    finally:
        await on_disk(lambda: scratch.delete(folder), "delete the workspace")
