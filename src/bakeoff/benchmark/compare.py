"""`compare`: says whether agents do better or worse in one root of results than in another."""

from dataclasses import dataclass, field, replace
from typing import Any

from bakeoff.benchmark.gates import regression_error
from bakeoff.benchmark.requests import CompareRequest
from bakeoff.benchmark.roots import Root, read_root
from bakeoff.benchmark.selection import replaced_versions, select
from bakeoff.core.errors import UsageError
from bakeoff.core.records import TrialRecord
from bakeoff.core.result import Result
from bakeoff.report.comparison import Comparison, compare_roots
from bakeoff.report.standings import task_of
from bakeoff.report.summary import SCRIPTED


@dataclass(frozen=True)
class CompareResult(Result):
    """The comparison of two roots. `root` is the new one."""

    comparison: Comparison = field(kw_only=True)
    scripted: bool = False

    @property
    def notices(self) -> list[str]:
        return [SCRIPTED] * self.scripted + self.comparison.warnings

    def _own_keys(self) -> dict[str, Any]:
        return {**self.comparison.to_json(), "scripted": self.scripted}


def compare(request: CompareRequest) -> CompareResult:
    """Compare two roots, and write to neither. Raise `UsageError` if nothing pairs. This blocks."""
    from bakeoff.core.details import RunDetails  # it loads pydantic, which is slow to import

    base, new = read_root(request.base), read_root(request.new)
    # A filter needs to match in only one root, but each root has its own newest task versions.
    selection = select([*base.records, *new.records], replace(request, all_versions=True))
    matching = {record.key for record in selection.matching}

    def counted(root: Root) -> list[TrialRecord]:
        old = set() if request.all_versions else replaced_versions(root.records)
        return [r for r in root.records if r.key in matching and task_of(r) not in old]

    comparison = compare_roots(counted(base), counted(new))
    if request.flags:
        filtered = f"Compared with {request.flags}."
        comparison = replace(comparison, omissions=[filtered, *comparison.omissions])
    if not comparison.changes:
        raise UsageError(
            f"nothing to compare: no agent was scored on the same task in {request.base} and "
            f"{request.new}",
            "run the same tasks into both roots, with agents of the same name and reasoning level",
            "\n".join(comparison.warnings),
        ).shown_by(comparison.names.in_text)
    error = regression_error(comparison) if request.fail_on_regression else None
    return CompareResult(
        "compare",
        "failed" if error else "succeeded",
        root=request.new,
        error=error,
        comparison=comparison,
        scripted=any(RunDetails.of(run).scripted for run in (*base.runs, *new.runs)),
    )
