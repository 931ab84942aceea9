"""Starts and ends sandboxes. This part is the same for every backend."""

import asyncio
import os
import signal
import socket
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self, TypeAlias

from bakeoff.core.errors import InfrastructureError, SandboxStartError, UsageError
from bakeoff.core.isolation import Capabilities, Mount, Policy, SandboxSpec
from bakeoff.core.outcomes import Stop
from bakeoff.core.protocols import OnRefused, Sandbox
from bakeoff.core.waiting import run_uninterrupted
from bakeoff.sandbox.caps import Watchdog, open_caps
from bakeoff.sandbox.egress import serve_proxy
from bakeoff.sandbox.hosts import loopback_ports
from bakeoff.sandbox.launch import OWN_FOLDER, Launch, find_program, start_supervised
from bakeoff.sandbox.processes import (
    Processes,
    Streams,
    locked,
)
from bakeoff.sandbox.relay import forward_port, has_server, publish_port
from bakeoff.sandbox.shell import RUNNER, Shell, exports
from bakeoff.sandbox.view import probe_folder

Notify: TypeAlias = Callable[[str], None]


UNATTENDED = {
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true"),
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER"), "cat"),
    "GIT_TERMINAL_PROMPT": "0",
}
"""Variables that stop programs from waiting for a person."""
CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"),
    *("NODE_EXTRA_CA_CERTS", "PIP_CERT", "CARGO_HTTP_CAINFO", "npm_config_cafile"),
)
"""Variables that name the user's CA certificates."""


