import csv
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.bench import DOLLAR, GREET, ROOT, column, make_task, make_tasks, model, solves
from support.command import bakeoff, finish, start, wait_until
from support.files import contents, write

from bakeoff.core.records import ROW_FIELDS
from bakeoff.scripted import ScriptedServer, steps

CONTROLS = ["bench", "tasks", "--agent", "reference,idle", "--json"]


def test_one_command_scores_prices_and_reports_and_a_second_does_nothing():
    make_task()
    with ScriptedServer(solves) as server:
        ran = bakeoff(*model(server, "gpt-5"), "--reasoning", "high")
    (row,) = ran.rows
    assert list(row) == list(ROW_FIELDS)
    assert (row["status"], row["exit_status"], row["solved"]) == ("completed", "Submitted", True)
    assert row["prompt_tokens"] == sum(tokens.prompt for tokens in server.sent)
    assert row["cost_usd"] > 0 and row["cost_source"] == "catalog"
    assert row["dir"] == str(ROOT.absolute() / "greet@1/gpt-5-high/run-01")
    assert {path.name for path in Path(row["dir"]).iterdir()} >= {
        *("task.md", "project.json", "events.jsonl", "trajectory.json"),
        *("diff.patch", "generation.json", "verifier.json", "result.json"),
    }
    assert all(Path(artifact["path"]).is_file() for artifact in ran.json["artifacts"])
    (line,) = csv.DictReader((ROOT / "metrics.csv").open())
    assert line["dir"] == "greet@1/gpt-5-high/run-01"
    assert bakeoff(*model(server, "gpt-5"), "--reasoning", "high").rows == ran.rows


def test_a_copied_root_resumes_with_only_the_new_repeats():
    make_task()
    first = bakeoff(*CONTROLS).rows
    shutil.copytree(ROOT, "copy")
    ran = bakeoff(*CONTROLS, "--bench-root", "copy", "--repeat", 2)
    assert column(ran.rows, "id")[:2] == column(first, "id")
    assert "2 trials to run, 2 done earlier" in ran.stderr


def test_the_report_is_kept_current_during_the_run(tmp_path):
    make_task()
    write(tmp_path, {"bakeoff.toml": "[agents.slow]\ncommand = 'sleep 600'\n"})
    process = start("bench", "tasks", "--agent", "reference,slow")
    metrics = ROOT / "metrics.csv"
    wait_until(lambda: metrics.exists() and "completed" in metrics.read_text())
    wait_until((ROOT / "report.html").exists)
    process.terminate()
    finish(process, expect=143)


def test_tasks_are_chosen_by_glob_and_then_limited():
    make_tasks(3), make_task("other")
    rows = bakeoff(*CONTROLS, "--task", "t*", "--limit", 2).rows
    assert column(rows, "task") == ["t0", "t0", "t1", "t1"]


@pytest.mark.slow
def test_flags_beat_the_task_file():
    make_task(more="[bench]\nagents = ['idle']\nrepeat = 2\nsteps = 1\noutput_root = 'out'\n")
    assert column(bakeoff("bench", "--project", "tasks", "--json").rows, "agent") == ["idle"] * 2
    assert Path("tasks/greet/out/report.html").exists()
    with ScriptedServer(solves) as server:
        assert column(bakeoff(*model(server), "--repeat", 1).rows, "steps") == [1]
        assert column(bakeoff(*model(server, "n"), "--steps", 5).rows, "solved") == [True] * 2


def test_a_task_given_in_place_is_run_and_left_unscored(tmp_path):
    write(tmp_path, {"project/a.txt": "a\n", "notes.md": "The word is hello.\n"})
    with ScriptedServer(steps('cp "$BAKEOFF_CONTEXT/notes.md" a.txt')) as server:
        flags = ["-p", "project", "-t", "Greet.", "--extra-context", "notes.md"]
        (row,) = bakeoff("bench", *flags, *model(server)[2:]).rows
    assert (row["verification_status"], row["solved"]) == ("not_configured", None)
    assert "notes.md" in server.requests[0].text
    assert "+The word is hello." in Path(row["dir"], "diff.patch").read_text()
    assert contents(tmp_path / "project") == {"a.txt": (False, b"a\n")}


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        ({"tasks/greet/instruction.md": "Say hello."}, "prompt changed"),
        ({"tasks/greet/workspace/new.txt": "x"}, "workspace changed"),
        ({"bakeoff.toml": "[agents.mine]\ncommand = 'false'\n"}, "agent mine"),
    ],
)
def test_an_edited_task_or_agent_is_refused_by_name(tmp_path, edit, named):
    make_task()
    write(tmp_path, {"bakeoff.toml": f"[agents.mine]\ncommand = '{GREET}'\n"})
    bakeoff("bench", "tasks", "--agent", "mine")
    before = contents(ROOT, skip=["ledger.db"])
    write(tmp_path, edit)
    assert named in bakeoff("bench", "tasks", "--agent", "mine", expect=2).stderr
    assert contents(ROOT, skip=["ledger.db"]) == before


