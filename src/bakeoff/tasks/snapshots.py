"""Stores the starting workspaces of a suite in one folder, each file once, by its SHA-256.

A task names its snapshot by hash and never by path, and no link to it is followed. So a downloaded
task can supply files but cannot read any of the user's.
"""

import os
from pathlib import Path
from weakref import WeakKeyDictionary

from bakeoff.core.candidate import Digest, Entry, Tree, digest_of
from bakeoff.core.files import MAX_CANDIDATE_BYTES, read_untrusted
from bakeoff.storage import Store
from bakeoff.tasks.folder import TaskFolder

SNAPSHOTS = "snapshots"
_TYPES_AND_MODES = (("file", 0o644), ("file", 0o755), ("link", 0o777), ("dir", 0o755))
_copied_sizes: WeakKeyDictionary[Store, dict[tuple[Path, Digest], int]] = WeakKeyDictionary()


def save_snapshot(store: Store, tree: Tree, suite: Path) -> Digest:
    """Copy a tree's files into a suite's snapshots folder, and return the tree's hash."""
    snapshots = Store(suite / SNAPSHOTS)
    for entry in tree.values():
        if entry.type != "dir" and not snapshots.has(entry.sha256):
            snapshots.put(store.get(entry.sha256))
    digest = snapshots.put_tree(tree)
    # If git converted the line endings, the hashes would no longer match.
    (snapshots.root / ".gitattributes").write_text("* -text\n")
    return digest


def snapshots_of(task: Path) -> Path:
    """Return the snapshots folder inside a task, or else the one beside it."""
    return (task if os.path.lexists(task / SNAPSHOTS) else task.parent) / SNAPSHOTS


def load_snapshot(folder: TaskFolder, digest: Digest) -> Digest:
    """Copy a snapshot into the task's store, checking every path, hash and size."""
    snapshots, store = snapshots_of(folder.root), folder.store
    sizes = _copied_sizes.setdefault(store, {})

    def copy_blob(name: Digest) -> int:
        if (snapshots, name) not in sizes:
            path = f"{SNAPSHOTS}/{name[:2]}/{name[2:]}"
            data = read_untrusted(snapshots.parent, path, MAX_CANDIDATE_BYTES)
            if data is None or digest_of(data) != name:
                raise folder.error(
                    f"its snapshot needs {snapshots.parent / path}, which is missing or changed",
                    f"keep a task together with the {SNAPSHOTS}/ folder that was made beside it",
                )
            store.put(data)
            sizes[snapshots, name] = len(data)
        return sizes[snapshots, name]

    def copy_entry(path: str, entry: Entry) -> bool:
        plain = "\0" not in path and {"", ".", ".."}.isdisjoint(path.split("/"))
        if not plain or (entry.type, entry.mode) not in _TYPES_AND_MODES:
            return False
        return entry.type == "dir" or copy_blob(entry.sha256) == entry.size

    copy_blob(digest)
    try:
        if all(copy_entry(*item) for item in store.tree(digest).items()):
            return digest
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        pass
    raise folder.error("its snapshot is not a list of a workspace's files", "make the task again")