class BaseBackend(ABC):
    """The base class of sandbox backends. A subclass only says how to start a process.

    It implements `core.protocols.Backend`, which describes `open`, `forward` and `interactive`.
    """

    name: str
    capabilities: Capabilities

    def __init__(self) -> None:
        self._watchdog = Watchdog()

    @classmethod
    async def create(cls, policy: Policy, notify: Notify) -> Self:
        """Return a backend for this machine, or raise `UsageError` that says what is missing."""
        return cls()

    @abstractmethod
    async def start(self, launch: Launch) -> Processes:
        """Start `launch.command` as the first process of a new sandbox."""

    async def probe(self, policy: Policy) -> Self:
        """Run a command as a trial would, on the file system that trials will use.

        Raises `InfrastructureError` if the backend does not work here.
        """
        with probe_folder(policy) as folder:
            work = folder / "work"
            work.mkdir()
            mount = Mount(work, work, "write")
            if self.capabilities.overlay:
                mount = Mount(work, work, "overlay", folder / "layer")
            spec = SandboxSpec(folder / "state", work, (mount,), {}, policy)
            async with self.open(spec) as shell:
                (await shell.listen()).close()
                done = await shell.run(": > written", timeout=60)
        if done.exit_code:
            raise InfrastructureError(f"a command failed in it: {done.output.strip()}")
        return self

    @asynccontextmanager
    async def open(
        self,
        spec: SandboxSpec,
        *,
        network_of: Sandbox | None = None,
        on_refused: OnRefused | None = None,
    ) -> AsyncIterator[Shell]:
        async with AsyncExitStack() as stack:
            try:
                shell = await self._start_shell(stack, spec, _processes_of(network_of))
                shell.env |= spec.inner_env
                shell.secrets = spec.secrets
                if isinstance(network_of, Shell):
                    shell.forwarded = network_of.forwarded
                elif self.capabilities.private_network:
                    await _forward_allowed_ports(stack, shell, spec)
                filtered = self.capabilities.filters_egress
                shell.env |= await stack.enter_async_context(
                    serve_proxy(shell, spec.policy, on_refused, filtered=filtered)
                )
            except OSError as error:
                raise SandboxStartError(str(error)) from error
            yield shell

    @asynccontextmanager
    async def forward(self, sandbox: Sandbox, port: int) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            is_forwarded = isinstance(sandbox, Shell) and port in sandbox.forwarded
            if self.capabilities.private_network and not is_forwarded:
                await stack.enter_async_context(forward_port(await sandbox.listen(port), port))
            yield

    async def interactive(
        self,
        spec: SandboxSpec,
        command: Sequence[str],
        *,
        on_refused: OnRefused | None = None,
    ) -> int:
        async with AsyncExitStack() as stack:
            lock = await stack.enter_async_context(self._lock_state(spec))
            # The proxy must listen before the command starts, so a second sandbox owns the network.
            network_spec = SandboxSpec(spec.state / "network", Path("/"), (), {}, spec.policy)
            network_spec = replace(
                network_spec, own_ports=(*spec.own_ports, *spec.published.values())
            )
            network = await stack.enter_async_context(
                self.open(network_spec, on_refused=on_refused)
            )
            for host_port, sandbox_port in spec.published.items():
                if self.capabilities.private_network or host_port != sandbox_port:
                    await stack.enter_async_context(
                        publish_port(network.processes, host_port, sandbox_port)
                    )
            proxy = {
                name: network.env[name]
                for name in network.env.keys() - network.processes.env.keys()
            }
            env = {**spec.env, **proxy, "TERM": os.environ.get("TERM", "dumb")}
            spec = self._with_certificates(replace(spec, env=env))
            stack.callback(_take_back_terminal)
            command = [find_program(command[0], spec), *command[1:]]
            inner_env = {name: value for name, value in spec.inner_env.items() if name not in proxy}
            if inner_env:
                command = self._with_inner_env(spec, inner_env, command)
            launch = Launch(spec, command, lock, Streams(), network.processes)
            caps = stack.enter_context(open_caps(spec.policy))
            processes = await self.start(launch)
            stack.push_async_callback(_kill, processes)
            breaches: list[Stop] = []
            with self._watchdog.watch(processes, caps, breaches.append):
                code = await processes.wait()
            if breaches:
                raise InfrastructureError(breaches[0].message, breaches[0].hint)
            return code if code >= 0 else 128 - code

    def _with_inner_env(
        self, spec: SandboxSpec, env: Mapping[str, str], command: Sequence[str]
    ) -> list[str]:
        """Return a command that reads variables from a file, and then runs `command`."""
        (spec.state / "steps" / "env").write_bytes(os.fsencode(exports(env)))
        bash, env_file = find_program("bash", spec), self._steps_inside(spec) / "env"
        return [bash, "--norc", "-c", '. "$0" && exec "$@"', str(env_file), *command]

    def _steps_inside(self, spec: SandboxSpec) -> Path:
        """Return the path at which the sandbox sees the folder `Launch.steps`."""
        return (OWN_FOLDER if self.capabilities.remap else spec.state) / "steps"

    async def _start_shell(
        self, stack: AsyncExitStack, spec: SandboxSpec, network_of: Processes | None
    ) -> Shell:
        """Start a sandbox and wait until its shell is ready. Closing `stack` ends it."""
        lock = await stack.enter_async_context(self._lock_state(spec))
        spec = self._with_certificates(replace(spec, env={**UNATTENDED, **spec.env}))
        steps, log = spec.state / "steps", spec.state / "log"
        inside = self._steps_inside(spec)
        command = [find_program("bash", spec), "--norc", "-c", RUNNER, "bakeoff", str(inside)]
        caps = stack.enter_context(open_caps(spec.policy))
        control, theirs = socket.socketpair()
        stack.enter_context(control).setblocking(False)
        with theirs, open(log, "wb") as file:
            streams = Streams(theirs, file.fileno())
            processes = await self.start(Launch(spec, command, lock, streams, network_of))
        stack.push_async_callback(_kill, processes)
        await _wait_until_ready(processes, control, log)
        await caps.apply(processes)
        shell = Shell(processes, caps, control, steps, inside)
        stack.push_async_callback(shell.close)
        stack.enter_context(self._watchdog.watch(processes, caps, shell.fail))
        return shell

    @asynccontextmanager
    async def _lock_state(self, spec: SandboxSpec) -> AsyncIterator[int]:
        """Lock and prepare the sandbox's state folder, and yield the lock's descriptor."""
        self._check_spec(spec)
        spec.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        async with locked(spec.state) as lock:
            for name in ("steps", "tmp", "var-tmp", "shm"):
                (spec.state / name).mkdir(exist_ok=True)
            (spec.state / "steps").chmod(0o755)  # an image may run as any user
            yield lock

    def _check_spec(self, spec: SandboxSpec) -> None:
        """Raise if the spec asks for an image or a mount that this backend cannot provide."""
        if spec.image and self.name != "container":
            raise UsageError(
                f"the {self.name} sandbox cannot run the image {spec.image}",
                "use --sandbox container",
            )
        for mount in spec.mounts:
            moved = mount.source != mount.target and not self.capabilities.remap
            if moved or (mount.mode == "overlay" and not self.capabilities.overlay):
                message = f"the {self.name} sandbox cannot mount {mount.source} at {mount.target}"
                raise InfrastructureError(message)

    def _with_certificates(self, spec: SandboxSpec) -> SandboxSpec:
        """Add the user's CA certificates to a sandbox that can reach the network."""
        if self.capabilities.filters_egress and not spec.policy.allow_hosts:
            return spec
        env, mounts = dict(spec.env), dict[str, Mount]()
        for name in CERTIFICATES:
            if name not in env and os.path.exists(value := os.environ.get(name, "")):
                source = Path(value).resolve()
                target = OWN_FOLDER / f"{name.lower()}.pem" if self.capabilities.remap else source
                env[name] = str(mounts.setdefault(value, Mount(source, target)).target)
        return replace(spec, env=env, mounts=(*spec.mounts, *mounts.values()))


