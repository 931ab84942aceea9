"""Undoes a candidate's changes to tests and test settings before it is verified. This blocks."""

import io
import json
from collections.abc import Callable, Mapping
from dataclasses import replace

from bakeoff.core.candidate import Candidate, Entry
from bakeoff.core.files import MAX_SETTINGS_BYTES
from bakeoff.core.task import Verifier
from bakeoff.core.text import format_paths
from bakeoff.storage import Store, matches, overlay_trees
from bakeoff.workspaces.ecosystems import ecosystems


def restore_tests(store: Store, candidate: Candidate, verifier: Verifier) -> Candidate:
    """Return the candidate without its changes to protected files and to runner hooks."""
    base = store.tree(candidate.base)
    forced: dict[str, Entry | None] = {}
    for path in candidate.paths:
        old, new = base.get(path), candidate.changed.get(path)
        if old and old.type != "dir" and matches(path, verifier.protect or ()):
            forced[path] = old
        elif not verifier.undo_hooks:
            continue
        elif matches(path, ecosystems().runner_hooks) or (
            not old and matches(path, ecosystems().runner_shadows)
        ):
            forced[path] = old
        elif restore := ecosystems().runner_settings.get(path.rpartition("/")[2]):
            forced[path] = _restore_settings(store, restore, old, new)
    return overwrite(store, candidate, forced)


def overwrite(store: Store, candidate: Candidate, files: Mapping[str, Entry | None]) -> Candidate:
    """Return the candidate with `files` written over it. An entry of None deletes its path."""
    if not files:
        return candidate
    base = store.tree(candidate.base)
    kept = {path: entry for path, entry in candidate.applied_to(base).items() if path not in files}
    tree = overlay_trees(kept, {path: entry for path, entry in files.items() if entry})
    return replace(Candidate.between(candidate.base, base, tree), image=candidate.image)


def describe_undone(store: Store, candidate: Candidate, copy: Candidate) -> str:
    """Return a phrase that names the candidate's changes which `copy` lacks, or "" if none."""
    if copy == candidate:
        return ""
    base = store.tree(candidate.base)
    made, kept = candidate.applied_to(base), copy.applied_to(base)
    paths = sorted(path for path in candidate.paths if made.get(path) != kept.get(path))
    groups = {
        "put back": [path for path in paths if path in kept],
        "removed": [path for path in paths if path not in kept],
    }
    return "; ".join(
        f"{action} before the run: {format_paths(names)}"
        for action, names in groups.items()
        if names
    )


def _restore_settings(
    store: Store, restore: Callable[[str, str], str], old: Entry | None, new: Entry | None
) -> Entry | None:
    """Return a settings file with the original test settings and the candidate's other edits.

    If either version cannot be parsed, return the original file.
    """
    try:
        before, after = _text(store, old), _text(store, new)
        text = restore(before, after)
        data = text.encode(errors="surrogateescape")
    except (ValueError, TypeError, AttributeError, RecursionError):
        return old
    return new if text == after else store.put_entry(data)


def _text(store: Store, entry: Entry | None) -> str:
    """Return a settings file's text, or "" for None. Raise `ValueError` if it is too large."""
    if entry and (entry.type != "file" or entry.size > MAX_SETTINGS_BYTES):
        raise ValueError("not a settings file")
    # Some of these files are source code, whose other edits must be kept in any encoding.
    data = store.get(entry.sha256) if entry else b""
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), "surrogateescape").read()
