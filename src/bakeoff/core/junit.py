"""Reads JUnit XML into test results. The format has no standard, so each runner differs."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from bakeoff.core.errors import UsageError
from bakeoff.core.files import decode_text
from bakeoff.core.testrun import TestId, TestOutcome, TestResult, TestRun, number_duplicates
from bakeoff.core.text import printable

_MAX_MESSAGE = 2000
_NODE_CLASS = "test"
"""The class name that `node --test` gives to every test."""
_STATUSES = {
    **dict.fromkeys(("fail", "failed", "failure"), TestOutcome.FAILED),
    **dict.fromkeys(("error", "errored", "broken", "timeout", "aborted"), TestOutcome.ERROR),
    **dict.fromkeys(("skip", "skipped", "notrun", "disabled", "ignored"), TestOutcome.SKIPPED),
    **dict.fromkeys(("pending", "todo", "suppressed", "notexecuted"), TestOutcome.SKIPPED),
    **dict.fromkeys(("untested", "undefined", "inconclusive", "xfail"), TestOutcome.SKIPPED),
}
_PARAMETRISED = re.compile(r"([\w.$]+(?:\([^()]*\))?)(\[.*\])|((?:Test|Fuzz)\w*)(/.*)", re.DOTALL)
_PYTEST_NAME = re.compile(r"(?:^|[.:])test_|_test(?:\.\w+)?::")
_SCRIPT = re.compile(r".+\.[cm]?[jt]sx?")
_LOAD_FAILURE = re.compile(
    r"\[(?:build|setup) failed\]|Test suite failed to run|^collection failure", re.IGNORECASE
)
_LOAD_RECORDS = ("TestMain", "loads")
"""What gotestsum, and the Jest command of mined tasks, call the record of a failure to load."""
_SUITE_HOOK = re.compile(
    r"initializationError|classMethod|executionError|TestMain|(?:setUp|tearDown)(?:Class|Module)\b.*"
    r'|.*"(?:before|after) (?:all|each)" hook.*'
)
"""The names of the records that runners invent for a failure outside any test."""
_EXCEPTION = re.compile(r"[\w.:$]*(?:Error|Exception)\b")
_ASSERTION = re.compile(r"Assert|Expectation|Comparison|MultipleFailures|^Error$", re.IGNORECASE)


def read_junit(data: bytes, root: str = "") -> list[TestResult]:
    """Return one result for each test in a report. Raise `ValueError` if it is not XML.

    The first alias of each result is `classname::name`. Paths in the report are made relative to
    the folder `root`, so that ids are the same in every workspace.
    """
    try:
        return list(number_duplicates(_read_suite(_parse(data), _Scope(root))))
    except RecursionError:
        raise ValueError("its elements are nested too deeply") from None


def _parse(data: bytes) -> Element:
    with contextlib.suppress(ElementTree.ParseError, ValueError, LookupError):
        return ElementTree.fromstring(data)
    try:  # the declared encoding may be wrong, or the text may contain terminal colour codes
        return ElementTree.fromstring(printable(decode_text(data, "it")).lstrip())
    except (ElementTree.ParseError, UsageError) as error:
        raise ValueError(str(error)) from None


@dataclass(frozen=True)
class _Scope:
    """The file and the suites that enclose an element."""

    root: str
    file: str = ""
    suites: tuple[str, ...] = ()

    def attribute(self, element: Element, name: str) -> str:
        text = printable(element.get(name, ""))
        return text.replace(f"{self.root}/", "") if self.root else text

    def enter(self, element: Element, suite: str) -> "_Scope":
        """Return the scope inside an element, without a suite name that adds nothing."""
        file = self.attribute(element, "file") or self.attribute(element, "filepath") or self.file
        is_new = suite not in ("", "pytest", file, *self.suites[-1:])
        return _Scope(self.root, file.removeprefix("./"), self.suites + (suite,) * is_new)


def _read_suite(element: Element, scope: _Scope) -> Iterator[TestResult]:
    """Yield the results in an element, with the records of each retried test merged."""
    if _tag(element) == "testsuite":
        scope = scope.enter(element, scope.attribute(element, "name"))
    methods: dict[TestId, list[TestResult]] = {}
    tests: list[list[TestResult]] = []
    for child in element:
        if _tag(child) == "testcase":
            record = _read_case(child, scope)
            # Two tests may share a title. Two methods cannot share a name, so that is a retry.
            is_title = " " in record.id.name.partition("(")[0] or _is_node(child)
            records = [] if is_title else methods.setdefault(record.id, [])
            if not records:
                tests.append(records)
            records.append(record)
        if _tag(child) in ("failure", "error") and _tag(element) != "testcase":
            suite = TestId(scope.file, scope.suites)
            tests.append([TestResult(suite, TestOutcome.ERROR, _message(child))])
        elif len(child):
            tests.extend([result] for result in _read_suite(child, scope))
    for records in tests:
        are_cases = element.get("name") != "pytest" and _are_cases(records)
        yield from records if are_cases else TestRun.of(records)


def _are_cases(records: list[TestResult]) -> bool:
    """Return whether the records of one method are the rows of a data provider, and not retries.

    Retries end at the first pass. But pytest writes a failed attempt as if it had passed.
    """
    passes = sum(record.passed for record in records)
    return passes > 1 and not any(_PYTEST_NAME.search(alias) for alias in records[0].aliases[:1])


def _read_case(case: Element, scope: _Scope) -> TestResult:
    """Return the result of a `testcase` element, which may stand for a whole file or suite."""
    classname, name = scope.attribute(case, "classname"), scope.attribute(case, "name")
    outcome, message = _outcome(case)
    as_written = "::".join(filter(None, (case.get("classname"), case.get("name"))))
    aliases = dict.fromkeys(("::".join(filter(None, (classname, name))), printable(as_written)))
    scope = scope.enter(case, "" if _is_node(case) or classname == name else classname)
    whole = TestId(scope.file, scope.suites)
    parts = _PARAMETRISED.fullmatch(name)
    stem, parameters = filter(None, parts.groups()) if parts else (name or "unnamed", "")
    test = replace(whole, name=stem, parameters=parameters)

    if not classname and message.startswith(("collection failure", "collection skipped")):  # pytest
        test = replace(whole, suites=(*whole.suites, name))
        outcome = TestOutcome.LOAD_FAILED if outcome.is_failure else outcome
    elif not outcome.is_failure:
        pass
    elif _SCRIPT.fullmatch(name) and (_is_node(case) or classname == name):  # Node and Vitest
        test = whole if whole.suites == (name,) else TestId(name)
        outcome = TestOutcome.LOAD_FAILED
    elif classname.endswith("loader._FailedTest"):  # unittest
        test, outcome = TestId(suites=(name,)), TestOutcome.LOAD_FAILED
    elif classname == "Test suite failed to run":  # Jest
        test, outcome = replace(whole, suites=whole.suites[:-1]), TestOutcome.LOAD_FAILED
    elif _LOAD_FAILURE.fullmatch(name) or (name in _LOAD_RECORDS and _LOAD_FAILURE.search(message)):
        test, outcome = whole, TestOutcome.LOAD_FAILED
    elif not name or _SUITE_HOOK.fullmatch(name):
        test, outcome = whole, TestOutcome.ERROR
    return TestResult(test, outcome, message, tuple(filter(None, aliases)))


def _outcome(case: Element) -> tuple[TestOutcome, str]:
    """Return a test's outcome and message.

    Surefire's `flakyFailure` and `flakyError` are earlier attempts of a test that passed at last.
    """
    children = {_tag(child): child for child in reversed(case)}
    skip = children.get("skipped")
    if skip is not None and skip.get("type") == "todo":  # its failure does not count
        return TestOutcome.SKIPPED, _message(skip)
    if case.get("status") == "disabled":
        return TestOutcome.SKIPPED, "disabled"
    for tag in ("failure", "error", "rerunFailure", "rerunError"):
        if (child := children.get(tag)) is not None:
            is_assertion = tag.lower().endswith("failure") and not _names_an_error(child)
            return TestOutcome.FAILED if is_assertion else TestOutcome.ERROR, _message(child)
    if skip is not None:
        return TestOutcome.SKIPPED, _message(skip)
    for value in (case.get("status", ""), case.get("result", "")):
        if outcome := _STATUSES.get(re.sub(r"[\s_-]", "", value).lower()):
            return outcome, printable(value)
    for flag in ("disabled", "ignored", "skipped", "todo"):
        if flag in children or case.get(flag, "").lower() in ("true", "1"):
            return TestOutcome.SKIPPED, flag
    return TestOutcome.PASSED, ""


def _names_an_error(failure: Element) -> bool:
    """Return whether a `failure` is an exception, which pytest and Gradle also report that way."""
    text = failure.text or ""
    if failure.get("type", "").startswith("testTimeout"):
        return True
    cause = text.partition("cause: ")[2]  # Node wraps the exception in one of its own
    for description in (failure.get("type", ""), cause, failure.get("message") or text):
        if exception := _EXCEPTION.match(description.lstrip()):
            return not _ASSERTION.search(exception[0])
    return False


def _message(element: Element) -> str:
    """Return an element's message and its text. A long text keeps its end, which has the cause."""
    summary = printable(element.get("message", "")).strip()[: _MAX_MESSAGE // 2]
    text = printable(element.text or "").strip()
    if summary and not _LOAD_FAILURE.search(f"{summary}\n{text[-200:]}"):
        return summary
    if not summary:
        return text[:_MAX_MESSAGE] or _tag(element)
    return f"{summary}\n{text[len(summary) + 1 - _MAX_MESSAGE :]}".strip()


def _is_node(case: Element) -> bool:
    return case.get("classname") == _NODE_CLASS


def _tag(element: Element) -> str:
    """Return an element's name without its XML namespace."""
    return element.tag.rpartition("}")[2]
