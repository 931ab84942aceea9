"""Starts sandboxes with srt. Their only way out is Bakeoff's proxy, not srt's."""

import json
import math
import os
import shlex
import shutil
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from bakeoff.core.errors import InfrastructureError, SandboxStartError, UsageError
from bakeoff.core.files import write_atomic
from bakeoff.core.isolation import Capabilities, Policy
from bakeoff.core.protocols import Sandbox
from bakeoff.core.text import one_line
from bakeoff.sandbox.backend import BaseBackend, Notify
from bakeoff.sandbox.helper import MARK
from bakeoff.sandbox.hosts import OPEN_LOOPBACK, opens_loopback
from bakeoff.sandbox.launch import SYSTEM_PATH, Launch, start_supervised
from bakeoff.sandbox.linux.network import socket_in_network_of
from bakeoff.sandbox.linux.seccomp import seccomp_filter
from bakeoff.sandbox.processes import HELPER, Processes
from bakeoff.sandbox.shell import Shell
from bakeoff.sandbox.srt.files import file_rules
from bakeoff.sandbox.srt.proof import find_breaches

INSTALL = "npm install -g @anthropic-ai/sandbox-runtime@0.0.78"
LINUX_PROGRAMS = {"bwrap": "bubblewrap", "socat": "socat", "rg": "ripgrep"}
WRAPPER = """#!/bin/sh
for word; do shift; case $word in {dropped}) ;; *) set -- "$@" "$word";; esac; done
exec {command} "$@"
"""


class Srt(BaseBackend):
    name = "srt"

    def __init__(self, program: str, *, seatbelt: bool = sys.platform == "darwin") -> None:
        super().__init__()
        self._program = program
        self._seatbelt = seatbelt
        self.capabilities = Capabilities(
            files=True,
            private_network=not seatbelt,
            remap=False,
            overlay=False,
            proxy_only=seatbelt,
            masks=True,
        )
        # srt runs outside the sandbox, so nothing of a task's PATH or variables may reach it.
        programs = filter(None, map(shutil.which, LINUX_PROGRAMS))
        self._path = os.pathsep.join([SYSTEM_PATH, *map(os.path.dirname, programs)])

    @classmethod
    async def create(cls, policy: Policy, notify: Notify) -> Self:
        """Return the backend, after testing that it blocks a read, a write and a connection."""
        if not (program := shutil.which("srt")):
            message = "sandbox-runtime (srt) is not installed"
            raise UsageError(message, f"install Node 20 or later, then run: {INSTALL}")
        backend = cls(os.path.abspath(program))
        needed = {} if backend._seatbelt else LINUX_PROGRAMS
        if absent := [package for name, package in needed.items() if not shutil.which(name)]:
            raise UsageError("srt lacks programs that it needs", f"install {', '.join(absent)}")
        hint = f"install the tested version: {INSTALL}; srt cannot run inside another sandbox"
        try:
            breaches = await find_breaches(backend, policy)
        except InfrastructureError as error:
            reason = one_line(error.reason if isinstance(error, SandboxStartError) else str(error))
            raise UsageError(f"srt does not work here: {reason}", hint) from None
        if breaches:
            message = f"{program} does not confine commands: a test {', and '.join(breaches)}"
            raise UsageError(message, hint)
        if backend._seatbelt:
            notify(
                "sandbox: agents can reach every port of this machine, and each other's servers"
                if opens_loopback(policy)
                else f"sandbox: on macOS a command can listen on a port only with {OPEN_LOOPBACK}"
            )
        return backend

    async def start(self, launch: Launch) -> Processes:
        if not launch.spec.cwd.is_dir():
            raise SandboxStartError(f"{launch.spec.cwd} is not a folder")
        with ExitStack() as stack:
            ports = self._reserve_ports(launch, stack)
            settings = launch.spec.state / "srt.json"
            write_atomic(settings, json.dumps(self._settings(launch, ports)))
            script = launch.steps.source / "start"
            write_atomic(script, _start_script(launch), 0o600)
            bash = shutil.which("bash", path=SYSTEM_PATH) or "bash"
            without_env = [
                "/usr/bin/env",
                "-i",
                f"{MARK}={launch.mark}",
                bash,
                "--norc",
                str(script),
            ]
            env = self._own_variables(launch.spec.state)
            # srt puts placeholders such as .bashrc into its working folder, if that is writable,
            # and makes .git/config and .vscode there read-only. So it starts outside the workspace.
            spec = replace(launch.spec, env=env, cwd=launch.steps.source)
            command = [self._program, "--settings", str(settings), "-c", shlex.join(without_env)]
            # A relative TMPDIR keeps the path of srt's Unix socket under the system's limit.
            outer = start_supervised(replace(launch, spec=spec, command=command), temp=".").outer
            processes_class = _Seatbelt if self._seatbelt else _Namespace
            return processes_class(outer, launch, ports, stack.pop_all())

    @asynccontextmanager
    async def forward(self, sandbox: Sandbox, port: int) -> AsyncIterator[None]:
        assert isinstance(sandbox, Shell)
        if not sandbox.processes.may_connect(port):
            raise UsageError(f"srt on macOS cannot open only port {port}", f"use {OPEN_LOOPBACK}")
        async with super().forward(sandbox, port):
            yield

    @cached_property
    def _node(self) -> str | None:
        """Node's real executable. A version manager's shim would need the user's environment."""
        try:
            command = ["node", "--print", "process.execPath"]
            return subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True).strip()
        except (OSError, subprocess.CalledProcessError):
            return None

    def _own_variables(self, state: Path) -> dict[str, str]:
        """Return the environment of srt itself."""
        # The user's Node comes first, but not the rest of its folder: srt runs the first bash on
        # its PATH inside the sandbox, where that folder may be hidden.
        (programs := state / "bin").mkdir(exist_ok=True)
        (programs / "node").unlink(missing_ok=True)
        if node := self._node:
            (programs / "node").symlink_to(node)
        return {"PATH": f"{programs}{os.pathsep}{self._path}", "HOME": str(state)}

    def _reserve_ports(self, launch: Launch, stack: ExitStack) -> Sequence[socket.socket]:
        """Return listeners on the two host ports that srt lets through as its proxies' ports."""
        if self._seatbelt and isinstance(launch.network_of, _SrtProcesses):
            if not launch.streams.control:  # a terminal uses the other sandbox's proxy
                return launch.network_of.ports
            if not opens_loopback(launch.spec.policy):
                message = "srt on macOS does not let a service listen on a port"
                raise UsageError(message, f"use {OPEN_LOOPBACK}")
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]

    def _settings(self, launch: Launch, ports: Sequence[socket.socket]) -> dict[str, Any]:
        """Return the contents of srt's settings file for one sandbox."""
        files = file_rules(launch, seatbelt=self._seatbelt)
        network: dict[str, Any] = {
            "allowedDomains": [],
            "deniedDomains": [],
            "httpProxyPort": ports[0].getsockname()[1],
            "socksProxyPort": ports[1].getsockname()[1],
        }
        settings = {"filesystem": files, "network": network, "allowPty": True}
        if self._seatbelt:
            network["allowLocalBinding"] = opens_loopback(launch.spec.policy)
            network["allowUnixSockets"] = [
                path for path in files["allowWrite"] if path != "/dev/fd"
            ]
            return settings
        network["allowAllUnixSockets"] = True  # the host's are hidden, like its other files
        if launch.network_of:
            settings["bwrapPath"] = str(_wrap_bubblewrap(launch, launch.network_of))
        return settings


