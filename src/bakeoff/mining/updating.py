"""Updates a task that is already in the suite: its instruction, and its findings."""

import asyncio
import re
from dataclasses import dataclass, replace
from pathlib import Path

from bakeoff.engine.runtime import Runtime
from bakeoff.mining.checking import Instruction, commit_instruction
from bakeoff.mining.checkouts import Checkouts
from bakeoff.mining.history import Commit
from bakeoff.mining.instruction import compose_instruction, join_messages
from bakeoff.mining.issue_lookup import IssueLookup
from bakeoff.mining.journal import MiningJournal
from bakeoff.mining.proof import temporary_factory
from bakeoff.mining.recipe import Recipe
from bakeoff.mining.rewriting import Rewriter
from bakeoff.mining.suite import findings_in
from bakeoff.quality.checks import fairness_of, strength_of
from bakeoff.quality.facts import missing_facts
from bakeoff.quality.findings import (
    NO_VERDICT,
    Finding,
    Findings,
    checked_hashes,
    current_labels,
    is_as_written,
)
from bakeoff.tasks import LoadedTask, load_task
from bakeoff.tasks.writing import update_metadata, write_instruction
from bakeoff.workspaces import solve

_FIRST_RELEASE_NAMES = re.compile(
    r"(\nThe tests use these new names and signatures:\n(\nIn `.*`:\n\n(- `.*`\n)+)+)?"
)


@dataclass
class TaskUpdater:
    """Updates the tasks of one suite. An instruction that the user edited is never replaced."""

    runtime: Runtime
    journal: MiningJournal
    recipe: Recipe
    checkouts: Checkouts

    async def add_issues(self, commit: Commit, lookup: IssueLookup) -> None:
        """Put the text of a commit's issues into its task's instruction."""
        issues = await asyncio.to_thread(lookup.linked, commit)
        if issues and (loaded := await self._load_unedited(commit)):
            change = await asyncio.to_thread(self.checkouts.change, commit, self.recipe)
            store = self.runtime.project.store
            instruction = await asyncio.to_thread(
                commit_instruction, store, commit, change, issues, _failing(loaded)
            )
            if instruction.source == "issue" and instruction.text != loaded.task.instruction:
                self._replace(commit, loaded, instruction)
        self.journal.update(commit.key, awaits_gh=issues is None)

    async def rewrite(self, commit: Commit, rewriter: Rewriter) -> None:
        """Have the model rewrite a task's instruction, or repeat a review that gave no verdict."""
        model = self.journal.entries[commit.key].model
        reasons = findings_in(self._folder(commit)).fairness.reasons
        others = [reason for reason in reasons if not reason.startswith(NO_VERDICT)]
        if rewriter.error or (model and len(others) == len(reasons)):
            return
        if loaded := await self._load_unedited(commit):
            change = await asyncio.to_thread(self.checkouts.change, commit, self.recipe)
            text, failing = loaded.task.instruction, _failing(loaded)
            if model:
                written = Instruction(text, "model", Finding.of(others), model=model)
                reviewed = await rewriter.review(commit, change, written, failing)
                self._replace(commit, loaded, reviewed)
            elif instruction := await rewriter.rewrite(commit, change, text, failing):
                self._replace(commit, loaded, instruction)

    async def check(self, commit: Commit) -> None:
        """Judge a task's instruction as it stands, and its tests if they were never judged."""
        project, folder = self.runtime.project, self._folder(commit)
        loaded = await asyncio.to_thread(load_task, folder, project.store)
        project.trust.add_task(loaded)
        task, before = loaded.task, _findings(loaded)
        if not task.verifier:
            return
        async with temporary_factory(self.runtime) as factory:
            reference = await solve(factory, task)
            fairness, _ = await asyncio.to_thread(fairness_of, project.store, loaded, reference)
            findings = replace(before, fairness=fairness)
            if fairness.status == "passed" and not (
                before.strength.status == "passed" or before.strength.reasons
            ):
                await factory.prepare(task)
                findings = replace(findings, strength=await strength_of(factory, task, reference))
        facts = await asyncio.to_thread(missing_facts, project.store, loaded, reference)
        update_metadata(folder / "project.toml", facts | findings.metadata() | checked_hashes(task))

    async def _load_unedited(self, commit: Commit) -> LoadedTask | None:
        project, folder = self.runtime.project, self._folder(commit)
        loaded = await asyncio.to_thread(load_task, folder, project.store)
        if _is_unedited(loaded, commit):
            return loaded
        project.observer.notice(f"{folder.name}: its instruction was edited, so it stays")
        return None

    def _replace(self, commit: Commit, loaded: LoadedTask, instruction: Instruction) -> None:
        """Write a task's new instruction and its fairness finding."""
        folder = self._folder(commit)
        findings = replace(_findings(loaded), fairness=instruction.fairness)
        hashes = checked_hashes(replace(loaded.task, instruction=instruction.text))
        metadata = instruction.metadata() | findings.metadata() | hashes
        if instruction.text == loaded.task.instruction:
            update_metadata(folder / "project.toml", metadata)
        else:
            write_instruction(folder, instruction.text, metadata)
        self.journal.update(commit.key, model=instruction.model, thin=instruction.is_thin)
        self.runtime.project.observer.working(f"rewrote the instruction of {folder.name}")

    def _folder(self, commit: Commit) -> Path:
        return self.journal.path.parent / str(self.journal.entries[commit.key].task)


def _is_unedited(loaded: LoadedTask, commit: Commit) -> bool:
    """Return whether a task's instruction is still as mining wrote it."""
    text = loaded.task.instruction
    if "instruction_hash" in loaded.labels:
        return is_as_written(loaded.labels, text)
    messages = compose_instruction(join_messages(commit.messages), "")
    return text.startswith(messages) and bool(_FIRST_RELEASE_NAMES.fullmatch(text, len(messages)))


def _findings(loaded: LoadedTask) -> Findings:
    return Findings.from_labels(current_labels(loaded.labels, loaded.task))


def _failing(loaded: LoadedTask) -> tuple[str, ...]:
    return tuple(loaded.task.verifier.fail_to_pass or ()) if loaded.task.verifier else ()
