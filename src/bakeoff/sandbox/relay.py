"""Accepts a sandbox's TCP connections and relays them."""

import asyncio
import errno
import os
import socket
from asyncio import StreamReader, StreamWriter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import TypeAlias

from bakeoff.core.errors import UsageError
from bakeoff.core.waiting import run_uninterrupted, wait_readable
from bakeoff.sandbox.processes import Processes

MAX_CONNECTIONS = 128
"""Further connections wait, so that one sandbox cannot use up Bakeoff's file descriptors."""

Connection: TypeAlias = tuple[StreamReader, StreamWriter]


@asynccontextmanager
async def serve_connections(
    listener: socket.socket, handle: Callable[[Connection], Awaitable[None]]
) -> AsyncIterator[None]:
    """Pass each connection to `handle` while the context lasts. Then close everything."""
    tasks: set[asyncio.Task[None]] = set()

    async def serve(accepted: socket.socket) -> None:
        with accepted, suppress(OSError):
            client = await asyncio.open_connection(sock=accepted)
            async with closing(client):
                await handle(client)

    async def accept() -> None:
        while True:
            await wait_readable([listener.fileno()])
            if len(tasks) >= MAX_CONNECTIONS:
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            try:
                task = asyncio.create_task(serve(listener.accept()[0]))
            except OSError:
                await asyncio.sleep(0.1)
                continue
            tasks.add(task)
            task.add_done_callback(tasks.discard)

    with listener:
        accepting = asyncio.create_task(accept())
        try:
            yield
        finally:
            for task in (accepting, *tasks):
                task.cancel()
            await run_uninterrupted(asyncio.wait([accepting, *tasks]))


def forward_port(
    listener: socket.socket, port: int, host: str = "localhost"
) -> AbstractAsyncContextManager[None]:
    """Relay each connection to a port on the host's loopback while the context lasts."""

    async def handle(client: Connection) -> None:
        await splice(client, await asyncio.open_connection(host, port))

    return serve_connections(listener, handle)


def has_server(port: int) -> bool:
    """Return whether a port of the host's loopback seems taken, without connecting to it."""
    for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        try:
            with socket.socket(family) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((address, port))
        except OSError as error:
            if error.errno in (errno.EADDRINUSE, errno.EACCES):
                return True
    return False


def publish_port(
    processes: Processes, host_port: int, port: int
) -> AbstractAsyncContextManager[None]:
    """Relay each connection to a port of the host's loopback into a sandbox."""

    async def handle(client: Connection) -> None:
        await splice(client, await connect_inside(processes, port))

    try:
        listener = socket.create_server(("127.0.0.1", host_port))
    except OSError as error:
        raise UsageError(
            f"cannot publish port {host_port}: {os.strerror(error.errno or 0)}",
            f"choose another port of this machine with --publish OTHER:{port}",
        ) from None
    listener.setblocking(False)
    return serve_connections(listener, handle)


async def connect_inside(processes: Processes, port: int) -> Connection:
    """Connect to a port on a sandbox's own loopback."""
    inside = await processes.socket()
    try:
        inside.setblocking(False)
        await asyncio.get_running_loop().sock_connect(inside, ("127.0.0.1", port))
        return await asyncio.open_connection(sock=inside)
    except BaseException:
        inside.close()
        raise


async def splice(
    client: Connection, server: Connection, max_sent: int | None = None, header: bytes = b""
) -> None:
    """Copy bytes in both directions until the server has finished.

    At most `max_sent` bytes go to the server. `header` is inserted after its reply's first line.
    """
    async with closing(server):
        sending = asyncio.create_task(_copy(client[0], server[1], max_sent))
        try:
            with suppress(ValueError):  # the line is too long to be HTTP
                if header and (line := await server[0].readline()):
                    client[1].write(line + header)
            await _copy(server[0], client[1], None)
        finally:
            sending.cancel()


@asynccontextmanager
async def closing(connection: Connection) -> AsyncIterator[None]:
    """Close a connection when the `with` block ends, or abort it after an error."""
    writer = connection[1]
    try:
        yield
        writer.close()
        await writer.wait_closed()
    except BaseException:
        writer.transport.abort()
        raise


async def _copy(reader: StreamReader, writer: StreamWriter, max_sent: int | None) -> None:
    """Copy a stream to its end, and drop whatever follows the first `max_sent` bytes."""
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data[:max_sent])
            max_sent = max_sent and max(0, max_sent - len(data))
            await writer.drain()
    with suppress(OSError):
        if writer.can_write_eof() and not writer.is_closing():
            writer.write_eof()
