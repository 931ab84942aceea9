"""`tasks check`: finds broken or unfair tasks. It stores no result."""

import asyncio
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bakeoff.benchmark.matrix import load_tasks
from bakeoff.benchmark.requests import BenchRequest
from bakeoff.benchmark.suite import FlaggedTask, SuiteNotes
from bakeoff.benchmark.task_quality import Problem, flags_of, record_findings
from bakeoff.benchmark.task_review import Reviewer, open_reviewer
from bakeoff.config import load_settings
from bakeoff.core.candidate import Candidate
from bakeoff.core.codec import encode
from bakeoff.core.errors import BakeoffError, UsageError
from bakeoff.core.observer import Observer
from bakeoff.core.outcomes import Stop, Verdict, VerificationStatus
from bakeoff.core.result import Result
from bakeoff.core.task import Task
from bakeoff.core.testrun import TestId
from bakeoff.core.text import count, format_paths
from bakeoff.core.usage import Usage, spend_json
from bakeoff.core.waiting import run_uninterrupted
from bakeoff.engine.options import Options
from bakeoff.engine.project import Project
from bakeoff.engine.runtime import open_runtime
from bakeoff.quality.checks import fairness_of, strength_of
from bakeoff.quality.findings import Finding, Findings, is_mined
from bakeoff.storage import matches
from bakeoff.tasks import LoadedTask
from bakeoff.tasks.leaks import leaks
from bakeoff.verify import examine
from bakeoff.verify.expected import is_in_source, is_unit_test
from bakeoff.verify.result import VerifierResult
from bakeoff.workspaces import WorkspaceFactory, prune_images, solve


@dataclass(frozen=True)
class CheckRequest:
    """The arguments of `tasks check` that are not in `Options`."""

    bench: BenchRequest
    fair_only: bool = False
    """Whether a flagged task fails."""
    write: bool = False
    """Whether the findings are also recorded in tasks that Bakeoff did not mine."""


@dataclass(frozen=True)
class Checked:
    """One task's problems, and the scores of its reference solution and of no change."""

    task: str
    problems: tuple[Problem, ...]
    reference_score: float | None = None
    idle_score: float | None = None
    warnings: tuple[Problem, ...] = ()
    """Weaknesses that do not fail the check."""
    quality: Findings = Findings()


@dataclass(frozen=True)
class TaskCheckResult(Result):
    tasks: Sequence[Checked] = ()
    notes: SuiteNotes = SuiteNotes()
    spent: Usage | None = None
    """What the reviews cost, if a model was named."""

    def _own_keys(self) -> dict[str, Any]:
        tasks = [
            {**encode(task), "quality": task.quality.to_json(), "ok": not task.problems}
            for task in self.tasks
        ]
        spend = {} if self.spent is None else {"spend": spend_json(run_usd=self.spent)}
        return {"tasks": tasks, **self.notes.to_json(), **spend}


async def check_tasks(
    request: CheckRequest, options: Options, observer: Observer
) -> TaskCheckResult:
    """Check each of the requested tasks in sandboxes."""
    settings = load_settings(options.cwd, here=True)
    with (
        tempfile.TemporaryDirectory(prefix="bakeoff-check-") as root,
        Project(options, observer, Path(root), settings) as project,
    ):
        loaded, notes = await asyncio.to_thread(load_tasks, request.bench, project)
        notes = replace(notes, flagged=(), outdated=())  # those are about an earlier check
        notes.show(observer)
        hidden = [path for source in loaded for path in source.hidden]
        models = project.select_agents(None)
        if len(models) > 1:
            raise UsageError("one model reviews the tasks", "give one --model and --reasoning")
        all_tasks = [source.task for source in loaded]
        async with open_runtime(project, all_tasks, agents=models, hidden=hidden) as runtime:

            async def check(source: LoadedTask, reviewer: Reviewer | None) -> Checked:
                async with runtime.scheduler.job_slot():
                    observer.working(f"checking {source.task.id}")
                    return await _check_fully(
                        runtime.workspaces, source, request, observer, reviewer
                    )

            try:
                with open_reviewer(runtime, next(iter(models), None)) as reviewer:
                    async with asyncio.TaskGroup() as group:
                        checks = [group.create_task(check(source, reviewer)) for source in loaded]
            finally:
                await run_uninterrupted(prune_images(project.store))
        spent = project.meter.spent if reviewer else None
    tasks = [check.result() for check in checks]
    failed_count = sum(bool(task.problems) for task in tasks)
    error = BakeoffError(f"{failed_count:,} of {count(len(tasks), 'task')} failed the check")
    flagged = (
        FlaggedTask(task.task, tuple(task.quality.reasons))
        for task in tasks
        if task.quality.status == "flagged"
    )
    notes = replace(notes, flagged=(*flagged,))
    result = TaskCheckResult("tasks check", tasks=tasks, notes=notes, spent=spent)
    if reviewer and reviewer.error:
        return replace(result, status="failed", error=reviewer.error)
    return replace(result, status="failed", error=error) if failed_count else result


