"""What a workspace shows, keeps and leaves behind."""

import asyncio
import os
import shutil
from dataclasses import replace

import pytest
from support.files import write
from support.workspaces import (
    attempt,
    look,
    open_factory,
    race_of,
    repository,
    run,
    task_of,
    tree_of,
)

from bakeoff.core.errors import InfrastructureError, UsageError
from bakeoff.core.isolation import SandboxExtras
from bakeoff.core.outcomes import ExitStatus, Stop
from bakeoff.core.task import Verifier
from bakeoff.storage import diff
from bakeoff.workspaces import WorkspaceFactory, prune_scratch, scratch, solve
from bakeoff.workspaces.plan import LARGE_TREE


def trials(factory):
    return list(scratch.scratch_root(factory.policy).glob("trials/*"))


async def test_verification_has_the_path_that_generation_had(factory):
    task = task_of(factory, {"a": "1"})
    async with await factory.create(task, name="trial") as workspace:
        await run(workspace, "pwd >where")
        candidate = await workspace.freeze()
    async with await factory.create(task, candidate, name="trial") as workspace:
        await run(workspace, 'test "$(cat where)" = "$PWD"')
    assert not trials(factory)


async def test_mount_names_the_path_inside(bubblewrap):
    assert await look(bubblewrap, task_of(bubblewrap, {}, mount="/app/x"), "pwd") == "/app/x"
    await bubblewrap.check(usual := task_of(bubblewrap, {"a": "1"}, mount="/usr/src/some-app"))
    assert await look(bubblewrap, usual, "cat /usr/src/some-app/a") == "1"
    for mount, said in (("/usr", "would cover"), ("/usr/lib/some-app", "read-only system folder")):
        with pytest.raises(UsageError, match=said):
            await bubblewrap.check(task_of(bubblewrap, {}, mount=mount))


async def test_landlock_refuses_a_verifier_that_counts_on_the_mount(tmp_path):
    factory = await open_factory(tmp_path, "landlock")
    task = task_of(factory, {}, mount="/some-app")
    await factory.check(replace(task, verifier=Verifier("test -e tests/some-app")))
    with pytest.raises(UsageError, match="names /some-app"):
        await factory.check(replace(task, verifier=Verifier("test -e /some-app/made")))


@pytest.mark.parametrize("umask", [0o022, 0o002])
async def test_a_mode_that_the_agent_chose_is_kept_and_the_umask_is_not(factory, umask):
    before = os.umask(umask)
    try:
        task = task_of(factory, {"key": "1", "same": "1"})
        candidate = await attempt(factory, task, "touch new run; chmod 600 key; chmod 750 run")
        seen = await look(factory, task, "stat -c %a key run", candidate)
    finally:
        os.umask(before)
    modes = {path: entry.mode for path, entry in candidate.changed.items()}
    assert (modes, seen) == ({"key": 0o600, "new": 0o644, "run": 0o750}, "600\n750")
    patch = diff(factory.store, candidate)
    assert b"key" not in patch and b"new file mode 100755" in patch


async def test_an_archive_of_another_users_files_can_be_unpacked(factory):
    command = "tar --owner=1234 --group=1234 -cf t.tar a && rm a && tar -xf t.tar && cat a"
    assert await look(factory, task_of(factory, {"a": "1"}), command) == "1"


async def test_a_name_in_use_gets_another_folder(factory):
    task = task_of(factory, {"a": "1"})
    async with (
        await factory.create(task, name="x") as one,
        await factory.create(task, name="x") as two,
    ):
        await run(one, "rm a")
        await run(two, "cat a")


async def test_context_is_read_only_and_not_frozen(factory):
    task = replace(task_of(factory, {}), context=tree_of(factory.store, {"notes.md": "read me"}))
    command = 'cd "$BAKEOFF_CONTEXT" && ! (echo x >notes.md) 2>/dev/null && cat notes.md'
    assert await look(factory, task, command) == "read me"
    assert not (await attempt(factory, task, "true")).paths


async def test_a_staged_folder_is_seen_only_by_the_sandbox_that_needs_it(factory):
    async with await factory.create(task_of(factory, {})) as workspace:
        mount = workspace.stage("report")
        await run(workspace, f"echo 1 >{mount.target}/r", extras=SandboxExtras((mount,)))
        await run(workspace, f"cat {mount.target}/r", expect=1)
        assert (mount.source / "r").read_text() == "1\n"
        assert not list(workspace.stage("report").source.iterdir())


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
async def test_rivals_and_the_store_stay_hidden_under_an_opened_folder(tmp_path, backend):
    factory = await open_factory(
        write(tmp_path, {"open": "1"}), backend, allow_read=(str(tmp_path),)
    )
    task = task_of(factory, {"a": "1"})
    async with await factory.create(task) as mine, await factory.create(task) as rival:
        await run(mine, f"cat {tmp_path}/open")
        await run(mine, f"cat {rival.host_workspace}/a", expect=1)
        await run(mine, f"cat {factory.store.path(task.base)}", expect=1)


