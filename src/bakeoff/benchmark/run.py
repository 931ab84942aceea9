"""`bench`: runs agents on tasks with hidden verifiers, skipping trials that are already done."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from typing import Any

from bakeoff.benchmark.forecast import Forecast, forecast
from bakeoff.benchmark.gates import solve_rate_error
from bakeoff.benchmark.matrix import build_trials, load_tasks
from bakeoff.benchmark.predictions import warn_of_missing_predictions
from bakeoff.benchmark.report import artifacts, export, exporting_periodically
from bakeoff.benchmark.requests import DEFAULT_ROOT, BenchRequest
from bakeoff.benchmark.suite import SuiteNotes
from bakeoff.benchmark.task_folders import remember_sources
from bakeoff.config import load_settings
from bakeoff.core.errors import BakeoffError, InfrastructureError, UsageError
from bakeoff.core.observer import Observer
from bakeoff.core.outcomes import Status
from bakeoff.core.records import RunStatus, TrialRecord, has_work
from bakeoff.core.result import Result
from bakeoff.core.trial import Trial
from bakeoff.core.usage import Usage, spend_json
from bakeoff.core.waiting import run_uninterrupted
from bakeoff.engine.options import Options
from bakeoff.engine.project import Project
from bakeoff.engine.run import is_missing, unfinished_error
from bakeoff.engine.runtime import Runtime, open_runtime
from bakeoff.engine.variants.files import check_files
from bakeoff.report import Summary, summarise
from bakeoff.report.variants import StoredTrials
from bakeoff.storage.ledger import Ledger
from bakeoff.storage.ledger.damage import find_damage
from bakeoff.storage.ledger.inputs import is_stale, refuse_mixing, task_inputs, work_is_over
from bakeoff.storage.ledger.transitions import initial_record
from bakeoff.tasks import LoadedTask

_COMPARED_LIMITS = {
    "steps": "--steps",
    "wall_seconds": "--wall",
    "command_timeout_seconds": "--timeout",
    "max_cost_usd": "--max-cost",
    "max_output_tokens": "--max-output-tokens",
}


@dataclass(frozen=True)
class BenchResult(Result):
    """The trials of a benchmark, with their statistics and cost."""

    spent: Usage = Usage()
    spent_in_root: Usage = Usage()
    whole: Summary | None = None
    """The statistics of the whole root. A dry run has a forecast in their place."""
    forecast: Forecast | None = None
    notes: SuiteNotes = SuiteNotes()
    part: Summary | None = None
    """The statistics of `records`, if `whole` counts other trials."""

    @property
    def summary(self) -> Summary:
        """The statistics of the trials that were asked for."""
        return self.part or self.whole or summarise(self.records)

    def _own_keys(self) -> dict[str, Any]:
        if self.forecast:
            return {"plan": self.forecast.to_json(), **self.notes.to_json()}
        spend = spend_json(run_usd=self.spent, total_usd=self.spent_in_root)
        return {"spend": spend, **self.summary.to_json(), **self.notes.to_json()}


async def bench(request: BenchRequest, options: Options, observer: Observer) -> BenchResult:
    """Run the requested trials that the root does not have yet, and write the report."""
    if request.redo:
        if options.resume or request.regrade:
            raise UsageError("--redo goes with neither --resume nor --regrade", "give one of them")
        options = replace(options, resume=request.redo)
    if options.resume and (request.exclude_task or request.fair_only):
        flag = "--exclude-task" if request.exclude_task else "--fair-only"
        hint = f"repeat the first command with {flag}; it runs only what is missing"
        raise UsageError(f"{flag} cannot change a run that is resumed by its id", hint)
    project, loaded, notes = await asyncio.to_thread(_open_project, request, options, observer)
    with project:
        notes.show(observer)
        earlier = project.ledger.records() if project.has_ledger else []
        if options.resume:
            trials = project.trials_to_resume(options.resume, "bench")[1]
            trials = [
                replace(trial, verify_unsubmitted=request.verify_unsubmitted) for trial in trials
            ]
        else:
            trials = build_trials(request, project, loaded)
            refuse_mixing(earlier, trials, regrade=request.regrade)
        known = {record.key: record for record in earlier}
        if redone := request.redo and _record_to_redo(project, trials):
            known[redone.key] = initial_record(redone)
        if request.regrade:
            trials = _trials_to_regrade(trials, known, project.root)
        missing = [
            trial
            for trial in trials
            if is_missing(known.get(trial.key), trial, regrade=request.regrade)
        ]
        generating = [
            trial
            for trial in missing
            if trial.key not in known or not work_is_over(known[trial.key], trial)
        ]
        await asyncio.to_thread(warn_of_missing_predictions, generating, observer)
        project.agent_changes.remember(earlier)
        if not request.regrade and options.executor != "ray":  # a node has files of its own
            agents = {trial.agent.key: trial.agent for trial in trials}
            await asyncio.to_thread(project.agent_changes.check_files, agents.values())
        if request.dry_run:
            tasks = {(trial.task.id, trial.task.version): trial.task for trial in trials}
            specs, tables = [trial.agent for trial in trials], project.settings.agents
            check_files(project.store, list(tasks.values()), specs, tables, observer.warning)
            plan = forecast(trials, missing, generating, earlier)
            records = [known.get(trial.key) or _pending_record(trial) for trial in trials]
            return BenchResult(
                "bench", root=project.root, records=records, forecast=plan, notes=notes
            )
        if not missing:  # a finished root needs no sandbox
            return replace(await _run(project, None, request, trials, loaded), notes=notes)
        async with _runtime_for(project, loaded, missing, generating) as runtime:
            if request.regrade:
                await _refuse_lost_images(runtime, missing, known)
            _warn_of_changed_conditions(runtime, earlier, generating)
            if redone:
                project.ledger.start_over(redone)
            return replace(await _run(project, runtime, request, trials, loaded), notes=notes)


def _open_project(
    request: BenchRequest, options: Options, observer: Observer
) -> tuple[Project, list[LoadedTask], SuiteNotes]:
    """Open the project on the right root, and load the tasks. This blocks.

    The root is `--bench-root`, or else the tasks' `output_root`, or else the default.
    """
    settings = load_settings(options.cwd, here=True)
    project = Project(options, observer, request.bench_root or DEFAULT_ROOT, settings)
    project.trust.external_service = request.external_service
    if options.resume and not request.tasks:
        return project, [], SuiteNotes()
    try:
        loaded, notes = load_tasks(request, project)
    except BaseException:
        project.close()
        raise
    roots = {source.bench.output_root for source in loaded if source.bench.output_root}
    if request.bench_root or not roots:
        return project, loaded, notes
    project.close()
    if len(roots) > 1:
        raise UsageError("these tasks name different output_root folders", "give --bench-root")
    # Load them again, so that their files go to that root's store.
    return _open_project(replace(request, bench_root=Path(roots.pop())), options, observer)


def _trials_to_regrade(
    trials: Sequence[Trial], known: Mapping[str, TrialRecord], root: Path
) -> list[Trial]:
    """Return the stored trials that were requested or that an older verifier scored."""
    asked = {trial.key for trial in trials}
    tasks = {(trial.task.id, trial.task.version): trial.task for trial in trials}
    hashes = {name: task_inputs(task) for name, task in tasks.items()}
    to_regrade = []
    for key, record in known.items():
        name = (record.task, record.task_version)
        if name in tasks and (key in asked or is_stale(record, hashes[name])):
            # A trial that was scored although its agent did not submit is scored again.
            unsubmitted = trials[0].verify_unsubmitted or record.verdict.score is not None
            to_regrade.append(
                Trial(tasks[name], record.agent, record.limits, record.repeat, unsubmitted)
            )
    if not to_regrade:
        raise UsageError(f"{root} has none of these trials to regrade", "leave out --regrade")
    return to_regrade


def _record_to_redo(project: Project, trials: Sequence[Trial]) -> TrialRecord:
    """Return the record of the trial that `--redo` names, which must be damaged.

    Repeating an undamaged trial until it passes would bias the solve rates.
    """
    if len(trials) != 1:
        raise UsageError("--redo takes the id of one trial", "`bakeoff show RUN` lists them")
    record = project.ledger.record(trials[0].id)
    if not find_damage(record, project.ledger.folder(record), project.store):
        hint = "--resume continues it, and --repeat adds trials"
        raise UsageError(f"the trial {record.id} is not damaged", hint)
    return record


def _pending_record(trial: Trial) -> TrialRecord:
    return TrialRecord("", trial.task.id, trial.task.version, trial.agent, trial.repeat, "")


def _runtime_for(
    project: Project,
    loaded: Sequence[LoadedTask],
    missing: Sequence[Trial],
    generating: Sequence[Trial],
) -> AbstractAsyncContextManager[Runtime]:
    tasks = {(trial.task.id, trial.task.version): trial.task for trial in missing}
    # A vendor's login must stay valid for the longest trial.
    longest = max(
        (trial.limits for trial in generating),
        key=lambda limits: limits.wall_seconds or inf,
        default=None,
    )
    agents = [trial.agent for trial in generating]
    hidden = [path for source in loaded for path in source.hidden]
    return open_runtime(project, list(tasks.values()), agents, limits=longest, hidden=hidden)


async def _refuse_lost_images(
    runtime: Runtime, trials: Sequence[Trial], known: Mapping[str, TrialRecord]
) -> None:
    """Raise `UsageError` if a candidate's image is gone.

    Regrading it would replace its score with an error.
    """
    for trial in trials:
        if trial.task.environment.container and (digest := known[trial.key].candidate):
            try:
                candidate = await asyncio.to_thread(runtime.project.store.candidate, digest)
            except InfrastructureError:
                continue  # the scheduler reports the damage, and regrades the other trials
            if not await runtime.workspaces.has_image(trial.task, candidate):
                raise UsageError(
                    f"{trial.key} cannot be regraded: its image is not in this machine's engine",
                    "regrade where it was made; if it was deleted, choose another --bench-root",
                )


def _warn_of_changed_conditions(
    runtime: Runtime, earlier: Sequence[TrialRecord], generating: Sequence[Trial]
) -> None:
    """Warn if earlier trials of these tasks ran with other limits or another sandbox."""
    limits = {(trial.task.id, trial.task.version): trial.limits for trial in generating}
    differences: set[str] = set()
    for record in filter(has_work, earlier):
        if now := limits.get((record.task, record.task_version)):
            differences.update(
                flag
                for name, flag in _COMPARED_LIMITS.items()
                if getattr(now, name) != getattr(record.limits, name)
            )
            differences.update(["sandbox"] if record.sandbox != runtime.backend_name else [])
    if differences:
        runtime.project.observer.warning(
            f"earlier trials of these tasks ran with a different {', '.join(sorted(differences))}; "
            "each trial records its own, but the results may not be comparable"
        )


async def _run(
    project: Project,
    runtime: Runtime | None,
    request: BenchRequest,
    trials: Sequence[Trial],
    loaded: Sequence[LoadedTask],
) -> BenchResult:
    """Record a run of these trials and export the report. Without a `runtime`, none is run."""
    root = project.root
    try:
        with project.start_run("bench", {"scripted": True} if request.scripted else {}) as run:
            await asyncio.to_thread(remember_sources, root, loaded)
            async with exporting_periodically(root):
                if runtime:
                    records = await runtime.run_trials(
                        run, trials, keyed=True, regrade=request.regrade
                    )
                else:
                    records, _ = await run.enroll(trials, keyed=True, regrade=request.regrade)
            error = run.damaged[0] if run.damaged else unfinished_error(records)
            if not error and request.fail_under is not None:
                error = solve_rate_error(records, request.fail_under)
            has_no_errors = all(
                record.status in (Status.COMPLETED, Status.INTERRUPTED) for record in records
            )
            has_no_errors = has_no_errors and not run.damaged
            status: RunStatus = (
                "succeeded" if not error else "failed" if has_no_errors else "errored"
            )
            result = run.finish(
                Result("bench", status, run.id, root, records, artifacts(root), error)
            )
    except BaseException:
        with suppress(BakeoffError, OSError):  # the first error is the one to report
            if Ledger.exists(root):
                await run_uninterrupted(asyncio.to_thread(export, root))
        raise
    whole, part = (await asyncio.to_thread(export, root)).summary, None
    if {record.id for record in whole.records} != {record.id for record in records}:
        stored = StoredTrials(whole.records, [str(root)])
        part = await asyncio.to_thread(summarise, records, stored=stored)
        part = replace(part, scripted=whole.scripted)
    spent, in_root = project.meter.spent, project.ledger.spend()
    return BenchResult(**vars(result), spent=spent, spent_in_root=in_root, whole=whole, part=part)
