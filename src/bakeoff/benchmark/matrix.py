"""Expands a benchmark request into trials: tasks x agents x reasoning levels x repeats."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from bakeoff.benchmark.requests import BenchRequest
from bakeoff.benchmark.selection import is_named, no_match
from bakeoff.benchmark.suite import SkippedTask, SuiteNotes, notes_on
from bakeoff.config import split_values
from bakeoff.core.agent import AgentSpec, Limits
from bakeoff.core.errors import UsageError, did_you_mean
from bakeoff.core.task import Task
from bakeoff.core.text import count, format_paths
from bakeoff.core.trial import Trial
from bakeoff.engine.project import Project
from bakeoff.quality.findings import Findings, current_labels
from bakeoff.storage.globs import matches_name
from bakeoff.tasks import (
    BenchTable,
    LoadedTask,
    UnsupportedTask,
    find_tasks,
    inline_task,
    is_harbor,
    load_task,
)
from bakeoff.tasks.project import read_id
from bakeoff.verify import with_external_service

MAX_TRIALS = 1_000_000


def load_tasks(request: BenchRequest, project: Project) -> tuple[list[LoadedTask], SuiteNotes]:
    """Load the tasks that the request names into the project's store. This blocks.

    An unsupported task is skipped, unless no task is left.
    """
    cwd = project.options.cwd
    if request.workspace or request.text is not None or request.file:
        if request.tasks:
            raise UsageError("both a TASK and -p, -t or -f were given", "drop one or the other")
        workspace, file = (path and cwd / path for path in (request.workspace, request.file))
        return [inline_task(project.store, workspace, request.text, file)], SuiteNotes()
    if not request.tasks:
        raise UsageError(
            "no task was named", "give a task folder, or -t TEXT; `bakeoff demo` has its own"
        )
    paths = request.tasks if cwd == Path.cwd() else [cwd / path for path in request.tasks]
    unsupported: dict[Path, UnsupportedTask] = {}
    kept = _without(find_tasks(paths), split_values(request.exclude_task), project)
    chosen = _load_matching(kept, split_values(request.task), project, unsupported)
    outdated: list[str] = []
    chosen = _with_current_findings(chosen, outdated)
    left_out: list[LoadedTask] = []
    chosen = _passed_only(chosen, left_out) if request.fair_only else chosen
    loaded = list(islice(chosen, request.limit or None))
    if left_out:
        names = format_paths([source.task.id for source in left_out])
        hint = "`bakeoff tasks check --write` says why, and records its findings in the tasks"
        if not loaded:
            SuiteNotes(outdated=tuple(outdated)).show(project.observer)
            raise UsageError(f"--fair-only leaves no task: {names} did not pass both checks", hint)
        number = count(len(left_out), "task")
        project.observer.notice(f"--fair-only leaves out {number}, flagged or unchecked: {names}")
    skipped = [
        SkippedTask(folder.resolve().name, str(folder.absolute()), error.reason)
        for folder, error in unsupported.items()
    ]
    if not loaded:
        first, *others = unsupported.values()
        if not others:
            raise first
        SuiteNotes(tuple(skipped)).show(project.observer)
        reasons = "; ".join(dict.fromkeys(task.reason for task in skipped))
        raise UsageError(
            f"none of the {len(skipped):,} tasks can run: {reasons}", "choose other tasks"
        )
    _refuse_duplicate_ids(loaded)
    if request.external_service:
        loaded = [replace(source, task=with_external_service(source.task)) for source in loaded]
    for source in loaded:
        project.trust.add_task(source)
    return loaded, replace(notes_on(loaded, skipped), outdated=tuple(outdated))


def build_trials(
    request: BenchRequest, project: Project, loaded: Sequence[LoadedTask]
) -> list[Trial]:
    """Return the trials in the order in which they should run.

    All agents do one task before the next task, and repeats come last, so that the agents can be
    compared even if the run is stopped early.
    """
    context = project.store_context()
    agents: dict[BenchTable, list[AgentSpec]] = {}
    first_repeats = []
    for source in loaded:
        table, task = source.bench, replace(source.task, context=context)
        if table not in agents:
            agents[table] = _agents_for(table, task, project)
        limits = project.options.limits(_limits(table))
        for agent in agents[table]:
            if agent.kind == "reference" and task.solution is None:
                raise UsageError(
                    f"task {task.id} has no solution for `reference` to apply",
                    "add solution/ to it, or leave out the task or that agent",
                )
            if not task.instruction.strip() and agent.kind not in ("reference", "idle"):
                raise UsageError(
                    f"task {task.id}: the instruction is empty",
                    "say in its instruction.md what the agent should do",
                )
            trial = Trial(task, agent, limits, verify_unsubmitted=request.verify_unsubmitted)
            first_repeats.append((trial, request.repeat or table.repeat or 1))
    if (total := sum(repeats for _, repeats in first_repeats)) > MAX_TRIALS:
        raise UsageError(
            f"that is {total:,} trials; the limit for one command is {MAX_TRIALS:,}",
            "lower --repeat, or use --limit",
        )
    return [
        replace(trial, repeat=repeat)
        for repeat in range(1, max(repeats for _, repeats in first_repeats) + 1)
        for trial, repeats in first_repeats
        if repeat <= repeats
    ]


def _refuse_duplicate_ids(loaded: Sequence[LoadedTask]) -> None:
    """Raise `UsageError` if two folders hold the same version of a task."""
    folders: dict[tuple[str, str], Path | None] = {}
    for source in loaded:
        other = folders.setdefault((source.task.id, source.task.version), source.folder)
        if other != source.folder:
            raise UsageError(
                f'{other} and {source.folder} are both the task "{source.task.id}"',
                "give one another id in its project.toml, or for Harbor's another folder name",
            )


def _with_current_findings(
    tasks: Iterator[LoadedTask], outdated: list[str]
) -> Iterator[LoadedTask]:
    """Yield the tasks without outdated findings, and add the ids of such tasks to `outdated`."""
    for source in tasks:
        labels = current_labels(source.labels, source.task)
        if labels != source.labels:
            outdated.append(source.task.id)
        yield replace(source, labels=labels)


def _passed_only(tasks: Iterator[LoadedTask], left_out: list[LoadedTask]) -> Iterator[LoadedTask]:
    """Yield the tasks that passed both quality checks, and add the others to `left_out`."""
    for source in tasks:
        if Findings.from_labels(source.labels).status == "passed":
            yield source
        else:
            left_out.append(source)


def _without(folders: Sequence[Path], globs: list[str], project: Project) -> Sequence[Path]:
    """Return the folders of the tasks whose id and folder name match no glob.

    A folder that matches by its name is not read, so a task that cannot load can be left out.
    """
    if not globs:
        return folders
    names = {}
    for folder in folders:
        names[folder] = [folder.name, folder.resolve().name]
        if not (is_harbor(folder) or any(is_named(names[folder], glob) for glob in globs)):
            names[folder].append(read_id(folder) or load_task(folder, project.store).task.id)
    for glob in globs:
        if not any(is_named(known, glob) for known in names.values()):
            raise no_match("--exclude-task", glob, "task", {known[-1] for known in names.values()})
    if kept := [f for f in folders if not any(is_named(names[f], glob) for glob in globs)]:
        return kept
    raise UsageError(f"--exclude-task {','.join(globs)} leaves no task", "exclude fewer")


def _load_matching(
    folders: Sequence[Path],
    globs: list[str],
    project: Project,
    unsupported: dict[Path, UnsupportedTask],
) -> Iterator[LoadedTask]:
    """Load the tasks whose id or folder name matches a glob, or all if there are no globs.

    Tasks that Bakeoff cannot run are added to `unsupported`.
    """
    unmatched = []
    for folder in folders:
        # A Harbor task's id is its folder's name, so it is loaded only if that matches.
        loaded = None if is_harbor(folder) else load_task(folder, project.store)
        names = (loaded.task.id if loaded else folder.resolve().name, folder.name)
        if not globs or any(matches_name(name, globs) for name in names):
            try:
                yield loaded or load_task(folder, project.store)
            except UnsupportedTask as error:
                unsupported[folder] = error
        else:
            unmatched.append(names[0])
    if len(unmatched) == len(folders):
        raise UsageError(f'no task matches "{", ".join(globs)}"', did_you_mean(globs[0], unmatched))


def _agents_for(table: BenchTable, task: Task, project: Project) -> list[AgentSpec]:
    """Return the agents that the options name, or else those that the task's file names."""
    options = project.options
    if not (options.agents or options.models or options.profile or options.custom):
        options = replace(options, agents=table.agents, models=table.models)
    options = replace(options, reasoning=options.reasoning or table.reasoning)
    if agents := project.select_agents(None, options):
        return agents
    raise UsageError(
        f"no agent or model was named for the task {task.id}",
        "add --model MODEL, --agent NAME or --profile NAME; `--agent reference` costs nothing",
    )


def _limits(table: BenchTable) -> Limits:
    given = table.model_dump(include={"steps", "wall_seconds", "command_timeout_seconds"})
    return Limits(**{name: value for name, value in given.items() if value is not None})
