"""The results of one run of a test suite, test by test. Benchmarks, mining and races share it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Self


class TestOutcome(StrEnum):
    """How a test ended."""

    __test__ = False

    PASSED = "passed"
    SKIPPED = "skipped"
    """It has no result: it was skipped, disabled, pending, marked as to-do, or expected to fail."""
    FAILED = "failed"
    """One of its assertions failed."""
    ERROR = "error"
    """It raised an error other than a failed assertion, crashed or timed out."""
    LOAD_FAILED = "load_failed"
    """Its file or package could not be imported or compiled."""

    @property
    def is_failure(self) -> bool:
        return self not in (TestOutcome.PASSED, TestOutcome.SKIPPED)


@dataclass(frozen=True, order=True)
class TestId:
    """The full identity of a test. It is the same in every copy of a workspace."""

    __test__ = False

    file: str = ""
    """The test's file, relative to the workspace. For a runner that names no files, it is the
    nearest thing that it does name, such as a Go package's folder. It may be empty."""
    suites: tuple[str, ...] = ()
    """The classes, modules or `describe` blocks around the test, outermost first."""
    name: str = ""
    """Empty for a record about a whole file or suite, such as one that could not be loaded."""
    parameters: str = ""
    """The case of a parametrised test, as the runner appends it to the name: `[a-1]`, `/empty`."""

    def __str__(self) -> str:
        return "::".join(filter(None, (self.file, *self.suites, self.name))) + self.parameters

    @property
    def without_parameters(self) -> "TestId":
        return replace(self, parameters="")

    def contains(self, other: "TestId") -> bool:
        """Return whether this stands for a whole file or suite in which `other` lies."""
        in_file = not self.file or f"{other.file}/".startswith(f"{self.file}/")
        if self.name or not in_file:
            return False
        # A dotted name, such as `tests.test_a.Case`, lies in the module `tests.test_a`.
        outer, inner = ".".join(self.suites), ".".join(other.suites)
        return not outer or f"{inner}.".startswith(f"{outer}.")


@dataclass(frozen=True)
class TestResult:
    """One test's outcome, with the runner's message if it failed or was skipped."""

    __test__ = False

    id: TestId
    outcome: TestOutcome
    message: str = ""
    aliases: tuple[str, ...] = ()
    """Other spellings by which its runner or its users name the test, such as a dotted name."""

    @property
    def passed(self) -> bool:
        return self.outcome is TestOutcome.PASSED


@dataclass(frozen=True)
class TestRun:
    """One result for each test that a runner reported."""

    __test__ = False

    results: Mapping[TestId, TestResult] = field(default_factory=dict)

    @classmethod
    def of(cls, records: Iterable[TestResult]) -> Self:
        """Merge a runner's records into one result for each test.

        Of several records of one test, a failure outweighs a pass, and a pass outweighs a skip.
        """
        results: dict[TestId, TestResult] = {}
        for record in records:
            earlier = results.get(record.id)
            if earlier is None or _weight(record) > _weight(earlier):
                results[record.id] = record
        return cls(results)

    def __iter__(self) -> Iterator[TestResult]:
        return iter(self.results.values())

    def __len__(self) -> int:
        return len(self.results)

    @cached_property
    def passed(self) -> frozenset[TestId]:
        return frozenset(result.id for result in self if result.passed)

    @cached_property
    def skipped(self) -> frozenset[TestId]:
        return frozenset(result.id for result in self if result.outcome is TestOutcome.SKIPPED)

    @cached_property
    def failures(self) -> tuple[TestResult, ...]:
        return tuple(result for result in self if result.outcome.is_failure)

    def result_for(self, test: TestId) -> TestResult | None:
        """Return a test's result, or else the failure of the file or suite that holds it.

        Return None if the run says nothing about the test.
        """
        if result := self.results.get(test):
            return result
        return next((failure for failure in self.failures if failure.id.contains(test)), None)


def number_duplicates(records: Iterable[TestResult]) -> Iterator[TestResult]:
    """Give different tests that share an identity the parameters ` #2`, ` #3` and so on.

    Use it for a runner that writes one record for each test, and allows two tests of one name.
    """
    seen: Counter[TestId] = Counter()
    for record in records:
        seen[record.id] += 1
        if (number := seen[record.id]) > 1 and record.id.name:
            test = replace(record.id, parameters=f"{record.id.parameters} #{number}")
            yield replace(record, id=test)
        else:
            yield record


def _weight(record: TestResult) -> int:
    return 2 if record.outcome.is_failure else int(record.passed)
