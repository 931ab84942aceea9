"""`bakeoff undo`: revert the last `apply`, completely or not at all."""

import shlex
import sqlite3
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bakeoff.core.agent_names import AgentNames, records_by_name
from bakeoff.core.errors import BakeoffError
from bakeoff.core.observer import Observer
from bakeoff.core.text import format_paths
from bakeoff.engine.options import Options
from bakeoff.engine.project import require_repository
from bakeoff.racing.applying.commit import PatchCommit
from bakeoff.racing.applying.files import FileSwap
from bakeoff.racing.applying.journal import Intent, Journal
from bakeoff.racing.applying.location import journal_folder
from bakeoff.racing.applying.plan import blocking_files, file_at
from bakeoff.racing.applying.record import record_applied
from bakeoff.racing.applying.recovery import run_to_end, transaction_lock
from bakeoff.racing.applying.transaction import TransactionResult, run_transaction
from bakeoff.racing.earlier_runs import split_writers
from bakeoff.report.race_result import UndoResult
from bakeoff.storage.ledger import Ledger


async def undo(options: Options, observer: Observer) -> UndoResult:
    """Revert the last apply. No settings are read, because the patch may have broken them."""
    repository = require_repository(options.cwd)
    if not journal_folder(repository).exists():
        raise _nothing_to_undo()
    async with transaction_lock(repository, observer) as (journal, result):
        # If recovery has just taken the patch out, continuing would undo the apply before it.
        if not result or result.is_applied:
            result = await run_to_end(lambda: undo_last(journal), observer)
    assert result
    names = _names_in(repository / ".bakeoff", result.intent.run)
    return UndoResult("undo", id=result.intent.run, undone=result.patch, names=names)


def _names_in(root: Path, run_id: str) -> AgentNames:
    """Return the shown names of a race's candidates. An undo works without the ledger too."""
    with suppress(BakeoffError, OSError, sqlite3.Error):
        if Ledger.exists(root):
            with Ledger(root, read_only=True) as ledger:
                return AgentNames.of_race(records_by_name(split_writers(ledger.records(run_id))[0]))
    return AgentNames()


def undo_last(journal: Journal) -> TransactionResult:
    """Restore the files that the last apply replaced. This blocks."""
    git, repository = journal.git, journal.git.repository
    if journal.last_branch.exists():
        branch = journal.last_branch.read_text()
        if git.resolve(f"refs/heads/{branch}"):
            raise BakeoffError(
                f"the last apply made the branch {branch}, and changed no file",
                f"`git branch -D {shlex.quote(branch)}` deletes it",
            )
    if not journal.last.exists():
        raise _nothing_to_undo()
    applied = journal.read(journal.last)
    _check_not_in_git(journal, applied)

    plan = applied.plan.reversed()
    current = {path: file_at(repository, path) for path in plan.paths}
    edited = [path for path, before, after in plan.files if current[path] not in (before, after)]
    remaining = tuple(change for change in plan.files if current[change.path] != change.after)
    plan = replace(plan, files=remaining)
    if edited := sorted({*edited, *blocking_files(repository, plan)}):
        raise BakeoffError(
            f"cannot undo, because files have been edited since the apply: {format_paths(edited)}",
            "nothing was changed; take those edits back, or revert the patch by hand",
        )
    intent = Intent("undo", applied.run, applied.agent, applied.trial, plan, git.resolve("HEAD"))
    if applied.plan.files and not plan.files:
        # Keep the saved files, because the patch may come back, as it does from a stash.
        record_applied(repository, applied.run, None)
        return TransactionResult(intent, finished=True)
    earlier = FileSwap(repository, journal.last, applied.plan)
    FileSwap(repository, journal.new_scratch(), plan).prepare_from(earlier)
    return run_transaction(journal, intent)


def _check_not_in_git(journal: Journal, applied: Intent) -> None:
    """Raise if the patch is committed or staged, since restoring files would not revert it."""
    git = journal.git
    if commit := PatchCommit(git, journal.last, applied).find():
        raise BakeoffError(
            f"the last apply was committed as {commit[:12]}, and undo does not change history",
            f"`git revert {commit[:12]}` takes it back",
        )
    index, head = git.index_entries(), git.commit_entries(git.resolve("HEAD"))
    paths = applied.paths
    if changed := sorted(path for path in paths if index.get(path) != applied.index.get(path)):
        if any(index.get(path) != head.get(path) for path in changed):
            raise BakeoffError(
                f"cannot undo, because files have been staged since the apply: "
                f"{format_paths(changed)}",
                "nothing was changed; unstage them with `git restore --staged`, and undo again",
            )
        raise BakeoffError(
            f"cannot undo, because commits have changed files since the apply: "
            f"{format_paths(changed)}",
            "nothing was changed; if you committed the patch, `git revert` takes it back",
        )


def _nothing_to_undo() -> BakeoffError:
    return BakeoffError("there is no apply to undo", "only the last apply can be undone, once")
