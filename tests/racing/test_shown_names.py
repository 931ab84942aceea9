"""A race in which one agent runs at two reasoning levels, so that its names carry the level."""

from pathlib import Path

import pytest
from support.command import bakeoff
from support.races import FIX, make_repository
from support.terminal import Terminal

from bakeoff.core.text import printable
from bakeoff.scripted import ScriptedServer, steps


def on_terminal(*arguments, expect=0):
    with Terminal(*arguments) as terminal:
        assert terminal.wait() == expect, terminal.text
    return printable(terminal.text)


@pytest.mark.slow
def test_a_candidate_is_shown_without_none_and_answers_to_both_names():
    make_repository()
    with ScriptedServer(steps(FIX)) as server:
        flags = ["--model", "m", "--base-url", server.url, "--reasoning", "none,high"]
        race = bakeoff("run", "--spec", "change.md", *flags, "--json").json
    run, trials = race["id"], {each["agent"]: each["trial"] for each in race["candidates"]}
    assert set(trials) == {"m-none", "m-high"}
    assert "--agent: m, m-high" in on_terminal("apply", "--run", run, expect=1)
    assert "the patch of m: 1 file" in on_terminal("apply", "--run", run, "--agent", "m")
    assert Path("greeting").read_text() == "hello\n"
    assert "the patch of m: 1 file" in on_terminal("undo")
    applied = bakeoff("apply", "--run", run, "--agent", "m-none", "--json").json["applied"]
    assert applied["agent"] == "m-none"
    bakeoff("undo")
    for typed, expected in {"m": {*trials.values()}, "m-none": {trials["m-none"]}}.items():
        shown = bakeoff("show", run, "--agent", typed, "--json").json
        assert {trial["id"] for trial in shown["trials"]} == expected
        diff = bakeoff("show", run, "--agent", typed, "--diff", "--json").json
        assert [trial["id"] for trial in diff["trials"]] == [trials["m-none"]]
    verified = on_terminal("verify", "--run", run)
    assert "Winner: m" in verified and "m-none" not in verified
    assert "m-none" not in on_terminal("show", run) + on_terminal("list")
    assert "choose from m, m-high" in on_terminal("revise", "--run", run, "--agent", "q", expect=2)
