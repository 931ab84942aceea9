"""Writes what an agent is told in a revision: the user's feedback, and its own failures."""

import asyncio
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from bakeoff.core.details import CheckFailure, Dispute, RunDetails
from bakeoff.core.task import Task
from bakeoff.core.text import code_block
from bakeoff.engine.check_runner import CheckRunner
from bakeoff.racing.earlier_runs import EarlierRun
from bakeoff.racing.evidence import collect_evidence
from bakeoff.racing.source_changes import SplitCandidate
from bakeoff.racing.submissions import read_race
from bakeoff.report.race_result import Submission
from bakeoff.verify.ranking import decide

_MAX_ITEMS = 20
_MAX_MESSAGE_CHARACTERS = 2000
_MAX_TEST_FILES = 5
_MAX_FILE_CHARACTERS = 8000
_OPENING = """\
## Revise your change

Your earlier work on this task is in the workspace. Improve it, or leave it as it is if it is \
right. Your closing summary should describe the whole change, and not only this revision."""
_DISPUTES = """\
### Tests that your change fails and another agent's passes

A test that another agent wrote may be wrong. If it contradicts the task, follow the task."""


@dataclass(frozen=True)
class _Findings:
    """What the checks and tests found against one candidate."""

    problem: str | None
    failures: Sequence[CheckFailure]
    lost: Sequence[Dispute]
    """The disputes that it lost, each with the message of its own failure."""


async def revision_prompts(
    runner: CheckRunner, earlier: EarlierRun, task: Task, names: Collection[str], feedback: str
) -> dict[str, str]:
    """Return the request to revise for each of these candidates, running the checks if needed."""
    project = runner.project
    racers, writers = await read_race(project, [*earlier.records.values(), *earlier.writers])
    findings = _stored_findings(earlier.details, names)
    if findings is None:
        project.observer.working("checking the candidates")
        findings = await _fresh_findings(runner, task, racers, writers)
    authors = {submission.name: submission for submission in (*racers, *writers)}

    def prompt(name: str) -> str:
        sources = _test_sources(runner, findings[name].lost[:_MAX_ITEMS], authors)
        return "\n\n".join(_paragraphs(findings[name], feedback, sources))

    return await asyncio.to_thread(lambda: {name: prompt(name) for name in names})


def _stored_findings(details: RunDetails, names: Collection[str]) -> dict[str, _Findings] | None:
    """Return what the race's verification found, or None if that is not enough.

    A dispute stores only its first loser's message, which may quote that candidate's source.
    """
    later_losers = {name for dispute in details.disputes for name in dispute.failed[1:]}
    if details.evidence is None or not later_losers.isdisjoint(names):
        return None
    return {
        placing.agent: _Findings(
            placing.problem,
            placing.failures,
            [dispute for dispute in details.disputes if placing.agent in dispute.failed],
        )
        for placing in details.candidates
    }


async def _fresh_findings(
    runner: CheckRunner, task: Task, racers: Sequence[Submission], writers: Sequence[Submission]
) -> dict[str, _Findings]:
    evidence = await collect_evidence(runner, task, racers, writers)
    disputes = decide(evidence.base, evidence.entrants, evidence.tests).disputes
    messages = {(test.name, test.author): test.failed for test in evidence.tests}
    return {
        entrant.name: _Findings(
            entrant.objection(evidence.counted_checks),
            evidence.failures_of(entrant),
            [
                replace(dispute, message=messages[dispute.test, dispute.author][entrant.name])
                for dispute in disputes
                if entrant.name in dispute.failed
            ],
        )
        for entrant in evidence.entrants
    }


def _test_sources(
    runner: CheckRunner, disputes: Iterable[Dispute], authors: Mapping[str, Submission]
) -> list[tuple[str, str]]:
    """Return the path and text of the files that hold the disputed tests. This blocks."""
    store, globs = runner.project.store, runner.settings.test_globs
    blobs: dict[tuple[str, str], None] = {}
    for dispute in disputes:
        author = authors.get(dispute.author or "")
        if not (author and author.candidate):
            continue
        tests = SplitCandidate.of(store, author.candidate, globs).tests
        files = {
            path: entry.sha256 for path, entry in tests.items() if entry and entry.type == "file"
        }
        named = [path for path in files if path in dispute.test]
        blobs |= dict.fromkeys((path, files[path]) for path in named or files)
    return [
        (path, store.get(digest).decode(errors="replace"))
        for path, digest in [*blobs][:_MAX_TEST_FILES]
    ]


def _paragraphs(
    findings: _Findings, feedback: str, sources: Sequence[tuple[str, str]]
) -> Iterator[str]:
    """Yield the paragraphs of one agent's request to revise."""
    yield _OPENING
    if feedback:
        yield f"### The user's feedback\n\n{feedback}"
    if findings.problem:
        yield f"Your candidate could not win: it {findings.problem}."
    if findings.failures:
        yield "### What fails in the checks"
        yield from _listed(
            [
                (
                    f"{failure.test} in {failure.check}" if failure.test else failure.check,
                    failure.message,
                )
                for failure in findings.failures
            ]
        )
    failing = {failure.test or failure.check for failure in findings.failures}
    if lost := [
        dispute for dispute in findings.lost if dispute.author or dispute.test not in failing
    ]:
        yield _DISPUTES
        yield from _listed([(dispute.test, dispute.message) for dispute in lost])
        for path, text in sources:
            yield f"Their file {path}:\n{_fenced(text, _MAX_FILE_CHARACTERS)}"
    if not (findings.problem or findings.failures or lost):
        yield "No check or test found a fault in it."


def _listed(failures: Sequence[tuple[str, str]]) -> Iterator[str]:
    """Yield a paragraph for each of the first failures, and one that counts the rest."""
    for name, message in failures[:_MAX_ITEMS]:
        yield f"{name}:\n{_fenced(message, _MAX_MESSAGE_CHARACTERS)}" if message.strip() else name
    if len(failures) > _MAX_ITEMS:
        yield f"And {len(failures) - _MAX_ITEMS} more."


def _fenced(text: str, limit: int) -> str:
    """Return text as a Markdown code block, without its middle if it is over the limit."""
    if len(text) > limit:
        text = f"{text[: limit // 2]}\n[... cut ...]\n{text[-limit // 2 :]}"
    return code_block(text.rstrip())
