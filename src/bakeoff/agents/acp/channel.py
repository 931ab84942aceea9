"""A two-way stream of JSON-RPC messages to a program in a sandbox.

`Sandbox.run` passes on what a program prints, but cannot write to it while it runs. So bash
connects to a socket from `Sandbox.listen`, and copies that to the program's standard input. This
needs nothing more of a backend than the gateway does.
"""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress

from bakeoff.core.files import MAX_REPLY_BYTES, MB
from bakeoff.core.isolation import Completed
from bakeoff.core.outcomes import ExitStatus, Stop
from bakeoff.core.protocols import Sandbox
from bakeoff.core.waiting import run_uninterrupted
from bakeoff.llm.payloads import Json

GRACE_SECONDS = 2
"""How long an agent may take to cancel its work, and then again to exit, before it is killed."""
# The kill comes from inside, because a cancelled `Sandbox.run` does not return standard error.
_CONNECT = """\
exec 3<>/dev/tcp/127.0.0.1/{port} && echo {token} >&3 || exit
exec < <(exec 2>/dev/null; cat <&3; exec >&-; sleep {grace}; kill -KILL -- -$$) 3<&-
"""
_MAX_UNSENT_BYTES = 64 * MB
_MAX_NOISE = 1000


class Channel:
    """One running program. It is the `Transport` of the ACP SDK's connection."""

    process: "asyncio.Task[Completed]"

    def __init__(self, on_update: Callable[[object], Awaitable[None]]) -> None:
        self.lines = 0
        self.noise = ""
        """The last of the program's output that was not a JSON-RPC message."""
        self._on_update = on_update
        self._token = secrets.token_hex(16)
        self._incoming: asyncio.Queue[Json | None] = asyncio.Queue()
        self._writers: list[asyncio.StreamWriter] = []
        self._input: asyncio.StreamWriter | None = None
        self._unsent = b""
        """What was sent before the program's bash had connected."""
        self._is_closed = False

    @asynccontextmanager
    async def running(
        self, sandbox: Sandbox, script: str, env: Mapping[str, str]
    ) -> AsyncIterator[None]:
        """Run bash text until the block ends, and then kill it."""
        with await sandbox.listen() as listener:
            port = listener.getsockname()[1]
            connect = _CONNECT.format(port=port, token=self._token, grace=GRACE_SECONDS)
            server = await asyncio.start_server(self._accept, sock=listener)
            self.process = asyncio.create_task(
                sandbox.run(connect + script, env=env, split=True, on_line=self._on_line)
            )
            self.process.add_done_callback(lambda _: self._incoming.put_nowait(None))
            try:
                yield
            finally:
                server.close()
                self.process.cancel()
                for writer in self._writers:
                    writer.transport.abort()
                await run_uninterrupted(asyncio.gather(self.process, return_exceptions=True))

    async def send(self, message: Json) -> None:
        """Write a message without waiting, so that a program that does not read blocks nothing."""
        data = json.dumps(message).encode() + b"\n"
        if not self._input:
            self._unsent += data
        elif not self._is_closed and not self._input.is_closing():
            self._input.write(data)

    async def receive(self) -> Json | None:
        """Return the next request or response, or None once the program has ended."""
        return await self._incoming.get()

    async def close(self) -> None:
        """End the program's input, which asks it to exit."""
        self._is_closed = True
        if self._input:
            self._input.close()

    async def stop(self) -> Completed:
        """End the program's input, and wait until it has exited or has been killed.

        If a limit or the sandbox ended it, raise that.
        """
        await self.close()
        await asyncio.wait([self.process], timeout=GRACE_SECONDS + 1)
        return self.process.result() if self.process.done() else Completed(137, "")

    async def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Keep the connection that sends the token. On a shared network, others can connect."""
        self._writers.append(writer)
        with suppress(OSError, EOFError):
            offered = await reader.readexactly(len(self._token) + 1)
            if not self._input and secrets.compare_digest(offered[:-1], self._token.encode()):
                self._input = writer
                writer.write(self._unsent)
                return
        writer.close()

    async def _on_line(self, line: str) -> None:
        """Route one line of output: an update to `on_update`, and other messages to `receive`."""
        self.lines += 1
        if len(line) >= MAX_REPLY_BYTES:  # its middle was cut out, though it may still parse
            text = f"the agent printed a line of over {MAX_REPLY_BYTES // MB} MB"
            raise Stop(ExitStatus.AGENT_ERROR, text)
        if (message := _parse(line)) is None:
            self.noise = f"{self.noise}{line[-_MAX_NOISE:]}\n"[-_MAX_NOISE:]
        elif "id" not in message:
            if message.get("method") == "session/update":
                await self._on_update(message.get("params"))
        elif not self._is_closed:
            if self._input and self._input.transport.get_write_buffer_size() > _MAX_UNSENT_BYTES:
                raise Stop(
                    ExitStatus.AGENT_ERROR, "the agent does not read the responses to its requests"
                )
            self._incoming.put_nowait(message)


def _parse(line: str) -> Json | None:
    """Return the message in a line, which may follow a prompt or a terminal's escape codes."""
    try:
        message: Json = json.loads(line[line.index("{") :])
    except (ValueError, RecursionError):
        return None
    if message.get("jsonrpc") != "2.0":
        return None
    if "error" in message and not isinstance(message["error"], dict):
        message["error"] = {"message": str(message["error"])}
    return message
