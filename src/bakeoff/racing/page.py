"""Collects what a race's page needs from the ledger and the repository, and writes the page."""

import asyncio
from pathlib import Path

from bakeoff.core.details import RunDetails
from bakeoff.core.records import RunRecord
from bakeoff.engine.project import Project
from bakeoff.racing.evidence import RaceEvidence
from bakeoff.report.page_patch import changed_paths
from bakeoff.report.race_page import PageFacts, write_page
from bakeoff.report.race_result import RaceResult
from bakeoff.storage import Store, ask_git

_PATHS_PER_QUERY = 200
_MAX_ORIGINAL_BYTES = 60_000


async def write_race_page(
    project: Project, run: RunRecord, result: RaceResult, evidence: RaceEvidence | None = None
) -> None:
    """Write the page of `run`. After a verification, `result` and `evidence` come from that."""
    races = project.ledger.runs("run")
    verdicts, tests = (evidence.verdicts, evidence.tests) if evidence else ({}, ())
    passes = evidence.passes if evidence else {}
    verifying = (other for other in project.ledger.runs("verify") if other.id == result.id)
    aliases = next((RunDetails.of(other).aliases for other in verifying), {})

    def write() -> None:
        generated = _generated_paths(project.repository, result)
        originals = _originals(project.store, result)
        facts = PageFacts(races, generated, originals, verdicts, tests, passes, aliases)
        write_page(run, result, facts)

    await asyncio.to_thread(write)


def _originals(store: Store, result: RaceResult) -> dict[str, str]:
    """Return the starting text of the changed files, unless it is large or was pruned."""
    candidates = [submission.candidate for submission in result.submissions if submission.candidate]
    base = store.tree(candidates[0].base) if candidates else {}
    entries = {path: base.get(path) for candidate in candidates for path in candidate.paths}
    return {
        path: store.get(entry.sha256).decode(errors="replace")
        for path, entry in entries.items()
        if entry and entry.type == "file" and entry.size <= _MAX_ORIGINAL_BYTES
        if store.has(entry.sha256)
    }


def _generated_paths(repository: Path, result: RaceResult) -> set[str]:
    """Return the changed paths that the user's `.gitattributes` mark as `linguist-generated`."""
    patches = (submission.text for submission in result.submissions if not submission.is_document)
    paths = sorted({path for patch in patches for path in changed_paths(patch)})
    generated = set()
    for start in range(0, len(paths), _PATHS_PER_QUERY):
        batch = paths[start : start + _PATHS_PER_QUERY]
        answer = ask_git(repository, "check-attr", "-z", "linguist-generated", "--", *batch)
        values = zip(batch, answer.split("\0")[2::3], strict=False)
        generated |= {path for path, value in values if value in ("set", "true")}
    return generated
