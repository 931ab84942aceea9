import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.files import contents, git, write

from bakeoff.core.candidate import Candidate
from bakeoff.core.errors import BakeoffError
from bakeoff.workflows.racing.committing import check_committable, check_ready, commit, uncommitted
from bakeoff.workflows.racing.landing import landed, plan
from bakeoff.workspace import Store
from bakeoff.workspace.folders import parents
from bakeoff.workspace.store import FOLDER

LINES = "".join(f"line {number}\n" for number in range(20))


class Scene:
    """A repository, and a candidate that turns its tree into another."""

    def __init__(self, folder, before, after):
        self.store, self.repository = Store(folder / "state/store"), folder / "repository"
        self.before, self.after = self.tree(before), self.tree(after)
        self.candidate = Candidate.between(
            self.store.put_tree(self.before), self.before, self.after
        )
        self.store.lay(self.before, self.repository)

    def tree(self, files):
        """None is an empty folder; a pair is ("link", target) or ("run", a script)."""
        above = {parent for path in files for parent in parents(path)}
        return {path: self.entry(what) for path, what in files.items() if path not in above}

    def entry(self, what):
        if what is None:
            return FOLDER
        kind, data = what if isinstance(what, tuple) else ("file", what)
        data = data.encode() if isinstance(data, str) else data
        if kind == "link":
            return self.store.put_link(data)
        return self.store.put_entry(data, 0o755 if kind == "run" else 0o644)

    def now(self):
        return self.store.snapshot(self.repository, lambda path: path == ".git")

    def apply(self, merge=False, message=None):
        changes = plan(self.store, self.repository, self.candidate, merge=merge)
        with landed(self.store, self.repository, changes):
            if message:
                commit(self.repository, self.candidate, message)
        return changes

    def under_git(self):
        git(self.repository, "init", "-q")
        git(self.repository, "config", "user.name", "Test")
        git(self.repository, "config", "user.email", "test@example.org")
        git(self.repository, "add", "-A")
        git(self.repository, "commit", "-qm", "Start", "--allow-empty")
        return self


BEFORE = {
    "binary": b"\0\1\2",
    "deleted": "x",
    "old/name": "moved",
    "mode": "#!/bin/sh\n",
    "crlf": b"a\r\nb\r\n",
    "link": ("link", "crlf"),
    "file-to-folder": "x",
    "folder-to-file/inner": "x",
    "folder-to-link/inner": "x",
    "emptied/last": "x",
}
AFTER = {
    "binary": b"\0\xff\xfe",
    "new/name": "moved",
    "empty": "",
    "mode": ("run", "#!/bin/sh\n"),
    "crlf": b"a\r\nc\r\n",
    "link": ("link", "../nowhere"),
    "café 日本.txt": "é",
    os.fsdecode(b"latin-\xe9"): "x",
    "file-to-folder/inner": "y",
    "folder-to-file": "y",
    "folder-to-link": ("link", "new"),
    "emptied": None,
}


def test_every_kind_of_change_lands_byte_for_byte_and_can_be_committed(tmp_path):
    scene = Scene(tmp_path, BEFORE, AFTER).under_git()
    scene.apply(message="Change it all")
    assert scene.now() == scene.after
    assert uncommitted(scene.repository) == set()
    assert git(scene.repository, "log", "--format=%s") == "Change it all\nStart"


names = st.sampled_from(["a", "b", "c d", "é", "-x"])
data = st.sampled_from([b"", b"x\n", b"x\r\n", b"\0\xff"]) | st.binary(max_size=20)
trees = st.dictionaries(
    st.lists(names, min_size=1, max_size=3).map("/".join),
    st.none()
    | data
    | st.tuples(st.just("run"), data)
    | st.tuples(st.just("link"), st.sampled_from(["a", "..", "b/a", "nowhere"])),
    max_size=8,
)


@settings(max_examples=300)
@given(kept=trees, before=trees, after=trees)
def test_the_applied_tree_equals_the_candidates(kept, before, after):
    with tempfile.TemporaryDirectory() as folder:
        scene = Scene(Path(folder), kept | before, kept | after)
        changes = plan(scene.store, scene.repository, scene.candidate)
        with pytest.raises(KeyboardInterrupt), landed(scene.store, scene.repository, changes):
            raise KeyboardInterrupt
        assert scene.now() == scene.before
        scene.apply()
        assert scene.now() == scene.after
        assert scene.apply().paths == []


