"""Decides which of the host's files a sandbox sees, and which of those are hidden."""

import bisect
import fcntl
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path

from bakeoff.core.errors import UsageError
from bakeoff.core.files import user_folder
from bakeoff.core.isolation import Mount, Policy, SandboxSpec
from bakeoff.core.locks import open_descriptor
from bakeoff.core.outcomes import ExitStatus, Stop

SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc"),
    *("/nix/store", "/run/current-system", "/sys/devices/system/cpu"),
)
MACOS_SYSTEM = (
    *("/System", "/Library", "/opt/homebrew", "/opt/local", "/Applications/Xcode.app"),
    *("/private/etc", "/private/var/db", "/private/var/select"),
)
SYSTEM_SECRETS = (
    *("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/krb5.keytab"),
    *("/etc/ssh", "/etc/ssl/private", "/etc/pki/tls/private", "/etc/apt/auth.conf.d"),
    *("/etc/apt/auth.conf", "/etc/environment"),
)
"""Hidden from every sandbox. Root owns them, so it could read them even with no capabilities."""

NO_FOLDER, NO_FILE = Path("tmpfs"), Path(os.devnull)
"""The sources of the mounts that hide a folder and a file."""


@cache
def system_folders() -> tuple[Path, ...]:
    """Return the folders that every sandbox can read, as far as they exist here."""
    names = (*SYSTEM, *MACOS_SYSTEM) if sys.platform == "darwin" else SYSTEM
    return tuple(Path(name) for name in names if os.path.exists(name))


def cache_folder(policy: Policy) -> Path:
    """Return the folder for sandboxes' files: the policy's, or else the first usable default.

    A path with a space is not usable. Under a backend that cannot remap paths, it would break
    shebangs and unquoted variables.
    """
    if policy.scratch:
        return Path(policy.scratch, "bakeoff").resolve()
    usual, user = user_folder("XDG_CACHE_HOME", ".cache").resolve(), os.getuid()
    temps = filter(None, (os.environ.get("TMPDIR"), "/var/tmp", "/tmp"))
    for folder in (usual, *(Path(temp).resolve() / f"bakeoff-{user}" for temp in temps)):
        with suppress(OSError):
            if " " not in str(folder) and not (
                user == 0 and any(map(_is_closed_to_root, folder.parents))
            ):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                is_ours = folder.lstat().st_uid == user and not folder.is_symlink()
                if is_ours and os.access(folder, os.W_OK):
                    return folder
    return usual


@contextmanager
def probe_folder(policy: Policy) -> Iterator[Path]:
    """Yield a temporary folder for testing a backend, on the file system that trials will use.

    A `Stop` in the block becomes a `UsageError`, because there is no agent to blame.
    """
    scratch = cache_folder(policy)
    try:
        scratch.mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(prefix="probe-", dir=scratch)
    except OSError as error:
        hint = "set scratch in [sandbox] to a folder that you can write to"
        raise UsageError(f"{scratch}: {error.strerror}", hint) from None
    with folder as name:
        try:
            yield Path(name)
        except Stop as stop:
            raise UsageError(f"in a test of the sandbox, {stop.message}", stop.hint) from None


def _is_closed_to_root(folder: Path) -> bool:
    """Return whether root, which has no capabilities in a sandbox, could not enter a folder.

    This happens under sudo, where HOME may belong to another user.
    """
    status = folder.stat() if folder.exists() else None
    return bool(status and not status.st_mode & (0o001 if status.st_uid else 0o100))


def allowed_mounts(spec: SandboxSpec, temp: Mount | None) -> list[Mount]:
    """Return the mounts for `allow_read` and `allow_write`, followed by the spec's own.

    `deny_read` removes mounts of the first kind, but never the spec's own.
    """
    policy = spec.policy
    opened = [Mount(Path(path), Path(path)) for path in policy.allow_read]
    opened += [Mount(Path(path), Path(path), "write") for path in policy.allow_write]
    denied = _resolve_all(policy.deny_read) if opened else ()
    opened = [
        mount
        for mount in opened
        if os.path.exists(mount.source) and not _as_prefix(mount.source).startswith(denied)
    ]
    opened += [temp] if temp else []
    mounts = [*sorted(opened, key=lambda mount: mount.target), *spec.mounts]
    _refuse_planted_links(mounts)
    return mounts


