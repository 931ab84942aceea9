import os
import signal
from pathlib import Path

import pytest
from support.command import bakeoff, finish, start, wait_until
from support.files import contents, git, write
from support.races import AGENTS, FIX, by_agent, git_state, make_repository, raced, settings

from bakeoff.core.errors import BakeoffError, UsageError
from bakeoff.core.observer import Observer
from bakeoff.engine.options import Options
from bakeoff.racing.applying.apply import apply
from bakeoff.racing.race import run
from bakeoff.racing.requests import ApplyRequest, RaceRequest

RIGHT = {"right": AGENTS["right"]}


async def race(**options):
    return await run(RaceRequest(spec=Path("change.md")), Options(**options), Observer())


async def land(**request):
    return (await apply(ApplyRequest(**request), Options(), Observer())).extra["applied"]


def test_run_verify_and_apply_take_the_right_patch_and_change_nothing_else():
    repository = make_repository()
    before = git_state(repository)
    ran = bakeoff("run", "--spec", "../change.md", "--json", cwd="sub")
    endings = {row["agent"]: row["exit_status"] for row in ran.rows}
    assert endings == dict.fromkeys(AGENTS, "Submitted") | {"crash": "AgentError"}
    verified = bakeoff("verify", "--run", ran.json["id"][:-2], cwd="sub")
    assert "Winner: right (only right also passes with the base's tests" in verified.stdout
    assert f"Next: bakeoff apply --run {ran.json['id']}" in verified.stdout
    assert Path("greeting").read_text() == "helo\n"
    bakeoff("apply", "--run", "last", cwd="sub")
    assert git_state(repository) == before
    assert git(repository, "status", "--porcelain") == "M greeting"
    assert Path("greeting").read_text() == "hello\n"


async def test_agents_get_uncommitted_work_history_and_context_but_nothing_ignored():
    looks = 'cat sub/notes new "$BAKEOFF_CONTEXT/hints.md"; ls *.log; git log --format=%s'
    repository = make_repository({"a": f"{looks}; echo x > made.log; {FIX}"})
    write(repository, {"sub/notes": "edited\n", "new": "untracked\n", "secret.log": ""})
    write(repository, {".git/hints.md": "a hint\n"})
    result = await race(extra_context=[Path(".git/hints.md")])
    summary = "edited\nuntracked\na hint\nUncommitted work\nStart"
    assert by_agent(result.extra, "summary")["a"].strip() == summary
    assert (await land(agent="a"))["paths"] == ["greeting"]


async def test_a_denied_file_is_in_neither_the_workspace_nor_its_history():
    looks = f"grep -r privat[e] .; git log -p | grep privat[e]; {FIX}; echo Looked"
    denial = "[sandbox]\ndeny_read = ['keys']"
    repository = make_repository({"a": looks}, more=denial)
    git(write(repository, {"keys/one": "private"}), "add", "keys")
    git(repository, "commit", "-qm", "Add a key")
    result = await raced(apply=True)
    assert by_agent(result.extra, "summary")["a"].strip() == "Looked"
    assert git(repository, "status", "--porcelain") == "M greeting"


async def test_every_kind_of_change_survives_whatever_the_agent_does_to_git():
    changes = r"""git checkout -qb other; git mv sub/notes moved; git commit -qm Mine
printf '\0\377' > binary; printf 'a\r\n' > 'é x'; : > empty; chmod +x change.md; rm greeting
ln -s nowhere link; echo edited > module/file; mkdir nested; git init -q nested; echo x > nested/f
rm -rf .git"""
    git(write(Path("module"), {"file": "one\n"}), "init", "-q")
    git("module", "add", "file")
    git("module", "commit", "-qm", "Start")
    repository = make_repository({"a": changes}, checks={})
    expected = contents(repository, [".git"])
    await race()
    await land(agent="a")
    expected |= {
        "moved": expected.pop("sub/notes"),
        "binary": (False, b"\0\xff"),
        "é x": (False, b"a\r\n"),
        "empty": (False, b""),
        "change.md": (True, expected["change.md"][1]),
        "link": "nowhere",
        "module/file": (False, b"edited\n"),
        "nested/f": (False, b"x\n"),
    }
    del expected["greeting"]
    assert contents(repository, [".git", ".bakeoff"]) == expected


