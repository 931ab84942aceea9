"""Works out what a patch changes in the working tree as it is now, without writing there."""

import os
import stat
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bakeoff.core.candidate import Candidate, Entry
from bakeoff.core.errors import BakeoffError
from bakeoff.core.text import format_paths
from bakeoff.storage import Store, run_git
from bakeoff.storage.folders import parents, walk
from bakeoff.storage.git import split_paths
from bakeoff.storage.store import FOLDER, Hasher

_SPECIAL = Entry("link", 0, "", 0)
"""Stands for a FIFO or a device, and equals nothing in any tree."""


class FileChange(NamedTuple):
    """One file or link before and after a change. None means that there is none."""

    path: str
    before: Entry | None
    after: Entry | None


@dataclass(frozen=True)
class Plan:
    """What to change on disk. Each folder comes with its mode."""

    files: tuple[FileChange, ...] = ()
    added_folders: Mapping[str, int] = field(default_factory=dict)
    removed_folders: Mapping[str, int] = field(default_factory=dict)
    """Each is removed only if it ends up empty."""
    sparse: tuple[str, ...] = ()
    """The patch's files that were outside the sparse checkout."""

    def __bool__(self) -> bool:
        return bool(self.files or self.added_folders or self.removed_folders)

    @property
    def paths(self) -> list[str]:
        return [change.path for change in self.files]

    def reversed(self) -> "Plan":
        files = tuple(FileChange(path, after, before) for path, before, after in self.files)
        return Plan(files, self.removed_folders, self.added_folders, self.sparse)


def file_changes(store: Store, candidate: Candidate) -> list[FileChange]:
    """Return the candidate's changes to the files of its starting tree."""
    check_inside(candidate.paths)
    base = store.tree(candidate.base)
    changes = (
        FileChange(path, _file(base.get(path)), _file(candidate.changed.get(path)))
        for path in candidate.paths
    )
    return [change for change in changes if change.before != change.after]


def check_inside(paths: Collection[str]) -> None:
    """Raise `BakeoffError` if a path leaves the working tree, or is in `.git` or `.bakeoff`."""

    def is_outside(path: str) -> bool:
        parts = path.casefold().split("/")
        reserved = parts[0] in (".bakeoff", ".bakeoff-apply")
        return reserved or not {".git", "..", ".", ""}.isdisjoint(parts)

    if outside := [path for path in paths if is_outside(path)]:
        raise BakeoffError(f"the patch reaches outside the working tree: {format_paths(outside)}")


def make_plan(
    store: Store,
    repository: Path,
    candidate: Candidate,
    sparse: Mapping[str, Entry | None],
    *,
    merge: bool = False,
) -> tuple[Plan, list[FileChange]]:
    """Return what is left to do on disk, and the whole patch as it fits the current files.

    `sparse` holds the patch's files that are outside a sparse checkout, with None for those whose
    content is not known. Raise if a file has changed since the run, unless `merge` can combine
    the two changes.
    """
    patch, on_disk, conflicts = [], [], []
    for change in file_changes(store, candidate):
        actual = file_at(repository, change.path)
        current = (sparse[change.path] or _SPECIAL) if change.path in sparse else actual
        if current not in (change.before, change.after):
            if merge and actual and actual.type == "file":
                store.put_path(f"{repository}/{change.path}", (repository / change.path).lstat())
            if not (merge and (merged := merge_files(store, change, current))):
                conflicts.append(change.path)
                continue
            change = FileChange(change.path, current, merged)
        patch.append(change)
        if change.after not in (actual, current):
            on_disk.append(change._replace(before=actual))
    plan = _with_folders(repository, candidate, on_disk, sparse)
    if conflicts := sorted({*conflicts, *blocking_files(repository, plan)}):
        _refuse_ignored(repository, conflicts)
        raise _conflict_error(conflicts, sparse, merge)
    return plan, patch


def file_at(folder: Path, path: str) -> Entry | None:
    """Return the entry of the file or link at a path, without following any link to it."""
    place = folder / path
    if not all(is_folder(folder / parent) for parent in parents(path)):
        return None
    try:
        return _file(Hasher().put_path(str(place), place.lstat()) or _SPECIAL)
    except FileNotFoundError:
        return None


