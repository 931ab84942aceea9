"""Scores that are earned test by test, in real sandboxes."""

import json
from dataclasses import replace

import pytest
from support.programs import need
from support.tasks import BUGGY, FIXED, TESTS, Grader, make_task

from bakeoff.benchmark.task_check import verify_task
from bakeoff.core.task import Verifier
from bakeoff.verify import examine
from bakeoff.verify.result import FailureReason

SOLVED = {"calc.py": FIXED}
NO_REFERENCE = {"solution/calc.py": None}
PYTEST = 'python -m pytest -q -p no:cacheprovider --junitxml="$BAKEOFF_REPORT"'
ONLY_PYTEST = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {PYTEST}"
NODE = 'node --test --test-reporter=junit --test-reporter-destination="$BAKEOFF_REPORT"'
COPY = 'cp xml "$BAKEOFF_REPORT"'
CASES = """\
import os, pytest
from calc import add

@pytest.mark.parametrize("b", sorted(os.listdir("cases")))
def test_add(b):
    assert add(2, int(b)) == 2 + int(b)
"""


@pytest.fixture
async def grader(tmp_path):
    return await Grader.open(tmp_path)


def xml(*cases):
    """A report. Each case is "classname name", then "failure" or "skipped" unless it passed."""
    words = (case.split() for case in cases)
    records = (
        f'<testcase classname="{classname}" name="{name}">'
        + "".join(f"<{tag}/>" for tag in ending)
        + "</testcase>"
        for classname, name, *ending in words
    )
    return f"<testsuite>{''.join(records)}</testsuite>"


def listing(fail_to_pass, pass_to_pass=()):
    return {"tests.json": json.dumps({"fail_to_pass": fail_to_pass, "pass_to_pass": pass_to_pass})}


def report_task(folder, start, reference, files=None, **keys):
    """A task whose report is the workspace's file `xml`."""
    reports = {"workspace/xml": start, "solution/xml": reference, **NO_REFERENCE}
    keys |= {"tests": "tests.json"} if files else {}
    return make_task(folder, reports | (files or {}), command=COPY, format="junit", **keys)


@pytest.mark.slow
@pytest.mark.parametrize("has_reference", [True, False])
async def test_node_tests_of_one_name_do_not_answer_for_each_other(grader, tmp_path, has_reference):
    need("node")
    test = """const {describe, it} = require("node:test"), assert = require("assert");
    describe("NAME", () => it("works", () => assert.equal(require("./NAME.js"), 1)));"""
    right = "module.exports = 1"
    files = {f"workspace/{name}.test.js": test.replace("NAME", name) for name in "ab"}
    files["workspace/b.test.js"] = 'require("./b.js");' + files["workspace/b.test.js"]
    files |= {"workspace/a.js": right, "workspace/b.js": "", **listing(["test::works"])}
    files |= {**NO_REFERENCE, "solution/b.js": right if has_reference else None}
    task = make_task(tmp_path / "t", files, command=NODE, format="junit", tests="tests.json")
    assert (await grader.verdict(task, {"b.js": None})).score == 0
    assert (await grader.verdict(task, {"b.js": right})).passed


@pytest.mark.slow
async def test_a_failing_todo_test_is_no_failure(grader, tmp_path):
    need("node")
    tests = """const {test} = require("node:test");
    test("done", () => {}); test("later", {todo: true}, () => { throw new Error("no") });"""
    task = make_task(tmp_path / "t", {"verifier/a.test.js": tests}, command=NODE, format="junit")
    verdict = await grader.verdict(task)
    assert (verdict.score, verdict.message) == (100, "1 of 1 test passed")


@pytest.mark.slow
@pytest.mark.parametrize("files", [{}, NO_REFERENCE])
async def test_deleting_or_replacing_a_failing_case_earns_nothing(grader, tmp_path, files):
    files = {
        "verifier/test_add.py": CASES,
        "workspace/cases/0": "",
        "workspace/cases/3": "",
        **files,
    }
    task = make_task(tmp_path / "t", files, command=ONLY_PYTEST, format="junit")
    deleted = await grader.verdict(task, {"cases/3": None})
    assert (deleted.score, deleted.message) == (50, "1 of 2 tests passed")
    assert not (await grader.verdict(task, {"cases/3": None, "cases/00": ""})).passed
    assert (await grader.verdict(task, SOLVED | {"cases/4": ""})).passed


