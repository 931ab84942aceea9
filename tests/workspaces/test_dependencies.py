"""`share` and `setup`."""

import asyncio
import os
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.files import contents, write
from support.workspaces import attempt, look, open_factory, race_of, repository, run, task_of

from bakeoff.core.candidate import Candidate
from bakeoff.core.errors import InfrastructureError, UsageError
from bakeoff.workspaces import WorkspaceFactory

IGNORED = {".gitignore": "node_modules\n_version.py\n.env\ndist\ndata/*.csv\n"}
RANDOM = "mkdir -p node_modules && head -c 9 /dev/urandom | base64 >node_modules/id"


@pytest.fixture
def repo(tmp_path):
    tracked = {**IGNORED, "packages/a/index.js": "", "data/README": "1"}
    installed = ["node_modules/x/node_modules/y.js", "packages/a/node_modules/z.js"]
    ignored = dict.fromkeys([*installed, "src/_version.py", ".env", "data/big.csv"], "1")
    return write(repository(tmp_path / "repo", tracked), ignored)


async def test_shared_paths_are_writable_private_and_fresh_for_verification(factory, repo):
    task, before = (
        race_of(factory, repo, share=("**/node_modules", "src/_version.py")),
        contents(repo),
    )
    files = "node_modules/x/node_modules/y.js packages/a/node_modules/z.js src/_version.py"
    candidate = await attempt(factory, task, f"cat {files}; echo 2 | tee {files} node_modules/new")
    assert not candidate.paths
    assert await look(factory, task, f"cat {files}; ! ls .env node_modules/new 2>&-") == "111"
    assert contents(repo) == before


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give files away")
async def test_a_shared_folder_of_another_users_is_writable_too(factory, repo):
    for path in (repo / "node_modules", *repo.glob("node_modules/**/*")):
        os.chown(path, 1234, 1234)
    command = "cd node_modules/x/node_modules && echo 2 >>y.js && cat y.js"
    assert await look(factory, race_of(factory, repo, share=("node_modules",)), command) == "12"


async def test_the_projects_own_compiled_code_is_shared_only_to_a_race(factory, repo):
    race = race_of(factory, write(repo, {"node_modules/.vite/a.js": "1"}), share=("node_modules",))
    assert await look(factory, race, "ls -A node_modules") == ".vite\nx"
    command = "ls -A node_modules; mkdir node_modules/.vite; ls -A node_modules/.vite"
    assert await look(factory, replace(race, from_working_tree=False), command) == "x"


async def test_two_sandboxes_of_a_workspace_can_both_write_to_a_shared_folder(factory, repo):
    task = race_of(factory, repo, share=("node_modules",))
    async with await factory.create(task) as workspace, workspace.sandbox() as first:
        await run(workspace, "touch node_modules/second")
        done = await first.run("echo 2 >>node_modules/x/node_modules/y.js && ls node_modules")
    assert done.output.split() == ["second", "x"]


async def test_a_share_never_covers_tracked_files_or_includes_git(factory, repo):
    write(repo, {".git/secret": "1"})
    task = race_of(factory, repo, share=("data", ".g*"))
    candidate = await attempt(
        factory, task, "cat data/big.csv; test ! -e .git/secret; : >data/README"
    )
    assert candidate.paths == ["data/README"]


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
async def test_deny_read_holds_inside_a_share(tmp_path, repo, backend):
    denied = (str(repo / ".env"), str(repo / "node_modules/x"))
    factory = await open_factory(tmp_path, backend, deny_read=denied)
    command = "cat .env node_modules/x/*/y.js packages/a/node_modules/z.js 2>&-"
    assert await look(factory, race_of(factory, repo, share=("**",)), command, expect=1) == "1"


async def test_a_link_in_a_shares_way_is_neither_followed_nor_replaced(factory, repo, tmp_path):
    task, outside = race_of(factory, repo, share=("**/node_modules",)), write(tmp_path / "out", {})
    link = factory.store.put_link(bytes(outside))
    candidate = Candidate(task.base, {"packages/a": link}, ("packages/a/index.js",))
    assert await look(factory, task, "readlink packages/a", candidate) == str(outside)
    assert not list(outside.iterdir())


@pytest.mark.parametrize(("share", "said"), [("../up", "not a path inside"), ("no", "is missing")])
async def test_a_bad_share_is_refused_before_spending(bubblewrap, repo, share, said):
    with pytest.raises(UsageError, match=said):
        await bubblewrap.check(task_of(bubblewrap, {}, share=(share,), share_root=str(repo)))


async def test_a_race_skips_a_share_that_is_not_installed(bubblewrap, repo):
    assert await look(bubblewrap, race_of(bubblewrap, repo, share=(".venv",)), "echo ok") == "ok"


