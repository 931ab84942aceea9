"""Write the page of a race or of an operator's run."""

import os
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bakeoff.core.agent_names import AgentNames
from bakeoff.core.details import RunDetails
from bakeoff.core.files import write_atomic
from bakeoff.core.outcomes import Status
from bakeoff.core.records import TEST_WRITING, RunRecord, TrialRecord
from bakeoff.report.page_patch import page_patch
from bakeoff.report.race import EVIDENCE_MEANINGS, candidates_table, status_of
from bakeoff.report.race_grid import Passes, Verdicts, check_rows, deciding_rows
from bakeoff.report.race_history import page_path, rounds_of, update_history
from bakeoff.report.race_result import RaceResult, Submission
from bakeoff.report.templating import render
from bakeoff.report.variant_use import tool_uses
from bakeoff.verify.ranking import CountedTest


@dataclass(frozen=True)
class PageFacts:
    """What the page shows besides the result."""

    races: Sequence[RunRecord] = ()
    """The repository's races, oldest first, which include this race's other rounds."""
    generated: Collection[str] = ()
    """The changed paths that git's attributes call generated."""
    originals: Mapping[str, str] = field(default_factory=dict)
    """The changed files' text in the starting tree, where it is known."""
    verdicts: Verdicts = field(default_factory=dict)
    tests: Sequence[CountedTest] = ()
    passes: Passes = field(default_factory=dict)
    aliases: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For each judge, the candidates' names by the aliases that it saw."""


@dataclass(frozen=True)
class _Card:
    """One candidate on the page."""

    submission: Submission
    name: str
    status: str
    problem: str
    folder: str
    """The trial's folder, relative to the page, which loads the transcript from it."""
    commands: dict[str, str]


def write_page(run: RunRecord, result: RaceResult, facts: PageFacts) -> None:
    """Write a run's report.html from its own result, or from that of its latest verification."""
    path, report, names = page_path(result.root, run.id), result.verification, result.names

    def folder_of(record: TrialRecord) -> str:
        return os.path.relpath(result.root / record.dir, path.parent)

    cards = [
        _Card(
            submission,
            names(submission.name),
            status_of(result, submission),
            names.in_text(result.problem_of(submission)),
            folder_of(submission.record),
            _commands(run.id, names(submission.name), submission),
        )
        for submission in result.ranked
    ]
    candidates = {card.submission.record.id for card in cards}
    others = [record for record in result.records if record.id not in candidates]
    other_names = AgentNames.of(others)
    tests, more_tests = deciding_rows(report, facts.tests, facts.passes) if report else ([], 0)
    page = render(
        "race.html",
        scripts=["race.js"],
        styles=["race.css"],
        run=run,
        details=RunDetails.of(run),
        result=result,
        names=names,
        candidates=candidates_table(result),
        cards=cards,
        evidence_meaning=EVIDENCE_MEANINGS[result.evidence],
        caveats=_caveats(cards),
        check_rows=check_rows(report, facts.verdicts) if report else [],
        test_rows=tests,
        more_tests=more_tests,
        aliases=facts.aliases,
        others=[
            (record, other_names(record.agent.key), _role(record), folder_of(record))
            for record in others
        ],
        data=[_script_data(card, facts) for card in cards],
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(path, page)
    update_history(result.root, rounds_of(facts.races, run.id))


def _commands(run_id: str, name: str, submission: Submission) -> dict[str, str]:
    """Return the commands that work on a candidate, by what they do."""
    record, chosen = submission.record, ["--run", run_id, "--agent", name]
    if submission.is_document or not record.candidate:
        return {}
    commands = {}
    if not submission.problem:
        commands["Apply"] = ["apply", *chosen]
    if record.status is Status.COMPLETED:
        commands["Revise"] = ["revise", *chosen]
    if submission.text:
        commands["Try"] = ["shell", record.id]
    return {label: shlex.join(["bakeoff", *words]) for label, words in commands.items()}


def _caveats(cards: Sequence[_Card]) -> list[str]:
    """Return the reasons why a variant's candidate may not show what the variant changes."""
    sentences = []
    for card in cards:
        record = card.submission.record
        sentences += [f"In {card.name}, {caveat}." for caveat in record.caveats]
        unused = (use.tool for use in tool_uses([record]) if use.trials and not use.used)
        sentences += [f"{card.name} did not use the {tool}." for tool in unused]
    return sentences


def _role(record: TrialRecord) -> str:
    return "test writer" if record.task == TEST_WRITING else "judge"


def _script_data(card: _Card, facts: PageFacts) -> dict[str, Any]:
    submission = card.submission
    patch = "" if submission.is_document else submission.text
    return {
        "name": card.name,
        "key": submission.name,
        "trial": submission.record.id,
        "status": card.status,
        "problem": card.problem,
        **page_patch(patch, facts.generated, facts.originals),
    }
