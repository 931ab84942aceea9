"""The part of a race's page that later commands change: its rounds, and what was applied.

It is one JSON element, which is replaced in place. That needs no settings, patches or checks, so
`undo` and recovery can do it too.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from bakeoff.core.details import RunDetails
from bakeoff.core.files import write_atomic
from bakeoff.core.records import RunRecord

_ELEMENT = re.compile(rb'(<script type="application/json" id="history">)[^<]*')


def page_path(root: Path, run_id: str) -> Path:
    return root / "runs" / run_id / "report.html"


def rounds_of(races: Sequence[RunRecord], run_id: str) -> list[dict[str, Any]]:
    """Return a race and all that are linked to it by `revise`. `races` has the oldest first."""
    lineage: dict[str, list[str]] = {}
    for race in races:
        parent = (race.details.get("made_from") or {}).get("id", "")
        lineage[race.id] = [*lineage.get(parent, ()), race.id]
    first = lineage.get(run_id, [run_id])[0]
    return [_round(race, len(lineage[race.id])) for race in races if lineage[race.id][0] == first]


def update_history(root: Path, rounds: Sequence[dict[str, Any]]) -> None:
    """Write the rounds into each round's page. A page without the element is left alone."""
    text = json.dumps(rounds).replace("<", "\\u003c").encode()
    for race in rounds:
        with suppress(OSError):
            path = page_path(root, race["id"])
            page, replaced = _ELEMENT.subn(
                lambda match: match[1] + text, path.read_bytes(), count=1
            )
            if replaced:
                write_atomic(path, page)


def _round(race: RunRecord, number: int) -> dict[str, Any]:
    details = RunDetails.of(race)
    return {
        "id": race.id,
        "number": number,
        "feedback": details.feedback,
        "verified": bool(details.verified_by),
        "winner": details.winner,
        "evidence": details.evidence,
        "applied": details.applied and details.applied.to_json(),
    }
