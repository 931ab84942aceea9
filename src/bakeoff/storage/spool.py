"""Temporary storage for blobs that takes little memory and leaves no file behind."""

import io
import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, KeysView
from pathlib import Path
from typing import Any, BinaryIO

from bakeoff.core.files import MB

_MAX_MEMORY_BYTES = 8 * MB


class Spool:
    """Holds named blobs end to end in one anonymous temporary file. It is thread-safe."""

    def __init__(self, near: Path) -> None:
        # Use the disk that the blobs are meant for, because /tmp is often kept in memory.
        existing = next(folder for folder in near.parents if os.path.isdir(folder))
        folder = str(existing) if os.access(existing, os.W_OK) else None
        self._file = tempfile.SpooledTemporaryFile(_MAX_MEMORY_BYTES, dir=folder)  # noqa: SIM115
        self._spans: dict[str, tuple[int, int]] = {}
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    @property
    def names(self) -> KeysView[str]:
        return self._spans.keys()

    def add(self, name: str, chunks: Iterable[bytes]) -> None:
        with self._lock:
            if name not in self._spans:
                start = self._file.seek(0, os.SEEK_END)
                for chunk in chunks:  # `writelines` would take them all into memory first
                    self._file.write(chunk)
                self._spans[name] = start, self._file.tell()

    def open(self, name: str) -> BinaryIO:
        return io.BufferedReader(_Reader(self, *self._spans[name]))

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)


class _Reader(io.RawIOBase):
    """A read-only file object for one blob of a spool."""

    def __init__(self, spool: Spool, start: int, end: int) -> None:
        self._spool, self._start, self._size, self._position = spool, start, end - start, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        size = max(0, min(len(buffer), self._size - self._position))
        data = self._spool.read(self._start + self._position, size)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
