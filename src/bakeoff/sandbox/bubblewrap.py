"""The bubblewrap backend: private mounts, processes and network, with no privileges."""

import os
import signal
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bakeoff.core.isolation import Abilities, Mount
from bakeoff.sandbox.backend import STEPS_INSIDE, BaseBackend, Launch
from bakeoff.sandbox.helper import children
from bakeoff.sandbox.processes import (
    HELPER,
    Processes,
    note_last_to_die,
    socket_in_network_of,
    spawn,
)
from bakeoff.sandbox.view import granted, hidden_in, is_within, refuse_planted_links, system_folders

ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"),
    *("--cap-drop", "ALL", "--die-with-parent"),
)


class Bubblewrap(BaseBackend):
    name = "bubblewrap"

    def __init__(self, program: str, *, overlay: bool) -> None:
        self.program = program
        self.abilities = Abilities(files=True, private_network=True, remap=True, overlay=overlay)

    async def start(self, launch: Launch) -> Processes:
        command = [self.program, *ISOLATION, "--uid", str(os.getuid()), "--gid", str(os.getgid())]
        if launch.network_of:
            command = [*HELPER, "join", str(launch.network_of.runner), *command]
        else:
            command.append("--unshare-net")
        if launch.streams.control:
            # No signal from inside can kill or stop a namespace's first process.
            command.append("--as-pid-1")
        command += [*_file_system(launch), "--chdir", str(launch.spec.cwd), "--", *launch.command]
        # Not --clearenv, which would leave our own environment in /proc/1/environ.
        env = {**launch.spec.env, "TMPDIR": "/tmp"}
        return _Namespace(spawn(command, launch.streams, env), launch.lock)


class _Namespace(Processes):
    def __init__(self, outer: subprocess.Popen[bytes], lock: int) -> None:
        super().__init__(outer)
        self._lock = lock

    async def find_runner(self, own_id: int) -> None:
        self.runner = _first_child(self.outer.pid)
        note_last_to_die(self._lock, self.runner)

    def kill(self) -> None:
        if self.runner:
            self.signal_runner(signal.SIGKILL)
        else:
            self.outer.kill()

    async def socket(self) -> socket.socket:
        return await socket_in_network_of(self.runner)


def _first_child(pid: int) -> int:
    if found := children(pid):
        return found[0]
    raise OSError(f"/proc/{pid}/task/{pid}/children does not list its shell")


def _file_system(launch: Launch) -> Iterator[str]:
    mounts = []
    for folder in system_folders():
        if folder.is_symlink():
            yield from ("--symlink", os.readlink(folder), str(folder))
        else:
            mounts.append(Mount(folder, folder))
    mounts += [Mount(launch.temp, Path("/tmp"), "write"), *granted(launch.spec)]
    # Shared memory lies on disk, where it cannot hide from the cap on memory.
    own = [Mount(launch.spec.state / "shm", Path("/dev/shm"), "write")]
    own.append(Mount(launch.steps, STEPS_INSIDE))
    refuse_planted_links(mounts)

    sealed = [Path("/")]
    for mount in mounts:
        yield from _bind(mount)
        sealed = [path for path in sealed if not is_within(path, mount.target)]
        for hidden in hidden_in(mount.source, launch.spec):
            if (mount.source / hidden).is_dir():
                yield from ("--tmpfs", str(mount.target / hidden))
                sealed.append(mount.target / hidden)
            else:
                yield from ("--ro-bind", os.devnull, str(mount.target / hidden))
    yield from ("--proc", "/proc", "--dev", "/dev")
    for mount in own:
        yield from _bind(mount)
    # Last, because later mounts need their mount points made in these.
    for path in (*sealed, "/dev"):
        yield from ("--remount-ro", str(path))


def _bind(mount: Mount) -> list[str]:
    source, target = str(mount.source), str(mount.target)
    if mount.mode != "overlay":
        return ["--bind" if mount.mode == "write" else "--ro-bind", source, target]
    assert mount.layer
    upper, work = mount.layer / "upper", mount.layer / "work"
    upper.mkdir(parents=True, exist_ok=True)
    work.mkdir(exist_ok=True)
    return ["--overlay-src", source, "--overlay", str(upper), str(work), target]
