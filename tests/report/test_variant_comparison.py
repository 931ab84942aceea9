"""A variant against the agent that it extends, in each form of the report."""

import io
import tomllib
from dataclasses import replace

import pytest
from rich.console import Console
from support.results import agent, results

from bakeoff.cli.tables import print_summary
from bakeoff.core.variant import UNCHANGED, Variant
from bakeoff.report import summarise, write_report
from bakeoff.report.formats import render_markdown

GUIDE = agent("guide", extends="plain", variant=Variant(prompt="Test first."))


def test_every_form_has_the_verdict_the_cost_and_the_time(tmp_path):
    records = results("plain", "1 0 " * 20) + results(GUIDE, "1 0 " * 20, cost=0.12, seconds=15.0)
    summary = write_report(tmp_path, records, [])
    (found,) = summary.to_json()["variants"]
    assert (found["agent"], found["base"]) == ("guide-none", "plain-none")
    assert (found["verdict"], found["equivalent"]) == ("unclear", True)
    assert found["cost_usd"]["difference"] == pytest.approx(0.02)
    sentence = (
        "guide-none against its base plain-none: no difference larger than 9 points. "
        "It costs 20% more. It takes 50% less time."
    )
    terminal = Console(file=io.StringIO(), width=80)
    print_summary(terminal, summary)
    page = (tmp_path / "report.html").read_text()
    for text in (terminal.file.getvalue(), render_markdown(summary).replace("\\", ""), page):
        assert sentence.replace("-none", "") in " ".join(text.split())
        assert "+20%" in text
        assert "-50%" in text


def test_a_caveat_is_a_warning_and_stands_beside_the_verdict_in_every_form(tmp_path):
    records = results("plain", "1 0") + results(GUIDE, "1 0", caveats=("the file is not read",))
    records[-1] = replace(records[-1], caveats=())
    summary = write_report(tmp_path, records, [])
    caveat = "In guide-none, the file is not read (in 1 of 2 trials)."
    assert caveat in summary.to_json()["warnings"]
    assert summary.to_json()["variants"][0]["caveats"] == [caveat]
    terminal = Console(file=io.StringIO(), width=200)
    print_summary(terminal, summary)
    page = (tmp_path / "report.html").read_text()
    for text in (terminal.file.getvalue(), render_markdown(summary).replace("\\", ""), page):
        assert " ".join(text.split()).count(caveat.replace("-none", "")) >= 2
        assert "see the warnings" in text


def test_files_that_equal_the_tasks_matter_only_beside_a_base_that_has_none():
    plain = agent("plain", extends="cli", variant=Variant(removed=("AGENTS.md",)))
    records = [r for each in (plain, GUIDE) for r in results(each, "1 0", caveats=(UNCHANGED,))]
    assert UNCHANGED not in " ".join(summarise(records).warnings)
    assert f"In plain-none, {UNCHANGED}." in summarise(records + results("cli", "1 0")).warnings


def test_a_variant_is_compared_on_shared_tasks_with_its_direct_base_at_its_own_level():
    records = [
        *results("plain", "1 " * 8 + "0 " * 8, cost=None),
        *results(agent("plain", reasoning="high"), "0 " * 8),
        *results(GUIDE, "0 " * 8),
        *results(agent("deep", extends="guide", reasoning="high"), "1 " * 8),
    ]
    summary = summarise(records)
    found = {(v["agent"], v["base"]): v for v in summary.to_json()["variants"]}
    assert {names: (v["verdict"], v["difference"]) for names, v in found.items()} == {
        ("guide-none", "plain-none"): ("worse", -1),
        ("deep-high", "guide-none"): ("better", 1),
    }
    assert found["guide-none", "plain-none"]["cost_usd"] is None
    assert "| cost | - | - | - | 0 | - | unknown |" in render_markdown(summary).replace("\\", "")


@pytest.mark.parametrize("base", ["", "M M"])
def test_a_variant_without_a_scored_base_says_what_to_run(base):
    summary = summarise(results(GUIDE, "1 0") + results("plain", base))
    assert summary.to_json()["variants"] == []
    assert "To see what guide-none changes, run plain on the same tasks." in summary.advice


def test_the_recommended_profile_keeps_what_makes_an_agent_a_variant():
    records = results("plain", "1 0") + results(replace(GUIDE, reasoning="high"), "0 1")
    tables = tomllib.loads(summarise(records).profile)["agents"]
    assert tables["guide-high"] == {"extends": "guide", "reasoning": "high"}


@pytest.mark.parametrize(("cost", "words"), [(0.998, "0.2% less"), (1.0001, "<0.1% more")])
def test_a_small_proven_change_in_cost_is_not_called_zero(cost, words):
    summary = summarise(results("plain", "1 " * 10, cost=1) + results(GUIDE, "1 " * 10, cost=cost))
    assert summary.variant_verdicts[0].endswith(f"It costs {words}.")
