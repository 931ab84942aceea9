"""What a summary makes of records: rates, pairs, line-ups, advice and warnings."""

import json
import random
from dataclasses import replace
from itertools import combinations

import pytest
from support.results import agent, drawn, results

from bakeoff.config import load_settings
from bakeoff.config.catalog import select_agents
from bakeoff.core.agent import AgentSpec, Limits
from bakeoff.core.records import RunRecord
from bakeoff.report import summarise
from bakeoff.report.chart import cost_chart
from bakeoff.report.figures import percent
from bakeoff.report.tables import leaderboard, pairs


def figures(records):
    return json.loads(json.dumps(summarise(records).to_json(), allow_nan=False))


def test_a_rate_is_averaged_over_tasks_and_not_trials():
    (found,) = figures(results("a", "111111111 0"))["agents"]
    assert (found["solve_rate"], found["stderr"], found["mean_score"]) == (0.5, 0.5, 0.7)
    assert found["pass_at"] == {"1": 0.5}


def test_errors_are_left_out_and_shown_by_owner_with_the_rate_they_would_give():
    (found,) = figures(results("a", "1 L M V I N P"))["agents"]
    assert (found["tasks"], found["trials"], found["errors"]) == (2, 7, 2)
    assert (found["solve_rate"], found["solve_rate_with_errors"]) == (0.5, 0.25)
    assert found["failures"] == {
        "candidate": 1,
        "model_error": 1,
        "verifier": 1,
        "infrastructure": 0,
    }


def test_a_solve_is_charged_with_the_failures_and_the_total_with_the_errors_too():
    (found,) = figures(results("a", "1 0 0 1 M", cost=0.5))["agents"]
    assert found["per_trial"] == {"cost_usd": 0.5, "tokens": 1000, "seconds": 30}
    assert found["per_solve"] == {"cost_usd": 1, "tokens": 2000, "seconds": 60}
    assert found["cost_usd"] == 2.5


def test_an_unknown_cost_is_neither_zero_nor_the_cheapest():
    records = results("a", "1 0", None) + results("b", "1 0", 2) + results("c", "1 0", 1)
    summary = summarise(records)
    assert [a["cost_usd"] for a in figures(records)["agents"]] == [2, 4, None]
    assert "c-none is cheapest per solve of those with a known cost ($2.00)" in summary.advice[0]
    assert summary.title.endswith("at least $6.00 spent")
    assert cost_chart(summary.agents).missing == ["a-none"]


def test_an_agent_with_no_scored_trial_has_no_rate():
    (found,) = figures(results("a", "M M"))["agents"]
    assert (found["solve_rate"], found["interval"], found["pass_at"]) == (None, None, {})


def test_a_pair_is_compared_on_shared_tasks_alone():
    records = results("a", "1 1 1 1 1 1 1 1 0 0") + results("b", "0 0 0 0 0 0 0 1 M M")
    (pair,) = figures(records)["pairs"]
    assert (pair["tasks"], pair["difference"], pair["test"]) == (8, 7 / 8, "exact McNemar")
    assert pair["p_value"] == pair["p_adjusted"] == pytest.approx(2 / 2**7)
    assert summarise(records).advice[0] == "Use a-none: it is better than b-none."


def test_the_agent_that_is_lower_on_the_leaderboard_can_win_its_pair():
    records = results("a", "0 " * 7 + "1 " * 60) + results("b", "1 " * 7 + "0")
    records = [r for r in records if (r.agent.name, r.task) != ("a", "t7")]
    (pair,) = summarise(records).pairs
    assert (pair.a, pair.better, pair.worse) == ("a-none", "b-none", "a-none")


def test_more_pairs_raise_the_adjusted_p_value_but_controls_do_not():
    two = results("a", "1 " * 6) + results("b", "0 " * 6)
    assert summarise(two + results("idle", "0 " * 6)).pairs[0].better == "a-none"
    assert not any(pair.better for pair in summarise(two + results("c", "1 0 " * 3)).pairs)


def test_one_task_with_repeats_is_compared_by_its_repeats():
    (pair,) = summarise(results("a", "11110") + results("b", "11000")).pairs
    assert pair.test == "Fisher's exact"
    assert "more repeats would settle" in pair.finding


def test_the_tasks_that_are_asked_for_would_settle_the_same_gap():
    a, b = "1 1 1 1 1 1 0 0 0 0 ", "0 0 0 1 1 1 1 0 0 0 "
    (pair,) = summarise(results("a", a) + results("b", b)).pairs
    assert (
        pair.finding
        == f"cannot tell yet; about {pair.more} more tasks would settle a gap this size"
    )
    times = 1 + pair.more // 10
    assert summarise(results("a", a * times) + results("b", b * times)).pairs[0].better
    assert not summarise(results("a", a * 3) + results("b", b * 3)).pairs[0].better


