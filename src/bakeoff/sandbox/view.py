"""Which of the host's files a sandbox sees, and which are hidden again."""

import bisect
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from bakeoff.core.files import user_folder
from bakeoff.core.isolation import Mount, Policy, SandboxSpec
from bakeoff.core.outcomes import ExitStatus, Stop

SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc"),
    *("/nix/store", "/run/current-system", "/sys/devices/system/cpu"),
)
SYSTEM_SECRETS = (
    *("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/krb5.keytab"),
    *("/etc/ssh", "/etc/ssl/private", "/etc/pki/tls/private", "/etc/apt/auth.conf.d"),
    *("/etc/apt/auth.conf", "/etc/environment"),
)
"""Root owns these, so it could read them even with no capabilities."""

NO_FOLDER, NO_FILE = Path("tmpfs"), Path(os.devnull)
"""The sources of mounts that only hide what lies under them."""


@cache
def system_folders() -> tuple[Path, ...]:
    return tuple(Path(name) for name in SYSTEM if os.path.exists(name))


def cache_folder(policy: Policy) -> Path:
    """Where sandboxes work: as the user says, or else the first usual place that will do.

    A space would break shebangs and unquoted variables under a backend that cannot remap.
    """
    if policy.scratch:
        return Path(policy.scratch, "bakeoff").resolve()
    usual, user = user_folder("XDG_CACHE_HOME", ".cache").resolve(), os.getuid()
    temps = filter(None, (os.environ.get("TMPDIR"), "/var/tmp", "/tmp"))
    for folder in (usual, *(Path(temp).resolve() / f"bakeoff-{user}" for temp in temps)):
        with suppress(OSError):
            if " " not in str(folder) and not (user == 0 and any(map(_is_shut, folder.parents))):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                is_ours = folder.lstat().st_uid == user and not folder.is_symlink()
                if is_ours and os.access(folder, os.W_OK):
                    return folder
    return usual


def _is_shut(folder: Path) -> bool:
    """To root in a sandbox, which has no capabilities. Under sudo, HOME may be another's."""
    status = folder.stat() if folder.exists() else None
    return bool(status and not status.st_mode & (0o001 if status.st_uid else 0o100))


def granted(spec: SandboxSpec, temp: Mount | None) -> list[Mount]:
    """The paths that the user opened, then the spec's own. `deny_read` beats only the first."""
    policy = spec.policy
    opened = [Mount(Path(path), Path(path)) for path in policy.allow_read]
    opened += [Mount(Path(path), Path(path), "write") for path in policy.allow_write]
    denied = _resolved(policy.deny_read) if opened else ()
    opened = [
        mount
        for mount in opened
        if os.path.exists(mount.source) and not _folder(mount.source).startswith(denied)
    ]
    opened += [temp] if temp else []
    mounts = [*sorted(opened, key=lambda mount: mount.target), *spec.mounts]
    _refuse_planted_links(mounts)
    return mounts


def hidden_in(source: Path, policy: Policy) -> Iterator[Path]:
    """The outermost denied paths that exist below a host folder, relative to it."""
    denied, prefix = _hidden(policy, os.environ.get("HOME")), _folder(source)
    covered = "\0"
    for index in range(bisect.bisect_right(denied, prefix), len(denied)):
        if not (path := denied[index]).startswith(prefix):
            return
        if not path.startswith(covered) and os.path.exists(path.rstrip("/")):
            covered = path
            yield Path(path.removeprefix(prefix))


def masked(mounts: Sequence[Mount], policy: Policy) -> list[Mount]:
    """The mounts with masks over what they must hide, less those that a later one covers."""
    layout: list[Mount] = []
    for mount in mounts:
        layout = [each for each in layout if not is_within(each.target, mount.target)]
        layout.append(mount)
        for hidden in hidden_in(mount.source, policy):
            mask = NO_FOLDER if (mount.source / hidden).is_dir() else NO_FILE
            layout.append(Mount(mask, mount.target / hidden))
    return layout


def is_within(path: Path, folder: Path) -> bool:
    return path.parts[: len(folder.parts)] == folder.parts


def mount_points(mounts: Sequence[Mount]) -> Iterator[tuple[Mount, Path, Path]]:
    """For each mount that lies in a writable one: that one's host folder, and the way from it."""
    for index, mount in enumerate(mounts):
        under = [each for each in mounts[:index] if is_within(mount.target, each.target)]
        if under and (top := under[-1]).mode != "read":
            folder = top.layer / "upper" if top.layer else top.source
            yield mount, folder, mount.target.relative_to(top.target)


def _refuse_planted_links(mounts: Sequence[Mount]) -> None:
    """A link left where a mount point goes would steer the mount, which is made with our rights."""
    for mount, folder, way in mount_points(mounts):
        if any(os.path.islink(folder / step) for step in (way, *way.parents)[:-1]):
            message = f"a symbolic link lies where {mount.target} is to be mounted"
            raise Stop(ExitStatus.AGENT_ERROR, message)


def _folder(path: Path | str) -> str:
    return os.path.realpath(path).rstrip("/") + "/"


@lru_cache(maxsize=16)
def _resolved(paths: tuple[str, ...]) -> tuple[str, ...]:
    """Cached, since a suite may deny thousands of folders to each of its trials."""
    return tuple(map(_folder, paths))


@lru_cache(maxsize=16)
def _hidden(policy: Policy, home: str | None) -> list[str]:
    """What is denied, and whatever holds keys or other trials. `home` only keys the cache."""
    own = [user_folder("XDG_CONFIG_HOME", ".config"), user_folder("XDG_CACHE_HOME", ".cache")]
    own += [Path(path) for path in SYSTEM_SECRETS if os.access(path, os.R_OK)]
    return sorted({*_resolved(policy.deny_read), *map(_folder, own)})
