"""Parses what Rust's test harness prints in its default format."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from bakeoff.core.testrun import TestOutcome

_START = re.compile(r"running \d+ tests?$")
_SUMMARY = re.compile(r"test result: \w+\. (\d+) passed; ")
# Not anchored, because a test's uncaptured output may lack its last line break.
_TEST = re.compile(
    r"test (\S+|\S.* - .*?\(line \d+\))(?: - (?:should panic|compile fail|compile))? \.\.\. (.*)"
)
_IGNORED = re.compile(r"ignored(?:, (.*))?")
_DETAILS = re.compile(r"^---- (.+) stdout ----\n((?:(?!---- .+ ----$|failures:$).*\n)*)", re.M)
_FAILURES = re.compile(r"^failures:\n((?:    .+\n)+)\n\Z", re.M)
# Rust has only panics. These are the ones that the standard library raises for other errors.
_ERROR = re.compile(
    r"^(called `\w+::unwrap\w*\(\)`|index out of bounds|attempt to |not (yet )?implemented"
    r"|internal error: entered unreachable|Error: )",
    re.M,
)


class LibtestEnding(NamedTuple):
    """How one test ended."""

    name: str
    outcome: TestOutcome
    message: str = ""


@dataclass
class Section:
    """One run of the harness, from `running N tests` to its summary."""

    lines: list[str] = field(default_factory=list)
    passed: int | None = None
    """The summary's count, or None if the run ended without a summary."""

    def endings(self) -> Iterator[LibtestEnding]:
        text = "".join(f"{line}\n" for line in self.lines)
        details = dict(_DETAILS.findall(text))
        listed = _FAILURES.search(text)
        failed = {line.strip() for line in listed[1].splitlines()} if listed else set()
        progress = re.split(r"^(?:failures|successes):$", text, maxsplit=1, flags=re.M)[0]
        verdicts: dict[str, str] = dict(_TEST.findall(progress))
        failed |= {name for name, verdict in verdicts.items() if verdict == "FAILED"}
        ignored = {
            name: match[1] or ""
            for name, verdict in verdicts.items()
            if name not in failed and (match := _IGNORED.fullmatch(verdict))
        }
        others = [name for name in verdicts if name not in failed and name not in ignored]
        for name in sorted(failed):
            message = details.get(name, "").strip()
            outcome = TestOutcome.ERROR if _ERROR.search(message) else TestOutcome.FAILED
            yield LibtestEnding(name, outcome, re.sub(r"(?<=') \(\d+\)(?= panicked)", "", message))
        for name, reason in ignored.items():
            yield LibtestEnding(name, TestOutcome.SKIPPED, reason)
        for name in others:
            # Uncaptured output can separate a name from its verdict. The summary then settles it.
            if verdicts[name] == "ok" or self.passed == len(others):
                yield LibtestEnding(name, TestOutcome.PASSED)
            elif self.passed is None and name == list(verdicts)[-1]:
                yield LibtestEnding(name, TestOutcome.ERROR, "the test did not finish")


def read_sections(text: str) -> list[Section]:
    """Return the runs of the harness in one program's output, but not those that tests started."""
    sections: list[Section] = []
    depth = 0
    for line in text.splitlines():
        if _START.match(line):
            depth += 1
            if depth == 1:
                sections.append(Section())
        elif depth and (summary := _SUMMARY.match(line)):
            depth -= 1
            if depth == 0:
                sections[-1].passed = int(summary[1])
        elif depth == 1:
            sections[-1].lines.append(line)
    return sections
