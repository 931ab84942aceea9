"""Records in the ledger, and on the race's page, which of a race's patches is applied."""

import sqlite3
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bakeoff.core.details import AppliedPatch
from bakeoff.core.errors import BakeoffError
from bakeoff.report.race_history import rounds_of, update_history
from bakeoff.storage.ledger import Ledger, find_run


def record_applied(repository: Path, run_id: str, applied: AppliedPatch | None) -> None:
    """Store what was applied with the race, or None after an undo.

    Errors are ignored, so that the transaction can end. `show` then only lacks its "Applied" line.
    """
    root = (repository / ".bakeoff").resolve()
    with suppress(BakeoffError, OSError, sqlite3.Error):
        if Ledger.exists(root):
            with Ledger(root) as ledger:
                run = find_run(ledger, run_id)
                value = applied and {**applied.to_json(), "time": time.time()}
                ledger.save_run(replace(run, details={**run.details, "applied": value}))
                update_history(root, rounds_of(ledger.runs("run"), run.id))
