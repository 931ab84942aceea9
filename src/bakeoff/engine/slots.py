"""Limits on how many trials may be starting, and how many agents may be working, at once."""

import asyncio
from collections import Counter
from weakref import WeakValueDictionary

from bakeoff.core.trial import Trial

_MAX_STARTING = 8
_MAX_START_SECONDS = 0.5
"""After this long, a starting trial is assumed to be waiting, for example for its task's setup."""


class Slots:
    """Limits the number of agents at work.

    A trial gives its slot back once its workspace is frozen, and while its model's endpoint is
    down, so that other trials can run.
    """

    def __init__(self, number: int) -> None:
        self._free = asyncio.Semaphore(number)
        self._holders: set[str] = set()
        self._acquiring: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._waiting_for: dict[str, str] = {}
        """For each trial that is waiting out an outage, the endpoint that is down."""
        self._outages: Counter[str] = Counter()

    async def acquire(self, trial: Trial) -> None:
        """Wait for a slot, unless the trial already has one."""
        self._end_outage(trial)
        # An agent behind the gateway may send two requests at once, and needs one slot for both.
        async with self._acquiring.setdefault(trial.id, asyncio.Lock()):
            if trial.id not in self._holders:
                await self._free.acquire()
                self._holders.add(trial.id)

    def release(self, trial: Trial) -> None:
        """Give back the trial's slot, if it has one."""
        self._end_outage(trial)
        if trial.id in self._holders:
            self._holders.remove(trial.id)
            self._free.release()

    def pause(self, trial: Trial) -> None:
        """Give back the trial's slot, and mark its endpoint as down until the trial continues."""
        self.release(trial)
        self._waiting_for[trial.id] = _endpoint(trial)
        self._outages[_endpoint(trial)] += 1

    def is_paused(self, trial: Trial) -> bool:
        """Return whether any trial is waiting out an outage of this trial's endpoint."""
        return self._outages[_endpoint(trial)] > 0

    def _end_outage(self, trial: Trial) -> None:
        if trial.id in self._waiting_for:
            self._outages[self._waiting_for.pop(trial.id)] -= 1


def _endpoint(trial: Trial) -> str:
    """Return the key under which trials share an outage."""
    # The kind is included because each CLI may use a login with a usage limit of its own.
    endpoint = trial.agent.endpoint
    return f"{trial.agent.kind} {endpoint.base_url} {endpoint.model}" if endpoint else ""


class Ramp:
    """Lets only a few trials start at a time.

    Trials that all started together would stay in step, and compete for the CPU while the model
    is idle. When they are staggered, one trial's set-up overlaps with another's wait for a reply.
    """

    def __init__(self) -> None:
        self._free = asyncio.Semaphore(_MAX_STARTING)
        self._starting: dict[str, asyncio.TimerHandle] = {}

    async def enter(self, trial: Trial) -> None:
        """Wait until the trial may start."""
        await self._free.acquire()
        timer = asyncio.get_running_loop().call_later(_MAX_START_SECONDS, self.leave, trial)
        self._starting[trial.id] = timer

    def leave(self, trial: Trial) -> None:
        """Note that the trial has started, so that another may."""
        if timer := self._starting.pop(trial.id, None):
            timer.cancel()
            self._free.release()
