"""Show the candidates of a race or an operator side by side, as a table."""

from collections.abc import Collection, Mapping

from bakeoff.core.details import Evidence, Placing
from bakeoff.core.text import count, duration, spending
from bakeoff.core.usage import Usage
from bakeoff.report.race_result import RaceResult, Submission
from bakeoff.report.table import ReportTable

EVIDENCE_MEANINGS: Mapping[Evidence, str] = {
    "tests": "it passes a test or check that fails on the starting tree",
    "judges": "the judges chose it, where tests did not decide",
    "disputed": "it fails a test that a rival passes, and no judge settled that",
    "none": "it breaks nothing, but nothing shows that it does what was asked",
}


def candidates_table(result: RaceResult) -> ReportTable:
    """Return a row for each candidate, best first. Columns without evidence are left out."""
    ranked = result.ranked
    columns = {"Agent": [result.names(submission.name) for submission in ranked]}
    columns["Result"] = [status_of(result, submission) for submission in ranked]
    if verification := result.verification:
        placings = [verification.placings[submission.name] for submission in ranked]
        if verification.base_checks:
            set_aside = verification.decision.set_aside
            columns["Checks"] = [_checks_cell(placing, set_aside) for placing in placings]
        if any(placing.points for placing in placings):
            columns["Judges"] = [_if_eligible(placing, placing.points) for placing in placings]
        if any(placing.cross_tests for placing in placings):
            columns["Cross-tests"] = [
                _if_eligible(placing, placing.cross_tests) for placing in placings
            ]
    if not ranked[0].is_document:
        sizes = [submission.size for submission in ranked]
        columns["Lines"] = [
            f"+{size.added} -{size.removed}" if size.files else "" for size in sizes
        ]
    columns["Cost"] = [spending(submission.record.usage) for submission in ranked]
    columns["Time"] = [duration(submission.record.seconds) for submission in ranked]
    total = sum((record.usage for record in result.records), Usage())
    note = f"Cost of {count(len(result.records), 'trial')}: {spending(total)}."
    if any(cell.endswith("*") for cell in columns.get("Checks", ())):
        note += " * Passes only with its own edits to the tests."
    return ReportTable(
        "Candidates", note, [*columns], [*zip(*columns.values(), strict=True)], (0, 1)
    )


def status_of(result: RaceResult, submission: Submission) -> str:
    """Return the word or two that the Result column shows for a submission."""
    if submission.problem:
        return submission.problem.partition(" (")[0]
    if not result.verification:
        return "submitted"
    if result.problem_of(submission):
        return "not eligible"
    return "winner" if submission.name == result.winner else "eligible"


def _checks_cell(placing: Placing, set_aside: Collection[str]) -> str:
    """Return "passed/total", with a star if the candidate fails the starting tree's tests."""
    results = [passed for name, passed in placing.checks.items() if name not in set_aside]
    star = "" if all(placing.with_base_tests.values()) else "*"
    old = " (as before)" if placing.rank and not all(results) else ""
    return f"{results.count(True)}/{len(results)}{old}{star}" if results else ""


def _if_eligible(placing: Placing, score: int) -> str:
    return str(score) if placing.rank else ""
