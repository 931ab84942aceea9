"""Runs one of a race's checks on a candidate, and compares it with the starting tree."""

import asyncio
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, replace

from bakeoff.core.candidate import Candidate
from bakeoff.core.task import Task, Verifier
from bakeoff.engine.check_runner import CheckRunner
from bakeoff.racing.file_selection import FileSelector
from bakeoff.storage import Store
from bakeoff.verify.comparison import WHOLE_CHECK, CheckChange, CheckResult, compare
from bakeoff.verify.restore import overwrite, restore_tests
from bakeoff.workspaces.ecosystems import ecosystems

_RERUNS = 2
"""How often a check is repeated, at most, before a difference from the starting tree counts."""
_MIN_TIMEOUT_SECONDS = 120
_TIMEOUT_FACTOR = 10


@dataclass(frozen=True)
class CandidateCheck:
    """One check on one candidate."""

    runner: CheckRunner
    task: Task
    command: str
    candidate: Candidate
    base: CheckResult
    """The check's first result on the starting tree, which may be from an earlier command."""
    restored: CheckResult | None = None
    """The result with the starting tree's tests put back, if the candidate changed any."""

    @classmethod
    async def run(
        cls,
        runner: CheckRunner,
        task: Task,
        command: str,
        candidate: Candidate,
        trial_id: str,
        selector: FileSelector,
    ) -> "CandidateCheck":
        """Run the check, and repeat it while a difference from the starting tree may be chance."""
        check = cls(runner, task, command, candidate, await runner.on_base(task, command))
        submitted = check._run_on(candidate, command, trial_id)  # the longest run starts first
        strict = Verifier(command, protect=runner.settings.protected_globs, undo_hooks=True)
        copy = await asyncio.to_thread(restore_tests, runner.project.store, candidate, strict)
        edited = _differing_paths(candidate, copy)
        if edited:
            copy = await asyncio.to_thread(_without_new_tests, runner.project.store, copy)
        _, restored = await asyncio.gather(submitted, check._run_old_tests(copy, edited, selector))
        check = replace(check, restored=restored)
        for number in range(_RERUNS):
            change = check.change()
            reruns: list[Awaitable[CheckResult]] = []
            if change.harmed and edited:
                reruns.append(check._run_on(copy, command, number))
            if change.broken and not check.result.timed_out:
                reruns.append(check._run_on(candidate, command, number))
            if change.harmed or change.broken or change.fixed:
                reruns.append(runner.run(task, Candidate(task.base), command, repeat=number + 1))
            results = await asyncio.gather(*reruns)
            if change.harmed and edited:
                check = replace(check, restored=results[0])
        return check

    @property
    def result(self) -> CheckResult:
        """The best result of the candidate as submitted, with its own version of the tests."""
        return _best(self.runner.runs_of(self.candidate, self.command))

    def change(self) -> CheckChange:
        """Compare the results so far. Call it again after more runs, which may show flaky tests."""
        store, candidate = self.runner.project.store, self.candidate
        base = _best(self.runner.runs_of(Candidate(self.task.base), self.command) or [self.base])
        before = store.tree(self.task.base) if candidate.deleted else {}
        moved = {before[path].sha256: path for path in candidate.deleted}
        change = compare(
            base,
            self.result,
            self._with_other_tests(self.restored) if self.restored else None,
            flaky=self.runner.flaky(self.command) - {WHOLE_CHECK},
            changed_paths=candidate.paths,
            renamed={
                path: moved[entry.sha256]
                for path, entry in candidate.changed.items()
                if entry.sha256 in moved
            },
        )
        return replace(
            change, has_edited_tests=self.restored is not None, is_lint=bool(self.result.findings)
        )

    def _run_on(self, candidate: Candidate, command: str, repeat: object) -> Awaitable[CheckResult]:
        """Run a command on a candidate, with a time limit based on the starting tree's run."""
        # A failing run may have stopped early, so its time says little about the suite's.
        timeout = max(_MIN_TIMEOUT_SECONDS, _TIMEOUT_FACTOR * self.base.verdict.seconds)
        timeout = timeout if self.base.passed else max(timeout, Verifier.timeout_seconds)
        return self.runner.run(self.task, candidate, command, timeout, repeat)

    async def _run_old_tests(
        self, copy: Candidate, edited: Sequence[str], selector: FileSelector
    ) -> CheckResult | None:
        """Run the starting tree's version of the files that the candidate `edited`, if any."""
        if not edited:
            return None
        are_test_files = {test.id.file for test in self.base.tests}.issuperset(edited)
        if are_test_files and (limited := selector.from_check(self.command, edited)):
            return replace(await self._run_on(copy, limited, 0), only_files=tuple(edited))
        return await self._run_on(copy, self.command, 0)

    def _with_other_tests(self, restored: CheckResult) -> CheckResult:
        """Add the results of the test files that a limited run left out."""
        if not restored.only_files:
            return restored
        others = (test for test in self.result.tests if test.id.file not in restored.only_files)
        return replace(restored, tests=(*restored.tests, *others))


def _differing_paths(first: Candidate, second: Candidate) -> list[str]:
    """Return the paths at which two candidates of the same starting tree differ."""
    changed = (
        path
        for path in {*first.changed, *second.changed}
        if first.changed.get(path) != second.changed.get(path)
    )
    return sorted({*changed, *set(first.deleted).symmetric_difference(second.deleted)})


def _without_new_tests(store: Store, candidate: Candidate) -> Candidate:
    """Remove the test files that a candidate added, which may need edits that were undone."""
    base = store.tree(candidate.base)
    added = (path for path in candidate.changed if path not in base)
    tests = (path for path in added if ecosystems().is_test_file(path))
    return overwrite(store, candidate, dict.fromkeys(tests))


def _best(runs: Sequence[CheckResult]) -> CheckResult:
    """Return the first run that passed, or else the one in which most tests did."""
    return min(runs, key=lambda run: (not run.passed, run.passed is None, -len(run.results.passed)))
