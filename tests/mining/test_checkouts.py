"""Mining a repository with submodules and Git LFS files."""

import shutil

import pytest
from support.files import git
from support.mining import FAIR, History, reasons, scores
from support.programs import need

from bakeoff.storage import Store
from bakeoff.storage.commit_files import CommitReader

LOCAL = ("-c", "protocol.file.allow=always")


def check(word, path):
    return {f"src/{word}": f"{word}\n", f"tests/{word}.sh": f"t {word} 'cmp src/{word} {path}'\n"}


def with_submodules():
    """Return a history with the submodule `vendor/outer`, which has the submodule `inner`."""
    inner, outer = History({"word": "one\n"}, "inner"), History({"name": "outer\n"}, "outer")
    outer.git(*LOCAL, "submodule", "add", "-q", str(inner.root), "inner")
    outer.commit("Add inner", {})
    history = History()
    history.git(*LOCAL, "submodule", "add", "-q", str(outer.root), "vendor/outer")
    history.git(*LOCAL, "submodule", "update", "-q", "--init", "--recursive")
    history.commit("Add outer", {})
    return history


def with_lfs():
    need("git-lfs")
    history = History()
    history.git("lfs", "install", "--local", "--skip-repo")
    history.commit("Track", {".gitattributes": "*.bin filter=lfs -text\n", "data/a.bin": "one\n"})
    return history


def texts(store, tree):
    return {path: store.get(entry.sha256) for path, entry in tree.items() if entry.type == "file"}


@pytest.mark.slow
async def test_tests_get_the_submodules_of_their_own_commit():
    history, word = with_submodules(), "vendor/outer/inner/word"
    history.commit("One", check("one", word))
    (history.root / word).write_text("two\n")
    for folder in ("vendor/outer/inner", "vendor/outer"):
        git(history.root / folder, "commit", "-qam", "Move on")
    history.commit("Two", check("two", word) | {"tests/one.sh": None})
    history.git("rm", "-q", "vendor/outer")
    history.commit("Remove outer", {})
    assert {name for name, why in reasons(await history.mine()).items() if not why} == {
        "One",
        "Two",
    }
    # No agent could write a submodule's new version, so it comes with the tests.
    assert (history.task("two") / "verifier" / word).read_text() == "two\n"
    assert not (history.task("two") / "solution/vendor").exists()
    assert scores(await history.bench()) == FAIR


@pytest.mark.slow
async def test_a_missing_lfs_file_is_named_and_its_commit_is_tried_again():
    history = with_lfs()
    history.commit("One", check("one", "data/a.bin"))
    changed = {"tests/one.sh": None, "data/a.bin": "two\n"}
    history.commit("Two", check("two", "data/a.bin") | changed)
    objects = history.root / ".git/lfs/objects"
    aside = shutil.move(objects, history.root.parent / "aside")
    first = await history.mine()
    assert all(commit.reason for commit in first.commits)
    assert "lacks data/a.bin" in first.commits[0].detail
    assert "`git lfs fetch --all`" in first.commits[0].detail
    shutil.copytree(aside, objects, dirs_exist_ok=True)
    assert [commit.reason for commit in (await history.mine()).commits[:2]] == [None, None]
    assert (history.task("two") / "verifier/data/a.bin").read_text() == "two\n"
    assert scores(await history.bench()) == FAIR


@pytest.mark.slow
def test_a_pointer_that_lfs_does_not_track_stays_a_pointer(tmp_path):
    history, store = with_lfs(), Store(tmp_path / "store")
    pointer = history.git("show", "HEAD:data/a.bin") + "\n"
    commit = history.commit("Quote", {"example.txt": pointer})
    found = texts(store, CommitReader(store, history.root).read(commit).tree)
    assert (found["data/a.bin"], found["example.txt"]) == (b"one\n", pointer.encode())


@pytest.mark.slow
def test_a_submodule_that_was_never_cloned_is_an_empty_folder(tmp_path):
    git(tmp_path, "clone", "-q", str(with_submodules().root), "clone")
    files = CommitReader(Store(tmp_path / "store"), tmp_path / "clone").read("HEAD")
    assert files.tree["vendor/outer"].type == "dir"
    assert files.missing == {"vendor/outer": "git submodule update --init --recursive"}
