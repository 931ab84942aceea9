"""The container backend, for tasks that bring their own file system."""

import asyncio
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Self

from bakeoff.core.errors import InfrastructureError, UsageError
from bakeoff.core.isolation import Capabilities, Mount, Policy
from bakeoff.core.protocols import Sandbox
from bakeoff.core.waiting import poll_until, run_uninterrupted
from bakeoff.sandbox.backend import BaseBackend, Notify
from bakeoff.sandbox.container.images import EMPTY, Engine, engine_names, engines
from bakeoff.sandbox.egress import PROXY_VARIABLES
from bakeoff.sandbox.launch import OWN_FOLDER, Launch
from bakeoff.sandbox.linux.cgroups import THREADS_PER_PROCESS
from bakeoff.sandbox.linux.network import receive_socket, socket_in_network_of
from bakeoff.sandbox.processes import HELPER, Processes, spawn
from bakeoff.sandbox.shell import Shell
from bakeoff.sandbox.view import (
    NO_FOLDER,
    allowed_mounts,
    hide_denied,
    mount_points,
    system_folders,
)

# This script removes a container, which belongs to its engine and would otherwise outlive us. It
# waits until our end of a pipe closes, and holds the sandbox's lock until the container is gone.
# Given a tag, it first commits the file system, so that paid work survives if Bakeoff is killed.
# Both steps are retried: a commit fails if an image with the same layer is being removed, and
# Podman does not remove a container whose network another one is still using.
REAPER = """
trap '' HUP INT TERM
read -r _
if [ "$2" ]; then
  exec 2>"$3.log"
  "$0" stop -t 0 "$1"
  for _ in 1 2 3 4 5; do
    image=$("$0" commit "$1" "$2") && echo "$image" >"$3" && break
    "$0" container inspect "$1" || break
    sleep 0.2
  done
fi
for _ in 1 2 3 4 5 6 7 8 9 10; do
  "$0" rm --force --volumes "$1" && exit
  "$0" container inspect "$1" || exit
  sleep 1
done
"""
ALWAYS = (
    *("--pull=never", "--log-driver=none", "--no-healthcheck", "--label=bakeoff"),
    *("--stop-timeout=0", "--security-opt=label=disable"),
    # An engine would copy in the user's own proxy, with its password.
    *(f"--env={name}=" for name in (*PROXY_VARIABLES, "ftp_proxy", "all_proxy")),
    *("--env=FTP_PROXY=", "--env=ALL_PROXY="),
)
UNPRIVILEGED = ("--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges")


