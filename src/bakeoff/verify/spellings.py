"""Finds the tests that a name in `required` or tests.json stands for."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from bakeoff.core.testrun import TestId, TestResult

_SEPARATOR = re.compile(r"\.py::|::|[./#$]| [>\u203a] ")
_UNITTEST_NAME = re.compile(r"(\w+) \(([\w.]+?)(?:\.\1)?\)(.*)", re.DOTALL)
_DUPLICATE_NUMBER = re.compile(r" #\d+\Z")


class TestIndex:
    """The tests of a run, by every usual spelling of their names."""

    __test__ = False

    def __init__(self, results: Iterable[TestResult]) -> None:
        self._by_text: defaultdict[str, list[TestId]] = defaultdict(list)
        self._by_last_part: defaultdict[str, list[tuple[tuple[str, ...], TestId]]]
        self._by_last_part = defaultdict(list)
        for result in (result for result in results if result.id.name):
            for spelling in set(_spellings(result)):
                self._by_text[spelling].append(result.id)
                parts = _parts(spelling)
                self._by_last_part[parts[-1]].append((parts, result.id))

    def find(self, name: str) -> list[TestId]:
        """Return every test that has this name, or else every test whose name ends with it.

        A name without parameters stands for all cases of its test.
        """
        if not (tests := self._by_text.get(name)):
            wanted = _parts(name)
            similar = self._by_last_part.get(wanted[-1], ())
            tests = [test for parts, test in similar if parts == wanted] or [
                test for parts, test in similar if parts[-len(wanted) :] == wanted
            ]
        return list(dict.fromkeys(tests))

    def other_cases(self, name: str) -> list[TestId]:
        """Return the cases of the parametrised test that `name` is one case of."""
        stem, mark, _ = name.partition("[")
        if not mark and (subtest := re.fullmatch(r"(.*?\bTest\w*)/.+", name)):
            stem = subtest[1]
        return [test for test in self.find(stem) if test.parameters] if stem != name else []


def report_names(results: Iterable[TestResult]) -> dict[TestId, str]:
    """Return `classname::name` for each test of a JUnit report that shares it with no other."""
    names = {result.id: result.aliases[0] for result in results if result.aliases}
    uses = Counter(names.values())
    return {test: name for test, name in names.items() if uses[name] == 1}


def _spellings(result: TestResult) -> Iterator[str]:
    """Yield a test's full names, with and without its parameters."""
    test = result.id
    parameters = _DUPLICATE_NUMBER.sub("", test.parameters)
    yield str(test)
    for full_name in (f"{test.without_parameters}{parameters}", *result.aliases):
        yield full_name
        yield (stem := full_name.removesuffix(parameters))
        yield re.sub(r"(?<=\w)\([^()]*\)\Z", "", stem)  # a Java method's parameter types
        if parameters.startswith("[") and " " in parameters:
            yield stem + parameters.split()[0]  # SWE-bench cuts a pytest id at its first space


def _parts(name: str) -> tuple[str, ...]:
    """Split a name, so that `a.py::Case::b`, `a.Case.b` and `b (a.Case)` compare equal."""
    if match := _UNITTEST_NAME.fullmatch(name := name.strip().removeprefix("./")):
        name = f"{match[2]}.{match[1]}{match[3]}"
    head, bracket, parameters = name.partition("[")
    *outer, last = _SEPARATOR.split(head)
    return (*outer, last + bracket + parameters)
