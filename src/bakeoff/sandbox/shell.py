"""Runs commands in a sandbox through the runner, a small bash loop that lives inside it."""

import asyncio
import os
import re
import secrets
import shlex
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from bakeoff.core.errors import BakeoffError, InfrastructureError
from bakeoff.core.isolation import Completed
from bakeoff.core.outcomes import ExitStatus, Stop
from bakeoff.core.protocols import OnLine
from bakeoff.core.secrets import mask
from bakeoff.core.waiting import run_uninterrupted, wait_readable
from bakeoff.sandbox.caps import Caps
from bakeoff.sandbox.output import OutputPipe
from bakeoff.sandbox.processes import Processes

INTERRUPT_SECONDS = 30.0
"""How long the runner may take to kill a command before it counts as stuck."""
MAX_BACKGROUND_PIPES = 16

# A request is one line: a token, then the files for standard error and standard input. The reply
# is the token and the exit code. The command, its input and its output pipes are in the folder $1,
# so a command's output never mixes with the replies. `set -m` gives each command a process group,
# which SIGUSR1 kills. Other signals are trapped, because commands would inherit ignored ones.
RUNNER = r"""
exec 2>/dev/null
set -m
trap : HUP INT QUIT TERM USR2 ALRM
trap '[ "$_job" ] && kill -KILL -- "-$_job" "$_job"' USR1
echo "ready $$"
while read -r _token _errors _input; do
  "$BASH" --norc -c 'eval "shift; $(<"$1")"' bash "$1/command" \
    >"$1/output" 2>"$1/$_errors" <"$_input" &
  _job=$!
  while wait "$_job"; _code=$?; [ $_code -gt 128 ] && kill -0 "$_job"; do kill -CONT "$_job"; done
  _job=
  echo "$_token $_code"
done
"""


