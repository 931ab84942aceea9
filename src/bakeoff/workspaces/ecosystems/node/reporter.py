"""Per-test results from Jest, Vitest, Mocha and `node --test`.

`hooks/preload.cjs` is loaded into each Node process. In a runner, it writes a file of JSON lines: a
`_Header`, and then a `_Line` for each result.
"""

import json
import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from bakeoff.core.testrun import TestId, TestOutcome, TestResult, number_duplicates
from bakeoff.workspaces.ecosystems.reporter import Reporter, RunnerOutput


class _Header(BaseModel):
    runner: str
    folder: str
    """The runner's working folder."""


class _RecordedTest(BaseModel):
    file: str
    suites: tuple[str, ...] = ()
    name: str = ""
    outcome: TestOutcome
    message: str = ""


class _Line(BaseModel):
    group: str
    """One run of one file. A file runs several times if several projects include it."""
    key: str = ""
    """The line replaces an earlier one with the same group and key."""
    test: _RecordedTest | None = None
    """None withdraws the group's earlier lines."""


class NodeReporter(Reporter):
    """Records the results of every supported runner that runs in Node."""

    name = "node"
    used_with = ("package.json", "*.js", "*.[cm]js", "*.ts")
    hooks = tuple(sorted(Path(__file__).with_name("hooks").iterdir()))

    def shell_setup(self, folder: Path) -> str:
        script, wrapper = (shlex.quote(str(folder / name)) for name in ("node.sh", "bin/node"))
        programs = shlex.quote(str(folder / "bin"))
        preload = shlex.quote(f'--require "{folder}/preload.cjs"')
        # The folder is writable by all, so that the host can delete it whoever the image's user is.
        return (
            f'export NODE_OPTIONS={preload}"${{NODE_OPTIONS+ $NODE_OPTIONS}}"; '
            f"if {{ type -P node && mkdir -m 777 {programs} && cp {script} {wrapper} && "
            f"chmod +x {wrapper} && [ -x {wrapper} ]; }} >/dev/null 2>&1; "
            f'then export PATH={programs}:"$PATH"; fi'
        )

    def selection(self, tests: Collection[TestId]) -> str:
        """Return the names of the test files. In JUnit, a file's name is that of a suite."""
        files = {test.file or next(iter(test.suites), "") for test in tests}
        names = sorted({posixpath.basename(file) for file in files})
        # Jest takes these as regular expressions, and Vitest as plain text.
        are_plain = all(re.fullmatch(r"\w[\w.-]*\.[cm]?[jt]sx?", name) for name in names)
        return json.dumps(names) if are_plain else ""

    def read(self, output: RunnerOutput) -> Iterator[TestResult]:
        runs = [data for name, data in output.records.items() if name.endswith(".jsonl")]
        results = [result for data in runs for result in _read_run(data, output)]
        if runs and not results:  # as under `--passWithNoTests`
            yield TestResult(TestId(), TestOutcome.SKIPPED, "the runner ran no test")
        yield from results


def _read_run(data: bytes, output: RunnerOutput) -> Iterator[TestResult]:
    first, *lines = data.splitlines()
    groups: defaultdict[str, dict[str, TestResult]] = defaultdict(dict)
    with suppress(ValidationError):  # a runner that is killed can leave half a line
        header = _Header.model_validate_json(first)
        for line in map(_Line.model_validate_json, lines):
            if line.test:
                groups[line.group][line.key] = _convert(line.test, header, output)
            else:
                groups[line.group].clear()
    for group in groups.values():
        yield from number_duplicates(group.values())


def _convert(test: _RecordedTest, header: _Header, output: RunnerOutput) -> TestResult:
    def portable(text: str) -> str:
        """Remove the workspace's path, which is also in names, as in `describe(__filename)`."""
        return text.replace(f"file://{output.workspace}/", "").replace(f"{output.workspace}/", "")

    path = posixpath.normpath(posixpath.join(header.folder, test.file))
    file = output.relative(f"{path}/").removesuffix("/")
    test_id = TestId(file, tuple(map(portable, test.suites)), portable(test.name))
    result = TestResult(test_id, test.outcome, portable(test.message))
    if not test.name:
        return result
    in_package = posixpath.relpath(path, header.folder)
    return replace(result, aliases=_aliases(test_id, header.runner, in_package))


def _aliases(test: TestId, runner: str, in_package: str) -> tuple[str, ...]:
    """Return a test's names as its runner prints them, and as JUnit reports have them."""
    titles = (*test.suites, test.name)
    spaced, nested = " ".join(titles), " > ".join(titles)
    files = (test.file, in_package)
    by_runner = {
        "jest": [*(f"{file}::{spaced}" for file in files), f"{spaced}::{spaced}"],
        "vitest": [f"{file}{joint}{nested}" for file in files for joint in ("::", " > ")],
        "mocha": [f"{' '.join(test.suites)}::{test.name}", f"{test.name}::{spaced}"],
        "node": [f"test::{test.name}"],
    }
    return tuple(dict.fromkeys([spaced, nested, *by_runner.get(runner, [])]))
