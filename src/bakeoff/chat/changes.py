"""Stores the files as they were before a chat's first command, to show what has changed."""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from bakeoff.core.candidate import Candidate, Entry
from bakeoff.core.errors import BakeoffError, UsageError
from bakeoff.core.files import MB, in_home
from bakeoff.storage.chat_copies import ChatCopies
from bakeoff.storage.git import indexed_paths, run_git, split_paths
from bakeoff.storage.ledger.lock import RootLock
from bakeoff.storage.patch import diff

_MAX_FILES = 50_000
_MAX_BYTES = 500 * MB
_MAX_FILE_BYTES = 2 * MB
_USE_GIT = "use `!git diff`"


class ChatChanges:
    """The changes under `root` since a chat's first command. The methods block."""

    def __init__(self, chat_id: str, root: Path) -> None:
        self._id, self._root, self._copies = chat_id, root, ChatCopies()
        self._store = self._copies.store

    def remember_start(self) -> None:
        """Store the files, unless that was tried before. An error does not stop the command."""
        if self._copies.start_of(self._id):
            return
        with RootLock(self._store.root):
            digest = ""
            with suppress(BakeoffError, OSError):
                digest = self._store.put_tree(self._snapshot())
            self._copies.record_start(self._id, digest, self._root)

    def patch(self) -> str:
        """Return the changes as a patch. Raise `UsageError` if the start is unknown."""
        with RootLock(self._store.root):
            return self._patch()

    def _patch(self) -> str:
        no_copy = UsageError("there is no copy of the files from the start of this chat", _USE_GIT)
        if not (start := self._copies.start_of(self._id)):
            raise no_copy
        base, root = start
        if root != str(self._root):
            raise UsageError(f"this chat began in {root}", "resume it there to see its changes")
        now = self._snapshot()
        if not base or not self._store.has(base):
            raise no_copy
        before = self._store.tree(base)
        changed = {path: entry for path, entry in now.items() if before.get(path) != entry}
        # A file that is only missing from the list has become ignored, and was not deleted.
        gone = (
            path for path in before.keys() - now.keys() if not os.path.isfile(self._root / path)
        )
        candidate = Candidate(base, changed, tuple(sorted(gone)))
        return diff(self._store, candidate).decode(errors="replace")

    def _snapshot(self) -> dict[str, Entry]:
        """Store the current files and return them. Raise `UsageError` if there are too many."""
        if in_home().resolve().is_relative_to(self._root):
            raise UsageError(
                "/diff keeps no copy of your home folder", "chat in a project's folder"
            )
        has_no_link = cache(lambda folder: os.path.realpath(folder) == folder)
        statuses = {}
        with tempfile.TemporaryDirectory(prefix="bakeoff-chat-") as git_dir:
            run_git("init", "--bare", "--template=", git_dir)
            for path in _list_files(self._root, git_dir):
                place = os.path.join(self._root, path)
                with suppress(OSError):
                    if has_no_link(os.path.dirname(place)) and not path.startswith("/"):
                        statuses[path] = os.lstat(place)
        size = sum(
            status.st_size for status in statuses.values() if status.st_size <= _MAX_FILE_BYTES
        )
        if len(statuses) > _MAX_FILES or size > _MAX_BYTES:
            raise UsageError(f"{self._root} is too large for /diff", _USE_GIT)
        entries = {path: self._entry(path, status) for path, status in statuses.items()}
        return {path: entry for path, entry in entries.items() if entry}

    def _entry(self, path: str, status: os.stat_result) -> Entry | None:
        """Store one file, or a note in place of a large one. Return None if it cannot be read."""
        if stat.S_ISDIR(status.st_mode):
            return None
        if status.st_size > _MAX_FILE_BYTES:
            note = f"(too large to compare: {status.st_size:,} bytes, time {status.st_mtime_ns})\n"
            return self._store.put_entry(note.encode(), status.st_mode)
        try:
            return self._store.put_path(f"{self._root}/{path}", status)
        except (PermissionError, FileNotFoundError):
            return None


def _list_files(folder: Path, git_dir: str) -> Iterator[str]:
    """Yield the files that git tracks or does not ignore, also in nested repositories.

    Git runs on the empty `git_dir`, because a command may have written the folder's own `.git`.
    """
    excludes, index = folder / ".git/info/exclude", folder / ".git/index"
    arguments = ["ls-files", "-z", "--others", "--exclude-standard", "--exclude=.bakeoff/"]
    arguments += [f"--exclude-from={excludes}"] if excludes.is_file() else []
    listed = run_git(
        f"--git-dir={git_dir}", "--work-tree=.", *arguments, cwd=folder, user_config=True
    )
    for path in split_paths(listed.stdout):
        if path.endswith("/"):
            yield from (path + inner for inner in _list_files(folder / path, git_dir))
        else:
            yield path
    if index.is_file():
        yield from indexed_paths(index.read_bytes())