async def test_a_linked_worktree_gets_a_branch_and_a_commit_of_its_own(tmp_path_factory):
    repository, linked = make_repository(RIGHT), tmp_path_factory.mktemp("é x") / "linked"
    git(repository, "worktree", "add", "-q", str(linked))
    result = await raced(options={"cwd": linked}, branch=True, apply=True, commit=True)
    assert result.extra["applied"]["commit"] == git(repository, "rev-parse", "change")
    assert git(linked, "log", "--format=%s") == "Greet properly\nStart"
    assert git(linked, "status", "--short", "--branch") == "## change"
    assert git(repository, "status", "--short", "--branch") == "## main"
    git(linked, "switch", "-q", "linked")
    assert (await raced(options={"cwd": linked}, branch=True)).extra["base_checks"]["tests"]


async def test_a_repository_with_no_commit_yet_can_be_raced_on():
    repository = make_repository(RIGHT)
    git(repository, "update-ref", "-d", "HEAD")
    assert (await raced(apply=True)).extra["applied"]["paths"] == ["greeting"]


async def test_apply_wants_a_winner_or_a_name_and_an_unchanged_file():
    repository = make_repository()
    await race()
    for request, refusal in [
        ({}, "no winner yet"),
        ({"agent": "crash"}, "did not submit"),
        ({"agent": "rihgt"}, "no agent"),
        ({"run": "1999"}, "no run with the id"),
    ]:
        with pytest.raises(BakeoffError, match=refusal):
            await land(**request)
    write(repository, {"greeting": "mine\n"})
    with pytest.raises(BakeoffError, match="changed since the run: greeting"):
        await land(agent="right")


async def test_a_patch_can_be_applied_first_and_committed_later_but_once():
    repository = make_repository(RIGHT)
    write(repository, {"sub/notes": "mine\n"})
    await raced(apply=True)
    assert (await land(commit=True))["commit"] == git(repository, "rev-parse", "HEAD")
    assert (await land(commit=True))["commit"] is None
    assert git(repository, "status", "--porcelain") == "M sub/notes"


async def test_commit_refuses_a_file_that_held_uncommitted_edits_at_the_start():
    repository = write(make_repository(RIGHT), {"greeting": "mine\n"})
    result = await raced(apply=True, commit=True)
    assert (result.exit_status, result.extra["winner"]) == (1, "right")
    assert "uncommitted edits" in result.error.message
    assert (repository / "greeting").read_text() == "mine\n"
    await land()
    with pytest.raises(BakeoffError, match="uncommitted edits"):
        await land(commit=True)


async def test_a_run_fails_only_when_every_agent_does():
    make_repository()
    result = await race(agents=["crash"])
    assert (result.status, result.exit_status) == ("failed", 1)
    assert "out of luck" in result.error.detail


@pytest.mark.parametrize(
    ("asked", "options", "said"),
    [
        ({"spec": Path("missing.md")}, {}, "cannot read the spec"),
        ({"description": " "}, {}, "is empty"),
        ({"spec": Path("change.md"), "description": "x"}, {}, "exactly one"),
        ({"commit": True}, {}, "needs --apply"),
        ({"branch": True}, {"agents": ["nobody"]}, "no agent"),
        ({"branch": True, "verify_agents": ["nobody"]}, {}, "no agent"),
        ({"branch": True}, {"extra_context": [Path("missing")]}, "extra context"),
    ],
)
async def test_bad_input_leaves_no_trace(asked, options, said):
    before = contents(make_repository())
    with pytest.raises(UsageError, match=said):
        await raced(options=options, **asked)
    assert contents(Path.cwd()) == before


def test_a_check_that_cannot_start_ends_the_command_before_any_agent():
    make_repository(checks={"lint": "no-such-linter ."})
    ran = bakeoff("auto", "--spec", "change.md", "--json", expect=2)
    assert 'the check "lint" does not run' in ran.json["error"]["message"]
    assert (ran.rows, list(Path(".bakeoff").glob("runs/*"))) == ([], [])


