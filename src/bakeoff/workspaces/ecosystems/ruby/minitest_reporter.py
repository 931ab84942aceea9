"""Gets each test's result from minitest, through a file that `RUBYOPT` makes Ruby load."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from bakeoff.core.testrun import TestId, TestOutcome, TestResult, TestRun, number_duplicates
from bakeoff.workspaces.ecosystems.reporter import MESSAGE_LENGTH, Reporter, RunnerOutput
from bakeoff.workspaces.ecosystems.ruby.records import read_records

_HOOK = Path(__file__).with_name("bakeoff_minitest.rb")
_SPEC_NUMBER = re.compile(r"^test_\d{4}_")


class MinitestReporter(Reporter):
    name = "minitest"
    used_with = ("*_test.rb", "test_*.rb", "*_spec.rb", "spec_*.rb")
    hooks = (_HOOK,)

    def shell_setup(self, folder: Path) -> str:
        if re.search(r"\s", str(folder)):  # RUBYOPT has no quoting
            return ""
        option = shlex.quote(f"-r{folder / _HOOK.name}")
        return f'export RUBYOPT="${{RUBYOPT:+$RUBYOPT }}"{option}'

    def read(self, output: RunnerOutput) -> Iterator[TestResult]:
        by_method: dict[tuple[str, ...], list[TestResult]] = {}
        for data in output.records.values():
            for method, result in _finished(data, output):
                by_method.setdefault(method, []).append(result)
        # Tests run in random order, so specs of one name are numbered in written order.
        yield from number_duplicates(
            result for method in sorted(by_method) for result in TestRun.of(by_method[method])
        )


def _finished(data: bytes, output: RunnerOutput) -> list[tuple[tuple[str, ...], TestResult]]:
    """Return one process's results, each with its file, class and method."""
    results: list[tuple[tuple[str, ...], TestResult]] = []
    running: dict[tuple[str, ...], TestResult] = {}
    for event, message, file, suite, method in read_records(data, output.workspace):
        # A spec's number would change with every spec that is added above it.
        name = _SPEC_NUMBER.sub("", method)
        test = TestId(file, (suite,) if suite else (), name)
        aliases = (f"{suite}#{method}", f"{suite}::{method}") if name else ()
        key = (test.file, suite, method)
        if event == "started":
            running[key] = TestResult(test, TestOutcome.ERROR, "the test did not finish", aliases)
        else:
            running.pop(key, None)
            message = message.strip()[:MESSAGE_LENGTH]
            results.append((key, TestResult(test, TestOutcome(event), message, aliases)))
    return [*results, *running.items()]
