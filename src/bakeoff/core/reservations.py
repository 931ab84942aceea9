"""Sets money aside for model calls in flight, so that many at once cannot overshoot a cap."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from bakeoff.core.events import Released, Reserving

FIRST_CALL_USD = 5.0
"""The amount that a call reserves until its agent has had a reply.

Few calls cost more. A cap below this sends the first call alone, and a large cap delays none.
"""


@dataclass
class _History:
    """What one agent's calls have cost so far."""

    highest_usd: float | None = None
    """The cost of the most expensive call, or None if no call has been counted."""
    largest_bytes: int = 0
    """The size of the largest request that was answered, or 0 if none was."""

    def likely_usd(self, call: Reserving) -> float:
        """Return the amount to reserve for a call."""
        highest_usd = self.highest_usd or 0.0
        if not self.largest_bytes:
            return max(call.estimate_usd, highest_usd, FIRST_CALL_USD)
        growth = max(call.request_bytes / self.largest_bytes, 1)
        return max(call.estimate_usd, highest_usd * growth)


class Reservations:
    """Lets a call start while the money spent and reserved is below a cap.

    The last call to start may cross the cap, as it would if calls were made one at a time.
    An `owner` is a series of calls with its own ticket numbers, such as a trial.
    """

    def __init__(self, cap_usd: float, spent_usd: Callable[[], float]) -> None:
        self._cap_usd = cap_usd
        self._spent_usd = spent_usd
        self._histories: defaultdict[str, _History] = defaultdict(_History)
        self._calls: dict[tuple[str, int], tuple[_History, Reserving]] = {}
        self._reserved_usd: dict[tuple[str, int], float] = {}
        self._queue = asyncio.Lock()
        self._changed = asyncio.Event()

    async def reserve(self, call: Reserving, owner: str = "", agent: str = "") -> bool:
        """Wait, in order of arrival, until the call may start. Return False if the cap is spent."""
        async with self._queue:
            while (left := self._cap_usd - self._spent_usd()) > 0:
                if not self._calls or sum(self._reserved_usd.values()) < left - 1e-10:
                    key, history = (owner, call.ticket), self._histories[agent]
                    self._calls[key] = history, call
                    self._reserved_usd[key] = history.likely_usd(call)
                    return True
                self._changed.clear()
                await self._changed.wait()
        return False

    def learn(self, cost_usd: float, agent: str = "") -> None:
        """Note what one of an agent's calls cost."""
        history = self._histories[agent]
        if history.highest_usd is None or cost_usd > history.highest_usd:
            history.highest_usd = cost_usd
            self._revise()

    def highest_call_usd(self, agent: str) -> float | None:
        """Return the cost of an agent's most expensive call, or None before its first."""
        return self._histories[agent].highest_usd

    def release(self, ended: Released, owner: str = "") -> None:
        """Give back a call's reservation, if it got one. Its cost must be counted by now."""
        if not (held := self._calls.pop((owner, ended.ticket), None)):
            return
        del self._reserved_usd[owner, ended.ticket]
        history, call = held
        if ended.answered and call.request_bytes > history.largest_bytes:
            history.largest_bytes = call.request_bytes
            self._revise()
        self._changed.set()

    def release_all(self, owner: str) -> None:
        """Give back what an owner still holds, for example after its worker has died."""
        for ticket in [ticket for holder, ticket in self._calls if holder == owner]:
            self.release(Released(ticket), owner)

    def _revise(self) -> None:
        """Recompute the reservations of the calls in flight from what is now known."""
        for key, (history, call) in self._calls.items():
            self._reserved_usd[key] = history.likely_usd(call)
