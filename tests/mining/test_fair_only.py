"""The fairness and strength checks, as `tasks mine`, `tasks check` and `bench` use them.

The model's replies here are scripted.
"""

import json
import re

import pytest
from support.command import bakeoff
from support.files import write
from support.heard import Heard
from support.mining import JUNIT, START, History, project, reasons
from support.races import settings
from support.tasks import make_task, reporting

from bakeoff.benchmark.task_quality import record_findings
from bakeoff.core.errors import UsageError
from bakeoff.quality.findings import Finding, Findings
from bakeoff.scripted import Reply, ScriptedServer, Tokens
from bakeoff.storage import Store
from bakeoff.tasks import load_task

SAID = "Add {0}(a, b) in {0}.py, which returns the first number less the second one, as an integer"
VAGUE = "Issue 12"
FLAGGED = Findings(Finding("flagged", ('it says "too" little', "# and more")), Finding("passed"))


def add(history, name, message=None, cases=("5, 3) == 2", "3, 9) == -6")):
    checks = " and ".join(f"{name}({case}" for case in cases)
    test = f"""t {name} 'python -BSc "from {name} import {name}; assert {checks}"'\n"""
    source = f"def {name}(a, b):\n    {name}_result = a - b\n    return {name}_result\n"
    history.commit(message or SAID.format(name), {f"{name}.py": source, f"tests/{name}.sh": test})


def mixed_history():
    history = History()
    add(history, "good")
    add(history, "weak", cases=["1, 2) == -1"])
    add(history, "vague", VAGUE)
    return history


@pytest.mark.slow
def test_flags_go_from_mining_to_bench_and_are_cleared_by_checking_again():
    history = mixed_history()
    mine = ("tasks", "mine", "--out", history.suite, "--test-command", JUNIT, "--no-gh")
    said = bakeoff(*mine, cwd=history.root).stdout
    assert f"(commit {history.git('rev-parse', 'HEAD')[:7]})" in said
    assert "Flagged, 2 tasks:" in said and "the tests accept" in said and "tasks check" in said
    day = history.git("log", "-1", "--format=%cs")
    facts = {"language": "python", "folder": ".", "patch_lines": 3, "patch_size": "small"}
    good, vague = project(history.task("add-good"))["metadata"], history.task("issue-12")
    assert {**facts, "date": day, "year": day[:4], "quality": "passed"}.items() < good.items()

    plan = ("bench", "suite", "--agent", "idle", "--dry-run", "--json")
    ran = bakeoff(*plan)
    assert "2 tasks flagged" in ran.stderr and len(ran.json["flagged_tasks"]) == 2
    ran = bakeoff(*plan, "--fair-only", "--limit", 1)
    assert [row["task"] for row in ran.rows] == [history.task("add-good").name]
    assert "leaves no task" in bakeoff("bench", vague, *plan[2:4], "--fair-only", expect=2).stderr

    check = ("tasks", "check", vague, "--repeat", 1)
    assert "unfair: " in bakeoff(*check).stdout
    assert "unfair: " in bakeoff(*check, "--fair-only", expect=1).stdout
    (vague / "instruction.md").write_text(SAID.format("vague"))
    with (vague / "instruction.md").open("a") as file:
        file.write("\n\nIts signature is `def vague(a, b)`.")
    assert "unfair: " not in bakeoff(*check).stdout
    assert project(vague)["metadata"]["quality"] == "passed"
    assert "fairness_reasons" not in project(vague)["metadata"]


@pytest.mark.slow
async def test_fair_only_counts_fair_tasks_and_a_later_run_never_deletes_one():
    history, heard = mixed_history(), Heard()
    fair_only = {"fair_only": True, "no_gh": True, "limit": 1}
    first = await history.mine(**fair_only)
    assert list(reasons(first).values()) == ["unfair", "weak", None]
    await history.mine(None, heard, **fair_only)
    assert "trying the tests" not in heard.text

    assert list(reasons(await history.mine(no_gh=True)).values()) == [None] * 3
    again = await history.mine(**fair_only)
    assert again.artifacts == first.artifacts and len(again.findings) == 3
    assert len(list(history.suite.glob("*/project.toml"))) == 3


@pytest.mark.slow
@pytest.mark.parametrize("means", ["issues", "model"])
async def test_an_unfair_commit_runs_no_test_until_its_instruction_is_improved(tmp_path, means):
    history = History()
    add(history, "vague", VAGUE)
    (history.root / "unfinished.py").write_text("")
    history.commit("Tweak", {"tests/unfinished.sh": "t unfinished false"})
    result = await history.mine(fair_only=True, no_gh=True)
    assert reasons(result) == {"Tweak": "unfair", VAGUE: "unfair"}  # not `fails_after`
    assert "passes both checks" in result.error.message

    text = SAID.format("vague")
    if means == "issues":
        write(tmp_path, {"issues.json": json.dumps({"number": 12, "body": text})})
        result = await history.mine(fair_only=True, issues=[tmp_path / "issues.json"])
    else:

        def script(request):
            is_review = "gives_fix_away" in request.text
            reply = '{"missing": [], "gives_fix_away": ""}' if is_review else text
            return Reply(reply, usage=Tokens(1, 1, cost=1.0))

        async with ScriptedServer(script) as server:
            options = {"models": ["scripted"], "base_url": server.url}
            for _ in range(2):
                result = await history.mine(options, fair_only=True, no_gh=True)
        assert result.commits[1].cost_usd == len(server.requests) > 0
        assert result.spent.cost_usd == 0
    assert reasons(result)[VAGUE] is None and result.exit_status == 0
    assert text in (history.task() / "instruction.md").read_text()


