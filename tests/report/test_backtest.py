"""A backtest's statistics and advice, on made-up picks."""

import random
import tomllib
from functools import partial

import pytest
from support import results as made_up

from bakeoff.report import stats, summarise, tables
from bakeoff.report.backtest.picks import (
    BacktestPicks,
    Pick,
    RacePicks,
    finished_races,
    lineups_to_pick,
)
from bakeoff.report.backtest.scores import Backtest

results = partial(made_up.results, candidate="0" * 64)


def perfect(trials):
    return next((trial for trial in trials if trial.outcome.solved), trials[0])


def backtest(records, picker=perfect, proves=False, agents=("a-none", "b-none")):
    """`picker` chooses among some trials. With `proves`, a right pick ends the race."""
    races = []
    for (task, repeat), trials in finished_races(records, agents).items():
        picks = []
        for lineup in lineups_to_pick(trials):
            winner = picker([trial for trial in trials if trial.agent.key in lineup])
            ends_race = proves and bool(winner.outcome.solved)
            picks.append(Pick(lineup, winner.agent.key, "", ends_race=ends_race))
        races.append(RacePicks(task, repeat, {}, tuple(picks)))
    return Backtest(BacktestPicks("1", agents, "all", tuple(races)), records)


def advised(records, *arguments, **keywords):
    summary = summarise(records, (), backtest(records, *arguments, **keywords))
    return summary.advice[0], tomllib.loads(summary.profile)["profiles"]["lineup"]["run"]


def test_each_strategy_pays_for_the_agents_that_it_would_have_run():
    records = results("a", "1 0", cost=1) + results("b", "1 1", cost=4, seconds=15.0)
    found = backtest(records, proves=True).to_json()["strategies"]
    assert {name: each["cost_usd"] for name, each in found.items()} == {
        "all": 5,
        "first": 4.5,
        "cascade": 3,
    }


def test_an_unknown_cost_is_not_zero():
    records = results("a", "1 1", cost=1) + results("b", "1 0", cost=None)
    found = backtest(records, proves=True).to_json()["strategies"]
    assert [each["cost_usd"] for each in found.values()] == [None, None, 1]


def test_errors_are_left_out_and_an_agent_that_gave_up_is_not():
    found = backtest(results("a", "1 M V L") + results("b", "0 1 1 1")).to_json()
    assert (found["tasks"], found["random"], found["selected"]) == (2, 0.5, 1)
    assert sorted(found["left_out"]) == ["t1@1", "t2@1"]


def test_the_advice_is_to_race_to_cascade_or_to_use_one_agent():
    records = results("a", "1 0 1 " * 10, cost=5) + results("b", "0 1 1 " * 10, cost=1)
    assert advised(records) == ("Race a-none and b-none.", ["a-none", "b-none"])
    assert advised(records, proves=True) == ("Cascade b-none, then a-none.", ["b-none", "a-none"])
    cascade = summarise(records, (), backtest(records, proves=True)).profile
    assert tomllib.loads(cascade)["profiles"]["lineup"]["strategy"] == "cascade"
    few = results("a", "1 0 1 0") + results("b", "0 1 0 1")
    assert advised(few)[0].endswith("though the gain is not proven.")
    # Held out, these level agents solve a third. A race that always takes a's patch gains nothing.
    advice, profile = advised(records, lambda trials: trials[0])
    assert (advice.partition(":")[0], profile) == ("Just use b-none", ["b-none"])


def test_a_task_has_no_say_in_the_choice_that_it_scores():
    found = backtest(results("a", "1 0") + results("b", "0 1")).to_json()
    assert (found["best_single"], found["recommendation"]["single"]["solve_rate"]) == (0.5, 0)


def test_a_backtest_without_the_leader_gives_no_advice():
    records = results("a", "1 0 0") + results("b", "0 1 0") + results("c", "1 1 1")
    summary = summarise(records, (), backtest(records))
    assert summary.advice == summarise(records).advice
    assert "lacks the leader, c-none" in summary.warnings[-1]


@pytest.mark.parametrize("tasks", [10, 40])
@pytest.mark.parametrize("right", [0.5, 0.75, 0.95])
def test_the_interval_of_recovered_covers_the_true_share(tasks, right):
    chance, covered, rounds = random.Random(0), 0, 600
    for _ in range(rounds):
        gaps = [chance.choice([1 / 3, 2 / 3]) for _ in range(tasks)]
        low, high = stats.share_of_gap([g - (chance.random() > right) for g in gaps], gaps).interval
        covered += low <= 2 * right - 1 <= high
    assert covered / rounds > 0.92


def test_nothing_is_recovered_where_the_agents_never_differ():
    found = backtest(results("a", "1 0") + results("b", "1 0")).to_json()
    assert (found["recovered"], found["interval"]) == (None, None)


def test_the_advice_says_why_its_race_does_better_than_those_of_the_table():
    def prefers_c(trials):
        return next((trial for trial in trials if trial.agent.name == "c"), trials[0])

    records = results("a", "1 1 1") + results("b", "1 1 1") + results("c", "0 0 0")
    found = backtest(records, prefers_c, agents=("a-none", "b-none", "c-none"))
    table = tables.backtest(found)
    assert [row[1] for row in table.rows if row[0].startswith("Selected")] == ["0%"] * 3
    assert "Selected: a race of all 3 agents, on 3 tasks." in table.note
    assert summarise(records, (), found).shown_advice[:3] == [
        "Just use a: racing gained nothing in the backtest.",
        "In a backtest on 3 tasks, the best race (of a and b) solved 100% for $0.2000 a task. "
        "The best single agent solved 100% for $0.1000 a task.",
        "That race's figures differ from the table's, which are for a race of all the agents, in "
        "the order a, b, c. Other line-ups and orders were tried too, and each task was scored "
        "with the race that did best on the remaining tasks (cross-validation).",
    ]
