"""Flushes written files to disk in the background."""

import os
import threading
from contextlib import suppress
from pathlib import Path

_INTERVAL_SECONDS = 1.0


class Syncer:
    """Flushes files to disk once a second on its own thread, so no trial waits for an fsync."""

    def __init__(self) -> None:
        self._written: set[Path] = set()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="fsync", daemon=True)
        self._starting = threading.Lock()

    def add(self, path: Path) -> None:
        """Flush a file within the next second. The first call starts the thread."""
        self._written.add(path)
        if self._starting.acquire(blocking=False):
            self._thread.start()

    def close(self) -> None:
        """Flush the remaining files, and stop the thread."""
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        is_closing = False
        while not is_closing:
            is_closing = self._closing.wait(_INTERVAL_SECONDS)
            for _ in range(len(self._written)):
                with suppress(OSError), self._written.pop().open("rb") as file:
                    os.fsync(file.fileno())