def denied_paths(source: Path, policy: Policy) -> Iterator[Path]:
    """Yield the outermost denied paths that exist below a host folder, relative to it."""
    denied = _all_denied(policy, os.environ.get("HOME"))
    prefix = _system_prefixes().get(source) or _as_prefix(source)
    covered = "\0"
    for index in range(bisect.bisect_right(denied, prefix), len(denied)):
        if not (path := denied[index]).startswith(prefix):
            return
        if not path.startswith(covered) and os.path.exists(path.rstrip("/")):
            covered = path
            yield Path(path.removeprefix(prefix))


def hide_denied(mounts: Sequence[Mount], policy: Policy) -> list[Mount]:
    """Return the mounts, each followed by mounts that hide the denied paths inside it.

    A mount that a later one covers is left out.
    """
    layout: list[Mount] = []
    for mount in mounts:
        layout = [earlier for earlier in layout if not is_within(earlier.target, mount.target)]
        layout.append(mount)
        for hidden in denied_paths(mount.source, policy):
            mask = NO_FOLDER if (mount.source / hidden).is_dir() else NO_FILE
            layout.append(Mount(mask, mount.target / hidden))
    return layout


def is_within(path: Path, folder: Path) -> bool:
    """Return whether a path is `folder` or lies in it. No link is resolved."""
    return path.parts[: len(folder.parts)] == folder.parts


def is_within_any(path: Path, folders: Iterable[Path]) -> bool:
    return any(is_within(path, folder) for folder in folders)


def mount_points(mounts: Sequence[Mount]) -> Iterator[tuple[Mount, Path, Path]]:
    """Yield each mount that is inside a writable mount, with the place of its mount point.

    That place is given as the writable mount's host folder and a path relative to it.
    """
    for index, mount in enumerate(mounts):
        enclosing = [
            earlier for earlier in mounts[:index] if is_within(mount.target, earlier.target)
        ]
        if enclosing and (innermost := enclosing[-1]).mode != "read":
            folder = innermost.layer / "upper" if innermost.layer else innermost.source
            yield mount, folder, mount.target.relative_to(innermost.target)


def _refuse_planted_links(mounts: Sequence[Mount]) -> None:
    """Raise `Stop` if the path to a mount point contains a symbolic link.

    Mounts are made with our rights, so a link that an agent left could redirect one anywhere.
    """
    for mount, folder, relative in mount_points(mounts):
        if any(os.path.islink(folder / step) for step in (relative, *relative.parents)[:-1]):
            message = f"a symbolic link lies where {mount.target} is to be mounted"
            raise Stop(ExitStatus.AGENT_ERROR, message)


def real_path(path: Path | str) -> Path:
    """Resolve links and, where the file system ignores letter case, spell the path as it does."""
    resolved = os.path.realpath(path)
    if sys.platform == "darwin":
        with suppress(OSError), open_descriptor(resolved, os.O_RDONLY | os.O_NONBLOCK) as file:
            resolved = os.fsdecode(fcntl.fcntl(file, fcntl.F_GETPATH, bytes(1024)).split(b"\0")[0])
    return Path(resolved)


def _as_prefix(path: Path | str) -> str:
    """Return a resolved path with a trailing slash, so that `startswith` finds what is in it."""
    return str(real_path(path)).rstrip("/") + "/"


@cache
def _system_prefixes() -> dict[Path, str]:
    """Return each system folder's resolved prefix. It is cached, as every sandbox needs it."""
    return {folder: _as_prefix(folder) for folder in system_folders()}


@lru_cache(maxsize=16)
def _resolve_all(paths: tuple[str, ...]) -> tuple[str, ...]:
    """Resolve paths. This is cached, since a suite may deny thousands of folders to each trial."""
    return tuple(map(_as_prefix, paths))


@lru_cache(maxsize=16)
def _all_denied(policy: Policy, home: str | None) -> list[str]:
    """Return, sorted, the denied paths and the folders that hold keys or other trials.

    `home` is only there as part of the cache's key.
    """
    own = [user_folder("XDG_CONFIG_HOME", ".config"), user_folder("XDG_CACHE_HOME", ".cache")]
    own += [Path(path) for path in SYSTEM_SECRETS if os.access(path, os.R_OK)]
    return sorted({*_resolve_all(policy.deny_read), *map(_as_prefix, own)})