def _wrap_bubblewrap(launch: Launch, network_of: Processes) -> Path:
    """Write a script that srt runs in place of bubblewrap, and return its path.

    srt always asks for a new network and a new session. The script joins another sandbox's
    network instead. It also keeps the user's terminal, if seccomp can stop input injection.
    """
    dropped = "--unshare-net"
    command = shlex.join([*HELPER, "join", str(network_of.runner), "bwrap"])
    if not launch.streams.control and (program := seccomp_filter(unix_sockets=True)):
        write_atomic(path := launch.spec.state / "seccomp", program)
        dropped += "|--new-session"
        command += f" --seccomp 7 7<{shlex.quote(str(path))}"
    wrapper = launch.spec.state / "bwrap"
    write_atomic(wrapper, WRAPPER.format(dropped=dropped, command=command), 0o700)
    return wrapper


def _start_script(launch: Launch) -> str:
    """Return a script that runs the command in its own folder, with its own variables.

    Other users can read arguments, so a variable is passed as one only if bash cannot export it.
    """
    env = {**launch.spec.env, "TMPDIR": str(launch.temp.source)}
    exportable = {name for name in env if name.isascii() and name.isidentifier()}
    exports = shlex.join(f"{name}={env[name]}" for name in env if name in exportable)
    others = [f"{name}={env[name]}" for name in env if name not in exportable]
    command = shlex.join([*(["/usr/bin/env", *others] if others else []), *launch.command])
    return f"cd {shlex.quote(str(launch.spec.cwd))} || exit\nexport {exports}\nexec {command}\n"


class _SrtProcesses(Processes):
    """srt and the sandbox below it. It holds the two ports that srt opens until it has ended."""

    def __init__(
        self,
        outer: subprocess.Popen[bytes],
        launch: Launch,
        ports: Sequence[socket.socket],
        cleanup: ExitStack,
    ) -> None:
        super().__init__(outer, launch.mark)
        self.ports = ports
        self._launch = launch
        self._cleanup = cleanup
        self._overhead: set[int] = set()

    async def find_runner(self, own_id: int) -> None:
        await super().find_runner(own_id)
        self._overhead = set(super().members()) - {self.runner}
        (self._launch.steps.source / "start").unlink()  # it may hold a login

    def members(self, enough: float = math.inf) -> list[int]:
        """Return the sandbox's processes without srt's own, which the caps do not count."""
        pids = super().members(enough + len(self._overhead))
        return [pid for pid in pids if pid not in self._overhead]

    async def wait(self) -> int:
        code = await super().wait()
        self._cleanup.close()
        return code


class _Namespace(_SrtProcesses):
    """On Linux the sandbox has a network of its own, in which Bakeoff can listen on any port."""

    async def find_runner(self, own_id: int) -> None:
        await super().find_runner(own_id)
        for port in self.ports:
            port.shutdown(socket.SHUT_RD)  # refuse what srt relays, but keep the port

    async def socket(self) -> socket.socket:
        return await socket_in_network_of(self.runner)


class _Seatbelt(_SrtProcesses):
    """On macOS the sandbox reaches two ports of the host: the proxy's and the gateway's."""

    _taken = 0

    async def listen(self, port: int) -> socket.socket:
        if port or opens_loopback(self._launch.spec.policy):
            return await super().listen(port)
        # The proxy gets the first port. Each later gateway gets the second.
        self._taken += 1
        listener = self.ports[min(self._taken, len(self.ports)) - 1].dup()
        listener.setblocking(False)
        return listener

    def may_connect(self, port: int) -> bool:
        own = [listener.getsockname()[1] for listener in self.ports]
        return port in own or opens_loopback(self._launch.spec.policy)
