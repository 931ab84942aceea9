"""Comparing two roots' records: the verdicts, what is left out, and the gates."""

import re
from dataclasses import replace

import pytest
from support.results import agent, results

from bakeoff.benchmark.gates import regression_error, solve_rate_error
from bakeoff.core.variant import McpServer, Variant
from bakeoff.report.agent_changes import changed_settings
from bakeoff.report.change_tables import comparison_tables
from bakeoff.report.comparison import compare_roots
from bakeoff.report.formats import markdown_sections


def only(base, new):
    (change,) = compare_roots(base, new).to_json()["comparisons"]
    return change


def test_the_difference_is_new_minus_base_and_names_the_tasks_that_flipped():
    good, bad = results("a", "1 " * 10 + "0 1"), results("a", "0 " * 10 + "1 1")
    found = only(good, bad)
    assert (found["agent"], found["verdict"], found["difference"]) == ("a-none", "worse", -0.75)
    assert found["p_value"] == pytest.approx(2 * 12 / 2**11)
    assert found["newly_failing"] == [f"t{number}" for number in range(10)]
    assert found["newly_solved"] == ["t10"]
    assert only(bad, good)["verdict"] == "better"
    assert regression_error(compare_roots(good, bad)).message == "a-none got worse"
    assert not regression_error(compare_roots(bad, good))


def test_each_further_agent_needs_more_evidence():
    def root(first):
        return results("a", first) + results("b", "1 " * 6)

    found = compare_roots(root("1 " * 6), root("0 " * 6))
    assert [change.pair.p_adjusted for change in found.changes] == pytest.approx([2 / 32, 1])
    assert not regression_error(found)
    assert (
        "a-none has too few tasks (6) to show a regression: it takes at least 7 when 2 agents are "
        "compared. Add tasks, or compare fewer agents: with --agent a-none it takes 6."
    ) in found.warnings


@pytest.mark.parametrize(("agents", "needed"), [(1, 6), (2, 7), (3, 7), (4, 8), (6, 8), (12, 9)])
def test_the_number_of_tasks_in_the_warning_is_the_least_that_shows_a_regression(agents, needed):
    def root(word, tasks):
        others = [r for n in range(1, agents) for r in results(f"b{n}", "1 " * tasks)]
        return results("a", word * tasks) + others

    short, enough = (compare_roots(root("1 ", n), root("0 ", n)) for n in (needed - 1, needed))
    assert not short.regressions and f"it takes at least {needed}" in short.warnings[0]
    assert ("--agent" in short.warnings[0]) == (agents > 1)
    assert enough.regressions and not enough.warnings


GUIDE = Variant(files=("AGENTS.md",), contents="1", env=(("TOKEN", "old"),))


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        ({"model": "b"}, "different models (a, b)"),
        ({"command": "x", "extra_args": ("-v",)}, "different commands; different arguments"),
        ({"variant": replace(GUIDE, contents="2")}, "different contents of AGENTS.md"),
        ({"variant": replace(GUIDE, prompt="Test.")}, "different prompts"),
        ({"variant": replace(GUIDE, skills=("s",), contents="2")}, "skill s in only some trials"),
        (
            {"variant": replace(GUIDE, env=(("TOKEN", "new"),))},
            "different settings for the variable TOKEN",
        ),
        (
            {"variant": replace(GUIDE, mcp_servers=(McpServer("db", "serve"),))},
            "MCP server db in only some trials",
        ),
    ],
)
def test_the_warning_names_what_changed_in_the_agent(edit, named):
    spec = agent("a", variant=GUIDE)
    base = results(spec, "1 " * 6, inputs={"agent": "old"})
    new = results(replace(spec, **edit), "1 " * 6, inputs={"agent": "new"})
    assert compare_roots(base, new).warnings == [f"a-none ran with {named}."]


def test_an_edit_to_one_of_several_files_is_not_blamed_on_all():
    specs = [agent("a", variant=replace(GUIDE, skills=("s",), contents=each)) for each in "12"]
    assert list(changed_settings(specs)) == [
        "different contents of at least one of AGENTS.md, skill s"
    ]


def test_every_flipped_task_is_listed_or_pointed_to():
    found = compare_roots(results("a", "1 " * 300), results("a", "0 " * 300))
    markdown = markdown_sections("", [], comparison_tables(found))[-1]
    assert re.findall(r"\bt\d+", markdown) == sorted(f"t{number}" for number in range(300))
    ((*_, cut),) = comparison_tables(found, limit=10)[-1].rows
    assert cut.endswith("t106 and 290 more (--format markdown or --json lists all)")