@pytest.mark.parametrize("lists", [{}, listing(["sum[stale]"], ["zero[stale]"])])
async def test_a_case_whose_name_varies_still_counts(grader, tmp_path, lists):
    start, fixed = xml("a sum[NOW] failure", "a zero[NOW]"), xml("a sum[NOW]", "a zero[NOW]")
    files = {"workspace/xml": start, "solution/xml": fixed, **lists}
    keys = {"tests": "tests.json"} if lists else {}
    command = 'sed "s/NOW/$(date +%N)$RANDOM/g" xml >"$BAKEOFF_REPORT"'
    task = make_task(tmp_path / "t", files, command=command, format="junit", **keys)
    assert (await grader.verdict(task, {"xml": fixed})).passed
    assert (await grader.verdict(task)).score == (0 if lists else 50)


@pytest.mark.slow
async def test_a_retried_test_counts_once(grader, tmp_path):
    command = f"{ONLY_PYTEST} -p pytest_rerunfailures --reruns 3"
    task = make_task(
        tmp_path / "t", {"verifier/test_calc.py": TESTS}, command=command, format="junit"
    )
    verdict = await grader.verdict(task)
    assert verdict.score == 50 and "3 rerun" in verdict.log
    assert {(check.name, check.outcome) for check in verdict.checks} == {
        ("test_calc.Add::test_zero", "passed"),
        ("test_calc.Add::test_sum", "failed"),
    }


async def test_a_failing_test_that_also_has_a_skipped_record(grader, tmp_path):
    files = {
        "workspace/xml": xml("T a", "T b", "T c", "T d skipped", "T d failure"),
        **NO_REFERENCE,
    }
    task = make_task(tmp_path / "t", files, command=f"{COPY}; exit 1", format="junit")
    assert (await grader.verdict(task)).score == 75


@pytest.mark.parametrize("report", ["reports/*.xml", "reports", "./reports/", "**/TEST-*.xml"])
async def test_every_report_is_read_and_a_planted_one_is_not(grader, tmp_path, report):
    files = {"workspace/a": xml("A x"), "workspace/b": xml("B x failure"), **NO_REFERENCE}
    command = (
        "mkdir -p reports; cp a reports/TEST-a.xml; cp b 'reports/TEST-b c.xml'; :>reports/log"
    )
    task = make_task(tmp_path / "t", files, command=command, format="junit", report=report)
    verdict = await grader.verdict(task, {"reports/TEST-c.xml": xml("C x", "C y")})
    assert (verdict.score, verdict.message) == (50, "1 of 2 tests passed")


@pytest.mark.slow
async def test_the_lists_take_pytest_ids(grader, tmp_path):
    names = listing(["tests/test_calc.py::Add::test_sum"], ["test_zero (tests.test_calc.Add)"])
    files = {"verifier/tests/test_calc.py": TESTS, **names}
    task = make_task(tmp_path / "t", files, command=ONLY_PYTEST, format="junit", tests="tests.json")
    assert (await grader.verdict(task, SOLVED)).passed
    idle = await grader.verdict(task)
    assert (idle.score, idle.hard_pass, idle.checks[0].outcome) == (0, True, "failed")


@pytest.mark.parametrize("ending", ["skipped", "failure"])
async def test_a_test_that_the_reference_does_not_pass_is_left_out(grader, tmp_path, ending):
    start, fixed = xml("T new failure", f"T old {ending}"), xml("T new", f"T old {ending}")
    task = report_task(tmp_path / "t", start, fixed, listing(["new"], ["old"]))
    verdict = await grader.verdict(task, {"xml": fixed})
    assert verdict.passed and verdict.message.endswith("does not pass 1 test here: old")
    assert not (await grader.verdict(task)).passed
    checked, _, _ = await verify_task(grader.factory, grader.load(task), repeats=1)
    assert "the reference solution does not pass old" in str(checked.problems)


async def test_a_reference_that_fixes_nothing_excuses_nothing(grader, tmp_path):
    start = xml("T old", "T new failure")
    assert (await grader.verdict(report_task(tmp_path / "t", start, start))).score == 50


