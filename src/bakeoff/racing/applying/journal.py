"""The lock on a working tree, and the record of what `apply` or `undo` is doing to it.

A transaction is a folder, and the folder's name is its state, so one rename changes the state:

scratch/        being prepared or deleted; the working tree does not depend on it
pending/        the working tree is being changed
rolling-back/   the change is being rolled back
last/           the last apply, with the files that `undo` restores
"""

import asyncio
import json
import os
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from bakeoff.core.codec import check_format, decode, encode
from bakeoff.core.errors import BakeoffError
from bakeoff.core.locks import try_lock
from bakeoff.core.observer import Observer
from bakeoff.core.version import FORMAT_VERSION
from bakeoff.racing.applying.index import GitEntries, GitEntry, UserGit
from bakeoff.racing.applying.location import UNFINISHED, journal_folder
from bakeoff.racing.applying.plan import Plan, check_inside
from bakeoff.storage import remove

_GIT_WAIT_SECONDS = 60


@dataclass(frozen=True)
class Intent:
    """All that is needed to finish a transaction or roll it back. It is stored as JSON."""

    action: Literal["apply", "undo"]
    run: str
    agent: str
    trial: str
    plan: Plan = Plan()
    head: str = ""
    """The commit that was checked out, or "" in a repository that has none."""
    index: Mapping[str, GitEntry] = field(default_factory=dict)
    """The index entries that the patch's paths had."""
    flags: Mapping[str, str] = field(default_factory=dict)
    """Their `update-index` flags, which git drops when an entry is replaced."""
    staged: GitEntries = field(default_factory=dict)
    """The index entries to commit. It is empty when there is no commit to make."""

    @property
    def paths(self) -> set[str]:
        """The paths that the transaction writes or commits."""
        return {*self.plan.paths, *self.staged}


class Journal:
    """The transactions of one working tree. `locked_journal` returns one."""

    def __init__(self, folder: Path, git: UserGit) -> None:
        self.git = git
        self.scratch, self.last = folder / "scratch", folder / "last"
        self.pending, self.rolling_back = (folder / name for name in UNFINISHED)
        self.last_branch = folder / "last-branch"
        """Names the branch, if the last apply was with `--to-branch`."""

    def new_scratch(self) -> Path:
        """Return the scratch folder, emptied."""
        remove(self.scratch)
        self.scratch.mkdir()
        return self.scratch

    def begin(self, intent: Intent) -> None:
        """Record the intent, and make the prepared scratch folder the pending transaction."""
        with (self.scratch / "intent").open("w") as file:
            json.dump({"version": FORMAT_VERSION, **encode(intent)}, file)
            file.flush()
            os.fsync(file.fileno())
        self.scratch.rename(self.pending)

    def read(self, folder: Path) -> Intent:
        """Return a transaction's intent. Raise `BakeoffError` if it is damaged."""
        try:
            data = json.loads((folder / "intent").read_bytes())
            check_format(data["version"], folder)
            intent = decode(Intent, data)
        except (OSError, ValueError, KeyError, TypeError):
            raise BakeoffError(
                f"the record of an apply is damaged: {folder / 'intent'}",
                f"check `git status`, and then delete {folder}; "
                "the files that the patch replaced are in its `old` folder",
            ) from None
        plan = intent.plan
        check_inside([*plan.paths, *plan.added_folders, *plan.removed_folders])
        return intent

    def discard(self, folder: Path) -> None:
        """Delete a transaction's folder. It is renamed first, so that a kill leaves no part."""
        remove(self.scratch)
        if folder.exists():
            folder.rename(self.scratch)
            remove(self.scratch)


@asynccontextmanager
async def locked_journal(
    repository: Path, observer: Observer, *, wait: bool = True
) -> AsyncIterator[Journal | None]:
    """Lock the working tree against other applies. Without `wait`, yield None if it is locked."""
    folder = journal_folder(repository)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text("*\n")
    if UserGit(repository).run("ls-files", "--", str(folder)):
        raise BakeoffError(
            f"{folder} is under version control, so it may not be this checkout's own",
            f"remove it with `git rm -r {os.path.relpath(folder)}`",
        )
    with (folder / "lock").open("ab") as lock, (folder / "git-lock").open("ab") as git_lock:
        if not wait and not try_lock(lock):
            yield None
            return
        while not try_lock(lock):
            observer.notice("waiting for another apply or undo in this repository")
            await asyncio.sleep(0.05)
        deadline = time.monotonic() + _GIT_WAIT_SECONDS
        while not try_lock(git_lock):
            observer.notice("waiting for the git command of an interrupted apply to end")
            if time.monotonic() > deadline:
                raise BakeoffError(
                    "the `git commit` of an interrupted apply is still running",
                    "wait for its hooks or stop them, and run again",
                )
            await asyncio.sleep(0.05)
        yield Journal(folder, UserGit(repository, git_lock))
