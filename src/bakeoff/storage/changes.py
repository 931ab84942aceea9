"""Converts between workspaces and candidates.

`rebuild` makes a workspace from a starting folder and a candidate, and `freeze` finds the candidate
in a workspace. A workspace is either a copy of the starting folder or the upper layer of an overlay
file system on it.
"""

import bisect
import os
import stat
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

from bakeoff.core.candidate import Candidate, Digest, Entry, Tree
from bakeoff.core.files import MAX_CANDIDATE_BYTES, MB
from bakeoff.core.outcomes import ExitStatus, Stop
from bakeoff.storage.folders import Skip, copy, make_parents, parents
from bakeoff.storage.readers import Reader
from bakeoff.storage.store import FOLDER, Store, without_parent_entries

MAX_PATH_BYTES = 768 if sys.platform == "darwin" else 1024
"""Well below the system's limit (1,024 on macOS), so that a candidate fits into any folder."""
MAX_NEW_PATHS = 500_000
_MAX_NAMED_PER_FOLDER = 5

Ignored = Callable[[Collection[str]], Collection[str]]


class StartingDir:
    """A folder that workspaces start from, and the tree that it holds."""

    def __init__(self, folder: Path, tree: Tree, *, is_built: bool = False) -> None:
        self.folder = folder
        self.tree = tree
        self.is_built = is_built
        """Whether a build ran in it. Copies then keep file times, which build tools rely on."""
        self._paths = sorted(tree)

    def under(self, path: str) -> list[str]:
        """Return the tree's paths that are `path` itself or lie below it."""
        low, high = (bisect.bisect_left(self._paths, path + end) for end in "/0")  # "0" follows "/"
        return [path] if path in self.tree else self._paths[low:high]

    def holds(self, path: str) -> bool:
        """Return whether the tree has `path`, as an entry or as a folder above one."""
        index = bisect.bisect_left(self._paths, path + "/")
        return path in self.tree or "".join(self._paths[index : index + 1]).startswith(path + "/")


def rebuild(
    store: Store, start: StartingDir, candidate: Candidate, root: Path, *, upper: bool
) -> None:
    """Create a workspace at `root` that holds the starting tree with the candidate applied.

    With `upper`, `root` becomes an overlay's upper layer and gets only the changes.
    """
    deleted = start.tree.keys() & candidate.deleted
    kept = {name for path in candidate.changed for name in (*parents(path), path)}
    removed = {
        name
        for name in {name for path in deleted for name in (*parents(path), path)} - kept
        if deleted.issuperset(start.under(name))
    }
    if upper:
        root.mkdir()
        made: set[str] = set()
        for path in removed:
            if removed.isdisjoint(parents(path)):
                white_out(make_parents(root, path, made))
    else:
        copy(start.folder, root, removed.__contains__, keep_times=start.is_built)
    store.extract(candidate.changed, root)


def white_out(place: str) -> None:
    """Mark a path of an overlay's upper layer as deleted."""
    os.mknod(place, stat.S_IFCHR)


def freeze(
    store: Store,
    start: StartingDir,
    base: Digest,
    root: Path,
    *,
    upper: bool,
    left_out: Skip,
    ignored: Ignored | None = None,
    usual_mode: int | None = None,
    on_dropped: Callable[[str], None] = lambda path: None,
    reader: Reader | None = None,
) -> Candidate:
    """Store what changed in the workspace at `root`, and return it as a candidate.

    No process may still be writing to the workspace, unless `reader` is a `LiveReader`. `upper`
    says that `root` is an overlay's upper layer.

    `left_out` returns True for a new path that should be skipped. `ignored` is given the remaining
    new paths and returns those to drop; when it is set, new empty folders are dropped too, as in
    git. `on_dropped` is called with each path that is omitted for any reason but `left_out`, with a
    trailing slash for a folder.

    Normally only a file's executable bit is kept. If `usual_mode`, the mode of a new folder in this
    workspace, is given, a file whose mode was set on purpose keeps all of it.
    """
    reader = reader or Reader(root, store)
    listing, partly_skipped = _list_workspace(start, reader, left_out)
    replaced = set(_hidden_by_upper(start, reader, listing)) if upper else set(start.tree)
    present = {path: status for path, status in listing.items() if _can_freeze(status.st_mode)}
    for path in listing.keys() - present.keys():
        if not (upper and stat.S_ISCHR(listing[path].st_mode)):  # how an overlay marks a deletion
            on_dropped(path)
    if ignored:
        for path in ignored([path for path in present if not start.holds(path)]):
            partly_skipped.add(path.rpartition("/")[0])
            if not stat.S_ISDIR(present.pop(path).st_mode):
                on_dropped(path)
    occupied = {path.rpartition("/")[0] for path in listing}
    leaves = without_parent_entries(dict.fromkeys(present, FOLDER))
    for path in [path for path in leaves if stat.S_ISDIR(present[path].st_mode)]:
        unwanted = ignored or path in partly_skipped or not replaced.issuperset(start.under(path))
        if unwanted and start.tree.get(path) != FOLDER:
            del leaves[path]
            if not (path in partly_skipped or path in occupied or start.holds(path)):
                on_dropped(f"{path}/")
    kept = {path: present[path] for path in leaves}
    chosen = _chosen_modes(kept, usual_mode) if usual_mode else {}
    changed = _store_changes(reader, start.tree, kept, chosen)
    return Candidate(base, changed, tuple(sorted(replaced - leaves.keys())))


