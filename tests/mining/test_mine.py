import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.command import bakeoff, finish, start, wait_until
from support.files import contents, write
from support.heard import Heard
from support.mining import (
    FAIR,
    JUNIT,
    LONG,
    START,
    History,
    listed,
    project,
    reasons,
    scores,
)
from support.programs import need, need_tool
from support.races import settings
from support.tasks import backend_named, command_agents

from bakeoff.core.errors import UsageError


def open_to_sandboxes(home, folder):
    """The only way for one run of the tests to leave word for the next."""
    write(home, {".config/bakeoff/config.toml": f"[sandbox]\nallow_write = ['{folder}']"})
    return write(folder, {})


@pytest.mark.slow
def test_a_pytest_project_is_mined_benchmarked_and_left_as_it_was():
    old = "from calc import add\n\ndef test_add():\n    assert add(1, 1) == 2\n"
    unstable = "import os, pytest\n@pytest.mark.parametrize('n', [os.urandom(4).hex()])\n"
    history = History(
        {
            "pytest.ini": "[pytest]\naddopts = -x -p no:hypothesispytest -p no:asyncio\n",
            "calc.py": "def add(a, b):\n    return a + b\n",
            "tests/test_add.py": old,
            "tests/test_z.py": unstable + "def test_any(n): pass\ndef test_never(): assert 0\n"
            "def test_last(): pass\n",
        }
    )
    new = "from calc import double\n\ndef test_double():\n    assert double(2) == 4\n"
    source = "def add(a, b):\n    return a + b\n\ndef double(number: int):\n    return number * 2\n"
    history.commit("Add double", {"calc.py": source, "tests/test_double.py": new})
    before = contents(history.root)

    ran = bakeoff("tasks", "mine", "--out", "../../suite", cwd=history.root / "tests")

    task = history.task("add-double-")
    assert "Kept 1 task of 2 commits." in ran.stdout
    assert project(task)["metadata"]["thin"] is True
    assert f"Flagged, 1 task:\n  {task.name}" in ran.stdout
    assert listed(task) == {
        "fail_to_pass": ["tests.test_double::test_double"],
        "pass_to_pass": ["tests.test_add::test_add", "tests.test_z::test_last"],
    }
    instruction = (task / "instruction.md").read_text()
    assert instruction.startswith("Add double\n") and "`def double(number: int)`" in instruction
    assert "* 2" not in instruction
    assert contents(history.root) == before
    assert scores(bakeoff("bench", "suite", "--agent", "reference,idle", "--json").rows) == FAIR


@pytest.mark.slow
@pytest.mark.parametrize("tests", ["calc/tests/unit/test_{}.py", "calc/{}_test.py"])
async def test_pytest_is_found_by_its_files_alone_and_a_broken_head_stops_nothing(tests):
    history = History({"calc/__init__.py": ""})
    test = "import calc\ndef test_two():\n    assert calc.two == 2\n"
    history.commit("Add two", {"calc/__init__.py": "two = 2", tests.format("two"): test})
    history.commit("Slip", {"calc/__init__.py": "two ="})
    result = await history.mine(None, heard := Heard(), test_command=None)
    assert reasons(result) == {"Slip": "no_tests", "Add two": None}
    assert "on HEAD in the sandbox, nothing passes" in heard.text


async def test_dependencies_are_shared_though_git_does_not_ignore_them():
    history = History()
    history.add("new")
    write(history.root, {"node_modules/runner.sh": "sh run.sh"})
    assert reasons(await history.mine(test_command="sh node_modules/runner.sh"))["Add new"] is None


async def test_a_test_that_cannot_start_the_program_that_the_change_adds_is_failing():
    history = History({"README": ""})
    write(history.root, {"hello": "#!/bin/sh\necho hello", "tests/run.sh": "./hello"})
    (history.root / "hello").chmod(0o755)
    history.commit("Greet", {})
    await history.mine(test_command="sh tests/run.sh")
    assert scores(await history.bench()) == FAIR