@pytest.mark.slow
async def test_a_suite_of_the_first_release_resumes_and_gets_findings(tmp_path):
    history = History()
    add(history, "vague", VAGUE)
    await history.mine(no_gh=True)
    task, journal = history.task(), history.suite / "mining.json"
    old = (task / "project.toml").read_text().partition("instruction_hash")[0] + "thin = true\n"
    names = "The tests use these new names and signatures:\n\nIn `vague.py`:\n\n- `def vague(a, b)`"
    write(task, {"project.toml": old, "instruction.md": f"{VAGUE}\n\n{names}\n"})
    data = json.loads(journal.read_text())
    for entry in data["commits"].values():
        del entry["judged_with"], entry["awaits_gh"]
    journal.write_text(json.dumps(data))

    assert (await history.mine()).findings[task.name].status == "unknown"
    bakeoff("tasks", "check", task, "--repeat", 1)
    assert project(task)["metadata"]["quality"] == "flagged"
    assert {"date", "language"} < project(task)["metadata"].keys()
    assert project(task)["project"]["version"] == 1

    write(task, {"project.toml": old})
    write(tmp_path, {"issues.json": json.dumps({"number": 12, "body": SAID.format("vague")})})
    result = await history.mine(fair_only=True, issues=[tmp_path / "issues.json"])
    assert result.findings[task.name].status == "passed"
    assert project(task)["project"]["version"] == 2
    assert {"date", "language"} < project(task)["metadata"].keys()


@pytest.mark.parametrize(
    "more",
    [
        "",
        "# the end",
        "[bench]\nrepeat = 2\n\n",
        "[metadata]  # mine\nlanguage = 'own'\n\n# next\n[checks]\nall = 'true'\n[extensions]\n",
    ],
)
def test_recorded_findings_keep_comments_and_the_tasks_identity(tmp_path, more):
    folder, store = make_task(tmp_path / "task", command=reporting()), Store(tmp_path / "store")
    file = folder / "project.toml"
    file.write_text(text := file.read_text() + "\n" + more)
    before = load_task(folder, store)
    for findings in (FLAGGED, Findings(), FLAGGED):
        record_findings(store, load_task(folder, store), findings, None)
        after = load_task(folder, store)
        assert (after.task, Findings.from_labels(after.labels)) == (before.task, findings)
    assert all(comment in file.read_text() for comment in re.findall("#.*", text))


@pytest.mark.parametrize(
    ("more", "said"),
    [("[metadata]\nquality = 'high'", "its own"), ("[metadata.a]\nb = 1", "change the task")],
)
def test_findings_that_would_change_the_task_are_not_recorded(tmp_path, more, said):
    folder, store = make_task(tmp_path / "task", command=reporting()), Store(tmp_path / "store")
    file = folder / "project.toml"
    file.write_text(text := file.read_text() + f"\n{more}\n")
    with pytest.raises(UsageError, match=said):
        record_findings(store, load_task(folder, store), FLAGGED, None)
    assert file.read_text() == text


@pytest.mark.slow
def test_a_task_that_was_not_mined_is_written_to_only_on_request(tmp_path):
    folder = make_task(tmp_path / "task", format="exit", command="grep -q + calc.py")
    text = (folder / "project.toml").read_text()
    (checked,) = bakeoff("tasks", "check", folder, "--repeat", 1, "--json").json["tasks"]
    assert checked["ok"] and (folder / "project.toml").read_text() == text
    bakeoff("tasks", "check", folder, "--repeat", 1, "--write")
    assert project(folder)["metadata"]["quality"] == checked["quality"]["status"] != "unknown"


@pytest.mark.slow
async def test_a_test_command_replaces_the_checks_that_run_tests():
    checks = {"unit": "sh run.sh", "lint": "true"}
    history = History({**START, "bakeoff.toml": settings({}, checks)})
    history.add("new")
    await history.mine(test_command="sh run.sh tests/new.sh")
    assert project(history.task())["checks"] == {"lint": "true", "tests": "sh run.sh tests/new.sh"}


@pytest.mark.slow
@pytest.mark.parametrize("edited", ["instruction.md", "verifier/tests/good.sh"])
async def test_findings_about_another_instruction_or_other_tests_are_unknown(edited):
    history = History()
    add(history, "good")
    await history.mine(no_gh=True)
    plan = ("bench", history.task(), "--agent", "idle", "--dry-run", "--fair-only")
    with (history.task() / edited).open("a") as file:
        file.write("\n# More.\n")
    said = " ".join(bakeoff(*plan, expect=2).stderr.split())
    assert "count as unknown; `bakeoff tasks check" in said
    assert "count as unknown" not in bakeoff("tasks", "check", history.task(), "--repeat", 1).stderr
    assert "count as unknown" not in bakeoff(*plan).stderr
