"""Rebuilds a candidate's files in a folder, for `show --checkout`. These functions block."""

from pathlib import Path

from bakeoff.admin.lookup import RunOrTrial
from bakeoff.core.errors import UsageError
from bakeoff.storage import Store
from bakeoff.storage.ledger import Ledger
from bakeoff.storage.ledger.lock import RootLock


def check_out(target: RunOrTrial, folder: Path) -> None:
    """Rebuild a candidate's whole tree in a new or empty folder."""
    with RootLock(target.root):
        _check_out(target, folder)


def _check_out(target: RunOrTrial, folder: Path) -> None:
    record, store = target.single_trial(), Store(target.root / "store")
    if record.candidate is None:
        raise UsageError(
            f"the trial {record.id} has no candidate", "it stopped before its work was saved"
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is not empty", "name a new folder")
    candidate = store.candidate(record.candidate)
    with Ledger(target.root, read_only=True) as ledger:
        if ledger.task_of(record.id).environment.container:
            image = candidate.image or record.image
            raise UsageError(f"this candidate is the image {image}", "use `bakeoff shell`")
    tree = candidate.applied_to(store.tree(candidate.base))
    if not all(entry.type == "dir" or store.has(entry.sha256) for entry in tree.values()):
        raise UsageError("its starting tree was pruned", "--diff still shows what it changed")
    store.extract(tree, folder)