def group_by_folder(dropped: Collection[str], kept: Iterable[str]) -> tuple[str, ...]:
    """Return the dropped paths sorted, naming just the folder if many were dropped from it.

    A folder stands in for its paths only if nothing in it was kept.
    """
    if not dropped:
        return ()
    used = {folder for path in kept for folder in parents(path)}
    groups = defaultdict(list)
    for path in dropped:
        top = next((f"{folder}/" for folder in parents(path) if folder not in used), path)
        groups[top].append(path)
    named = (
        paths if len(paths) <= _MAX_NAMED_PER_FOLDER else [top] for top, paths in groups.items()
    )
    return tuple(sorted(path for paths in named for path in paths))


def _list_workspace(
    start: StartingDir, reader: Reader, left_out: Skip
) -> tuple[dict[str, os.stat_result], set[str]]:
    """Return the `lstat` of each path, and the folders in which a path was skipped."""
    listing: dict[str, os.stat_result] = {}
    partly_skipped: set[str] = set()

    def skip(path: str) -> bool:
        if start.holds(path):
            return False
        if len(os.fsencode(path)) > MAX_PATH_BYTES:
            raise _limit_error(f"a path is longer than {MAX_PATH_BYTES:,} bytes")
        if len(listing) > len(start.tree) + MAX_NEW_PATHS:
            raise _limit_error(f"there are more than {MAX_NEW_PATHS:,} new files")
        if skipped := left_out(path):
            partly_skipped.add(path.rpartition("/")[0])
        return skipped

    for path, status in reader.walk(skip):
        listing[path] = status
    return listing, partly_skipped


def _hidden_by_upper(
    start: StartingDir, reader: Reader, listing: Mapping[str, os.stat_result]
) -> Iterable[str]:
    """Yield the starting tree's paths that an overlay's upper layer replaces or deletes."""
    for path, status in listing.items():
        if path in start.tree or not stat.S_ISDIR(status.st_mode) or reader.is_opaque(path):
            yield from start.under(path)


def _can_freeze(mode: int) -> bool:
    return stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISLNK(mode)


def _chosen_modes(listing: Mapping[str, os.stat_result], usual: int) -> dict[str, int]:
    """Return the file modes that no umask explains, such as 0o600 on a private key."""
    plain = {0o644, 0o755, usual & 0o666, usual & 0o777}
    modes = {
        path: status.st_mode & 0o777
        for path, status in listing.items()
        if stat.S_ISREG(status.st_mode)
    }
    return {path: mode for path, mode in modes.items() if mode not in plain}


def _store_changes(
    reader: Reader,
    before: Tree,
    listing: Mapping[str, os.stat_result],
    modes: Mapping[str, int],
) -> dict[str, Entry]:
    """Store the files that differ from the tree `before`, and return their entries.

    The size limit is checked first, so that an oversized workspace uses no disk in the store.
    """

    def is_unchanged(path: str, status: os.stat_result) -> bool:
        old = before.get(path)
        if not old or path in modes or (old.type == "file" and old.size != status.st_size):
            return False
        if stat.S_ISREG(status.st_mode) and old.type != "file":
            return False
        return reader.equals(path, status, old)

    differing = {path: status for path, status in listing.items() if not is_unchanged(path, status)}
    sizes = {
        path: status.st_size for path, status in differing.items() if stat.S_ISREG(status.st_mode)
    }
    if (size := sum(sizes.values())) > MAX_CANDIDATE_BYTES:
        largest = max(sizes, key=sizes.__getitem__)
        raise _limit_error(
            f"the changes are {size:,} bytes, and the limit is {MAX_CANDIDATE_BYTES // MB:,} MB; "
            f"the largest file is {largest!r}"
        )
    entries = {path: reader.put(path, status) for path, status in differing.items()}
    return {
        path: entry._replace(mode=modes.get(path, entry.mode))
        for path, entry in entries.items()
        if entry
    }


def _limit_error(reason: str) -> Stop:
    return Stop(ExitStatus.LIMITS_EXCEEDED, f"the workspace cannot be frozen: {reason}")


def overlay_trees(under: Tree, over: Tree) -> dict[str, Entry]:
    """Merge two trees. `over` wins every conflict, also between a file and a folder."""
    folders = {parent for path in over for parent in parents(path)}
    files = {path for path, entry in over.items() if entry.type != "dir"}
    kept = {
        path: entry
        for path, entry in under.items()
        if path not in folders and files.isdisjoint(parents(path))
    }
    return without_parent_entries({**kept, **over})