def test_one_lucky_trial_for_each_task_is_no_proof_against_five():
    base, new = results("a", "1 " * 20), results("a", "11110 " * 10 + "11111 " * 10)
    assert only(base, new)["verdict"] == "unclear"


@pytest.mark.parametrize("part", ["prompt", "workspace", "environment", "verifier"])
def test_a_task_whose_contents_changed_is_not_paired(part):
    base, new = (results("a", tasks, inputs={part: "same"}) for tasks in ("1 1 1", "0 1 1"))
    new[0] = replace(new[0], inputs={part: "edited"})
    found = compare_roots(base, new)
    assert (found.changed_tasks, found.changes[0].pair.tasks) == (["t0"], 2)
    assert found.changes[0].newly_failing == []
    assert "Left out, because the task changed between the roots: t0." in found.warnings


def test_a_new_version_of_a_task_is_not_paired_but_a_changed_agent_is():
    base = results("a", "1 1 1", inputs={"agent": "old"})
    new = results("a", "0 1 1", inputs={"agent": "new"})
    new[0] = replace(new[0], task_version="2")
    found = compare_roots(base, new)
    assert (found.changed_tasks, found.changes[0].pair.tasks) == (["t0"], 2)
    assert any("different kinds, models" in warning for warning in found.warnings)


@pytest.mark.parametrize("tasks", ["M M M M", "1 M V I", "N N N N"])
def test_an_agent_that_was_hardly_scored_fails_the_gate_beside_one_that_was(tasks):
    other = results("b", "1 1 1 1")
    found = compare_roots(results("a", "1 1 1 1") + other, results("a", tasks) + other)
    assert regression_error(found).message == "too little to compare for a-none"


def test_one_error_or_a_retired_agent_is_named_and_passes_the_gate():
    found = compare_roots(results("a", "1 1 1") + results("b", "1"), results("a", "1 1 M"))
    assert not regression_error(found)
    assert found.omissions == [
        "Only the base root has results of b-none.",
        "a-none has no score for 1 of 3 trials in the new root (1 ended in an error).",
    ]


def test_cost_and_time_are_paired_on_the_tasks_where_they_are_known():
    base, new = results("a", "11 " * 8), results("a", "1 " * 8, cost=0.25, seconds=20.0)
    new[0] = results("a", "1", cost=None, seconds=20.0)[0]
    found = only(base, new)
    cost, time = found["cost_usd"], found["seconds"]
    assert (cost["tasks"], cost["verdict"]) == (7, "higher")
    assert (cost["base"], cost["new"], cost["difference"]) == pytest.approx((0.1, 0.25, 0.15))
    assert (time["tasks"], time["difference"], time["verdict"]) == (8, -10, "lower")
    assert only(base, results("a", "1 " * 8, cost=None))["cost_usd"] is None
    assert only(base, results("a", "111 " * 8))["cost_usd"]["verdict"] == "unclear"


@pytest.mark.parametrize(
    ("tasks", "finding"),
    [
        (1, "cannot tell yet; the gap may be up to 98 points"),
        (5, "cannot tell yet; the gap may be up to 53 points"),
        (20, "no difference larger than 17 points"),
        (100, "no difference larger than 4 points"),
    ],
)
@pytest.mark.parametrize("word", ["1 ", "00000 "])
def test_tasks_that_all_agree_prove_only_as_much_as_their_number(tasks, finding, word):
    found = only(results("a", word * tasks), results("a", word * tasks))
    assert found["finding"] == finding
    assert (1 - found["bound"]) ** tasks == pytest.approx(0.025)


def test_the_least_solve_rate_holds_for_each_agent_but_idle():
    records = results("a", "1111111000 " * 3) + results("b", "1 1 1") + results("idle", "0 0 0")
    assert not solve_rate_error(records, 0.7)
    assert solve_rate_error(records, 0.71).message == "below --fail-under 0.71: a-none solves 0.7"
    assert solve_rate_error(results("idle", "0"), 0.5)
    assert "no solve rate to check for c-none" in str(solve_rate_error(results("c", "N"), 0))
    assert solve_rate_error([], 0)


@pytest.mark.parametrize(
    ("cost", "change", "finding"),
    [(0.998, "-0.2%", "lower"), (1.0001, "<0.1%", "higher"), (1, "0%", "unclear")],
)
def test_a_small_change_in_cost_is_not_shown_as_zero(cost, change, finding):
    found = compare_roots(results("a", "1 " * 10, cost=1), results("a", "1 " * 10, cost=cost))
    row = comparison_tables(found)[1].rows[0]
    assert (row[1], row[4], row[7]) == ("cost", change, finding)
