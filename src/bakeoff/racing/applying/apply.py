"""`bakeoff apply`: write a race's winning patch, or another, to the user's repository."""

from bakeoff.core.agent_names import AgentNames
from bakeoff.core.details import RunDetails, RunRef
from bakeoff.core.errors import BakeoffError, UsageError, as_bakeoff_error, did_you_mean
from bakeoff.core.observer import Observer
from bakeoff.core.result import Artifact
from bakeoff.core.text import format_paths
from bakeoff.engine.options import Options
from bakeoff.engine.project import Project
from bakeoff.racing.applying.journal import Intent, Journal
from bakeoff.racing.applying.patch import apply_to_branch, apply_to_working_tree
from bakeoff.racing.applying.recovery import run_to_end, transaction_lock
from bakeoff.racing.applying.transaction import TransactionResult
from bakeoff.racing.earlier_runs import EarlierRun, load_earlier_run
from bakeoff.racing.repository import open_repository
from bakeoff.racing.requests import ApplyRequest
from bakeoff.racing.submissions import read_submissions
from bakeoff.report.race_result import ApplyResult, Submission


async def apply(request: ApplyRequest, options: Options, observer: Observer) -> ApplyResult:
    """Open the repository and apply one of a race's patches to it."""
    async with open_repository(options, observer) as project:
        return await apply_patch(project, request)


async def apply_patch(project: Project, request: ApplyRequest) -> ApplyResult:
    """Apply the chosen candidate's patch, even if the race raised doubts about it."""
    observer, earlier = project.observer, load_earlier_run(project, RunRef("run", request.run))
    submissions = {
        submission.name: submission
        for submission in await read_submissions(project, earlier.records)
    }
    names = AgentNames.of_race(earlier.records)
    choices = [names(name) for name, submission in submissions.items() if not submission.problem]
    pick_hint = f"pick one with --agent: {', '.join(choices)}" if choices else "race again"
    details, name = earlier.details, _chosen_name(earlier, names, request.agent, pick_hint)
    submission = submissions[name]
    if submission.problem or not submission.candidate:
        hint = f"its unfinished work is in {submission.path}" if submission.text else pick_hint
        raise BakeoffError(f"there is nothing to apply: {names(name)} {submission.problem}", hint)
    _warn_of_doubts(observer, details, names, submission)

    async with transaction_lock(project.repository, observer) as (journal, _):
        result = await run_to_end(
            lambda: _write(project, journal, request, earlier, submission), observer
        )
        assert result
        if result.branch and result.intent.head != journal.git.resolve("HEAD"):
            observer.notice(
                "the patch conflicts with later commits, so the branch starts at "
                f"{result.intent.head[:12]}, where the race did"
            )
    if result.altered:
        observer.warning(
            f"your hooks changed what was committed, in {format_paths(result.altered)}; "
            "check `git show` and `git status`"
        )
    if result.branch and details.uncommitted:
        observer.warning(
            "the race began with uncommitted work, which is not on the branch: "
            + format_paths(details.uncommitted)
        )
    return ApplyResult(
        "apply",
        id=earlier.run.id,
        root=project.root,
        records=[submission.record],
        artifacts=[Artifact("diff", submission.path)],
        applied=result.patch,
        names=names,
    )


def _chosen_name(earlier: EarlierRun, names: AgentNames, agent: str | None, pick_hint: str) -> str:
    """Return the name of the candidate that `agent` names, or else the winner's.

    `pick_hint` is the hint for a race that has no winner.
    """
    details, run_id = earlier.details, earlier.run.id
    if agent is None:
        if details.winner:
            return details.winner
        if details.verified_by:
            error = BakeoffError(f"nobody won the run {run_id}: {details.reason}", pick_hint)
            raise error.shown_by(names.in_text)
        hint = f"run `bakeoff verify --run {run_id}`, or {pick_hint}"
        raise BakeoffError(f"the run {run_id} has no winner yet", hint)
    if candidate_name := names.find(agent):
        return candidate_name
    for name, record in earlier.records.items():
        if agent in (record.agent.key, record.id):
            return name
    hint = did_you_mean(agent, map(names, earlier.records))
    raise UsageError(f'the run {run_id} has no agent "{agent}"', hint)


def _warn_of_doubts(
    observer: Observer, details: RunDetails, names: AgentNames, submission: Submission
) -> None:
    """Tell the user what the race found against a patch, and which files the patch leaves out."""
    name = submission.name
    for placing in details.candidates:
        if placing.agent == name and placing.problem:
            observer.warning(f"{names(name)} is not eligible: it {names.in_text(placing.problem)}")
    for caution in (details.cautions or ()) if name == details.winner else ():
        observer.warning(names.in_text(caution))
    if name == details.winner and details.evidence == "none":
        observer.notice(
            f"nothing shows that {names(name)}'s patch does what was asked, so review it"
        )
    if submission.left_out:
        observer.notice(
            f"{names(name)} also wrote files that are not in its patch: "
            + format_paths(submission.left_out)
        )


def _write(
    project: Project,
    journal: Journal,
    request: ApplyRequest,
    earlier: EarlierRun,
    submission: Submission,
) -> TransactionResult:
    """Apply a submission to the working tree or to a new branch. This blocks."""
    store, candidate, details = project.store, submission.candidate, earlier.details
    assert candidate
    message = submission.record.message.strip() or details.title or "Apply a patch"
    intent = Intent(
        "apply", earlier.run.id, submission.name, submission.record.id, head=details.head or ""
    )
    try:
        store.commit()
        if request.to_branch is not None:
            name = request.to_branch
            return apply_to_branch(journal, store, candidate, intent, name=name, message=message)
        merge, commit_message = request.ignore_base_mismatch, message if request.commit else None
        return apply_to_working_tree(
            journal, store, candidate, intent, merge=merge, message=commit_message
        )
    except OSError as failure:  # a transaction that has begun reports its own errors
        error = as_bakeoff_error(failure)
        raise BakeoffError(error.message, f"nothing was applied; {error.hint}") from None
