"""Runs one author's test files on a candidate's source, in as few runs as is safe."""

import asyncio
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from bakeoff.core.candidate import Candidate, Entry
from bakeoff.core.outcomes import VerificationStatus
from bakeoff.core.task import Task, Verifier
from bakeoff.engine.check_runner import CheckRunner
from bakeoff.racing.file_selection import FileSelector, run_all
from bakeoff.storage import Store
from bakeoff.verify.comparison import CheckResult
from bakeoff.verify.restore import overwrite, restore_tests
from bakeoff.workspaces.ecosystems import ecosystems


@dataclass(frozen=True)
class AuthoredTests:
    """The test files that one racer or test writer added, changed or deleted."""

    author: str
    files: Mapping[str, Entry | None]

    @property
    def written(self) -> dict[str, Entry]:
        return {path: entry for path, entry in self.files.items() if entry and entry.type == "file"}

    @property
    def runnable(self) -> list[str]:
        """The files that a test runner takes as arguments, without helpers and data."""
        return [path for path in self.written if ecosystems().is_test_file(path)]

    def without_names(self, store: Store, names: Collection[str]) -> "AuthoredTests":
        """Return the suite without what needs these names in order to load. This blocks."""
        files = dict(self.files)
        for path, entry in self.written.items():
            text = store.get(entry.sha256).decode(errors="surrogateescape")
            for ecosystem in ecosystems():
                text = ecosystem.without_names(path, text, names)
            files[path] = store.put_entry(text.encode(errors="surrogateescape"), entry.mode)
        return replace(self, files=files)


@dataclass(frozen=True)
class SuiteRunner:
    """Runs `AuthoredTests` on a source, which is a candidate without its changes to tests."""

    runner: CheckRunner
    task: Task
    selector: FileSelector
    checks: Sequence[str]
    """The commands of the checks that run tests."""
    timeout: float

    def commands(self, suite: AuthoredTests) -> list[str]:
        """Return the ways to run a suite, the cheapest first."""
        if limited := self.limited_check(suite.runnable):
            return [limited]
        whole = [run_all(self.checks)] if self.checks else []
        return [*self.selector.from_runners(suite.runnable), *whole]

    def limited_check(self, paths: Collection[str]) -> str | None:
        """Return the only test check, limited to these files, if there is one and it can be."""
        return self.selector.from_check(self.checks[0], paths) if len(self.checks) == 1 else None

    async def run(self, source: Candidate, suite: AuthoredTests, command: str) -> CheckResult:
        """Return a suite's result, from a run that was started earlier if there is one."""
        key = _key(source, suite, command)
        return await self.runner.once(key, partial(self.run_alone, source, suite, command))

    async def run_alone(
        self, source: Candidate, suite: AuthoredTests, command: str, repeat: int = 0
    ) -> CheckResult:
        """Run a command on a source, with the suite's files as its only new tests."""
        store, hooks = self.runner.project.store, Verifier("", undo_hooks=True)
        tested = await asyncio.to_thread(
            lambda: overwrite(store, restore_tests(store, source, hooks), suite.files)
        )
        if not repeat and command == self.limited_check(suite.runnable):
            # If the source is the author's own, its check has already run these files.
            checking = self.runner.first_run(tested, self.checks[0])
            same_paths = {path: path for path in suite.files}
            if checking and (result := _result_for_files(await checking, same_paths)):
                return result
        return await self.runner.run(self.task, tested, command, self.timeout, ("cross", repeat))

    def start_together(self, source: Candidate, suites: Sequence[AuthoredTests]) -> None:
        """Start one run on a source for all the suites that consist only of test files.

        If two authors wrote a file of the same name, the second is run under another name.
        """
        files: dict[str, Entry | None] = {}
        batch: list[tuple[AuthoredTests, str, dict[str, str]]] = []
        for suite in suites:
            command = suite.runnable == [*suite.files] and self.limited_check(suite.files)
            if not command or self.runner.has_started(_key(source, suite, command)):
                continue
            paths = {_free_path(path, files): path for path in suite.files}
            is_renamed = paths.keys() != suite.files.keys()
            if not is_renamed or (source.paths and not self._has_snapshots()):
                batch.append((suite, command, paths))
                files |= {used: suite.files[path] for used, path in paths.items()}
        if len(batch) < 2 or not (joint := self.limited_check(files)):
            return

        async def result_of(
            suite: AuthoredTests, command: str, paths: Mapping[str, str]
        ) -> CheckResult:
            result = _result_for_files(
                await self.run(source, AuthoredTests("", files), joint), paths
            )
            # A test may depend on its file's name, so under another name only a pass counts.
            if result and (result.passed or paths.keys() == suite.files.keys()):
                return result
            return await self.run_alone(source, suite, command)

        for suite, command, paths in batch:
            work = partial(result_of, suite, command, paths)
            self.runner.start(_key(source, suite, command), work)

    def _has_snapshots(self) -> bool:
        """Return whether the project has snapshot files.

        They are found by the test file's name, so a renamed test finds none, and may pass.
        """
        return any(path.endswith(".snap") for path in self.selector.base)


def _key(source: Candidate, suite: AuthoredTests, command: str) -> tuple[object, ...]:
    """Return the key under which the `CheckRunner` remembers a suite's run on a source."""
    return ("suite", source.digest, tuple(suite.files.items()), command)


def _free_path(path: str, taken: Collection[str]) -> str:
    """Return `path`, or a variant of it if one of `taken` has the same file name."""
    folder, name = os.path.split(path)
    if name not in map(os.path.basename, taken):
        return path
    stem, dot, ending = name.partition(".")
    variant = f"{stem}_{len(taken)}" if stem.startswith("test") else f"copy{len(taken)}_{stem}"
    return os.path.join(folder, variant + dot + ending)


def _result_for_files(run: CheckResult, paths: Mapping[str, str]) -> CheckResult | None:
    """Return the part of a run that concerns some files, or None if it cannot be told apart.

    `paths` maps the path under which each file was run to its real one.
    """
    tests = tuple(
        replace(test, id=replace(test.id, file=paths[test.id.file]))
        for test in run.tests
        if test.id.file in paths
    )
    if not (tests and run.names_its_failures):
        return None
    if run.passed or any(test.outcome.is_failure for test in tests):
        return replace(run, tests=tests)
    return CheckResult(replace(run.verdict, status=VerificationStatus.PASSED), tests)
