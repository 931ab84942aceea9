"""`bakeoff revise`: a new race in which agents continue from their candidates."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from bakeoff.config import split_values
from bakeoff.core.agent_names import AgentNames
from bakeoff.core.codec import encode_event
from bakeoff.core.details import RunDetails, RunRef
from bakeoff.core.errors import UsageError
from bakeoff.core.events import since_restart
from bakeoff.core.observer import Observer
from bakeoff.core.outcomes import ExitStatus, Status
from bakeoff.core.records import TrialRecord
from bakeoff.core.task import Revision, Task
from bakeoff.engine.check_runner import CheckRunner
from bakeoff.engine.options import Options
from bakeoff.engine.project import Project
from bakeoff.engine.runtime import open_runtime
from bakeoff.engine.working_tree import environment_of
from bakeoff.racing.base_checks import announce_base
from bakeoff.racing.earlier_runs import (
    EarlierRun,
    load_earlier_run,
    one_source,
    restore_starting_files,
)
from bakeoff.racing.feedback import revision_prompts
from bakeoff.racing.race import resume
from bakeoff.racing.repository import context_paths, open_repository, required_text
from bakeoff.racing.requests import ReviseRequest
from bakeoff.racing.strategies import RaceTrials
from bakeoff.racing.submissions import finish_run
from bakeoff.report.race_result import RaceResult

_INHERITED_DETAILS = {"title", "scripted", "spec", "head", "branch", "uncommitted"}


async def revise(request: ReviseRequest, options: Options, observer: Observer) -> RaceResult:
    """Open the repository and revise a race's candidates, or resume a revision."""
    source = one_source(options, run=request.run)
    names = split_values([*request.candidates, *options.agents])
    if options.models or options.reasoning or options.profile or options.actions:
        hint = "name candidates as agents, or start a new race for other models or settings"
        raise UsageError("a revision keeps the agents of its race", hint)
    if options.resume and (names or request.feedback is not None):
        hint = "leave out --agent and --feedback, or give --run in place of --resume"
        raise UsageError("a resumed revision keeps its agents and its feedback", hint)
    feedback = "" if request.feedback is None else required_text(request.feedback, "--feedback")
    async with (
        open_repository(options, observer) as project,
        open_runtime(project) as runtime,
        CheckRunner(runtime) as runner,
    ):
        if options.resume:
            result = await resume(runtime, "run")
        else:
            earlier = load_earlier_run(project, source)
            result = await revise_race(runner, earlier, _choose(earlier, names), feedback)
    return replace(result, command="revise")


def revisable(earlier: EarlierRun) -> list[str]:
    """Return the candidates whose agents have finished, whether they submitted or gave up."""
    records = earlier.records.items()
    return [
        name for name, record in records if record.candidate and record.status is Status.COMPLETED
    ]


async def revise_race(
    runner: CheckRunner,
    earlier: EarlierRun,
    names: Sequence[str],
    feedback: str = "",
    *,
    will_verify: bool = False,
) -> RaceResult:
    """Race the named candidates' agents again, from their candidates, on the same starting tree."""
    runtime, project = runner.runtime, runner.project
    _, stored = project.trials_to_resume(earlier.run.id, "run")
    by_id = {trial.id: trial for trial in stored}
    trials = {name: by_id[earlier.records[name].id] for name in names}
    await asyncio.to_thread(restore_starting_files, project, earlier.task)
    context = project.store.tree(earlier.task.context) if earlier.task.context else None
    task = replace(
        earlier.task, environment=environment_of(project), context=project.store_context(context)
    )
    project.trust.require(records=earlier.writers)
    await runtime.preflight([task], (trial.agent for trial in trials.values()))
    base = await announce_base(runner, task)
    prompts = await revision_prompts(runner, earlier, task, names, feedback)
    revised = []
    for name, trial in trials.items():
        revision = _revision_of(project, earlier.records[name], trial.task, prompts[name])
        revised.append(replace(trial, id="", task=replace(task, revision=revision)))
    details = RunDetails(
        **earlier.details.model_dump(include=_INHERITED_DETAILS, exclude_unset=True),
        made_from=RunRef("run", earlier.run.id),
        extra_context=[*dict.fromkeys([*earlier.details.extra_context, *context_paths(project)])],
        checks=project.settings.checks,
        protect=runner.settings.protected_globs,
        base_checks=base.passed,
        feedback=feedback or None,
        earlier_writers=[
            writer.id for writer in earlier.writers if writer.exit_status is ExitStatus.SUBMITTED
        ],
    )
    with project.start_run("run", details.to_json()) as run:
        await RaceTrials(runner, run, task, revised).run_by("all", will_verify=will_verify)
        return await finish_run(project, run)


def _choose(earlier: EarlierRun, names: Sequence[str]) -> list[str]:
    """Return the candidates that the user named, or else all that can be revised.

    An agent's name stands for all of its candidates.
    """
    run_id, records = earlier.run.id, earlier.records
    resume_hint = f"`bakeoff run --resume {run_id}` resumes the agents that did not finish"
    if not names:
        if not (finished := revisable(earlier)):
            raise UsageError(f"the race {run_id} has no candidate to revise", resume_hint)
        return finished
    shown = AgentNames.of_race(records)
    chosen: list[str] = []
    for name in names:
        of_agent = [
            candidate
            for candidate, record in records.items()
            if name in (record.agent.name, record.agent.key)
        ]
        if not (matching := [exact] if (exact := shown.find(name)) else of_agent):
            hint = f"choose from {', '.join(map(shown, records))}"
            raise UsageError(f'the race {run_id} has no candidate "{name}"', hint)
        chosen += matching
    for name in chosen:
        if not records[name].candidate:
            raise UsageError(f"{shown(name)} left nothing to revise", resume_hint)
    return [*dict.fromkeys(chosen)]


def _revision_of(project: Project, record: TrialRecord, task: Task, prompt: str) -> Revision:
    """Return the `Revision` that continues a trial of `task`. Store all its rounds' events."""
    assert record.candidate
    before = project.store.get(task.revision.history) if task.revision else b""
    events = since_restart(project.ledger.folder(record).events())
    lines = "".join(f"{encode_event(event)}\n" for event in events)
    return Revision(record.candidate, prompt, project.store.put(before + lines.encode()))
