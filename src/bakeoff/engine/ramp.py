"""Starting trials a few at a time.

Started all at once, they would move in step: each phase would queue for the cores while the model
is idle. Staggered, one trial's set-up and teardown overlap with the others' waiting.
"""

import asyncio

from bakeoff.core.trial import Trial

_AT_ONCE = 8
_PATIENCE_SECONDS = 0.5
"""After this long a trial is taken to be waiting for something else, such as its task's setup."""


class Ramp:
    def __init__(self) -> None:
        self._free = asyncio.Semaphore(_AT_ONCE)
        self._starting: dict[str, asyncio.TimerHandle] = {}

    async def enter(self, trial: Trial) -> None:
        await self._free.acquire()
        timer = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, self.leave, trial)
        self._starting[trial.id] = timer

    def leave(self, trial: Trial) -> None:
        if timer := self._starting.pop(trial.id, None):
            timer.cancel()
            self._free.release()