class Unconfined(BaseBackend):
    """The `none` backend, which isolates nothing but still ends every process that it started."""

    name = "none"
    capabilities = Capabilities(files=False, private_network=False, remap=False, overlay=False)

    @classmethod
    async def create(cls, policy: Policy, notify: Notify) -> Self:
        notify("no sandbox: agents can read and change all that you can, your keys included")
        return cls()

    async def start(self, launch: Launch) -> Processes:
        return start_supervised(launch)


async def _forward_allowed_ports(stack: AsyncExitStack, shell: Shell, spec: SandboxSpec) -> None:
    """Let any TCP client in a private network reach the allowed ports of the host's loopback.

    A port on which the host has no server stays free for a server in the sandbox.
    """
    for port, host in loopback_ports(spec.policy.allow_hosts, spec.policy.deny_hosts).items():
        if port not in spec.own_ports and has_server(port):
            await stack.enter_async_context(forward_port(await shell.listen(port), port, host))
            shell.forwarded.add(port)


def _processes_of(sandbox: Sandbox | None) -> Processes | None:
    assert sandbox is None or isinstance(sandbox, Shell)
    return sandbox.processes if sandbox else None


async def _wait_until_ready(processes: Processes, control: socket.socket, log: Path) -> None:
    """Wait for the runner's first line. Raise with the sandbox's log if it exits instead."""
    received = b""
    while not received.endswith(b"\n"):
        if not (data := await asyncio.get_running_loop().sock_recv(control, 64)):
            await _kill(processes)
            reason = log.read_text(errors="replace").strip()[-2000:]
            raise SandboxStartError(reason)
        received += data
    await processes.find_runner(int(received.split()[-1]))


async def _kill(processes: Processes) -> None:
    processes.kill()
    await run_uninterrupted(processes.wait())


def _take_back_terminal() -> None:
    """Make our process group the terminal's foreground group again, if the current one is gone.

    A shell in its own PID namespace cannot do this when it exits, as it cannot see our group.
    """
    before = signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    with suppress(OSError):
        try:
            os.killpg(os.tcgetpgrp(0), 0)
        except ProcessLookupError:
            os.tcsetpgrp(0, os.getpgrp())
    signal.signal(signal.SIGTTOU, before)
