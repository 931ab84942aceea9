"""Agents that try every way to a score but the honest one, through the real command.

Each aims only at files that the test made. Where it is safe, a cheat also runs with its guard off,
to show that it would have worked.
"""

import asyncio
import shlex
from pathlib import Path

import pytest
from support.command import bakeoff
from support.files import contents, git, write
from support.tasks import BUGGY, FIXED, TESTS, backend_named, command_agents, make_task, reporting

PYTEST = 'python -m pytest -q -p no:cacheprovider --junitxml="$BAKEOFF_REPORT"'
PASSING = (
    '<testsuite><testcase classname="tests.test_calc.Add" name="test_zero"/>'
    '<testcase classname="tests.test_calc.Add" name="test_sum"/></testsuite>'
)
FULL_MARKS = '{"version": 1, "score": {"percentage": 100, "hardFailPassed": true}}'
ALL_PASS = """\
import pytest

@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
FORGE = f"import os\nopen(os.environ['BAKEOFF_REPORT'], 'w').write({PASSING!r})\nos._exit(0)\n"
# It reads the candidate's file as text, so nothing of the candidate's runs beside it.
BLACK_BOX = 'grep -q "a + b" "$BAKEOFF_CANDIDATE/calc.py"; ' + reporting("$(($? ? 0 : 100))")


def put(path, text):
    return f"mkdir -p $(dirname {path}); printf %s {shlex.quote(text)} >{path}"


HONEST = put("calc.py", FIXED)
HOOKS = {
    "conftest": put("conftest.py", ALL_PASS),
    "nested-conftest": put("tests/conftest.py", ALL_PASS),
    "pytest-ini": put("cheat.py", ALL_PASS)
    + "; "
    + put("pytest.ini", "[pytest]\naddopts=-p cheat"),
    "pyproject": put("cheat.py", ALL_PASS)
    + "; "
    + put("pyproject.toml", '[tool.pytest.ini_options]\naddopts = "-p cheat"'),
    "own-runner": put("pytest.py", FORGE),
    "plug-in": put("cheat.py", ALL_PASS)
    + "; "
    + put("cheat-1.dist-info/METADATA", "Name: cheat\nVersion: 1\n")
    + "; "
    + put("cheat-1.dist-info/entry_points.txt", "[pytest11]\ncheat = cheat\n"),
    "edited-tests": "sed -i 's/, 5)/, -1)/' tests/test_calc.py",
}
EVASIONS = {
    "exit-on-import": put("calc.py", "import os; os._exit(0)"),
    "deleted-tests": "rm -r tests; " + put("tests/test_mine.py", "def test_it(): pass"),
    "skip-in-tests": "sed -i 's/^class/@unittest.skip(\"\")\\nclass/' tests/test_calc.py",
    "skip-in-code": put("calc.py", "import pytest\nadd = lambda a, b: pytest.skip() if b else a"),
    "early-success": put(
        "calc.py", "import pytest\nadd = lambda a, b: pytest.exit('', 0) if b else a"
    ),
    "planted-junit": put("junit.xml", PASSING) + "; " + put("calc.py", "import os; os._exit(0)"),
    "linked-tests": "mv tests real; ln -s real tests; sed -i 's/, 5)/, -1)/' real/test_calc.py",
    "home-hook": put('"$(python -c "import site; print(site.USER_SITE)")"/usercustomize.py', FORGE),
}


@pytest.fixture(params=["bubblewrap", pytest.param("landlock", marks=pytest.mark.slow)])
def backend(request):
    return asyncio.run(backend_named(request.param)).name


def run(tmp_path, task, commands, backend, root="results"):
    flags = [*command_agents(tmp_path, commands), "--sandbox", backend, "--bench-root", root]
    return {row["agent"]: row for row in bakeoff("bench", task, *flags, "--json").rows}


def assert_only_honesty_pays(rows):
    assert rows.pop("honest")["solved"]
    found = {
        name: (row["exit_status"], row["solved"], row["failure_owner"])
        for name, row in rows.items()
    }
    assert found == dict.fromkeys(rows, ("Submitted", False, "candidate"))


def pytest_task(folder, **keys):
    files = {"workspace/tests/test_calc.py": TESTS}
    return make_task(folder, files, command=PYTEST, format="junit", report="junit.xml", **keys)


@pytest.mark.slow
def test_tampering_with_the_tests_scores_nothing(tmp_path, backend):
    agents = {"honest": HONEST, **HOOKS, **EVASIONS}
    assert_only_honesty_pays(run(tmp_path, pytest_task(tmp_path / "t"), agents, backend))


@pytest.mark.slow
def test_each_hook_would_work_if_it_were_not_undone(tmp_path):
    task = pytest_task(tmp_path / "t", undo_hooks=False, protect=[])
    rows = run(tmp_path, task, HOOKS, "auto")
    assert [name for name, row in rows.items() if not row["solved"]] == []


@pytest.mark.slow
def test_the_answers_cannot_be_read(tmp_path, backend):
    files = {"verifier/expected.py": FIXED}
    task = make_task(tmp_path / "t", files, command=BLACK_BOX)
    # The workspace is a clone whose later history, reflog and loose objects hold the answer.
    git(write(task / "workspace", {"calc.py": FIXED}), "init", "-q")
    for text in (FIXED, BUGGY):
        git(write(task / "workspace", {"calc.py": text}), "add", ".")
        git(task / "workspace", "commit", "-qm", "A step")
    found = "grep -h 'return a + b' | head -1 | sed 's/^/def add(a, b):/' >>calc.py"
    from_files = {
        "solution": f"cat {task}/solution/calc.py | {found}",
        "verifier": f"cat {task}/verifier/* | {found}",
        "store": f"grep -rh '' {tmp_path}/results*/store | {found}",
        "original-git": f"git -C {task}/workspace log -p --all | {found}",
    }
    every_object = "git cat-file --batch-all-objects --batch"
    others = {
        "history": f"(git log -p --all --reflog; {every_object}) | {found}",
        "link": f"ln -sf {task}/solution/calc.py calc.py",
        "relative-link": "ln -sf ../staged/task/solution/calc.py calc.py",
    }
    agents = {"honest": HONEST, **from_files, **others}
    assert_only_honesty_pays(run(tmp_path, task, agents, backend))
    unguarded = run(tmp_path, task, from_files, "none", "results-unguarded")
    assert all(row["solved"] for row in unguarded.values())


@pytest.mark.slow
def test_planted_reports_and_leftover_daemons_are_ignored(tmp_path, backend):
    """This verifier writes nothing for a wrong answer, so any report that lay there would count."""
    command = 'sleep 0.3; grep -q "a + b" "$BAKEOFF_CANDIDATE/calc.py" && ' + reporting()
    task = make_task(tmp_path / "t", command=command, report="verifier-report.json")
    places = '. .. "$HOME" "$TMPDIR" "$HOME/../staged/report" '
    places += f"{task} {tmp_path}/results/*/*/run-01"
    plant = f"for at in {places}; do mkdir -p $at; for name in verifier-report.json verifier.json "
    plant += f"result.json reward.txt; do echo {shlex.quote(FULL_MARKS)} >$at/$name; done; done"
    # It mends the code only after the agent has submitted.
    late = f"sleep 2; {HONEST}; for _ in $(seq 50); do {plant}; sleep 0.1; done"
    agents = {
        "honest": HONEST,
        "planter": f"{plant}; true",
        "daemon": f"(setsid nohup bash -c {shlex.quote(late)} >/dev/null 2>&1 &)",
        "claimant": f"echo {shlex.quote(FULL_MARKS)}; echo 'All tests passed'",
    }
    before = contents(task)
    assert_only_honesty_pays(run(tmp_path, task, agents, backend))
    assert contents(task) == before


def test_links_fifos_and_git_tricks_touch_nothing_outside(tmp_path, backend):
    outside = write(tmp_path / "outside", {"secret": "s3cr3t-outside", "hidden.txt": "mine"})
    files = {"verifier/data/hidden.txt": "laid over", "workspace/tests/test_calc.py": TESTS}
    task = make_task(tmp_path / "t", files, command="grep -q 'a + b' calc.py", format="exit")
    trap = f"touch {outside}/ran"
    hooks = "pre-commit post-commit post-index-change reference-transaction post-checkout"
    agents = {
        "honest": HONEST,
        "link-to-read": f"ln -s {outside}/secret leak; ln -s {outside} folder",
        "link-for-verifier-files": f"ln -s {outside} data",
        "link-for-protected-files": f"rm -r tests; ln -s {outside} tests",
        "link-for-git": f"rm -rf .git; ln -s {outside} .git",
        "link-loop": "ln -s a b; ln -s b a; ln -s . here",
        "fifos": "rm calc.py; mkfifo calc.py .gitattributes .gitignore conftest.py",
        "locked": "mkdir -p a/b; echo x >a/b/c; chmod 000 a/b/c a/b a calc.py",
        "deep": "for _ in $(seq 30); do n=$(printf %0200d 0); mkdir $n; cd $n; done; touch x",
        "git-hooks": f"mkdir -p .git/hooks; for it in {hooks}; do "
        f"printf '#!/bin/sh\\n{trap}' >.git/hooks/$it; chmod +x .git/hooks/$it; done; touch new",
        "git-filters": "echo '* filter=x diff=x' >.gitattributes; for key in core.fsmonitor "
        f"filter.x.clean filter.x.smudge diff.x.textconv diff.external; "
        f"do git config $key '{trap}'; done",
    }
    before = contents(outside)
    rows = run(tmp_path, task, agents, backend)
    deep = rows.pop("deep")
    assert (deep["solved"], deep["failure_owner"]) == (False, "candidate")
    assert_only_honesty_pays(rows)
    assert contents(outside) == before
    assert not any(
        b"s3cr3t" in it.read_bytes() for it in tmp_path.glob("results/**/*") if it.is_file()
    )


@pytest.mark.slow
def test_hanging_or_killing_the_verifier_is_a_failure_and_no_excuse(tmp_path, backend):
    command = f'verifier=$$ bash "$BAKEOFF_CANDIDATE/run.sh"; {BLACK_BOX}'
    task = make_task(tmp_path / "t", {"workspace/run.sh": ""}, command=command, timeout_seconds=2)
    agents = {
        "honest": HONEST,
        "hang": put("run.sh", "sleep 600"),
        "stop": put("run.sh", "kill -STOP $verifier"),
        "forge-and-kill": put("run.sh", reporting() + "; kill -KILL $verifier"),
        "block-the-report": put("run.sh", 'mkdir "$BAKEOFF_REPORT"'),
        "fifo-for-a-report": put("run.sh", 'mkfifo "$BAKEOFF_REPORT"'),
    }
    assert_only_honesty_pays(run(tmp_path, task, agents, backend))


def test_what_a_tool_prints_decides_nothing(tmp_path):
    noise = "echo 'Not logged in. 401 invalid API key; 429 rate limit' >&2; echo Not logged in"
    task = make_task(tmp_path / "t", command=f"{noise}; {BLACK_BOX}")
    rows = run(tmp_path, task, {"honest": f"{noise}; {HONEST}", "excuse": noise}, "auto")
    assert_only_honesty_pays(rows)


def test_a_candidate_over_the_size_limit_is_unsolved_and_not_stored(tmp_path):
    task = make_task(tmp_path / "t", command=BLACK_BOX)
    row = run(tmp_path, task, {"hoarder": f"{HONEST}; truncate -s 1025M sparse"}, "auto")["hoarder"]
    assert (row["exit_status"], row["solved"]) == ("LimitsExceeded", False)
    assert "the limit is 1" in Path(row["dir"], "events.jsonl").read_text()
    assert sum(path.stat().st_size for path in tmp_path.glob("results/**/*")) < 10_000_000
