"""Delays new trials while the rest of `--budget` is needed to finish the running ones."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from bakeoff.core.reservations import FIRST_CALL_USD

_ASSUMED_CALLS = 20
"""How many of its most expensive calls a trial is expected to cost, until one has finished."""


@dataclass
class _Running:
    agent: str
    spent_usd: float = 0.0
    is_paused: bool = False


class Pacing:
    """Estimates what the running trials will still cost, from their agents' costs so far."""

    def __init__(self, highest_call_usd: Callable[[str], float | None]) -> None:
        """`highest_call_usd` gives an agent's most expensive call, or None before its first."""
        self.changed = asyncio.Event()
        """Set whenever `has_room` may give a different answer."""
        self._running: dict[str, _Running] = {}
        self._highest_call_usd = highest_call_usd
        self._highest_trial_usd: dict[str, float] = {}

    def has_room(self, agent: str, left_usd: float) -> bool:
        """Return whether `left_usd` is likely to cover the running trials and one of `agent`.

        One trial may always run. An agent that has made no call yet is expected to cost nothing.
        """
        needed = sum(self._remaining_usd(trial) for trial in self._running.values())
        return not needed or needed + self._expected_usd(agent) < left_usd

    def start(self, trial_id: str, agent: str) -> None:
        self._running[trial_id] = _Running(agent)

    def count(self, trial_id: str, cost_usd: float) -> None:
        """Note the cost of a trial's call."""
        if trial := self._running.get(trial_id):
            trial.spent_usd += cost_usd
            trial.is_paused = False
            self.changed.set()

    def pause(self, trial_id: str) -> None:
        """Ignore a trial until its next call is counted, so that its outage delays no other."""
        if trial := self._running.get(trial_id):
            trial.is_paused = True
            self.changed.set()

    def end(self, trial_id: str, finished_usd: float = 0.0) -> None:
        """Note that a trial makes no more calls. Give its whole cost if its agent finished."""
        if (trial := self._running.pop(trial_id, None)) and finished_usd:
            highest = self._highest_trial_usd.get(trial.agent, 0.0)
            self._highest_trial_usd[trial.agent] = max(highest, finished_usd)
        self.changed.set()

    def _expected_usd(self, agent: str) -> float:
        """Return the expected cost of one of an agent's trials."""
        assumed = _ASSUMED_CALLS * (self._highest_call_usd(agent) or 0.0)
        return self._highest_trial_usd.get(agent, assumed)

    def _remaining_usd(self, trial: _Running) -> float:
        """Return what a running trial is still expected to spend: at least one more call."""
        if trial.is_paused:
            return 0.0
        highest = self._highest_call_usd(trial.agent)
        next_call = FIRST_CALL_USD if highest is None else highest
        return max(self._expected_usd(trial.agent) - trial.spent_usd, next_call)
