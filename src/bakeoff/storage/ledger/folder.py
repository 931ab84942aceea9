"""Reads and writes a trial's folder."""

import json
import os
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bakeoff.core.codec import check_format, decode, decode_event, encode, encode_event
from bakeoff.core.errors import InfrastructureError
from bakeoff.core.events import Event, Frozen, Metered, Verified
from bakeoff.core.files import write_atomic, write_json
from bakeoff.core.outcomes import Verdict, VerificationStatus
from bakeoff.core.records import TrialRecord
from bakeoff.core.task import Task
from bakeoff.core.usage import Usage
from bakeoff.core.version import FORMAT_VERSION
from bakeoff.storage import Store, diff
from bakeoff.storage.ledger.atif import trajectory

_HEADER = json.dumps({"type": "transcript", "version": FORMAT_VERSION}) + "\n"


class TrialFolder:
    """A trial's append-only transcript, and the result files that are derived from it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.transcript = path / "events.jsonl"

    def events(self) -> list[Event]:
        """Return the transcript's events, ignoring an incomplete last line."""
        return self._decode(self._read("events.jsonl"))

    def events_after(self, offset: int) -> tuple[list[Event], int]:
        """Return the complete events from a byte offset on, and the offset of the next one."""
        try:
            with self.transcript.open("rb") as file:
                file.seek(offset)
                lines = file.read()
        except FileNotFoundError:
            lines = b""
        return self._decode(lines), offset + lines.rfind(b"\n") + 1

    def _decode(self, lines: bytes) -> list[Event]:
        events = []
        for number, line in enumerate(lines.split(b"\n")[:-1], start=1):
            try:
                data = json.loads(line)
                if data["type"] == "transcript":
                    check_format(data["version"], self.transcript)
                else:
                    events.append(decode_event(data))
            except (ValueError, KeyError, TypeError):
                raise InfrastructureError(
                    f"{self.transcript}: line {number} is damaged",
                    "restore the file from a copy, or remove that line",
                ) from None
        return events

    def verdict(self) -> Verdict:
        """Return the latest verdict, including its checks and log."""
        path = self.path / "verifier.json"
        try:
            data = dict(json.loads(self._read(path.name) or b"{}"))
            check_format(data.get("version"), path)
            return decode(Verdict, data)
        except (ValueError, TypeError):
            hint = "restore the file from a copy, or delete it; the score is in the ledger"
            raise InfrastructureError(f"{path} is damaged", hint) from None

    def patch(self, record: TrialRecord, store: Store) -> bytes:
        """Return the trial's patch, rebuilt from the store if diff.patch was deleted or emptied."""
        if (saved := self._read("diff.patch")) or not record.candidate:
            return saved
        # The stored patch outlives the starting tree, which `prune` may have removed.
        frozen = _last_frozen(self.events())
        if frozen and frozen.candidate == record.candidate and store.has(frozen.diff):
            return store.path(frozen.diff).read_bytes()
        return diff(store, store.candidate(record.candidate))

    def set_patch_aside(self, attempt: int) -> Path | None:
        """Rename the saved patch, if any, before an attempt starts over. Return its new path."""
        if not self._read("diff.patch"):
            return None
        return (self.path / "diff.patch").rename(self.path / f"diff.before-{attempt}.patch")

    def prepare(self, record: TrialRecord, task: Task) -> None:
        """Create the folder, and write the files that describe the task."""
        self.open_transcript()
        write_atomic(self.path / "task.md", task.prompt)
        self._write("project.json", id=task.id, task_version=task.version, hashes=record.inputs)

    def open_transcript(self) -> None:
        """Create the transcript, or drop an incomplete last line that a crash left in it."""
        self.path.mkdir(parents=True, exist_ok=True)
        with self.transcript.open("a+b") as file:
            file.seek(0)
            complete_bytes = file.read().rfind(b"\n") + 1
            file.truncate(complete_bytes)
            if not complete_bytes:
                file.write(_HEADER.encode())

    def replace_transcript(self, spent: Usage) -> None:
        """Rename a damaged transcript, and start a new one that records what was `spent`."""
        if self.transcript.exists():
            self.transcript.rename(self.path / f"events.damaged-{secrets.token_hex(3)}.jsonl")
        self.open_transcript()
        if spent != Usage():
            self.append(Metered(spent))

    def append(self, event: Event) -> None:
        """Add an event to the transcript. If the write fails, no partial line remains."""
        # Reopen the file for each event, so that many trials do not run out of descriptors.
        data = (encode_event(event) + "\n").encode()
        descriptor = os.open(self.transcript, os.O_WRONLY | os.O_APPEND)
        written = 0
        try:
            while written < len(data):
                written += os.write(descriptor, data[written:])
        except OSError:
            os.ftruncate(descriptor, os.fstat(descriptor).st_size - written)
            raise
        finally:
            os.close(descriptor)

    def export(self, record: TrialRecord, events: Sequence[Event], store: Store) -> None:
        """Write the diff, the trajectory and the JSON files that people and other tools read."""
        verdict = record.verdict
        if verdict.status is not VerificationStatus.NOT_RUN:
            verdict = [event for event in events if isinstance(event, Verified)][-1].verdict
        frozen = _last_frozen(events)
        if not (frozen and record.candidate):
            write_atomic(self.path / "diff.patch", b"")
        elif store.has(frozen.diff):
            write_atomic(self.path / "diff.patch", store.path(frozen.diff).read_bytes())
        write_json(self.path / "trajectory.json", trajectory(record, events))
        self._write(
            "generation.json",
            exit_status=record.exit_status,
            message=record.message,
            candidate_sha256=record.candidate,
            agent=encode(record.agent),
            agent_version=record.agent_version,
            agent_files={path: state.sha256 for path, state in record.agent_files.items()},
            limits=encode(record.limits),
            sandbox=record.sandbox,
            image=record.image,
            refused_hosts=record.refused_hosts,
        )
        self._write("verifier.json", candidate_sha256=record.candidate, **encode(verdict))
        self._write("result.json", **record.row(), candidate_sha256=record.candidate)

    def _write(self, name: str, /, **content: Any) -> None:
        write_json(self.path / name, {"version": FORMAT_VERSION, **content})

    def _read(self, name: str) -> bytes:
        try:
            return (self.path / name).read_bytes()
        except FileNotFoundError:
            return b""


def _last_frozen(events: Sequence[Event]) -> Frozen | None:
    return next((event for event in reversed(events) if isinstance(event, Frozen)), None)