class Containers(BaseBackend):
    name = "container"
    capabilities = Capabilities(files=True, private_network=True, remap=True, overlay=False)

    def __init__(self, engine: Engine, *, podman: bool, rootless: bool, limits: bool) -> None:
        super().__init__()
        self.engine = engine
        self._limits = limits
        self._podman = podman
        # Run as our own user, so that we can delete its files. In a rootless engine that is root.
        self._user = "--user=0:0" if rootless else f"--user={os.getuid()}:{os.getgid()}"

    @classmethod
    async def create(cls, policy: Policy, notify: Notify) -> Self:
        """Return a backend on the first installed engine that passes the probe."""
        reasons = []
        for engine in engines():
            try:
                return await cls._create_on(engine, policy, notify)
            except InfrastructureError as error:
                reasons.append(error.message)
        if not reasons:
            hint = "install Podman or Docker, or name one in BAKEOFF_CONTAINER_ENGINE"
            raise UsageError(f"the container sandbox needs {' or '.join(engine_names())}", hint)
        hint = "the engine must be running, on this machine's own kernel and files"
        raise UsageError("containers do not work here", hint, "\n".join(reasons))

    @classmethod
    async def _create_on(cls, engine: Engine, policy: Policy, notify: Notify) -> Self:
        """Return a backend on this engine, with resource limits if the engine supports them."""
        info = await engine.call("info", "--format", "{{json .}}")
        rootless = bool(re.search(r'"rootless": ?true|name=rootless', info))
        make = partial(cls, engine, podman='"buildahVersion"' in info, rootless=rootless)
        with suppress(InfrastructureError):
            return await make(limits=True).probe(policy)
        backend = await make(limits=False).probe(policy)
        notify("sandbox: this engine cannot limit memory or processes, so only the watchdog does")
        return backend

    async def start(self, launch: Launch) -> Processes:
        name = f"bakeoff-{secrets.token_hex(8)}"
        image = await self.engine.image(launch.spec.image or EMPTY)
        program, *arguments = launch.command
        flags = [*self._flags(launch), f"--name={name}", f"--entrypoint={program}"]
        if str(launch.spec.cwd) != image.workdir:  # Podman creates it only if it is not named
            flags.append(f"--workdir={launch.spec.cwd}")
        keep = launch.spec.keep
        commit_arguments = [keep.tag, str(keep.record)] if keep else []
        ended, alive = os.pipe()
        with open(ended, "rb") as stdin:
            reaper = subprocess.Popen(
                ["/bin/sh", "-c", REAPER, self.engine.program, name, *commit_arguments],
                stdin=stdin,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[launch.lock],
                start_new_session=True,
            )
        try:
            # The pipe stays open in `create`, so the reaper cannot run before that has ended.
            await run_uninterrupted(
                self.engine.call("create", *flags, image.digest, *arguments, keep_open=[alive])
            )
            if keep:
                keep.record.write_text("")
            attach = [self.engine.program, "start", "--attach", "--interactive", name]
            processes = _Container(spawn(attach, launch.streams, None), self, name, reaper, alive)
        except BaseException:
            os.close(alive)
            await run_uninterrupted(poll_until(lambda: reaper.poll() is not None))
            raise
        processes.has_cgroup = self._limits
        # Sent with each command, so that neither `inspect` nor a committed image shows it.
        processes.env = {**launch.spec.env, "TMPDIR": "/tmp"}
        return processes

    async def run_as_root(self, sandbox: Sandbox, script: str, *arguments: str) -> None:
        """Run a script in a sandbox's container as root, whoever the sandbox's user is."""
        command = ("bash", "-c", script, "bash", *arguments)
        await self.engine.call("exec", "--user=0", _name_of(sandbox), *command)

    async def unpack(self, sandbox: Sandbox, archive: Path, folder: str) -> None:
        """Unpack a tar file into a folder of a sandbox's container."""
        await self.engine.unpack(archive, _name_of(sandbox), folder)

    async def socket_from_sidecar(self, container: str) -> socket.socket:
        """Return a socket in a container's network, created by a second container that joins it.

        This is for an engine that runs as root, whose namespaces only root can enter.
        """
        python, helper = os.path.realpath(HELPER[0]), Path(HELPER[-1])
        shared = {*system_folders(), Path(sys.base_prefix), Path(python).parents[1], helper}
        with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
            listener.bind(f"{folder}/socket")
            listener.listen()
            listener.setblocking(False)
            mounts = [*(Mount(path, path) for path in shared), Mount(Path(folder), OWN_FOLDER)]
            flags = [*ALWAYS, *UNPRIVILEGED, self._user, f"--network=container:{container}"]
            flags += _mount_flags(mounts, self._podman)
            command = (python, *HELPER[1:], "hand_over", str(OWN_FOLDER / "socket"))
            image = await self.engine.image(EMPTY)
            await self.engine.call("run", "--rm", *flags, image.digest, *command)
            with listener.accept()[0] as channel:
                return await receive_socket(channel)

    def _flags(self, launch: Launch) -> Iterator[str]:
        """Yield the engine's `create` flags for the network, user, limits and mounts."""
        spec, other = launch.spec, launch.network_of
        yield from (*ALWAYS, "--interactive")
        yield "--network=" + (
            f"container:{other.name}" if isinstance(other, _Container) else "none"
        )
        if not spec.owns_image:
            yield from (*UNPRIVILEGED, self._user)
        elif self._podman:
            yield "--image-volume=ignore"  # a commit leaves out volumes
        if spec.user:
            yield f"--user={spec.user}"
        if not launch.streams.control:
            yield from (f"--env={name}={value}" for name, value in spec.env.items())
            if os.isatty(0) and os.isatty(1):
                yield "--tty"
        if self._limits:
            memory, threads = spec.policy.memory_mb, spec.policy.processes * THREADS_PER_PROCESS
            if memory:
                yield from (f"--memory={memory}m", f"--memory-swap={memory}m")
            if spec.cpus:
                yield f"--cpus={min(spec.cpus, os.cpu_count() or 1)}"
            yield f"--pids-limit={threads or -1}"
        system = [] if spec.image else [Mount(path, path) for path in system_folders()]
        mounts = [
            *system,
            *allowed_mounts(spec, None if spec.owns_image else launch.temp),
            launch.steps,
        ]
        _make_mount_points(mounts)
        yield from _mount_flags(hide_denied(mounts, spec.policy), self._podman)
        if self._podman:
            yield "--read-only-tmpfs=false"