@pytest.mark.parametrize(
    ("entries", "finding"),
    [
        ([], "No trial has been scored yet."),
        ([("a", "M M")], "No trial has been scored, because all ended in an error."),
        ([("a", "P G")], "No trial has been scored yet."),
        ([("a", "N N")], "Nothing was scored. Give the tasks a verifier"),
        ([("idle", "0"), ("reference", "1")], "Only controls have been scored."),
        ([("a", "0 L"), ("b", "0 0")], "No agent solved a task."),
        ([("a", "1 0"), ("idle", "0 0")], "a-none solves 50% (95% interval 1-99%)."),
        ([("a", "1 M"), ("b", "M 1")], "No two agents were scored on the same task."),
        ([("a", "1 1", 3), ("b", "1 0", 1)], "No proven difference; b-none is cheapest per solve"),
        ([("a", "1 1", None), ("b", "1 0", None)], "No proven difference; a-none is fastest"),
        ([("a", "1 0"), ("b", "0 0", 0)], "No proven difference; only a-none solved any task."),
        (
            [("a", "1 " * 9, 2), ("b", "1 " * 9, 1), ("c", "0 " * 8 + "1", 0.001)],
            "No proven difference between b-none and a-none; b-none is cheapest",
        ),
    ],
)
def test_there_is_always_advice(entries, finding):
    assert (
        summarise([r for entry in entries for r in results(*entry)]).advice[0].startswith(finding)
    )


def test_advice_to_take_the_cheapest_says_who_leads():
    finding, lead, *_ = summarise(results("a", "1 1 1", 9) + results("b", "1 0 0", 1)).advice
    assert "b-none is cheapest" in finding
    assert lead.startswith("a-none leads b-none so far, 100% against 33%")


def test_any_mix_of_endings_gives_a_summary():
    chance = random.Random(0)
    for _ in range(300):
        tasks, records = chance.randint(1, 4), []
        for name in chance.sample(["a", "b", "c", "idle", "reference"], chance.randint(1, 4)):
            words = ("".join(chance.choices("1110LMVNIPG", k=chance.randint(1, 3))) for _ in "1234")
            records += results(name, " ".join(list(words)[:tasks]), chance.choice([None, 0, 1]))
        found = figures(records)
        assert found["advice"]
        for each in found["agents"]:
            if each["interval"]:
                assert 0 <= each["interval"][0] <= each["solve_rate"] <= each["interval"][1] <= 1
        assert all(0 <= pair["p_value"] <= pair["p_adjusted"] <= 1 for pair in found["pairs"])


def test_the_best_line_up_need_not_hold_the_best_agent():
    records = results("wide", "1 1 0 1 1 0", 5) + results("reference", "1 " * 6)
    records += results("left", "1 1 1 0 0 0", 1) + results("right", "0 0 0 1 1 1", 2)
    one, two, _ = figures(records)["lineups"]
    assert (one["agents"], one["cost_usd"]) == (["wide-none"], 5)
    assert (two["agents"], two["coverage"], two["cost_usd"]) == (["left-none", "right-none"], 1, 3)
    assert any("upper bound" in line for line in summarise(records).advice)


def test_line_ups_equal_a_search_of_every_set():
    texts = [drawn(0.2, 40, 1, seed) for seed in range(9)]
    solves = [{n for n, word in enumerate(text.split()) if word == "1"} for text in texts]
    records = [r for n, text in enumerate(texts) for r in results(f"a{n}", text)]
    best = [max(len(set().union(*c)) for c in combinations(solves, n)) / 40 for n in (1, 2, 3, 4)]
    assert [lineup.coverage for lineup in summarise(records).lineups] == best


def test_repeats_do_not_inflate_a_line_up():
    one, two = summarise(results("a", "10 10") + results("b", "10 10")).lineups
    assert (one.coverage, two.coverage) == (0.5, 0.75)


def test_an_agent_that_was_cut_short_does_not_shrink_the_line_ups():
    records = results("a", "1 1 0 0") + results("b", "0 0 1 1") + results("c", "1 M M M")
    assert [(x.coverage, x.tasks) for x in summarise(records).lineups] == [(0.5, 4), (1, 4)]


def test_an_agent_that_adds_next_to_nothing_is_not_advised():
    records = results("a", "1 " * 99 + "0") + results("b", "0 " * 99 + "1")
    assert summarise(records).profile is None


def test_the_pasted_profile_selects_the_agents_that_were_measured(tmp_path):
    specs = [
        agent("openai/gpt-5"),
        agent("openai/gpt-5", reasoning="high"),
        AgentSpec("claude:opus", "claude", "opus"),
        AgentSpec("mine", "command", command='run "é🙂\\"', reasoning="low"),
    ]
    tasks = ("1 0 0 0", "0 1 0 0", "0 0 1 0", "0 0 0 1")
    records = [r for spec, text in zip(specs, tasks, strict=True) for r in results(spec, text)]
    (tmp_path / "bakeoff.toml").write_text(summarise(records).profile)
    chosen = select_agents(load_settings(tmp_path, here=True), profile="lineup")

    def essence(agents):
        return {(spec.kind, spec.model, spec.reasoning, spec.command) for spec in agents}

    assert essence(chosen) == essence(specs)


