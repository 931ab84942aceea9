"""Limits a sandbox's memory and processes, so that a runaway trial cannot harm others.

It polls the process table, through /proc or else psutil, and uses a cgroup where there is one.
"""

import asyncio
import math
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from bakeoff.core.files import MB
from bakeoff.core.isolation import Policy
from bakeoff.core.outcomes import ExitStatus, Limit, Stop
from bakeoff.sandbox.helper import has_proc
from bakeoff.sandbox.linux.cgroups import open_cgroup, read_kernel_file
from bakeoff.sandbox.processes import Processes

SHORTEST_PAUSE = 0.2
SHARE_OF_A_CORE = 0.03


@dataclass(frozen=True)
class Caps:
    """The limits of one sandbox, with the cgroup that enforces them if there is one."""

    policy: Policy
    cgroup: Path | None

    async def apply(self, processes: Processes) -> None:
        """Put the runner under the limits, before the first command, which inherits them."""
        if not processes.root:
            return
        with suppress(OSError):  # if memory runs out, the kernel kills this before Bakeoff
            Path(f"/proc/{processes.runner}/oom_score_adj").write_text("500")
        if self.cgroup and not processes.has_cgroup:
            with suppress(OSError):  # the watchdog still applies
                await asyncio.to_thread(
                    (self.cgroup / "cgroup.procs").write_text, str(processes.runner)
                )

    def out_of_memory(self) -> Stop | None:
        """Return the reason to report if the kernel killed the sandbox for its memory use."""
        events = read_kernel_file(self.cgroup / "memory.events") if self.cgroup else ""
        return self._memory_exceeded() if re.search(r"^oom [1-9]", events, re.MULTILINE) else None

    async def check(self, processes: Processes) -> Stop | None:
        """Measure the sandbox, and return the reason to stop it if it is over a limit."""
        max_processes = self.policy.processes
        max_bytes = 0 if processes.has_cgroup else self.policy.memory_mb * MB
        pids = processes.members(max_processes or math.inf)
        if max_processes and len(pids) > max_processes:
            return _exceeded(f"{max_processes:,} processes", "processes", Limit.PROCESSES)
        if max_bytes and not has_proc():
            return self._memory_exceeded() if sum(map(_psutil_bytes, pids)) > max_bytes else None
        # The quick sum counts shared pages many times over, so it only triggers the exact one.
        may_exceed = max_bytes and sum(map(_resident_bytes, pids)) > max_bytes
        if may_exceed and await asyncio.to_thread(sum, map(_proportional_bytes, pids)) > max_bytes:
            return self._memory_exceeded()
        return None

    def _memory_exceeded(self) -> Stop:
        return _exceeded(f"{self.policy.memory_mb:,} MB of memory", "memory_mb", Limit.MEMORY)


@contextmanager
def open_caps(policy: Policy) -> Iterator[Caps]:
    """Yield a sandbox's limits, creating a cgroup for it if possible and removing that after."""
    with open_cgroup(policy) as cgroup:
        yield Caps(policy, cgroup)


class Watchdog:
    """Polls all sandboxes from one task, and kills those that are over a limit.

    The more sandboxes there are, the less often it polls, to stay within `SHARE_OF_A_CORE`.
    """

    def __init__(self) -> None:
        self._watched: dict[Processes, tuple[Caps, Callable[[Stop], object]]] = {}
        self._task: asyncio.Task[None] | None = None

    @contextmanager
    def watch(
        self, processes: Processes, caps: Caps, on_breach: Callable[[Stop], object]
    ) -> Iterator[None]:
        """Poll a sandbox during the `with` block. `on_breach` is called before it is killed."""
        if processes.root and (caps.policy.memory_mb or caps.policy.processes):
            self._watched[processes] = caps, on_breach
            self._task = self._task or asyncio.create_task(self._poll())
        try:
            yield
        finally:
            self._watched.pop(processes, None)
            if self._task and not self._watched:
                self._task.cancel()
                self._task = None

    async def _poll(self) -> None:
        cpu_seconds = 0.0
        while True:
            await asyncio.sleep(max(SHORTEST_PAUSE, cpu_seconds / SHARE_OF_A_CORE))
            cpu_seconds = 0.0
            for index, (processes, (caps, on_breach)) in enumerate(list(self._watched.items())):
                began = time.thread_time()
                if processes in self._watched and (stop := await caps.check(processes)):
                    on_breach(stop)
                    processes.kill()
                cpu_seconds += min(time.thread_time() - began, 0.01)  # other tasks may have run too
                if index % 64 == 63:
                    await asyncio.sleep(0)


def _exceeded(amount: str, setting: str, limit: Limit) -> Stop:
    message = f"the sandbox exceeded its limit of {amount}"
    return Stop(ExitStatus.LIMITS_EXCEEDED, message, f"raise {setting} in [sandbox]", limit)


def _psutil_bytes(pid: int) -> int:
    """Return a process's resident memory. On macOS only root can learn how much is shared."""
    import psutil

    try:
        return int(psutil.Process(pid).memory_info().rss)
    except psutil.Error:
        return 0


def _resident_bytes(pid: int) -> int:
    pages = read_kernel_file(f"/proc/{pid}/statm").split()
    return int(pages[1]) * os.sysconf("SC_PAGESIZE") if pages else 0


def _proportional_bytes(pid: int) -> int:
    """Return a process's proportional share of memory, in bytes.

    Mapped files are left out, because the kernel can drop them.
    """
    rollup = read_kernel_file(f"/proc/{pid}/smaps_rollup")
    shares = re.findall(r"Pss_(?:Anon|Shmem): +(\d+)", rollup)
    return 1024 * sum(map(int, shares)) if shares else _resident_bytes(pid)
