"""Where transactions are kept. Every command looks there, so this module imports little."""

from pathlib import Path

UNFINISHED = ("pending", "rolling-back")
"""The names of the folders of a transaction that has not ended."""


def journal_folder(repository: Path) -> Path:
    """Return the folder for a working tree's transactions.

    It is on the same file system, so that files can be renamed, and no other working tree shares
    it.
    """
    results = repository / ".bakeoff"
    if results.is_symlink() or results.is_mount():
        return repository / ".bakeoff-apply"
    return results / "apply"


def has_leftovers(repository: Path) -> bool:
    """Return whether an apply or an undo is running here, or was interrupted."""
    folder = journal_folder(repository)
    return any((folder / name).exists() for name in (*UNFINISHED, "scratch"))
