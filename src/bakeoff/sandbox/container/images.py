"""Pulls, builds and inspects images through the command line of Podman or Docker."""

import asyncio
import hashlib
import json
import os
import re
import shutil
import signal
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from bakeoff.core.errors import InfrastructureError
from bakeoff.core.waiting import run_uninterrupted

EMPTY = "localhost/bakeoff-empty"
"""An image with no files, for sandboxes that mount the host's system folders."""
# A script, so that the container is removed even if we are killed.
_EXPORT = """
id=$("$0" create --pull=never --network=none --label=bakeoff --entrypoint=true "$1") || exit
error=$("$0" cp "$id:$2" - 2>&1 >"$3") || echo "${error:-cp failed}"
"$0" rm --volumes "$id" >/dev/null
"""
# Podman reads its store without a lock, and fails with these messages if an image is being removed
# at the same time. An image that is simply absent gives a different message.
_CONCURRENT_REMOVAL = re.compile(
    r"locating (image with ID|item named)|layer not known|size is not known"
)
_TRIES = 20


@dataclass(frozen=True)
class Image:
    """A container image, with the parts of its configuration that Bakeoff uses."""

    digest: str
    """The SHA-256 of its configuration and layers. It serves as the image's name too."""
    workdir: str
    user: str
    entrypoint: tuple[str, ...]
    volumes: tuple[str, ...]
    name: str = field(compare=False)
    """The name by which it was requested."""


def engine_names() -> list[str]:
    """Return the programs to look for: the one in BAKEOFF_CONTAINER_ENGINE, or the usual two."""
    named = os.environ.get("BAKEOFF_CONTAINER_ENGINE")
    return [named] if named else ["podman", "docker"]


def engines() -> list["Engine"]:
    """Return the container engines that are installed, the preferred one first."""
    return [Engine(program) for program in map(shutil.which, engine_names()) if program]


class Engine:
    """A container engine's command line: Podman's or Docker's."""

    def __init__(self, program: str) -> None:
        self.program = program
        self._images: dict[str, Image] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def call(self, *arguments: str, keep_open: Sequence[int] = ()) -> str:
        """Run an engine command and return its output. Raises `InfrastructureError` on failure."""
        for tries in range(1, _TRIES):
            try:
                return await self._call_once(arguments, keep_open)
            except InfrastructureError as error:
                if not _CONCURRENT_REMOVAL.search(error.message):
                    raise
            await asyncio.sleep(0.02 * tries)
        return await self._call_once(arguments, keep_open)

    async def _call_once(self, arguments: Sequence[str], keep_open: Sequence[int]) -> str:
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            process = await asyncio.create_subprocess_exec(
                *(self.program, *arguments),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                pass_fds=keep_open,
                start_new_session=True,
            )
            try:
                await process.wait()
            except asyncio.CancelledError:
                await run_uninterrupted(_stop(process))
                raise
            stdout, stderr = _tail(output.fileno()), _tail(errors.fileno())
        if process.returncode:
            last = stderr.rpartition("\n")[2]
            message = f"{Path(self.program).name} {arguments[0]} failed: {last}"
            raise InfrastructureError(message, detail=f"{stdout}\n{stderr}".strip()[-8000:])
        return stdout

    async def image(self, name: str) -> Image:
        """Return an image, pulling it if necessary.

        A tag is looked up only once, so that all trials of a run get the same image.
        """
        async with self._locks[name]:
            if name not in self._images:
                self._images[name] = await self._find(name) or await self._fetch(name)
            return self._images[name]

    async def build(self, folder: Path, *, network: bool, timeout: float = 0) -> Image:
        """Build a folder's Dockerfile, unless an image was already built from the same files."""
        tag = f"localhost/bakeoff-build:{await asyncio.to_thread(_fingerprint, folder)}"
        async with self._locks[tag]:
            if image := await self._find(tag):
                return image
            flags = ["--force-rm", "--tag", tag, *([] if network else ["--network", "none"])]
            try:
                async with asyncio.timeout(timeout or None):
                    await self.call("build", *flags, str(folder.absolute()))
            except TimeoutError:
                raise InfrastructureError(f"{folder}: the build took over {timeout:g} s") from None
            return await self.inspect(tag)

    async def inspect(self, name: str) -> Image:
        info = json.loads(await self.call("image", "inspect", "--", name))[0]
        config, digest = info.get("Config") or {}, "sha256:" + info["Id"].removeprefix("sha256:")
        workdir, user = config.get("WorkingDir") or "/", config.get("User") or "0"
        entrypoint, volumes = (tuple(config.get(key) or ()) for key in ("Entrypoint", "Volumes"))
        return Image(digest, workdir, user, entrypoint, volumes, name)

    async def has(self, name: str) -> bool:
        return await self._find(name) is not None

    async def tags(self, repository: str) -> dict[str, str]:
        """Return a repository's image ids by tag, or nothing if the engine does not answer."""
        format_flag = "--format={{.Repository}} {{.Tag}} {{.ID}}"
        try:
            rows = map(
                str.split, (await self.call("images", "--no-trunc", format_flag)).splitlines()
            )
        except InfrastructureError:
            return {}
        return {tag: digest for name, tag, digest in rows if name == repository}

    async def export(self, image: str, path: str, archive: Path) -> str:
        """Write a path of an image to a tar file, without running anything in the image.

        Returns the engine's message if the path could not be copied, and otherwise "".
        """
        arguments = (self.program, image, path, str(archive))
        return await run_uninterrupted(Engine("/bin/sh").call("-c", _EXPORT, *arguments))

    async def unpack(self, archive: Path, container: str, folder: str) -> None:
        """Unpack a tar file into a folder of a container, with the owners that the file records."""
        arguments = (self.program, f"{container}:{folder}", str(archive))
        await Engine("/bin/sh").call("-c", 'exec "$0" cp --archive=false - "$1" <"$2"', *arguments)

    async def _find(self, name: str) -> Image | None:
        with suppress(InfrastructureError):
            return await self.inspect(name)
        return None

    async def _fetch(self, name: str) -> Image:
        """Pull an image, or create `EMPTY`."""
        if name == EMPTY:
            with tempfile.NamedTemporaryFile(suffix=".tar") as archive:
                archive.truncate(10240)  # an empty tar file is all zeros
                await self.call("import", archive.name, name)
        else:
            await self.call("pull", "--", name)
        return await self.inspect(name)


async def _stop(process: asyncio.subprocess.Process) -> None:
    """End an engine command with SIGHUP, SIGTERM and then SIGKILL.

    SIGHUP is first because Podman passes it on to a build's command, which SIGTERM leaves running.
    """
    for signal_number in (signal.SIGHUP, signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError, TimeoutError):
            process.send_signal(signal_number)
            await asyncio.wait_for(process.wait(), 10)
    await process.wait()


def _tail(descriptor: int, max_bytes: int = 1_000_000) -> str:
    """Return the text at the end of an open file."""
    start = max(0, os.fstat(descriptor).st_size - max_bytes)
    return os.pread(descriptor, max_bytes, start).decode(errors="replace").strip()


def _fingerprint(folder: Path) -> str:
    """Return a hash of the names, modes and contents of the files in a folder."""
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        content = b""
        if path.is_symlink():
            content = os.fsencode(os.readlink(path))
        elif path.is_file():
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").digest()
        digest.update(
            ascii((str(path.relative_to(folder)), path.lstat().st_mode, content)).encode()
        )
    return digest.hexdigest()[:32]
