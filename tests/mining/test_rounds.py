"""How many runs a proof takes, and that tests which depend on others are judged rightly."""

import pytest
from support.files import write
from support.heard import Heard
from support.mining import FAIR, History, listed, reasons, scores
from support.programs import need
from support.tasks import backend_named

pytestmark = pytest.mark.slow

START = {
    "pytest.ini": "[pytest]\naddopts = -p no:hypothesispytest -p no:asyncio\n",
    "calc.py": "ready = False\n",
    "tests/test_old.py": "def test_old(): pass\ndef test_older(): pass\n",
}
ONE = {"calc.py": "ready = False\none = 1\n"}


def module(**checks):
    """The text of a test file, with one test for each line of code."""
    return "import calc\n" + "".join(f"def test_{name}(): {checks[name]}\n" for name in checks)


@pytest.fixture
def log(home, tmp_path):
    """A file that every sandbox can write to."""
    state = write(tmp_path / "state", {"log": ""})
    write(home, {".config/bakeoff/config.toml": f"[sandbox]\nallow_write = ['{state}']"})
    return state / "log"


async def test_the_other_tests_run_once_on_each_side_and_deselected_cases_are_built_once(log):
    other = f"""\
import pytest
def note(word): open("{log}", "a").write(word + " ")
class Cases:
    def __iter__(self):
        note("built")
        return iter([1])
    def __len__(self): return 1
    def __contains__(self, item): return item == 1
def test_other(): note("ran")
@pytest.mark.parametrize("n", Cases())
def test_stress(n): pass
"""
    history = History(START | {"tests/test_other.py": other})
    history.commit("Add one", {"calc.py": "one = 1", "tests/test_one.py": module(one="calc.one")})
    await history.mine(test_command="python -m pytest -k 'not stress'")
    assert log.read_text().split() == ["built", "ran"] * 2 + ["ran"]  # HEAD, after and before
    assert listed(history.task())["fail_to_pass"] == ["tests.test_one::test_one"]


async def test_a_test_that_another_file_makes_pass_without_the_change_is_not_fixed():
    history = History(START | {"tests/test_a.py": module(a="calc.ready = True")})
    history.commit(
        "Ready", {"calc.py": "ready = True", "tests/test_b.py": module(b="assert calc.ready")}
    )
    assert reasons(await history.mine(test_command=None)) == {"Ready": "passes_before"}


async def test_the_whole_suite_decides_on_tests_that_end_otherwise_alone():
    history = History(START | {"tests/test_a.py": module(a="calc.used = True")})
    tests = module(
        prepares="calc.ready = True",
        needs_that="assert calc.ready and calc.one",
        only_alone="assert calc.one and not hasattr(calc, 'used')",
    )
    history.commit("Add one", ONE | {"tests/test_b.py": tests})
    await history.mine(test_command=None)
    tests = listed(history.task())
    assert tests["fail_to_pass"] == ["tests.test_b::test_needs_that"]
    assert not any("only_alone" in name for name in tests["pass_to_pass"])
    assert scores(await history.bench()) == FAIR


async def test_a_test_that_breaks_only_among_the_others_drops_the_change():
    history = History(START | {"tests/test_z.py": module(z="assert not calc.ready")})
    source = "ready = False\ndef start(): globals().update(ready=True)\n"
    history.commit("Start it", {"calc.py": source, "tests/test_a.py": module(a="calc.start()")})
    assert reasons(await history.mine(test_command=None)) == {"Start it": "breaks_tests"}


async def test_a_test_that_fails_once_alone_never_counts(log):
    history = History(START)
    shaky = f"calc.one; open('{log}', 'a').write('x'); assert open('{log}').read() != 'xxx'"
    history.commit("Add one", ONE | {"tests/test_b.py": module(one="calc.one", shaky=shaky)})
    # With no {tests}, its runs with the change are on HEAD, in the whole suite, and then alone.
    await history.mine(test_command='python -m pytest --junitxml="$BAKEOFF_REPORT"')
    assert listed(history.task()) == {
        "fail_to_pass": ["tests.test_b::test_one"],
        "pass_to_pass": ["tests.test_old::test_old", "tests.test_old::test_older"],
    }


async def test_a_test_that_its_report_renames_is_still_run_without_the_change():
    renames = "def test_a(record_xml_attribute): record_xml_attribute('name', 'other')\n"
    history = History(START | {"tests/test_a.py": renames})
    history.commit("Add one", ONE | {"tests/test_b.py": module(one="calc.one")})
    await history.mine(test_command="python -m pytest -o junit_family=xunit1")
    assert "tests.test_a::other" in listed(history.task())["pass_to_pass"]


async def test_go_packages_that_a_narrowed_run_passes_over_are_kept():
    need("go")
    test = 'package {}\nimport "testing"\nfunc TestIt(t *testing.T) {{ if {} {{ t.Fail() }} }}\n'
    start = {"go.mod": "module example.org/m\n\ngo 1.18\n", "a/a.go": "package a\nvar n = 0\n"}
    history = History(start | {"b/b_test.go": test.format("b", "false").replace("It", "Old")})
    files = {"a/a.go": "package a\nvar n = 1\n", "a/a_test.go": test.format("a", "n != 1")}
    history.commit("Say one", files)
    await history.mine(test_command="go test ./...")
    assert listed(history.task()) == {
        "fail_to_pass": ["a/a_test.go::TestIt"],
        "pass_to_pass": ["b/b_test.go::TestOld"],
    }


async def test_compiled_code_is_kept_by_its_content(home):
    await backend_named("bubblewrap")
    history = History(START | {"calc.py": "n = 0"})
    for n in (1, 2):
        tests = module(n=f"assert calc.n == {n}")
        history.commit(f"Say {n}", {"calc.py": f"n = {n}", "tests/test_n.py": tests})
    assert reasons(await history.mine(test_command=None)) == {"Say 2": None, "Say 1": None}
    kept = [
        path.read_bytes()
        for path in home.glob(".cache/bakeoff/scratch/cache/*/*")
        if path.is_file()
    ]
    assert sum(b"tests/test_n.py" in data for data in kept) >= 2


async def test_a_command_that_breaks_before_any_test_says_why():
    history = History({"src/a": "", "tests/a.sh": ""})
    history.commit("Add b", {"src/b": "", "tests/b.sh": ""})
    command = "echo Building; echo 'error: no crate named left-pad'; exit 101"
    [commit] = (await history.mine({}, test_command=command)).commits[:1]
    assert commit.reason == "fails_after"
    assert commit.detail.endswith("101: error: no crate named left-pad")


async def test_fixtures_outside_the_test_folder_are_hidden_with_the_tests():
    history = History(START)
    test = module(one="assert calc.one == int(open('fixtures/one.env').read())")
    files = {"fixtures/one.env": "1", "fixtures/loader.py": "", "tests/test_one.py": test}
    history.commit("Add one", ONE | files)
    await history.mine(test_command="python -m pytest")
    assert (history.task() / "verifier/fixtures/one.env").exists()
    assert [path.name for path in (history.task() / "solution/fixtures").iterdir()] == ["loader.py"]


async def test_mining_again_with_other_settings_says_that_old_tasks_keep_theirs():
    history = History(START)
    history.commit("Add one", ONE | {"tests/test_one.py": module(one="calc.one")})
    for command, warned in (("python -m pytest", False), ("python -m pytest -x", True)):
        heard = Heard()
        await history.mine({}, heard, test_command=command)
        assert ("mine into an empty folder" in heard.text) == warned
