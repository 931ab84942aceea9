"""The values that describe a sandbox, and the result of a command that ran in one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from bakeoff.core.registry import Registry

OWN_SANDBOXES = {
    "bubblewrap": "bakeoff.sandbox.linux.bubblewrap:Bubblewrap",
    "landlock": "bakeoff.sandbox.linux.landlock:Landlock",
    "srt": "bakeoff.sandbox.srt.backend:Srt",
    "container": "bakeoff.sandbox.container.backend:Containers",
    "none": "bakeoff.sandbox.backend:Unconfined",
}
SANDBOXES: Registry[Any] = Registry("bakeoff.sandboxes", "sandbox", OWN_SANDBOXES, ("auto",))
"""Subclasses of `BaseBackend`. They are listed here so that the settings can check a name."""


@dataclass(frozen=True)
class Policy:
    """The user's settings for all sandboxes: hosts, paths and resource limits.

    Paths are absolute.
    """

    backend: str = "auto"
    allow_hosts: tuple[str, ...] = ()
    deny_hosts: tuple[str, ...] = ()
    allow_read: tuple[str, ...] = ()
    allow_write: tuple[str, ...] = ()
    deny_read: tuple[str, ...] = ()
    """Paths that are hidden even inside a readable folder.

    Bakeoff adds the folders of tasks, results and logins to the user's list.
    """
    memory_mb: int = 8192
    processes: int = 2048
    scratch: str | None = None


@dataclass(frozen=True)
class Capabilities:
    """The features that a sandbox backend supports. The tests check each that it claims."""

    files: bool
    """Whether it restricts reading and writing to the listed paths."""
    private_network: bool
    """Whether it has ports and a loopback of its own. The proxy is then its only way out."""
    remap: bool
    """Whether a mount's target may differ from its source."""
    overlay: bool
    proxy_only: bool = False
    """Whether the proxy is its only way out even though it shares the host's ports."""
    masks: bool = False
    """Whether, even without `remap`, a path in a writable folder can be hidden or read-only."""

    @property
    def filters_egress(self) -> bool:
        """Whether it reaches only the allowed hosts."""
        return self.private_network or self.proxy_only


@dataclass(frozen=True)
class Mount:
    """A host path, and where it appears in the sandbox.

    The two must be equal unless the backend has `Capabilities.remap`.
    """

    source: Path
    target: Path
    mode: Literal["read", "write", "overlay"] = "read"
    layer: Path | None = None
    """For an overlay, the host folder whose `upper` subfolder receives the writes."""


@dataclass(frozen=True)
class SandboxExtras:
    """The mounts, variables and hosts that an agent or a verifier adds to its sandbox."""

    mounts: tuple[Mount, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    hosts: tuple[str, ...] = ()
    workspace_env: Mapping[str, str] = field(default_factory=dict)
    """Variables added to the task's own. Unlike `env`, they may come from an untrusted file."""


@dataclass(frozen=True)
class Keep:
    """Asks for a container's file system to be saved as an image when the container ends.

    This happens even if Bakeoff was killed.
    """

    tag: str
    record: Path
    """A file that is emptied when the container starts.

    The image's digest is written to it once all the container's processes have ended.
    """


@dataclass(frozen=True)
class SandboxSpec:
    """Everything that a backend needs to start a sandbox.

    In addition, system folders are always readable, and there is always a private temporary folder.
    """

    state: Path
    """A host folder for this sandbox's lock and temporary files. It is never mounted."""
    cwd: Path
    mounts: tuple[Mount, ...]
    """The mounts in order. A later one covers an earlier one at the same place."""
    env: Mapping[str, str]
    """All environment variables, except the backend's own for the proxy and temporary folder."""
    policy: Policy = Policy()
    image: str | None = None
    owns_image: bool = False
    """Whether commands run as the image's user and may change its whole file system."""
    user: str = ""
    """The user that runs the commands, if not the image's default."""
    keep: Keep | None = None
    cpus: float = 0
    """How many cores a container may use. 0 means all of them."""
    inner_env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Variables that are set only once inside, over `env`. They appear on no command line. The
    programs that build the sandbox do not get them, because LD_PRELOAD could hijack those."""
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Variables whose values are masked in the output of commands."""
    own_ports: tuple[int, ...] = ()
    """Ports that the sandbox's own servers need, even if `allow_hosts` names the host's."""
    published: Mapping[int, int] = field(default_factory=dict)
    """For an interactive sandbox, maps ports of the host's loopback to ports inside."""


@dataclass(frozen=True, slots=True)
class Completed:
    """The result of a command. Long output is cut in the middle, and is always valid UTF-8."""

    exit_code: int
    output: str
    """Standard output, and standard error too unless the command ran with `split`."""
    errors: str = ""
    timed_out: bool = False
