"""Small JSON files that only the user can read."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bakeoff.core.codec import check_format
from bakeoff.core.errors import UsageError
from bakeoff.core.files import MAX_SETTINGS_BYTES, read_text, write_atomic
from bakeoff.core.version import FORMAT_VERSION


def read_private(path: Path) -> dict[str, Any]:
    if not os.path.exists(path):  # nor is there one in a home that we may not enter
        return {}
    try:
        data = dict(json.loads(read_text(path, MAX_SETTINGS_BYTES, "file")))
    except (ValueError, TypeError):
        raise UsageError(f"{path} is not a JSON object", "mend the file, or delete it") from None
    check_format(data.pop("version", None), path)
    return data


def write_private(path: Path, data: Mapping[str, object]) -> None:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomic(path, json.dumps({"version": FORMAT_VERSION, **data}, indent=2) + "\n", 0o600)
    except OSError as error:
        raise UsageError(
            f"cannot write {path}: {error.strerror}", "set XDG_CONFIG_HOME to a writable folder"
        ) from None
