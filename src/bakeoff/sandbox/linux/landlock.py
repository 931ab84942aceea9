"""The Landlock backend: the kernel restricts files and signals, and nothing needs installing."""

import os
import stat
import struct
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from bakeoff.core.errors import InfrastructureError, UsageError
from bakeoff.core.isolation import Capabilities, Mount, Policy
from bakeoff.sandbox.backend import BaseBackend, Notify
from bakeoff.sandbox.helper import libc
from bakeoff.sandbox.launch import Launch, start_supervised
from bakeoff.sandbox.linux.seccomp import seccomp_filter
from bakeoff.sandbox.processes import Processes
from bakeoff.sandbox.view import allowed_mounts, denied_paths, system_folders

CREATE_RULESET, ADD_RULE = 444, 445
ASK_VERSION = PATH_BENEATH = 1
WITH_TRUNCATE, WITH_SCOPES = 3, 6
"""The first Landlock versions that can forbid truncating files, and signalling other processes."""
SOCKETS_AND_SIGNALS = 0b11

EXECUTE, WRITE_FILE, READ_FILE, LIST, REMOVE_FILE = 1, 1 << 1, 1 << 2, 1 << 3, 1 << 5
MAKE_FILE, TRUNCATE, EVERYTHING = 1 << 8, 1 << 14, (1 << 15) - 1
READ = EXECUTE | READ_FILE | LIST
USE = READ_FILE | WRITE_FILE | TRUNCATE

ALWAYS = {
    "/proc": READ_FILE | LIST,
    "/etc/resolv.conf": READ_FILE,  # often a link into /run
    "/dev/shm": USE | MAKE_FILE | REMOVE_FILE,  # for semaphores; it cannot be listed
    **{f"/dev/{name}": USE for name in ("null", "zero", "full", "random", "urandom", "tty")},
}


def landlock_version() -> int:
    """Return the kernel's Landlock version, or 0 if it is off or we have no filter for this CPU."""
    if os.uname().sysname == "Linux" and seccomp_filter(unix_sockets=False):
        with suppress(OSError):
            return libc("syscall", CREATE_RULESET, None, 0, ASK_VERSION)
    return 0


class Landlock(BaseBackend):
    name = "landlock"
    capabilities = Capabilities(files=True, private_network=False, remap=False, overlay=False)

    @classmethod
    async def create(cls, policy: Policy, notify: Notify) -> Self:
        hint = "use --sandbox bubblewrap or --sandbox container"
        if landlock_version() < WITH_TRUNCATE:
            raise UsageError("Landlock needs Linux 6.2 or later, with Landlock switched on", hint)
        try:
            backend = await cls().probe(policy)
        except InfrastructureError as error:
            raise UsageError(f"Landlock does not work here: {error}", hint) from None
        notice = "sandbox: Landlock confines files, but the network is open"
        if policy.allow_hosts or policy.deny_hosts:
            notice += ", whatever allow_hosts and deny_hosts say"
        if landlock_version() < WITH_SCOPES:
            notice += ", and on this kernel agents can signal your processes"
        notify(f"{notice}; programs that need /tmp, a pseudo-terminal or a Unix socket fail")
        return backend

    async def start(self, launch: Launch) -> Processes:
        scopes = SOCKETS_AND_SIGNALS if landlock_version() >= WITH_SCOPES else 0
        handled = struct.pack("QQQ", EVERYTHING, 0, scopes)
        rules = libc("syscall", CREATE_RULESET, handled, len(handled), 0)
        try:
            for path, rights in _rules(launch):
                _allow(rules, path, rights)
            # Landlock does not guard Unix sockets, and Docker's or systemd's runs any command.
            return start_supervised(launch, rules, seccomp_filter(unix_sockets=False))
        finally:
            os.close(rules)


def _rules(launch: Launch) -> Iterator[tuple[Path | str, int]]:
    """Yield each path that the sandbox may use, with the rights that it gets there."""
    yield from ALWAYS.items()
    yield launch.steps.source, USE
    yield launch.temp.source, EVERYTHING
    system = [Mount(folder, folder) for folder in system_folders()]
    for mount in (*system, *allowed_mounts(launch.spec, None)):
        hidden = list(denied_paths(mount.source, launch.spec.policy))
        if mount.mode == "read":
            yield from _read_rules_except(mount.source, [path.parts for path in hidden])
        elif not hidden:
            yield mount.source, EVERYTHING
        else:
            raise UsageError(
                f"Landlock cannot hide {mount.source / hidden[0]} in the writable {mount.source}",
                "narrow allow_write, or use --sandbox bubblewrap",
            )


def _read_rules_except(
    folder: Path | str, hidden: Sequence[tuple[str, ...]]
) -> Iterator[tuple[Path | str, int]]:
    """Yield rules that make a folder readable except for the hidden paths in it.

    Landlock has no deny rules, so this allows the siblings of each part of a hidden path.
    """
    yield folder, LIST if hidden else READ
    if not hidden:
        return
    hidden_below: dict[str, list[tuple[str, ...]]] = {}
    for first, *rest in hidden:
        hidden_below.setdefault(first, []).append(tuple(rest))
    with suppress(PermissionError), os.scandir(folder) as entries:
        for entry in entries:
            # A rule on a link would open whatever it points to.
            if not entry.is_symlink() and () not in hidden_below.get(entry.name, ()):
                yield from _read_rules_except(entry.path, hidden_below.get(entry.name, ()))


def _allow(rules: int, path: Path | str, rights: int) -> None:
    """Add a rule for a path to the ruleset `rules`, unless the path cannot be opened."""
    if sys.platform != "linux":
        raise InfrastructureError("Landlock needs Linux")
    try:
        descriptor = os.open(path, os.O_PATH)
    except (FileNotFoundError, PermissionError):
        return
    try:
        if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
            rights &= EXECUTE | USE
        libc("syscall", ADD_RULE, rules, PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
    finally:
        os.close(descriptor)