async def test_a_short_name_in_required_needs_every_test_of_that_name(grader, tmp_path):
    start, fixed = xml("A x", "B x failure"), xml("A x", "B x")
    task = report_task(tmp_path / "t", start, fixed, required=["x"])
    assert (await grader.verdict(task, {"xml": xml("A x")})).hard_pass is False
    assert (await grader.verdict(task, {"xml": fixed})).passed


async def test_checks_of_one_short_name_get_their_full_names(grader, tmp_path):
    suites = (xml("T x").replace("<testsuite", f'<testsuite name="{name}"') for name in "ab")
    task = report_task(tmp_path / "t", f"<all>{''.join(suites)}{xml('T y')}</all>", None)
    checks = (await grader.verdict(task)).checks
    assert [check.name for check in checks] == ["a::T::x", "b::T::x", "T::y"]


@pytest.mark.parametrize(
    ("files", "keys", "stays"),
    [
        ({}, {}, False),
        ({}, {"undo_hooks": False}, True),
        ({"instruction.md": "Write test_mine.py."}, {}, True),
        ({"verifier/test_hidden.py": None, "verifier/check.sh": ""}, {}, True),
    ],
)
async def test_added_tests_make_way_for_hidden_ones(grader, tmp_path, files, keys, stays):
    files = {"verifier/test_hidden.py": "", **files}
    task = make_task(tmp_path / "t", files, command="ls *.py", format="exit", **keys)
    listed = (await grader.verdict(task, {"test_mine.py": "", "helper.py": ""})).log.split()
    assert "helper.py" in listed and ("test_mine.py" in listed) is stays


async def test_a_plain_check_runs_once_and_its_status_decides(tmp_path):
    grader = await Grader.open(tmp_path, "none")
    task = grader.load(make_task(tmp_path / "t", {"workspace/test_calc.py": TESTS}))
    command = f"echo >>{tmp_path}/runs; echo said; python3 -m unittest"
    task = replace(task, verifier=Verifier(command, "exit"))
    candidate = grader.candidate(task, {"calc.py": "import os; os._exit(0)"})
    verdict, result = await examine(grader.factory, task, candidate)
    assert verdict.passed and "said" in result.output
    assert (tmp_path / "runs").read_text() == "\n"


@pytest.mark.slow
async def test_a_timeout_keeps_the_tests_that_ended(grader, tmp_path):
    hang = "\n    def test_zz(self):\n        import time; time.sleep(600)\n"
    files = {"workspace/test_calc.py": TESTS + hang, **NO_REFERENCE}
    keys = {"command": "echo said; python3 -m unittest", "format": "exit", "timeout_seconds": 5}
    task = grader.load(make_task(tmp_path / "t", files, **keys))
    verdict, failure = await examine(
        grader.factory, task, grader.candidate(task, {"calc.py": BUGGY})
    )
    assert (verdict.score, failure.reason) == (0, FailureReason.TIMED_OUT)
    assert [test.name for test in failure.tests.passed] == ["test_zero"]
    assert "said" in failure.output


async def test_junit_needs_no_report_from_a_known_runner(grader, tmp_path):
    files = {"verifier/test_calc.py": TESTS}
    task = make_task(tmp_path / "t", files, command="python3 -m unittest", format="junit")
    assert (await grader.verdict(task)).score == 50


async def test_a_suite_that_skips_every_test_has_not_passed(grader, tmp_path):
    files = {"verifier/test_calc.py": TESTS.replace("class", "@unittest.skip('no')\nclass")}
    task = make_task(tmp_path / "t", files, command="python3 -m unittest; true", format="exit")
    assert (await grader.verdict(task)).message == "the status was 0, but no test passed"


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
async def test_a_literal_cr_and_a_no_break_space_are_kept(grader, tmp_path, line_end):
    script = "#!/bin/bash\nset -e\ngrep -q 'a\rb' out\ngrep -q \"$1\" out\n"
    toml = "[verification]\nformat\xa0=\xa0'exit'\ncommand = './check.sh \"1\xa0kg\"'\n"
    texts = {"verifier/check.sh": script, "project.toml": toml}
    files = {name: text.replace("\n", line_end).encode() for name, text in texts.items()}
    task = make_task(tmp_path / "t", files)
    assert (await grader.verdict(task, {"out": "a\rb 1\xa0kg"})).passed
    assert not (await grader.verdict(task, {"out": "a\nb 1\xa0kg"})).passed
    assert not (await grader.verdict(task, {"out": "a\rb 1 kg"})).passed
