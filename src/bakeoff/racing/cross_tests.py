"""Runs each author's new tests on every candidate, and decides which of them count."""

import asyncio
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from bakeoff.core.candidate import Candidate
from bakeoff.core.testrun import TestId, TestOutcome, TestResult, TestRun
from bakeoff.core.waiting import gather_by_key
from bakeoff.racing.source_changes import SplitCandidate, words_of
from bakeoff.racing.suite_runs import AuthoredTests, SuiteRunner
from bakeoff.verify.comparison import WHOLE_CHECK, CheckResult
from bakeoff.verify.ranking import CountedTest
from bakeoff.workspaces.ecosystems import ecosystems

_BASE = ""
"""The name of the starting tree among the candidates."""
_MAX_PRIVATE_NAMES = 4
"""The most reruns of a suite without a private name. Python reports one missing name per run."""


@dataclass(frozen=True)
class CrossTester:
    """Runs each author's tests on every candidate and on the starting tree."""

    suites: SuiteRunner
    candidates: Mapping[str, SplitCandidate]
    old_tests: TestRun
    """The results of the checks on the starting tree."""
    unmet: list[str] = field(default_factory=list)
    """After `run`, the test writers' tests that no candidate passes."""

    @property
    def _sources(self) -> dict[str, Candidate]:
        sources = {name: candidate.source for name, candidate in self.candidates.items()}
        return sources | {_BASE: Candidate(self.suites.task.base)}

    async def run(self, suites: Sequence[AuthoredTests]) -> tuple[list[CountedTest], set[str]]:
        """Return the tests that count, and the names of those that turned out to be flaky."""
        suites = [suite for suite in suites if suite.written]
        for name, source in self._sources.items():
            self.suites.start_together(source, [suite for suite in suites if suite.author != name])
        outcomes = await asyncio.gather(*map(self._run_suite, suites))
        counted = [test for tests, _ in outcomes for test in tests]
        return counted, {name for _, flaky in outcomes for name in flaky}

    async def _run_suite(self, suite: AuthoredTests) -> tuple[list[CountedTest], set[str]]:
        """Run one author's tests everywhere, and once more on the candidates that fail them."""
        sources = self._sources
        for command in self.suites.commands(suite):
            runs = await gather_by_key(
                {name: self.suites.run(source, suite, command) for name, source in sources.items()}
            )
            if _command_works(suite, runs):
                break
        else:
            return [], set()
        versions = dict.fromkeys(runs, suite)
        for name in self.candidates:
            versions[name], runs[name] = await self._without_private_names(
                name, suite, runs, command
            )
        tests = await asyncio.to_thread(lambda: dict(self._counted_tests(suite, runs)))
        failing = {name for test in tests.values() for name in test.failed}
        again = await gather_by_key(
            {
                name: self.suites.run_alone(sources[name], versions[name], command, repeat=1)
                for name in failing
                if not runs[name].timed_out
            }
        )
        flaky = {
            test
            for test, counted in tests.items()
            if any(_passes(again[name], test) for name in again.keys() & counted.failed)
        }
        stable = [counted for test, counted in tests.items() if test not in flaky]
        if suite.author not in self.candidates:
            self._note_unmet(suite, runs)
        return stable, {tests[test].name for test in flaky}

    def _note_unmet(self, suite: AuthoredTests, runs: Mapping[str, CheckResult]) -> None:
        """Record a writer's tests that no candidate passes. They or all patches are wrong."""
        results = [runs[name].results for name in self.candidates]
        failed = {failure.id for run in results for failure in run.failures if failure.id.name}
        unmet = failed.difference(self.old_tests.results, *(run.passed for run in results))
        self.unmet.extend(f"{test} by {suite.author}" for test in sorted(unmet))

    async def _without_private_names(
        self, name: str, suite: AuthoredTests, runs: Mapping[str, CheckResult], command: str
    ) -> tuple[AuthoredTests, CheckResult]:
        """Return the version of a suite that loads on a candidate, and its result.

        One use of a private helper can keep a whole file from loading, and hide its other tests.
        """
        store, candidate = self.suites.runner.project.store, self.candidates[name]
        private = self._private_names(suite, runs.keys() - {name, _BASE}) - candidate.removed_tokens
        version, run = suite, runs[name]
        for _ in range(_MAX_PRIVATE_NAMES):
            unloaded = [failure for failure in run.results.failures if not failure.id.name]
            if not unloaded:
                return version, run
            if not all(_fails_only_for(failure, private) for failure in unloaded):
                break
            missing = {
                word for failure in unloaded for words in _missing_names(failure) for word in words
            }
            shorter = await asyncio.to_thread(version.without_names, store, missing & private)
            if shorter == version:
                break
            version, run = shorter, await self.suites.run(candidate.source, shorter, command)
        return suite, runs[name]

    def _private_names(self, suite: AuthoredTests, owners: Collection[str]) -> frozenset[str]:
        """Return the names in a suite that one of `owners` introduced and that the spec lacks."""
        introduced = (self.candidates[name].introduced_names for name in owners)
        used = self._words_in(suite) & frozenset[str]().union(*introduced)
        return used - words_of(self.suites.task.instruction)

    def _words_in(self, suite: AuthoredTests) -> frozenset[str]:
        store = self.suites.runner.project.store
        text = b"\n".join(store.get(entry.sha256) for entry in suite.written.values())
        return words_of(text.decode(errors="replace"))

    def _counted_tests(
        self, suite: AuthoredTests, runs: Mapping[str, CheckResult]
    ) -> Iterator[tuple[TestId, CountedTest]]:
        """Yield the suite's tests that are evidence. This blocks.

        A racer's test counts only if the racer passes it, and a writer's if any candidate does.
        """
        must_pass = [suite.author] if suite.author in self.candidates else self.candidates
        private_names = cache(partial(self._private_names, suite))
        failing_runs = {name: run for name, run in runs.items() if run.passed is False}
        for test in sorted({test for name in must_pass for test in _passed_tests(runs[name])}):
            failed = {
                name: failure
                for name, run in failing_runs.items()
                if (failure := run.failure_of(test))
            }
            if not self._is_new(test, suite, failed):
                continue
            on_base = failed.pop(_BASE, None)
            passed = frozenset(name for name in self.candidates if _passes(runs[name], test))
            private = private_names(passed) if failed else frozenset()
            messages = {
                name: failure.message
                for name, failure in failed.items()
                if not _fails_only_for(failure, private - self.candidates[name].removed_tokens)
            }
            # An old test in a file that no longer loads on the starting tree shows nothing.
            is_old = test in self.old_tests.passed
            fails_on_base = bool(on_base and (on_base.id == test or not is_old))
            name = str(test) or f"the tests of {suite.author}"
            yield test, CountedTest(name, suite.author, passed, messages, fails_on_base)

    def _is_new(
        self, test: TestId, suite: AuthoredTests, failures: Mapping[str, TestResult]
    ) -> bool:
        """Return whether the author added a test, or changed what an old one demands."""
        old = self.old_tests.results.get(test)
        if old is None or test == WHOLE_CHECK or old.outcome is TestOutcome.SKIPPED:
            return True
        if not (old.passed and (on_base := failures.get(_BASE))):
            return False
        # If its file no longer loads on the starting tree, only a rival can show that it changed.
        is_edited = test.file in suite.files and any(
            failure.id == test for failure in failures.values()
        )
        return on_base.id == test or is_edited


def _command_works(suite: AuthoredTests, runs: Mapping[str, CheckResult]) -> bool:
    """Return whether some test passed, and did so for its author if that is a racer."""
    relevant = [runs[suite.author]] if suite.author in runs else runs.values()
    return any(map(_passed_tests, relevant))


def _passed_tests(run: CheckResult) -> Collection[TestId]:
    """Return the tests that passed. A runner that names none counts as one test."""
    return [WHOLE_CHECK] if run.passed and not run.tests else run.results.passed


def _passes(run: CheckResult, test: TestId) -> bool:
    return bool(run.passed) if test == WHOLE_CHECK else test in run.results.passed


def _fails_only_for(failure: TestResult, private: Collection[str]) -> bool:
    """Return whether a test failed only because names in `private` are not defined."""
    missing = _missing_names(failure)
    return bool(missing) and all(any(word in private for word in words) for words in missing)


def _missing_names(failure: TestResult) -> list[list[str]]:
    """Return each name that a failure's message calls undefined, split at dots and the like."""
    patterns = (
        pattern for ecosystem in ecosystems() for pattern in ecosystem.missing_name_patterns
    )
    names = (name for pattern in patterns for name in re.findall(pattern, failure.message))
    return [re.findall(r"\w+", name) for name in names]
