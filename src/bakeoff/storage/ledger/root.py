"""Creates a root, the folder that holds results, and detects results in an existing one."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from bakeoff.core.errors import UsageError

LEDGER = "ledger.db"
RESTORE_HINT = (
    f"restore {LEDGER} from a copy, with its -wal file if it had one, or move the folder aside "
    "to start again; each trial's folder still has its diff.patch and result.json"
)
_TRIAL_FOLDERS = ("runs/*/*", "*@*/*/run-*")
_TRIAL_FILES = ("events.jsonl", "result.json", "project.json")
_IGNORE_FILES = {
    ".gitignore": "*\n",
    # Prettier reads no nested ignore file. An empty range makes it leave every file as it is.
    ".prettierrc": '{ "rangeEnd": 0 }\n',
}


def make_root(root: Path) -> None:
    """Create a root. If it or its parent is named `.bakeoff`, make git and Prettier skip it."""
    try:
        root.mkdir(parents=True, exist_ok=True)
        for folder in (root, root.parent):
            for name, text in _IGNORE_FILES.items():
                if folder.name == ".bakeoff" and not (folder / name).exists():
                    (folder / name).write_text(text)
    except OSError as error:
        raise UsageError(
            f"{root}: cannot keep results here: {error.strerror}", "choose a folder you can write"
        ) from None


def has_ledger(root: Path) -> bool:
    """Return whether the root has a ledger. Raise `UsageError` if it has results but none."""
    if (root / LEDGER).exists():
        return True
    # Look for the ledger again, because another command may be creating the root right now.
    if has_results(root) and not (root / LEDGER).exists():
        raise UsageError(f"{root} holds results, but its {LEDGER} is missing", RESTORE_HINT)
    if (root / "benchmark.json").exists() and not (root / LEDGER).exists():
        raise UsageError(
            f"{root} has a benchmark.json and no {LEDGER}, so it holds Astra's results",
            "choose another --bench-root; nothing here was changed",
        )
    return (root / LEDGER).exists()


def has_results(root: Path) -> bool:
    """Return whether the root holds Bakeoff's results, judging by files other than the ledger."""
    if any((folder / "events.jsonl").exists() for folder in trial_folders(root)):
        return True
    try:
        exported = json.loads((root / "benchmark.json").read_bytes())
        return {"version", "runs", "trials"} <= set(exported)
    except (OSError, ValueError, TypeError):
        return (root / ".locks").is_dir() and (root / "benchmark.json").exists()


def trial_folders(root: Path) -> Iterator[Path]:
    """Yield the folders in a root that hold a trial's files."""
    for pattern in _TRIAL_FOLDERS:
        for folder in root.glob(pattern):
            if any(os.path.exists(folder / name) for name in _TRIAL_FILES):
                yield folder
