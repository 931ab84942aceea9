"""Commits a seed's files, so that `git status` in a sandbox shows only what the agent changes."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from bakeoff.core.task import Task
from bakeoff.storage import run_git
from bakeoff.storage.folders import parents
from bakeoff.storage.git import split_paths

_FIXED_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "Bakeoff"), ("DATE", "2000-01-01T00:00:00Z"))
}
_FILTER = """\
# Stands in for the filters of the user's checkout, such as Git LFS or git-crypt.
# It swaps the content that the table $1 lists for the path $2, and passes on any other.
given=$(git hash-object -w --no-filters --stdin) || exit
known=$(grep -F -m 1 -e " $given $2/" "$(dirname "$0")/$1")
known=${known%% *}
exec git cat-file blob "${known:-$given}"
"""


class _Difference(NamedTuple):
    """A path at which the index differs from HEAD."""

    path: str
    head_mode: str
    mode: str
    head_id: str
    object_id: str
    status: str


def commit_start(workspace: Path, task: Task) -> None:
    """Commit the starting files, on top of the task's history if it has one.

    The user's uncommitted work is committed too, so that `git diff` and `git stash` cover only the
    agent's changes.
    """
    history, add = task.history, ("add", "--all", "--force", "--ignore-errors")
    # A sandbox may see the system's git settings, whose filters would find these files changed.
    # Without a history, files are stored unconverted, so `git stash` restores the same bytes.
    unset = "-filter" if history else "-filter -text -eol -ident -working-tree-encoding"
    with open(workspace / ".git/info/attributes", "ab") as file:
        file.write(f"\n* {unset}\n".encode())
    if not history:
        _git(workspace, "-c", "core.bigFileThreshold=1", *add, check=False)  # makes one pack
        _git(workspace, "commit", "--quiet", "--allow-empty", "--message=Starting workspace")
        return
    branch = workspace / ".git/refs/heads/main"
    branch.write_text(history.commit + "\n")
    _git(workspace, "read-tree", "HEAD")
    _git(workspace, *add, check=False)
    differences = _differences(workspace)
    spurious = []
    if task.checkout:  # the user's git, which has the filters, knows what was really edited
        uncommitted = set(task.checkout.uncommitted)
        spurious = [change for change in differences if not _is_edit(change, uncommitted)]
    _hide(workspace, spurious)
    if len(spurious) < len(differences):
        tree = _git(workspace, "write-tree", "--missing-ok").decode().strip()  # a partial clone
        commit = _git(workspace, "commit-tree", "-p", "HEAD", "-m", "Uncommitted work", tree)
        branch.write_bytes(commit)


def _differences(workspace: Path) -> list[_Difference]:
    fields = split_paths(_git(workspace, "diff-index", "--cached", "-z", "HEAD"))
    pairs = zip(fields[::2], fields[1::2], strict=True)
    return [_Difference(path, *summary[1:].split()) for summary, path in pairs]


def _is_edit(change: _Difference, uncommitted: Collection[str]) -> bool:
    """Return whether a difference is the user's edit, and not a filter's or a sparse checkout's."""
    names = (change.path, *(f"{folder}/" for folder in parents(change.path)))
    return change.status == "A" or any(name in uncommitted for name in names)


def _hide(workspace: Path, changes: Collection[_Difference]) -> None:
    """Put HEAD's entries back in the index, and make git find their files unchanged."""
    if not changes:
        return
    rows = [f"{change.head_mode} {change.head_id}\t{change.path}" for change in changes]
    _git(workspace, "update-index", "-z", "--index-info", lines=rows)
    absent = [change.path for change in changes if change.status == "D"]
    _git(workspace, "update-index", "--skip-worktree", "-z", "--stdin", lines=absent)
    present = [change for change in changes if change.status != "D"]
    filtered = {change for change in present if change.mode == change.head_mode != "120000"}
    others = [change.path for change in present if change not in filtered]
    _git(workspace, "update-index", "--assume-unchanged", "-z", "--stdin", lines=others)
    if filtered:
        _install_filter(workspace, sorted(filtered))


def _install_filter(workspace: Path, changes: Collection[_Difference]) -> None:
    """Map each file to its blob in HEAD and back, without the user's programs or keys."""
    folder = workspace / ".git/filter"
    folder.mkdir()
    (folder / "swap.sh").write_text(_FILTER)
    tables = {
        "clean": [f"{change.head_id} {change.object_id} {change.path}/\n" for change in changes],
        "smudge": [f"{change.object_id} {change.head_id} {change.path}/\n" for change in changes],
    }
    for name, rows in tables.items():
        (folder / name).write_bytes(os.fsencode("".join(rows)))
        command = f'sh "$(git rev-parse --git-common-dir)/filter/swap.sh" {name} %f'
        _git(workspace, "config", f"filter.bakeoff.{name}", command)
    with open(workspace / ".git/info/attributes", "ab") as file:
        for change in changes:
            # A space would end the pattern, and `?` matches any one byte.
            pattern = re.sub(rb"[\s\\*\[]", b"?", os.fsencode(change.path))
            file.write(b"\n/%s filter=bakeoff" % pattern)


def _git(
    workspace: Path, *arguments: str, lines: Collection[str] = (), check: bool = True
) -> bytes:
    settings = ["core.fsync=none", "core.logAllRefUpdates=false", "core.safecrlf=false"]
    flags = [word for setting in settings for word in ("-c", setting)]
    stdin = b"".join(os.fsencode(line) + b"\0" for line in lines)
    return run_git(
        *flags, *arguments, cwd=workspace, input=stdin, env=_FIXED_IDENTITY, check=check
    ).stdout
