"""`bakeoff auto`: draft a spec if needed, race, verify, revise and apply, on one budget."""

import asyncio
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bakeoff.core.agent import AgentSpec
from bakeoff.core.checks import without_static_checks
from bakeoff.core.details import RunRef
from bakeoff.core.errors import BakeoffError, InfrastructureError, UsageError
from bakeoff.core.observer import Observer
from bakeoff.core.records import RunStatus
from bakeoff.engine.check_runner import CheckRunner
from bakeoff.engine.options import Options
from bakeoff.engine.project import Project
from bakeoff.engine.runtime import open_runtime
from bakeoff.engine.working_tree import starting_task
from bakeoff.racing.applying.apply import apply_patch
from bakeoff.racing.applying.branch import check_new_branch
from bakeoff.racing.applying.commit import check_ready
from bakeoff.racing.base_checks import announce_base
from bakeoff.racing.earlier_runs import EarlierRun, load_earlier_run
from bakeoff.racing.judges import rubric_for
from bakeoff.racing.operators import draft
from bakeoff.racing.race import race, read_instruction
from bakeoff.racing.repository import agents_for, named_agents, open_repository
from bakeoff.racing.requests import ApplyRequest, AutoRequest
from bakeoff.racing.revision import revisable, revise_race
from bakeoff.racing.verification import pick_winner
from bakeoff.report.race_result import AutoResult, RaceResult

_ORIGINAL_REQUEST = """

## The request in the user's own words

The spec above was drafted from this. Where the two disagree, this holds.

{}"""


async def auto(request: AutoRequest, options: Options, observer: Observer) -> AutoResult:
    """Run the stages in order. The result has the last race's id, and every stage's trials."""
    text = read_instruction(request, options)
    request = replace(request, apply=request.apply or request.to_branch is not None)
    if request.commit and not request.apply:
        raise UsageError("--commit needs --apply", "give both")
    if request.rounds < 1:
        raise UsageError(f"--rounds cannot be {request.rounds}", "give 1 or more")
    async with open_repository(options, observer, first_use=True) as project:
        judges = named_agents(project, "verify", request.verify_agents)
        drafters = _choose_drafters(project, judges) if request.description else []
        racers = [] if options.resume else agents_for(project, "run")
        writers = named_agents(project, "tests", request.test_writers)
        agents = [*drafters, *racers, *writers, *judges]
        async with open_runtime(project, agents=agents) as runtime, CheckRunner(runtime) as runner:
            await _check_later_stages(runner, request, judges, drafters)
            return await _run_stages(runner, request, text, drafters, racers, judges)


async def _run_stages(
    runner: CheckRunner,
    request: AutoRequest,
    text: str,
    drafters: Sequence[AgentSpec],
    racers: Sequence[AgentSpec],
    judges: Sequence[AgentSpec],
) -> AutoResult:
    """Run each stage until one fails. After the first stage, an error is returned in the result."""
    project = runner.project
    stages: list[RaceResult] = []
    try:
        if drafters:
            if not (spec := await _draft_spec(runner, text, drafters, judges, stages)):
                return _combine(stages)
            request = replace(request, spec=spec, description=None)
            text = read_instruction(request, project.options).rstrip() + _ORIGINAL_REQUEST.format(
                text
            )
        stages.append(raced := await race(runner, request, text, racers, will_verify=True))
        for number in range(1, request.rounds + 1):
            earlier = load_earlier_run(project, RunRef("run", raced.id or ""))
            if not raced.error:
                stages.append(await pick_winner(runner, earlier, judges))
            if number == request.rounds or not (names := _to_revise(project, earlier, stages[-1])):
                break
            reason = "the winner is disputed" if stages[-1].winner else "nobody won"
            project.observer.notice(f"{reason}, so round {number + 1} of {request.rounds} begins")
            stages.append(raced := await revise_race(runner, earlier, names, will_verify=True))
        result = _combine(stages)
        return await _apply_winner(project, request, result) if request.apply else result
    except BakeoffError as error:
        if not stages:
            raise
        # A plain `BakeoffError`, because a usage error's exit status means that nothing was spent.
        failure = BakeoffError(*error.args)
        status: RunStatus = "errored" if isinstance(error, InfrastructureError) else "failed"
        return replace(_combine(stages), status=status, error=failure)


