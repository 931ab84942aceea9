"""Knows what a command's running trials are doing, and reads their workspaces only when asked."""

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
from bakeoff.engine.generation import Generation

_MAX_FILES = 20
_MIN_SCAN_SECONDS = 1.0
_REST_PER_SCAN_SECOND = 20
"""After reading a workspace, wait this many times as long as that took."""
_STAGES = {Ended: "saving its work", Frozen: "waiting for a verifier", Verifying: "verifying"}


@dataclass
class _State:
    latest: Event | None = None
    command: Running | Replied | Calling | None = None
    files: tuple[str, ...] | None = None
    scanned_at: float = 0.0


class Monitor:
    """Keeps the latest event of each running trial. `look` turns them into words."""

    def __init__(self, generations: Mapping[str, Generation] | None) -> None:
        """`generations` has the agents at work by trial id. It is None if they are on a cluster."""
        self._generations = generations
        self._states: dict[str, _State] = {}
        self._scanning = threading.Lock()
        self._next_scan = 0.0

    def record(self, trial_id: str, event: Event) -> None:
        state = self._states.setdefault(trial_id, _State())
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
        """Return the trials' activities at once. Their files are refreshed in the background."""
        states = {key: state for key in trial_ids if (state := self._states.get(key))}
        due = time.monotonic() - _MIN_SCAN_SECONDS
        stale = [key for key in states if states[key].scanned_at < due and self._generation(key)]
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
        if self._generations is None:
            raise BakeoffError(
                "the agent is on a Ray node, so its files can be read only once it ends",
                "`bakeoff watch` shows its commands meanwhile",
            )
        generation = self._generation(trial_id)
        try:
            return generation.patch_so_far() if generation else None
        except Stop as stop:
            raise BakeoffError(stop.message, "the agent may yet clean up") from None

    def _generation(self, trial_id: str) -> Generation | None:
        return self._generations.get(trial_id) if self._generations else None

    def _scan(self, trial_id: str, state: _State) -> None:
        started = time.monotonic()
        try:
            with suppress(OSError, BakeoffError, Stop):  # the workspace changes, and may go
                generation = self._generation(trial_id)
                if generation and (paths := generation.paths_so_far()) is not None:
                    state.files = paths
        finally:
            state.scanned_at = now = time.monotonic()
            self._next_scan = now + (now - started) * _REST_PER_SCAN_SECOND
            self._scanning.release()


def _doing(state: _State) -> str:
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
