"""A content-addressed store: each file, tree and candidate is kept once, under its SHA-256."""

import hashlib
import json
import os
import re
import secrets
import stat
import threading
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

from bakeoff.core.candidate import Candidate, Digest, Entry, Tree, digest_of
from bakeoff.core.codec import check_format
from bakeoff.core.errors import InfrastructureError, UsageError
from bakeoff.core.files import MB
from bakeoff.core.hash_encodings import ENTRY_LENGTH, encode_tree
from bakeoff.storage.folders import Skip, create, make_folder, make_parents, parents, remove, walk
from bakeoff.storage.spool import Spool

FOLDER = Entry("dir", 0o755, digest_of(b""), 0)
_DIGEST = re.compile(r"[0-9a-f]{64}")


class Hasher:
    """Computes the digests and tree entries of files without keeping their contents.

    `Store` extends it, so that the same `put` methods also write the contents to disk.
    """

    def put(self, data: bytes) -> Digest:
        """Add a blob and return its digest."""
        digest = digest_of(data)
        self._keep(digest, len(data), [data])
        return digest

    def put_entry(self, data: bytes, mode: int = 0o644) -> Entry:
        """Add a file's contents and return the tree entry for that file."""
        return Entry("file", plain_mode(mode), self.put(data), len(data))

    def put_link(self, target: bytes) -> Entry:
        """Add a symbolic link's target and return the tree entry for that link."""
        return Entry("link", 0o777, self.put(target), len(target))

    def put_path(self, path: str, status: os.stat_result) -> Entry | None:
        """Add the file, link or folder at `path`, whose `lstat` is `status`.

        Return its tree entry, or None for a FIFO, socket or device.
        """
        if stat.S_ISDIR(status.st_mode):
            return FOLDER
        if stat.S_ISLNK(status.st_mode):
            return self.put_link(os.readlink(os.fsencode(path)))
        if not stat.S_ISREG(status.st_mode):
            return None
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", 0) as file:
            if status.st_size <= MB:
                return self.put_entry(file.read(), status.st_mode)
            digest, size = hashlib.file_digest(file, "sha256").hexdigest(), file.tell()
        self._keep(digest, size, _read_again(path, digest))
        return Entry("file", plain_mode(status.st_mode), digest, size)

    def put_tree(self, tree: Tree) -> Digest:
        """Add a tree's listing and return its digest. Its blobs must be added separately."""
        return self.put(encode_tree(tree))

    def snapshot(self, folder: Path, skip: Skip | None = None) -> dict[str, Entry]:
        """Add everything under a folder and return it as a tree.

        A relative path for which `skip` returns True is left out, with all that is under it.
        """
        try:
            entries = {
                path: self.put_path(f"{folder}/{path}", status)
                for path, status in walk(folder, skip)
            }
        except PermissionError as error:
            raise UsageError(
                f"{error.filename}: {error.strerror}", "check its permissions"
            ) from None
        return without_parent_entries({path: entry for path, entry in entries.items() if entry})

    def _keep(self, digest: Digest, size: int, chunks: Iterable[bytes]) -> None:
        """Receive each blob that was hashed. A plain hasher keeps none."""