def _to_revise(project: Project, earlier: EarlierRun, outcome: RaceResult) -> list[str]:
    """Return the candidates to revise, or [] if another round is not needed or cannot help."""
    if outcome.winner and outcome.evidence != "disputed":
        return []
    decision = outcome.verification.decision if outcome.verification else None
    if decision and decision.ground == "no_evidence" and not decision.set_aside:
        return []  # there is no check to fail, so nobody could win the next round either
    if project.meter.is_over_budget:
        project.observer.notice("the budget is spent, so there is no further round")
        return []
    return revisable(earlier)


def _choose_drafters(project: Project, judges: Sequence[AgentSpec]) -> list[AgentSpec]:
    """Return the agents that draft a spec. Without a judge to choose a draft, one is enough."""
    drafters = named_agents(project, "spec")
    if not drafters:
        project.observer.notice("the profile has no agent for spec, so the description is the spec")
    elif len(drafters) > 1 and not judges:
        project.observer.notice(
            f"no judge could pick a spec, so only {drafters[0].name} drafts one"
        )
        return drafters[:1]
    return drafters


async def _check_later_stages(
    runner: CheckRunner,
    request: AutoRequest,
    judges: Sequence[AgentSpec],
    drafters: Sequence[AgentSpec],
) -> None:
    """Check what the later stages need, so that a mistake is found before money is spent."""
    project = runner.project
    if judges:
        rubric_for(project.settings, "run")
    elif not project.settings.checks:
        project.observer.warning("there is neither a check nor a judge, so nobody can win")
    elif not without_static_checks(project.settings.checks):
        project.observer.warning(
            "no check runs tests and there is no judge, so a wrong patch may win"
        )
    if request.to_branch is not None:
        await asyncio.to_thread(check_new_branch, project.repository, request.to_branch)
    elif request.commit:
        await asyncio.to_thread(check_ready, project.repository)
    if drafters:
        rubric_for(project.settings, "spec")
        await announce_base(runner, await asyncio.to_thread(starting_task, project))


async def _draft_spec(
    runner: CheckRunner,
    description: str,
    drafters: Sequence[AgentSpec],
    judges: Sequence[AgentSpec],
    stages: list[RaceResult],
) -> Path | None:
    """Have specs drafted, and judged if there are several. Add each run's result to `stages`.

    Return the path of the chosen spec, or None if there is none.
    """
    stages.append(drafted := await draft(runner.runtime, description, None, drafters))
    paths = {spec.name: spec.path for spec in drafted.submissions if spec.document}
    if len(paths) < 2:
        return next(iter(paths.values()), None)
    earlier = load_earlier_run(runner.project, RunRef("spec", drafted.id or ""))
    stages.append(picked := await pick_winner(runner, earlier, judges))
    return paths[picked.winner] if picked.winner else None


def _combine(stages: Sequence[RaceResult]) -> AutoResult:
    """Merge the results of the stages so far. The last stage gives the status and the winner."""
    last = stages[-1]
    records = {record.id: record for stage in stages for record in stage.records}
    artifacts = dict.fromkeys(artifact for stage in stages[::-1] for artifact in stage.artifacts)
    return AutoResult(
        "auto",
        last.status,
        next((stage for stage in stages[::-1] if stage.command == "run"), stages[0]).id,
        last.root,
        sorted(records.values(), key=lambda record: record.task != "run"),
        [*artifacts],
        last.error,
        submissions=last.submissions,
        made_from=last.made_from,
        verification=last.verification,
        stages=tuple(stages),
    )


async def _apply_winner(project: Project, request: AutoRequest, result: AutoResult) -> AutoResult:
    """Apply the winner's patch. Raise instead if there is a caution that the user should read."""
    if result.error:
        return result
    cautions = list(result.cautions)
    if result.evidence == "none" and request.require_evidence:
        cautions.append(f"no test or judge shows that {result.winner}'s patch does what was asked")
    if cautions:
        command = f"bakeoff apply --run {result.id}" + " --commit" * request.commit
        command += f" --to-branch {shlex.quote(request.to_branch)}" if request.to_branch else ""
        hint = f"review the patch; then `{command}` applies it"
        if result.evidence == "disputed":
            hint += f", or `bakeoff revise --run {result.id}` has the agents try again"
        raise BakeoffError(f"nothing was applied: {'; '.join(cautions)}", hint)
    winner = ApplyRequest(run=result.id or "", commit=request.commit, to_branch=request.to_branch)
    applied = await apply_patch(project, winner)
    return replace(result, applied=applied.applied)