@pytest.mark.slow
def test_a_changed_verifier_asks_for_a_regrade_which_calls_no_model():
    make_task()
    with ScriptedServer(solves) as server:
        bakeoff(*model(server), "--agent", "idle")
    make_task(check="grep -q nothing greeting.txt")
    assert "--regrade" in bakeoff(*model(server), expect=2).stderr
    rows = bakeoff(*model(server), "--regrade", "--repeat", 2).rows
    assert [(row["agent"], row["solved"]) for row in rows] == [("idle", True), ("m", False)]
    assert column(bakeoff(*model(server)).rows, "solved") == [False]


def test_a_regrade_keeps_the_earlier_verdict_on_the_same_candidate():
    make_task()
    first = bakeoff("bench", "tasks", "--agent", "idle", "--json").json["id"]
    make_task(check="grep -q nothing greeting.txt")
    second = bakeoff("bench", "tasks", "--agent", "idle", "--json", "--regrade").json["id"]
    query = "SELECT trial, candidate, verdict FROM verifications WHERE run = ?"
    with closing(sqlite3.connect(ROOT / "ledger.db")) as ledger:
        ledger.row_factory = sqlite3.Row
        (before,), (after,) = (ledger.execute(query, (run,)).fetchall() for run in (first, second))
    assert before["candidate"] and before[:2] == after[:2]
    assert [json.loads(row["verdict"])["score"] for row in (before, after)] == [0, 100]


def test_other_limits_are_recorded_and_warned_of():
    make_task()
    bakeoff(*CONTROLS)
    assert "different --steps" in bakeoff(*CONTROLS, "--repeat", 2, "--steps", 5).stderr


@pytest.mark.slow
def test_a_dry_run_estimates_the_cost_and_writes_nothing():
    make_tasks(3)
    with ScriptedServer(steps(GREET, usage=DOLLAR)) as server:
        assert bakeoff(*model(server), "--dry-run").json["plan"]["likely_cost_usd"] is None
        assert not ROOT.parent.exists()
        bakeoff(*model(server), "--limit", 1)
    plan = bakeoff(*model(server), "--dry-run").json["plan"]
    assert plan["agents"] == [{"key": "m-none", "done": 1, "missing": 2, "likely_cost_usd": 4}]
    said = bakeoff(*model(server)[:-1], "--dry-run").stdout
    assert "1 done, 2 missing" in said and "$4.00" in said and "3 tasks tried once" in said
    assert len(json.loads((ROOT / "benchmark.json").read_text())["runs"]) == 1


def test_astras_results_are_refused_and_left_alone(tmp_path):
    make_task()
    write(tmp_path, {"old/benchmark.json": "{}"})
    assert "Astra" in bakeoff(*CONTROLS, "--bench-root", "old", expect=2).stderr
    assert contents(tmp_path / "old") == {"benchmark.json": (False, b"{}")}


@pytest.mark.slow
def test_a_task_widens_the_sandbox_only_once_it_is_trusted():
    make_task(more="[environment]\nallow_hosts = ['example.org']\n")
    assert "--trust" in bakeoff(*CONTROLS, expect=2).stderr
    bakeoff(*CONTROLS, "--trust")
    bakeoff(*CONTROLS, "--repeat", 2)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("tasks", "no agent or model"),
        ("--agent idle", "no task was named"),
        ("absent --agent idle", "does not exist"),
        ("tasks --agent idel", 'did you mean "idle"'),
        ("tasks --agent idle --task gret", 'did you mean "greet"'),
        ("tasks --agent idle --repeat 0", "--repeat cannot be 0"),
        ("tasks --agent idle --repeat 1000001", "1,000,000"),
        ("tasks --agent idle --budget -1", "--budget cannot be"),
        ("tasks --agent idle --steps many", "--steps"),
        ("tasks --agent idle --sandbox bubblewarp", 'did you mean "bubblewrap"'),
        ("tasks --agnet idle", "--agent"),
        ("tasks --agent idle --regrade", "to regrade"),
        ("--resume last", "nothing to resume"),
        ("tasks --model openai/gpt-5", "OPENAI_API_KEY"),
    ],
)
def test_bad_input_gets_one_error_with_a_remedy_and_leaves_nothing(arguments, said):
    make_task()
    ran = bakeoff("bench", *arguments.split(), "--json", expect=2)
    assert said in ran.stderr and ran.stderr.count("error:") == 1 and "hint:" in ran.stderr
    assert (ran.json["command"], ran.json["status"], ran.rows) == ("bench", "errored", [])
    assert not ROOT.parent.exists()


def test_an_unreachable_endpoint_is_found_before_anything_starts():
    make_task()
    with ScriptedServer(solves) as server:
        pass
    assert str(server.port) in bakeoff(*model(server), expect=2).stderr
    assert not ROOT.parent.exists()
