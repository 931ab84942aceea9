"""What a newcomer gets wrong ends with status 2, a remedy and one JSON object."""

import json
import re
import signal
import sys

import pytest
from support.races import make_repository

from bakeoff.cli.app import run

MISTAKES = [
    ("ruun", "Did you mean 'run'"),
    ("run change.md", "bakeoff run --spec change.md"),
    ("run", "--description"),
    ("run --spec nowhere.md", "nowhere.md: cannot read the spec"),
    ("run --spec change.md --agent rigth", 'did you mean "right"'),
    ("run --spec change.md --agent gpt-5", "--model"),
    ("run --spec change.md --agents right", "--agent"),
    ("run --spec change.md --profile fast", "choose from: default"),
    ("run --spec change.md --budget $5", "--budget"),
    ("run --spec change.md --steps -1", "0 for no limit"),
    ("run --spec change.md --sandbox docker", "container"),
    ("run --spec change.md --model gpt-5", "OPENAI_API_KEY"),
    ("run --resume last", "nothing to resume"),
    ("auto --spec change.md --commit", "--apply"),
    ("verify", "--run last"),
    ("verify --run last", "`bakeoff run` makes one"),
    ("apply", "bakeoff apply --run last"),
    ("message --prompt Why?", "--agent or --model"),
    ("spec", "--description"),
    ("reduce --message last --agent right", "`bakeoff message` makes one"),
    ("bench", "a task folder"),
    ("report", "bakeoff bench"),
    ("show", "bakeoff list"),
    ("prune --run last", "there is no run yet"),
    ("tasks new", "bakeoff tasks new tasks/fix-login"),
]


@pytest.fixture
def refused(monkeypatch, capfd):
    def call(*words):
        monkeypatch.setattr(sys, "argv", ["bakeoff", *words])
        with pytest.raises(SystemExit, match=r"^2$"):
            run()
        printed = capfd.readouterr()
        # Under Landlock a command first says what is not confined.
        return json.loads(printed.out), re.sub(r"\Anote: sandbox: .*\n", "", printed.err)

    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    handlers = {number: signal.getsignal(number) for number in numbers}
    yield call
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.mark.parametrize(("typed", "remedy"), MISTAKES)
def test_a_mistake_gets_its_remedy_and_leaves_no_trace(refused, typed, remedy):
    repository = make_repository()
    result, said = refused(*typed.split(), "--json")
    assert remedy in said and said.startswith("error: ") and "\n  hint: " in said
    assert (result["status"], result["trials"]) == ("errored", [])
    assert result["command"] == ("tasks new" if "tasks" in typed else typed.split()[0])
    assert result.get("winner", "no key") == (None if typed[:4] in ("auto", "veri") else "no key")
    assert not (repository / ".bakeoff").exists()


def test_a_flag_before_its_command_is_sent_after_it(refused):
    assert "go after its name" in refused("--json", "list")[1]


def test_a_race_outside_a_repository_names_git_init(refused):
    assert "git init" in refused("run", "--description", "Mend it", "--json")[1]
