"""The report's files in a benchmark's root."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from bakeoff.core.files import write_atomic
from bakeoff.core.records import ROW_FIELDS, RunRecord, TrialRecord
from bakeoff.core.text import one_line
from bakeoff.report.page import page
from bakeoff.report.summary import Summary, summarise


def write_report(root: Path, records: Sequence[TrialRecord], runs: Sequence[RunRecord]) -> Summary:
    summary = summarise(records, runs)
    write_atomic(root / "metrics.csv", _metrics(records))
    write_atomic(root / "report.html", page(summary))
    return summary


def _metrics(records: Sequence[TrialRecord]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(ROW_FIELDS)
    writer.writerows(map(_cell, record.row().values()) for record in records)
    return text.getvalue()


def _cell(value: object) -> object:
    """One line of text, and never a spreadsheet's formula."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, str):
        return value
    text = value if value.isprintable() else one_line(value, len(value))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
