"""Runs an apply or an undo, and either finishes it or rolls all of it back. This blocks."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from bakeoff.core.details import AppliedPatch
from bakeoff.core.errors import BakeoffError, as_bakeoff_error
from bakeoff.core.text import format_paths, one_line
from bakeoff.racing.applying.commit import PatchCommit
from bakeoff.racing.applying.files import FileSwap
from bakeoff.racing.applying.journal import Intent, Journal
from bakeoff.racing.applying.plan import file_at
from bakeoff.racing.applying.record import record_applied
from bakeoff.storage import remove


@dataclass(frozen=True)
class TransactionResult:
    """How a transaction ended."""

    intent: Intent
    finished: bool
    """False if it was rolled back."""
    commit: str | None = None
    branch: str | None = None
    left: Sequence[str] = ()
    """The files that a rollback left alone, because they were edited or committed meanwhile."""
    altered: Sequence[str] = ()
    """The paths in which the commit differs from the patch, because a hook changed them."""

    @property
    def is_applied(self) -> bool:
        """Whether the patch is in place: an apply was finished, or an undo was rolled back."""
        return self.finished == (self.intent.action == "apply")

    def describe(self) -> str:
        """Return a phrase for the state that the repository is in."""
        patch = f"the patch of {self.intent.agent}"
        if self.branch:
            return f"{patch} is on the branch {self.branch}"
        if self.commit:
            return f"{patch} is applied, and committed as {self.commit[:12]}"
        state = f"{patch} is {'applied' if self.is_applied else 'not applied'}"
        if not self.left:
            return state
        return (
            f"{state}, except perhaps in files that you or a hook changed meanwhile, "
            f"which were left as they are: {format_paths(self.left)}; before you try again, save "
            "what you need from them, and restore them with `git restore` (or delete a new one)"
        )

    @property
    def patch(self) -> AppliedPatch:
        """The patch that the transaction applied or undid."""
        intent = self.intent
        return AppliedPatch(
            intent.agent, intent.trial, sorted(intent.paths), self.commit, self.branch
        )


def run_transaction(journal: Journal, intent: Intent, message: str = "") -> TransactionResult:
    """Write the files that are prepared in the journal's scratch folder, and commit them if asked.

    If that fails it is rolled back, and the error's hint says what state the repository is in.
    """
    if intent.staged:
        PatchCommit(journal.git, journal.scratch, intent).prepare()
    journal.begin(intent)
    transaction = _Transaction(journal, intent)
    try:
        transaction.files.write()
        if intent.staged:
            transaction.commit.make(message)
    except (BakeoffError, OSError) as failure:
        result = transaction.end(may_finish=False)
        if result.finished:  # git failed after the commit, as when a post-commit hook is stopped
            return result
        error = as_bakeoff_error(failure)
        if isinstance(failure, OSError) and (place := failure.filename2 or failure.filename):
            cause = f"cannot write {one_line(str(place))}: {failure.strerror}"
            error = BakeoffError(cause, "fix that and run again")
        hint = f"{result.describe()}; {error.hint or 'the same command tries again'}"
        raise BakeoffError(error.message, hint, error.detail) from None
    return transaction.end(may_finish=True, succeeded=True)


def recover(journal: Journal) -> TransactionResult | None:
    """Finish or roll back the transaction of a command that was interrupted, if there is one."""
    remove(journal.scratch)
    for folder in (journal.pending, journal.rolling_back):
        if folder.exists():
            return _Transaction(journal, journal.read(folder)).end(may_finish=True)
    return None


class _Transaction:
    """A transaction whose intent is in the journal, and which has not ended yet."""

    def __init__(self, journal: Journal, intent: Intent) -> None:
        self._journal, self._intent, self._git = journal, intent, journal.git
        self._open()

    def _open(self) -> None:
        """Point `files` and `commit` at the transaction's folder, which a rollback renames."""
        journal = self._journal
        folder = journal.pending if journal.pending.exists() else journal.rolling_back
        self.files = FileSwap(self._git.repository, folder, self._intent.plan)
        self.commit = PatchCommit(self._git, folder, self._intent)

    def end(self, *, may_finish: bool, succeeded: bool = False) -> TransactionResult:
        """Finish the transaction or roll it back.

        One with a commit is finished if that commit exists. Any other is finished if it
        `succeeded`, or with `may_finish` if `_write_the_rest` completes it.
        """
        try:
            if not self._journal.pending.exists():
                return self._roll_back()
            if self._intent.staged:
                self.commit.remove_stale_locks()
                commit = self.commit.find() or (self._git.resolve("HEAD") if succeeded else None)
                return self._finish(commit) if commit else self._roll_back()
            if succeeded or (may_finish and self._write_the_rest()):
                return self._finish(None)
            return self._roll_back()
        except (BakeoffError, OSError) as failure:
            error = as_bakeoff_error(failure)
            raise BakeoffError(
                f"the {self._intent.action} of the patch of {self._intent.agent} is unfinished: "
                + error.message,
                f"{error.hint or 'fix that'}; the next bakeoff command then finishes it or rolls "
                "it back",
                error.detail,
            ) from None

    def _write_the_rest(self) -> bool:
        """Write the remaining files, and return whether all of them are now written.

        A partly written patch is completed only if a rollback could not remove all of it.
        """
        plan, written = self._intent.plan, set(self.files.written())
        repository = self._git.repository
        if any(path in written and file_at(repository, path) == old for path, old, _ in plan.files):
            return False  # the user has begun to revert it
        is_kept = written.intersection([*self.files.edited(), *self._committed_since()])
        if len(written) < len(plan.files) and not is_kept:
            return False
        with suppress(BakeoffError, OSError):
            self.files.write()
            return True
        return False

    def _finish(self, commit: str | None) -> TransactionResult:
        """Record the result, and keep an apply's folder for `undo`."""
        journal, result = (
            self._journal,
            TransactionResult(self._intent, finished=True, commit=commit),
        )
        if commit:
            self.commit.update_index()
            result = replace(result, altered=self.commit.altered_paths(commit))
        self._restore_sparse()
        is_apply = self._intent.action == "apply"
        record_applied(self._git.repository, self._intent.run, result.patch if is_apply else None)
        journal.discard(journal.last)
        journal.last_branch.unlink(missing_ok=True)
        if is_apply:
            journal.pending.rename(journal.last)
        else:
            journal.discard(journal.pending)
        return result

    def _roll_back(self) -> TransactionResult:
        """Restore the index and the files, except for those that were edited or committed since."""
        journal = self._journal
        if journal.pending.exists():
            journal.pending.rename(journal.rolling_back)
            self._open()
        committed = self._committed_since()
        if self._intent.staged:
            self.commit.unstage(keep=committed)
        left = self.files.roll_back(keep=set(committed))
        self._restore_sparse()
        journal.discard(journal.rolling_back)
        return TransactionResult(self._intent, finished=False, left=left)

    def _committed_since(self) -> list[str]:
        """Return the patch's paths that a commit has changed since the transaction began."""
        git, intent = self._git, self._intent
        if (head := git.resolve("HEAD")) == intent.head:
            return []
        then, now = git.commit_entries(intent.head), git.commit_entries(head)
        return [path for path in intent.paths if then.get(path) != now.get(path)]

    def _restore_sparse(self) -> None:
        """Flag the sparse checkout's absent files again, so that git does not see deletions."""
        repository, sparse = self._git.repository, self._intent.plan.sparse
        absent = [path for path in sparse if not file_at(repository, path)]
        self._git.set_flags(dict.fromkeys(absent, "--skip-worktree"))