async def _check_fully(
    factory: WorkspaceFactory,
    loaded: LoadedTask,
    request: CheckRequest,
    observer: Observer,
    reviewer: Reviewer | None,
) -> Checked:
    """Check that a task works, then its fairness and strength, and record those where allowed."""
    task, store = loaded.task, factory.store
    checked, reference, to_fix = await verify_task(factory, task, request.bench.repeat or 2)
    if reference is None and checked.problems:
        return checked
    assert task.verifier
    failing, review = task.verifier.fail_to_pass or [str(test) for test in to_fix], None
    if reviewer and not checked.problems:
        review = await reviewer.review(task, reference, failing)
        if not review.is_usable:
            observer.warning(f"{task.id}: {review.problems[0]}")
    fairness, additions = await asyncio.to_thread(
        fairness_of, store, loaded, reference, failing, review
    )
    strength = Findings.from_labels(loaded.labels).strength
    if not reference:
        strength = Finding("unknown", ("it has no reference solution",))
    elif not checked.problems:
        strength = await strength_of(factory, task, reference, to_fix)
    elif strength.status != "flagged":
        strength = Finding("unknown", ("it fails `tasks check`",))
    findings = Findings(fairness, strength)
    if request.write or is_mined(loaded.labels):
        try:
            await asyncio.to_thread(record_findings, store, loaded, findings, reference, review)
        except UsageError as error:
            observer.warning(f"{task.id}: the findings are not recorded: {error.message}")
    flags = flags_of(findings, additions)
    if request.fair_only:
        return replace(checked, problems=checked.problems + flags, quality=findings)
    return replace(checked, warnings=checked.warnings + flags, quality=findings)


async def verify_task(
    factory: WorkspaceFactory, task: Task, repeats: int
) -> tuple[Checked, Candidate | None, Sequence[TestId]]:
    """Return a task's problems, its reference solution, and the tests that the solution fixes.

    Its reference solution must pass, the untouched workspace must fail, repeated runs must agree,
    and the solution must not be visible to the agent.
    """
    if task.verifier is None:
        hint = "add verifier/run_verifier.py, or a [verification] table"
        return Checked(task.id, (Problem("it has no verifier", hint),)), None, ()
    try:
        await factory.prepare(task)
        reference = await solve(factory, task) if task.solution else None
    except (BakeoffError, Stop) as error:
        problem = Problem(error.message, error.hint, getattr(error, "detail", ""))
        return Checked(task.id, (problem,)), None, ()
    idle_runs = [await examine(factory, task, Candidate(task.base)) for _ in range(repeats)]
    idle, start = [verdict for verdict, _ in idle_runs], idle_runs[0][1].tests
    problems = list(_problems("the untouched workspace", idle, should_pass=False))
    if reference is None:
        failing = [failure.id for failure in start.failures]
        warnings = _editable_tests(factory, task, failing)
        checked = Checked(task.id, (*problems,), idle_score=idle[0].score, warnings=warnings)
        return checked, None, failing
    runs = [await examine(factory, task, reference) for _ in range(repeats)]
    solved, outcome = [verdict for verdict, _ in runs], runs[0][1]
    if solved[0].message == idle[0].message and solved[0].status is VerificationStatus.ERROR:
        problems.clear()  # the verifier is broken, so report that only once
    problems += _problems("the reference solution", solved, should_pass=True)
    if isinstance(outcome, VerifierResult) and outcome.left_out:
        message = f"the reference solution does not pass {format_paths(outcome.left_out)}"
        hint = "fix it or the tests; until then, those tests count for no candidate"
        problems.append(Problem(message, hint, outcome.log))
    leaked = await asyncio.to_thread(list, leaks(factory.store, task, reference))
    problems += [Problem(leak, "move it to where the agent cannot read it") for leak in leaked]
    to_fix = sorted(outcome.tests.passed - start.passed)
    warnings = _editable_tests(factory, task, to_fix)
    checked = Checked(task.id, (*problems,), solved[0].score, idle[0].score, warnings)
    return checked, reference, to_fix


def _editable_tests(
    factory: WorkspaceFactory, task: Task, to_fix: Sequence[TestId]
) -> tuple[Problem, ...]:
    """Return a warning if all the tests to fix lie in source files that a candidate can edit."""
    assert task.verifier
    hidden = factory.store.tree(task.verifier.files) if task.verifier.files else {}
    protect = task.verifier.protect or ()
    if task.verifier.inline_tests and any(map(is_unit_test, to_fix)):
        return ()
    if not to_fix or not all(
        is_in_source(test) and test.file not in hidden and not matches(test.file, protect)
        for test in to_fix
    ):
        return ()
    names = format_paths([str(test) for test in to_fix])
    message = f"every test to fix lies in a source file, where a candidate can weaken it: {names}"
    return (Problem(message, "add a test in a test file, under verifier/"),)


def _problems(subject: str, verdicts: Sequence[Verdict], *, should_pass: bool) -> Iterator[Problem]:
    """Yield the problem, if any, that repeated verdicts on one candidate show."""
    first = verdicts[0]
    if len({(verdict.status, verdict.score) for verdict in verdicts}) > 1:
        scores = " then ".join(map(_describe, verdicts))
        yield Problem(
            f"repeats disagree on {subject}: {scores}",
            "make the tests independent of the clock, randomness and timing",
        )
    elif first.status is VerificationStatus.ERROR:
        yield Problem(f"on {subject}, {first.message}", first.hint, first.log)
    elif first.passed and not should_pass:
        yield Problem(f"{subject} passes", "add a test that fails until the task is done")
    elif should_pass and not first.passed:
        failed = [f"{check.name}: {check.message}" for check in first.checks if not check.passed]
        yield Problem(
            f"{subject} {_describe(first)}" + (f": {first.message}" if first.message else ""),
            "fix it or the verifier; note that edits to tests and runner hooks are undone",
            "\n".join(failed) or first.log,
        )


def _describe(verdict: Verdict) -> str:
    if verdict.score is None:
        return "an error"
    return f"{'passes' if verdict.passed else 'fails'} with {verdict.score:.4g}%"