class Store(Hasher):
    """A folder of blobs, each named by its SHA-256, that threads and processes can share.

    The folder is created by the first write.
    """

    def __init__(self, path: Path) -> None:
        self.root = Path(path).absolute()
        self._trees = lru_cache(maxsize=64)(self._read_tree)

    def path(self, digest: Digest) -> Path:
        return Path(self._blob_path(digest))

    def has(self, digest: Digest) -> bool:
        return os.path.exists(self._blob_path(digest))

    def get(self, digest: Digest) -> bytes:
        """Return a blob's contents. Raise `InfrastructureError` if it is missing or damaged."""
        return b"".join(self._read(digest))

    def get_part(self, digest: Digest, offset: int, max_bytes: int) -> bytes:
        """Return up to `max_bytes` bytes of a blob, starting at `offset`.

        The bytes are not verified here. `put_file` verifies them once the parts have been joined.
        """
        with self._open(digest) as file:
            file.seek(offset)
            return file.read(max_bytes)

    def put_file(self, digest: Digest, file: BinaryIO) -> None:
        """Store a file's contents. Raise `InfrastructureError` if they do not match `digest`."""
        self._write(digest, _verified_chunks(file, digest, f"the blob {digest}"))

    def tree(self, digest: Digest) -> Tree:
        """Return the stored tree with this digest. The result is cached, so do not modify it."""
        return self._trees(digest)

    def put_candidate(self, candidate: Candidate) -> Digest:
        return self.put(candidate.manifest)

    def candidate(self, digest: Digest) -> Candidate:
        """Return the stored candidate with this digest."""
        data = self._read_json(digest)
        del data["version"]
        changed, deleted = _entries(data.pop("changed")), tuple(data.pop("deleted"))
        return Candidate(data.pop("base"), changed, deleted, data.pop("image"), **data)

    def extract(self, tree: Tree, folder: Path) -> None:
        """Write a tree into a folder, replacing whatever is in the way and following no link."""
        folder.mkdir(parents=True, exist_ok=True)
        made: set[str] = set()
        for path in sorted(tree):  # a name sorts before all that is under it
            if "\0" in path or not {"", ".", ".."}.isdisjoint(path.split("/")):
                raise InfrastructureError(f"a stored tree holds the unsafe path {path!r}")
            entry, place = tree[path], make_parents(folder, path, made)
            if entry.type == "dir":
                make_folder(place)
            elif entry.type == "link":
                remove(place)
                os.symlink(self.get(entry.sha256), os.fsencode(place))
            else:
                with open(create(place, entry.mode), "wb") as file:
                    file.writelines(self._read(entry.sha256))
                    if entry.mode != plain_mode(entry.mode):
                        os.fchmod(file.fileno(), entry.mode & 0o777)

    def _blob_path(self, digest: Digest) -> str:
        if not _DIGEST.fullmatch(digest):
            raise InfrastructureError(f"{digest!r} is not a SHA-256")
        return f"{self.root}/{digest[:2]}/{digest[2:]}"

    def _keep(self, digest: Digest, size: int, chunks: Iterable[bytes]) -> None:
        # Compare sizes, so that a file that a power failure left empty is written again.
        try:
            if os.stat(self._blob_path(digest)).st_size == size:
                return
        except OSError:
            pass
        self._write(digest, chunks)

    def _open(self, digest: Digest) -> BinaryIO:
        return open(self._blob_path(digest), "rb", buffering=0)

    def _read(self, digest: Digest) -> Iterator[bytes]:
        try:
            with self._open(digest) as file:
                yield from _verified_chunks(file, digest, self._blob_path(digest))
        except FileNotFoundError:
            raise InfrastructureError(
                f"{self._blob_path(digest)} is missing", "restore the folder, or start a new one"
            ) from None

    def _read_json(self, digest: Digest) -> Any:
        data = json.loads(self.get(digest))
        check_format(data["version"], self._blob_path(digest))
        return data

    def _read_tree(self, digest: Digest) -> Tree:
        return _entries(self._read_json(digest)["entries"])

    def _write(self, digest: Digest, chunks: Iterable[bytes]) -> None:
        place = self._blob_path(digest)
        temporary = f"{place}.{secrets.token_hex(6)}.tmp"
        if not os.path.isdir(folder := os.path.dirname(place)):
            os.makedirs(folder, exist_ok=True)
        try:
            with open(temporary, "xb") as file:
                file.writelines(chunks)
            os.replace(temporary, place)
        except BaseException:
            remove(temporary)
            raise


class PendingStore(Store):
    """A store that writes nothing to its folder until `commit` is called.

    This lets bad input and dry runs leave no files behind. Until then the blobs are copied to a
    temporary spool, so a source file may change or disappear once it has been added.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._spool: Spool | None = Spool(near=self.root)
        """None once committed."""
        self._committing = threading.Lock()

    def has(self, digest: Digest) -> bool:
        spool = self._spool
        return bool(spool and digest in spool.names) or super().has(digest)

    def commit(self) -> None:
        """Write all pending blobs to the folder, and write later ones there directly."""
        with self._committing:
            if spool := self._spool:
                for digest in spool.names:
                    with spool.open(digest) as file:
                        super()._write(digest, _verified_chunks(file, digest, f"the blob {digest}"))
            self._spool = None

    def _open(self, digest: Digest) -> BinaryIO:
        spool = self._spool
        return spool.open(digest) if spool and digest in spool.names else super()._open(digest)

    def _write(self, digest: Digest, chunks: Iterable[bytes]) -> None:
        with self._committing:
            if self._spool:
                self._spool.add(digest, chunks)
                return
        super()._write(digest, chunks)


def without_parent_entries(tree: Tree) -> dict[str, Entry]:
    """Return the tree without its entries for folders that are not empty."""
    direct_parents = {path.rpartition("/")[0] for path in tree}
    not_empty = direct_parents.union(*map(parents, direct_parents))
    return {path: entry for path, entry in tree.items() if path not in not_empty}


def plain_mode(mode: int) -> int:
    """Return 0o755 for an executable file and 0o644 otherwise, so no hash depends on a umask."""
    return 0o755 if mode & 0o100 else 0o644


def _entries(data: dict[str, list[Any]]) -> dict[str, Entry]:
    """Decode a stored tree's entries. An entry may end with an object of newer fields."""
    return {
        path: Entry(*fields) if len(fields) == ENTRY_LENGTH else Entry(*fields[:-1], **fields[-1])
        for path, fields in data.items()
    }


def _read_again(path: str, digest: Digest) -> Iterator[bytes]:
    """Yield the chunks of a file that was just hashed. It is opened only if they are needed."""
    with open(path, "rb", buffering=0) as file:
        yield from _verified_chunks(file, digest, path)


def _verified_chunks(file: BinaryIO, digest: Digest, where: str) -> Iterator[bytes]:
    """Yield a file's chunks, and raise at the end if they do not match `digest`."""
    hasher = hashlib.sha256()
    while chunk := file.read(65_536):
        hasher.update(chunk)
        yield chunk
    if hasher.hexdigest() != digest:
        raise InfrastructureError(
            f"{where} has changed since it was hashed", "restore it, or start a new results folder"
        )
