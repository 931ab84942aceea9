"""`apply --to-branch`: a commit on a new branch, made without touching the checkout."""

from collections.abc import Sequence
from pathlib import Path

from bakeoff.core.errors import BakeoffError, UsageError
from bakeoff.core.text import format_paths, one_line, printable
from bakeoff.racing.applying.commit import check_identity, check_outside_submodules
from bakeoff.racing.applying.index import GitEntry, UserGit, write_git_objects
from bakeoff.racing.applying.plan import FileChange, merge_files
from bakeoff.storage import Store, ask_git


def check_branch_name(repository: Path, name: str) -> None:
    """Raise `UsageError` if git could not make this branch. It may exist already."""
    git = UserGit(repository)
    if ask_git(repository, "check-ref-format", "--branch", name) != name or not name:
        raise UsageError(f'"{one_line(name)}" is not a valid branch name', "choose another")
    if name.startswith("refs/") or git.resolve(f"refs/remotes/{name}"):
        raise UsageError(
            f"git would confuse a branch {name} with another ref", "choose another name"
        )
    if ask_git(repository, "branch", "--show-current") == name:
        raise UsageError(f"the branch {name} is checked out", "choose a new name, or use --commit")
    for ref in git.line("for-each-ref", "--format=%(refname)", "refs/heads").split():
        other = ref.removeprefix("refs/heads/")
        if other.startswith(f"{name}/") or name.startswith(f"{other}/"):
            raise UsageError(f"git cannot have both {name} and {other}", "choose another name")
    check_identity(repository)


def check_new_branch(repository: Path, name: str) -> None:
    """Raise `UsageError` if git could not make this branch, or if it exists already."""
    check_branch_name(repository, name)
    if UserGit(repository).resolve(f"refs/heads/{name}"):
        raise _branch_exists(name)


def patched_tree(
    git: UserGit, store: Store, parent: str, patch: Sequence[FileChange], scratch: Path
) -> str:
    """Return the git tree of `parent` plus the patch, without any uncommitted work.

    Raise `BakeoffError` if the patch conflicts with the difference between its starting files and
    `parent`.
    """
    paths = [change.path for change in patch]
    check_outside_submodules(git, parent, paths)
    current = git.commit_entries(parent)
    originals = [FileChange(path, before, before) for path, before, _ in patch]
    before = write_git_objects(git, store, parent, originals, scratch)
    entries = write_git_objects(git, store, parent, patch, scratch)
    conflicts = []
    for path in paths:
        if current.get(path) not in (before[path], entries[path]):
            entries[path] = _merge(git, store, before[path], current.get(path), entries[path])
            conflicts += [] if entries[path] else [path]
    index = scratch / "index"
    git.read_commit(parent, index)
    git.set_entries(entries, index)
    # Git silently drops a file at a path where the patch has a folder, and the reverse.
    conflicts += sorted(current.keys() - git.index_entries(index).keys() - entries.keys())
    if conflicts:
        raise BakeoffError(
            f"the patch depends on work that is not committed: {format_paths(conflicts)}",
            "no branch was made; commit that work first, or apply to the working tree",
        )
    return git.line("write-tree", "--missing-ok", index=index)


def create_branch(git: UserGit, name: str, parent: str, tree: str, message: str) -> str:
    """Commit a tree on a new branch, and return the commit. Repeating it changes nothing."""
    if existing := git.resolve(f"refs/heads/{name}"):
        same_tree = git.line("rev-parse", f"{existing}^{{tree}}") == tree
        if same_tree and git.resolve(f"{existing}^") == parent:
            return existing
        raise _branch_exists(name)
    signed = ask_git(git.repository, "config", "--type=bool", "commit.gpgSign") == "true"
    flags = (*(("-p", parent) if parent else ()), *(("-S",) if signed else ()))
    text = git.run("stripspace", input=printable(message).encode())
    status, output = git.change("commit-tree", *flags, tree, input=text, hooks=True)
    if status:
        raise BakeoffError("git could not make the commit", "no branch was made", output)
    commit = output.split()[-1]
    git.run("update-ref", "-m", "bakeoff apply --to-branch", f"refs/heads/{name}", commit, "")
    return commit


def _branch_exists(name: str) -> UsageError:
    return UsageError(f"the branch {name} already exists", "choose another name")


def _merge(git: UserGit, store: Store, *versions: GitEntry | None) -> GitEntry | None:
    """Merge the starting, the committed and the patched version of a file. None is a conflict."""
    files = [entry for entry in versions if entry and entry.mode.startswith("100")]
    if len(files) < 3:
        return None
    before, current, after = (
        store.put_entry(git.run("cat-file", "blob", entry.object_id), int(entry.mode, 8))
        for entry in files
    )
    if not (merged := merge_files(store, FileChange("", before, after), current)):
        return None
    object_id = git.line("hash-object", "-w", "--stdin", input=store.get(merged.sha256))
    return GitEntry(f"100{merged.mode:o}", object_id)
