"""Tracks what a command's running trials are doing, and reads their workspaces on request."""

import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from bakeoff.core.activity import Activity, describe_call
from bakeoff.core.errors import BakeoffError
from bakeoff.core.events import (
    Calling,
    Ended,
    Event,
    Frozen,
    Noted,
    Observed,
    Replied,
    Running,
    Started,
    Verifying,
)
from bakeoff.core.outcomes import Stop
from bakeoff.core.text import one_line
from bakeoff.engine.live_workspace import LiveWorkspace

_MAX_FILES = 20
_MIN_SCAN_SECONDS = 1.0
_REST_PER_SCAN_SECOND = 20
"""After reading a workspace, wait this many times as long as that took."""
_STAGES = {Ended: "saving its work", Frozen: "waiting for a verifier", Verifying: "verifying"}


@dataclass
class _TrialState:
    """A trial's latest event, its latest command, and the files that it has changed."""

    latest: Event | None = None
    command: Running | Replied | Calling | None = None
    files: tuple[str, ...] | None = None
    scanned_at: float = 0.0


class Monitor:
    """Keeps the latest event of each running trial. `look` describes them."""

    def __init__(self, workspaces: Mapping[str, LiveWorkspace] | None) -> None:
        """`workspaces` has those in use, by trial id. It is None if they are on a cluster."""
        self._workspaces = workspaces
        self._states: dict[str, _TrialState] = {}
        self._scanning = threading.Lock()
        self._next_scan = 0.0

    def record(self, trial_id: str, event: Event) -> None:
        """Keep an event if it says what the trial is doing."""
        state = self._states.setdefault(trial_id, _TrialState())
        match event:
            case Running() | Calling() | Replied(calls=[_, *_]):
                state.latest = state.command = event
            case Started() | Observed() | Replied() | Ended() | Frozen() | Verifying():
                state.latest = event
            case Noted(topic="retry" | "outage"):
                state.latest = event

    def forget(self, trial_id: str) -> None:
        self._states.pop(trial_id, None)

    def look(self, trial_ids: Sequence[str]) -> dict[str, Activity]:
        """Return the trials' activities without blocking. A thread refreshes their file lists."""
        states = {key: state for key in trial_ids if (state := self._states.get(key))}
        due = time.monotonic() - _MIN_SCAN_SECONDS
        stale = [key for key in states if states[key].scanned_at < due and self._workspace(key)]
        if stale and time.monotonic() > self._next_scan and self._scanning.acquire(blocking=False):
            oldest = min(stale, key=lambda key: states[key].scanned_at)
            threading.Thread(target=self._scan, args=(oldest, states[oldest]), daemon=True).start()
        return {
            key: Activity(
                one_line(_doing(state)[:1000]),
                (state.files or ())[:_MAX_FILES],
                None if state.files is None else len(state.files),
            )
            for key, state in states.items()
        }

    def patch(self, trial_id: str) -> bytes | None:
        """Return an agent's work so far, or None if it has no workspace now. This blocks."""
        if self._workspaces is None:
            raise BakeoffError(
                "the agent is on a Ray node, so its files can be read only once it ends",
                "`bakeoff watch` shows its commands meanwhile",
            )
        workspace = self._workspace(trial_id)
        try:
            return workspace.patch() if workspace else None
        except Stop as stop:
            raise BakeoffError(
                stop.message, "try again later: the agent may still remove files"
            ) from None

    def _workspace(self, trial_id: str) -> LiveWorkspace | None:
        return self._workspaces.get(trial_id) if self._workspaces else None

    def _scan(self, trial_id: str, state: _TrialState) -> None:
        """Refresh a trial's list of changed files, and set the time of the next scan."""
        started = time.monotonic()
        try:
            with suppress(OSError, BakeoffError, Stop):  # the agent may be changing the files
                workspace = self._workspace(trial_id)
                if workspace and (paths := workspace.changed_paths()) is not None:
                    state.files = paths
        finally:
            state.scanned_at = now = time.monotonic()
            self._next_scan = now + (now - started) * _REST_PER_SCAN_SECOND
            self._scanning.release()


def _doing(state: _TrialState) -> str:
    """Return a few words on what a trial is doing."""
    latest, command = state.latest, state.command
    if isinstance(latest, Noted):
        return latest.text
    if latest and type(latest) in _STAGES:
        return _STAGES[type(latest)]
    match command:
        case Running():
            text = f"$ {command.command}"
        case Calling():
            text = describe_call(command.call)
        case Replied():
            text = "; ".join(map(describe_call, command.calls))
        case _:
            return "working"
    return text if latest is command else f"thinking after {text}"
