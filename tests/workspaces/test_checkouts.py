"""What an agent's git shows of the user's checkout, and what its patch holds."""

import shutil
from dataclasses import replace

import pytest
from support.files import git, write
from support.workspaces import attempt, look, race_of, repository, run, task_of

from bakeoff.core.codec import decode, encode
from bakeoff.core.task import Checkout, Task
from bakeoff.storage import PendingStore
from bakeoff.storage.checkout import sparse_entries
from bakeoff.workspaces import plan

LINES = "".join(f"{number}\n" for number in range(50))
OUTER_FILTER = "git config filter.lfs.process false; git config filter.lfs.required true"
STATE = "git status --short; git log --format=%s"


def commit(repo, files):
    git(write(repo, files), "add", "-A")
    git(repo, "commit", "-q", "--amend", "--no-edit")


def check_out_again(repo, *names):
    for name in names:
        (repo / name).unlink()
    git(repo, "checkout", "--", ".")


def filtered(repo):
    for direction in ("clean", "smudge"):
        git(repo, "config", f"filter.rot.{direction}", "tr a-z n-za-m")
    commit(repo, {".gitattributes": "*.key filter=rot\n", "a [b]'é.key": "plain\n"})


def lfs(repo):
    if not shutil.which("git-lfs"):
        pytest.skip("git-lfs is not installed")
    git(repo, "lfs", "install", "--local", "--skip-repo")
    commit(repo, {".gitattributes": "*.bin filter=lfs -text\n", "big.bin": "large\n"})


def autocrlf(repo):
    git(repo, "config", "core.autocrlf", "true")
    check_out_again(repo, "edited", "other")


def attributes(repo):
    (repo / "wide").write_bytes("wide\n".encode("utf-16-le"))
    rules = "edited eol=crlf\nid ident\nwide working-tree-encoding=UTF-16LE\n"
    commit(repo, {".gitattributes": rules, "id": "$Id$\n"})
    check_out_again(repo, "edited", "id")


def private_attributes(repo):
    write(repo, {".git/info/attributes": "other eol=crlf", ".git/mine": "edited eol=crlf"})
    git(repo, "config", "core.attributesFile", str(repo / ".git/mine"))
    check_out_again(repo, "edited", "other")


def sparse(repo):
    git(repo, "sparse-checkout", "set", "--cone", "--sparse-index", "in")


def partial_clone(repo):
    origin = repo.rename(repo.with_name("origin"))
    git(origin, "config", "uploadpack.allowFilter", "true")
    git(repo.parent, "clone", "-q", "--filter=blob:none", "--sparse", origin.as_uri(), repo)


def no_file_mode(repo):
    git(repo, "config", "core.fileMode", "false")
    for name in ("edited", "other"):
        (repo / name).chmod(0o755)


def assume_unchanged(repo):
    git(repo, "update-index", "--assume-unchanged", "other", "out/long")
    write(repo, {"other": "local\n", "out/long": "local\n"})
    (repo / "other").chmod(0o755)


def submodule(repo):
    library = repository(repo.with_name("library"), {"lib.txt": "1"})
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library), "sub")
    commit(repo, {})


CHECKOUTS = [filtered, autocrlf, attributes, private_attributes, sparse, partial_clone]
CHECKOUTS += [no_file_mode, assume_unchanged, submodule, pytest.param(lfs, marks=pytest.mark.slow)]


@pytest.fixture
def repo(tmp_path):
    files = {"edited": LINES, "other": "other\n", "out/long": LINES, ".gitignore": "*.csv\n"}
    return repository(tmp_path / "repo", files)


async def freeze(factory, task, command, candidate=None):
    async with await factory.create(task, candidate) as workspace:
        await run(workspace, f"set -e; {command}")
        return (await workspace.freeze()).paths, list(workspace.left_out)


