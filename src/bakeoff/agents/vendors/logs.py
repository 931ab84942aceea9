"""Follow the log files that a CLI writes in its home, for what it does not print."""

import stat
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from bakeoff.core.files import MB, read_untrusted
from bakeoff.storage.folders import walk

_MAX_ENTRIES = 2000
_MAX_READ_BYTES = 32 * MB


class LogFollower:
    """Reads the files that match a pattern. The agent can write them, so they are untrusted."""

    def __init__(self, home: Path, pattern: str) -> None:
        self._home = home
        self._parts = pattern.split("/")
        self._offsets: dict[str, int] = {}

    def new_lines(self) -> list[str]:
        """Return the whole lines that were added since the last call."""
        lines: list[str] = []
        budget = _MAX_READ_BYTES
        entries = walk(self._home, self._is_elsewhere, skip_errors=True)
        for path, status in islice(entries, _MAX_ENTRIES):
            offset = self._offsets.get(path, 0)
            if stat.S_ISREG(status.st_mode) and status.st_size > offset and budget:
                data = read_untrusted(self._home, path, budget, offset) or b""
                # Leave a line that is still being written, unless it is too long to read.
                end = len(data) if len(data) == _MAX_READ_BYTES else data.rfind(b"\n") + 1
                self._offsets[path] = offset + end
                budget -= len(data)
                lines += data[:end].decode(errors="replace").split("\n")[:-1]
        return lines

    def _is_elsewhere(self, path: str) -> bool:
        """Return whether a path is neither a parent of the pattern's matches nor inside one."""
        return not all(map(fnmatchcase, path.split("/"), self._parts))
