"""Copies a candidate's artifacts from its image to a separate verifier's container.

They travel as tar archives, so nothing that an agent wrote is unpacked on the host.
"""

import re
import tarfile
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import dropwhile
from pathlib import Path, PurePosixPath

from bakeoff.core.errors import InfrastructureError
from bakeoff.core.protocols import Sandbox
from bakeoff.core.task import ArtifactPath
from bakeoff.core.text import one_line
from bakeoff.sandbox.container.backend import Containers
from bakeoff.sandbox.container.images import Engine
from bakeoff.workspaces.workspace import on_disk

# How Podman and Docker say that a container has no such path. Any other failure is an error.
_MISSING = re.compile(r"(?i)could not (be found|find the)|no such container:path|not a directory")
# As in Harbor, a folder replaces what the image has there, and any user may write beside a file.
_EMPTY_FOLDER = """set -e
if [ -L "$1" ] || [ ! -d "$1" ]; then rm -f "$1"; fi
mkdir -p "$1"
shopt -s dotglob
rm -rf "$1"/*
chmod 777 "$1"
"""
_MAKE_WRITABLE = 'mkdir -p "$1" && chmod a+rwx "$1"'


@dataclass(frozen=True)
class PackedArtifact:
    """An artifact as a tar file, with the folder of a container that it is unpacked into."""

    archive: Path | None
    """None for an empty folder, because Podman refuses an empty archive."""
    folder: str
    is_folder: bool
    """Whether the artifact is all of `folder`, and not one file in it."""

    async def put(self, backend: Containers, sandbox: Sandbox) -> None:
        """Unpack the artifact into a running container."""
        script = _EMPTY_FOLDER if self.is_folder else _MAKE_WRITABLE
        try:
            await backend.run_as_root(sandbox, script, self.folder)
            if self.archive:
                await backend.unpack(sandbox, self.archive, self.folder)
        except InfrastructureError as error:
            message = f"cannot copy an artifact to {self.folder}: {error.message}"
            raise InfrastructureError(message, detail=error.detail) from error


async def pack_artifact(
    engine: Engine, image: str, artifact: ArtifactPath, archive: Path
) -> PackedArtifact | None:
    """Write an image's artifact to `archive`. Returns None if the image has no such file."""
    exported = archive.with_suffix(".exported")
    if error := await engine.export(image, artifact.source, exported):
        if _MISSING.search(error):
            return None
        raise InfrastructureError(f"cannot copy {artifact.source}: {one_line(error)}")
    return await on_disk(lambda: repack(exported, artifact, archive), "copy the artifacts")


def repack(exported: Path, artifact: ArtifactPath, archive: Path) -> PackedArtifact | None:
    """Copy an engine's archive of one path, without what is excluded or unsafe.

    Special files and set-id bits are unsafe, and so is a link out of the artifact, which could
    point at the answers in /tests.
    """
    path = PurePosixPath(artifact.source)
    with tarfile.open(exported, "r:") as source, tarfile.open(archive, "w") as target:
        top = source.next()
        if top is None or not (top.isdir() or top.isfile()):
            return None
        for member in source.getmembers():
            parts = PurePosixPath(member.name.lstrip("/")).parts[1:]
            if top.isfile():
                parts = (path.name,)
            elif not parts or _is_excluded(parts, artifact.exclude):
                continue
            # A hard link becomes a copy, because the file's other name may be excluded.
            original = source.getmember(member.linkname) if member.islnk() else member
            copy = tarfile.TarInfo("/".join(parts))
            copy.mode, copy.mtime = original.mode & 0o755, original.mtime
            if original.isfile():
                copy.size, copy.mode = original.size, copy.mode | 0o600
                target.addfile(copy, source.extractfile(original))
            elif member.isdir():
                copy.type, copy.mode = tarfile.DIRTYPE, 0o755
                target.addfile(copy)
            elif member.issym() and _stays_inside(member.linkname, len(parts) - 1):
                copy.type, copy.linkname = tarfile.SYMTYPE, member.linkname
                target.addfile(copy)
        is_empty = not target.getmembers()
    folder = path if top.isdir() else path.parent
    return PackedArtifact(None if is_empty else archive, str(folder), top.isdir())


def _is_excluded(parts: Sequence[str], patterns: Sequence[str]) -> bool:
    """Match as `tar --exclude` does: against any run of the components of `./PATH`."""
    parts = (".", *parts)
    return any(
        fnmatchcase("/".join(parts[start:end]), pattern)
        for pattern in patterns
        for end in range(2, len(parts) + 1)
        for start in range(end)
    )


def _stays_inside(link: str, depth: int) -> bool:
    """Return whether a link that is `depth` folders deep in an artifact points inside it.

    A `..` after a name is refused, since that name may be another link.
    """
    parts = PurePosixPath(link).parts
    down = list(dropwhile(lambda part: part == "..", parts))
    return not link.startswith("/") and ".." not in down and len(parts) - len(down) <= depth