@pytest.mark.parametrize(
    ("other", "warning"),
    [
        (results("b", "1 0", sandbox="landlock"), "different sandboxes: bubblewrap and landlock"),
        (results("b", "1 0", sandbox="none"), "no sandbox"),
        (results("b", "1 0", limits=Limits(steps=5)), "different limits: steps"),
        (results("b", "1 0", external_service=True), "external service"),
        (results("b", "1 0", task_version="2"), "Each version of t0 and t1"),
        (results("b", "1 M"), "not scored on the same tasks"),
        (results("idle", "0 1"), "idle changes nothing, yet solves t1"),
        (results("reference", "0 1"), "reference fails t0"),
        (
            [replace(r, agent_version=r.task) for r in results("b", "1 0")],
            "b-none ran in different versions",
        ),
    ],
)
def test_what_makes_a_comparison_unfair_is_warned_of(other, warning):
    assert warning in " ".join(summarise(results("a", "1 0") + other).warnings)


def test_tasks_with_limits_of_their_own_are_not_warned_of():
    records = results("a", "1 0") + results("b", "0 1")
    assert not summarise([replace(r, limits=Limits(int(r.task[1:]))) for r in records]).warnings


def test_scripted_and_unfinished_runs_say_so():
    run = RunRecord("1", "bench", 0, "aborted", details={"scripted": True})
    scripted, unfinished = summarise(results("a", "1 I P"), [run]).notices
    assert "scripted" in scripted
    assert unfinished.startswith("Unfinished: 1 of 3 trials ended")


def test_a_rate_is_never_rounded_to_0_or_100_percent():
    assert [percent(r) for r in (0, 1e-4, 0.5, 0.9999, 1)] == ["0%", "<1%", "50%", ">99%", "100%"]


def test_the_notes_describe_the_line_and_the_test_that_are_shown():
    summary = summarise(results("best", "11 11 11", 1) + results("dear", "00 00 00", 5))
    assert not cost_chart(summary.agents).has_line
    assert summary.pairs[0].p_value == 0.25
    assert "sign test" in pairs(summary, 9).note
    summary = summarise(results("best", "1 1", 5) + results("cheap", "1 0", 1))
    assert cost_chart(summary.agents).has_line
    assert "sign test" not in pairs(summary, 9).note


def test_the_frontier_leaves_out_an_agent_that_costs_more_for_no_more():
    records = results("best", "1 1", 9) + results("dear", "1 0", 5) + results("cheap", "1 0", 0.01)
    drawing = cost_chart(summarise(records + results("reference", "1 1", 0)).agents)
    assert [point.agent.key for point in drawing.frontier] == ["cheap-none", "best-none"]
    assert [label for _, label in drawing.ticks] == ["$0.01", "$0.1", "$1", "$10"]
    assert all(0 <= point.x <= 1 for point in drawing.points)


def test_the_chart_plots_time_when_no_agent_has_a_cost():
    drawing = cost_chart(summarise(results("a", "1", None) + results("b", "0", None)).agents)
    assert drawing.title == "Time against solve rate"
    assert [label for _, label in drawing.ticks] == ["0s", "10s", "20s", "30s", "40s"]


@pytest.mark.parametrize(("image", "warned"), [("sha256:a", False), ("sha256:b", True)])
def test_trials_of_a_task_on_different_images_are_warned_of(image, warned):
    records = [*results("a", "1 0", image="sha256:a"), *results("b", "1 0", image=image)]
    assert ("Trials of t0 and t1 ran on different images." in summarise(records).warnings) == warned


@pytest.mark.parametrize("other", ["1 " + "M " * 5, "M " * 6, "0 1"])
def test_an_agent_that_is_too_little_measured_changes_nothing_for_the_others(other):
    records = results("a", "1 " * 6) + results("b", "0 " * 6) + results("idle", "0 " * 6)
    before, after = summarise(records), summarise(records + results("c", other, cost=0.001))
    assert [pair for pair in after.pairs if not pair.too_little_measured] == before.pairs
    assert after.advice[0] == "Use a-none: it is better than b-none."
    assert after.lineups == before.lineups
    assert [point.agent.key for point in cost_chart(after.agents).points] == ["a-none", "b-none"]


@pytest.mark.parametrize(
    ("full", "other", "ranked"),
    [
        ("10" * 15, "1" + "M" * 29, False),
        ("1010 1010", "1 1", True),
        ("1 0 1 0", "1 1 M M", True),
        ("1 0 1 0 1", "1 1", False),
    ],
)
def test_an_agent_needs_half_the_tasks_and_not_mostly_errors_to_be_ranked(full, other, ranked):
    agents = figures(results("a", full) + results("b", other))["agents"]
    assert {each["key"]: each["ranked"] for each in agents} == {"a-none": True, "b-none": ranked}


def test_the_repeats_that_are_asked_for_would_settle_one_task():
    (pair,) = summarise(results("a", "1") + results("b", "0")).pairs
    assert pair.finding.endswith("5 more repeats would settle a gap this size, for this task only")
    assert summarise(results("a", "1" * 6) + results("b", "0" * 6)).pairs[0].better == "a-none"


def test_the_leaderboard_says_that_controls_are_last():
    summary = summarise(results("a", "0") + results("reference", "1"))
    assert summary.agents[-1].control and "Controls are listed last" in leaderboard(summary).note
