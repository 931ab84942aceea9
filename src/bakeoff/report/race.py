"""A race's or an operator's candidates side by side: as a table, and as a page."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from bakeoff.core.files import write_atomic
from bakeoff.core.records import RunRecord
from bakeoff.core.result import Result
from bakeoff.core.text import count, dollars, duration
from bakeoff.core.usage import Usage
from bakeoff.core.verdict import Verdict
from bakeoff.report.tables import Table
from bakeoff.report.templating import render

MOST_LINES = 1500
_MOST_CHARACTERS = 500_000


def page_path(root: Path, run_id: str) -> Path:
    return root / "runs" / run_id / "report.html"


def patch_lines(patch: str) -> Iterator[tuple[str, str]]:
    """The lines that a reader needs, each with its kind: file, hunk, add, del or none."""
    part = "head"
    for line in patch.removesuffix("\n").split("\n") if patch else ():
        if line.startswith("diff --git "):
            part, both = "head", line.removeprefix("diff --git ")
            yield "file", both[: len(both) // 2].replace("a/", "", 1)
        elif part == "head" and line == "GIT binary patch":
            part = "binary"
            yield "hunk", "binary"
        elif part != "binary" and line.startswith("@@"):
            part = "body"
            yield "hunk", line
        elif part == "body":
            yield {"+": "add", "-": "del"}.get(line[:1], ""), line
        elif part == "head" and not line.startswith(("index ", "--- ", "+++ ")):
            yield "hunk", line


def patch_size(patch: str) -> dict[str, int]:
    kinds = Counter(kind for kind, _ in patch_lines(patch))
    return {"files": kinds["file"], "added": kinds["add"], "removed": kinds["del"]}


def ranked(result: Result) -> list[Mapping[str, Any]]:
    """The best first, and those with nothing to show last."""
    candidates = result.extra["candidates"]
    return sorted(candidates, key=lambda it: (it.get("rank") or len(candidates) + 1, _is_blank(it)))


def standings(result: Result) -> Table:
    """Only the columns that there is evidence for."""
    records = {record.id: record for record in result.records}
    candidates, aside = ranked(result), result.extra.get("set_aside", ())
    columns = {"Agent": [it["agent"] for it in candidates]}
    columns["Result"] = [_result(it, result.extra.get("winner")) for it in candidates]
    if result.extra.get("base_checks"):
        columns["Checks"] = [_checks(it, aside) for it in candidates]
    for heading, key in (("Judges", "points"), ("Cross-tests", "cross_tests")):
        if any(it.get(key) for it in candidates):
            columns[heading] = [str(it[key]) if it["rank"] else "" for it in candidates]
    if "files" in candidates[0]:
        columns["Lines"] = [
            f"+{it['added']} -{it['removed']}" if it["files"] else "" for it in candidates
        ]
    columns["Cost"] = [dollars(records[it["trial"]].usage.cost_usd) for it in candidates]
    columns["Time"] = [duration(records[it["trial"]].seconds) for it in candidates]
    total = sum((record.usage for record in result.records), Usage()).cost_usd
    note = f"Cost of {count(len(records), 'trial')}: {dollars(total)}."
    if any(cell.endswith("*") for cell in columns.get("Checks", ())):
        note += " * Passes only with its own edits to the tests."
    return Table("Candidates", note, [*columns], [*zip(*columns.values(), strict=True)], (0, 1))


def write_page(
    run: RunRecord, result: Result, checks: Mapping[str, Mapping[str, Verdict]] | None = None
) -> None:
    """`result` is the run's own, or else its latest verification's."""
    records = {record.id: record for record in result.records}
    cards = [
        {
            **it,
            "result": _result(it, result.extra.get("winner")),
            "folder": Path(records[it["trial"]].dir).name,
            "verdicts": (checks or {}).get(it["agent"], {}),
            "lines": _shown(it["path"]) if "files" in it else [],
        }
        for it in ranked(result)
    ]
    path = page_path(result.root, run.id)
    path.parent.mkdir(parents=True, exist_ok=True)
    page = render(
        "race.html", run=run, found=result.extra, standings=standings(result), cards=cards
    )
    write_atomic(path, page)


def _shown(path: str) -> list[tuple[str, str]]:
    try:
        with open(path, encoding="utf-8", errors="replace", newline="") as file:
            patch, more = file.read(_MOST_CHARACTERS), file.read(1)
    except FileNotFoundError:
        return []
    lines = [(kind, line.removesuffix("\r")) for kind, line in patch_lines(patch)]
    cut = [("hunk", "The rest is in diff.patch.")] if more or len(lines) > MOST_LINES else []
    return lines[:MOST_LINES] + cut


def _is_blank(candidate: Mapping[str, Any]) -> bool:
    return (candidate["problem"] or "").startswith(("did not submit", "changed nothing", "gave no"))


def _result(candidate: Mapping[str, Any], winner: str | None) -> str:
    if problem := candidate["problem"]:
        return str(problem).partition(" (")[0] if _is_blank(candidate) else "not eligible"
    if "rank" not in candidate:
        return "submitted"
    return "winner" if candidate["agent"] == winner else "eligible"


def _checks(candidate: Mapping[str, Any], aside: tuple[str, ...]) -> str:
    results = [passed for name, passed in candidate["checks"].items() if name not in aside]
    star = "" if all(candidate["with_base_tests"].values()) else "*"
    return f"{results.count(True)}/{len(results)}{star}" if results else ""
