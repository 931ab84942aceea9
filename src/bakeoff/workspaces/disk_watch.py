"""Watches the scratch disk while an agent works, to tell whether it ran out and who filled it."""

import asyncio
import re
from pathlib import Path

from bakeoff.core.files import MB
from bakeoff.workspaces import scratch

FULL_DISK_BYTES = 4 * MB
_POLL_SECONDS = 0.5
_NO_SPACE = re.compile(r"no space left on device|ENOSPC|disk is full", re.IGNORECASE)


class DiskWatch:
    """Collects evidence on the disk that holds one workspace.

    A message about a full disk is not enough by itself, because an agent can print anything.
    """

    def __init__(self, folder: Path, polling: asyncio.Lock) -> None:
        """All watches of one disk share the lock `polling`."""
        self._folder = folder
        self._polling = polling
        self._free_at_start = max(scratch.free_bytes(folder), scratch.LOW_DISK_BYTES)
        self._measure_below = scratch.LOW_DISK_BYTES
        self._was_low = self._saw_failure = False
        self._measuring = asyncio.Lock()
        self.filled_by_agent = False
        """Whether the workspace held most of the lost space when the disk was at its fullest."""

    @property
    def ran_out(self) -> bool:
        """Whether the agent's writes may have failed for lack of space."""
        return self._was_low and self._saw_failure

    async def poll(self) -> None:
        """Sample the disk until cancelled, because it may fill and empty during one command.

        While there is enough space, one watch polls and the others wait for the lock.
        """
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            async with self._polling:
                while scratch.free_bytes(self._folder) >= scratch.LOW_DISK_BYTES:
                    await asyncio.sleep(_POLL_SECONDS)
            await self._sample()

    async def check(self, output: str) -> None:
        """Sample the disk after a command, or the agent itself, has ended with this output."""
        if await self._sample() < FULL_DISK_BYTES or (self._was_low and _NO_SPACE.search(output)):
            self._saw_failure = True

    async def _sample(self) -> int:
        """Return the free bytes. Measure the workspace once they are low, and when they halve."""
        async with self._measuring:
            free = scratch.free_bytes(self._folder)
            if free < self._measure_below:
                used = await asyncio.to_thread(scratch.used_bytes, self._folder)
                self.filled_by_agent = used > (self._free_at_start - free) / 2
                self._was_low, self._measure_below = True, free // 2
        return free
