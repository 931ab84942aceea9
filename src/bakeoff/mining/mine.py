"""The `tasks mine` command, which turns commits that make failing tests pass into tasks."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from bakeoff.core.agent import AgentSpec
from bakeoff.core.codec import encode
from bakeoff.core.errors import BakeoffError, UsageError, as_bakeoff_error
from bakeoff.core.files import MAX_INSTRUCTION_BYTES, read_text
from bakeoff.core.observer import Observer
from bakeoff.core.outcomes import Stop
from bakeoff.core.result import Artifact, Result
from bakeoff.core.text import one_line
from bakeoff.core.usage import Usage, spend_json
from bakeoff.engine.options import Options
from bakeoff.engine.project import Project
from bakeoff.engine.run import Run
from bakeoff.engine.runtime import Runtime, open_runtime
from bakeoff.engine.working_tree import environment_of, starting_task
from bakeoff.mining.change import Change
from bakeoff.mining.checkouts import Checkouts
from bakeoff.mining.history import Commit, HistoryWalker, require_tests_and_source, resolve
from bakeoff.mining.instruction import (
    Rewrite,
    compose_instruction,
    is_thin,
    join_messages,
    replace_instruction,
)
from bakeoff.mining.journal import (
    Dropped,
    MinedCommit,
    MiningJournal,
    describe_reason,
    open_journal,
)
from bakeoff.mining.names import needed_names
from bakeoff.mining.proof import calibrate, prove
from bakeoff.mining.recipe import Recipe, recipe_for
from bakeoff.mining.requests import MineRequest
from bakeoff.mining.suite import resolve_suite, task_name, write_task
from bakeoff.racing.repository import open_repository
from bakeoff.report.standings import total
from bakeoff.storage import ask_git

COMMAND = "tasks mine"


@dataclass(frozen=True)
class MineResult(Result):
    """What happened to each commit, and what writing the instructions cost."""

    commits: Sequence[MinedCommit] = ()
    """Every commit that was examined, in this run or an earlier one, newest first."""
    spent: Usage = Usage()

    def _own_keys(self) -> dict[str, Any]:
        commits = [encode(commit) for commit in self.commits]
        for commit in commits:
            del commit["recipe"]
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
        given = (environment_of(project), checks, request.test_command, request.tests)
        recipe = await asyncio.to_thread(recipe_for, project, *given)
        writers = _writers(project)
        async with open_runtime(project, agents=writers, hidden=[suite]) as runtime:
            if recipe.environment.services:  # or else every commit would be dropped for it
                start = await asyncio.to_thread(starting_task, project)
                await runtime.workspaces.try_services(
                    replace(start, environment=recipe.environment)
                )
            with open_journal(suite) as journal:
                observer.began(Result(COMMAND, "running"))
                miner = _Miner(runtime, suite, journal, recipe, request.limit or 0)
                try:
                    await miner.try_commits(
                        HistoryWalker(repository, recipe).commits(head, known), head
                    )
                    error = await miner.rewrite(writers[0]) if writers else None
                except ExceptionGroup as group:
                    raise as_bakeoff_error(group) from None
                return _result(miner, error)


def _writers(project: Project) -> list[AgentSpec]:
    """Return the model that rewrites the instructions, as a list of one or none."""
    writers = project.select_agents(None)
    if len(writers) > 1:
        raise UsageError("one model writes the instructions", "give one --model and --reasoning")
    return writers


@dataclass
class _Miner:
    """The state of one `tasks mine` command."""

    runtime: Runtime
    suite: Path
    journal: MiningJournal
    recipe: Recipe
    limit: int
    seen: dict[str, Commit] = field(default_factory=dict)
    kept: int = 0

    def __post_init__(self) -> None:
        self.project = self.runtime.project
        self._repository = self.project.repository
        self._checkouts = Checkouts(self.runtime)
        self._scheduler = self.runtime.scheduler

    async def try_commits(self, commits: Iterator[Commit], head: str) -> None:
        """Try commits in parallel until `limit` tasks are kept or the history ends.

        No more are tried at once than could still be kept, so the result is always the newest ones.
        """
        running: set[asyncio.Task[None]] = set()
        timed: Recipe | None = None
        async with asyncio.TaskGroup() as group:
            while not self.limit or self.kept < self.limit:
                running = {task for task in running if not task.done()}
                if 0 < self.limit <= self.kept + len(running):
                    await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                elif not (commit := await asyncio.to_thread(next, commits, None)):
                    break
                elif self._needs_trying(commit):
                    if timed is None:
                        tree = await asyncio.to_thread(self._checkouts.tree, head)
                        timed = await calibrate(self.runtime, self.recipe, tree, "HEAD")
                    job = partial(self._try, commit, timed)
                    running.add(await self._scheduler.start_job(group, job))
        self.journal.save()

    def _needs_trying(self, commit: Commit) -> bool:
        """Return whether a commit's tests must be run. If not, record what happens to it."""
        if commit.key in self.seen:
            return False
        self.seen[commit.key] = commit
        entries, entry = self.journal.entries, self.journal.entries.get(commit.key)
        if entry and entry.task:
            is_there = (self.suite / entry.task).is_dir()
            self.kept += is_there
            entries[commit.key] = replace(entry, reason=None if is_there else "deleted")
        elif commit.skip_reason:
            reason, detail = commit.skip_reason
            entries[commit.key] = MinedCommit(commit.name, commit.subject, None, reason, detail)
            self._report_progress(entries[commit.key])
        else:
            return not entry or entry.recipe != self.recipe.digest or entry.reason == "error"
        return False

    async def _try(self, commit: Commit, recipe: Recipe) -> None:
        """Prove one commit, write its task if it makes one, and record the result."""
        entry = MinedCommit(commit.name, commit.subject, recipe=self.recipe.digest)
        store, name = self.project.store, task_name(commit.subject, commit.key)
        try:
            change = await asyncio.to_thread(self._checkouts.change, commit, recipe)
            require_tests_and_source(change)
            proof = await prove(self.runtime, change)
            text, names = await self._instruction_parts(commit, change)
            entry = replace(entry, thin=is_thin(text))
            metadata = {"commit": commit.name, "instruction": "messages", "thin": entry.thin}
            parts = (change, proof, compose_instruction(text, names), metadata)
            await asyncio.to_thread(write_task, store, self.suite / name, *parts)
        except Dropped as dropped:
            entry = replace(entry, reason=dropped.reason, detail=dropped.detail)
            if gap := self._checkouts.gap(commit):  # with no recipe, it is tried again next time
                entry = replace(entry, recipe="", detail=f"{entry.detail}; {gap}".lstrip("; "))
        except BakeoffError as error:
            entry = replace(entry, reason="error", detail=one_line(error.message, 400))
        else:
            entry = replace(entry, task=name)
            self.kept += 1
        self.journal.entries[commit.key] = entry
        self.journal.save()
        self._report_progress(entry)

    async def rewrite(self, writer: AgentSpec) -> BakeoffError | None:
        """Have a model rewrite each instruction that has not been edited or rewritten yet.

        Return the error that stopped the rewriting, if any.
        """
        entries = self.journal.entries
        commits = [
            commit
            for key, commit in self.seen.items()
            if not (entries[key].reason or entries[key].model)
        ]
        if not commits:
            return None
        # The run exists so that `bakeoff list` shows what the model calls cost.
        details = {"title": f"instructions in {self.suite.name}"}
        with self.project.start_run(COMMAND, details, quiet=True) as run:
            error = await self._rewrite_all(commits, writer, run)
            run.finish(Result(COMMAND, "failed" if error else "succeeded"))
        return error

    async def _rewrite_all(
        self, commits: Sequence[Commit], writer: AgentSpec, run: Run
    ) -> BakeoffError | None:
        stops: list[Stop] = []

        async def rewrite_one(commit: Commit) -> None:
            async with self._scheduler.job_slot():
                try:
                    if not stops:
                        await self._rewrite(commit, Rewrite(self.runtime, run, writer))
                except Stop as stop:
                    stops.append(stop)

        async with asyncio.TaskGroup() as group:
            for commit in commits:
                group.create_task(rewrite_one(commit))
        if not stops:
            return None
        hint = stops[0].hint or "the same command resumes from here"
        return BakeoffError(f"{stops[0].message}; some tasks keep their commits' messages", hint)

    async def _rewrite(self, commit: Commit, rewrite: Rewrite) -> None:
        entry, observer = self.journal.entries[commit.key], self.project.observer
        folder, model = self.suite / str(entry.task), rewrite.agent.name
        change = await asyncio.to_thread(self._checkouts.change, commit, self.recipe)
        text, names = await self._instruction_parts(commit, change)
        mined = compose_instruction(text, names)
        if read_text(folder / "instruction.md", MAX_INSTRUCTION_BYTES, "instruction") != mined:
            observer.notice(f"{entry.task}: its instruction was edited, so it stays")
            return
        try:
            text, problem = await rewrite.ask(change, mined)
            if problem:
                observer.warning(f"{entry.task} keeps its commits' messages: {model}: {problem}")
            else:
                replace_instruction(folder, compose_instruction(text, names), model)
                entry = replace(entry, model=model, thin=False)
                observer.working(f"rewrote the instruction of {entry.task}")
        finally:
            cost = total([entry.cost_usd, rewrite.usage.cost_usd])
            self.journal.entries[commit.key] = replace(entry, cost_usd=cost)
            self.journal.save()

    async def _instruction_parts(self, commit: Commit, change: Change) -> tuple[str, str]:
        """Return the commit messages, and the section about the names that tests need."""
        names = await asyncio.to_thread(needed_names, self.project.store, change)
        return join_messages(commit.messages), names

    def _report_progress(self, entry: MinedCommit) -> None:
        if entry.reason in ("no_tests", "no_source"):  # too common to report one by one
            return
        ending = (
            f"dropped, as {describe_reason(entry.reason, entry.detail)}" if entry.reason else "kept"
        )
        ending += ", with a thin instruction" * (entry.thin and not entry.reason)
        progress = f"{self.kept}/{self.limit}" if self.limit else f"{self.kept} kept"
        subject = one_line(entry.subject, 50)
        self.project.observer.working(f"[{progress}] {entry.commit[:7]} {subject}: {ending}")


def _result(miner: _Miner, error: BakeoffError | None) -> MineResult:
    commits = [miner.journal.entries[key] for key in miner.seen]
    tasks = [
        Artifact("task", miner.suite / str(entry.task)) for entry in commits if not entry.reason
    ]
    if not tasks:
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
    )