def test_ctrl_c_keeps_what_the_others_made_and_resume_does_only_the_rest(tmp_path_factory):
    signals = tmp_path_factory.mktemp("signals")
    slow = f"until [ -e {signals}/go ]; do sleep 0.05; done; {FIX}; echo more > more"
    agents = {**RIGHT, "slow": slow}
    repository = make_repository(agents, more=f"[sandbox]\nallow_read = ['{signals}']")
    process = start("run", "--spec", "change.md", "--json", "--trust")
    transcript = wait_until(lambda: [*repository.glob(".bakeoff/runs/*/right-*/detail.jsonp")])[0]
    process.send_signal(signal.SIGINT)
    stopped, written = finish(process, 130), os.stat(transcript).st_mtime_ns
    assert [row["status"] for row in stopped.rows] == ["completed", "interrupted"]
    write(signals, {"go": ""})
    resumed = bakeoff("auto", "--resume", "last", "--json").json
    assert (resumed["id"], resumed["winner"]) == (stopped.json["id"], "right")
    assert by_agent(resumed, "rank") == {"right": 1, "slow": 2}
    assert os.stat(transcript).st_mtime_ns == written


def test_first_use_writes_settings_and_says_so(home):
    (make_repository() / "bakeoff.toml").unlink()
    write(home, {".config/bakeoff/config.toml": settings(RIGHT)})
    ran = bakeoff("auto", "--description", "Mend it", "--json", env={"PATH": "/usr/bin:/bin"})
    assert "first use: wrote" in ran.stderr
    assert (ran.json["winner"], Path("bakeoff.toml").exists()) == ("right", True)


@pytest.mark.slow
def test_the_demo_races_with_no_key_and_says_that_it_is_scripted(tmp_path):
    ran = bakeoff("demo", "--race", "--json", env={"TMPDIR": str(tmp_path)})
    paths = {it["kind"]: Path(it["path"]) for it in ran.json["artifacts"]}
    assert (ran.json["winner"], ran.json["ground"]) == ("careful", "judges")
    assert "scripted" in ran.stderr and "scripted" in paths["report"].read_text()
    assert git(paths["repository"], "log", "-1", "--format=%s") == "Keep accented letters in slugs"


@pytest.mark.slow
def test_what_a_patch_leaves_out_is_named_everywhere():
    make_repository({"a": f"touch made.log nohup.out; {FIX}"})
    ran = bakeoff("run", "--spec", "change.md")
    assert "Left out: of a's patch, made.log, nohup.out" in ran.stdout
    assert "made.log, nohup.out" in bakeoff("show", "last").stdout
    assert "left out\nmade.log\nnohup.out" in bakeoff("show", "last", "--transcript").stdout
    verified = bakeoff("verify", "--run", "last", "--json").json
    assert by_agent(verified, "left_out") == {"a": ["made.log", "nohup.out"]}


async def test_a_race_in_a_sparse_partial_clone_keeps_what_is_not_on_disk(monkeypatch):
    origin = make_repository({"a": "test ! -e far/remote && echo more >> far/long"})
    git(write(origin, {"far/long": "line\n" * 50, "far/remote": "remote\n"}), "add", "far")
    git(origin, "commit", "-qm", "Add far")
    git(origin, "config", "uploadpack.allowFilter", "true")
    git(origin, "clone", "-q", "--filter=blob:none", "--sparse", origin.as_uri(), ".git/clone")
    clone = origin / ".git/clone"
    git(clone, "cat-file", "blob", "HEAD:far/long")
    git(clone, "config", "user.name", "A")
    git(clone, "config", "user.email", "a@example.org")
    monkeypatch.chdir(clone)
    ran = bakeoff("run", "--spec", "change.md")
    assert "has not fetched: far/remote" in " ".join(ran.stderr.split())
    await land(agent="a", commit=True)
    assert git(clone, "show", "HEAD:far/long") == "line\n" * 50 + "more"
    assert git(clone, "status", "--porcelain") == ""


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["all", "first", "cascade"])
async def test_an_error_that_stops_the_trials_is_raised_as_it_is(strategy, monkeypatch):
    async def fail(*_, **__):
        raise BakeoffError("the ledger is gone")

    make_repository(RIGHT, checks={})
    monkeypatch.setattr("bakeoff.engine.scheduler.Scheduler.run_trials", fail)
    with pytest.raises(BakeoffError, match="the ledger is gone"):
        await run(RaceRequest(spec=Path("change.md"), strategy=strategy), Options(), Observer())
