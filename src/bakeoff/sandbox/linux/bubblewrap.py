"""The bubblewrap backend: private mounts, processes and network, with no privileges."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Literal, Self

from bakeoff.core.errors import InfrastructureError, SandboxStartError, UsageError
from bakeoff.core.isolation import Capabilities, Mount, Policy
from bakeoff.core.text import one_line
from bakeoff.sandbox.backend import BaseBackend, Notify
from bakeoff.sandbox.helper import children
from bakeoff.sandbox.launch import Launch
from bakeoff.sandbox.linux.network import socket_in_network_of
from bakeoff.sandbox.linux.seccomp import seccomp_filter
from bakeoff.sandbox.processes import (
    HELPER,
    Processes,
    note_last_to_die,
    spawn,
)
from bakeoff.sandbox.view import NO_FOLDER, allowed_mounts, hide_denied, system_folders

ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"),
    *("--cap-drop", "ALL", "--die-with-parent"),
)
APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
APPARMOR_PROFILE = "abi <abi/4.0>, profile bwrap {} flags=(unconfined) {{ userns, }}"
CONTAINER_MARKS = (Path("/.dockerenv"), Path("/run/.containerenv"))


class Bubblewrap(BaseBackend):
    name = "bubblewrap"

    def __init__(self, program: str, overlays_by: Literal["helper", "bwrap"] | None) -> None:
        super().__init__()
        self._program = program
        self._overlays_by = overlays_by
        self.capabilities = Capabilities(
            files=True, private_network=True, remap=True, overlay=bool(overlays_by)
        )

    @classmethod
    async def create(cls, policy: Policy, notify: Notify) -> Self:
        """Return a backend with the fastest way to mount overlays that works, or with none."""
        if not (program := shutil.which("bwrap")):
            raise UsageError("bubblewrap is not installed", "install the package bubblewrap")
        for overlays_by in ("helper", "bwrap"):
            with suppress(InfrastructureError):
                return await cls(program, overlays_by).probe(policy)
        try:
            return await cls(program, None).probe(policy)
        except InfrastructureError as error:
            reason = one_line(error.reason if isinstance(error, SandboxStartError) else str(error))
            raise UsageError(f"bubblewrap does not work here: {reason}", _remedy(program)) from None

    async def start(self, launch: Launch) -> Processes:
        overlays: list[str] = []
        command = [self._program, *ISOLATION, "--uid", str(os.getuid()), "--gid", str(os.getgid())]
        command += [*self._file_system(launch, overlays), "--chdir", str(launch.spec.cwd)]
        if overlays:
            command = [*HELPER, "overlay", str(len(overlays) // 4), *overlays, *command]
        if launch.network_of:
            command = [*HELPER, "join", str(launch.network_of.runner), *command]
        else:
            command.append("--unshare-net")
        with ExitStack() as stack:
            keep_open = []
            if launch.streams.control:
                # No signal from inside can kill or stop a namespace's first process.
                command.append("--as-pid-1")
            elif program := seccomp_filter(unix_sockets=True):
                file = stack.enter_context(tempfile.TemporaryFile())
                os.pwrite(file.fileno(), program, 0)
                command += ["--seccomp", str(file.fileno())]
                keep_open.append(file.fileno())
            # Not --clearenv, which would leave our own environment in /proc/1/environ.
            env = {**launch.spec.env, "TMPDIR": "/tmp"}
            outer = spawn([*command, "--", *launch.command], launch.streams, env, None, keep_open)
        return _Namespace(outer, launch.lock)

    def _file_system(self, launch: Launch, overlays: list[str]) -> Iterator[str]:
        """Yield bubblewrap's mount arguments, and add the helper's arguments to `overlays`."""
        mounts = []
        for folder in system_folders():
            if folder.is_symlink():
                yield from ("--symlink", os.readlink(folder), str(folder))
            else:
                mounts.append(Mount(folder, folder))
        yield from ("--proc", "/proc", "--dev", "/dev")
        # Keep shared memory on disk, because the memory limit would not count a tmpfs.
        shared_memory = Mount(launch.spec.state / "shm", Path("/dev/shm"), "write")
        mounts.append(Mount(launch.spec.state / "var-tmp", Path("/var/tmp"), "write"))
        mounts += [shared_memory, *allowed_mounts(launch.spec, launch.temp), launch.steps]
        read_only = ["/", "/dev"]
        for mount in hide_denied(mounts, launch.spec.policy):
            source, target = str(mount.source), str(mount.target)
            if mount.source is NO_FOLDER:
                yield from ("--tmpfs", target)
                read_only.append(target)
            elif mount.mode != "overlay":
                yield from ("--bind" if mount.mode == "write" else "--ro-bind", source, target)
            elif self._overlays_by == "bwrap":
                yield from ("--overlay-src", source, "--overlay", *_layer(mount)[:2], target)
            else:
                overlays += [source, *_layer(mount)]
                yield from ("--bind", overlays[-1], target)
        # Remount these last, because the other mounts create their mount points in them.
        for target in read_only:
            yield from ("--remount-ro", target)


def _remedy(program: str) -> str:
    """Return advice for a machine that does not let bubblewrap create namespaces."""
    if any(mark.exists() for mark in CONTAINER_MARKS):
        return (
            "start this container with --security-opt seccomp=unconfined "
            "--security-opt apparmor=unconfined --security-opt systempaths=unconfined"
        )
    if APPARMOR_SWITCH.exists() and APPARMOR_SWITCH.read_text().strip() == "1":
        profile = APPARMOR_PROFILE.format(os.path.realpath(program))
        return (
            f"AppArmor needs a profile for it: echo '{profile}' | "
            "sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap"
        )
    return "it needs user namespaces: see the sysctl user.max_user_namespaces"


def _layer(mount: Mount) -> list[str]:
    """Create and return an overlay's upper, work and merged folders.

    The work folder is always new, because that of a volatile overlay cannot be used again.
    """
    assert mount.layer
    upper, work = mount.layer / "upper", mount.layer / "work"
    upper.mkdir(parents=True, exist_ok=True)
    work.mkdir(exist_ok=True)
    return [str(upper), tempfile.mkdtemp(dir=work), tempfile.mkdtemp(dir=work)]


class _Namespace(Processes):
    """A sandbox in a PID namespace. Killing its first process, the runner, kills all the rest."""

    def __init__(self, outer: subprocess.Popen[bytes], lock: int) -> None:
        super().__init__(outer)
        self._lock = lock

    async def find_runner(self, own_id: int) -> None:
        if not (pids := children(self.outer.pid)):
            raise OSError(f"/proc/{self.outer.pid}/task lists no children")
        self.runner = self.root = pids[0]
        note_last_to_die(self._lock, self.runner)

    def kill(self) -> None:
        if self.runner:
            self.signal_runner(signal.SIGKILL)
        elif self.outer.poll() is None:
            # Kill the group: a child that still waits for bubblewrap's signal would wait forever.
            with suppress(ProcessLookupError):  # an interactive one has no group of its own
                os.killpg(self.outer.pid, signal.SIGKILL)
            self.outer.kill()

    async def killed_from_outside(self) -> bool:
        return (code := await self.wait()) < 0 or code == 128 + signal.SIGKILL

    async def socket(self) -> socket.socket:
        return await socket_in_network_of(self.runner)
