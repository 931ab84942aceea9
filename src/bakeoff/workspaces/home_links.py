"""Makes the allowed paths in the user's home appear at the same place in a sandbox's home."""

import os
from collections.abc import Sequence
from pathlib import Path

from bakeoff.core.files import in_home
from bakeoff.core.isolation import Policy
from bakeoff.storage.folders import make_parents, parents
from bakeoff.workspaces.installations import is_general


def link_allowed_paths(policy: Policy, home: Path, lower: Path | None = None) -> None:
    """Link each allowed path into `home`, unless it or `lower`, the layer below, has that path.

    A folder such as `~/.cache` is not linked, since tools must be able to write to their own.
    """
    layers = [home, lower] if lower else [home]
    for path in sorted(map(Path, {*policy.allow_read, *policy.allow_write})):
        if in_home() in path.parents and os.path.exists(path) and not is_general(path):
            relative = str(path.relative_to(in_home()))
            if _is_free(relative, layers):
                os.symlink(path, make_parents(home, relative, set()))


def _is_free(path: str, layers: Sequence[Path]) -> bool:
    """Return whether no layer has the path, or a link in place of a folder above it."""
    return not any(
        os.path.lexists(layer / path)
        or any(os.path.islink(layer / parent) for parent in parents(path))
        for layer in layers
    )
