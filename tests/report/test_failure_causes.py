"""Why agents fail, as a report says it."""

import csv
from dataclasses import replace
from pathlib import Path

import pytest
from support.command import bakeoff
from support.results import results
from support.tasks import TESTS, command_agents, make_task

from bakeoff.core.agent import Limits
from bakeoff.core.outcomes import ExitStatus, FailureCause, Limit
from bakeoff.report import summarise
from bakeoff.report.variants import StoredTrials


def failing(who, tasks, digest):
    cause = {"cause": FailureCause.TARGETS_FAILING, "failed_checks_digest": digest}
    return [replace(r, verdict=replace(r.verdict, **cause)) for r in results(who, tasks)]


@pytest.mark.slow
def test_every_form_splits_real_failures_by_cause(tmp_path):
    files = {"verifier/test_calc.py": TESTS}
    make_task(tmp_path / "t", files, command="python3 -m unittest", format="junit")
    commands = {
        "no_change": "true",
        "did_not_submit": "sleep 60",
        "did_not_build": "echo 'def (' > calc.py",
        "broke_passing_tests": "echo 'add = lambda a, b: 5' > calc.py",
        "target_tests_failing": "echo >> calc.py",
    }
    flags = command_agents(tmp_path, commands)
    ran = bakeoff("bench", "t", *flags, "--wall", "3", "--json")
    with open(".bakeoff/bench/metrics.csv") as file:
        assert {line[3]: line[-1] for line in csv.reader(file)} == {
            "agent": "failure_cause",
            **{name: name for name in commands},
        }
    rows = {row["failure_cause"]: row for row in ran.rows}
    assert [row["agent"] for row in rows.values()] == list(rows)
    assert "Failure   did not build" in bakeoff("show", rows["did_not_build"]["id"]).stdout
    agents = ran.json["agents"]
    assert len(agents) == 5
    for agent in agents:
        name = agent["key"].removesuffix("-none")
        assert {cause: n for cause, n in agent["failure_causes"].items() if n} == {name: 1}
        assert agent["not_submitted_by"] == ({"time": 1} if name == "did_not_submit" else {})
    assert "did_not_build 0 0 1 0 0 0" in " ".join(bakeoff("report").stdout.split())
    assert "build | 0 | 0 | 1 | 0 | 0 | 0 |" in bakeoff("report", "--format", "markdown").stdout
    assert "Why trials failed" in Path(".bakeoff/bench/report.html").read_text()


@pytest.mark.parametrize(
    ("fields", "stopped_by"),
    [
        ({"limit": Limit.MEMORY, "limits": Limits(steps=3)}, "memory"),
        ({"limits": Limits(steps=3)}, "steps"),
        ({"limits": Limits(steps=0, max_cost_usd=0.1)}, "cost"),
        ({"message": "the agent used all 3 steps"}, "other"),
        ({"exit_status": ExitStatus.CONTEXT_EXCEEDED}, "context"),
    ],
)
def test_a_trial_that_did_not_submit_is_counted_by_its_limit(fields, stopped_by):
    (agent,) = summarise(results("a", "L", **fields)).to_json()["agents"]
    assert agent["not_submitted_by"] == {stopped_by: 1}


def test_only_an_unsolved_trial_has_a_cause_in_its_row():
    causes = [record.row()["failure_cause"] for record in results("a", "0L 1MVNIP")]
    assert causes == ["other", "did_not_submit", *[None] * 6]


def test_the_causes_add_up_to_the_candidates_failures():
    (agent,) = summarise(results("a", "10L MVN IP0")).to_json()["agents"]
    assert sum(agent["failure_causes"].values()) == agent["failures"]["candidate"] == 3
    assert agent["failure_causes"]["other"] == 2


@pytest.mark.parametrize(
    ("records", "same_way"),
    [
        (failing("a", "00", "x") + failing("b", "0M", "x") + results("reference", "1"), [True]),
        (failing("a", "0", "x") + failing("b", "0", "y"), [False]),
        (failing("a", "0", "x") + results("b", "L"), [False]),
        (failing("a", "00", "x") + failing("idle", "0", "x"), [None]),
        (results("a", "0") + results("b", "0"), [None]),
        (failing("a", "0", "x") + failing("b", "01", "x"), []),
        (results("a", "M") + results("b", "V"), []),
    ],
)
def test_a_task_is_flagged_only_if_several_agents_are_known_to_fail_it_alike(records, same_way):
    found = summarise(records).to_json()
    assert [task["same_way"] for task in found["unsolved_tasks"]] == same_way
    assert ("Every agent fails t0 in the same way." in found["warnings"]) == any(same_way)


@pytest.mark.parametrize(("solver", "is_flagged"), [("c", False), ("reference", True)])
def test_a_task_that_another_agent_in_the_root_solved_is_not_flagged(solver, is_flagged):
    records = failing("a", "0", "x") + failing("b", "0", "x")
    summary = summarise(records, stored=StoredTrials(records + results(solver, "1")))
    assert ("Every agent fails t0 in the same way." in summary.warnings) == is_flagged