def _name_of(sandbox: Sandbox) -> str:
    assert isinstance(sandbox, Shell) and isinstance(sandbox.processes, _Container)
    return sandbox.processes.name


def _make_mount_points(mounts: Sequence[Mount]) -> None:
    """Create the mount points that are inside writable mounts.

    Otherwise the engine would create them as root, and we could not delete them.
    """
    for mount, folder, relative in mount_points(mounts):
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
        if not (folder / relative).exists():
            (Path.mkdir if mount.source.is_dir() else Path.touch)(folder / relative)


def _mount_flags(mounts: Sequence[Mount], podman: bool) -> Iterator[str]:
    """Yield a `--mount` flag for each mount. Its fields are quoted as CSV."""
    for mount in mounts:
        fields = ["type=bind", f"source={mount.source}", f"target={mount.target}"]
        if mount.source is NO_FOLDER:
            fields = ["type=tmpfs", "tmpfs-size=4096", "tmpfs-mode=0555", fields[2]]
            fields += ["notmpcopyup"] if podman else []  # or Podman copies the files in
        elif mount.mode == "read":
            fields.append("readonly")
        yield "--mount=" + ",".join('"' + field.replace('"', '""') + '"' for field in fields)


class _Container(Processes):
    """A running container. Closing the pipe `alive` makes the `REAPER` script remove it."""

    def __init__(
        self,
        client: subprocess.Popen[bytes],
        backend: Containers,
        name: str,
        reaper: subprocess.Popen[bytes],
        alive: int,
    ) -> None:
        super().__init__(client)
        self.root = 0
        self.name = name
        self._backend = backend
        self._reaper = reaper
        self._one_sidecar = asyncio.Lock()
        self._alive = open(alive, "wb")  # noqa: SIM115 - closing it is what ends the container

    async def find_runner(self, own_id: int) -> None:
        template = "{{.State.Pid}}"
        pid = int(await self._backend.engine.call("inspect", "--format", template, self.name))
        # Under another kernel, or another PID namespace, that id means some other process.
        with suppress(OSError):
            if b"\0bakeoff\0" in Path(f"/proc/{pid}/cmdline").read_bytes():
                self.runner = self.root = pid

    async def interrupt(self) -> None:
        with suppress(InfrastructureError):  # a dead container is noticed at the next read
            await self._backend.engine.call("kill", "--signal=USR1", self.name)

    def kill(self) -> None:
        self._alive.close()

    async def wait(self) -> int:
        if self._alive.closed:
            await poll_until(lambda: self._reaper.poll() is not None)
            self.outer.kill()
        return await super().wait()

    async def socket(self) -> socket.socket:
        if self.runner:
            with suppress(InfrastructureError):
                return await socket_in_network_of(self.runner)
        async with self._one_sidecar:
            return await self._backend.socket_from_sidecar(self.name)
