"""Which of the host's files a sandbox sees, and which are hidden again."""

import bisect
import os
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path

from bakeoff.core.isolation import Mount, SandboxSpec
from bakeoff.core.outcomes import ExitStatus, Stop

SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc"),
    *("/nix/store", "/run/current-system", "/sys/devices/system/cpu"),
)
SYSTEM_SECRETS = (
    *("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/krb5.keytab"),
    *("/etc/ssh", "/etc/ssl/private", "/etc/pki/tls/private", "/etc/apt/auth.conf.d"),
)
"""Root owns these, so it can read them even with no capabilities."""


@cache
def system_folders() -> tuple[Path, ...]:
    return tuple(Path(name) for name in SYSTEM if os.path.exists(name))


def granted(spec: SandboxSpec) -> list[Mount]:
    """The paths that the user opened, then the spec's own. `deny_read` beats only the first."""
    policy = spec.policy
    opened = [Mount(Path(path), Path(path)) for path in policy.allow_read]
    opened += [Mount(Path(path), Path(path), "write") for path in policy.allow_write]
    denied = _resolved(policy.deny_read)
    return [
        *(
            mount
            for mount in sorted(opened, key=lambda mount: mount.target)
            if mount.source.exists()
            and not any(_folder(mount.source).startswith(path) for path in denied)
        ),
        *spec.mounts,
    ]


def hidden_in(source: Path, spec: SandboxSpec) -> Iterator[Path]:
    """The outermost denied paths that exist below a host folder, relative to it."""
    denied, prefix = _resolved(spec.policy.deny_read), _folder(source)
    covered = "\0"
    for path in denied[bisect.bisect_right(denied, prefix) :]:
        if not path.startswith(prefix):
            return
        if not path.startswith(covered) and os.path.exists(path.rstrip("/")):
            covered = path
            yield Path(path.removeprefix(prefix))


def refuse_planted_links(mounts: Sequence[Mount]) -> None:
    """A link left where a mount point goes would steer the mount, which is made with our rights."""
    for index, mount in enumerate(mounts):
        under = [each for each in mounts[:index] if is_within(mount.target, each.target)]
        if under and under[-1].mode == "write":
            path = under[-1].source
            for part in mount.target.relative_to(under[-1].target).parts:
                path /= part
                if path.is_symlink():
                    message = f"a symbolic link lies where {mount.target} is to be mounted"
                    raise Stop(ExitStatus.AGENT_ERROR, message)


def is_within(path: Path, folder: Path) -> bool:
    return path.parts[: len(folder.parts)] == folder.parts


def _folder(path: Path | str) -> str:
    return os.path.realpath(path).rstrip("/") + "/"


@lru_cache(maxsize=16)
def _resolved(denied: tuple[str, ...]) -> list[str]:
    """Resolved and sorted, since a suite may deny thousands of folders to each of its trials."""
    secrets = [path for path in SYSTEM_SECRETS if os.access(path, os.R_OK)]
    return sorted(set(map(_folder, (*denied, *secrets))))
