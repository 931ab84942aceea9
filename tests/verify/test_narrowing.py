"""Runs of a verifier that are narrowed to some tests, with the real runners."""

import pytest
from support.node import PREAMBLES, node_task
from support.programs import need
from support.python_runners import python_task
from support.tasks import Grader, make_task

from bakeoff.verify.running import VerifierRun

pytestmark = pytest.mark.slow

PYTHON_TESTS = {
    "tests/test_a.py": """\
import pytest
@pytest.mark.parametrize("n", [1, 2])
def test_case(n): pass
class TestGroup:
    def test_wanted(self): pass
    def test_other(self): pass
""",
    "tests/test_b.py": "def test_wanted(): pass\n",
    "tests/test_broken.py": "import missing\n",
}
PYTEST = "python -m pytest -q --continue-on-collection-errors"


async def whole_and_narrowed(tmp_path, folder, is_wanted):
    """Return the names of the tests in a whole run, and in one narrowed to some of its ids."""
    grader = await Grader.open(tmp_path)
    task, whole = grader.load(folder), await grader.tests(folder)
    only = [test for test in whole.results if is_wanted(str(test))]
    run = VerifierRun(grader.factory, task, grader.candidate(task, {}), only=only)
    narrowed = (await run.outcome()).tests
    assert set(only) <= narrowed.passed
    return ([each.id.name + each.id.parameters for each in run] for run in (whole, narrowed))


@pytest.mark.parametrize(
    "verification",
    [
        {"command": PYTEST},
        {"command": PYTEST + ' --junitxml="$BAKEOFF_REPORT"', "format": "junit"},
        {"command": PYTEST + " --junitxml=out.xml", "format": "junit", "report": "out.xml"},
    ],
    ids=["exit", "junit", "report"],
)
async def test_pytest_runs_the_wanted_tests_and_loads_no_other_file(tmp_path, verification):
    task = python_task(tmp_path / "task", PYTHON_TESTS | {"only": "[]"}, **verification)
    whole, narrowed = await whole_and_narrowed(
        tmp_path, task, lambda name: name.endswith(("[2]", "TestGroup::test_wanted"))
    )
    assert len(whole) == 6
    assert narrowed == ["test_case[2]", "test_wanted"]


async def test_a_runner_that_cannot_be_narrowed_runs_everything(tmp_path):
    cases = "import unittest\nclass T(unittest.TestCase):\n"
    cases += "    def test_a(self): pass\n    def test_b(self): pass\n"
    task = python_task(tmp_path / "task", {"test_t.py": cases}, "python -m unittest")
    whole, narrowed = await whole_and_narrowed(tmp_path, task, lambda name: name.endswith("_a"))
    assert whole == narrowed == ["test_a", "test_b"]


async def test_go_runs_the_wanted_functions(tmp_path):
    need("go")
    tests = "".join(f"func Test{name}(t *testing.T) {{}}\n" for name in ("A", "AB"))
    files = {
        "workspace/go.mod": "module example.org/calc\n\ngo 1.18\n",
        "workspace/a_test.go": f'package calc\nimport "testing"\n{tests}',
    }
    task = make_task(tmp_path / "task", files, command="go test ./...", format="exit")
    whole, narrowed = await whole_and_narrowed(tmp_path, task, lambda name: name.endswith("TestA"))
    assert (whole, narrowed) == (["TestA", "TestAB"], ["TestA"])


async def test_cargo_runs_the_binaries_of_the_wanted_tests(tmp_path):
    need("cargo")
    files = {
        "workspace/Cargo.toml": '[package]\nname = "calc"\nversion = "1.0.0"\nedition = "2021"\n',
        "workspace/src/lib.rs": "/// ```\n/// ```\npub fn one() {}\n#[test] fn inner() {}\n",
        "workspace/tests/outer.rs": "#[test] fn outer() {}\n",
    }
    task = make_task(tmp_path / "task", files, command="cargo test", format="exit")
    whole, narrowed = await whole_and_narrowed(tmp_path, task, lambda name: "outer" in name)
    assert (sorted(whole), narrowed) == (["inner", "one", "outer"], ["outer"])


@pytest.mark.parametrize(("runner", "script"), [("jest", "jest"), ("vitest", "vitest run")])
async def test_jest_and_vitest_run_the_files_of_the_wanted_tests(tmp_path, runner, script):
    files = {f"{name}.test.js": f'{PREAMBLES[runner]}it("{name}", () => {{}});' for name in "ab"}
    task = node_task(tmp_path / "task", files, command=f"npx {script}", format="exit")
    whole, narrowed = await whole_and_narrowed(tmp_path, task, lambda name: name.endswith("b"))
    assert (sorted(whole), narrowed) == (["a", "b"], ["b"])
