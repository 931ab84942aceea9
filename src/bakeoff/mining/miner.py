"""Tries commits in parallel, and writes or drops the task of each."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from bakeoff.core.errors import BakeoffError
from bakeoff.core.outcomes import Stop
from bakeoff.core.text import one_line
from bakeoff.engine.runtime import Runtime
from bakeoff.mining.checking import change_strength, commit_instruction, require_passed
from bakeoff.mining.checkouts import Checkouts
from bakeoff.mining.history import Commit, require_tests_and_source
from bakeoff.mining.issue_lookup import IssueLookup
from bakeoff.mining.journal import Dropped, MinedCommit, MiningJournal, describe_reason
from bakeoff.mining.lock_files import LockFileRetry
from bakeoff.mining.proof import calibrate, temporary_factory
from bakeoff.mining.recipe import Recipe
from bakeoff.mining.requests import MineRequest
from bakeoff.mining.rewriting import Rewriter
from bakeoff.mining.suite import findings_in, task_name, write_task
from bakeoff.mining.updating import TaskUpdater
from bakeoff.quality.facts import commit_facts, patch_facts
from bakeoff.quality.findings import Findings


@dataclass
class Miner:
    """The state of one `tasks mine` command."""

    runtime: Runtime
    request: MineRequest
    journal: MiningJournal
    recipe: Recipe
    lookup: IssueLookup
    rewriter: Rewriter | None
    seen: dict[str, Commit] = field(default_factory=dict)
    kept: int = 0
    """How many tasks count towards `--limit`."""

    def __post_init__(self) -> None:
        self.project, self.suite = self.runtime.project, self.journal.path.parent
        self._scheduler, self._checkouts = self.runtime.scheduler, Checkouts(self.runtime)
        self._updater = TaskUpdater(self.runtime, self.journal, self.recipe, self._checkouts)
        self._limit, self._fair_only = self.request.limit or 0, self.request.fair_only
        self._sources = f"{self.lookup.digest} {self.rewriter.writer.name if self.rewriter else ''}"
        """What this command makes instructions with: the source of issues, and the model."""

    async def try_commits(self, commits: Iterator[Commit], head: str) -> None:
        """Try commits in parallel until `limit` tasks are kept or the history ends.

        No more are tried at once than could still be kept, so the result is always the newest ones.
        """
        running: set[asyncio.Task[None]] = set()
        timed: Recipe | None = None
        async with asyncio.TaskGroup() as group:
            while (not self._limit or self.kept < self._limit) and not self._model_stopped:
                running = {task for task in running if not task.done()}
                if 0 < self._limit <= self.kept + len(running):
                    await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                    continue
                if not (commit := await asyncio.to_thread(next, commits, None)):
                    break
                if commit.key in self.seen:
                    continue
                self.seen[commit.key] = commit
                if self._has_task(commit):
                    job = partial(self._revisit, commit)
                elif self._needs_trying(commit):
                    if timed is None:
                        tree = await asyncio.to_thread(self._checkouts.tree, head)
                        timed = await calibrate(self.runtime, self.recipe, tree, "HEAD")
                        self._prover = LockFileRetry(self.runtime, tree)
                    job = partial(self._try, commit, timed)
                else:
                    continue
                running.add(await self._scheduler.start_job(group, job))
        self.journal.save()

    async def rewrite_the_rest(self) -> None:
        """Have the model rewrite each instruction that has not been edited or rewritten yet.

        With `--fair-only`, that was done before each task was judged.
        """
        if not self.rewriter or self._fair_only:
            return
        async with asyncio.TaskGroup() as group:
            for key, commit in self.seen.items():
                if not self.journal.entries[key].reason:
                    job = partial(self._updater.rewrite, commit, self.rewriter)
                    await self._scheduler.start_job(group, job)

    @property
    def _model_stopped(self) -> bool:
        """Whether `--fair-only` needs the model, and it can no longer be called."""
        return bool(self._fair_only and self.rewriter and self.rewriter.error)

    def _has_task(self, commit: Commit) -> bool:
        """Return whether a commit's task is in the suite, and record if the user deleted it."""
        if not (entry := self.journal.entries.get(commit.key)) or not entry.task:
            return False
        is_there = (self.suite / entry.task).is_dir()
        self.journal.entries[commit.key] = replace(entry, reason=None if is_there else "deleted")
        return is_there

    def _needs_trying(self, commit: Commit) -> bool:
        """Return whether a commit's tests must be run. If not, record what happens to it."""
        entries, entry = self.journal.entries, self.journal.entries.get(commit.key)
        if entry and entry.task:
            return False
        if commit.skip_reason:
            reason, detail = commit.skip_reason
            entries[commit.key] = MinedCommit(commit.name, commit.subject, None, reason, detail)
            self._report_progress(entries[commit.key])
            return False
        if not entry or entry.recipe != self.recipe.digest or entry.reason == "error":
            return True
        if not self._fair_only:
            return entry.is_left_out
        return entry.reason == "unfair" and self._sources not in entry.judged_with

    async def _revisit(self, commit: Commit) -> None:
        """Improve a task that an earlier command wrote, and count it if it qualifies."""
        entries = self.journal.entries
        entry, lookup = entries[commit.key], self.lookup
        try:
            if not entry.model and (lookup.has_files or (lookup.uses_gh and entry.awaits_gh)):
                await self._updater.add_issues(commit, lookup)
            if self._fair_only:
                if self.rewriter:
                    await self._updater.rewrite(commit, self.rewriter)
                await self._updater.check(commit)
        except (BakeoffError, Stop) as error:
            self.project.observer.warning(f"{entry.task} was not updated: {error.message}")
        folder = self.suite / str(entry.task)
        self.kept += not self._fair_only or findings_in(folder).status == "passed"

    async def _try(self, commit: Commit, recipe: Recipe) -> None:
        """Write a commit's task if it makes one, and record the result."""
        blank = MinedCommit(commit.name, commit.subject)
        earlier = self.journal.entries.get(commit.key, blank)
        # Until it has a result, an interruption leaves the commit to be tried again.
        self.journal.entries[commit.key] = replace(
            blank, reason="error", detail="it was interrupted", cost_usd=earlier.cost_usd
        )
        update = partial(self.journal.update, commit.key, recipe=self.recipe.digest)
        name, findings = task_name(commit.subject, commit.key), None
        try:
            findings = await self._write(commit, recipe, name)
        except Dropped as dropped:
            used_sources = not (self.lookup.gh_failed or self._model_stopped)
            judged_with = dict.fromkeys((*earlier.judged_with, *[self._sources] * used_sources))
            update(reason=dropped.reason, detail=dropped.detail, judged_with=(*judged_with,))
            # Without a recipe it is tried again next time, when the clone may have the files.
            if missing := self._checkouts.missing_files(commit):
                update(recipe="", detail=f"{dropped.detail}; {missing}".lstrip("; "))
        except BakeoffError as error:
            update(detail=one_line(error.message, 400))
        else:
            update(task=name, reason=None, detail="")
            self.kept += 1
        self._report_progress(self.journal.entries[commit.key], findings)

    async def _write(self, commit: Commit, recipe: Recipe, name: str) -> Findings:
        """Prove and check a commit, and write its task. Raise `Dropped` if it makes none.

        With `--fair-only` the cheapest check comes first, and the model is paid last.
        """
        store = self.project.store
        change = await asyncio.to_thread(self._checkouts.change, commit, recipe)
        require_tests_and_source(change)
        if self._fair_only and not self.rewriter:
            issues = await asyncio.to_thread(self.lookup.linked, commit)
            instruction = await asyncio.to_thread(
                commit_instruction, store, commit, change, issues or ()
            )
            require_passed(instruction.fairness, "unfair")
        async with temporary_factory(self.runtime) as factory:
            change, proof = await self._prover.prove(change, factory)
            issues = await asyncio.to_thread(self.lookup.linked, commit)
            instruction = await asyncio.to_thread(
                commit_instruction, store, commit, change, issues or (), proof.fail_to_pass
            )
            if self._fair_only and not self.rewriter:
                require_passed(instruction.fairness, "unfair")
            strength = await change_strength(factory, change, proof)
        if self._fair_only:
            require_passed(strength, "weak" if strength.status == "flagged" else "unchecked")
            if self.rewriter:
                rewritten = await self.rewriter.rewrite(
                    commit, change, instruction.text, proof.fail_to_pass
                )
                instruction = rewritten or instruction
            require_passed(instruction.fairness, "unfair")
        findings = Findings(instruction.fairness, strength)
        metadata = {
            "commit": commit.name,
            **instruction.metadata(),
            **await asyncio.to_thread(patch_facts, store, change.source),
            **await asyncio.to_thread(commit_facts, self.project.repository, commit.name),
            **findings.metadata(),
        }
        await asyncio.to_thread(
            write_task, store, self.suite / name, change, proof, instruction.text, metadata
        )
        self.journal.update(
            commit.key, thin=instruction.is_thin, model=instruction.model, awaits_gh=issues is None
        )
        return findings

    def _report_progress(self, entry: MinedCommit, findings: Findings | None = None) -> None:
        if entry.reason in ("no_tests", "no_source"):  # too common to report one by one
            return
        ending = (
            f"dropped, as {describe_reason(entry.reason, entry.detail)}" if entry.reason else "kept"
        )
        if findings and findings.status == "flagged":
            ending += f", but flagged: {one_line(findings.reasons[0], 160)}"
        progress = f"{self.kept}/{self._limit}" if self._limit else f"{self.kept} kept"
        subject = one_line(entry.subject, 50)
        self.project.observer.working(f"[{progress}] {entry.commit[:7]} {subject}: {ending}")
