"""Remembers where a root's tasks came from, which the ledger does not. These functions block.

`backtest` needs that to read the tasks' `[checks]`, and to hide their folders from its sandboxes.
`report --by` needs it for their `[metadata]`.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from bakeoff.core.codec import decode, encode
from bakeoff.core.files import write_json
from bakeoff.storage.ledger.lock import named_lock
from bakeoff.tasks import LoadedTask
from bakeoff.tasks.metadata import Labels
from bakeoff.tasks.project import read_checks

_FILE = "task-folders.json"


@dataclass(frozen=True)
class TaskSource:
    """A task's folder, as `bench` last saw it."""

    folder: str
    version: str
    hidden: tuple[str, ...] = ()
    """The folders that hold its verifier and solution."""
    checks: Mapping[str, str] = field(default_factory=dict)
    labels: Labels | None = None


def remember_sources(root: Path, loaded: Sequence[LoadedTask]) -> None:
    """Record the folders of these tasks in the root, beside those of earlier runs."""
    sources = {
        f"{entry.task.id}@{entry.task.version}": TaskSource(
            str(entry.folder),
            entry.task.version,
            tuple(map(str, entry.hidden)),
            entry.task.checks,
            entry.labels,
        )
        for entry in loaded
        if entry.folder
    }
    with named_lock(root, "task-folders"):
        stored = remembered_sources(root)
        if (merged := stored | sources) != stored:
            write_json(root / _FILE, {task: encode(source) for task, source in merged.items()})


def current_sources(root: Path) -> dict[str, TaskSource]:
    """Return each task's source by `task@version`, with the checks that its folder has now.

    If the folder is gone or holds another version, the checks are those that `bench` last saw.
    """
    sources = remembered_sources(root)
    for task, source in sources.items():
        if (checks := read_checks(Path(source.folder), source.version)) is not None:
            sources[task] = replace(source, checks=checks)
    return sources


def remembered_sources(root: Path) -> dict[str, TaskSource]:
    """Return each task's source by `task@version`, as `bench` last saw it."""
    try:
        stored = dict(json.loads((root / _FILE).read_bytes()))
        return {task: decode(TaskSource, source) for task, source in stored.items()}
    except (FileNotFoundError, ValueError, TypeError):  # the next `bench` writes it again
        return {}
