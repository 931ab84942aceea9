"""Per-test results from `go test`."""

import json
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from textwrap import dedent

from bakeoff.core.testrun import TestId, TestOutcome, TestResult
from bakeoff.workspaces.ecosystems.go.verbose import read_endings
from bakeoff.workspaces.ecosystems.reporter import MESSAGE_LENGTH, RunnerOutput
from bakeoff.workspaces.ecosystems.shim import ShimReporter, recorded_runs

_MAX_ARGUMENT_BYTES = 100_000
_DECLARATION = re.compile(r"^(.+):func +(?!TestMain$)(\S+)$", re.MULTILINE)
_NOT_BUILT = re.compile(r"^FAIL\s+(\S+) \[(?:build|setup) failed\]$", re.MULTILINE)
_BUILD_ERRORS = re.compile(r"^# (\S+).*\n((?:(?!# |FAIL\s|ok\s|\?\s|--- ).+\n)*)", re.MULTILINE)


class GoTestReporter(ShimReporter):
    """Reads each test binary's verbose output, and the build failures that `go test` prints."""

    name = "go"
    used_with = ("*_test.go",)
    hooks = (Path(__file__).with_name("go-shim.sh"), Path(__file__).with_name("go-exec.sh"))

    def selection(self, tests: Collection[TestId]) -> str:
        """Return a pattern for `-test.run`."""
        names = sorted({test.name for test in tests})
        pattern = f"^({'|'.join(names)})$"
        fits = len(pattern.encode()) < _MAX_ARGUMENT_BYTES
        return pattern if fits and all(map(str.isidentifier, names)) else ""

    def read(self, output: RunnerOutput) -> Iterator[TestResult]:
        modules = _read_modules(output)
        for header, text, status in recorded_runs(output):
            place, _, declarations = header.partition("\n")
            folder = _relative(output, place)
            if posixpath.isabs(folder):  # a dependency's tests, as in `go test all`
                continue
            files = {
                name: posixpath.join(folder, file)
                for file, name in _DECLARATION.findall(declarations)
            }
            text = text.replace(f"{output.workspace}/", "")
            yield from _read_package(_import_path(folder, modules), files, text, status)
        yield from _read_build_failures(output, modules)


def _read_package(
    package: str, files: Mapping[str, str], text: str, status: int | None
) -> Iterator[TestResult]:
    """Yield the results of one test binary. `files` has the file of each of its tests."""
    endings = list(read_endings(text, files))
    for full_name, outcome, lines in endings:
        name, slash, subtest = full_name.partition("/")
        message = "" if outcome is TestOutcome.PASSED else dedent("\n".join(lines)).strip()
        aliases = (full_name, f"{package}::{full_name}", f"{package}.{full_name}")
        test = TestId(files[name], (), name, slash + subtest)
        yield TestResult(test, outcome, message[:MESSAGE_LENGTH], aliases)
    if status and not any(ending.outcome.is_failure for ending in endings):
        whole = TestOutcome.ERROR  # in `init` or `TestMain`
        message = text[-MESSAGE_LENGTH:] if endings else text[:MESSAGE_LENGTH]
    elif status == 0 and not endings:
        whole, message = TestOutcome.SKIPPED, "the package ran none of its tests"
    else:
        return
    for file in sorted(set(files.values())):
        yield TestResult(TestId(file), whole, message.strip() or f"exit status {status}")


def _read_build_failures(output: RunnerOutput, modules: Mapping[str, str]) -> Iterator[TestResult]:
    """Yield a record for each test file of a package that was not built.

    A record for the package's folder would also cover the packages below it.
    """
    text = "".join(map(_without_json, output.text.splitlines(keepends=True)))
    errors: dict[str, str] = {}
    for package, lines in _BUILD_ERRORS.findall(text):
        package = package.removesuffix("_test")
        errors[package] = errors.get(package, "") + lines
    failed = set(_NOT_BUILT.findall(text))
    for file in output.tree if failed else ():
        package = file.endswith("_test.go") and _import_path(posixpath.dirname(file), modules)
        if package and package in failed:
            # With no errors of its own, it imports a package that has some.
            message = errors.get(package) or "".join(errors.values()) or "the build failed"
            yield TestResult(
                TestId(file), TestOutcome.LOAD_FAILED, message.strip()[:MESSAGE_LENGTH]
            )


def _without_json(line: str) -> str:
    """Return the text inside one of the events of `go test -json`, or any other line as it is."""
    if line.startswith("{"):
        with suppress(ValueError, RecursionError):
            return str(json.loads(line).get("Output", ""))
    return line


def _read_modules(output: RunnerOutput) -> dict[str, str]:
    """Return the paths of the modules under test, by folder."""
    lines = output.records.get("modules", b"").decode(errors="replace").splitlines()
    pairs = (line.partition(" ") for line in lines)
    return {_relative(output, folder): path for path, _, folder in pairs if folder}


def _import_path(folder: str, modules: Mapping[str, str]) -> str:
    """Return the import path of the package in a folder, or the folder if it is in no module."""
    roots = [root for root in modules if not root or f"{folder}/".startswith(f"{root}/")]
    if not roots:
        return folder
    root = max(roots, key=len)
    return f"{modules[root]}/{folder.removeprefix(root).lstrip('/')}".rstrip("/")


def _relative(output: RunnerOutput, folder: str) -> str:
    return output.relative(f"{folder}/").rstrip("/")