async def test_one_trial_cannot_spoil_the_seed_for_the_next(factory):
    task = task_of(factory, {"a": "1"})
    await look(
        factory, task, 'echo 2 >a; rm -rf "$(cat .git/objects/info/alternates)"/*', expect=None
    )
    assert await look(factory, task, "cat a; git show @:a") == "11"


async def test_dependencies_and_caches_are_not_frozen_unless_the_base_holds_them(factory):
    task = task_of(factory, {"vendor/node_modules/x.js": "1"})
    command = """
        mkdir -p a/node_modules/b pkg/__pycache__ env built .venv/bin vendor/bundle/ruby bundle
        touch vendor/bundle/ruby/gem.rb bundle/own.rb
        touch a/node_modules/b/c pkg/__pycache__/x.pyc env/pyvenv.cfg built/CACHEDIR.TAG mine
        touch .venv/bin/python; touch vendor/node_modules/y.js
    """
    paths = (await attempt(factory, task, command)).paths
    assert paths == ["bundle/own.rb", "mine", "vendor/node_modules/y.js"]


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("truncate -s 600M a b", "1,258,291,200 bytes"),
        ("for i in $(seq 30); do mkdir $(printf %0200d 0); cd 0*; done", "path is longer"),
    ],
)
async def test_too_much_is_refused_before_any_of_it_is_stored(bubblewrap, command, reason):
    task = task_of(bubblewrap, {})
    stored = sorted(bubblewrap.store.root.rglob("*"))
    with pytest.raises(Stop, match=reason) as caught:
        await attempt(bubblewrap, task, command)
    assert caught.value.status is ExitStatus.LIMITS_EXCEEDED
    assert sorted(bubblewrap.store.root.rglob("*")) == stored
    assert not trials(bubblewrap)


