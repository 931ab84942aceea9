"""The strength check, with real compilers and sandboxes."""

import json

import pytest
from support.containers import IMAGE, use_podman
from support.harbor import make_harbor_task
from support.programs import need
from support.tasks import BUGGY, FIXED, Grader, make_task

from bakeoff.core.candidate import Candidate
from bakeoff.quality.strength import check_strength
from bakeoff.verify import examine
from bakeoff.verify.running import VerifierRun
from bakeoff.workspaces import prune_images, solve

pytestmark = pytest.mark.slow
PYTEST = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q"
SCRIPT = "python -S check.py"


async def check(folder, files, command=SCRIPT, **verification):
    """Check a task whose reference is first seen to pass, as the commands do."""
    grader = await Grader.open(folder)
    verification.setdefault("format", "exit")
    task = grader.load(make_task(folder / "t", files, command=command, **verification))
    reference = await solve(grader.factory, task)
    before = await VerifierRun(grader.factory, task, Candidate(task.base)).outcome()
    verdict, after = await examine(grader.factory, task, reference)
    assert verdict.passed, verdict.log
    return await check_strength(
        grader.factory, task, reference, after.tests.passed - before.tests.passed
    )


def python(before, after, checks):
    return {
        "workspace/calc.py": before,
        "solution/calc.py": after,
        "verifier/check.py": f"from calc import *\n{checks}\n",
    }


OTHER_LANGUAGES = {
    "go": (
        "go test -vet=off .",
        {
            "workspace/go.mod": "module calc\n\ngo 1.18\n",
            "workspace/a.go": "package calc\n",
            "solution/a.go": 'package calc\n\nimport "bytes"\n\n'
            "func Compare(a, b []byte) int {\n\treturn bytes.Compare(a, b)\n}\n",
            "verifier/a_test.go": 'package calc\n\nimport "testing"\n\n'
            "func TestOrder(t *testing.T) {\n\ta, b := []byte{1}, []byte{2}\n"
            '\tif Compare(a, b) >= 0 {\n\t\tt.Errorf("not in order")\n\t}\n}\n',
        },
        "`return -1` as the whole body of `Compare` in a.go",
    ),
    "node": (
        "node check.js",
        {
            "workspace/a.js": "",
            "solution/a.js": "exports.words = text =>\n  text\n    .split(/[ }']/);\n",
            "verifier/check.js": "const a = require('./a'), assert = require('assert');\n"
            "assert.deepEqual(a.words('x y'), ['x', 'y']);\n",
        },
        "`return ['x', 'y']` as the whole body of `words` in a.js",
    ),
    "rustc": (
        "rustc --test -o check check.rs && ./check",
        {
            "workspace/a.rs": "",
            "solution/a.rs": "pub fn shout<'a>(s: &'a str) -> String {\n    s.to_uppercase()\n}\n",
            "verifier/check.rs": 'mod a;\n#[test]\nfn t() { assert_eq!(a::shout("a"), "A"); }\n',
        },
        '`return "A".into()` as the whole body of `shout` in a.rs',
    ),
    "javac": (
        "javac A.java Check.java && java -ea Check",
        {
            "workspace/A.java": "class A {}\n",
            "solution/A.java": "class A {\n  static boolean isEven(int n) {\n"
            "    return n % 2 == 0;\n  }\n}\n",
            "verifier/Check.java": "class Check {\n  public static void main(String[] x) {\n"
            "    int four = 4;\n    assert A.isEven(four);\n  }\n}\n",
        },
        "`return true` as the whole body of `isEven` in A.java",
    ),
    "ruby": (
        "ruby check.rb",
        {
            "workspace/a.rb": "",
            "solution/a.rb": "def tidy(text)\n  text.strip.squeeze(' ')\nend\n",
            "verifier/check.rb": "require './a'\nx = 'a b'\n\n\nraise unless tidy(x) == x\n",
        },
        "`return text` as the whole body of `tidy` in a.rb",
    ),
    "gcc": (
        "gcc -Wall -Werror -o check check.c && ./check",
        {
            "workspace/a.c": "",
            "solution/a.c": "static void\nwipe(char *p, int n)\n{\n  while (n--) p[n] = 0;\n}\n",
            "verifier/check.c": '#include "a.c"\nint main(void) { char b[2]; wipe(b, 2); }\n',
        },
        "an empty body of `wipe` in a.c",
    ),
}


@pytest.mark.parametrize("program", OTHER_LANGUAGES)
async def test_a_trivial_function_is_found_in_each_language(tmp_path, program):
    need(program)
    command, files, accepted = OTHER_LANGUAGES[program]
    found = await check(tmp_path, files | {"solution/calc.py": None}, command)
    assert (found.status, found.reason) == ("weak", f"the tests accept {accepted}")


async def test_one_expected_value_is_weak_and_two_are_not(tmp_path):
    one = await check(tmp_path / "1", python(BUGGY, FIXED, "assert add(2, 3) == 5"))
    assert one.reason == "the tests accept `return 5` as the whole body of `add` in calc.py"
    two = await check(tmp_path / "2", python(BUGGY, FIXED, "assert add(2, 3) == 5 < add(3, 3)"))
    assert (two.status, two.mutants) == ("strong", 1)


