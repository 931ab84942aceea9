"""What the user has let a repository or a task do beyond the default sandbox."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from bakeoff.config.private import read_private, write_private
from bakeoff.core.candidate import digest_of
from bakeoff.core.errors import UsageError
from bakeoff.core.files import user_folder
from bakeoff.core.text import one_line

Accept: TypeAlias = Callable[[Path, Sequence[str]], bool]
"""Asks the user whether this file may widen the sandbox in these ways."""


def untrusted(source: Path, asks: Sequence[str]) -> list[str]:
    """Those of a file's asks that the user has not accepted yet."""
    accepted = _accepted(source) if asks else []
    return [ask for ask in dict.fromkeys(asks) if ask not in accepted]


def require_trust(source: Path, asks: Sequence[str], accept: Accept) -> None:
    """Ask once for each thing that a file wants, and remember a yes."""
    if not (new := [one_line(ask, 4096) for ask in untrusted(source, asks)]):
        return
    if not accept(source, new):
        raise UsageError(
            f"{source} asks to widen the sandbox: {'; '.join(new)}",
            "if you trust it, run again with --trust",
        )
    accepted = list(dict.fromkeys([*_accepted(source), *asks]))
    with suppress(UsageError):  # with a read-only home, the yes holds for this command alone
        write_private(_record(source), {"source": str(source), "accepted": accepted})


def _accepted(source: Path) -> list[str]:
    return list(read_private(_record(source)).get("accepted", []))


def _record(source: Path) -> Path:
    # The file's own name is not resolved: a link to a trusted file does not borrow its trust.
    name = digest_of(os.fsencode(source.parent.resolve() / source.name))
    return user_folder("XDG_CONFIG_HOME", ".config") / "trusted" / f"{name[:32]}.json"
