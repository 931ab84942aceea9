"""Writes a trial's checks, diff and transcript as a script, which a page loads on demand.

A page opened from disk is not allowed to read the files beside it, but it can load them as scripts.
The script's name does not end in .js, because a project's linters would then check it.
"""

import json
import os
from pathlib import Path
from typing import Any

from bakeoff.core.files import MB, write_atomic
from bakeoff.core.records import TrialRecord

DETAIL = "detail.jsonp"
_FIRST_RELEASE_DETAIL = "detail.js"
MAX_BYTES = 2 * MB
MAX_CHECKS = 1000
_CUT = "[The middle is left out here. The file in the trial's folder has it all.]"


def write_detail(root: Path, record: TrialRecord, elsewhere: Path | None = None) -> None:
    """Write detail.jsonp in a trial's folder, or in the folder `elsewhere`.

    This runs for every trial, so the events are copied as text and the browser parses them.
    """
    folder = root / record.dir
    detail = {
        **record.row(),
        "message": record.message,
        "hint": record.hint,
        "refused_hosts": record.refused_hosts,
        "verdict": _read_verdict(folder / "verifier.json"),
        "prompt": _read_shortened(folder / "task.md"),
        "diff": _read_shortened(folder / "diff.patch"),
        "events": _read_shortened(folder / "events.jsonl"),
    }
    target = elsewhere or folder
    write_atomic(target / DETAIL, f"bakeoffTrial({json.dumps(detail)});\n")
    (target / _FIRST_RELEASE_DETAIL).unlink(missing_ok=True)


def lacks_detail(root: Path, record: TrialRecord) -> bool:
    """Return whether a trial's detail.jsonp is missing or older than the trial's files."""
    folder = f"{root}/{record.dir}"
    changed = max(_modified_ns(f"{folder}/events.jsonl"), _modified_ns(f"{folder}/result.json"))
    return _modified_ns(f"{folder}/{DETAIL}") < changed


def _modified_ns(path: str) -> int:
    """Return a file's modification time, or -1 if it does not exist."""
    try:
        return os.stat(path).st_mtime_ns
    except FileNotFoundError:
        return -1


def _read_verdict(path: Path) -> dict[str, Any]:
    """Read verifier.json, with the failed checks first so that passed ones are cut off first."""
    try:
        verdict = json.loads(path.read_bytes())
        checks = sorted(verdict["checks"], key=lambda check: check["passed"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return {"checks": [], "passed": 0, "total": 0}
    passed = sum(check["passed"] for check in checks)
    return {**verdict, "checks": checks[:MAX_CHECKS], "passed": passed, "total": len(checks)}


def _read_shortened(path: Path) -> str:
    """Return a file's text. For a long file, return only the lines at its start and its end."""
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size <= MAX_BYTES:
                return file.read().decode(errors="replace")
            head = file.read(MAX_BYTES // 2).rpartition(b"\n")[0]
            file.seek(-MAX_BYTES // 2, os.SEEK_END)
            tail = file.read().partition(b"\n")[2]
    except FileNotFoundError:
        return ""
    return b"\n".join((head, _CUT.encode(), tail)).decode(errors="replace")
