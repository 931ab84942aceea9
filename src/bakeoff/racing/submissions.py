"""Reads the patches or documents that a run's agents produced, and ends the run with them."""

import asyncio
from collections.abc import Mapping, Sequence

from bakeoff.core.agent_names import AgentNames, records_by_name
from bakeoff.core.details import RunDetails
from bakeoff.core.errors import BakeoffError
from bakeoff.core.files import write_atomic
from bakeoff.core.outcomes import ExitStatus, Status
from bakeoff.core.records import RunStatus, TrialRecord
from bakeoff.core.result import Artifact
from bakeoff.core.resuming import hint_of, restart_clause
from bakeoff.core.text import one_line
from bakeoff.engine.project import Project
from bakeoff.engine.run import Run, unfinished_error
from bakeoff.racing.documents import DOCUMENT_FILES, read_document
from bakeoff.racing.earlier_runs import split_writers
from bakeoff.racing.page import write_race_page
from bakeoff.report.race_history import page_path
from bakeoff.report.race_result import RaceResult, Submission
from bakeoff.storage.ledger import TrialFolder


async def read_submissions(
    project: Project, records: Mapping[str, TrialRecord]
) -> list[Submission]:
    """Return what each of these trials produced, under the name that it has in `records`."""
    return await asyncio.to_thread(
        lambda: [_read_submission(project, *item) for item in records.items()]
    )


async def read_race(
    project: Project, records: Sequence[TrialRecord], *, finished_only: bool = False
) -> tuple[list[Submission], list[Submission]]:
    """Return the submissions of a run's racers, and those of its test writers."""
    racers, writers = map(records_by_name, split_writers(records))
    writers = {f"{name} (tests)" if name in racers else name: writers[name] for name in writers}

    async def read(named: Mapping[str, TrialRecord]) -> list[Submission]:
        ready = {
            name: record
            for name, record in named.items()
            if record.status is Status.COMPLETED or not finished_only
        }
        return await read_submissions(project, ready)

    return await read(racers), await read(writers)


def _read_submission(project: Project, name: str, record: TrialRecord) -> Submission:
    """Read one trial's patch or document. A document is also saved in the trial's folder."""
    folder, problem = project.root / record.dir, ""
    if record.exit_status is not ExitStatus.SUBMITTED or not record.candidate:
        reason = one_line(record.verdict.message or record.message) or record.status
        problem = f"did not submit ({reason})"
    if record.task in DOCUMENT_FILES:
        path, text = folder / DOCUMENT_FILES[record.task], read_document(project.store, record)
        if text and not path.exists():
            write_atomic(path, text + "\n")
        problem = problem or ("" if text else "gave no answer")
        return Submission(name, record, path, text, problem, is_document=True)
    patch = TrialFolder(folder).patch(record, project.store).decode(errors="replace")
    candidate = project.store.candidate(record.candidate or "") if not problem else None
    problem = problem or ("" if patch else "changed nothing")
    return Submission(name, record, folder / "diff.patch", patch, problem, candidate)


async def finish_run(project: Project, run: Run, *, stopped_early: bool = False) -> RaceResult:
    """End a race or an operator's run, and write its page. It succeeds if any agent submitted.

    `stopped_early` says that the unfinished agents were stopped on purpose.
    """
    command, records = run.record.command, project.ledger.records(run.id)
    submissions, _ = await read_race(project, records)
    succeeded = any(submission.candidate or not submission.problem for submission in submissions)
    unfinished = [record for record in records if record.status is not Status.COMPLETED]
    resume_command = f"`bakeoff {command} --resume {run.id}`"
    resume = f"{resume_command} resumes the agents that did not finish{restart_clause(records)}"
    status: RunStatus = "succeeded"
    error = None
    if not succeeded:
        errored = [record for record in unfinished if record.status is not Status.INTERRUPTED]
        status, first = "errored" if errored else "failed", (errored or records)[0]
        hint = first.verdict.hint or hint_of(first) or f"`bakeoff show {first.id}` has the details"
        if unfinished and not errored:
            hint = resume
        elif unfinished and resume_command not in hint:
            hint = f"{hint}; then {resume}"
        detail = "\n".join(f"{submission.name} {submission.problem}" for submission in submissions)
        names = AgentNames.of_race(
            {submission.name: submission.record for submission in submissions}
        )
        error = BakeoffError("no agent succeeded", hint, detail).shown_by(names.in_text)
    elif not stopped_early and (unfinished_reason := unfinished_error(records)):
        project.observer.warning(f"{one_line(unfinished_reason.message, 400)}; {resume}")
    artifacts = [
        Artifact(submission.path.stem, submission.path)
        for submission in submissions
        if not submission.problem
    ]
    result = RaceResult(
        command,
        status,
        run.id,
        project.root,
        records,
        [Artifact("report", page_path(project.root, run.id)), *artifacts],
        error,
        submissions=submissions,
        made_from=RunDetails.of(run.record).made_from,
    )
    run.finish(result)
    await write_race_page(project, run.record, result)
    return result
