"""Groups a report's trials by one key of their tasks' `[metadata]`. These functions block."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from bakeoff.benchmark.roots import MergedRoots
from bakeoff.benchmark.task_folders import remembered_sources
from bakeoff.core.errors import UsageError, did_you_mean
from bakeoff.core.records import TrialRecord
from bakeoff.core.text import format_paths
from bakeoff.report.groups import Groups
from bakeoff.report.standings import standings, task_of
from bakeoff.storage import Store
from bakeoff.storage.ledger import Ledger
from bakeoff.tasks.metadata import Labels, folder_labels, stored_labels

MISSING = "(none)"
UNKNOWN = "(unknown)"


def group_by(
    key: str, merged: MergedRoots, records: Sequence[TrialRecord]
) -> tuple[Groups, list[str]]:
    """Return the groups, and a warning if the metadata of some tasks is not known."""
    labels = _labels_by_task(merged, records)
    unknown = sorted(set(map(task_of, records)) - labels.keys())
    keys = {name for of_task in labels.values() for name in of_task}
    if key not in keys and not unknown:
        hint = did_you_mean(key, keys) or "add that table to the tasks' files"
        raise UsageError(f'no task has "{key}" in its [metadata]', hint)
    grouped = defaultdict(list)
    for record in records:
        own = labels.get(task_of(record))
        for value in [UNKNOWN] if own is None else own.get(key, [MISSING]):
            grouped[value].append(record)
    groups = Groups(
        key, {value: standings(grouped[value]) for value in sorted(grouped, key=_order)}
    )
    warning = (
        f"The root has no [metadata] of {format_paths(unknown)}. To record it, run "
        "`bakeoff bench` on those tasks again; finished trials cost nothing."
    )
    return groups, [warning] * bool(unknown)


def _labels_by_task(merged: MergedRoots, records: Sequence[TrialRecord]) -> dict[str, Labels]:
    """Return the labels of each `task@version` for which they are known.

    They come from the task's folder, so that a key can be added after the run. If the folder no
    longer holds the task, they are the labels that `bench` last saw.
    """
    wanted = {task_of(record): record for record in records}
    by_task: dict[str, Labels] = {}
    for root in reversed(merged.roots):
        for task, source in remembered_sources(root.path).items():
            if task in wanted and task not in by_task:
                now = folder_labels(Path(source.folder), wanted[task].task, source.version)
                if (labels := source.labels if now is None else now) is not None:
                    by_task[task] = labels
    for root in merged.roots:  # the first release kept no folders
        missing = [
            r for t, r in wanted.items() if t not in by_task and merged.root_of[r.id] is root
        ]
        if missing:
            with Ledger(root.path, snapshot=True) as ledger:
                store = Store(root.path / "store")
                for record in missing:
                    if (labels := stored_labels(ledger.task_of(record.id), store)) is not None:
                        by_task[task_of(record)] = labels
    return by_task


def _order(value: str) -> tuple[bool, float, str]:
    """Sort numbers by size, then text, and then the tasks without a value."""
    try:
        number = float(value)
    except ValueError:
        number = math.inf
    return value in (MISSING, UNKNOWN), math.inf if math.isnan(number) else number, value.casefold()
