"""Manages the scratch folder, which holds workspaces and the caches that they start from.

owners/TOKEN   one file for each process, locked while the process runs
trials/ID/     one workspace; its link `owner` holds the token of the process that uses it
names/KEY      a link to a workspace, by which a later attempt finds it
stores/KEY     a link to each store whose trials have run here
cache/KEY/     a cache entry; it is renamed into place when complete, and touched when used

Clean-up takes the file `lock` exclusively while it chooses what to delete. A process takes it
shared while it starts to use a cache entry or another process's workspace.
"""

import os
import secrets
import shutil
import time
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from bakeoff.core.candidate import digest_of
from bakeoff.core.errors import UsageError
from bakeoff.core.files import MB
from bakeoff.core.hash_encodings import canonical_json
from bakeoff.core.isolation import Policy
from bakeoff.core.locks import is_locked, lock, locked
from bakeoff.sandbox.view import cache_folder
from bakeoff.storage import Store, remove
from bakeoff.storage.folders import walk

LOW_DISK_BYTES = 512 * MB
DAY = 24 * 3600
KEPT_DAYS = 7


def key_of(*inputs: object) -> str:
    """Return a short hash of some values, for use as a cache key or a file name."""
    return digest_of(canonical_json(inputs))[:20]


def scratch_root(policy: Policy) -> Path:
    return cache_folder(policy) / "scratch"


def free_bytes(path: Path) -> int:
    """Return the free space on the file system of a path, which need not exist yet."""
    while not path.exists():
        path = path.parent
    return shutil.disk_usage(path).free


