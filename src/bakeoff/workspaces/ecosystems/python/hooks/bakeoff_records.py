"""Writes test results as lines of JSON, as they happen, to one file for each process."""

import os
from contextlib import suppress
from json import dumps

from bakeoff_startup import PROCESSES

MESSAGE_LENGTH = 1900


class Recorder:
    """Records the outermost test run. Runs that its tests start are left out."""

    def __init__(self, folder, tokens):
        self.folder, self.tokens = folder, tokens
        self.has_run = False
        self._file = None
        self._pid = None
        self._hidden = {}

    def start(self):
        """Begin a run. Return False if it lies within another, in this process or a parent."""
        # Hiding the variables is not enough, because a test module may have copied them earlier.
        if self._file or any(os.path.exists(self._path(token, "running")) for token in self.tokens):
            return False
        try:
            open(self._path(self.tokens[-1], "running"), "wb").close()
            # Opened now, because tests may replace `open` or the whole file system.
            self._file = open(self._path(self.tokens[-1], "jsonl"), "ab", 0)  # noqa: SIM115
        except OSError:
            return False
        self.has_run, self._pid = True, os.getpid()
        self._hide_variables()
        return True

    def stop(self):
        if self._file and self._pid == os.getpid():
            file, self._file = self._file, None
            with suppress(OSError):
                os.remove(self._path(self.tokens[-1], "running"))
                file.close()
            os.environ.update(self._hidden)

    def write(self, test, outcome, message=""):
        """Record an outcome, or `started`. `test` has the fields that identify the test."""
        if len(message) > MESSAGE_LENGTH:
            half = MESSAGE_LENGTH // 2
            message = message[:half] + "\n...\n" + message[-half:]
        line = dumps(dict(test, outcome=outcome, message=message), ensure_ascii=False) + "\n"
        if self._file and self._pid == os.getpid():
            self._file.write(line.encode("utf-8", "replace"))

    def _path(self, token, extension):
        return os.path.join(self.folder, token + "." + extension)

    def _hide_variables(self):
        """Give the tests the environment that they would have had without the hooks."""
        self._hidden = {}
        ours = (self.folder, os.path.join(self.folder, "bin"))
        for name in ("PYTHONPATH", "PATH", PROCESSES):
            entries = os.environ.get(name, "").split(os.pathsep)
            kept = [entry for entry in entries if entry not in ours and name != PROCESSES]
            if kept != entries and name in os.environ:
                self._hidden[name] = os.environ.pop(name)
                if kept:
                    os.environ[name] = os.pathsep.join(kept)
