"""Reads each test's result from what CTest prints.

Its `LastTest.log` is of no use, because it says "Test Passed." of tests that did not run.
"""

import re
from collections.abc import Iterator

from bakeoff.core.testrun import TestId, TestOutcome, TestResult
from bakeoff.workspaces.ecosystems.reporter import MESSAGE_LENGTH, Reporter, RunnerOutput

_RUN_START = re.compile(r"Test project \S")
_NO_TESTS = re.compile(r"^No (tests were|test configuration file) found!+$", re.MULTILINE)
_RUN_END = re.compile(r"\d+% tests passed\b|No tests were found!!!|Total Tests: \d+")
_TEST_START = re.compile(r" +Start +(\d+): (.+)")
_TEST_END = re.compile(r" *(?:\d+/\d+ +)?(?:Test|MemCheck) +#(\d+): (.*)")
_PASSED = re.compile(r"   Passed +[\d.]+ sec$")
_DURATION = re.compile(r" +[\d.]+ sec$")
_BUILD_FAILED = re.compile(
    r"^(g?make.*: \*\*\* \[.*CMakeFiles/|FAILED: .*CMakeFiles/|ninja: build stopped"
    r"|-- Configuring incomplete|CMake Generate step failed)",
    re.MULTILINE,
)
_BUILD_ERROR = re.compile(r"^.*(\berror\b|CMake Error|undefined reference)", re.MULTILINE)


class CTestReporter(Reporter):
    name = "ctest"
    used_with = ("CMakeLists.txt",)

    def read(self, output: RunnerOutput) -> Iterator[TestResult]:
        text = output.text.replace(f"{output.workspace}/", "")
        runs = list(_runs(text))
        results = [result for lines in runs for result in _results(lines)]
        yield from results
        if not results and (empty := _NO_TESTS.search(text)):  # CTest still exits with status 0
            yield TestResult(TestId(), TestOutcome.SKIPPED, empty[0])
        if not runs and (failed := _BUILD_FAILED.search(text)):
            start = (_BUILD_ERROR.search(text) or failed).start()
            yield TestResult(TestId(), TestOutcome.LOAD_FAILED, text[start:][:MESSAGE_LENGTH])


def _runs(text: str) -> Iterator[list[str]]:
    """Yield the lines of each run, without those of any run that one of its tests started."""
    lines: list[str] = []
    depth = 0
    for line in text.splitlines():
        if _RUN_START.match(line):
            depth += 1
        elif depth and _RUN_END.match(line):
            depth -= 1
            if depth == 0:
                yield lines
                lines = []
        elif depth == 1:
            lines.append(line)
    if depth:
        yield lines


def _results(lines: list[str]) -> Iterator[TestResult]:
    """Yield one result for each test of a run. Of a repeated test, the last attempt counts."""
    names: dict[str, str] = {}
    endings: dict[str, tuple[TestOutcome, list[str]]] = {}
    message: list[str] = []
    for line in lines:
        if started := _TEST_START.fullmatch(line):
            names[started[1]], message = started[2], []
            endings[started[1]] = TestOutcome.ERROR, ["the test did not finish"]
        elif (ended := _TEST_END.fullmatch(line)) and ended[1] in names:
            status = ended[2].removeprefix(names[ended[1]])
            message = [_DURATION.sub("", status).replace("***", " ").strip(" .")]
            endings[ended[1]] = _outcome(status), message
        else:
            message.append(line)
    for number, (outcome, message) in endings.items():
        name = names[number]
        text = "" if outcome is TestOutcome.PASSED else "\n".join(message).strip()
        yield TestResult(TestId(name=name), outcome, text[:MESSAGE_LENGTH], (f"{name}::{name}",))


def _outcome(status: str) -> TestOutcome:
    if "***Skipped" in status or "***Not Run (Disabled)" in status:
        return TestOutcome.SKIPPED
    if "***Failed" in status or "aborted***" in status:  # a failed `assert` aborts
        return TestOutcome.FAILED
    return TestOutcome.PASSED if _PASSED.search(status) else TestOutcome.ERROR
