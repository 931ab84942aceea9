"""Finds the user's repository. Every command needs it, so this module imports little."""

import os
from pathlib import Path


def find_repository(cwd: Path) -> Path | None:
    """Return the root of the git working tree that contains `cwd`, or None."""
    cwd = cwd.resolve()
    for folder in (cwd, *cwd.parents):
        if os.path.isfile(folder / ".git") or os.path.exists(folder / ".git" / "HEAD"):
            return folder
    return None