def is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def blocking_files(repository: Path, plan: Plan) -> list[str]:
    """Return the files that the plan does not delete, but would overwrite or write through."""
    written = [change.path for change in plan.files if change.after]
    folders = {*plan.added_folders, *(parent for path in written for parent in parents(path))}
    blocking = [path for path in folders if file_at(repository, path)]
    for path in written:
        if _has_folder(repository, path):
            inside = walk(repository / path)
            blocking += [
                f"{path}/{name}" for name, status in inside if not stat.S_ISDIR(status.st_mode)
            ]
    deleted = {change.path for change in plan.files if not change.after}
    return [path for path in blocking if path not in deleted]


def merge_files(store: Store, change: FileChange, current: Entry | None) -> Entry | None:
    """Merge a change into a file that has changed too. Return None if the two conflict."""
    old, new = change.before, change.after
    if not (old and current and new and old.type == current.type == new.type == "file"):
        return None
    mode = current.mode if new.mode == old.mode else new.mode
    if old.sha256 in (current.sha256, new.sha256):
        return (new if old.sha256 == current.sha256 else current)._replace(mode=mode)
    blobs = (store.path(entry.sha256) for entry in (current, old, new))
    done = run_git("merge-file", "--stdout", *blobs, env={"GIT_DIR": os.devnull}, check=False)
    return None if done.returncode else store.put_entry(done.stdout, mode)


def _has_folder(repository: Path, path: str) -> bool:
    """Return whether there is a folder at a path, with no link on the way to it."""
    return all(is_folder(repository / name) for name in (*parents(path), path))


def _file(entry: Entry | None) -> Entry | None:
    """Return the entry, or None if it is a folder."""
    return None if entry == FOLDER else entry


def _with_folders(
    repository: Path, candidate: Candidate, files: Sequence[FileChange], sparse: Collection[str]
) -> Plan:
    """Return a plan of the files, with the folders that they need and those left unused."""
    exists = partial(_has_folder, repository)
    written = [change.path for change in files if change.after]
    kept_empty = [path for path, entry in candidate.changed.items() if entry == FOLDER]
    needed = {
        *kept_empty,
        *(parent for path in (*written, *kept_empty) for parent in parents(path)),
    }
    deleted = [change.path for change in files if not change.after]
    deleted += [
        path for path in candidate.deleted if exists(path) and not os.listdir(repository / path)
    ]
    unused = {name for path in deleted for name in (*parents(path), path)}
    for path in filter(exists, written):
        unused |= {path, *(f"{path}/{name}" for name, _ in walk(repository / path))}
    removed = sorted(filter(exists, unused - needed))
    return Plan(
        tuple(files),
        {path: 0o777 for path in sorted(needed) if not exists(path)},
        {path: stat.S_IMODE((repository / path).stat().st_mode) for path in removed},
        tuple(sorted(sparse)),
    )


def _refuse_ignored(repository: Path, paths: Sequence[str]) -> None:
    """Raise if git ignores any of these files.

    The race never saw them, so the usual message, that they have changed since, would be wrong.
    """
    names = b"".join(b"./" + os.fsencode(path) + b"\0" for path in paths)
    arguments = ("check-ignore", "-z", "--stdin")
    done = run_git(*arguments, cwd=repository, input=names, user_config=True, check=False)
    if ignored := [path.removeprefix("./") for path in split_paths(done.stdout)]:
        raise BakeoffError(
            f"the patch would replace files that git ignores: {format_paths(ignored)}",
            "nothing was applied; move them out of the way",
        )


def _conflict_error(paths: Sequence[str], sparse: Collection[str], merge: bool) -> BakeoffError:
    if unseen := [path for path in paths if path in sparse]:
        return BakeoffError(
            "the patch was made without today's version of files outside the sparse checkout: "
            + format_paths(unseen),
            "nothing was applied; add their folders with `git sparse-checkout add`, and race again",
        )
    verb = "cannot be merged with" if merge else "touches"
    return BakeoffError(
        f"the patch {verb} what has changed since the run: {format_paths(paths)}",
        "nothing was applied; undo those changes or race again"
        + ("" if merge else ", or merge with --ignore-base-mismatch"),
    )
