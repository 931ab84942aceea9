"""Collects what a command prints, in a bounded amount of memory."""

import asyncio
import codecs
import os
import stat
from pathlib import Path

from bakeoff.core.files import MAX_REPLY_BYTES
from bakeoff.core.protocols import OnLine
from bakeoff.core.waiting import wait_readable

CHUNK = 65536
LARGEST_PIPE = 16 * CHUNK


class OutputPipe:
    """A named pipe for one output stream of one command.

    It keeps the head and the tail of the text, `limit` characters in all. 0 keeps everything.
    """

    def __init__(self, path: Path, limit: int, on_line: OnLine | None = None) -> None:
        path.unlink(missing_ok=True)
        os.mkfifo(path)
        # Under Seatbelt a process that may write to the pipe may also replace it with a link.
        self.descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        if not stat.S_ISFIFO(os.fstat(self.descriptor).st_mode):
            os.close(self.descriptor)
            raise OSError(f"{path} was replaced")
        os.fchmod(self.descriptor, 0o666)  # for an image's user; the state folder is private
        self.ended = False
        self._limit = limit
        self._on_line = on_line
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._head = self._tail = self._line = ""
        self._length = 0

    async def pump(self) -> bool:
        """Read one chunk without blocking, and return whether there was one."""
        try:
            data = os.read(self.descriptor, CHUNK)
        except BlockingIOError:
            return False
        self.ended = not data
        await self._add(self._decoder.decode(data))
        return bool(data)

    async def finish(self) -> str:
        """Read what is left after the command has exited, and return the text.

        At most one full pipe is read, because a background process may keep writing forever.
        """
        for _ in range(LARGEST_PIPE // CHUNK):
            if not await self.pump():
                break
        await self._add(self._decoder.decode(b"", final=True))
        if self._on_line and self._line:
            await self._on_line(self._line)
        if cut := self._length - len(self._head) - len(self._tail):
            return f"{self._head}\n[... {cut:,} characters cut ...]\n{self._tail}"
        return self._head + self._tail

    async def discard(self) -> None:
        """Keep draining the pipe slowly, so that a server writing to it neither blocks nor dies."""
        while True:
            try:
                if not os.read(self.descriptor, CHUNK):
                    return
                await asyncio.sleep(0.01)
            except BlockingIOError:
                await wait_readable([self.descriptor])

    async def _add(self, text: str) -> None:
        """Keep the head and tail of the text, and pass each complete line to `on_line`."""
        text = text.replace("\0", "\ufffd")
        self._length += len(text)
        room = self._limit // 2 - len(self._head) if self._limit else len(text)
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[-self._limit // 2 :]
        if self._on_line:
            *lines, rest = text.split("\n")
            for line in lines:
                line, self._line = self._line + line, ""
                await self._on_line(line)
            if len(self._line) < MAX_REPLY_BYTES:
                self._line += rest