@pytest.mark.parametrize("is_listed", [True, False])
async def test_a_mutant_that_only_an_old_test_rejects_is_rejected(tmp_path, is_listed):
    lists = {"fail_to_pass": ["test_new"], "pass_to_pass": ["test_old"]}
    files = {
        "workspace/test_old.py": "from calc import add\ndef test_old(): assert add(1, 0) == 1\n",
        "verifier/test_new.py": "from calc import add\ndef test_new(): assert add(2, 3) == 5\n",
        "tests.json": json.dumps(lists),
    }
    keys = {"format": "junit", "tests": "tests.json"} if is_listed else {}
    assert (await check(tmp_path / "1", files, PYTEST, **keys)).status == "strong"
    files["workspace/test_old.py"] = "def test_old(): pass\n"
    assert (await check(tmp_path / "2", files, PYTEST, **keys)).status == "weak"


async def test_a_fix_that_is_mostly_untested_is_weak(tmp_path):
    before = "def port(n):\n    return int(n)\n"
    guards = [("n == ''", 80), ("n == 'ssh'", 22), ("n == 'ftp'", 21)]
    added = "".join(f"    if {test}:\n        return {value}\n" for test, value in guards)
    after = before.replace("    return", f"{added}    return")
    checks = "assert port('ssh') == 22\nassert port('1') == 1\n"
    found = await check(tmp_path / "1", python(before, after, checks))
    assert found.reason == (
        "the tests accept the solution with 4 of its 6 new lines undone: "
        "`port` in calc.py, at lines 2, 6"
    )
    checks += "assert port('') == 80"
    assert (await check(tmp_path / "2", python(before, after, checks))).status == "strong"


async def test_an_untested_refactoring_beside_the_fix_is_no_weakness(tmp_path):
    before = f"{BUGGY}\ndef total(xs):\n    return sum(xs)\n"
    loop = "    result = 0\n    for x in xs:\n        result += x\n    return result\n"
    after = f"{FIXED}\ndef total(xs):\n{loop}"
    checks = "assert add(2, 3) == 5\nassert add(1, 1) == 2"
    assert (await check(tmp_path, python(before, after, checks))).status == "strong"


async def test_a_mutant_that_hangs_is_rejected(tmp_path):
    after = "def step(n):\n    return n // 2\n"
    files = python("", after, "n = 8\nassert step(2) != 7\nwhile n > 1: n = step(n)")
    assert (await check(tmp_path, files, timeout_seconds=1)).status == "strong"


async def test_a_solution_that_is_too_small_to_weaken_is_undone_whole(tmp_path):
    files = python("LIMIT = 1\n", "LIMIT = 2\n", "assert LIMIT == 2")
    found = await check(tmp_path, files)
    assert (found.status, found.mutants) == ("strong", 1)


async def test_a_solution_with_no_main_function_has_its_largest_made_trivial(tmp_path):
    table = "".join(f"UNIT_{number} = {number}\n" for number in range(12))
    before = "def show(n):\n    return str(n)\n"
    after = table + "def _scale(n):\n    n *= UNIT_2\n    return n + 1\nscale = _scale\n" + before
    strong = python(before, after, "assert scale(2) == 5\nassert scale(3) == 7")
    assert (await check(tmp_path, strong)).status == "strong"


async def test_with_nothing_to_try_a_task_is_not_checked(tmp_path):
    files = python("def limit(x):\n    return 1\n", "def limit(x):\n    return 2\n", "")
    assert (await check(tmp_path, files)).status == "unchecked"
    grader = await Grader.open(tmp_path)
    found = await check_strength(grader.factory, grader.load(tmp_path / "t"), None)
    assert (found.status, found.reason) == ("unchecked", "the task has no reference solution")


async def test_a_value_in_a_table_is_learned_from_the_failure(tmp_path):
    test = (
        "import pytest\nfrom calc import add\n\nCASES = [(1, 4, 5), (2, 3, 5)]\n\n\n"
        "@pytest.mark.parametrize('a, b, total', CASES)\n"
        "def test_add(a, b, total):\n    assert add(a, b) == total\n"
    )
    found = await check(tmp_path, {"verifier/test_calc.py": test}, PYTEST)
    assert found.reason == "the tests accept `return 5` as the whole body of `add` in calc.py"


async def test_a_harbor_task_is_weakened_in_its_image(tmp_path, monkeypatch):
    use_podman(monkeypatch, tmp_path)
    files = {
        "environment/Dockerfile": f"FROM {IMAGE}\nWORKDIR /app\n",
        "solution/solve.sh": f"#!/bin/bash\nprintf '{FIXED}' > calc.py\n",
        "tests/check.py": "from calc import add\nassert add(2, 3) == 5\n",
        "tests/test.sh": "#!/bin/bash\nPYTHONPATH=. python3 /tests/check.py\n"
        "echo $((! $?)) > /logs/verifier/reward.txt\n",
    }
    grader = await Grader.open(tmp_path, "container")
    task = grader.load(make_harbor_task(more=files).absolute())
    try:
        found = await check_strength(grader.factory, task, await solve(grader.factory, task))
    finally:
        await prune_images(grader.factory.store)
    assert found.reason == "the tests accept `return 5` as the whole body of `add` in calc.py"