@pytest.mark.parametrize(
    "edit",
    [{"edited": "mine"}, {"deleted": "mine"}, {"new": "mine"}, {"sub": "mine"}, {"d/more": "mine"}],
)
@pytest.mark.parametrize("merge", [False, True])
def test_work_done_since_the_run_is_never_overwritten(tmp_path, edit, merge):
    before = {"edited": "a", "deleted": "a", "d/inner": "a"}
    scene = Scene(tmp_path, before, {"edited": "b", "new": "b", "sub/file": "b", "d": "b"})
    found = contents(write(scene.repository, edit))
    with pytest.raises(BakeoffError, match=f"since the run: {next(iter(edit))}$"):
        scene.apply(merge)
    assert contents(scene.repository) == found


def test_edits_to_different_lines_merge_only_when_asked(tmp_path):
    scene = Scene(tmp_path, {"a": LINES}, {"a": ("run", "theirs\n" + LINES)})
    write(scene.repository, {"a": LINES + "mine\n"})
    with pytest.raises(BakeoffError) as refusal:
        scene.apply()
    assert "--ignore-base-mismatch" in refusal.value.hint
    scene.apply(merge=True)
    assert contents(scene.repository) == {"a": (True, f"theirs\n{LINES}mine\n".encode())}


def test_nothing_is_written_through_a_link(tmp_path):
    scene = Scene(tmp_path, {"kept": ""}, {"kept": "", "out/file": "x"})
    (scene.repository / "out").symlink_to(write(tmp_path / "outside", {}))
    with pytest.raises(BakeoffError):
        scene.apply()
    assert contents(tmp_path / "outside") == {}


@pytest.mark.parametrize("path", [".git/hooks/x", "a/.GIT/config", ".bakeoff/ledger.db", "../x"])
def test_a_patch_cannot_reach_git_or_the_ledger(tmp_path, path):
    with pytest.raises(BakeoffError, match="outside the working tree"):
        Scene(tmp_path, {}, {path: "x"}).apply()


def test_a_private_file_stays_private_and_an_ignored_one_keeps_its_folder(tmp_path):
    scene = Scene(tmp_path, {"secret": "a", "d/last": "a"}, {"secret": "b", "d": None})
    (write(scene.repository, {"d/cache": "mine"}) / "secret").chmod(0o600)
    scene.apply()
    assert (scene.repository / "secret").stat().st_mode & 0o777 == 0o600
    assert contents(scene.repository / "d") == {"cache": (False, b"mine")}


def test_other_work_stays_out_of_the_commit_and_stays_staged(tmp_path):
    others = {"staged": "a", "edited": "a"}
    scene = Scene(tmp_path, {"a": "a", **others}, {"a": "b", **others}).under_git()
    write(scene.repository, {"staged": "mine", "edited": "mine", "untracked": "mine"})
    git(scene.repository, "add", "staged")
    status = git(scene.repository, "status", "--porcelain")
    scene.apply(message="Fix \x1b[31ma\n\n# Why")
    assert git(scene.repository, "show", "--name-only", "--format=%B") == "Fix a\n\n# Why\n\n\na"
    assert git(scene.repository, "status", "--porcelain") == status


def test_a_commit_that_a_hook_refuses_puts_the_files_back(tmp_path):
    scene = Scene(tmp_path, BEFORE, AFTER).under_git()
    write(scene.repository, {".git/hooks/pre-commit": "#!/bin/sh\necho not today; exit 1\n"})
    (scene.repository / ".git/hooks/pre-commit").chmod(0o755)
    with pytest.raises(BakeoffError) as refusal:
        scene.apply(message="Change")
    assert refusal.value.detail == "not today"
    assert (scene.now(), uncommitted(scene.repository)) == (scene.before, set())


@pytest.mark.parametrize(
    ("path", "why"),
    [("edited", "uncommitted edits"), ("sub/file", "submodule"), ("hooks/pre-commit", "hooks")],
)
def test_a_commit_that_would_hold_or_run_more_than_the_patch_is_refused(tmp_path, path, why):
    repository = Scene(tmp_path, {"edited": "a"}, {}).under_git().repository
    git(repository, "config", "core.hooksPath", "hooks")
    git(write(repository, {"edited": "mine"}), "init", "-q", "sub")
    with pytest.raises(BakeoffError, match=why):
        check_committable(repository, [path], uncommitted(repository))


def test_no_commit_is_tried_in_mid_merge(tmp_path):
    repository = Scene(tmp_path, {}, {}).under_git().repository
    check_ready(repository)
    write(repository, {".git/MERGE_HEAD": git(repository, "rev-parse", "HEAD")})
    with pytest.raises(BakeoffError, match="MERGE_HEAD"):
        check_ready(repository)
