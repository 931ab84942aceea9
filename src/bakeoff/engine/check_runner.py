"""Runs a race's commands on throwaway copies, and never runs the same thing twice."""

import asyncio
import json
import os
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self, TypeVar

from bakeoff.core.candidate import Candidate, Digest, digest_of
from bakeoff.core.codec import decode, encode
from bakeoff.core.files import write_atomic
from bakeoff.core.outcomes import Owner
from bakeoff.core.task import Task, Verifier
from bakeoff.core.testrun import TestId
from bakeoff.core.version import VERSION
from bakeoff.engine.check_settings import CheckSettings
from bakeoff.engine.runtime import Runtime
from bakeoff.storage.changes import StartingDir
from bakeoff.verify.comparison import CheckResult, flaky_tests
from bakeoff.verify.findings import read_findings
from bakeoff.verify.result import FailureReason, VerifierFailure, VerifierResult
from bakeoff.workspaces.sharing import find_shared, fingerprint
from bakeoff.workspaces.variables import passed_fingerprint

T = TypeVar("T")


class CheckRunner:
    """Runs one command's checks and tests. Leaving its `async with` block stops them.

    Results are remembered, so work that began while the agents ran is not repeated afterwards.
    """

    def __init__(self, runtime: Runtime, settings: CheckSettings | None = None) -> None:
        self.runtime = runtime
        self.project = runtime.project
        self.settings = settings or CheckSettings.of(self.project)
        self._jobs: dict[Hashable, asyncio.Task[Any]] = {}
        self._warnings: set[str] = set()
        self._first_runs: dict[tuple[Digest, str], Hashable] = {}
        self._results: dict[str, dict[Digest, list[CheckResult]]] = defaultdict(dict)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        while running := [job for job in self._jobs.values() if not job.done()]:
            for job in running:
                job.cancel()
            await asyncio.wait(running)
        await asyncio.gather(*self._jobs.values(), return_exceptions=True)

    def once(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> Awaitable[T]:
        """Start `work` unless it was started under this key before, and return its result."""
        self.start(key, work)
        return asyncio.shield(self._jobs[key])

    def start(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, object]]) -> None:
        """Like `once`, but do not wait for the result."""
        if key not in self._jobs:
            self._jobs[key] = asyncio.create_task(work())

    def has_started(self, key: Hashable) -> bool:
        return key in self._jobs

    def run(
        self,
        task: Task,
        candidate: Candidate,
        command: str,
        timeout: float = Verifier.timeout_seconds,
        repeat: Hashable = 0,
    ) -> Awaitable[CheckResult]:
        """Run a command on a candidate. Another value of `repeat` makes it run again."""
        verified = replace(task, verifier=Verifier(command, "exit", timeout_seconds=timeout))
        key = ("run", candidate.digest, command, repeat)
        self._first_runs.setdefault((candidate.digest, command), key)
        return self.once(key, lambda: self._run(verified, candidate, command))

    def first_run(self, candidate: Candidate, command: str) -> Awaitable[CheckResult] | None:
        """Return the first run of a command on these files, or None if none has been started."""
        key = self._first_runs.get((candidate.digest, command))
        return asyncio.shield(self._jobs[key]) if key else None

    def runs_of(self, candidate: Candidate, command: str) -> list[CheckResult]:
        """Return the results of every finished run of a command on these files."""
        return self._results[command].get(candidate.digest, [])

    def flaky(self, command: str) -> set[TestId]:
        """Return the tests whose result has changed between two runs on the same files."""
        return set[TestId]().union(*map(flaky_tests, self._results[command].values()))

    def ever_failed(self, command: str) -> set[TestId]:
        """Return the tests that have failed in any run of a command, on any files."""
        runs = (run for runs in self._results[command].values() for run in runs)
        return {failure.id for run in runs for failure in run.results.failures}

    def on_base(self, task: Task, command: str, *, fresh: bool = False) -> Awaitable[CheckResult]:
        """Return a check's result on the starting tree, from an earlier command unless `fresh`."""
        return self.once(("base", task.base, command), lambda: self._on_base(task, command, fresh))

    async def _run(self, task: Task, candidate: Candidate, command: str) -> CheckResult:
        """Run a check, read a linter's findings if it failed without tests, and keep the result."""
        await asyncio.to_thread(self.project.store.commit)
        verdict, outcome = await self.runtime.examine(task, candidate)
        self._warn_of_install(outcome)
        tests = tuple(outcome.tests)
        result = CheckResult(replace(verdict, checks=()), tests)
        if isinstance(outcome, VerifierFailure):
            result = replace(result, timed_out=outcome.reason is FailureReason.TIMED_OUT)
        if isinstance(outcome, VerifierResult) and not (verdict.passed or outcome.tests.failures):
            tree = candidate.applied_to(await asyncio.to_thread(self.project.store.tree, task.base))
            findings = await asyncio.to_thread(read_findings, outcome.output, tree)
            result = replace(result, findings=tuple(findings))
        self._results[command].setdefault(candidate.digest, []).append(result)
        return result

    def _warn_of_install(self, outcome: VerifierResult | VerifierFailure) -> None:
        """Warn once about a failed install that the candidate did not cause."""
        text = ""
        if isinstance(outcome, VerifierResult):
            if outcome.skipped_install:
                text = f"a patch was checked without its install: {outcome.skipped_install}"
        elif (
            outcome.reason is FailureReason.INSTALL_FAILED and outcome.owner is not Owner.CANDIDATE
        ):
            text = f"a patch could not be checked: {outcome.message}; {outcome.hint}"
        if text and text not in self._warnings:
            self._warnings.add(text)
            self.project.observer.warning(text)

    async def _on_base(self, task: Task, command: str, fresh: bool) -> CheckResult:
        """Read the result from the cache, which keeps each command's latest, or run the check."""
        path = self.project.root / "check-cache" / f"{digest_of(ascii(command).encode())}.json"
        key = await asyncio.to_thread(self._cache_key, task, command)
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(await asyncio.to_thread(path.read_bytes))
            if stored["key"] == key and not fresh:
                return decode(CheckResult, stored["result"])
        result = await self.run(task, Candidate(task.base), command)
        if result.passed is not None and not result.timed_out:
            path.parent.mkdir(exist_ok=True)
            write_atomic(path, json.dumps({"key": key, "result": encode(result)}))
        elif fresh:
            path.unlink(missing_ok=True)
        return result

    def _cache_key(self, task: Task, command: str) -> Digest:
        """Hash everything that a check's result on the starting tree is known to depend on."""
        policy, environment = self.runtime.workspaces.policy, task.environment
        start = StartingDir(self.project.repository, {})
        shared = find_shared(environment, start, policy.deny_read, required_by=None)
        inputs = (
            (VERSION, task.base, task.history, environment, command),
            (
                policy,
                self.runtime.backend_name,
                os.environ.get("PATH"),
                passed_fingerprint(environment),
            ),
            [fingerprint(folder) for folder in shared],
        )
        return digest_of(ascii(inputs).encode())
