import inspect
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.bench import GREET, column, events, make_task, trial_folder
from support.command import wait_until
from support.files import write
from support.races import make_repository

import bakeoff


class Shell:
    def __init__(self, command):
        self.command = command

    async def work(self, attempt):
        assert "write hello" in attempt.prompt
        async with attempt.sandbox() as sandbox:
            done = await sandbox.run(self.command)
        if done.exit_code:
            raise bakeoff.Stop(bakeoff.ExitStatus.AGENT_ERROR, done.output)
        return "I did it."


class Broken:
    async def work(self, attempt):
        return 1 / 0


async def test_a_benchmark_with_ones_own_agents_runs_where_a_loop_is_already_running():
    make_task()
    custom = {"good": Shell(GREET), "gives-up": Shell("false"), "broken": Broken()}
    result = bakeoff.bench("tasks", agents="idle", custom=custom)
    assert result.status == "succeeded"
    assert column(result.trials, "solved") == [True, False, False, False]
    assert column(result.trials, "exit_status")[1:3] == ["AgentError"] * 2

    loaded = bakeoff.load()
    assert loaded.trials == result.trials
    assert loaded.to_json()["agents"][0]["key"] == "good-none"
    assert bakeoff.load(id=result.trials[0]["id"]).to_json()["message"] == "I did it."
    assert (await bakeoff.bench_async("tasks", custom=custom)).trials == result.trials[:3]


def test_a_race_in_another_folder_applies_its_winner(monkeypatch, home):
    repository = make_repository()
    monkeypatch.chdir(home)
    result = bakeoff.race(spec="change.md", apply=True, cwd=repository)
    assert result.to_json()["winner"] == "right"
    assert (repository / "greeting").read_text() == "hello\n"
    assert len(bakeoff.load(repository / ".bakeoff", result.id).trials) == 4


def test_bad_input_raises_with_a_remedy():
    make_task()
    with pytest.raises(bakeoff.UsageError) as raised:
        bakeoff.bench("tasks", agents="idel")
    assert '"idle"' in raised.value.hint
    with pytest.raises(TypeError, match="budgte"):
        bakeoff.bench("tasks", budgte=1)
    with pytest.raises(bakeoff.UsageError, match="holds no results"):
        bakeoff.load()


def test_an_interrupt_tears_down_before_it_is_raised():
    make_task()
    write(Path(), {"bakeoff.toml": "[agents.m]\ncommand = 'sleep 600'\n"})
    program = "import bakeoff; bakeoff.bench('tasks', agents='m')"
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE) as process:
        wait_until(lambda: events(trial_folder(), "running"))
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
    assert column(bakeoff.load().trials, "status") == ["interrupted"]


def test_every_public_name_is_there_with_its_arguments():
    assert all(getattr(bakeoff, name) for name in bakeoff.__all__)
    assert "bench_root" in inspect.signature(bakeoff.bench).parameters