@pytest.mark.slow
async def test_each_dropped_commit_says_why():
    history = History()
    history.commit("Refactor", {"src/x": "", "tests/x.sh": "t x true"})
    history.commit("Unfinished", {"src/y": "", "tests/y.sh": "t y false"})
    history.add("careless", **{"src/old": "broken"})
    history.commit("Hang", {"src/z": "", "tests/z.sh": "[ -e src/z ] || sleep 60; t z true"})
    answer = "an answer that is long enough to be telling\n"
    history.commit("Draft", {"notes": answer})
    history.add("copied", **{"src/answer": answer})
    history.add("good", LONG.format("good"), AUTHORS=answer)
    heard = Heard()
    result = await history.mine({"timeout": 6}, heard)
    assert reasons(result) == {
        LONG.format("good"): None,
        "Add copied": "leak",
        "Draft": "no_tests",
        "Hang": "timeout",
        "Add careless": "breaks_tests",
        "Unfinished": "fails_after",
        "Refactor": "passes_before",
    }
    assert "dropped, as it breaks tests that passed before (tests/old.sh::old)" in heard.text
    assert project(history.task())["metadata"]["thin"] is False
    assert not list(Path.home().glob(".cache/bakeoff/scratch/*/*/workspace"))


@pytest.mark.parametrize("failing_run", [2, 4])
async def test_a_flaky_test_never_counts(home, tmp_path, failing_run):
    runs = open_to_sandboxes(home, tmp_path / "state") / "runs"
    steady = f"[ $(wc -l <{runs}) != {failing_run} ]"
    history = History({**START, "tests/0.sh": f"echo >>{runs}; t flaky '{steady}'"})
    history.add("new", **{"tests/more.sh": f"t shaky '[ -e src/new ] && {steady}'"})
    await history.mine(test_command=JUNIT.replace("{tests}", ""))
    assert listed(history.task()) == {
        "fail_to_pass": ["tests/new.sh::new"],
        "pass_to_pass": ["tests/old.sh::old"],
    }


async def test_a_kept_test_that_fails_once_is_not_held_against_a_candidate(home, tmp_path):
    busy = open_to_sandboxes(home, tmp_path / "state") / "busy"
    history = History({**START, "tests/clock.sh": f"t clock '! rm {busy}'"})
    history.add("new")
    await history.mine()
    busy.touch()
    assert scores(await history.bench("reference")) == {("reference", 100, True)}
    assert not busy.exists()


async def test_a_change_that_passes_only_once_is_dropped(home, tmp_path):
    runs = open_to_sandboxes(home, tmp_path / "state") / "runs"
    history = History()
    test = f"echo >>{runs}; t new '[ -e src/new ] && [ $(wc -l <{runs}) != 4 ]'"
    history.commit("Lucky", {"src/new": "", "tests/new.sh": test})
    result = await history.mine(test_command=JUNIT.replace("{tests}", ""))
    assert (reasons(result), result.exit_status) == ({"Lucky": "flaky"}, 1)


async def test_the_changed_tests_are_tried_before_the_whole_suite(home, tmp_path):
    runs = open_to_sandboxes(home, tmp_path / "state") / "runs"
    history = History({**START, "tests/slow.sh": f"echo >>{runs}"})
    history.commit("Refactor", {"src/x": "", "tests/x.sh": "t x true"})
    history.commit("Unfinished", {"src/y": "", "tests/y.sh": "t y false; t z true"})
    await history.mine()
    assert runs.read_text() == "\n"  # on HEAD


async def test_the_score_is_the_share_fixed_and_a_broken_test_is_a_hard_failure():
    history = History()
    history.add("a", **{"src/b": "", "tests/b.sh": "t b '[ -e src/b ]'"})
    await history.mine()
    agents = {
        "half": "touch src/b; echo 't mine false' > tests/mine.sh",
        "careless": "touch src/b; echo a > src/a; rm src/old; echo 't old true' > tests/old.sh",
        "other": "echo different > src/b; echo a > src/a",
    }
    command_agents(Path.cwd(), agents)
    assert scores(await history.bench(*agents)) == {
        ("half", 50, False),
        ("careless", 100, False),
        ("other", 100, True),
    }