@pytest.mark.parametrize("prepare", CHECKOUTS)
async def test_only_real_edits_are_uncommitted_work(bubblewrap, repo, prepare):
    prepare(repo)
    assert git(repo, "status", "--short") == ""
    assert await look(bubblewrap, race_of(bubblewrap, repo), STATE) == "first"

    (repo / "edited").write_bytes((repo / "edited").read_bytes().replace(b"49", b"last"))
    (repo / ".gitignore").unlink()
    task = race_of(bubblewrap, write(repo, {"new": "new\n"}))
    seen = await look(bubblewrap, task, f"{STATE}; git diff --numstat --summary @~ 2>/dev/null")
    assert seen.splitlines() == [
        *("Uncommitted work", "first", "0\t1\t.gitignore", "1\t1\tedited", "1\t0\tnew"),
        *(" delete mode 100644 .gitignore", " create mode 100644 new"),
    ]


async def test_the_agent_sees_and_can_undo_its_edit_of_a_filtered_file(factory, repo):
    filtered(repo)
    command = "echo x | tee -a *.key; git diff --name-only | wc -l; git reset -q --hard; cat *.key"
    assert (await look(factory, race_of(factory, repo), command)).split() == ["x", "1", "plain"]


@pytest.mark.parametrize(
    "rule", ["filter=lfs", "eol=crlf", "ident", "working-tree-encoding=UTF-16"]
)
async def test_a_start_without_history_is_clean_and_survives_a_stash(bubblewrap, rule):
    task = task_of(bubblewrap, {".gitattributes": f"*.dat {rule}\n", "a.dat": "$Id$\n"})
    assert await look(bubblewrap, task, f"{OUTER_FILTER}; touch a.dat; git status --short") == ""
    stash = "echo more >>a.dat; git stash -q && git stash pop -q && od -An -c a.dat | tr -d ' '"
    assert await look(bubblewrap, task, f"{OUTER_FILTER}; {stash}") == r"$Id$\nmore\n"


async def test_a_race_is_clean_under_the_systems_filters(bubblewrap, repo):
    commit(repo, {".gitattributes": "*.dat filter=lfs\n", "a.dat": ""})
    task = race_of(bubblewrap, write(repo, {"new.dat": "words\n"}))
    assert await look(bubblewrap, task, f"{OUTER_FILTER}; touch *.dat; git status --short") == ""


async def test_a_line_appended_outside_the_cone_joins_the_fifty(bubblewrap, repo):
    sparse(repo)
    candidate = await attempt(bubblewrap, race_of(bubblewrap, repo), "echo more >>out/long")
    assert bubblewrap.store.get(candidate.changed["out/long"].sha256).decode() == LINES + "more\n"


@pytest.mark.parametrize("named", [True, False])
async def test_all_of_the_users_ignore_rules_travel_with_the_task(
    bubblewrap, repo, tmp_path, monkeypatch, named
):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    rules = tmp_path / ("mine" if named else "config/git/ignore")
    rules.parent.mkdir(parents=True, exist_ok=True)
    rules.write_bytes(b"\xef\xbb\xbf.aider*\r\ncaf\xe9\r\n*.tmp")
    if named:
        git(repo, "config", "core.excludesFile", str(rules))
    write(repo, {".git/info/exclude": "build/\n!kept.tmp\n", "[gen]/.gitignore": "*\n"})
    task = decode(Task, encode(race_of(bubblewrap, repo)))
    rules.unlink()
    command = "mkdir build [gen]; touch build/{1..6} [gen]/a .aider.x a.tmp kept.tmp; git add -A"
    assert await freeze(bubblewrap, task, command) == (
        ["kept.tmp"],
        [".aider.x", "[gen]/a", "a.tmp", "build/"],
    )


@pytest.mark.parametrize(
    "command",
    [
        "echo '!rates.csv' >>.gitignore",
        "echo '!rates.csv' >data/.gitignore",
        "echo junk.csv >.gitignore",
        "git add -f data/rates.csv",
        "git add -f data/rates.csv; git commit -qm Rates",
        "git add -Nf data/rates.csv",
        "git add -f data/rates.csv; git update-index --index-version 4",
    ],
)
async def test_an_ignored_file_arrives_if_the_agent_says_so(bubblewrap, repo, command):
    command = f"mkdir data; echo 1 | tee data/rates.csv junk.csv; {command}"
    paths, left_out = await freeze(bubblewrap, race_of(bubblewrap, repo), command)
    assert "data/rates.csv" in paths
    assert left_out == ["junk.csv"]


