"""The life of a sandbox, which is the same under every backend."""

import asyncio
import os
import socket
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from bakeoff.core.errors import InfrastructureError, UsageError
from bakeoff.core.isolation import Abilities, SandboxSpec
from bakeoff.core.protocols import OnRefused, Sandbox
from bakeoff.sandbox.processes import Processes, Streams, locked
from bakeoff.sandbox.shell import RUNNER, Shell
from bakeoff.sandbox.waiting import uninterrupted

STEPS_INSIDE = Path("/run/bakeoff-steps")


@dataclass(frozen=True)
class Launch:
    """All that a backend needs to start a sandbox's first process."""

    spec: SandboxSpec
    command: Sequence[str]
    lock: int
    streams: Streams
    network_of: Processes | None

    @property
    def temp(self) -> Path:
        return self.spec.state / "tmp"

    @property
    def steps(self) -> Path:
        return self.spec.state / "steps"


class BaseBackend(ABC):
    """Implements `core.protocols.Backend`. A subclass only says how to start a process."""

    name: str
    abilities: Abilities

    @abstractmethod
    async def start(self, launch: Launch) -> Processes: ...

    @asynccontextmanager
    async def open(
        self,
        spec: SandboxSpec,
        *,
        network_of: Sandbox | None = None,
        on_refused: OnRefused | None = None,
    ) -> AsyncIterator[Shell]:
        steps = spec.state / "steps"
        inside = STEPS_INSIDE if self.abilities.remap else steps
        command = ["bash", "--norc", "-c", RUNNER, "bakeoff", str(inside)]
        async with AsyncExitStack() as stack:
            try:
                lock = await stack.enter_async_context(self._claimed(spec))
                control, theirs = socket.socketpair()
                stack.enter_context(control).setblocking(False)
                with theirs, open(spec.state / "log", "wb") as log:
                    streams = Streams(theirs, log.fileno())
                    box = await self.start(Launch(spec, command, lock, streams, _box(network_of)))
                stack.push_async_callback(_end, box)
                await _greeted(box, control, spec.state / "log")
                shell = Shell(box, control, steps, inside)
                stack.push_async_callback(shell.close)
            except OSError as error:
                raise InfrastructureError(f"the sandbox did not start: {error}") from error
            yield shell

    async def interactive(self, spec: SandboxSpec, command: Sequence[str] | None = None) -> int:
        """Run a command, or else a shell, on the user's own terminal, and give its exit code."""
        async with AsyncExitStack() as stack:
            lock = await stack.enter_async_context(self._claimed(spec))
            network = None
            if self.abilities.private_network:
                bare = replace(spec, state=spec.state / "network", cwd=Path("/"), mounts=())
                network = await stack.enter_async_context(self.open(bare))
                spec = replace(spec, env={**spec.env, **network.env})
            if "TERM" in os.environ:
                spec = replace(spec, env={**spec.env, "TERM": os.environ["TERM"]})
            command = command or ["bash", "--norc"]
            box = await self.start(Launch(spec, command, lock, Streams(), _box(network)))
            stack.push_async_callback(_end, box)
            code = await box.wait()
            return code if code >= 0 else 128 - code

    @asynccontextmanager
    async def _claimed(self, spec: SandboxSpec) -> AsyncIterator[int]:
        self._check(spec)
        spec.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        async with locked(spec.state) as lock:
            for name in ("steps", "tmp", "shm"):
                (spec.state / name).mkdir(exist_ok=True)
            yield lock

    def _check(self, spec: SandboxSpec) -> None:
        if spec.image and self.name != "container":
            raise UsageError(
                f"the {self.name} sandbox cannot run the image {spec.image}",
                "use --sandbox container",
            )
        for mount in spec.mounts:
            moved = mount.source != mount.target and not self.abilities.remap
            if moved or (mount.mode == "overlay" and not self.abilities.overlay):
                message = f"the {self.name} sandbox cannot mount {mount.source} at {mount.target}"
                raise InfrastructureError(message)


def _box(sandbox: Sandbox | None) -> Processes | None:
    assert sandbox is None or isinstance(sandbox, Shell)
    return sandbox.box if sandbox else None


async def _greeted(box: Processes, control: socket.socket, log: Path) -> None:
    heard = b""
    while not heard.endswith(b"\n"):
        if not (data := await asyncio.get_running_loop().sock_recv(control, 64)):
            await box.wait()
            reason = log.read_text(errors="replace").strip()[-2000:]
            raise InfrastructureError(f"the sandbox did not start: {reason}")
        heard += data
    await box.find_runner(int(heard.split()[-1]))


async def _end(box: Processes) -> None:
    box.kill()
    await uninterrupted(box.wait())
