"""The `tasks mine` command, which turns commits that make failing tests pass into tasks."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from bakeoff.core.agent import AgentSpec
from bakeoff.core.codec import encode
from bakeoff.core.errors import BakeoffError, UsageError, as_bakeoff_error
from bakeoff.core.observer import Observer
from bakeoff.core.result import Artifact, Result
from bakeoff.core.text import count
from bakeoff.core.usage import Usage, spend_json
from bakeoff.engine.options import Options
from bakeoff.engine.project import Project
from bakeoff.engine.runtime import open_runtime
from bakeoff.engine.working_tree import environment_of, starting_task
from bakeoff.mining.history import HistoryWalker, resolve
from bakeoff.mining.issue_lookup import IssueLookup
from bakeoff.mining.journal import COMMAND, MinedCommit, open_journal
from bakeoff.mining.miner import Miner
from bakeoff.mining.recipe import recipe_for
from bakeoff.mining.requests import MineRequest
from bakeoff.mining.rewriting import open_rewriter
from bakeoff.mining.suite import findings_in, resolve_suite
from bakeoff.quality.findings import Findings
from bakeoff.racing.repository import open_repository
from bakeoff.storage import ask_git


@dataclass(frozen=True)
class MineResult(Result):
    """What happened to each commit, and what writing the instructions cost."""

    commits: Sequence[MinedCommit] = ()
    """Every commit that was examined, in this run or an earlier one, newest first."""
    spent: Usage = Usage()
    findings: Mapping[str, Findings] = field(default_factory=dict)
    """What the checks found in each of those commits' tasks, by the task's name."""

    def _own_keys(self) -> dict[str, Any]:
        commits = [encode(commit) for commit in self.commits]
        for commit in commits:
            for private in ("recipe", "judged_with", "awaits_gh"):
                del commit[private]
            findings = self.findings.get(commit["task"])
            commit["quality"] = findings and findings.to_json()
        return {"commits": commits, "spend": spend_json(run_usd=self.spent)}


async def mine(request: MineRequest, options: Options, observer: Observer) -> MineResult:
    """Mine the repository's history into the suite folder, resuming from its journal."""
    async with open_repository(options, observer) as project:
        repository, checks = project.repository, project.settings.checks
        suite = resolve_suite(options.cwd / request.out, repository, observer)
        head = resolve(repository, "HEAD", "there is no history to mine yet")
        hint = "--since takes a tag, a branch or a commit, such as HEAD~200"
        known = [] if request.since is None else [resolve(repository, request.since, hint)]
        if ask_git(repository, "rev-parse", "--is-shallow-repository") == "true":
            observer.warning("this clone is shallow; `git fetch --unshallow` brings more to mine")
        files = [options.cwd / file for file in request.issues]
        lookup = await asyncio.to_thread(
            IssueLookup, repository, files, observer, use_gh=not request.no_gh
        )
        recipe = await asyncio.to_thread(
            recipe_for,
            project,
            environment_of(project),
            checks,
            request.test_command,
            request.tests,
        )
        writer = _writer(project)
        async with open_runtime(
            project, agents=[writer] if writer else [], hidden=[suite]
        ) as runtime:
            if recipe.environment.services:  # a broken service would otherwise drop every commit
                start = await asyncio.to_thread(starting_task, project)
                await runtime.workspaces.try_services(
                    replace(start, environment=recipe.environment)
                )
            with open_journal(suite) as journal, open_rewriter(runtime, writer, journal) as model:
                observer.began(Result(COMMAND, "running"))
                miner = Miner(runtime, request, journal, recipe, lookup, model)
                mined = {entry.commit for entry in journal.entries.values() if entry.task}
                try:
                    commits = HistoryWalker(repository, recipe, mined).commits(head, known)
                    await miner.try_commits(commits, head)
                    await miner.rewrite_the_rest()
                except ExceptionGroup as group:
                    raise as_bakeoff_error(group) from None
                _warn_of_older_tasks(miner)
                return _result(miner, model.error if model else None)


def _writer(project: Project) -> AgentSpec | None:
    """Return the model that rewrites the instructions, if one was named."""
    writers = project.select_agents(None)
    if len(writers) > 1:
        raise UsageError("one model writes the instructions", "give one --model and --reasoning")
    return next(iter(writers), None)


def _warn_of_older_tasks(miner: Miner) -> None:
    """Warn if some of the suite's tasks were made with other settings than today's."""
    entries = (miner.journal.entries[key] for key in miner.seen)
    kept = (entry for entry in entries if not entry.reason)
    if older := [entry for entry in kept if entry.recipe != miner.recipe.digest]:
        miner.project.observer.warning(
            f"an earlier command made {count(len(older), 'task')} with another test command or "
            "other [workspace] settings, and those are unchanged; to use today's, "
            "mine into an empty folder"
        )


def _result(miner: Miner, error: BakeoffError | None) -> MineResult:
    commits = [miner.journal.entries[key] for key in miner.seen]
    names = [str(entry.task) for entry in commits if not entry.reason]
    findings = {name: findings_in(miner.suite / name) for name in names}
    tasks = [
        Artifact("task", miner.suite / name)
        for name in names
        if not miner.request.fair_only or findings[name].status == "passed"
    ]
    if not tasks and (names or any(entry.is_left_out for entry in commits)):
        hint = "--issues and --model improve instructions; without --fair-only all tasks are kept"
        error = error or BakeoffError("no commit made a task that passes both checks", hint)
    elif not tasks:
        hint = f"{miner.journal.path} says why; --since, --tests and --test-command may help"
        error = BakeoffError("no commit made a task", hint)
    return MineResult(
        COMMAND,
        "failed" if error else "succeeded",
        root=miner.suite,
        artifacts=[*tasks, Artifact("journal", miner.journal.path)],
        error=error,
        spent=miner.project.meter.spent,
        commits=commits,
        findings=findings,
    )
