"""Records which permissions the user has accepted for each settings or task file."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from bakeoff.config.settings import read_private, write_private
from bakeoff.core.candidate import digest_of
from bakeoff.core.errors import UsageError
from bakeoff.core.files import user_folder
from bakeoff.core.text import one_line

Accept: TypeAlias = Callable[[Path, Sequence[str]], bool]
"""Asks the user whether to grant a file these permissions."""


def missing_permissions(source: Path, permissions: Sequence[str]) -> list[str]:
    """Return those of a file's permissions that the user has not accepted yet."""
    accepted = _accepted_permissions(source) if permissions else []
    return [permission for permission in dict.fromkeys(permissions) if permission not in accepted]


def require_trust(source: Path, permissions: Sequence[str], accept: Accept) -> None:
    """Ask the user for a file's missing permissions, and record them if they are granted.

    Raise `UsageError` if they are not.
    """
    if not (new := missing_permissions(source, permissions)):
        return
    # Nothing is cut off, or the user would accept what they have not seen.
    shown = [one_line(permission, 10 * len(permission)) for permission in new]
    if not accept(source, shown):
        raise UsageError(
            f"{source} asks to widen the sandbox: {'; '.join(shown)}",
            "if you trust it, run again with --trust",
        )
    record_trust(source, new)


def record_trust(source: Path, permissions: Sequence[str]) -> None:
    """Store these permissions as accepted for a file."""
    with suppress(UsageError):  # with a read-only home, trust lasts only for this command
        if new := missing_permissions(source, permissions):
            accepted = [*_accepted_permissions(source), *new]
            write_private(_record_path(source), {"source": str(source), "accepted": accepted})


def trusted_files() -> list[Path]:
    """Return every file for which the user has accepted something."""
    sources = []
    for record in _records_folder().glob("*.json"):
        with suppress(UsageError):  # a damaged record matters only to its own file
            sources.append(Path(read_private(record).get("source", "")))
    return sources


def _accepted_permissions(source: Path) -> list[str]:
    return list(read_private(_record_path(source)).get("accepted", []))


def _record_path(source: Path) -> Path:
    # Resolve only the folder, so that a link to a trusted file is not trusted itself.
    name = digest_of(os.fsencode(source.parent.resolve() / source.name))
    return _records_folder() / f"{name[:32]}.json"


def _records_folder() -> Path:
    return user_folder("XDG_CONFIG_HOME", ".config") / "trusted"
