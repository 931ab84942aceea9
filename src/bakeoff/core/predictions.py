"""Reads a predictions file in SWE-bench's format: one patch for each task."""

import hashlib
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from bakeoff.core.errors import UsageError
from bakeoff.core.json_records import read_records

_HINT = 'a prediction is a JSON object with "instance_id" and "model_patch"'


def hash_predictions(path: str) -> str:
    """Return the SHA-256 of a predictions file, which is part of its agent's identity."""
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UsageError(
            f"{path}: cannot read the predictions: {error.strerror}",
            "the path is relative to the settings file; on a cluster, every node needs the file",
        ) from None


@lru_cache(maxsize=32)
def read_predictions(path: str, sha256: str | None) -> Mapping[str, str]:
    """Return each task's patch, by its id. Raise `UsageError` unless the file has this hash."""
    if hash_predictions(path) != sha256:
        raise UsageError(
            f"{path} has changed since the run began", "restore it, or start a new run"
        )
    patches: dict[str, str] = {}
    for location, record in read_records(Path(path), "instance_id", _HINT):
        where = f"{path}, {location}"
        if record is None:
            raise UsageError(f"{where}: not a JSON object", _HINT)
        name, patch = record.get("instance_id"), record.get("model_patch", ...)
        if not isinstance(name, str | int) or not isinstance(patch, str | None):
            raise UsageError(f'{where}: no text for "instance_id" or "model_patch"', _HINT)
        if patches.setdefault(str(name).strip(), patch or "") != (patch or ""):
            raise UsageError(f"{where}: a second, different patch for {name}", "keep one of them")
    if not patches:
        raise UsageError(f"{path} holds no prediction", _HINT)
    return patches
