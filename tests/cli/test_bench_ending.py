"""The last lines of `bakeoff bench`, on a terminal of 80 columns."""

import shlex

import pytest
from support.answers import SOLVE, suite
from support.command import bakeoff
from support.results import agent, results
from support.terminal import Terminal

from bakeoff.core.events import OUT_OF_BUDGET
from bakeoff.core.text import printable
from bakeoff.report import summarise
from bakeoff.report.ending import answers, caveats, table


def ending(*arguments, expect=0):
    with Terminal("bench", *arguments, columns=80) as terminal:
        assert terminal.wait() == expect, terminal.text
    shown = printable(terminal.text)
    assert "-none" not in shown[shown.index("Result:") :]
    lines = shown[shown.index("Result:") :].splitlines()
    assert max(map(len, lines)) <= 80
    return lines, " ".join(" ".join(lines).split())


@pytest.mark.slow
def test_a_benchmark_ends_with_the_answer_one_table_and_the_next_command(tmp_path):
    half = f'[ "$BAKEOFF_TASK_ID" = beta ] || {SOLVE}'
    tasks = suite(tmp_path, half=half, whole=SOLVE, lazy="true")
    root = ["--bench-root", "my root"]
    lines, text = ending(tasks, "--agent", "half,whole,lazy", *root)
    assert len(lines) <= 16 and sum("────" in line for line in lines) == 1
    assert text.startswith("Result: No proven difference") and "whole 100% 15-100% 2" in text
    assert "! The cost of whole, half and lazy is unknown." in text
    assert lines[-1] == "Next: bakeoff report 'my root'"
    report = bakeoff(*shlex.split(lines[-1])[2:], "--agent", "whole,half-none").stdout
    assert "whole vs half" in report and "-none" not in report.partition("Leaderboard")[2]

    assert ending(tasks, "--agent", "half", *root)[1].startswith("Result: half solves 50%")
    text = ending(tasks, "--agent", "reference,idle", *root)[1]
    assert text.startswith("Result: Only controls") and "reference 100%" in text


def test_a_proven_winner_comes_with_its_price_and_what_was_left_out():
    stopped = results("late", "I", message=OUT_OF_BUDGET.message)
    summary = summarise(results("a", "1 " * 9 + "M N") + results("b", "0 " * 11) + stopped)
    assert answers(summary) == ["Use a: it is better than b. a costs $0.1000 per solve."]
    assert caveats(summary)[-3:] == [
        "The budget ran out, which stopped 1 trial.",
        "Left out of the rates: 1 trial of a that ended in an error.",
        "Left out of the rates: 1 trial that nothing scored.",
    ]


def test_a_variants_verdict_is_the_answer():
    records = results("plain", "0 " * 8) + results(agent("guide", extends="plain"), "1 " * 8)
    assert answers(summarise(records)) == ["guide against its base plain: better by 100 points."]
    with_rival = answers(summarise(records + results("rival", "1 0 " * 4)))
    assert len(with_rival) == 2 and with_rival[0].startswith("guide against its base")


def test_twenty_agents_are_cut_to_the_best_and_the_one_that_the_answer_names():
    records = [record for n in range(19) for record in results(f"m{n:02}", "1 1 1")]
    summary = summarise(records + results("cheap", "1 0 0", cost=0.001))
    assert "cheap is cheapest per solve ($0.0030)" in answers(summary)[0]
    shown = table(summary)
    assert [row[0] for row in shown.rows] == [*(f"m{n:02}" for n in range(10)), "cheap"]
    assert shown.note == "The report has 9 more agents."
