import re
import signal
import subprocess
from pathlib import Path

import pytest
from support.bench import ROOT, column, events, make_task, model, trial_folder
from support.command import bakeoff, finish, start, wait_until
from support.files import contents, write

from bakeoff.core.observer import Observer
from bakeoff.engine.options import Options
from bakeoff.engine.project import Project
from bakeoff.scripted import ScriptedServer, steps


def benchmark(command):
    make_task()
    write(Path(), {"bakeoff.toml": f"[agents.mine]\ncommand = '''{command}'''\n"})
    return bakeoff("bench", "tasks", "--agent", "idle,mine", "--json")


@pytest.mark.slow
def test_a_run_and_its_trials_are_found_by_prefix_and_by_last():
    ran = benchmark("echo hello > greeting.txt; echo I greeted.")
    (listed,) = bakeoff("list", "--json").json["runs"]
    assert (listed["id"], listed["command"], listed["trials"]) == (ran.json["id"], "bench", 2)
    assert bakeoff("list", "--run", "--json").json["runs"] == []
    assert bakeoff("list", "--bench", "last", "--json").rows == ran.rows
    assert ran.rows[1]["id"] in bakeoff("show", ran.json["id"][:10]).stdout
    assert "I greeted." in bakeoff("show", ran.rows[1]["id"][:8]).stdout
    assert "--agent NAME" in bakeoff("show", "last", "--diff", expect=2).stderr
    hint = bakeoff("show", "zzz", expect=2).stderr
    assert "bakeoff list" in hint and "--bench-root" in hint


@pytest.mark.slow
def test_the_command_printed_for_an_unscored_trial_works_in_another_root():
    write(Path(), {"code/a": "", "bakeoff.toml": "[agents.mine]\ncommand = 'echo hello > a'\n"})
    ran = bakeoff("bench", "-p", "code", "-t", "Greet.", "--agent", "mine", "--bench-root", "other")
    (printed,) = re.findall(r"bakeoff (show .*)", ran.stdout)
    assert "+hello" in bakeoff(*printed.split()).stdout


def test_the_piped_diff_and_the_checkout_both_rebuild_the_candidate(tmp_path):
    benchmark(r"printf 'a\r\n\377\n' > new.txt; rm greeting.txt")
    bakeoff("show", "last", "--agent", "mine", "--checkout", "out")
    assert contents(tmp_path / "out") == {"new.txt": (False, b"a\r\n\xff\n")}
    assert "not empty" in bakeoff("show", "--agent", "mine", "--checkout", "out", expect=2).stderr
    pipe = "bakeoff show --agent mine --diff | git -C tasks/greet/workspace apply"
    subprocess.run(pipe, shell=True, check=True, capture_output=True)
    assert contents(tmp_path / "tasks/greet/workspace") == contents(tmp_path / "out")


def test_what_an_agent_wrote_cannot_steer_the_terminal():
    benchmark(r"printf '\033]0;owned\007\033[2J[bold]x\n' | tee greeting.txt")
    for flags in ([], ["--diff"], ["--transcript"]):
        shown = bakeoff("show", "--agent", "mine", *flags).stdout
        assert "\x1b" not in shown and "[bold]x" in shown


@pytest.mark.slow
def test_prune_frees_caches_and_keeps_every_candidate(tmp_path):
    benchmark("echo hello > greeting.txt")
    before = contents(ROOT)
    foreseen = bakeoff("prune", "--dry-run", "--json").json
    assert contents(ROOT) == before
    freed = bakeoff("prune", "--json").json
    assert freed["scratch_bytes"] > 0 and freed["stored_bytes"] == foreseen["stored_bytes"] > 0
    rows = bakeoff("bench", "tasks", "--agent", "idle,mine", "--regrade", "--json").rows
    assert column(rows, "solved") == [False, True]
    assert "+hello" in bakeoff("show", "--agent", "mine", "--diff").stdout


@pytest.mark.slow
def test_prune_keeps_the_only_copy_of_a_killed_trials_work():
    make_task()
    script = steps("echo hello > kept.txt", "sleep 600", "cp kept.txt greeting.txt")
    with ScriptedServer(script) as server:
        process = start(*model(server))
        wait_until(lambda: len(events(trial_folder(), "running")) == 2)
        assert bakeoff("prune", "--json").json["busy"] == [str(ROOT.absolute())]
        process.send_signal(signal.SIGKILL)
        finish(process, expect=None)
        bakeoff("prune")
        assert column(bakeoff(*model(server)).rows, "solved") == [True]
    assert len(server.requests) == 4


async def test_prune_leaves_a_root_whose_command_has_not_begun_its_run_yet():
    benchmark("true")
    with Project(Options(), Observer(), ROOT) as project:
        blob = project.store.put(b"named by no run yet")
        project.store.commit()
        bakeoff("prune")
        assert project.store.has(blob)
    bakeoff("prune")
    assert not project.store.has(blob)


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_bytes(b"")])
def test_a_lost_diff_is_rebuilt_from_the_store(lose):
    benchmark("echo hello > greeting.txt")
    path = trial_folder(agent="mine") / "diff.patch"
    patch = path.read_text()
    assert "+hello" in patch
    lose(path)
    assert bakeoff("show", "--agent", "mine", "--diff").stdout == patch
    path.with_name("events.jsonl").unlink()
    assert bakeoff("show", "--agent", "mine", "--diff", "--json").json["diff"] == patch