async def test_other_languages_tests_are_known_and_the_script_that_runs_them_is_put_back():
    history = History({"ci.sh": "for it in *_test.sh; do sh $it || exit; done"})
    history.commit("Add new", {"new": "", "new_test.sh": "ls new"})
    await history.mine(test_command="sh ./ci.sh")
    command_agents(Path.cwd(), {"cheat": "echo true > ci.sh"})
    assert scores(await history.bench("reference", "idle", "cheat")) == {*FAIR, ("cheat", 0, False)}


async def test_deleted_moved_and_linked_files_make_a_task_under_an_exit_status():
    history = History({**START, "checks/gone_spec": "", "src/old it's": ""})
    (history.root / "src/link").symlink_to("old")
    files = {"src/old it's": None, "checks/gone_spec": None, "solve.sh": "exit 1"}
    check = "test -L src/link && test -f solve.sh && ! ls src/old?* && ! ls checks/gone*"
    history.commit("Tidy", {**files, "checks/tidy_spec": check})
    command = "for file in checks/*; do sh $file || exit; done"
    await history.mine(tests=["*_spec"], test_command=command)
    assert project(history.task())["verification"]["format"] == "exit"
    assert scores(await history.bench()) == FAIR


async def test_the_limit_counts_kept_tasks_and_nothing_is_tried_twice():
    history = History()
    for word in ("one", "two", "three"):
        history.add(word)
    history.commit("Refactor", {"src/x": "", "tests/x.sh": "t x true"})
    first = await history.mine({"max_parallel": 8}, limit=2)
    assert reasons(first) == {"Refactor": "passes_before", "Add three": None, "Add two": None}

    history.git("commit", "-q", "--amend", "-m", "Reworded")
    again = Heard()
    assert (await history.mine(None, again, limit=2)).artifacts == first.artifacts
    assert [line for line in again.text.splitlines() if not line.startswith("sandbox: ")] == []

    shutil.rmtree(history.task("add-three"))
    more = await history.mine(limit=2)
    assert [reasons(more)[f"Add {name}"] for name in ("three", "two", "one")] == [
        "deleted",
        None,
        None,
    ]


async def test_a_change_is_mined_once_and_even_as_the_only_commit_of_a_release():
    history = History()
    history.add("one", "First try")
    history.commit("Take it out", {"src/one": None, "tests/one.sh": None})
    history.git("switch", "-qc", "release/1.0")
    history.add("one")
    history.merge("release/1.0", "Merge branch 'release/1.0'")
    assert [commit.subject for commit in (await history.mine()).commits if commit.task] == [
        "Add one"
    ]


async def test_a_test_that_exists_only_with_the_solution_is_not_required():
    history = History({**START, "tests/each.sh": "t never false; for f in src/*; do t $f :; done"})
    history.add("new")
    await history.mine()
    assert listed(history.task())["fail_to_pass"] == ["tests/new.sh::new"]


async def test_another_command_tries_dropped_commits_again_and_since_bounds_the_walk():
    history = History()
    history.git("tag", "v1", history.add("early"))
    history.add("late")
    assert reasons(await history.mine(since="v1", test_command="true")) == {
        "Add late": "passes_before"
    }
    assert reasons(await history.mine(since="v1")) == {"Add late": None}