class Shell:
    """A running sandbox. It implements `core.protocols.Sandbox`, which describes its methods."""

    def __init__(
        self,
        processes: Processes,
        caps: Caps,
        control: socket.socket,
        steps: Path,
        steps_inside: Path,
    ) -> None:
        self.processes = processes
        self.env = dict(processes.env)
        """Added to every command's environment."""
        self.secrets: Mapping[str, str] = {}
        """Variables whose values are masked in what commands print."""
        self.forwarded: set[int] = set()
        """The ports of its network that lead to the same port of the host."""
        self._caps = caps
        self._control = control
        self._steps = steps
        self._steps_inside = steps_inside
        self._received = b""
        self._lock = asyncio.Lock()
        self._failure: Stop | BakeoffError | None = None
        self._background: list[asyncio.Task[None]] = []

    async def run(
        self,
        command: str,
        *,
        timeout: float = 0,
        env: Mapping[str, str] | None = None,
        stdin: str = "",
        limit: int = 16_000,
        split: bool = False,
        on_line: OnLine | None = None,
    ) -> Completed:
        async def on_masked_line(line: str) -> None:
            assert on_line
            await on_line(mask(line, self.secrets))

        async with self._lock:
            self.check()
            outputs: list[OutputPipe] = []
            try:
                try:
                    self._write("command", exports({**self.env, **(env or {})}) + command)
                    source = self._write("input", stdin) if stdin else os.devnull
                    outputs.append(
                        OutputPipe(self._steps / "output", limit, on_line and on_masked_line)
                    )
                    if split:
                        outputs.append(OutputPipe(self._steps / "errors", limit))
                except OSError as error:
                    raise InfrastructureError(f"cannot start a command: {error}") from error
                code, timed_out = await self._execute(source, outputs, timeout)
                texts = [mask(await output.finish(), self.secrets) for output in outputs]
                return Completed(code, texts[0], texts[1] if split else "", timed_out)
            finally:
                for output in outputs:
                    self._release(output)

    async def listen(self, port: int = 0) -> socket.socket:
        return await self.processes.listen(port)

    def check(self) -> None:
        """Raise the failure that ended the sandbox, if there was one."""
        if self._failure:
            raise self._failure

    def fail(self, failure: Stop | BakeoffError) -> Stop | BakeoffError:
        """Kill the sandbox. The running command, and every later one, raises the first failure."""
        self._failure = self._failure or failure
        self.processes.kill()
        return self._failure

    async def close(self) -> None:
        self.fail(InfrastructureError("the sandbox is closed"))
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)

    def _write(self, name: str, text: str) -> str:
        """Write a new file in the steps folder, and return its name."""
        path = self._steps / name
        path.unlink(missing_ok=True)  # truncating would make ext4 flush to the disk
        with open(path, "xb", buffering=0) as file:
            os.fchmod(file.fileno(), 0o644)
            data = text.encode(errors="replace")
            if file.write(data) != len(data):
                raise OSError(f"{path}: the disk is full")
        return name

    async def _execute(
        self, source: str, outputs: list[OutputPipe], timeout: float
    ) -> tuple[int, bool]:
        """Execute the command file, and return the exit code and whether it timed out."""
        token = secrets.token_hex(4)
        errors = "errors" if len(outputs) > 1 else "output"
        with suppress(OSError):  # a dead runner is noticed when its reply is read
            self._control.send(f"{token} {errors} {self._steps_inside / source}\n".encode())
        try:
            code = await self._collect(token, outputs, timeout)
        except BaseException:
            if not self._failure:
                with suppress(Stop, BakeoffError):
                    await run_uninterrupted(self._interrupt(token))
            raise
        if code is None:
            await run_uninterrupted(self._interrupt(token))
            return 124, True
        return code, False

    async def _collect(
        self, token: str, outputs: Sequence[OutputPipe], seconds: float
    ) -> int | None:
        """Collect output until the command ends, and return its exit code, or None on timeout."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + seconds if seconds else None
        control = self._control.fileno()
        while True:
            open_pipes = [output for output in outputs if not output.ended]
            ready = await wait_readable(
                [control, *(output.descriptor for output in open_pipes)], deadline
            )
            if control in ready and (code := await self._read_reply(token)) is not None:
                return code
            if deadline and clock() >= deadline:
                return None
            for output in open_pipes:
                if output.descriptor in ready:
                    await output.pump()

    async def _read_reply(self, token: str) -> int | None:
        """Read from the runner, and return the exit code if the reply to `token` is complete."""
        data = b""
        with suppress(ConnectionError):
            data = self._control.recv(4096)
        if not data:
            raise self.fail(
                self._failure or self._caps.out_of_memory() or await self._cause_of_death()
            )
        self._received = self._received[-64:] + data
        reply = re.match(rb" (\d{1,3})\n", self._received.partition(token.encode())[2])
        return int(reply[1]) if reply else None

    async def _cause_of_death(self) -> Stop | BakeoffError:
        if await self.processes.killed_from_outside():
            return InfrastructureError("the sandbox was killed from outside")
        return Stop(ExitStatus.AGENT_ERROR, "a command killed the sandbox's shell")

    async def _interrupt(self, token: str) -> None:
        """Have the runner kill the current command. End the sandbox if it does not answer."""
        # Signal repeatedly, because a signal that arrives before the command starts is lost.
        for _ in range(int(INTERRUPT_SECONDS / 0.2)):
            await self.processes.interrupt()
            if await self._collect(token, (), 0.2) is not None:
                return
        raise self.fail(Stop(ExitStatus.AGENT_ERROR, "a command made the sandbox's shell hang"))

    def _release(self, output: OutputPipe) -> None:
        """Close a command's pipe, or keep draining it if a background process still holds it."""
        if output.ended or self._failure:
            os.close(output.descriptor)
            return
        task = asyncio.create_task(output.discard())
        task.add_done_callback(lambda _: os.close(output.descriptor))
        self._background = [*(drain for drain in self._background if not drain.done()), task]
        if len(self._background) > MAX_BACKGROUND_PIPES:
            self._background[-2].cancel()  # keep the oldest, which are more likely to be servers


def exports(env: Mapping[str, str]) -> str:
    """Return an `export` statement with no newline, so that a command's line numbers stay right."""
    words = " ".join(shlex.quote(f"{name}={value}") for name, value in env.items())
    return f"export {words}; " if env else ""
