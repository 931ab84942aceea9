"""Per-test results from `cargo test`."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from bakeoff.core.testrun import TestId, TestOutcome, TestResult, number_duplicates
from bakeoff.workspaces.ecosystems.reporter import MESSAGE_LENGTH, RunnerOutput
from bakeoff.workspaces.ecosystems.rust.libtest import LibtestEnding, read_sections
from bakeoff.workspaces.ecosystems.shim import ShimReporter, recorded_runs

_DOCTEST = re.compile(r"(.+?) - (.*?) ?\(line (\d+)\)")
_NOT_COMPILED = re.compile(r"^error: could not compile `", re.MULTILINE)
_COMPILER_ERROR = re.compile(r"^error(?:\[E\d+\])?: .*\n(?:[ \d.].*\n)*", re.MULTILINE)


class CargoTestReporter(ShimReporter):
    """Reads the output of each test binary and of rustdoc, and the errors that Cargo prints."""

    name = "cargo"
    used_with = ("Cargo.toml",)
    hooks = (Path(__file__).with_name("cargo-shim.sh"), Path(__file__).with_name("cargo-run.sh"))

    def selection(self, tests: Collection[TestId]) -> str:
        """Return a line for each test binary to run, with its crate's file name, or `doctests`."""
        if not all(test.name and test.file.endswith(".rs") for test in tests):
            return ""
        return "".join(
            "doctests\n" if test.suites == ("doctests",) else f"{posixpath.basename(test.file)}\n"
            for test in sorted(tests)
        )

    def read(self, output: RunnerOutput) -> Iterator[TestResult]:
        runs = recorded_runs(output)
        for header, text, status in runs:
            kind, place, package = header.splitlines()
            path = output.relative(f"{posixpath.normpath(place)}/").rstrip("/")
            text = text.replace(f"{output.workspace}/", "")
            if kind == "doctests":
                endings = (
                    ending for section in read_sections(text) for ending in section.endings()
                )
                yield from number_duplicates(_read_doctests(path, endings))
            else:
                yield from _read_binary(path, package, text, status)
        if "rustdoc" in output.records and not runs and _NOT_COMPILED.search(output.text):
            # Cargo runs no test at all if any target does not compile.
            message = "".join(_COMPILER_ERROR.findall(output.text)).strip()
            yield TestResult(TestId(), TestOutcome.LOAD_FAILED, message[:MESSAGE_LENGTH])


def _read_binary(file: str, package: str, text: str, status: int | None) -> Iterator[TestResult]:
    """Yield the results of the test binary whose crate starts at `file`."""
    target = posixpath.basename(file.removesuffix(".rs").removesuffix("/main"))
    binary = package if target in ("lib", "src") else f"{package}::{target}"
    sections = read_sections(text)
    endings = [ending for section in sections for ending in section.endings()]
    for path, outcome, message in endings:
        *modules, name = path.split("::")
        test = TestId(file, tuple(modules), name)
        yield TestResult(test, outcome, message[:MESSAGE_LENGTH], (path, f"{binary}::{path}"))
    if not sections:  # `harness = false`: the program is one test
        outcome = TestOutcome.PASSED if status == 0 else TestOutcome.FAILED
        message = "" if status == 0 else text[-MESSAGE_LENGTH:].strip()
        yield TestResult(TestId(file, (), "main"), outcome, message, (binary,))
    elif sections[-1].passed is None:
        yield TestResult(TestId(file), TestOutcome.ERROR, "the test binary ended before its tests")
    elif status and not any(ending.outcome.is_failure for ending in endings):
        yield TestResult(TestId(file), TestOutcome.ERROR, f"exit status {status}")


def _read_doctests(folder: str, endings: Iterable[LibtestEnding]) -> Iterator[TestResult]:
    """Yield doctests in order, named without their line numbers, which any edit may move."""
    named = [(match, ending) for ending in endings if (match := _DOCTEST.fullmatch(ending.name))]
    for match, ending in sorted(named, key=lambda pair: int(pair[0][3])):
        file = posixpath.normpath(posixpath.join(folder, match[1]))
        is_uncompiled = "Couldn't compile the test." in ending.message
        yield TestResult(
            TestId(file, ("doctests",), match[2] or "crate"),
            TestOutcome.LOAD_FAILED if is_uncompiled else ending.outcome,
            ending.message[:MESSAGE_LENGTH],
            (ending.name, f"{match[1]} - {match[2]}"),
        )
