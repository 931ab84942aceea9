"""Writes a benchmark's report files from its ledger: during a run, after it, and for `report`."""

import asyncio
import errno
import json
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bakeoff.benchmark.backtest.stored import backtest_for_report
from bakeoff.benchmark.filters import Filters
from bakeoff.benchmark.roots import no_benchmark
from bakeoff.benchmark.selection import FilteredTrials, select
from bakeoff.core.codec import encode
from bakeoff.core.errors import BakeoffError
from bakeoff.core.files import write_atomic
from bakeoff.core.records import RunRecord
from bakeoff.core.result import Artifact, Result
from bakeoff.core.version import FORMAT_VERSION
from bakeoff.report import Summary, summarise, write_report
from bakeoff.report.formats import USUAL_PAUSE_SECONDS
from bakeoff.storage.ledger import Ledger
from bakeoff.storage.ledger.detail import lacks_detail, write_detail
from bakeoff.storage.ledger.lock import named_lock

_SHORTEST_PAUSE_SECONDS = 1.0
_PAUSE_PER_SECOND_OF_WORK = 30


@dataclass(frozen=True)
class ReportResult(Result):
    """The trials of one or more roots, with their statistics."""

    summary: Summary = field(kw_only=True)
    roots: Sequence[Path] = ()
    replaced: Sequence[str] = ()
    """Each `task@version` that is in `records`, but not in the statistics."""

    def _own_keys(self) -> dict[str, Any]:
        roots = [str(root.absolute()) for root in self.roots]
        return {**self.summary.to_json(), "roots": roots, "replaced": list(self.replaced)}


def export(root: Path, pause_seconds: float = USUAL_PAUSE_SECONDS) -> ReportResult:
    """Write the report files of a root, and return what they say. This blocks.

    Commands that share a root export one at a time, so newer results are never overwritten.
    `pause_seconds` tells an open page when to expect the next export, if a run is going.
    """
    with named_lock(root, "export"), Ledger(root, read_only=True) as ledger:
        records, runs = ledger.records(), ledger.runs()
        rows = [record.row() for record in records]
        content = {"version": FORMAT_VERSION, "runs": [encode(run) for run in runs], "trials": rows}
        write_atomic(root / "benchmark.json", json.dumps(content) + "\n")
        selection = select(records, Filters())
        backtest, warnings = backtest_for_report(root, selection.records)
        warnings = [*selection.notices, *warnings]
        summary = write_report(
            root, selection.records, runs, backtest, warnings, rows, pause_seconds
        )
        return _result(root, selection, summary)


def read_report(root: Path) -> ReportResult:
    """Return what `export` would, and write no report. This blocks."""
    with Ledger(root, read_only=True) as ledger:
        selection, runs = select(ledger.records(), Filters()), ledger.runs()
    backtest, warnings = backtest_for_report(root, selection.records)
    summary = summarise(selection.records, runs, backtest, [*selection.notices, *warnings])
    return _result(root, selection, summary)


def _result(root: Path, selection: FilteredTrials, summary: Summary) -> ReportResult:
    return ReportResult(
        "report",
        root=root,
        records=selection.matching,
        summary=summary,
        roots=[root],
        replaced=selection.replaced,
    )


def artifacts(root: Path) -> list[Artifact]:
    """Return the files that `export` writes."""
    names = {"report": "report.html", "metrics": "metrics.csv", "benchmark": "benchmark.json"}
    return [Artifact(kind, root / name) for kind, name in names.items()]


@asynccontextmanager
async def exporting_periodically(root: Path) -> AsyncIterator[None]:
    """Keep the report up to date during a `with` block, using a few percent of one core."""

    async def refresh() -> None:
        pause, took = _SHORTEST_PAUSE_SECONDS, 0.0
        while True:
            await asyncio.sleep(pause)
            # The page must state the next pause, so that is based on the previous export's time.
            pause = max(_SHORTEST_PAUSE_SECONDS, took * _PAUSE_PER_SECOND_OF_WORK)
            started = time.monotonic()
            with suppress(OSError, BakeoffError):  # the final export reports any error
                await asyncio.to_thread(export, root, pause)
            took = time.monotonic() - started

    task = asyncio.create_task(refresh())
    try:
        yield
    finally:
        task.cancel()


def report(root: Path, warn: Callable[[str], None] = lambda _: None) -> ReportResult:
    """Summarise a root's trials and, if it is writable, rewrite its report files. This blocks."""
    run, written = last_benchmark(root), artifacts(root)
    try:
        result = export(root)
        for record in result.records:
            if lacks_detail(root, record):
                write_detail(root, record)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        warn(f"cannot write the report's files in {root}: {error.strerror}; copy it to get them")
        result, written = read_report(root), []
    return replace(result, id=run.id, artifacts=written)


def last_benchmark(root: Path) -> RunRecord:
    """Return the root's newest benchmark run. Raise `UsageError` if it has none."""
    if Ledger.exists(root):
        with Ledger(root, read_only=True) as ledger:
            if runs := ledger.runs("bench"):
                return runs[-1]
    raise no_benchmark(root)
