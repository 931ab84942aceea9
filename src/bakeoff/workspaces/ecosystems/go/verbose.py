"""Parses what one Go test binary prints with `-test.v`."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from bakeoff.core.testrun import TestOutcome

# These two are not anchored at the start, because a test's own output may lack its last line break.
_EVENT = re.compile(r"=== (RUN|PAUSE|CONT|NAME) +(\S*)$")
_RESULT = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$")
_CRASH = re.compile(r"panic: |fatal error: ")
_OUTCOMES = {"PASS": TestOutcome.PASSED, "FAIL": TestOutcome.FAILED, "SKIP": TestOutcome.SKIPPED}


class GoTestEnding(NamedTuple):
    """How one test or subtest ended. A subtest's name has its parents', as in `TestAdd/zero`."""

    name: str
    outcome: TestOutcome
    lines: list[str]


def read_endings(text: str, declared: Collection[str]) -> Iterator[GoTestEnding]:
    """Yield the endings of the `declared` tests and their subtests, including any cut short."""
    running: dict[str, bool] = {}  # whether each is executing, as opposed to paused
    logs: dict[str, list[str]] = defaultdict(list)
    endings: list[GoTestEnding] = []
    just_failed: list[int] = []
    current = ""
    for line in text.splitlines():
        event, result = _EVENT.search(line), _RESULT.search(line)
        if event and not line.startswith(" ") and event[2].partition("/")[0] in declared:
            kind, current = event.groups()
            if kind == "RUN":
                logs[current] = []
            if kind == "RUN" or (kind != "NAME" and current in running):
                running[current] = kind != "PAUSE"
            just_failed = []
        elif result and result[2] in running and ("/" in result[2] or not line.startswith(" ")):
            kind, current = result.groups()
            del running[current]
            just_failed += [len(endings)] if kind == "FAIL" else []
            endings.append(GoTestEnding(current, _OUTCOMES[kind], logs[current]))
        elif line in ("PASS", "FAIL"):
            current = ""
        elif not (event and not event[2]):
            logs[current].append(line)
            if _CRASH.match(line) and just_failed:
                # Go reports a test that panics, and its parents, just before the panic itself.
                last = endings[just_failed[-1]].name
                first = endings[just_failed[0]].name
                crashed = first if last in _parents(first) else last  # -json has parents last
                for index in just_failed:
                    if (name := endings[index].name) in (crashed, *_parents(crashed)):
                        endings[index] = GoTestEnding(name, TestOutcome.ERROR, logs[current])
    yield from _with_skipped_parents(endings)
    for name in (name for name, is_executing in running.items() if is_executing):
        yield GoTestEnding(name, TestOutcome.ERROR, ["the test did not finish", *logs[current]])


def _with_skipped_parents(endings: list[GoTestEnding]) -> Iterator[GoTestEnding]:
    """Mark a test as skipped if all its subtests were. Go says that it passed."""
    names = {ending.name for ending in endings}
    parents = {parent for name in names for parent in _parents(name)}
    ran = (ending.name for ending in endings if ending.outcome is not TestOutcome.SKIPPED)
    empty = parents - {parent for name in ran if name not in parents for parent in _parents(name)}
    for ending in endings:
        is_empty = ending.name in empty and ending.outcome is TestOutcome.PASSED
        yield ending._replace(outcome=TestOutcome.SKIPPED) if is_empty else ending


def _parents(name: str) -> list[str]:
    return [name[: slash.start()] for slash in re.finditer("/", name)]
