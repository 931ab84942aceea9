"""What the terminal says about runs that were stopped, killed or resumed, and about repeats."""

import signal
from dataclasses import replace
from pathlib import Path

import pytest
from support.bench import DOLLAR
from support.command import bakeoff, finish, start, wait_until
from support.races import FIX, make_repository
from support.results import agent, results
from support.terminal import Terminal

import bakeoff as api
from bakeoff.admin.lookup import RunOrTrial, of_agent
from bakeoff.core.agent_names import AgentNames, records_by_name
from bakeoff.core.events import STOPPED_BY_USER
from bakeoff.core.records import RunRecord
from bakeoff.core.resuming import hint_of, restart_clause
from bakeoff.core.text import printable
from bakeoff.engine.run import unfinished_error
from bakeoff.report import summarise
from bakeoff.report.ending import answers
from bakeoff.scripted import ScriptedServer, steps

RACE = ("--spec", "change.md", "--trust")


def wait_for_file(name):
    pattern = f".cache/bakeoff/scratch/trials/*/workspace/{name}"
    wait_until(lambda: next(Path.home().glob(pattern), None))


def words(text):
    return " ".join(text.split())


@pytest.mark.slow
def test_a_command_agent_is_stopped_resumed_and_killed_and_each_message_is_true():
    make_repository({"slow": "echo x > begun; sleep 300"})
    with ScriptedServer(steps(FIX, usage=DOLLAR)) as server:
        model = ("--agent", "slow", "--model", "m", "--base-url", server.url)
        race = start("auto", *RACE, *model)
        wait_for_file("begun")
        run_id, (row,) = (stopped := api.stop("last", agent="slow")).id, stopped.trials
        ended = finish(race)
        assert "slow will start over" in words(ended.stderr)
        assert f"for slow, resume with `bakeoff run --resume {run_id}`" in words(ended.stdout)
        assert "trials: at least $" in ended.stdout and "at least $" in bakeoff("list").stdout
        verification = api.load(".bakeoff", "last").id
        assert verification != run_id

        race = start("run", "--resume", run_id, "--trust")
        try:
            wait_for_file("begun")
            assert api.watch(seconds=0.1).id == api.watch(verification, seconds=0.1).id == run_id
            with Terminal("watch", "--seconds", "0.1", columns=40) as narrow:
                assert narrow.wait() == 0
            assert f"Watching run {run_id}.\n" in printable(narrow.text).replace("\ufffd", "")
        finally:
            race.kill()
    assert "diff.before-2.patch" in finish(race, -signal.SIGKILL).stderr
    assert "+x" in Path(row["dir"], "diff.before-2.patch").read_text()
    assert "slow will start over" in words(bakeoff("watch", run_id, expect=1).stderr)
    assert "starts it over" in words(bakeoff("show", row["id"], "--diff").stderr)
    assert "slow killed 0 unknown" in words(bakeoff("show", run_id).stdout)


@pytest.mark.slow
def test_the_live_view_shows_repeats_under_names_that_stop_takes():
    make_repository({"slow": "touch r$BAKEOFF_REPEAT; sleep 300"})
    with Terminal("run", *RACE, "--repeat", "2") as race:
        wait_for_file("r1"), wait_for_file("r2")
        race.see("slow#1"), race.see("slow#2")
        with pytest.raises(api.UsageError) as error:
            api.stop("last", agent="slow.2")
        assert error.value.hint == 'did you mean "slow#2"?'
        for name in ("slow#2", "slow#1"):
            assert api.stop("last", agent=name).extra == {"stopped": 1, "cancelled": 0}
        assert race.wait() == 1


def test_only_an_agent_without_a_reply_is_said_to_start_over():
    records = results("talks", "I G") + results("done", "1", steps=0)
    assert restart_clause(records + results("queued", "P I", steps=0, sandbox=None)) == ""
    assert "; mute will start over" in restart_clause(records + results("mute", "G", steps=0))


def test_running_again_is_the_hint_only_in_a_benchmark():
    (record,) = results("a", "M", hint="wait; run the same command again to resume")
    assert hint_of(record) == record.hint
    in_spec = replace(record, task="spec", dir="runs/7/a")
    assert hint_of(in_spec) == "wait; resume with `bakeoff spec --resume 7`"


@pytest.mark.parametrize(("tasks", "hint"), [("1 1 1", "give a trial's id"), ("111", "choose one")])
def test_an_agent_with_several_trials_is_not_asked_for_again(tasks, hint):
    records = results("nap", tasks) + results("other", tasks)
    found = RunOrTrial(Path(), RunRecord("7", "bench", 0), records, is_trial=False)
    with pytest.raises(api.UsageError, match="nap has 3 trials in the run 7") as error:
        of_agent(found, "nap").single_trial()
    assert error.value.hint.startswith(hint)


def test_no_agent_is_fastest_or_cheapest_by_a_difference_that_does_not_show():
    level = results("a", "1 1 1", 0.1, seconds=0.12) + results("b", "1 1 1", 0.100001, seconds=0.11)
    (answer,) = answers(summarise(level + results("bad", "0 0 0", seconds=0.1)))
    assert answer.startswith("No proven difference. a against bad: cannot tell yet; about 5 more")
    (answer,) = answers(summarise(level + results("dear", "1 1 1", 2)))
    assert "a and b are cheapest per solve ($0.1000)" in answer


def test_every_stopped_agent_is_named():
    records = [results(name, "I", message=STOPPED_BY_USER.message)[0] for name in "ab"]
    assert unfinished_error(records).message.startswith("a, b were stopped by the user")


def test_a_lone_candidate_is_shown_with_its_reasoning_level():
    names = AgentNames.of_race(records_by_name(results(agent("quick", reasoning="low"), "1")))
    assert (names("quick"), names.find("quick-low")) == ("quick-low", "quick")
