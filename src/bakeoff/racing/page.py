"""Collect what a race's page needs from the ledger and the repository, and write the page."""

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
    races = project.ledger.runs("run")
    verdicts, tests = (evidence.verdicts, evidence.tests) if evidence else ({}, ())
    passes = evidence.passes if evidence else {}
    verifying = (each for each in project.ledger.runs("verify") if each.id == result.id)
    aliases = next((RunDetails.of(each).aliases for each in verifying), {})

    def write() -> None:
        generated = _generated_paths(project.repository, result)
        originals = _originals(project.store, result)
        facts = PageFacts(races, generated, originals, verdicts, tests, passes, aliases)
        write_page(run, result, facts)

    await asyncio.to_thread(write)


def _originals(store: Store, result: RaceResult) -> dict[str, str]:
    """Return the starting text of the changed files, unless it is large or was pruned."""
    candidates = [each.candidate for each in result.submissions if each.candidate]
    base = store.tree(candidates[0].base) if candidates else {}
    entries = {path: base.get(path) for candidate in candidates for path in candidate.paths}
    return {
        path: store.get(entry.sha256).decode(errors="replace")
        for path, entry in entries.items()
        if entry and entry.type == "file" and entry.size <= _MAX_ORIGINAL_BYTES
        if store.has(entry.sha256)
    }


def _generated_paths(repository: Path, result: RaceResult) -> set[str]:
    """Return the changed paths that the user's attributes, not an agent's, call generated."""
    patches = (each.text for each in result.submissions if not each.is_document)
    paths = sorted({path for patch in patches for path in changed_paths(patch)})
    generated = set()
    for start in range(0, len(paths), _PATHS_PER_QUERY):
        batch = paths[start : start + _PATHS_PER_QUERY]
        answer = ask_git(repository, "check-attr", "-z", "linguist-generated", "--", *batch)
        values = zip(batch, answer.split("\0")[2::3], strict=False)
        generated |= {path for path, value in values if value in ("set", "true")}
    return generated
