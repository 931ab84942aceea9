"""Reads a workspace's files for `freeze`, either after its agent has ended or while it works."""

import errno
import os
import stat
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from bakeoff.core.candidate import Digest, Entry, digest_of
from bakeoff.core.files import MB, read_untrusted
from bakeoff.storage.folders import Found, Skip, parents, walk
from bakeoff.storage.store import FOLDER, Hasher, Store, plain_mode

_MAX_LIVE_FILE_BYTES = 32 * MB
"""A patch names a larger file without its contents."""
_UNREAD = digest_of(b"unread")
_OPAQUE = "user.overlay.opaque"


class Reader:
    """Reads a workspace to which no process writes any more, and stores its changed files."""

    def __init__(self, root: Path, store: Store) -> None:
        self.root = root
        self._store = store

    def walk(self, skip: Skip) -> Iterator[Found]:
        """Yield each relative path with its `lstat`, parents before children."""
        if self.root.is_dir() and not self.root.is_symlink():
            yield from walk(self.root, skip, unlock=True)

    def is_opaque(self, path: str) -> bool:
        """Return whether an overlay marks a folder as deleted and then created again."""
        if sys.platform != "linux":
            return False
        try:
            return os.getxattr(f"{self.root}/{path}", _OPAQUE, follow_symlinks=False) == b"y"
        except OSError as error:
            if error.errno != errno.ENODATA:
                raise
            return False

    def equals(self, path: str, status: os.stat_result, old: Entry) -> bool:
        """Return whether a path still holds what the entry `old` describes."""
        return Hasher().put_path(f"{self.root}/{path}", status) == old

    def put(self, path: str, status: os.stat_result) -> Entry | None:
        """Store a changed path, and return its entry."""
        return self._store.put_path(f"{self.root}/{path}", status)


class LiveReader(Reader):
    """Reads a workspace while its agent works. It changes nothing there, not even a mode.

    The agent may replace a folder with a link at any moment, so each path is opened one part at
    a time. A file that cannot be read counts as unchanged.
    """

    def __init__(self, root: Path, store: Store, *, names_only: bool = False) -> None:
        """With `names_only`, changed files are not stored, and get placeholder digests."""
        super().__init__(root, store)
        self._names_only = names_only
        self._created_ns = 0
        self._changed_at_start: Collection[str] = ()
        self._touched_folders: set[str] = set()

    def trust_times(self, created_ns: int, changed_at_start: Collection[str]) -> None:
        """Do not open the files that have not been touched since the workspace was made."""
        self._created_ns, self._changed_at_start = created_ns, changed_at_start

    def walk(self, skip: Skip) -> Iterator[Found]:
        waiting = [""]
        while waiting:
            prefix = waiting.pop()
            with suppress(OSError), self._open(prefix) as folder:
                for name in os.listdir(folder):
                    if skip(path := prefix + name):
                        continue
                    try:
                        status = os.lstat(name, dir_fd=folder)
                    except OSError:
                        continue
                    yield path, status
                    if stat.S_ISDIR(status.st_mode):
                        waiting.append(path + "/")
                        if status.st_ctime_ns >= self._created_ns:
                            self._touched_folders.add(path)

    def is_opaque(self, path: str) -> bool:
        if sys.platform == "linux":
            with suppress(OSError), self._open(path) as folder:
                return os.getxattr(folder, _OPAQUE) == b"y"
        return False

    def equals(self, path: str, status: os.stat_result, old: Entry) -> bool:
        is_old = status.st_ctime_ns < self._created_ns and path not in self._changed_at_start
        # An old file may have moved here with a renamed folder. A list of names may miss that.
        if is_old and (self._names_only or self._touched_folders.isdisjoint(parents(path))):
            return True
        if status.st_size > _MAX_LIVE_FILE_BYTES:  # its size is unchanged
            return True
        return self._read(Hasher(), path, status) in (old, None)

    def put(self, path: str, status: os.stat_result) -> Entry | None:
        is_skipped = self._names_only or status.st_size > _MAX_LIVE_FILE_BYTES
        if is_skipped and stat.S_ISREG(status.st_mode):
            return Entry("file", plain_mode(status.st_mode), _UNREAD, status.st_size)
        return self._read(Hasher() if self._names_only else self._store, path, status)

    def _read(self, hasher: Hasher, path: str, status: os.stat_result) -> Entry | None:
        if stat.S_ISDIR(status.st_mode):
            return FOLDER
        if stat.S_ISLNK(status.st_mode):
            parent, _, name = path.rpartition("/")
            with suppress(OSError), self._open(parent) as folder:
                return hasher.put_link(os.readlink(os.fsencode(name), dir_fd=folder))
            return None
        data = read_untrusted(self.root.parent, f"{self.root.name}/{path}", status.st_size)
        return None if data is None else hasher.put_entry(data, status.st_mode)

    @contextmanager
    def _open(self, path: str) -> Iterator[int]:
        """Open a folder of the workspace. Raise `OSError` if any part of its path is a link."""
        with ExitStack() as opened:
            folder = None
            for part in (str(self.root), *filter(None, path.split("/"))):
                folder = os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                opened.callback(os.close, folder)
            assert folder is not None
            yield folder


class TemporaryStore(Store):
    """A store that also reads the blobs of the store `under`, but never writes there."""

    def __init__(self, path: Path, under: Store) -> None:
        super().__init__(path)
        self._under = under

    def _blob_path(self, digest: Digest) -> str:
        is_shared = self._under.has(digest)
        return str(self._under.path(digest)) if is_shared else super()._blob_path(digest)
