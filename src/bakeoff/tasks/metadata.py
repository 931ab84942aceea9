"""Reads a task's `[metadata]` as text labels, by which a report can group tasks."""

import tomllib
from collections.abc import Iterator, Mapping
from datetime import date, time
from pathlib import Path
from typing import TypeAlias

from bakeoff.config.schema import read_toml_text
from bakeoff.core.errors import BakeoffError
from bakeoff.core.task import Task
from bakeoff.storage import Store
from bakeoff.tasks.folder import HARBOR_FILE, PROJECT_FILES, task_format

Labels: TypeAlias = Mapping[str, tuple[str, ...]]
"""The values of each key: one for each item of a list. A nested key is written `outer.inner`."""
UNHASHED = "from bakeoff tasks check"
"""The comment that marks a line of project.toml as no part of a `json` verifier's hash."""


def folder_labels(folder: Path, task_id: str, version: str) -> Labels | None:
    """Return the labels in a folder, or None if it does not hold that version of the task."""
    try:
        name = task_format(folder)
        if name not in (*PROJECT_FILES, HARBOR_FILE):
            return {} if name else None
        file = tomllib.loads(read_toml_text(folder / name, "task file"))
    except (BakeoffError, OSError, ValueError):
        return None
    project = file["project"] if isinstance(file.get("project"), dict) else {}
    identity = str(project.get("id", task_id)), str(project.get("version", 1))
    return labels_of(file.get("metadata")) if identity == (task_id, version) else None


def stored_labels(task: Task, store: Store) -> Labels | None:
    """Return the labels in the project.toml among a `json` verifier's stored files, if any."""
    if not (task.verifier and task.verifier.format == "json" and task.verifier.files):
        return None
    try:
        tree = store.tree(task.verifier.files)
        entry = next(filter(None, map(tree.get, PROJECT_FILES)), None)
        file = entry and tomllib.loads(store.get(entry.sha256).decode())
    except (BakeoffError, OSError, ValueError):
        return None
    return None if file is None else labels_of(file.get("metadata"))


def labels_of(table: object) -> Labels:
    """Return the labels in a parsed `[metadata]` table."""
    labels: dict[str, tuple[str, ...]] = {}
    for outer, value in table.items() if isinstance(table, dict) else ():
        for key, label in _flatten(outer, value):
            labels[key] = tuple(dict.fromkeys((*labels.get(key, ()), label)))
    return labels


def _flatten(key: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, list):
        for item in value:
            yield from _flatten(key, item)
    elif text := _text(value):
        yield key, text
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from _flatten(f"{key}.{inner}", item)


def _text(value: object) -> str:
    """Return a TOML value as text. Equal values, such as 2 and 2.0, give the same text."""
    match value:
        case bool():
            return str(value).lower()
        case float() if value.is_integer():
            return str(int(value))
        case date() | time():
            return value.isoformat()
        case list():
            return f"[{', '.join(map(_text, value))}]"
        case dict():
            return ", ".join(f"{key} = {_text(item)}" for key, item in sorted(value.items()))
    return str(value).strip()
