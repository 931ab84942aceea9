"""Frees disk space. The ledger, the trials' folders and every candidate's changes are kept."""

import asyncio
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bakeoff.admin.lookup import locate, roots
from bakeoff.config import load_settings
from bakeoff.core.candidate import Digest
from bakeoff.core.details import RunDetails
from bakeoff.core.errors import BakeoffError, UsageError
from bakeoff.core.events import Frozen, Started, saved_session
from bakeoff.core.records import RunRecord, TrialRecord
from bakeoff.core.result import Result
from bakeoff.core.task import Task
from bakeoff.core.trial import scratch_name
from bakeoff.engine.trust import trusted_policy
from bakeoff.storage import Store, remove
from bakeoff.storage.chat_copies import ChatCopies
from bakeoff.storage.ledger import Ledger
from bakeoff.storage.ledger.lock import exclusive_root_lock
from bakeoff.storage.ledger.root import LEDGER, RESTORE_HINT, trial_folders
from bakeoff.storage.ledger.transitions import advance
from bakeoff.workspaces import prune_images, prune_scratch

_BLOB = re.compile(r"[0-9a-f]{64}(\.\w+\.tmp)?")
"""A blob's name. While the root is locked, a temporary one can only be from a killed command."""


@dataclass(frozen=True)
class _InUse:
    """What one root still needs."""

    store: Store
    blobs: set[Digest]
    images: set[str]
    scratch: list[str]


@dataclass(frozen=True, kw_only=True)
class PruneResult(Result):
    """How much `prune` deleted, or would delete in a dry run."""

    scratch_bytes: int
    stored_bytes: int
    images: int
    dry_run: bool
    busy: Sequence[Path]
    """The roots that were skipped because another command is using them."""

    def _own_keys(self) -> dict[str, Any]:
        return {
            "scratch_bytes": self.scratch_bytes,
            "stored_bytes": self.stored_bytes,
            "dry_run": self.dry_run,
            "busy": [str(root) for root in self.busy],
            "images": self.images,
        }


def prune(
    cwd: Path,
    *,
    run: str | None = None,
    every_run: bool = False,
    images: bool = False,
    dry_run: bool = False,
    bench_root: Path | None = None,
) -> PruneResult:
    """Delete unused scratch folders, caches and unreferenced blobs. This does blocking I/O.

    For the race `run`, or `every_run`, also delete the starting files that no candidate touched,
    and the agents' saved sessions.
    With `images`, also delete the candidates that are images, except those of unfinished trials.
    Every root is locked and read before anything is deleted, so damage in one deletes nothing.
    """
    policy = trusted_policy(load_settings(cwd, here=True))
    named = {locate(cwd, run, ["run"]).run.id} if run else set()
    every_root = roots(cwd, bench_root)
    stores = [Store(root / "store") for root in every_root]
    stored, removed, busy, plans = 0, 0, [], []
    with ExitStack() as locks:
        for root in every_root:
            if locks.enter_context(exclusive_root_lock(root)):
                plans.append(_in_use(root, named, every_run=every_run, images=images))
            else:
                busy.append(root)
        for plan in plans:
            store = plan.store
            stored += _delete_blobs(store, plan.blobs, dry_run)
            if not dry_run:  # the first release left these when an apply was killed
                for staging in store.root.parent.glob(".apply-*"):
                    remove(staging)
            removed += asyncio.run(prune_images(store, plan.images, plan.scratch, dry_run=dry_run))
        keep = {plan.store: plan.scratch for plan in plans}
        scratch = prune_scratch(policy, keep, others=stores, dry_run=dry_run)
    stored += _prune_chat_copies(dry_run)
    return PruneResult(
        "prune",
        scratch_bytes=scratch,
        stored_bytes=stored,
        images=removed,
        dry_run=dry_run,
        busy=busy,
    )


def _prune_chat_copies(dry_run: bool) -> int:
    """Delete the copies of files that no saved chat's `/diff` needs, and return their size."""
    copies = ChatCopies()
    if not copies.store.root.is_dir():
        return 0
    with exclusive_root_lock(copies.store.root) as has_lock:
        try:
            needed = set(copies.needed_blobs())
        except (BakeoffError, OSError):  # an unreadable chat may need any of them
            return 0
        return _delete_blobs(copies.store, needed, dry_run) if has_lock else 0


def _in_use(root: Path, named: Collection[str], *, every_run: bool, images: bool) -> _InUse:
    """Return what a root still needs. Raise `UsageError` if the root is damaged."""
    store = Store(root / "store")
    try:
        with Ledger(root, read_only=True) as ledger:
            ledger.check()
            _refuse_unknown_folders(ledger)
            records = [_up_to_date_record(ledger, record) for record in ledger.all_records()]
            pruned_runs = [
                run.id for run in ledger.runs() if _drops_starting_files(run, named, every_run)
            ]
            return _InUse(
                store,
                set(_needed_blobs(ledger, records, store, pruned_runs)),
                set(_images(records, store, finished=not images)),
                [name for record in records for name in _scratch_of(ledger, record)],
            )
    except BakeoffError as error:
        raise UsageError(f"nothing was deleted: {error.message}", error.hint) from None