async def test_a_race_on_a_large_tree_writes_only_its_changes(bubblewrap, tmp_path):
    if not bubblewrap.backend.capabilities.overlay:
        pytest.skip("this kernel has no overlays for ordinary users")
    repo = repository(tmp_path / "repo", {f"d{n % 5}/{n}": "x" for n in range(LARGE_TREE)})
    write(repo, {".gitignore": "node_modules", "d4/node_modules/x": "1"})
    task = race_of(bubblewrap, repo, share=("**/node_modules",))
    async with await bubblewrap.create(task) as workspace:
        await run(
            workspace, "echo y >d0/0; rm d1/1; rm -r d2; mkdir d2; touch d2/2; git commit -qam x"
        )
        candidate = await workspace.freeze()
        assert not (workspace.host_workspace / "d3").exists()
    assert list(candidate.changed) in (["d0/0", "d2/2"], ["d2/2", "d0/0"])
    assert len(candidate.deleted) == LARGE_TREE // 5
    seen = await look(bubblewrap, task, "cat d0/0; ls d2; ls d1 | wc -l", candidate)
    assert seen.split() == ["y", "2", str(LARGE_TREE // 5 - 1)]
    without_package = await attempt(bubblewrap, task, "rm d4/[0-9]*")
    await look(bubblewrap, task, "test ! -e d4/4", without_package)


async def test_a_later_attempt_adopts_the_files_at_the_same_path(factory):
    task = task_of(factory, {"a": "1"})
    where = await run(await factory.create(task, name="first"), "echo 2 >a; echo 3 >~/b; pwd")
    later = WorkspaceFactory(factory.store, factory.backend, factory.policy)
    workspace = await later.adopt(task, "first", "second")
    await later.discard("first")
    assert (await run(workspace, "cat a ~/b; pwd")).split() == ["2", "3", where]
    await later.discard("second")
    assert not trials(factory)


async def test_adoption_waits_for_the_old_sandbox_to_end(factory):
    task = task_of(factory, {})
    async with (await factory.create(task, name="first")).sandbox():
        adopting = asyncio.create_task(factory.adopt(task, "first", "second"))
        assert not (await asyncio.wait([adopting], timeout=0.2))[0]
    assert await adopting


async def test_nothing_is_adopted_that_is_missing_half_made_or_another_tasks(factory):
    task = task_of(factory, {"a": "1"})
    assert await factory.adopt(task, "nobody", "new") is None
    ((await factory.create(task, name="half")).folder / "layout").unlink()
    assert await factory.adopt(task, "half", "new") is None
    await factory.create(task_of(factory, {"a": "2"}), name="other")
    assert await factory.adopt(task, "other", "new") is None
    assert not trials(factory)


async def test_cancelling_leaves_no_scratch(bubblewrap):
    task = task_of(bubblewrap, {str(n): "x" for n in range(50)})
    await bubblewrap.prepare(task)
    making = asyncio.create_task(bubblewrap.create(task))
    await asyncio.sleep(0)
    making.cancel()
    with pytest.raises(asyncio.CancelledError):
        await making
    assert not trials(bubblewrap)


async def test_prune_takes_only_what_is_dead_and_not_wanted(tmp_path):
    dead = await open_factory(tmp_path)
    task, policy, store = task_of(dead, {"a": "1"}), dead.policy, dead.store
    folders = {name: (await dead.create(task, name=name)).folder for name in ("paid", "done", None)}
    elsewhere = WorkspaceFactory(type(store)(tmp_path / "other"), dead.backend, policy)
    theirs = (await elsewhere.create(task_of(elsewhere, {}), name="paid")).folder
    for owner in scratch.scratch_root(policy).glob("owners/*"):
        owner.unlink()  # as a killed process leaves it: there, but not locked
        owner.touch()
    live = await open_factory(tmp_path)
    busy = await live.create(task)

    assert prune_scratch(policy, {store: ["paid"]}, dry_run=True) > 0
    assert len(trials(live)) == 5
    prune_scratch(policy, {store: ["paid"]})
    assert set(trials(live)) == {folders["paid"], theirs, busy.folder}
    os.utime(theirs, (0, 0))
    prune_scratch(policy, {store: []})
    assert set(trials(live)) == {theirs, busy.folder}
    shutil.rmtree(elsewhere.store.root)
    prune_scratch(policy, {store: []})
    assert trials(live) == [busy.folder]
    assert await run(busy, "git show @:a") == "1"


async def test_a_dry_run_of_prune_counts_the_workspaces_of_every_store(tmp_path):
    first = await open_factory(tmp_path)
    second = WorkspaceFactory(type(first.store)(tmp_path / "other"), first.backend, first.policy)
    for factory in (first, second):
        workspace = await factory.create(task_of(factory, {}), name="done")
        (workspace.folder / "large").write_bytes(bytes(1_000_000))
    for owner in scratch.scratch_root(first.policy).glob("owners/*"):
        owner.unlink()
    keep = {first.store: [], second.store: []}
    expected = prune_scratch(first.policy, keep, dry_run=True)
    assert prune_scratch(first.policy, keep) == expected > 2_000_000


async def test_old_caches_go_by_themselves(tmp_path):
    root = scratch.scratch_root((factory := await open_factory(tmp_path)).policy)
    write(root / "cache", {"old/a": "1", "recent/a": "1"})
    os.utime(root / "cache/old", (0, 0))
    await factory.prepare(task_of(factory, {}))
    assert (root / "cache/recent").exists() and not (root / "cache/old").exists()


async def test_new_trials_wait_while_the_disk_is_low(bubblewrap, monkeypatch):
    assert not bubblewrap.low_on_disk()
    monkeypatch.setattr(scratch, "LOW_DISK_BYTES", 2**62)
    messages = []
    waiting = asyncio.gather(*(bubblewrap.wait_for_disk(messages.append) for _ in range(3)))
    assert not (await asyncio.wait([waiting], timeout=0.1))[0]
    monkeypatch.setattr(scratch, "LOW_DISK_BYTES", 1)
    await waiting
    assert len(messages) == 1 and "bakeoff prune" in messages[0]


async def test_a_solution_is_laid_over_the_base(bubblewrap):
    task = task_of(bubblewrap, {"a/b": "1", "c": "1", "d": "1"})
    solution = tree_of(bubblewrap.store, {"a": "2", "c/d": "2", "d": "1"})
    candidate = await solve(bubblewrap, replace(task, solution=solution))
    assert (sorted(candidate.changed), candidate.deleted) == (["a", "c/d"], ("a/b", "c"))


async def test_a_solution_script_runs_in_the_workspace_beside_its_files(factory):
    files = {"solve.sh": 'cp "$(dirname "$0")/new" .; rm old', "new": "2"}
    task = replace(task_of(factory, {"old": "1"}), solution=tree_of(factory.store, files))
    assert (await solve(factory, task)).paths == ["new", "old"]
    broken = replace(task, solution=tree_of(factory.store, {"solve.sh": "echo oh; exit 3"}))
    with pytest.raises(InfrastructureError, match="status 3: oh"):
        await solve(factory, broken)
