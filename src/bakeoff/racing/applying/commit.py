"""Commits a patch's own files, and none of the user's other work.

The patch is staged before the commit is made. Wherever the command stops, the index is then never
behind HEAD, so the user's next commit cannot revert the patch.
"""

import os
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from bakeoff.core.errors import BakeoffError, UsageError
from bakeoff.core.text import format_paths, printable
from bakeoff.racing.applying.index import (
    GitEntries,
    GitEntry,
    UserGit,
    was_stopped,
    write_git_objects,
)
from bakeoff.racing.applying.journal import Intent
from bakeoff.racing.applying.plan import FileChange
from bakeoff.storage import Store, ask_git, matches
from bakeoff.storage.checkout import uncommitted_paths
from bakeoff.storage.folders import parents

_OPERATION_MARKERS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
_HOOK_SETTINGS = (".husky", ".pre-commit-config.yaml", "*lefthook*", ".lintstagedrc*")
_COMMIT_BY_HAND_HINT = "nothing was applied; apply without --commit, and commit by hand"
_STALE_LOCK_SECONDS = 2
"""A running git holds the lock on a branch for far less than this."""


def check_identity(repository: Path) -> None:
    """Raise `UsageError` if git has no author's name and email address."""
    if not ask_git(repository, "var", "GIT_AUTHOR_IDENT"):
        hint = "set user.name and user.email with `git config`, or apply without committing"
        raise UsageError("git does not know who you are", hint)


def check_ready(repository: Path) -> None:
    """Raise `UsageError` if git cannot commit now, as in the middle of a merge."""
    git = UserGit(repository)
    markers = [name for name in _OPERATION_MARKERS if git.git_path(name).exists()]
    if marker := next(iter(markers), "") or ("" if git.wait_for_index() else "index.lock"):
        message = f"git is in the middle of something: {marker} exists"
        remedy = "finish that first" if markers else "wait for git, or delete it if none is running"
        raise UsageError(message, f"{remedy}, or leave out --commit")
    check_identity(repository)


def check_outside_submodules(git: UserGit, head: str, paths: Sequence[str]) -> None:
    """Raise `BakeoffError` if any of the paths is in a submodule or a nested repository."""
    entries = git.commit_entries(head).items()
    submodules = {path for path, entry in entries if entry.mode == "160000"}

    def is_repository(folder: str) -> bool:
        return folder in submodules or os.path.lexists(git.repository / folder / ".git")

    inside = [path for path in paths if any(map(is_repository, parents(path)))]
    _refuse("a commit here cannot hold what lies in a submodule", inside)


def entries_to_commit(
    git: UserGit, store: Store, head: str, patch: Sequence[FileChange], scratch: Path
) -> dict[str, GitEntry | None]:
    """Return the patch's index entries that HEAD lacks.

    Raise `BakeoffError` if a commit would include the user's edits, or run hooks that the patch
    changes.
    """
    paths = [change.path for change in patch]
    check_outside_submodules(git, head, paths)
    hooks = git.repository / ask_git(git.repository, "rev-parse", "--git-path", "hooks")
    hook_files = (os.path.relpath(hooks, git.repository), *_HOOK_SETTINGS)
    _refuse(
        "a commit would run the agent's hooks",
        [path for path in paths if matches(path, hook_files)],
    )

    committed, staged = git.commit_entries(head), git.index_entries()
    wanted = write_git_objects(git, store, head, patch, scratch)
    # A file can differ from HEAD only because an earlier `apply` wrote this very patch.
    dirty = uncommitted_paths(git.repository) | git.index_flags().keys()
    originals = [FileChange(path, before, before) for path, before, _ in patch if path in dirty]
    edited = [
        path
        for path, original in write_git_objects(git, store, head, originals, scratch).items()
        if committed.get(path) not in (original, wanted[path])
        or staged.get(path) not in (committed.get(path), wanted[path])
    ]
    _refuse("your uncommitted edits would be committed with it", edited)
    return {path: entry for path, entry in wanted.items() if entry != committed.get(path)}


def _refuse(problem: str, paths: Sequence[str]) -> None:
    """Raise the error for a patch that cannot be committed, if there are any `paths`."""
    if paths:
        raise BakeoffError(
            f"cannot commit the patch; {problem}: {format_paths(paths)}", _COMMIT_BY_HAND_HINT
        )