async def test_setup_runs_once_and_again_only_when_an_input_changes(factory):
    task = task_of(factory, {"lock": "1"}, setup=RANDOM)
    later = WorkspaceFactory(factory.store, factory.backend, factory.policy)
    seen = await asyncio.gather(*(look(factory, task, "cat node_modules/id") for _ in range(3)))
    assert {*seen} == {await look(later, task, "cat node_modules/id")}
    for other in (
        task_of(factory, {"lock": "2"}, setup=RANDOM),
        task_of(factory, {"lock": "1"}, setup=RANDOM + " "),
        task_of(factory, {"lock": "1"}, setup=RANDOM, env={"A": "1"}),
    ):
        assert await look(factory, other, "cat node_modules/id") not in seen


async def test_setup_builds_on_a_share_and_sees_it_change(factory, repo):
    setup = "cat node_modules/x/*/y.js >node_modules/copy"
    task = race_of(factory, repo, share=("node_modules",), setup=setup)
    assert await look(factory, task, "cat node_modules/copy") == "1"
    assert not (repo / "node_modules/copy").exists()
    write(repo, {"node_modules/x/node_modules/y.js": "22"})
    later = WorkspaceFactory(factory.store, factory.backend, factory.policy)
    assert await look(later, task, "cat node_modules/copy") == "22"


async def test_what_setup_made_is_there_but_is_not_the_agents_work(factory):
    setup = f"{RANDOM}; echo 2 | tee lock made edited ~/tool; rm gone"
    task = task_of(factory, {"lock": "1", "gone": "1"}, setup=setup)
    candidate = await attempt(factory, task, "echo 3 | tee edited ~/tool node_modules/id")
    assert candidate.paths == ["edited"]
    seen = await look(factory, task, "cat lock made edited ~/tool; test ! -e gone", candidate)
    assert seen.split() == ["2", "2", "3", "2"]


async def test_gems_that_setup_installed_reach_the_verifier_unchanged(factory):
    task = task_of(factory, {}, setup="mkdir -p vendor/bundle; echo 1 >vendor/bundle/gem")
    candidate = await attempt(factory, task, "grep 1 vendor/bundle/gem; echo 2 >vendor/bundle/gem")
    assert not candidate.paths
    assert await look(factory, task, "cat vendor/bundle/gem", candidate) == "1"


async def test_only_the_candidates_files_are_newer_than_what_setup_built(factory):
    task = task_of(factory, {"a.c": "1", "z.c": "1"}, setup="sleep 0.02; touch m.o")
    candidate = await attempt(factory, task, "echo 2 >a.c")
    assert await look(factory, task, "find *.c -newer m.o", candidate) == "a.c"
    await look(factory, task, "test m.o -nt z.c")


async def test_a_race_never_carries_ignored_files_that_setup_built(factory, repo):
    task = race_of(factory, repo, setup="mkdir dist; echo 1 | tee dist/a dist/b")
    assert not (await attempt(factory, task, "echo 2 >dist/a; rm dist/b")).paths


async def test_setup_is_sandboxed_and_its_failure_is_an_infrastructure_error(factory, home):
    write(home, {"secret": "1"})
    with pytest.raises(InfrastructureError, match="setup failed with status 1") as caught:
        await factory.prepare(task_of(factory, {}, setup=f"echo starting; cat {home}/secret"))
    assert "starting" in caught.value.detail


@pytest.fixture
def mirror(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=write(tmp_path / "www", {"pkg": "here"}))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def download(url):
    code = "import sys, urllib.request as it; print(it.urlopen(sys.argv[1]).read().decode())"
    return f'no_proxy= NO_PROXY= python3 -c "{code}" "{url}"'


async def test_setup_reaches_the_users_mirror_and_an_agent_does_not(bubblewrap, home, mirror):
    write(home, {".config/pip/pip.conf": f"[global]\nindex-url = http://me:hush@{mirror}\n"})
    task = task_of(bubblewrap, {}, setup=download("$PIP_INDEX_URL/pkg") + " >got")
    seen = await look(bubblewrap, task, f"cat got; env; {download('$PIP_INDEX_URL/pkg')}", expect=1)
    assert seen.startswith("here") and "hush" not in seen


async def test_a_host_refused_to_setup_is_named_with_its_flag(bubblewrap, mirror):
    with pytest.raises(InfrastructureError) as caught:
        await bubblewrap.prepare(task_of(bubblewrap, {}, setup=download(f"http://{mirror}/pkg")))
    assert f"--allow-host {mirror}" in caught.value.hint
