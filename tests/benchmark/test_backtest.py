"""`bakeoff backtest`, on real benchmarks of command agents."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.bench import DOLLAR, ROOT, make_task
from support.command import bakeoff
from support.files import write
from support.races import judge_preferring
from support.tasks import table

import bakeoff as api
from bakeoff.scripted import ScriptedServer, steps

pytestmark = pytest.mark.slow

CHECKS = "[checks]\ntests = 'grep -q ^hello greeting.txt'\n"
# Each agent is right on one task. On t2 the checks pass both, and only b satisfies the verifier.
AGENTS = {
    "a": "case $BAKEOFF_TASK_ID in t0) echo hello;; t2) echo hello you;; *) echo no;; esac",
    "b": "case $BAKEOFF_TASK_ID in t0) echo no;; *) echo hello;; esac",
}


def benchmark(*more, checks=CHECKS, agents=AGENTS, tasks=3, **helpers):
    commands = {name: f"({command}) > greeting.txt" for name, command in agents.items()} | helpers
    tables = (table(f"agents.{name}", {"command": each}) for name, each in commands.items())
    write(Path.cwd(), {"bakeoff.toml": "".join(tables)})
    for number in range(tasks):
        make_task(f"t{number}", more=checks)
    return bakeoff("bench", "tasks", "--agent", ",".join(agents), "--json", *more)


def backtest(*more, expect=0):
    return bakeoff("backtest", "--json", *more, expect=expect)


def winners(ran):
    return [pick["winner"] for pick in ran.json["backtest"]["picks"]]


def test_it_scores_the_picks_and_a_second_run_runs_nothing():
    benchmark()
    first = backtest("--agent", "a,b")
    found = first.json["backtest"]
    assert winners(first) == ["a-none", "b-none", "a-none"]
    rates = [found[name] for name in ("random", "selected", "best_single", "oracle", "recovered")]
    assert rates == pytest.approx([1 / 2, 2 / 3, 2 / 3, 1, 1 / 3])
    assert (found["tasks"], found["cost_usd"]) == (3, None)
    assert found["interval"][0] < 0 < found["recovered"] < found["interval"][1]

    bakeoff("prune", "--all")
    again = backtest("--agent", "b,a", "--strategy", "cascade")
    assert "0 races to pick, 3 done earlier" in again.stderr
    assert winners(again) == ["a-none", "b-none", "b-none"]
    assert api.backtest(agents="b,a", strategy="cascade").extra["backtest"]["selected"] == 1
    assert "Selected by cascade" in bakeoff("backtest").stdout


def test_flipping_every_verdict_changes_no_pick():
    benchmark(judge=judge_preferring("hello.you"))
    before = backtest("--verify-agent", "judge").json["backtest"]
    flipped = {"passed": ("failed", 0), "failed": ("passed", 100)}
    with closing(sqlite3.connect(ROOT / "ledger.db")) as ledger, ledger:
        for trial, text in ledger.execute("SELECT id, record FROM trials").fetchall():
            record = json.loads(text)
            if ending := flipped.get(record["verdict"]["status"]):
                record["verdict"]["status"], record["verdict"]["score"] = ending
                update = "UPDATE trials SET record = ? WHERE id = ?"
                ledger.execute(update, (json.dumps(record), trial))
                (ROOT / record["dir"] / "verifier.json").write_text(json.dumps(record["verdict"]))
    shutil.rmtree(ROOT / "backtest")
    ran = backtest("--verify-agent", "judge")
    after = ran.json["backtest"]
    assert "3 races to pick" in ran.stderr
    for old, new in zip(before["picks"], after["picks"], strict=True):
        assert (new["winner"], new["reason"]) == (old["winner"], old["reason"])
        assert new["solved"] is not old["solved"]


def test_checks_writers_and_judges_cannot_read_the_answers():
    places = f"{Path.cwd()}/tasks/t0/solution/greeting.txt {Path.cwd() / ROOT}/metrics.csv"
    look = f"for file in {places}; do test ! -s $file || exit 1; done"
    benchmark(checks=f"[checks]\nblind = '{look}'\n", tasks=1, helper=f"{look}; echo blind")
    with Path("bakeoff.toml").open("a") as settings:
        settings.write(table("sandbox", {"allow_read": [str(Path.cwd())]}))
    ran = backtest("--test-writer", "helper", "--verify-agent", "helper", "--trust")
    assert winners(ran) != [None]
    assert [row["exit_status"] for row in ran.rows] == ["Submitted"] * 2


def test_checks_can_be_added_later_and_a_stale_backtest_is_not_used():
    benchmark(checks="", tasks=2)
    error = backtest(expect=2).json["error"]
    assert "2 tasks have no [checks]" in error["message"]
    assert "leave its version" in error["hint"]

    make_task("t0", more=CHECKS)
    assert backtest().json["backtest"]["left_out"] == {"t1@1": "no [checks]"}
    make_task("t1", more=CHECKS)
    report = bakeoff("report", "--json").json
    assert report["backtest"] is None
    assert "the [checks] of t1@1 have changed" in report["warnings"][-1]

    advice = backtest().json["advice"]
    assert bakeoff("report", "--json").json["advice"] == advice
    assert advice[0].replace("-none", "") in bakeoff("report", "--format", "markdown").stdout
    assert advice[0].replace("-none", "") in (ROOT / "report.html").read_text()

    assert "4 trials to run, 4 done earlier" in benchmark("--repeat", "2", tasks=2).stderr
    assert "trials have changed" in bakeoff("report", "--json").json["warnings"][-1]
    ran = backtest()
    assert "2 races to pick, 2 done earlier" in ran.stderr
    assert (ran.json["backtest"]["tasks"], ran.json["backtest"]["races"]) == (2, 4)


def test_a_writers_tests_decide_and_stay_out_of_the_benchmark():
    checks = "[checks]\ntests = 'for t in tests/*.sh; do test ! -e $t || sh $t || exit 1; done'\n"
    writer = "mkdir tests; echo 'grep -qx hello greeting.txt' > tests/test_greeting.sh"
    benchmark(checks=checks, writer=writer)
    assert backtest().json["backtest"]["selected"] < 1
    assert backtest("--test-writer", "writer").json["backtest"]["selected"] == 1
    assert len(bakeoff("report", "--json").rows) == 6
    bakeoff("prune", "--all")
    shutil.rmtree(ROOT / "backtest")
    ran = backtest("--test-writer", "writer")
    assert ran.json["backtest"]["selected"] == 1
    assert "0 trials to run, 3 done earlier" in ran.stderr


def test_the_budget_stops_it_and_the_same_command_resumes():
    benchmark()
    with Path("bakeoff.toml").open("a") as settings:
        settings.write(table("agents.writer", {"model": "m"}))
    with ScriptedServer(steps("true", usage=DOLLAR)) as server:
        flags = ("--test-writer", "writer", "--base-url", server.url, "--max-parallel", "1")
        stopped = backtest(*flags, "--budget", "2.5", expect=1).json
        assert stopped["backtest"]["tasks"] == 1
        assert "budget" in stopped["error"]["message"]
        resumed = backtest(*flags).json
    assert resumed["backtest"]["tasks"] == 3
    assert stopped["spend"]["run_usd"] + resumed["spend"]["run_usd"] == 6
    assert backtest(*flags).json["spend"]["run_usd"] == 0


def test_a_broken_check_or_a_race_without_a_winner_spoils_no_other_task():
    benchmark()
    make_task("t0", more="[checks]\ntests = 'no-such-program'\n")
    make_task("t1", more="[checks]\ntests = 'grep -q nothing greeting.txt'\n")
    ran = backtest(expect=1)
    assert "project.toml" in ran.json["error"]["hint"]
    assert list(ran.json["backtest"]["left_out"]) == ["t0@1"]
    assert (winners(ran), ran.json["backtest"]["no_winner"]) == ([None, "a-none"], 1)


def test_bad_input_gets_a_remedy():
    assert "holds no benchmark" in backtest(expect=2).json["error"]["message"]
    benchmark(tasks=1)
    assert 'agent "c"' in backtest("--agent", "a,c", expect=2).json["error"]["message"]
    assert "two agents" in backtest("--agent", "a,a", expect=2).json["error"]["message"]
    (ROOT / "task-folders.json").unlink()  # as in a root that the first release made
    assert "`bakeoff bench` command again" in backtest(expect=2).json["error"]["hint"]
    assert "0 trials to run" in benchmark(tasks=1).stderr
    assert winners(backtest()) == ["a-none"]
