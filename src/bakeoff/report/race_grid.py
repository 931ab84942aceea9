"""The grid of checks and deciding tests by candidate, on the race's page."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from bakeoff.core.outcomes import Verdict
from bakeoff.report.race_result import VerificationReport
from bakeoff.verify.ranking import CountedTest

_MAX_TESTS = 200
_MAX_MESSAGE = 4000
Verdicts = Mapping[str, Mapping[str, Verdict]]
"""Each check's verdict, by candidate and then by check."""
Passes = Mapping[str, Mapping[str, Collection[str]]]
"""The tests that are known to have passed, by candidate and then by check."""


class Cell(NamedTuple):
    mark: Literal["solved", "failed", "error", "unscored"]
    label: str
    message: str = ""


class Row(NamedTuple):
    name: str
    origin: str
    cells: Mapping[str, Cell]
    """By candidate. A candidate that has no result for this row is left out."""


_PASSED = Cell("solved", "passed")
_NO_FAILURE = Cell("unscored", "no failure")


def check_rows(report: VerificationReport, verdicts: Verdicts) -> list[Row]:
    """Return a row for each check, with its result for each candidate."""
    rows = []
    for check, passes in report.base_checks.items():
        origin = f"check; {'passes' if passes else 'fails'} on the starting tree"
        if check in report.decision.set_aside:
            origin = f"{origin}; set aside, so it did not count"
        cells = {
            name: _check_cell(report, name, check, verdicts.get(name, {}))
            for name, placing in report.placings.items()
            if check in placing.checks
        }
        rows.append(Row(check, origin, cells))
    return rows


def _check_cell(
    report: VerificationReport, name: str, check: str, verdicts: Mapping[str, Verdict]
) -> Cell:
    placing = report.placings[name]
    passed, log = placing.checks[check], _output(verdicts.get(check))
    if check in report.decision.set_aside:
        return Cell("unscored", "set aside", log)
    if passed is None:
        return Cell("error", "could not be run", log)
    if not passed:
        return Cell("failed", "failed", log)
    if not placing.with_base_tests.get(check, True):
        restored = _output(verdicts.get(f"{check}, with the base's tests"))
        return Cell("error", "passes only with its own edits to the tests", restored)
    return Cell("solved", "passed", log)


def _output(verdict: Verdict | None) -> str:
    return f"{verdict.log}{verdict.message}" if verdict else ""


def deciding_rows(
    report: VerificationReport, tests: Sequence[CountedTest], passes: Passes
) -> tuple[list[Row], int]:
    """Return the tests that some candidate fails or fixes, and how many more did not fit.

    Tests that tell candidates apart come first.
    """
    rows = [
        _counted_row(test)
        for test in tests
        if (test.failed or test.fails_on_base)
        and (test.author or test.name not in report.base_checks)
    ]
    rows += _other_failures(report, {row.name for row in rows}, passes)
    rows.sort(key=lambda row: len({cell.mark for cell in row.cells.values()}) < 2)
    return rows[:_MAX_TESTS], max(0, len(rows) - _MAX_TESTS)


def _counted_row(test: CountedTest) -> Row:
    origin = f"written by {test.author}" if test.author else "the project's own"
    origin += f"; {'fails' if test.fails_on_base else 'passes'} on the starting tree"
    failed = {name: _failed(message) for name, message in test.failed.items()}
    return Row(test.name, origin, dict.fromkeys(test.passed, _PASSED) | failed)


def _other_failures(report: VerificationReport, listed: set[str], passes: Passes) -> Iterator[Row]:
    """Yield the rest of what fails in the checks, such as the tests that a candidate broke."""
    failures: dict[tuple[str, str], dict[str, Cell]] = {}
    for name, placing in report.placings.items():
        for failure in placing.failures:
            if failure.test and failure.test not in listed:
                cells = failures.setdefault((failure.check, failure.test), {})
                cells[name] = _failed(failure.message)
    for (check, test), cells in failures.items():
        # Some runners list only failures, and a rival may not even have the test.
        rivals = (name for name, placing in report.placings.items() if placing.checks.get(check))
        passed = (name for name, by_check in passes.items() if test in by_check.get(check, ()))
        others = dict.fromkeys(rivals, _NO_FAILURE) | dict.fromkeys(passed, _PASSED)
        yield Row(test, f"in the check {check}", others | cells)


def _failed(message: str) -> Cell:
    return Cell("failed", "failed", message[:_MAX_MESSAGE])
