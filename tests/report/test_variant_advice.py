"""The advice about a variant: one verdict for it and its base, and how to see a missing one."""

import shlex

import pytest
from support.command import bakeoff
from support.files import write
from support.results import agent, results
from support.tasks import make_task

from bakeoff.core.variant import Variant
from bakeoff.report import summarise
from bakeoff.report.formats import render_markdown
from bakeoff.report.variants import StoredTrials

GUIDE = agent("guide", extends="plain", variant=Variant(prompt="Test first."))


@pytest.mark.parametrize(
    ("base", "step"),
    [
        (
            "1 M",
            "use `bakeoff report 'my root' --agent guide-none,plain`: "
            "plain already has results on 1 of its 2 tasks",
        ),
        ("M M 1", "run plain on the same tasks"),
    ],
)
def test_a_base_that_was_left_out_is_run_again_only_if_it_shares_no_scored_task(base, step):
    records = results(GUIDE, "1 0")
    stored = StoredTrials(records + results("plain", base), ["my root"])
    assert f"To see what guide-none changes, {step}." in summarise(records, stored=stored).advice


def test_an_unrelated_agent_does_not_give_a_variant_and_its_base_a_second_verdict():
    records = results("plain", "0 " * 6) + results(GUIDE, "1 " * 6) + results("other", "0 " * 6)
    summary = summarise(records)
    pairs = {(pair.a, pair.b): (pair.better, pair.p_adjusted) for pair in summary.pairs}
    assert pairs["guide-none", "plain-none"] == ("guide-none", pytest.approx(1 / 32))
    assert pairs["guide-none", "other-none"] == (None, pytest.approx(3 / 32))
    assert summary.advice[0].startswith("No proven difference between guide-none and other-none;")
    assert summary.advice[-1] == "guide-none against its base plain-none: better by 100 points."


@pytest.mark.parametrize(("tasks", "times"), [(3, 2), (60, 0)])
def test_cannot_tell_yet_is_said_only_as_the_variants_own_verdict(tasks, times):
    same = "1 " * tasks
    summary = summarise(results("plain", same + "0") + results(GUIDE, same + "1"))
    text = render_markdown(summary)
    assert text.count("cannot tell yet") == times  # in the table of variants, and in the advice
    assert ("would settle a gap this size" in text) == bool(times)


@pytest.mark.slow
def test_the_command_that_bench_and_report_suggest_shows_the_comparison(tmp_path):
    make_task(tmp_path / "tasks/t", command="true", format="exit")
    settings = "[agents.plain]\ncommand = 'true'\n[agents.guide]\nextends = 'plain'\nprompt = 'Go.'"
    write(tmp_path, {"bakeoff.toml": settings})
    bench = ["bench", "tasks", "--bench-root", "my root", "--agent"]
    bakeoff(*bench, "plain")
    for arguments in ([*bench, "guide"], ["report", "my root", "--agent", "guide"]):
        command = bakeoff(*arguments, "--json").json["advice"][-1].split("`")[1]
        (found,) = bakeoff(*shlex.split(command)[1:], "--json").json["variants"]
        assert (found["agent"], found["base"]) == ("guide-none", "plain-none")
