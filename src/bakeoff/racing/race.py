"""`bakeoff run`: race agents, each making its own patch for one change to the repository."""

import asyncio
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bakeoff.core.agent import AgentSpec
from bakeoff.core.details import RunDetails, RunRef
from bakeoff.core.errors import UsageError
from bakeoff.core.files import MAX_INSTRUCTION_BYTES, MB, decode_text, read_text
from bakeoff.core.observer import Observer
from bakeoff.core.trial import Trial
from bakeoff.engine.check_runner import CheckRunner
from bakeoff.engine.options import Options
from bakeoff.engine.project import Project
from bakeoff.engine.runtime import Runtime, open_runtime
from bakeoff.engine.working_tree import starting_task
from bakeoff.racing.base_checks import announce_base
from bakeoff.racing.earlier_runs import restore_starting_files
from bakeoff.racing.repository import (
    agents_for,
    context_paths,
    named_agents,
    open_repository,
    required_text,
    slug,
    switch_branch,
    title_of,
)
from bakeoff.racing.requests import RaceRequest
from bakeoff.racing.strategies import RaceTrials
from bakeoff.racing.submissions import finish_run
from bakeoff.racing.writers import writer_trials
from bakeoff.report.race_result import RaceResult
from bakeoff.storage import ask_git

_UNDECIDED = RunDetails(
    verified_by=None,
    winner=None,
    reason=None,
    cautions=None,
    evidence=None,
    candidates=(),
    disputes=(),
)
STANDARD_INPUT = Path("-")


def read_instruction(request: RaceRequest, options: Options) -> str:
    """Return the text of the spec or the description, or "" for a race that is resumed."""
    given = (request.spec, request.description, options.resume)
    if sum(value is not None for value in given) != 1:
        hint = 'for example: --spec change.md, or --description "Fix the typo in the README"'
        raise UsageError("give exactly one of --spec, --description and --resume", hint)
    if request.spec == STANDARD_INPUT:
        data, what = sys.stdin.buffer.read(MAX_INSTRUCTION_BYTES + 1), "the spec on standard input"
        if len(data) > MAX_INSTRUCTION_BYTES:
            raise UsageError(f"{what} is over {MAX_INSTRUCTION_BYTES // MB} MB", "shorten it")
        return required_text(decode_text(data, what), what)
    if request.spec:
        text = read_text(options.cwd / request.spec, MAX_INSTRUCTION_BYTES, "spec")
        return required_text(text, str(request.spec))
    return "" if options.resume else required_text(request.description or "", "--description")


async def run(request: RaceRequest, options: Options, observer: Observer) -> RaceResult:
    """Open the repository and run a race in it, or resume one."""
    instruction = read_instruction(request, options)
    async with open_repository(options, observer, first_use=True) as project:
        agents = [] if options.resume else agents_for(project, "run")
        async with open_runtime(project) as runtime, CheckRunner(runtime) as runner:
            return await race(runner, request, instruction, agents)


async def race(
    runner: CheckRunner,
    request: RaceRequest,
    text: str,
    agents: Sequence[AgentSpec],
    *,
    will_verify: bool = False,
) -> RaceResult:
    """Run the checks on the working tree, then have each agent change its own copy of it.

    With `will_verify`, each candidate is checked while the other agents still work.
    """
    runtime, project = runner.runtime, runner.project
    repository, options = project.repository, project.options
    if options.resume:
        return await resume(runtime, "run")
    writers = named_agents(project, "tests", request.test_writers)
    await runtime.preflight(agents=[*agents, *writers])
    spec = None
    if request.spec and request.spec != STANDARD_INPUT:
        spec = (options.cwd / request.spec).resolve()
    spec_run = _spec_run_id(project, spec)
    if request.branch:
        project.store_context()  # fail on an unreadable file before the branch is switched
        name = spec.stem if spec and not spec_run else slug(title_of(text))
        await asyncio.to_thread(switch_branch, repository, name)
    task = await asyncio.to_thread(starting_task, project, text)
    task = replace(task, extensions=_prompt_notes(project))
    await runtime.preflight([task])
    base = await announce_base(runner, task)
    details = RunDetails(
        title=title_of(text),
        spec=str(spec) if spec else None,
        made_from=RunRef("spec", spec_run) if spec_run else None,
        extra_context=context_paths(project),
        head=task.history.commit if task.history else None,
        branch=await asyncio.to_thread(ask_git, repository, "branch", "--show-current"),
        uncommitted=list(task.checkout.uncommitted) if task.checkout else [],
        checks=project.settings.checks,
        protect=runner.settings.protected_globs,
        base_checks=base.passed,
        scripted=request.scripted,
    )
    with project.start_run("run", details.to_json()) as run:
        racers = [
            Trial(task, agent, options.limits(), repeat)
            for agent in agents
            for repeat in range(1, request.repeat + 1)
        ]
        writing = writer_trials(project, task, writers, base.commands)
        trials = RaceTrials(runner, run, task, [*racers, *writing])
        profile = project.settings.profiles.get(options.profile or "default")
        strategy = request.strategy or (profile.strategy if profile else "all")
        if leader := await trials.run_by(strategy, will_verify=will_verify):
            project.observer.notice(f"tests show that {leader}'s patch works, so the race ends")
        return await finish_run(project, run, stopped_early=bool(leader))


async def resume(runtime: Runtime, command: str) -> RaceResult:
    """Run a race's or an operator's unfinished trials, from the original tree and prompt.

    Any earlier winner is cleared, because the candidates may change.
    """
    project = runtime.project
    earlier, trials = project.trials_to_resume(project.options.resume or "", command)
    if not trials:
        raise UsageError(
            f"the {command} {earlier.id} was stopped before it began", "start a new one"
        )
    await asyncio.to_thread(restore_starting_files, project, trials[0].task)
    await runtime.preflight([trials[0].task], (trial.agent for trial in trials))
    with project.start_run(command, _UNDECIDED.to_json(), again=earlier) as run:
        await runtime.run_trials(run, trials)
        return await finish_run(project, run)


def _spec_run_id(project: Project, spec: Path | None) -> str | None:
    """Return the id of the `bakeoff spec` run that wrote this file, or None if none did."""
    runs = project.root / "runs"
    if not (spec and spec.is_relative_to(runs) and project.has_ledger):
        return None
    folder = spec.relative_to(runs).parts[0]
    return next((run.id for run in project.ledger.runs("spec") if run.id == folder), None)


def _prompt_notes(project: Project) -> str:
    """Return the lines added to each racer's prompt, about its summary, folder and checks."""
    lines = [
        "Add tests of your change, through the names that the task gives. They are also run on "
        "other agents' work, to find the best.",
        "Your closing summary may become the commit message: begin it with a short subject.",
    ]
    if (folder := project.options.cwd.resolve().relative_to(project.repository)).parts:
        lines.append(f"This was asked from the folder `{folder}` of the workspace.")
    if checks := project.settings.checks:
        lines.append("Your change will be checked with these commands:")
        lines += (f"    {command}" for command in checks.values())
    return "\n".join(lines)
