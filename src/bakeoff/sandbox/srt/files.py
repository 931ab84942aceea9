"""Translates a sandbox's mounts into the `filesystem` table of srt's settings.

srt lets a command read everything by default. So every top-level folder is denied, and the
system's folders and the sandbox's own are then allowed again.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from bakeoff.core.errors import UsageError
from bakeoff.core.isolation import Mount
from bakeoff.sandbox.launch import Launch
from bakeoff.sandbox.view import (
    NO_FILE,
    NO_FOLDER,
    allowed_mounts,
    hide_denied,
    is_within,
    real_path,
    system_folders,
)

WILDCARDS = re.compile(r"[*?\[\]]")
"""srt reads a path with any of these as a pattern, and has no way to escape them."""
KERNEL_FOLDERS = (Path("/dev"), Path("/proc"))
SHARED_TEMP = ("/tmp/claude", "/private/tmp/claude")
"""srt lets every sandbox write here unless that is denied."""


def file_rules(launch: Launch, *, seatbelt: bool) -> dict[str, list[str]]:
    """Return the paths to allow and to deny. Raises `UsageError` for what srt cannot express."""
    temp, steps = launch.temp.source, launch.steps.source
    mounts = [Mount(folder, folder) for folder in system_folders()]
    mounts += [*allowed_mounts(launch.spec, Mount(temp, temp, "write")), Mount(steps, steps)]
    resolved = [Mount(path := real_path(mount.source), path, mount.mode) for mount in mounts]
    layout = hide_denied(resolved, launch.spec.policy)
    hidden = [mount.target for mount in layout if mount.source in (NO_FOLDER, NO_FILE)]
    readable = [mount.target for mount in layout if mount.source == mount.target]
    writable = [mount.target for mount in layout if mount.mode == "write"]
    read_only = list(_read_only_inside(layout, writable))
    links = [mount.source for mount in mounts if mount.source.is_symlink()]
    _refuse_wildcards([*readable, *links])

    denied = [*_top_level_folders(readable)]
    if seatbelt:
        # Seatbelt, unlike a read-only mount, also guards pipes and descriptors.
        writable += [real_path(steps) / "output", real_path(steps) / "errors", Path("/dev/fd")]
        patterns = [_seatbelt_pattern(path, readable) for path in hidden]
    else:
        # srt mounts readable folders over writable ones, unless those are denied once more.
        denied += [path for path in writable if any(top in path.parents for top in readable)]
        patterns = list(map(_pattern, hidden))
    return {
        "denyRead": [*map(_pattern, denied), *patterns],
        "allowRead": [str(path) for path in (*readable, *links)],
        "allowWrite": [str(path) for path in writable],
        "denyWrite": [*map(_pattern, read_only), *_shared_temp(writable)],
    }


def _top_level_folders(readable: Sequence[Path]) -> Iterator[Path]:
    """Yield the entries of `/` to deny. Links stay, as macOS reaches /etc and /var through them."""
    for path in sorted(Path("/").iterdir()):
        if not (path.is_symlink() or path in readable or path in KERNEL_FOLDERS):
            yield path


def _read_only_inside(layout: Sequence[Mount], writable: Sequence[Path]) -> Iterator[Path]:
    """Yield the hidden and read-only paths that lie in a writable folder."""
    for mount in layout:
        outer = [folder for folder in writable if folder in mount.target.parents]
        if mount.mode == "write" or not outer:
            continue
        # srt's `denyWrite` would also close the writable folder inside.
        if any(is_within(folder, mount.target) for folder in writable):
            raise UsageError(
                f"srt cannot hide {mount.target} in the writable {outer[0]}",
                "narrow allow_write, or set scratch in [sandbox] to a folder outside it",
            )
        yield mount.target


def _shared_temp(writable: Sequence[Path]) -> list[str]:
    """Return srt's own temp folders, unless the user has opened them or a folder in them."""
    return [
        str(temp)
        for temp in map(Path, SHARED_TEMP)
        if not any(is_within(path, temp) or is_within(temp, path) for path in writable)
    ]


def _refuse_wildcards(paths: Iterable[Path]) -> None:
    for path in paths:
        if WILDCARDS.search(os.fspath(path)):
            raise UsageError(
                f"srt cannot open {path}, because it would read *, ?, [ and ] as wildcards",
                "rename that folder, or move it",
            )


def _pattern(path: Path) -> str:
    """Return a pattern that denies a path. Each wildcard in its name matches any one character."""
    return WILDCARDS.sub("?", os.fspath(path))


def _seatbelt_pattern(hidden: Path, readable: Sequence[Path]) -> str:
    """Return a pattern that denies a path, but not the sandbox's own folders inside it.

    On macOS srt makes such exceptions only to patterns, so the last letter is put in brackets.
    """
    pattern = _pattern(hidden)
    if not any(is_within(path, hidden) for path in readable):
        return pattern
    return pattern[:-1] + (f"[{pattern[-1]}]" if pattern[-1].isalnum() else "?")
