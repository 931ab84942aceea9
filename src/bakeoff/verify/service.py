"""Runs the service that a verifier tests: reserves its ports, starts it and waits for it."""

import asyncio
import contextlib
import os
import re
import secrets
import shlex
import socket
import tempfile
from collections import defaultdict, deque
from collections.abc import AsyncIterator
from dataclasses import replace
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from bakeoff.core.errors import InfrastructureError
from bakeoff.core.locks import open_descriptor, try_lock
from bakeoff.core.outcomes import Owner
from bakeoff.core.protocols import Sandbox
from bakeoff.core.task import Service, Task, Verifier, port_of
from bakeoff.core.text import duration
from bakeoff.verify.result import FailureReason, VerifierFailure
from bakeoff.workspaces import WorkspaceFactory

_queues: WeakKeyDictionary[WorkspaceFactory, defaultdict[int, asyncio.Lock]] = WeakKeyDictionary()


def service_of(task: Task) -> Service:
    """Return a task's service settings, which are empty if it has no service."""
    return (task.verifier and task.verifier.service) or Service()


def with_external_service(task: Task) -> Task:
    """Return the task for `--external-service`, where the user runs the service."""
    service = service_of(task)
    if not task.verifier or not service.ports:
        return task
    external = replace(service, start=None, external=True)
    return replace(task, verifier=replace(task.verifier, service=external))


def service_variables(verifier: Verifier) -> dict[str, str]:
    """Return the variables that both the service and the verifier get: URL and token."""
    service, env = verifier.service or Service(), {}
    if service.base_url:
        names = re.findall(r"\b[A-Za-z_]\w*_BASE_URL\b", verifier.command, re.ASCII)
        env = dict.fromkeys(["BAKEOFF_BASE_URL", *names], service.base_url)
    if name := service.token_env:
        # A service that is running already cannot be given a new token.
        env[name] = (service.external and os.environ.get(name)) or secrets.token_hex(24)
    return env


@contextlib.asynccontextmanager
async def lock_ports(factory: WorkspaceFactory, task: Task) -> AsyncIterator[None]:
    """Wait until no other trial uses the task's ports on the host's network, and lock them."""
    service = service_of(task)
    shared = service.external or not factory.backend.capabilities.private_network
    async with contextlib.AsyncExitStack() as stack:
        for port in service.ports if shared else ():
            # Trials of this process queue up, so that only one of them polls the file lock.
            queue = _queues.setdefault(factory, defaultdict(asyncio.Lock))[port]
            await stack.enter_async_context(queue)
            path = f"{tempfile.gettempdir()}/bakeoff-{os.getuid()}-port-{port}.lock"
            lock = stack.enter_context(
                open_descriptor(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW)
            )
            while not try_lock(lock):
                await asyncio.sleep(0.05)
        yield


def refuse_taken_ports(factory: WorkspaceFactory, service: Service) -> None:
    """Raise if another program holds a port, because it would be scored by mistake."""
    if service.external or factory.backend.capabilities.private_network:
        return
    for port in service.ports:
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind(("127.0.0.1", port))
            except OSError as error:
                raise InfrastructureError(
                    f"the service cannot have port {port}: {error.strerror}",
                    "free the port, or use --sandbox bubblewrap, whose network is private",
                ) from None


@contextlib.asynccontextmanager
async def run_service(
    service: Service, sandbox: Sandbox, client: Sandbox
) -> AsyncIterator[deque[str]]:
    """Start the service in `sandbox` and wait until `client` can reach it.

    Yield the last lines of the service's output, which are updated as it runs.
    """
    assert service.start
    lines: deque[str] = deque(maxlen=40)

    async def keep(line: str) -> None:
        lines.append(line[:400].rstrip("\n"))

    running = asyncio.create_task(sandbox.run(service.start, on_line=keep))
    ready = asyncio.create_task(wait_until_ready(service, client))
    try:
        await asyncio.wait([running, ready], return_when=asyncio.FIRST_COMPLETED)
        # A command that exits with 0 may have left its server running in the background.
        if running.done() and (code := running.result().exit_code):
            raise VerifierFailure(
                FailureReason.SERVICE_FAILED,
                Owner.CANDIDATE,
                f"the service exited with status {code} as it started",
            )
        if not await ready:
            raise VerifierFailure(
                FailureReason.SERVICE_FAILED,
                Owner.CANDIDATE,
                f"the service {describe_timeout(service)}",
            )
        yield lines
    except VerifierFailure as failure:
        failure.log = with_service_log(failure.log, lines)
        raise
    finally:
        running.cancel()
        ready.cancel()
        await asyncio.gather(running, ready, return_exceptions=True)


def with_service_log(log: str, lines: deque[str]) -> str:
    """Return a verifier's log with the service's last lines appended."""
    return "\n".join([log, "--- the service's last lines ---", *lines]).lstrip() if lines else log


def describe_timeout(service: Service) -> str:
    """Return the phrase for a service that did not become ready in time."""
    url = service.readiness_url or service.base_url
    return f"did not answer at {url} within {duration(service.readiness_seconds)}"


async def wait_until_ready(service: Service, client: Sandbox) -> bool:
    """Wait until the service answers, and return whether it did so in time.

    The probe uses only bash, because a sandbox may have neither curl nor Python.
    """
    url = service.readiness_url or service.base_url or ""
    parts = urlsplit(url)
    probe = f"exec 3<>/dev/tcp/{parts.hostname}/{port_of(url)}"
    if service.readiness_url and parts.scheme == "http":
        path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        request = f"GET {path} HTTP/1.1\r\nHost: {parts.netloc}\r\nConnection: close\r\n\r\n"
        probe += f" && printf %s {shlex.quote(request)} >&3"
        probe += " && read -r -t 10 _ status _ <&3 && [[ $status == [23]* ]]"
    loop = f"until ({probe}) 2>/dev/null; do sleep 0.05; done"
    done = await client.run(loop, timeout=service.readiness_seconds)
    return done.exit_code == 0
