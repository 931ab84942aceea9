"""Rebuilding a benchmark's report from its ledger."""

from dataclasses import dataclass, field
from pathlib import Path

from bakeoff.core.errors import UsageError
from bakeoff.core.records import RunRecord
from bakeoff.core.result import Result
from bakeoff.ledger import Ledger
from bakeoff.report import Summary, write_detail
from bakeoff.report.detail import lacks_detail
from bakeoff.workflows.export import DEFAULT_ROOT, artifacts, export


@dataclass(frozen=True)
class ReportResult(Result):
    summary: Summary = field(kw_only=True)


def report(root: Path = DEFAULT_ROOT) -> ReportResult:
    """Write every report file again, and summarise all the root's trials. This blocks."""
    run = _last_benchmark(root)
    summary = export(root)
    for record in summary.records:
        if lacks_detail(root, record):
            write_detail(root, record)
    return ReportResult(
        "report",
        id=run.id,
        root=root,
        records=summary.records,
        artifacts=artifacts(root),
        extra=summary.to_json(),
        summary=summary,
    )


def _last_benchmark(root: Path) -> RunRecord:
    if Ledger.exists(root):
        with Ledger(root) as ledger:
            if runs := ledger.runs("bench"):
                return runs[-1]
    near = (root / DEFAULT_ROOT, root / DEFAULT_ROOT.name, *root.parents)
    meant = next((path for path in near if (path / "metrics.csv").exists()), None)
    raise UsageError(
        f"{root} holds no benchmark",
        f"did you mean {meant}?"
        if meant
        else "name the folder that was its --bench-root, or run `bakeoff bench` first",
    )
