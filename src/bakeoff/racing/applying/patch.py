"""Applies one candidate to the working tree, as a commit, or on a new branch. This blocks."""

from dataclasses import replace

from bakeoff.core.candidate import Candidate, Entry
from bakeoff.core.errors import BakeoffError
from bakeoff.core.files import write_atomic
from bakeoff.core.text import format_paths
from bakeoff.racing.applying.branch import check_branch_name, create_branch, patched_tree
from bakeoff.racing.applying.commit import check_ready, entries_to_commit
from bakeoff.racing.applying.files import FileSwap
from bakeoff.racing.applying.journal import Intent, Journal
from bakeoff.racing.applying.plan import Plan, file_changes, make_plan
from bakeoff.racing.applying.record import record_applied
from bakeoff.racing.applying.transaction import TransactionResult, run_transaction
from bakeoff.storage import Store
from bakeoff.storage.checkout import sparse_entries, sparse_paths


def apply_to_working_tree(
    journal: Journal,
    store: Store,
    candidate: Candidate,
    intent: Intent,
    *,
    merge: bool = False,
    message: str | None = None,
) -> TransactionResult:
    """Write the patch and, given a message, commit it. `intent` says whose patch it is."""
    git, scratch = journal.git, journal.new_scratch()
    head = git.resolve("HEAD")
    sparse: dict[str, Entry | None] = dict.fromkeys(sparse_paths(git.repository, candidate.paths))
    sparse |= sparse_entries(store, git.repository, sparse) if sparse else {}
    plan, patch = make_plan(store, git.repository, candidate, sparse, merge=merge)
    staged = {}
    if message:
        check_ready(git.repository)
        staged = entries_to_commit(git, store, head, patch, scratch)
    elif absent := [path for path, _, after in patch if path in plan.sparse and not after]:
        raise BakeoffError(
            f"the patch deletes files outside the sparse checkout: {format_paths(absent)}",
            "nothing was applied; use --commit or --to-branch, or add their folders with "
            "`git sparse-checkout add`",
        )
    if not (plan or staged):
        result = TransactionResult(intent, finished=True)
        record_applied(git.repository, intent.run, result.patch)
        return result
    paths = {change.path for change in patch}
    intent = replace(
        intent,
        plan=plan,
        head=head,
        index={path: entry for path, entry in git.index_entries().items() if path in paths},
        flags={
            path: flag
            for path, flag in git.index_flags().items()
            if path in paths and path not in plan.sparse
        },
        staged=staged,
    )
    FileSwap(git.repository, scratch, plan).prepare_from_store(store)
    return run_transaction(journal, intent, message or "")


def apply_to_branch(
    journal: Journal,
    store: Store,
    candidate: Candidate,
    intent: Intent,
    *,
    name: str,
    message: str,
) -> TransactionResult:
    """Commit the patch on a new branch that starts at HEAD.

    If it no longer fits there, the branch starts at `intent.head`, where the race began.
    """
    git, scratch = journal.git, journal.new_scratch()
    check_branch_name(git.repository, name)
    patch, parent = file_changes(store, candidate), git.resolve("HEAD")
    try:
        tree = patched_tree(git, store, parent, patch, scratch)
    except BakeoffError:
        if not intent.head or git.resolve(intent.head) in ("", parent):
            raise
        parent = intent.head
        tree = patched_tree(git, store, parent, patch, scratch)
    if parent and tree == git.line("rev-parse", f"{parent}^{{tree}}"):
        raise BakeoffError("the patch is already committed", "no branch was made")
    write_atomic(journal.last_branch, name)
    try:
        commit = create_branch(git, name, parent, tree, message)
    except BakeoffError:
        journal.last_branch.unlink()
        raise
    intent = replace(intent, plan=Plan(tuple(patch)), head=parent)
    result = TransactionResult(intent, finished=True, commit=commit, branch=name)
    record_applied(git.repository, intent.run, result.patch)
    return result
