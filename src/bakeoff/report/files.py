"""The report's files in a benchmark's root."""

import csv
import io
import json
from collections.abc import Sequence
from pathlib import Path

from bakeoff.core.files import write_atomic
from bakeoff.core.records import ROW_FIELDS, Row, RunRecord, TrialRecord
from bakeoff.core.result import Artifact
from bakeoff.core.text import one_line
from bakeoff.core.version import FORMAT_VERSION
from bakeoff.report.page import page
from bakeoff.report.summary import Summary, summarise

_FILES = {"report": "report.html", "metrics": "metrics.csv", "benchmark": "benchmark.json"}


def artifacts(root: Path) -> list[Artifact]:
    return [Artifact(kind, root / name) for kind, name in _FILES.items()]


def write_report(root: Path, records: Sequence[TrialRecord], runs: Sequence[RunRecord]) -> Summary:
    summary = summarise(records, runs)
    rows = [record.row() for record in records]
    export = {"version": FORMAT_VERSION, "runs": [vars(run) for run in runs], "trials": rows}
    write_atomic(root / _FILES["metrics"], _metrics(rows))
    write_atomic(root / _FILES["benchmark"], json.dumps(export | summary.to_json()) + "\n")
    write_atomic(root / _FILES["report"], page(summary))
    return summary


def _metrics(rows: Sequence[Row]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(ROW_FIELDS)
    writer.writerows(map(_cell, row.values()) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    """One line of text, and never a spreadsheet's formula."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, str):
        return value
    text = value if value.isprintable() else one_line(value, len(value))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