@pytest.mark.slow
def test_mining_resumes_after_a_signal_and_only_one_process_mines_a_folder(home, tmp_path):
    state = open_to_sandboxes(home, tmp_path / "state")
    history = History()
    held = (
        f"[ -e src/slow ] || {{ touch {state}/held; until [ -e {state}/go ]; do sleep .1; done; }}"
    )
    history.add("slow", **{"tests/held.sh": held})
    history.add("quick")
    arguments = ("tasks", "mine", "--out", history.suite, "--test-command", JUNIT, "--json")
    process = start(*arguments, cwd=history.root)
    wait_until(lambda: (state / "held").exists() and (history.suite / "mining.json").exists())
    assert "is being mined into" in bakeoff(*arguments, cwd=history.root, expect=2).stderr
    process.send_signal(signal.SIGINT)
    assert "the same command resumes from here" in finish(process, 130).stderr
    (state / "go").touch()
    ran = bakeoff(*arguments, cwd=history.root)
    assert "Add slow: kept" in ran.stderr and "Add quick" not in ran.stderr
    assert [artifact["kind"] for artifact in ran.json["artifacts"]] == ["task", "task", "journal"]
    assert [commit["reason"] for commit in ran.json["commits"]] == [None, None, "no_parent"]


@pytest.mark.slow
async def test_a_suite_holds_each_file_once_and_outlives_the_repository():
    history = History({**START, "src/large": "x" * 500_000})
    for word in ("one", "two", "three"):
        history.add(word)
    await history.mine()
    assert sum(len(data) for _, data in contents(history.suite).values()) < 520_000
    shutil.rmtree(history.root)
    history.suite = history.suite.rename("moved")
    assert scores(await history.bench()) == FAIR
    assert bakeoff("tasks", "check", "moved", "--repeat", 1).stdout.count("ok ") == 3


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
async def test_the_agent_reaches_no_later_work_by_history_venv_or_build(sandbox):
    await backend_named(sandbox)
    ignored = {".gitignore": ".venv\ndist\nnode_modules\n", "keys/one": "later-secret"}
    toml = "[workspace]\nshare = ['.venv', 'dist', 'node_modules']\n"
    toml += "[sandbox]\ndeny_read = ['keys']"
    files = {**START, **ignored, "src/pkg/__init__.py": "word = 'early'", "bakeoff.toml": toml}
    history = History(files, name="pro[j]ect")
    root, later = history.root, "word = 'later-' + 'secret'  # later-secret"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / ".venv"], check=True)
    write(next(root.glob(".venv/lib/*/site-packages")), {"pkg.pth": f"{root}/src"})
    write(root, {"dist/pkg.py": later, "node_modules/.cache/pkg.py": later, "node_modules/a": ""})
    test = """t word 'python -c "import pkg; assert len(pkg.word) > 5"'"""
    history.commit("Say more", {"src/pkg/__init__.py": later, "tests/word.sh": test})
    heard = Heard()
    await history.mine({"sandbox": sandbox}, heard)
    assert "dist is build output" in heard.text

    looks = f"""python -c 'import pkg; print(pkg.word)'; git rev-list --all --reflog --count
        {{ git cat-file --batch-all-objects --batch; grep -Rh '' . '{root}' {history.suite}; }} \
        2>/dev/null | grep -ac later-secre[t]; pwd"""
    seen = bakeoff("shell", "--sandbox", sandbox, history.task(), "--", "bash", "-c", looks)
    assert seen.stdout.split()[:3] == ["early", "1", "0"]
    assert sandbox == "landlock" or seen.stdout.split()[3] == str(root)
    assert scores(await history.bench(sandbox=sandbox)) == FAIR

    shutil.copytree(history.suite, "downloaded")
    assert "asks to widen" in bakeoff("tasks", "check", "downloaded", expect=2).stderr


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"test_command": None}, "no test runner was found"),
        ({"test_command": " "}, "is empty"),
        ({"test_command": "no-such-runner"}, "do not run on HEAD .* could not start"),
        ({"test_command": ': "$BAKEOFF_REPORT"'}, "wrote no report"),
        ({"since": "--all"}, "is no commit"),
        ({"limit": -1}, "cannot be -1"),
        ({"tests": ["../tests"]}, "not a path in the repository"),
        ({"out": Path()}, "holds the repository"),
        ({"out": Path("run.sh/tasks")}, "a file is in the way"),
    ],
)
async def test_bad_input_is_refused_and_leaves_nothing(request_, message):
    history = History()
    history.add("new")
    with pytest.raises(UsageError, match=message):
        await history.mine(**request_)
    assert not history.suite.exists()


