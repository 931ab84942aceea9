"""Starts, signals and waits for a sandbox's processes, from the host."""

import importlib.util
import math
import os
import re
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bakeoff.core.errors import InfrastructureError
from bakeoff.core.locks import open_descriptor, try_lock
from bakeoff.core.waiting import poll_until
from bakeoff.sandbox.helper import Family, descendants, has_proc

HELPER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("helper.py")))


@dataclass(frozen=True)
class Streams:
    """Where a sandbox's first process reads and writes. None is the user's own terminal."""

    control: socket.socket | None = None
    log: int | None = None


def spawn(
    command: Sequence[str],
    streams: Streams,
    env: Mapping[str, str] | None,
    cwd: Path | None = None,
    keep_open: Sequence[int] = (),
) -> subprocess.Popen[bytes]:
    """Start a process. Call this on the event loop's thread.

    bubblewrap's `--die-with-parent` kills the sandbox when the thread that started it ends.
    asyncio's own subprocesses are not used because each costs a thread on Python 3.11.
    """
    control = streams.control.fileno() if streams.control else None
    return subprocess.Popen(
        command,
        stdin=control,
        stdout=control,
        stderr=streams.log,
        env=env,
        cwd=cwd,
        pass_fds=keep_open,
        start_new_session=control is not None,
    )


@cache
def lifeline() -> int:
    """Return the read end of a pipe that reaches end-of-file when this process dies."""
    return os.pipe()[0]


def psutil_folder() -> str:
    """Return the folder from which the helper can import psutil, or "" if /proc serves instead."""
    if has_proc():
        return ""
    spec = importlib.util.find_spec("psutil")
    if not (spec and spec.origin):
        raise InfrastructureError("there is no /proc, and psutil is missing", "install psutil")
    return str(Path(spec.origin).parents[1])


class Processes:
    """The processes of a running sandbox.

    `outer` is our child process, which ends only after everything inside has. The runner is the
    bash loop inside that executes commands: see `shell.RUNNER`.
    """

    has_cgroup = False
    """Whether a container engine already limits it with a cgroup."""

    def __init__(self, outer: subprocess.Popen[bytes], mark: str = "") -> None:
        self.outer = outer
        self.runner = 0
        """The runner's process id on the host, once it is known."""
        self.root = outer.pid
        """The id on the host of the process that all others descend from, or 0 if unknown."""
        self.env: Mapping[str, str] = {}
        """Variables to export for each command, because the runner was started without them."""
        self._family = None if has_proc() else Family(outer.pid, mark)

    def members(self, enough: float = math.inf) -> list[int]:
        """Return the ids of the live processes. It may stop once it has more than `enough`."""
        if self._family:
            return [process.pid for process in self._family.refresh()]
        return descendants(self.root, enough)

    async def find_runner(self, own_id: int) -> None:
        """Set `runner`, given the process id that the runner reported for itself."""
        self.runner = own_id
        # A plug-in may have put it in a PID namespace, so that the id means another process here.
        for pid in descendants(self.outer.pid):
            with suppress(OSError):
                status = Path(f"/proc/{pid}/status").read_bytes()
                if re.search(rb"(?m)^NSpid:.*\s%d$" % own_id, status):
                    self.runner = pid

    def signal_runner(self, number: int) -> None:
        if self.runner and self.outer.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.runner, number)

    async def interrupt(self) -> None:
        """Ask the runner to kill the current command, waking it first if it was stopped."""
        self.signal_runner(signal.SIGCONT)
        self.signal_runner(signal.SIGUSR1)

    def kill(self) -> None:
        self.outer.terminate()

    async def wait(self) -> int:
        await poll_until(lambda: self.outer.poll() is not None)
        return self.outer.returncode

    async def killed_from_outside(self) -> bool:
        """Wait for the end, and return whether a signal from the host caused it."""
        return await self.wait() < 0

    def may_connect(self, port: int) -> bool:
        """Return whether the sandbox may itself connect to a port on its loopback."""
        return True

    async def listen(self, port: int) -> socket.socket:
        """Return a listener on the sandbox's loopback. Port 0 picks one that it can reach."""
        listener = await self.socket()
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(("127.0.0.1", port))
            listener.listen(128)
        except OSError as error:
            listener.close()
            message = f"cannot listen on port {port} in the sandbox: {error.strerror}"
            raise InfrastructureError(message) from None
        listener.setblocking(False)
        return listener

    async def socket(self) -> socket.socket:
        """Return a new, unbound TCP socket in the sandbox's network."""
        return socket.socket()


@asynccontextmanager
async def locked(state: Path) -> AsyncIterator[int]:
    """Lock a state folder, waiting until every process of an earlier sandbox there is dead."""
    with open_descriptor(state / "lock") as lock:
        await poll_until(lambda: try_lock(lock))
        if last := os.pread(lock, 64, 0).strip():
            await poll_until(lambda: _identity(int(last.split()[0])) != last)
        yield lock


def note_last_to_die(lock: int, pid: int) -> None:
    """Record in the lock file a process that `locked` must also wait for.

    A PID namespace's first process releases the lock before the other processes have died, but
    it is the last to exit.
    """
    os.pwrite(lock, _identity(pid).ljust(64), 0)


def _identity(pid: int) -> bytes:
    """Return a process's id and start time, which identify it uniquely. Empty if it has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return b""
    return b"" if fields[0] in b"ZX" else b"%d %s" % (pid, fields[19])
