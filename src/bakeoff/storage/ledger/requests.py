"""Carries requests from other commands to a run in progress, as files in `.requests/RUN_ID`.

They are files in the root, and not a socket or a signal, because no sandbox can write there.
"""

import json
import os
import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from bakeoff.core.errors import BakeoffError, UsageError
from bakeoff.core.files import write_json
from bakeoff.storage.folders import remove
from bakeoff.storage.ledger.lock import is_alive

_PICK_UP_SECONDS = 30
_POLL_SECONDS = 0.03


class RunEnded(BakeoffError):
    """The run ended before it answered."""


class Requests:
    """One run's requests. Another command calls `ask`, and the run calls the other methods."""

    def __init__(self, root: Path, run_id: str) -> None:
        self._root, self._run_id = root, run_id
        self._folder = root / ".requests" / run_id

    def ask(self, kind: str, *arguments: str) -> Any:
        """Send a request, and block until it is answered. Raise `RunEnded` if the run ends."""
        request = self._folder / f"{secrets.token_hex(6)}.request"
        answer = request.with_suffix(".answer")
        deadline = time.monotonic() + _PICK_UP_SECONDS
        try:
            self._send(request, [kind, *arguments])
            while not answer.exists():
                if not is_alive(self._root, self._run_id) and not answer.exists():
                    raise RunEnded(f"the run {self._run_id} has ended")
                if time.monotonic() > deadline and request.exists():
                    hint = "it may be suspended, or from an older Bakeoff; look at its terminal"
                    raise BakeoffError(f"the run {self._run_id} does not answer", hint)
                time.sleep(_POLL_SECONDS)
            reply = json.loads(answer.read_bytes())
        finally:
            for path in (request, answer):
                with suppress(OSError):
                    path.unlink()
            if not is_alive(self._root, self._run_id):
                with suppress(OSError):
                    self._folder.rmdir()
        if "error" in reply:
            raise BakeoffError(*reply["error"])
        return reply["value"]

    def take(self) -> dict[str, list[str]]:
        """Remove the waiting requests, and return each one's kind and arguments by its name."""
        taken = {}
        with suppress(OSError):
            for name in os.listdir(self._folder):
                if (path := self._folder / name).suffix == ".request":
                    with suppress(OSError, ValueError):
                        text = path.read_bytes()
                        path.unlink()
                        taken[path.stem] = json.loads(text)
        return taken

    def answer(self, name: str, value: object, error: BakeoffError | None = None) -> None:
        """Write the answer to the request with this name: a JSON value, or an error."""
        reply = {"error": [error.message, error.hint]} if error else {"value": value}
        with suppress(OSError):
            write_json(self._folder / f"{name}.answer", reply)

    def clear(self) -> None:
        """Delete the requests that were sent to an earlier, killed process of this run."""
        with suppress(OSError):
            remove(self._folder)

    def close(self) -> None:
        """Remove the folder, unless a command has yet to read its answer."""
        with suppress(OSError):
            self._folder.rmdir()

    def _send(self, path: Path, request: list[str]) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            write_json(path, request)
        except FileNotFoundError:
            raise RunEnded(f"the run {self._run_id} has ended") from None
        except OSError as error:
            message = f"cannot reach the run {self._run_id}: {error.strerror}"
            raise UsageError(message, f"you need write permission in {self._root}") from None
