"""`bakeoff apply`: write a race's winning patch, or another, to the user's repository."""

from bakeoff.core.agent_names import AgentNames
from bakeoff.core.details import RunRef
from bakeoff.core.errors import BakeoffError, UsageError, as_bakeoff_error, did_you_mean
from bakeoff.core.observer import Observer
from bakeoff.core.result import Artifact
from bakeoff.core.text import format_paths
from bakeoff.engine.options import Options
from bakeoff.engine.project import Project
from bakeoff.racing.applying.journal import Intent, Journal
from bakeoff.racing.applying.patch import apply_to_branch, apply_to_working_tree
from bakeoff.racing.applying.recovery import run_to_end, transaction_lock
from bakeoff.racing.applying.transaction import Ending
from bakeoff.racing.earlier_runs import EarlierRun, load_earlier_run
from bakeoff.racing.repository import open_repository
from bakeoff.racing.requests import ApplyRequest
from bakeoff.racing.submissions import read_submissions
from bakeoff.report.race_result import ApplyResult, Submission


async def apply(request: ApplyRequest, options: Options, observer: Observer) -> ApplyResult:
    async with open_repository(options, observer) as project:
        return await apply_patch(project, request)


async def apply_patch(project: Project, request: ApplyRequest) -> ApplyResult:
    observer, earlier = project.observer, load_earlier_run(project, RunRef("run", request.run))
    outputs = {output.name: output for output in await read_submissions(project, earlier.records)}
    names = AgentNames.of_race(earlier.records)
    choices = [names(name) for name, output in outputs.items() if not output.problem]
    pick = f"pick one with --agent: {', '.join(choices)}" if choices else "race again"
    details, name = earlier.details, _chosen(earlier, names, request.agent, pick)
    output = outputs[name]
    if output.problem or not output.candidate:
        hint = f"its unfinished work is in {output.path}" if output.text else pick
        raise BakeoffError(f"there is nothing to apply: {names(name)} {output.problem}", hint)
    for placing in details.candidates:
        if placing.agent == name and placing.problem:
            observer.warning(f"{names(name)} is not eligible: it {names.in_text(placing.problem)}")
    for caution in (details.cautions or ()) if name == details.winner else ():
        observer.warning(names.in_text(caution))
    if name == details.winner and details.evidence == "none":
        observer.notice(
            f"nothing shows that {names(name)}'s patch does what was asked, so review it"
        )
    if output.left_out:
        observer.notice(
            f"{names(name)} also wrote files that are not in its patch: "
            + format_paths(output.left_out)
        )

    async with transaction_lock(project.repository, observer) as (journal, _):
        ending = await run_to_end(
            lambda: _write(project, journal, request, earlier, output), observer
        )
        assert ending
        if ending.branch and ending.intent.head != journal.git.resolve("HEAD"):
            observer.notice(
                "the patch conflicts with later commits, so the branch starts at "
                f"{ending.intent.head[:12]}, where the race did"
            )
    if ending.altered:
        observer.warning(
            f"your hooks changed what was committed, in {format_paths(ending.altered)}; "
            "check `git show` and `git status`"
        )
    if ending.branch and details.uncommitted:
        observer.warning(
            "the race began with uncommitted work, which is not on the branch: "
            + format_paths(details.uncommitted)
        )
    return ApplyResult(
        "apply",
        id=earlier.run.id,
        root=project.root,
        records=[output.record],
        artifacts=[Artifact("diff", output.path)],
        applied=ending.patch,
        names=names,
    )


def _chosen(earlier: EarlierRun, names: AgentNames, agent: str | None, pick: str) -> str:
    details, run_id = earlier.details, earlier.run.id
    if agent is None:
        if details.winner:
            return details.winner
        if details.verified_by:
            raise BakeoffError(f"nobody won the run {run_id}: {details.reason}", pick).shown_by(
                names.in_text
            )
        hint = f"run `bakeoff verify --run {run_id}`, or {pick}"
        raise BakeoffError(f"the run {run_id} has no winner yet", hint)
    if found := names.find(agent):
        return found
    for name, record in earlier.records.items():
        if agent in (record.agent.key, record.id):
            return name
    hint = did_you_mean(agent, map(names, earlier.records))
    raise UsageError(f'the run {run_id} has no agent "{agent}"', hint)


def _write(
    project: Project,
    journal: Journal,
    request: ApplyRequest,
    earlier: EarlierRun,
    output: Submission,
) -> Ending:
    store, candidate, details = project.store, output.candidate, earlier.details
    assert candidate
    message = output.record.message.strip() or details.title or "Apply a patch"
    intent = Intent("apply", earlier.run.id, output.name, output.record.id, head=details.head or "")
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
