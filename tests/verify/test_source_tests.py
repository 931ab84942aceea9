"""Tests that lie in source files: doctests, and Rust's inline tests."""

import pytest
from support.programs import need
from support.tasks import TESTS, Grader, make_task

from bakeoff.benchmark.task_check import verify_task

pytestmark = pytest.mark.slow

BUGGY = 'def add(a, b):\n    """\n    >>> add(2, 3)\n    5\n    """\n    return a - b\n'
FIXED = BUGGY.replace("a - b", "a + b")
DOCTESTS = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q --doctest-modules"
FILES = {"workspace/calc.py": BUGGY, "solution/calc.py": FIXED}


@pytest.mark.parametrize(
    ("flags", "kind"), [("", "exit"), (' --junitxml="$BAKEOFF_REPORT"', "junit")]
)
async def test_a_doctest_may_move_but_not_vanish(tmp_path, flags, kind):
    grader = await Grader.open(tmp_path)
    task = make_task(tmp_path / "t", FILES, command=DOCTESTS + flags, format=kind)
    moved = {"calc.py": "from core import *\n", "core.py": FIXED}
    assert (await grader.verdict(task, moved)).score == 100
    assert (
        await grader.verdict(task, moved | {"core.py": FIXED.replace("add", "sub")})
    ).score < 100


@pytest.mark.parametrize(("hidden", "warnings"), [(None, 1), (TESTS, 0)])
async def test_the_check_warns_if_only_editable_tests_decide(tmp_path, hidden, warnings):
    grader, files = await Grader.open(tmp_path), {**FILES, "verifier/test_calc.py": hidden}
    task = grader.load(make_task(tmp_path / "t", files, command=DOCTESTS, format="exit"))
    checked, _, _ = await verify_task(grader.factory, task, repeats=1)
    assert (checked.problems, len(checked.warnings)) == ((), warnings)


async def test_a_rust_candidate_may_move_tests_and_ignore_only_its_own(tmp_path):
    need("cargo")
    code, test = "pub fn one() -> i32 { 0 }\n", "#[test] fn is_one() { assert!(crate::one() == 1) }"
    files = {
        "workspace/Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
        "workspace/src/lib.rs": f"{code}{test} #[test] fn other() {{}}",
        "solution/calc.py": None,
    }
    grader = await Grader.open(tmp_path)
    task = make_task(tmp_path / "t", files, command="cargo test --lib", format="exit")
    right = f"{code.replace('0', '1')} mod moved {{ {test} }} #[test] #[ignore] fn slow() {{}}"
    wrong = f"{code} mod moved {{ #[ignore] {test} }}"
    for text, score in ((right, 100), (wrong, 0)):
        edit = {"src/lib.rs": f"{text} #[test] fn other() {{}}"}
        assert (await grader.verdict(task, edit)).score == score
