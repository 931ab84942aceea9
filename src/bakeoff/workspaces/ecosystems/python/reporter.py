"""Per-test results from pytest, unittest, Django and SymPy, which the files in hooks/ record."""

import json
import shlex
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from bakeoff.core.testrun import TestId, TestOutcome, TestResult
from bakeoff.core.text import printable
from bakeoff.workspaces.ecosystems.reporter import Reporter, RunnerOutput

_HOOKS = Path(__file__).with_name("hooks")
_UNFINISHED = "the test run ended while this test was running"


class _Record(BaseModel):
    """One line that the hooks wrote."""

    outcome: TestOutcome | Literal["started"]
    file: str
    suites: tuple[str, ...] = ()
    name: str = ""
    parameters: str = ""
    message: str = ""
    aliases: tuple[str, ...] = ()


class PythonReporter(Reporter):
    """Hooks into the runners through a `sitecustomize` module on `PYTHONPATH`."""

    name = "python"
    used_with = ("*.py",)
    hooks = (*_HOOKS.glob("*.py"), *_HOOKS.glob("*.sh"))
    caches_code = True

    def shell_setup(self, folder: Path) -> str:
        return shlex.join([".", str(folder / "setup.sh"), str(folder)])

    def selection(self, tests: Collection[TestId]) -> str:
        if not all(test.file or test.suites for test in tests):
            return ""
        return json.dumps([[_places(test), test.name, test.parameters] for test in sorted(tests)])

    def read(self, output: RunnerOutput) -> Iterator[TestResult]:
        for name, data in output.records.items():
            if name.endswith(".jsonl"):
                yield from _read_process(data, output)


def _places(test: TestId) -> list[str]:
    """Return names, one of which is that of the test's module. JUnit joins them with dots."""
    return [Path(test.file).stem] if test.file else ".".join(test.suites).split(".")


def _read_process(data: bytes, output: RunnerOutput) -> Iterator[TestResult]:
    """Yield one process's results. A test that started and has no result is an error."""

    def clean(text: str) -> str:
        return text.replace(f"{output.workspace}/", "")

    running: dict[TestId, TestResult] = {}
    for record in _parse(data):
        file = output.relative(f"{record.file}/").removesuffix("/")
        test = TestId(file, record.suites, record.name, clean(record.parameters))
        aliases = tuple(dict.fromkeys(map(clean, record.aliases)))
        if isinstance(record.outcome, TestOutcome):
            running.pop(test, None)
            message = printable(clean(record.message)).strip()
            yield TestResult(test, record.outcome, message, aliases)
        else:
            running[test] = TestResult(test, TestOutcome.ERROR, _UNFINISHED, aliases)
    yield from running.values()


def _parse(data: bytes) -> Iterator[_Record]:
    """Yield the records up to the first damaged one, such as a line that a crash cut short."""
    with suppress(ValueError):
        for line in data.splitlines():
            yield _Record.model_validate_json(line)