@pytest.mark.slow
def test_the_guide_leads_from_a_repository_to_a_race_profile_and_back():
    agents = {"left": "echo one > src/one", "right": "echo two > src/two; echo three > src/three"}
    history = History({**START, "bakeoff.toml": settings(agents, {"tests": "sh run.sh"})})
    history.add("one")
    history.add("two")

    def run(*arguments):
        return bakeoff(*arguments, cwd=history.root).stdout

    run("tasks", "mine", "--out", "../suite")
    run("bench", "../suite", "--agent", "left,right")
    profile = re.search(r"\[profiles.lineup]\n.*\n", run("report"))
    with (history.root / "bakeoff.toml").open("a") as file:
        file.write(profile[0])
    history.commit("Ask for three", {"tests/three.sh": "t three '[ -e src/three ]'"})
    run("auto", "--profile", "lineup", "--description", "Add three", "--apply")
    run("tasks", "from-run", "last", "--out", "../suite")
    assert project(history.task("add-three"))["metadata"]["agent"] == "right"


@pytest.mark.slow
async def test_nodes_own_runner_is_found():
    need("node")
    test = "require('node:test')('{}', () => require('node:assert').ok({}));"
    manifest = json.dumps({"scripts": {"test": "node --test"}})
    history = History({"package.json": manifest, "a.test.js": test.format("old", 1)})
    new = test.format("two", "require('./two.js').two")
    history.commit("Add two", {"two.js": "exports.two = 2;", "b.test.js": new})
    await history.mine(test_command=None)
    assert listed(history.task()) == {"fail_to_pass": ["test::two"], "pass_to_pass": ["test::old"]}


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["jest", "vitest"])
async def test_jest_and_vitest_are_found_and_name_their_tests(runner):
    manifest = json.dumps({"name": "jest", "devDependencies": {runner: "*"}})
    manifest = manifest if runner == "jest" else manifest.replace('"jest"', '"vitest"')
    head = "" if runner == "jest" else "import { test, expect } from 'vitest';\n"
    old = head + "test('<old> & \"ü\"', () => {}); test.skip('skipped', () => {});"
    history = History({"package.json": manifest, ".gitignore": "node_modules", "a.test.js": old})
    (history.root / "node_modules").symlink_to(need_tool("js-runners/node_modules"))
    new = head + "const { two } = require('./two.js'); test('two', () => expect(two).toBe(2));"
    history.commit("Add two", {"two.js": "exports.two = 2;", "b.test.js": new})
    heard = Heard()
    await history.mine(None, heard, test_command=None)
    assert listed(history.task()) == {
        "fail_to_pass": ["b.test.js::two"],
        "pass_to_pass": ['a.test.js::<old> & "ü"'],
    }
    assert "is a release of this very project" in heard.text
    assert scores(await history.bench()) == FAIR


@pytest.mark.slow
async def test_a_script_that_starts_a_known_runner_is_scored_test_by_test():
    def case(name, check):
        head = "import unittest, calc\nclass T(unittest.TestCase):\n"
        return f"{head}    def test_{name}(self): assert {check}\n"

    start = {"check.sh": "python3 -m unittest", "calc.py": "", "test_old.py": case("old", "calc")}
    history = History({**start, "test_broken.py": case("broken", "False")})
    tests = {"test_one.py": case("one", "calc.one"), "test_two.py": case("two", "calc.two")}
    history.commit("Add numbers", {"calc.py": "one, two = 1, 2", **tests})
    await history.mine(test_command="sh check.sh")
    assert listed(history.task()) == {
        "fail_to_pass": ["test_one.py::T::test_one", "test_two.py::T::test_two"],
        "pass_to_pass": ["test_old.py::T::test_old"],
    }
    command_agents(Path.cwd(), {"half": "echo one = 1 >calc.py"})
    rows = await history.bench("reference", "idle", "half", trust=True)
    assert scores(rows) == FAIR | {("half", 50, False)}
