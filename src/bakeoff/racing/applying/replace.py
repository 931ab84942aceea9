"""Replaces one file in the working tree, without losing an edit that is saved at that moment."""

import ctypes
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

_AT_FDCWD = -100
_EXCHANGE = 2
"""`RENAME_EXCHANGE` on Linux, and `RENAME_SWAP` on macOS."""
_libc = ctypes.CDLL(None)


def replace_keeping_old(place: Path, incoming: Path, outgoing: Path) -> None:
    """Move `incoming` to `place`, and the file that it replaces to `outgoing`.

    A plain rename would destroy a file that an editor has just renamed to `place`. An exchange
    keeps whichever file is there. On a file system that cannot exchange, that risk remains.
    """
    with suppress(OSError):  # not every file system has hard links
        os.link(incoming, outgoing, follow_symlinks=False)
    if _exchange(outgoing, place):
        incoming.unlink()
        return
    outgoing.unlink(missing_ok=True)
    shutil.copy(place, outgoing, follow_symlinks=False)
    incoming.replace(place)


def create_new(place: Path, incoming: Path) -> bool:
    """Move `incoming` to `place`. Return False if a file has appeared there."""
    try:
        os.link(incoming, place, follow_symlinks=False)
    except OSError:
        if os.path.lexists(place) and not os.path.isdir(place):
            return False
        incoming.replace(place)
    else:
        incoming.unlink()
    return True


def is_moved(incoming: Path, place: Path) -> bool:
    """Return whether one of the functions above has put `incoming` at `place`, even if killed."""
    if not os.path.lexists(incoming):
        return True
    try:
        return os.path.samestat(incoming.lstat(), place.lstat())
    except OSError:
        return False


def _exchange(first: Path, second: Path) -> bool:
    """Swap two files in one step, and return whether the system did so."""
    source, target = os.fsencode(first), os.fsencode(second)
    if sys.platform == "darwin":
        return bool(_libc.renamex_np(source, target, _EXCHANGE) == 0)
    rename = getattr(_libc, "renameat2", None)
    return bool(rename and rename(_AT_FDCWD, source, _AT_FDCWD, target, _EXCHANGE) == 0)
