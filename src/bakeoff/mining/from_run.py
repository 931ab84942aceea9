"""The `tasks from-run` command, which turns a race and its applied patch into a task."""

import asyncio
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from bakeoff.core.candidate import Tree
from bakeoff.core.details import RunRef
from bakeoff.core.errors import BakeoffError, UsageError
from bakeoff.core.observer import Observer
from bakeoff.core.result import Artifact, Result
from bakeoff.core.task import Task
from bakeoff.engine.options import Options
from bakeoff.engine.runtime import Runtime, open_runtime
from bakeoff.mining.change import Change
from bakeoff.mining.checking import change_strength, complete_instruction
from bakeoff.mining.journal import Dropped
from bakeoff.mining.proof import Proof, calibrate, prove, temporary_factory
from bakeoff.mining.recipe import Recipe, recipe_for
from bakeoff.mining.requests import FromRunRequest
from bakeoff.mining.suite import (
    findings_in,
    resolve_suite,
    task_name,
    without_denied_paths,
    write_task,
)
from bakeoff.quality.facts import date_facts, patch_facts
from bakeoff.quality.findings import Findings
from bakeoff.racing.earlier_runs import load_earlier_run, restore_starting_files
from bakeoff.racing.repository import open_repository
from bakeoff.storage import Store


@dataclass(frozen=True)
class FromRunResult(Result):
    """The task that was written, and what the checks found in it."""

    findings: Findings = Findings()

    def _own_keys(self) -> dict[str, Any]:
        return {"quality": self.findings.to_json()}


async def from_run(request: FromRunRequest, options: Options, observer: Observer) -> FromRunResult:
    """Write a task whose instruction is a race's spec and whose solution is its applied patch."""
    async with open_repository(options, observer) as project:
        store = project.store
        suite = resolve_suite(options.cwd / request.out, project.repository, observer)
        earlier = load_earlier_run(project, RunRef("run", request.run))
        race, details, run_id = earlier.task, earlier.details, earlier.run.id
        if not (applied := details.applied):
            hint = f"`bakeoff apply --run {run_id}` takes its winner"
            raise UsageError(f"no patch of the run {run_id} was applied", hint)
        digest = project.ledger.record(applied.trial).candidate or ""
        folder = suite / task_name(details.title or "", digest)
        result = FromRunResult("tasks from-run", id=run_id, artifacts=[Artifact("task", folder)])
        if folder.exists():
            return replace(result, findings=findings_in(folder))
        project.trust.require([race])
        await asyncio.to_thread(restore_starting_files, project, race)

        checks = details.checks
        # If no test proves the patch, the checks can, provided that one failed before it.
        failed_before = [
            command for name, command in checks.items() if not details.base_checks.get(name, True)
        ]
        all_checks = " && ".join(f"(\n{command}\n)" for command in checks.values())
        fallback = all_checks if failed_before and not request.test_command else None
        recipe = await asyncio.to_thread(
            recipe_for,
            project,
            race.environment,
            checks,
            request.test_command,
            request.tests,
            fallback,
        )
        base = store.tree(race.base)
        trees = (base, store.candidate(digest).applied_to(base))
        try:
            async with open_runtime(project, hidden=[suite]) as runtime:
                before, after = (without_denied_paths(tree, runtime) for tree in trees)
                change, proof = await _prove_patch(runtime, before, after, recipe, fallback)
                async with temporary_factory(runtime) as factory:
                    await factory.prepare(change.task())
                    strength = await change_strength(factory, change, proof)
        except Dropped as dropped:
            hint = "a task needs a test or a check that fails before the patch and passes after it"
            raise BakeoffError(f"the run {run_id} makes no task: {dropped}", hint) from None
        instruction = await asyncio.to_thread(
            complete_instruction, store, change, _spec(store, race), "spec", proof.fail_to_pass
        )
        findings = Findings(instruction.fairness, strength)
        metadata = {
            "run": run_id,
            "agent": applied.agent,
            **instruction.metadata(),
            **await asyncio.to_thread(patch_facts, store, change.source),
            **date_facts(date.fromtimestamp(earlier.run.started).isoformat()),
            **findings.metadata(),
        }
        await asyncio.to_thread(
            write_task, store, folder, change, proof, instruction.text, metadata
        )
        return replace(result, findings=findings)


async def _prove_patch(
    runtime: Runtime, before: Tree, after: Tree, recipe: Recipe, fallback: str | None
) -> tuple[Change, Proof]:
    """Prove that the patch makes a task, trying the `fallback` command if the first fails."""
    timed = await calibrate(runtime, recipe, after, "the applied patch")
    change = await asyncio.to_thread(Change.between, runtime.project.store, before, after, timed)
    try:
        if not change.source.paths:
            raise Dropped("no_source")
        return change, await prove(runtime, change)
    except Dropped:
        if fallback in (None, recipe.command):
            raise
    return await _prove_patch(runtime, before, after, replace(recipe, command=str(fallback)), None)


def _spec(store: Store, race: Task) -> str:
    """Return the race's spec with its context files appended: a task folder has no context."""
    files = store.tree(race.context) if race.context else {}
    texts = {
        name: store.get(entry.sha256).decode(errors="replace") for name, entry in files.items()
    }
    quoted = (f"## {name}\n\n{text.strip()}" for name, text in texts.items())
    return "\n\n".join([race.instruction.strip(), *quoted])