def _refuse_unknown_folders(ledger: Ledger) -> None:
    """Raise `UsageError` if the root has a trial's folder that the ledger does not list."""
    known = {record.dir.casefold() for record in ledger.all_records()}
    for folder in trial_folders(ledger.root):
        if str(folder.relative_to(ledger.root)).casefold() not in known:
            raise _outdated_error(ledger, folder)


def _up_to_date_record(ledger: Ledger, record: TrialRecord) -> TrialRecord:
    """Return the record, adding a candidate that was saved just before the command was killed.

    Raise `UsageError` if the ledger is further behind the trial's events than that.
    """
    folder = ledger.folder(record)
    events = folder.events()
    latest = next((event for event in events[::-1] if isinstance(event, Started | Frozen)), None)
    if isinstance(latest, Frozen) and latest.candidate != record.candidate:
        if latest is events[-1] and not record.candidate:
            return advance(record, latest)
        raise _outdated_error(ledger, folder.path)
    if isinstance(latest, Started) and latest.attempt > ledger.attempts(record.id):
        raise _outdated_error(ledger, folder.path)
    return record


def _outdated_error(ledger: Ledger, folder: Path) -> UsageError:
    return UsageError(
        f"{ledger.root / LEDGER} does not record the work in {folder}, so it may be an older copy "
        "or have lost its -wal file",
        RESTORE_HINT,
    )


def _drops_starting_files(run: RunRecord, named: Collection[str], every_run: bool) -> bool:
    """Return whether to delete a run's untouched starting files.

    Naming a race includes the runs that judged or reduced it, since they share those files.
    Its revisions are races of their own.
    """
    origin = RunDetails.of(run).made_from if run.command != "run" else None
    is_named = run.id in named or (origin is not None and origin.id in named)
    return run.command != "bench" and (every_run or is_named)


def _scratch_of(ledger: Ledger, record: TrialRecord) -> list[str]:
    """Return the scratch folders to keep: they hold the only copy of an unfinished trial's work."""
    if record.candidate or not record.outcome.retried:
        return []
    return [scratch_name(record.id, attempt + 1) for attempt in range(ledger.attempts(record.id))]


def _images(records: list[TrialRecord], store: Store, *, finished: bool) -> Iterator[str]:
    """Yield the images to keep: those of unfinished trials and, with `finished`, all others."""
    for record in records:
        if record.image and record.candidate and (finished or record.outcome.retried):
            yield store.candidate(record.candidate).image or record.image


def _needed_blobs(
    ledger: Ledger, records: list[TrialRecord], store: Store, pruned_runs: Collection[str]
) -> Iterator[Digest]:
    """Yield the digest of every blob that must be kept."""
    pruned_trials = {record.id for run_id in pruned_runs for record in ledger.records(run_id)}
    whole_trees: set[Digest] = set()
    for record in records:
        task = ledger.task_of(record.id)
        yield task.base
        whole_trees.update(_trees(task), [] if record.id in pruned_trials else [task.base])
        if task.from_working_tree and record.id not in pruned_trials:
            session = saved_session(ledger.folder(record).events())
            whole_trees.update([session] if session and store.has(session) else [])
        if (variant := record.agent.variant) and variant.contents:
            whole_trees.add(variant.contents)
        if task.revision:
            yield task.revision.history
        revised = task.revision.candidate if task.revision else None
        for digest in filter(None, (record.candidate, revised)):
            yield digest
            candidate = store.candidate(digest)
            base = store.tree(candidate.base)
            yield candidate.base
            yield from (entry.sha256 for entry in candidate.changed.values())
            yield from (base[path].sha256 for path in candidate.paths if path in base)
    for tree in whole_trees:
        yield tree
        yield from (entry.sha256 for entry in store.tree(tree).values())


def _trees(task: Task) -> list[Digest]:
    """Return the digests of a task's trees, other than its base."""
    separate = task.verifier_task and task.verifier_task.base
    named = (task.solution, task.context, task.verifier and task.verifier.files, separate)
    return [digest for digest in named if digest]


def _delete_blobs(store: Store, needed: Collection[Digest], dry_run: bool) -> int:
    """Delete the blobs that are not needed, and return their size in bytes."""
    freed = 0
    for path in store.root.glob("??/*"):
        name = path.parent.name + path.name
        if name not in needed and _BLOB.fullmatch(name):
            freed += path.stat().st_size
            if not dry_run:
                path.unlink()
    return freed