class PatchCommit:
    """The commit of one apply. It is made from an index of its own, kept in `folder`."""

    def __init__(self, git: UserGit, folder: Path, intent: Intent) -> None:
        self._git, self._intent = git, intent
        self._index, self._started = folder / "index", folder / "commit-started"

    def prepare(self) -> None:
        """Build the index to commit: HEAD and the patch, without what the user has staged."""
        git = self._git
        # It starts as a copy, so that hooks see which files are outside a sparse checkout.
        if (users_index := git.git_path("index")).exists():
            shutil.copy2(users_index, self._index)
        head = ("--reset", self._intent.head) if self._intent.head else ("--empty",)
        git.run("-c", "core.splitIndex=false", "read-tree", *head, index=self._index)
        git.set_entries(self._intent.staged, self._index)

    def make(self, message: str) -> None:
        """Stage the patch and commit it, as the user and with the user's hooks."""
        self._set_entries(self._intent.staged)
        self._started.touch()
        if self._git.resolve("HEAD") != self._intent.head:
            raise BakeoffError("HEAD moved while the patch was being applied")
        status, output = self._git.change(
            *("commit", "--quiet", "--cleanup=whitespace", "--file=-"),
            input=printable(message).encode(),
            index=self._index,
            hooks=True,
        )
        if was_stopped(status):
            raise BakeoffError("git was stopped before it made the commit", detail=output)
        if status:
            hint = "fix what git or its hook reports, or apply without --commit"
            raise BakeoffError("git refused the commit", hint, output)

    def find(self) -> str | None:
        """Return the commit that holds the patch, if one was made and HEAD still leads to it."""
        git, start = self._git, self._intent.head
        if not self._intent.staged or (head := git.resolve("HEAD")) in ("", start):
            return None
        since = git.line("rev-list", "--first-parent", head, *([f"^{start}"] if start else []))
        wanted = git.index_entries(self._index)  # with what the hooks changed
        for commit in since.split()[-1:] + since.split()[:1]:
            entries = git.commit_entries(commit)
            if all(entries.get(path) == wanted.get(path) for path in self._intent.staged):
                return commit
        return None

    def altered_paths(self, commit: str) -> list[str]:
        """Return the paths in which `commit` is not the earlier HEAD with the patch."""
        expected, committed = self._expected_entries(), self._git.commit_entries(commit)
        paths = expected.keys() | committed.keys()
        return sorted(path for path in paths if expected.get(path) != committed.get(path))

    def update_index(self) -> None:
        """Update the user's index for the files that a hook changed or added in the commit."""
        git, expected = self._git, self._expected_entries()
        committed, current = git.commit_entries(git.resolve("HEAD")), git.index_entries()
        behind = {
            path: committed.get(path)
            for path in expected.keys() | committed.keys()
            if current.get(path) == expected.get(path) != committed.get(path)
        }
        self._set_entries(behind)

    def unstage(self, keep: Sequence[str]) -> None:
        """Restore the index entries that still hold what `make` staged."""
        current, before = self._git.index_entries(), self._intent.index
        self._set_entries(
            {
                path: before.get(path)
                for path, entry in self._intent.staged.items()
                if path not in keep and current.get(path) == entry != before.get(path)
            }
        )

    def remove_stale_locks(self) -> None:
        """Remove the locks on HEAD and its branch that our own git left when it was killed."""
        if not self._started.exists():
            return
        branch = self._git.line("branch", "--show-current")
        for name in ("HEAD", *([f"refs/heads/{branch}"] if branch else [])):
            lock = self._git.git_path(f"{name}.lock")
            if (made := _modified(lock)) >= _modified(self._started):
                time.sleep(max(0, min(made - time.time(), 0) + _STALE_LOCK_SECONDS))
                if _modified(lock) == made:
                    lock.unlink(missing_ok=True)

    def _expected_entries(self) -> GitEntries:
        """Return what the commit holds if no hook changes it."""
        return {**self._git.commit_entries(self._intent.head), **self._intent.staged}

    def _set_entries(self, entries: GitEntries) -> None:
        self._git.set_entries(entries)
        self._git.set_flags(self._intent.flags)


def _modified(path: Path) -> float:
    """Return a file's modification time, or 0 if it does not exist."""
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return 0
