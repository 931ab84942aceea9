"""Gets each example's result from RSpec, through a file that `SPEC_OPTS` makes it load."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from bakeoff.core.testrun import TestId, TestOutcome, TestResult, TestRun, number_duplicates
from bakeoff.workspaces.ecosystems.reporter import MESSAGE_LENGTH, Reporter, RunnerOutput
from bakeoff.workspaces.ecosystems.ruby.records import read_records

_HOOK = Path(__file__).with_name("bakeoff_rspec.rb")
_ADDRESS = re.compile(r":0x[0-9a-f]{8,}")
_NO_EXAMPLES = re.compile(r"^0 examples, 0 failures$", re.MULTILINE)
_LOAD_ERROR = re.compile(r"^(An error occurred while|While) loading .*", re.MULTILINE | re.DOTALL)


class RSpecReporter(Reporter):
    name = "rspec"
    used_with = ("*_spec.rb", ".rspec")
    hooks = (_HOOK,)

    def shell_setup(self, folder: Path) -> str:
        option = shlex.quote(f"--require {shlex.quote(str(folder / _HOOK.name))}")
        return f'export SPEC_OPTS="${{SPEC_OPTS:+$SPEC_OPTS }}"{option}'

    def read(self, output: RunnerOutput) -> Iterator[TestResult]:
        by_place: dict[tuple[str, tuple[int, ...]], list[TestResult]] = {}
        for data in output.records.values():
            for position, result in _finished(data, output):
                by_place.setdefault((result.id.file, position), []).append(result)
        if not by_place and (summary := _NO_EXAMPLES.search(output.text)):  # the status is 0
            yield TestResult(TestId(), TestOutcome.SKIPPED, summary[0])
        # Examples may run in random order, so those of one name are numbered in written order.
        yield from number_duplicates(
            result for place in sorted(by_place) for result in TestRun.of(by_place[place])
        )


def _finished(data: bytes, output: RunnerOutput) -> list[tuple[tuple[int, ...], TestResult]]:
    """Return one process's results, each with the example's position in its file."""
    results: list[tuple[tuple[int, ...], TestResult]] = []
    running: dict[tuple[str, str], tuple[tuple[int, ...], TestResult]] = {}
    for fields in read_records(data, output.workspace):
        event, message, file, position, name, full_name, *suites = (
            _ADDRESS.sub("", field) for field in fields
        )
        if event == "started":
            outcome, message = TestOutcome.ERROR, "the example did not finish"
        else:
            outcome = TestOutcome(event)
        if outcome is TestOutcome.LOAD_FAILED:
            file = file if file.endswith("_spec.rb") else ""
            printed = _LOAD_ERROR.search(output.text)
            message = message or (printed[0] if printed else "")
        aliases = _aliases(file, position, full_name) if name else ()
        test = TestId(file, tuple(suites), name)
        result = TestResult(test, outcome, message.strip()[:MESSAGE_LENGTH], aliases)
        numbers = tuple(int(number) for number in position.split(":") if number)
        if event == "started":
            running[file, position] = numbers, result
        else:
            running.pop((file, position), None)
            results.append((numbers, result))
    return [*results, *running.values()]


def _aliases(file: str, position: str, full_name: str) -> tuple[str, ...]:
    """Return RSpec's own names for an example, and that of rspec_junit_formatter."""
    classname = file.removesuffix(".rb").replace("/", ".")
    return full_name, f"./{file}[{position}]", f"{file}[{position}]", f"{classname}::{full_name}"
