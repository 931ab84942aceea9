"""A tight budget buys finished trials. The model's replies are scripted."""

import asyncio

import pytest
from support.bench import GREET, column, make_task, model
from support.command import bakeoff

from bakeoff.core.agent import AgentSpec
from bakeoff.core.events import Metered, Released, Reserving
from bakeoff.core.usage import Usage
from bakeoff.engine.pacing import Pacing
from bakeoff.engine.spend import SpendMeter
from bakeoff.scripted import ScriptedServer, Tokens, steps


def test_a_trial_waits_until_the_money_covers_it_and_those_running():
    highest = {}
    pacing = Pacing(highest.get)
    assert pacing.has_room("a", 0.01)
    pacing.start("1", "a")
    assert not pacing.has_room("a", 5) and pacing.has_room("a", 6)
    highest["a"] = 0.1
    pacing.count("1", 0.1)
    assert not pacing.has_room("a", 3.8) and pacing.has_room("a", 4)
    assert pacing.has_room("another", 2)
    pacing.end("1", finished_usd=0.5)
    pacing.start("2", "a")
    assert not pacing.has_room("a", 0.9) and pacing.has_room("a", 1.1)


def test_a_trial_in_an_outage_or_with_free_calls_holds_up_no_other():
    pacing = Pacing({"free": 0}.get)
    pacing.start("1", "down")
    pacing.pause("1")
    pacing.start("2", "free")
    pacing.count("2", 0)
    assert pacing.has_room("a", 0.01)


async def test_a_cheap_reasoning_level_does_not_set_what_a_higher_one_reserves():
    low, high = (AgentSpec("a", "builtin", reasoning=level) for level in ("low", "high"))
    meter = SpendMeter(2, print)
    assert await meter.answer(Reserving(0, 100, 0), low, "low")
    meter.record(Metered(Usage(priced_usd=0.01)), low, "low")
    await meter.answer(Released(0, answered=True), low, "low")
    assert await meter.answer(Reserving(0, 100, 0), high, "first")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(meter.answer(Reserving(0, 100, 0), high, "second"), 0.01)


@pytest.mark.slow
def test_a_budget_for_three_of_six_trials_finishes_three():
    make_task()
    script = steps("true", "true", GREET, usage=Tokens(100, 10, cost=0.1), delay=0.1)
    with ScriptedServer(script) as server:
        ran = bakeoff(*model(server), "--repeat", 6, "--budget", 1.3, expect=1)
    assert column(ran.rows, "solved") == [True] * 3 + [None] * 3
