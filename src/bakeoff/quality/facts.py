"""Describes a task's solution and commit for `[metadata]`. These functions block."""

import re
from collections import Counter
from pathlib import Path

from bakeoff.core.candidate import Candidate
from bakeoff.quality.findings import is_mined
from bakeoff.storage import Store, ask_git, diff
from bakeoff.tasks import LoadedTask
from bakeoff.workspaces.ecosystems.languages import language_of

_SIZES = (("small", 10), ("medium", 100))
"""The most changed lines of each size but `large`."""


def missing_facts(
    store: Store, loaded: LoadedTask, reference: Candidate | None
) -> dict[str, object]:
    """Return the facts that a task's metadata lacks. Keys that it has are not changed."""
    labels, repository = loaded.labels, loaded.task.environment.mount
    facts = patch_facts(store, reference) if reference else {}
    if is_mined(labels) and "commit" in labels and repository:
        facts |= commit_facts(Path(repository), labels["commit"][0])
    return {key: value for key, value in facts.items() if key not in labels}


def patch_facts(store: Store, reference: Candidate) -> dict[str, object]:
    """Return a solution's size, and the language and top folder of most of its changed lines.

    If it changes code, other files such as documentation and lock files are not counted.
    """
    code = [path for path in reference.paths if language_of(path)]
    lines = {path: _changed_lines(store, reference, path) for path in code or reference.paths}
    if not lines:
        return {}
    languages: Counter[str] = Counter()
    folders: Counter[str] = Counter()
    for path, number in sorted(lines.items()):
        language = language_of(path)
        languages[language.name if language else "other"] += number
        folders[path.partition("/")[0] if "/" in path else "."] += number
    total = sum(lines.values())
    return {
        "language": languages.most_common(1)[0][0],
        "folder": folders.most_common(1)[0][0],
        "patch_files": len(lines),
        "patch_lines": total,
        "patch_size": next((name for name, most in _SIZES if total <= most), "large"),
    }


def commit_facts(repository: Path, commit: str) -> dict[str, object]:
    """Return the day, month and year of a commit, or nothing if the repository lacks it."""
    if not (re.fullmatch("[0-9a-f]{7,64}", commit) and repository.is_dir()):
        return {}
    listed = ask_git(repository, "rev-list", "-1", "--format=%cs", commit, "--")
    return date_facts(listed.rpartition("\n")[2]) if listed else {}


def date_facts(day: str) -> dict[str, object]:
    """Return the keys for a day that is written as 2026-07-08."""
    return {"date": day, "month": day[:7], "year": day[:4]}


def _changed_lines(store: Store, reference: Candidate, path: str) -> int:
    """Count the lines that a solution adds to and removes from one file."""
    entry = reference.changed.get(path)
    part = Candidate(reference.base, {path: entry} if entry else {}, () if entry else (path,))
    hunks = diff(store, part).partition(b"\n@@")[2]
    return hunks.count(b"\n+") + hunks.count(b"\n-")
