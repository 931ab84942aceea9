"""Why a candidate failed, from real runs of a test runner."""

import json

import pytest
from support.tasks import BUGGY, FIXED, TESTS, Grader, make_task

from bakeoff.core.outcomes import FailureCause

pytestmark = pytest.mark.slow
UNITTEST = "python3 -m unittest"
LISTS = json.dumps({"fail_to_pass": ["test_sum"], "pass_to_pass": ["test_zero"]})
CANDIDATES = {
    "def add(a, b:\n": FailureCause.DID_NOT_BUILD,
    "def add(a, b):\n    return 5\n": FailureCause.BROKE_TESTS,
    "def add(a, b):\n    return 0\n": FailureCause.BROKE_TESTS,
    f"{BUGGY}# looked at it\n": FailureCause.TARGETS_FAILING,
    FIXED: None,
}


@pytest.fixture
async def grader(tmp_path):
    return await Grader.open(tmp_path)


@pytest.mark.parametrize(
    "keys", [{"format": "exit"}, {"format": "junit"}, {"format": "junit", "tests": "tests.json"}]
)
async def test_each_cause_is_told_apart(grader, tmp_path, keys):
    files = {"verifier/test_calc.py": TESTS, "tests.json": LISTS}
    task = make_task(tmp_path / "t", files, command=UNITTEST, **keys)
    verdicts = [await grader.verdict(task, {"calc.py": text}) for text in CANDIDATES]
    assert [verdict.cause for verdict in verdicts] == list(CANDIDATES.values())
    assert len({verdict.failed_checks_digest for verdict in verdicts[1:]}) == 4


async def test_a_function_that_is_still_missing_is_not_a_broken_build(grader, tmp_path):
    files = {"verifier/test_calc.py": TESTS, "workspace/calc.py": ""}
    task = make_task(tmp_path / "t", files, command=UNITTEST, format="junit")
    verdict = await grader.verdict(task, {"calc.py": "def plus(): ...\n"})
    assert verdict.cause is FailureCause.TARGETS_FAILING


async def test_what_a_command_prints_gives_no_cause(grader, tmp_path):
    task = make_task(tmp_path / "t", command="echo SyntaxError: build failed; false", format="exit")
    verdict = await grader.verdict(task, {"calc.py": FIXED})
    assert (verdict.score, verdict.cause, verdict.failed_checks_digest) == (0, None, None)


async def test_an_old_test_that_never_ran_was_not_broken(grader, tmp_path):
    files = {"verifier/test_calc.py": TESTS, "workspace/calc.py": "", "tests.json": LISTS}
    task = make_task(tmp_path / "t", files, command=UNITTEST, format="junit", tests="tests.json")
    verdict = await grader.verdict(task, {"calc.py": "def add(a, b:\n"})
    assert verdict.cause is FailureCause.DID_NOT_BUILD
