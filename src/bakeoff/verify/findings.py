"""Reads the findings of a linter, a type checker or a formatter from what it printed."""

import re
from collections.abc import Collection, Iterator

from bakeoff.core.testrun import TestId, TestOutcome, TestResult, number_duplicates

_LOCATION = re.compile(
    r"\s*(?P<lead>-->|\[\w+\]|Would reformat:|would reformat|Diff in|ERROR:|vet:)?\s*"
    r"(?P<path>[^\s:(][^:(]*?)(?P<position>(?::\d+)+|\(\d+,\d+\)|:\[\d+,\d+\]| at line \d+)?"
    r"(?:[:(]|\s*$| (?=[-A-Z]))(?P<text>.*)"
)
_UNDER_HEADING = re.compile(r"\s+\d+:\d+\s+(?P<text>.+)")
"""A line as ESLint prints it, below the name of its file."""


def read_findings(output: str, paths: Collection[str]) -> list[TestResult]:
    """Return a failed result for each line that reports on one of the files in `paths`.

    A finding is identified by its file and its text without numbers, so it stays the same when an
    edit moves it to another line.
    """
    return list(number_duplicates(_findings(output, paths)))


def _findings(output: str, paths: Collection[str]) -> Iterator[TestResult]:
    """Yield the findings in a tool's output, before duplicates are numbered."""
    lines = output.splitlines()
    heading = ""
    for previous, line, following in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        if heading and (match := _UNDER_HEADING.match(line)):
            yield _finding(heading, match["text"], f"{heading}:{line.strip()}")
            continue
        heading = ""
        match = _LOCATION.match(line[:1000])
        if not match or not (path := _known_path(match["path"], paths)):
            continue
        if match["lead"] == "-->":  # Ruff and rustc print the message on the line above
            yield _finding(path, previous, f"{path}{match['position'] or ''}: {previous}")
        elif not match["text"] and _UNDER_HEADING.match(following):
            heading = path
        elif not match["text"].lstrip().startswith("note:"):
            yield _finding(path, match["text"] or "is listed", line)


def _known_path(printed: str, paths: Collection[str]) -> str:
    """Return the entry of `paths` that a relative or an absolute path names, or else ""."""
    parts = printed.removeprefix("./").split("/")
    starts = range(len(parts) if printed.startswith("/") else 1)
    return next((path for n in starts if (path := "/".join(parts[n:])) in paths), "")


def _finding(path: str, text: str, line: str) -> TestResult:
    name = " ".join(re.sub(r"\b\d+\b", "N", text).split())
    return TestResult(TestId(path, name=name), TestOutcome.FAILED, " ".join(line.split()))