def used_bytes(folder: Path) -> int:
    """Return the disk space that a folder takes, without what cannot be read or has just gone."""
    entries = walk(folder, skip_errors=True)
    return sum(status.st_blocks * 512 // (status.st_nlink or 1) for _, status in entries)


class Scratch:
    """One process's access to the scratch folder. It uses one descriptor for all its trials."""

    def __init__(self, root: Path, store: Store) -> None:
        self.root = root
        self._store = store
        self._token = secrets.token_hex(8)
        try:
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            for name in ("owners", "trials", "names", "stores", "cache"):
                (root / name).mkdir(exist_ok=True)
            (root / ".gitignore").write_text("*\n")
            self._lock = os.open(root / self._token, os.O_CREAT | os.O_RDWR, 0o600)
        except OSError as error:
            raise UsageError(
                f"{error.filename}: cannot make the scratch folder: {error.strerror}",
                'name a writable folder with "scratch" in [sandbox]',
            ) from None
        lock(self._lock)
        owner = (root / self._token).rename(root / "owners" / self._token)
        weakref.finalize(self, _release, owner, self._lock)

    def new(self, name: str | None = None) -> Path:
        """Create an empty folder. A name gets the same path each time, unless it is in use."""
        folder = self.root / "trials" / secrets.token_hex(10)
        if name is None:
            folder.mkdir()
        else:
            link = self._link(name)
            with suppress(FileExistsError):
                (self.root / "stores" / _store_key(self._store)).symlink_to(self._store.root)
            try:
                (folder.parent / link.name).mkdir()
                folder = folder.parent / link.name
            except FileExistsError:
                folder.mkdir()
            _relink(link, folder)
        _relink(folder / "owner", self._token)
        return folder

    def named(self, name: str) -> Path | None:
        """Return the folder that has this name, if it exists."""
        folder = self._link(name).resolve()
        return folder if folder.is_dir() else None

    def take(self, earlier: str, name: str) -> Path | None:
        """Take over the folder named `earlier` under a new name, and return it if it exists.

        The folder is not moved, because a resumed agent may have its host path in its conversation.
        """
        with locked(self.root / "lock", shared=True):
            if folder := self.named(earlier):
                _relink(folder / "owner", self._token)
                self._link(earlier).rename(self._link(name))
        return folder

    def delete(self, folder: Path, name: str | None = None) -> None:
        """Delete a folder, and its name if that still points to it."""
        if name is not None and self.named(name) == folder:
            self._link(name).unlink(missing_ok=True)
        remove(folder)

    def find(self, key: str) -> Path | None:
        """Return a cache entry, if it exists, and mark it as recently used."""
        try:
            with locked(self.root / "lock", shared=True):
                os.utime(self.root / "cache" / key)
        except FileNotFoundError:
            return None
        return self.root / "cache" / key

    def keep(self, key: str, folder: Path) -> Path:
        """Move a finished folder into the cache, unless another process did so first."""
        place = self.root / "cache" / key
        try:
            folder.rename(place)
        except OSError:
            if not place.exists():
                raise
        return place

    def cached(self, key: str, make: Callable[[Path], None]) -> Path:
        """Return a cache entry. If it is missing, call `make` to fill an empty folder for it."""
        if entry := self.find(key):
            return entry
        folder = self.new()
        try:
            make(folder)
            return self.keep(key, folder)
        finally:
            remove(folder)

    def sweep_daily(self) -> None:
        """At most once a day, delete old caches and abandoned workspaces with no name."""
        stamp = self.root / "swept"
        if not stamp.exists() or stamp.stat().st_mtime < time.time() - DAY:
            stamp.touch()
            with suppress(OSError):  # another process may be sweeping too
                for path in _retire_unused(self.root, KEPT_DAYS, lambda name, age: False):
                    remove(path)

    def _link(self, name: str) -> Path:
        return self.root / "names" / _name_key(self._store, name)


def prune_scratch(
    policy: Policy,
    keep: Mapping[Store, Collection[str]],
    *,
    others: Collection[Store] = (),
    dry_run: bool = False,
) -> int:
    """Delete what no running process uses, and return the number of bytes freed.

    A named workspace may be the only copy of a killed trial's work. One that belongs to a store in
    `keep` stays if its name is listed there. One that belongs to another store stays for a week,
    and for as long as that store is known to exist.
    """
    root = scratch_root(policy)
    pruned = tuple(map(_store_key, keep))
    kept = {_name_key(store, name) for store, names in keep.items() for name in names}
    existing = {link.name for link in root.glob("stores/*") if os.path.exists(link)}
    spared = (*existing, *map(_store_key, others))

    def finished(name: str, age: float) -> bool:
        if name.startswith(pruned):
            return name not in kept
        return age > KEPT_DAYS * DAY and not name.startswith(spared)

    freed = 0
    for path in (_unused if dry_run else _retire_unused)(root, 0, finished):
        if not os.path.islink(path):
            freed += used_bytes(path)
        if not dry_run:
            with suppress(FileNotFoundError):  # another process may be sweeping too
                remove(path)
    return freed


def _unused(root: Path, days: float, finished: Callable[[str, float], bool]) -> Iterator[Path]:
    """Yield the files of ended processes, and the cache entries that were not used for `days`.

    `finished` takes a named workspace's key and age, and says whether it may be deleted.
    """
    now = time.time()
    owners = {path: _alive_since(path) for path in root.glob("owners/*")}
    yield from (path for path, since in owners.items() if since is None)
    names = {link.resolve(): link for link in root.glob("names/*")}
    for folder in root.glob("trials/*"):
        with suppress(FileNotFoundError):  # a trial may end meanwhile
            link, age = names.get(folder), now - folder.stat().st_mtime
            if (folder / "owner").is_symlink():
                dead = _alive_since(root / "owners" / os.readlink(folder / "owner")) is None
            else:
                dead = age > 3600
            if dead and (not link or finished(link.name, age)):
                yield from (folder, link) if link else (folder,)
    oldest = min([now - days * DAY, *(since for since in owners.values() if since)])
    yield from (entry for entry in root.glob("cache/*") if entry.stat().st_mtime < oldest)


def _retire_unused(root: Path, days: float, finished: Callable[[str, float], bool]) -> list[Path]:
    """Rename what is unused, so that nothing finds it half deleted. Return the new paths."""
    retired = []
    with suppress(FileNotFoundError), locked(root / "lock"):
        for path in list(_unused(root, days, finished)):
            with suppress(FileNotFoundError):
                retired.append(path.rename(root / "trials" / secrets.token_hex(10)))
    return retired


def _alive_since(owner: Path) -> float | None:
    """Return when the process that owns this file started, or None if it has ended."""
    with suppress(FileNotFoundError):
        if is_locked(owner):
            return owner.stat().st_mtime
    return None


def _release(owner: Path, descriptor: int) -> None:
    owner.unlink(missing_ok=True)
    os.close(descriptor)


def _store_key(store: Store) -> str:
    return key_of(str(store.root))[:8]


def _name_key(store: Store, name: str) -> str:
    return _store_key(store) + key_of(name)[:12]


def _relink(link: Path, target: Path | str) -> None:
    link.unlink(missing_ok=True)
    link.symlink_to(target)
