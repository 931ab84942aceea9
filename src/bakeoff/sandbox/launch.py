"""What a backend is given to start a sandbox, and the usual way to start one."""

import secrets
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bakeoff.core.isolation import Mount, SandboxSpec
from bakeoff.sandbox.helper import MARK, has_proc
from bakeoff.sandbox.processes import HELPER, Processes, Streams, lifeline, psutil_folder, spawn

OWN_FOLDER = Path("/dev/bakeoff")
"""Where Bakeoff's own files are mounted. Each sandbox has a private /dev, so a mount point there
does not end up in a saved image."""
SYSTEM_PATH = "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin"
if sys.platform == "darwin":  # prefer Homebrew's bash to the system's, which is version 3.2
    SYSTEM_PATH = f"/opt/homebrew/bin:/usr/local/bin:{SYSTEM_PATH}"


@dataclass(frozen=True)
class Launch:
    """What a backend needs to start a sandbox's first process."""

    spec: SandboxSpec
    command: Sequence[str]
    lock: int
    """The descriptor of the state folder's lock. It must stay open while any process lives."""
    streams: Streams
    network_of: Processes | None
    """The sandbox whose network this one shares, if any."""
    mark: str = field(default_factory=lambda: secrets.token_hex(8))
    """Identifies the sandbox's processes where there is no /proc: see `helper.Family`."""

    @property
    def temp(self) -> Mount:
        """The sandbox's private temp folder."""
        return Mount(self.spec.state / "tmp", Path("/tmp"), "write")

    @property
    def steps(self) -> Mount:
        """The folder through which commands, their input and their output are passed."""
        return Mount(self.spec.state / "steps", OWN_FOLDER / "steps")


def start_supervised(
    launch: Launch, rules: int | None = None, seccomp: bytes = b"", *, temp: str = ""
) -> Processes:
    """Start a command under a supervisor that kills all its descendants when the sandbox ends.

    `rules` is a Landlock ruleset's descriptor, and `seccomp` the filter to apply along with it.
    `temp` is the value for TMPDIR, if not the sandbox's temp folder.
    """
    arguments = [str(lifeline()), str(launch.lock), str(rules or ""), seccomp.hex()]
    env = {**launch.spec.env, "TMPDIR": temp or str(launch.temp.source)}
    if not has_proc():
        env[MARK] = launch.mark
    command = [*HELPER, "supervise", *arguments, psutil_folder(), *launch.command]
    keep_open = [lifeline(), launch.lock, *([rules] if rules else [])]
    return Processes(spawn(command, launch.streams, env, launch.spec.cwd, keep_open), launch.mark)


def find_program(name: str, spec: SandboxSpec) -> str:
    """Find a program in the system's folders, or leave that to the image if there is one.

    The sandbox's PATH is not used, because it may lack bash or lead to a candidate's files.
    """
    return name if spec.image else shutil.which(name, path=SYSTEM_PATH) or name