async def test_a_forced_file_survives_a_resume(bubblewrap, repo):
    task = race_of(bubblewrap, repo)
    candidate = await attempt(bubblewrap, task, "touch a.csv; git add -f a.csv")
    assert await freeze(bubblewrap, task, "true", candidate) == (["a.csv"], [])


@pytest.mark.parametrize(
    "damage", ["rm -rf .git", "truncate -s 40 .git/index", "rm .git/index; mkfifo .git/index"]
)
async def test_with_a_damaged_index_the_loss_is_named(bubblewrap, repo, damage):
    command = f"touch a.csv; git add -f a.csv; {damage}"
    assert await freeze(bubblewrap, race_of(bubblewrap, repo), command) == ([], ["a.csv"])


async def test_by_products_stay_out_and_work_that_looks_like_them_arrives(bubblewrap, repo):
    commit(repo, {"tracked.orig": "", "tracked": "", "tests/node_modules/a/index.js": ""})
    task = replace(race_of(bubblewrap, repo), instruction="Add a sample lcov.info.")
    junk = [".aider.chat.history.md", ".claude/settings.local.json", ".edited.swp"]
    junk += [".coverage.host.12.abc", "coverage.xml", "edited.orig", "edited.rej", "nohup.out"]
    work = [".aider.conf.yml", ".claude/settings.json", ".coveragerc", "coverage/report.py"]
    work += ["lcov.info", "sample.orig", "testdata/coverage.xml", "tracked.orig", "other.bak"]
    work += [f"{name}/__init__.py" for name in ("build", "target", "env", "venv", "vendor")]
    work += ["tests/node_modules/a/more.js", "case/node_modules/b.js"]
    unnamed = ["__pycache__/a.pyc", "node_modules/a.js", "env2/pyvenv.cfg"]
    unnamed += ["node_modules/.package-lock.json"]
    paths = " ".join(junk + work + unnamed)
    command = f"""
        for path in {paths}; do mkdir -p $(dirname $path); date >$path; done
        git add -A; git add -f other.bak case/node_modules node_modules
    """
    assert await freeze(bubblewrap, task, command) == (sorted(work), sorted(junk))


@pytest.mark.parametrize("large", [1, plan.LARGE_TREE], ids=["overlay", "copy"])
async def test_special_files_and_empty_folders_are_named(factory, repo, monkeypatch, large):
    monkeypatch.setattr(plan, "LARGE_TREE", large)
    command = "mkfifo pipe; mkdir empty; git init -q nested; rm other"
    assert await freeze(factory, race_of(factory, repo), command) == (
        ["other"],
        ["empty/", "nested/.git", "pipe"],
    )


async def test_a_benchmark_keeps_by_products(bubblewrap):
    command = "mkfifo pipe; touch nohup.out"
    assert await freeze(bubblewrap, task_of(bubblewrap, {}), command) == (["nohup.out"], ["pipe"])


async def test_a_stored_task_cannot_make_git_run_a_program(bubblewrap, repo, tmp_path):
    mark = tmp_path / "ran"
    checkout = Checkout(settings={"filter.x.clean": f"touch {mark}"}, attributes="* filter=x")
    await bubblewrap.prepare(replace(race_of(bubblewrap, repo), checkout=checkout))
    assert not mark.exists()


@pytest.mark.slow
def test_sparse_lfs_files_are_whole_if_local_and_never_downloaded(repo, tmp_path):
    lfs(repo)
    commit(repo, {"out/big.bin": "larger\n"})
    git(tmp_path, "clone", "-q", "--sparse", repo.as_uri(), "clone")
    git(tmp_path / "clone", "lfs", "install", "--local", "--skip-repo")
    sparse(repo)
    store = PendingStore(tmp_path / "store")
    local, remote = (
        store.get(sparse_entries(store, folder)["out/big.bin"].sha256)
        for folder in (repo, tmp_path / "clone")
    )
    assert local == b"larger\n"
    assert remote.startswith(b"version ")
