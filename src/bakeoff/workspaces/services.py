"""Starts the servers in `[services]` inside a sandbox, so that they end when it does."""

import fcntl
import os
import re
import secrets
import shlex
import socket
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from functools import cache
from importlib.resources import files
from math import ceil

from bakeoff.core.errors import BakeoffError, InfrastructureError, UsageError
from bakeoff.core.isolation import Policy
from bakeoff.core.outcomes import Stop
from bakeoff.core.protocols import Backend, Sandbox
from bakeoff.core.task import Environment, WorkspaceService
from bakeoff.sandbox.hosts import OPEN_LOOPBACK, loopback_ports, opens_loopback

PORT_PREFIX = "BAKEOFF_PORT_"
_PORTS = range(20000, 32768)
"""Below the ports that Linux and macOS give to outgoing connections."""
_reserved: set[int] = set()


class ServiceError(InfrastructureError):
    """A service exited or did not become ready. `detail` is its log."""


def port_variable(name: str) -> str:
    """Return the name of the variable that holds a service's port."""
    return PORT_PREFIX + name.upper().replace("-", "_")


def private_ports(environment: Environment) -> dict[str, int]:
    """Return the services' ports in a private network, by variable."""
    return {
        port_variable(name): service.port or _PORTS[index]
        for index, (name, service) in enumerate(sorted(environment.services.items()))
    }


@contextmanager
def reserve_ports(environment: Environment, backend: Backend) -> Iterator[dict[str, str]]:
    """Choose a port for each service of one sandbox, and yield the variables that hold them.

    Raises `UsageError` if the instances of a service would compete for one port of the host.
    """
    ports = private_ports(environment)
    with ExitStack() as stack:
        for name, service in environment.services.items():
            if backend.capabilities.private_network:
                continue
            if (variable := port_variable(name)) not in service.start:
                raise UsageError(
                    f'the service "{name}" cannot have a fixed port, because {backend.name} '
                    "sandboxes all use this machine's ports",
                    f"make its `start` and `ready` use ${variable}, and pass that to your tests "
                    "through `env`; or use a sandbox with a private network, such as bubblewrap",
                )
            ports[variable] = stack.enter_context(_host_port())
        yield {variable: str(port) for variable, port in ports.items()}


@cache
def _port_locks() -> int:
    """Open the file in which a lock on byte N reserves port N. Closing it would drop them all."""
    path = f"{tempfile.gettempdir()}/bakeoff-{os.getuid()}-ports.lock"
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)


@contextmanager
def _host_port() -> Iterator[int]:
    """Reserve a free port of the host against other sandboxes, also those of other commands."""
    locks = _port_locks()
    for port in secrets.SystemRandom().sample(_PORTS, 200):
        with suppress(OSError), socket.socket() as probe:
            if port not in _reserved:
                probe.bind(("127.0.0.1", port))
                fcntl.lockf(locks, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
                break
    else:
        raise InfrastructureError("no port is free for a service", "run fewer trials at once")
    _reserved.add(port)
    try:
        yield port
    finally:
        _reserved.remove(port)
        fcntl.lockf(locks, fcntl.LOCK_UN, 1, port)


def start_script(environment: Environment, backend: Backend, policy: Policy) -> str:
    """Return a command that starts the services in order, and waits until each is ready.

    If one fails, the command prints the reason on its first line, and then the service's log.
    """
    hosts = (*policy.allow_hosts, *environment.allow_hosts)
    reaches_host = not backend.capabilities.private_network or loopback_ports(hosts, ())
    calls = (
        [
            "start_service",
            name,
            service.start,
            service.ready or _port_probe(name, service),
            str(ceil(service.ready_seconds)),
            "reaches_host" if reaches_host else "",
        ]
        for name, service in environment.services.items()
    )
    return _with_functions(" && ".join(map(shlex.join, calls)))


def _port_probe(name: str, service: WorkspaceService) -> str:
    """Return a command that succeeds once a service's port is open, or "" if that is unknown."""
    variable = port_variable(name)
    is_known = service.port or variable in service.start
    return f"exec 3<>/dev/tcp/127.0.0.1/${variable}" if is_known else ""


def _with_functions(command: str) -> str:
    functions = files("bakeoff.workspaces").joinpath("services.sh").read_text()
    return f'"$BASH" --norc -c {shlex.quote(functions + command)} </dev/null 2>/dev/null'


@asynccontextmanager
async def run_services(
    sandbox: Sandbox, environment: Environment, backend: Backend, policy: Policy
) -> AsyncIterator[None]:
    """Start the services in a new sandbox, which has the variables from `reserve_ports`."""
    if not environment.services:
        yield
        return
    hosts = (*policy.allow_hosts, *environment.allow_hosts)
    if backend.capabilities.proxy_only and not opens_loopback(replace(policy, allow_hosts=hosts)):
        message = f"the {backend.name} sandbox does not let a service listen on a port here"
        raise UsageError(message, f"use {OPEN_LOOPBACK}")
    try:
        done = await sandbox.run(start_script(environment, backend, policy))
    except Stop as stop:
        raise ServiceError(f"the services did not start: {stop.message}", stop.hint) from None
    if done.exit_code:
        reason, _, log = done.output.partition("\n")
        hint = "correct it under [services]; to try it by hand, run `bakeoff shell --no-setup`"
        raise ServiceError(reason or "the services did not start", hint, log.strip())
    yield
    if not backend.capabilities.private_network:
        # A server that is killed would leave its shared memory behind on the host.
        with suppress(Stop, BakeoffError):
            await sandbox.run(_with_functions("stop_services"), timeout=3)


def with_ports(env: Mapping[str, str], ports: Mapping[str, object]) -> dict[str, str]:
    """Return the variables, with each `$NAME` or `${NAME}` of a service's port filled in."""

    def fill(reference: re.Match[str]) -> str:
        return str(ports.get(reference[1] or reference[2], reference[0]))

    return {name: re.sub(r"\$(?:(\w+)|\{(\w+)\})", fill, value) for name, value in env.items()}
