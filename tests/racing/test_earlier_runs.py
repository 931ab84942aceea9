"""A race that has ended: showing it, pruning it, and verifying or applying it later."""

import asyncio
from pathlib import Path

import pytest
from support.files import contents, git, write
from support.races import AGENTS, FIX, judge_preferring, make_repository, raced

from bakeoff.admin import history, lookup
from bakeoff.admin.prune import prune
from bakeoff.core.details import RunRef
from bakeoff.core.errors import UsageError
from bakeoff.core.observer import Observer
from bakeoff.engine.options import Options
from bakeoff.racing.applying.apply import apply
from bakeoff.racing.requests import ApplyRequest
from bakeoff.racing.verification import verify

HERE = Path()
JUDGED = {**AGENTS, "judge": judge_preferring("hello")}


async def pruned(**which):
    return (await asyncio.to_thread(prune, Path.cwd(), **which)).extra["stored_bytes"]


async def test_last_after_auto_shows_the_candidates_and_the_winners_patch():
    make_repository(JUDGED, verify=["judge"], run=[*AGENTS, "judge"])
    result = await raced()
    shown = history.show(lookup.locate(HERE, "last"), diff=True)
    assert shown.extra["run"]["command"] == "verify" and "+hello" in shown.extra["diff"]
    assert [row["id"] for row in shown.trials] == [row["id"] for row in result.trials]
    assert shown.artifacts == [result.artifacts[0]]
    assert lookup.locate(HERE, "last", agent="judge").single_trial().task == "run"
    with pytest.raises(UsageError, match="is a verify, not a run"):
        await apply(ApplyRequest(run=shown.id), Options(), Observer())


@pytest.mark.slow
@pytest.mark.parametrize("which", [{"run": "last"}, {"every_run": True}])
async def test_a_pruned_race_can_be_shown_verified_and_applied_and_another_run(which):
    repository = make_repository(JUDGED, verify=["judge"], files={"large": "x" * 100_000})
    await raced()
    assert await pruned(**which) >= 100_000
    assert "+hello" in history.show(lookup.locate(HERE, "last"), diff=True).extra["diff"]
    write(repository, {"large": "only the history has it now"})
    assert (await verify(RunRef("run"), Options(), Observer())).extra["winner"] == "right"

    await pruned(every_run=True)
    await apply(ApplyRequest(commit=True), Options(), Observer())
    assert git(repository, "show", "HEAD:greeting") == "hello"
    write(repository, {"greeting": "helo\n"})
    assert (await raced()).extra["winner"] == "right"


async def test_a_race_whose_starting_files_are_lost_keeps_its_winner():
    repository = write(make_repository({"right": FIX}), {"draft": "never committed"})
    await raced()
    await pruned(every_run=True)
    (repository / "draft").unlink()
    with pytest.raises(UsageError, match=r"were pruned.*: draft"):
        await verify(RunRef("run"), Options(), Observer())
    await apply(ApplyRequest(), Options(), Observer())
    assert contents(repository)["greeting"] == (False, b"hello\n")


@pytest.mark.slow
async def test_verifying_a_race_whose_repository_has_moved_names_the_remedy(monkeypatch):
    repository = make_repository({"right": FIX})
    git(repository, "tag", "v1")  # or else the cached copy of the history would do
    await raced()
    moved = repository.rename(f"{repository}-moved")
    monkeypatch.chdir(moved)
    with pytest.raises(UsageError, match="has been moved or deleted") as refused:
        await verify(RunRef("run"), Options(), Observer())
    assert str(repository) in refused.value.message and "move the repository" in refused.value.hint

    monkeypatch.chdir(moved.rename(repository))
    assert (await verify(RunRef("run"), Options(), Observer())).extra["winner"] == "right"


async def test_what_stops_auto_after_a_paid_stage_is_not_bad_usage():
    repository = make_repository({"drafter": "echo '# Taken'", "racer": FIX}, spec=["drafter"])
    git(repository, "branch", "taken/already")
    result = await raced(description="Mend it", branch=True)
    assert "cannot switch" in result.error.message
    assert (result.exit_status, [row["agent"] for row in result.trials]) == (1, ["drafter"])


async def test_a_candidate_whose_patch_file_was_deleted_can_still_be_applied():
    folder = make_repository({"right": AGENTS["right"]})
    await raced()
    (patch,) = folder.glob(".bakeoff/runs/*/*/diff.patch")
    patch.unlink()
    await apply(ApplyRequest(), Options(), Observer())
    assert (folder / "greeting").read_text() == "hello\n"
