"""Asks git what is tracked, ignored, filtered or sparse in the user's checkout."""

import os
import re
import stat
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from bakeoff.core.candidate import Entry
from bakeoff.core.errors import UsageError
from bakeoff.core.task import Checkout
from bakeoff.storage.folders import parents
from bakeoff.storage.git import OFFLINE, ask_git, run_git, split_paths
from bakeoff.storage.store import Store, without_parent_entries

_FULL_CHECKOUT = ("core.sparseCheckout=false", "index.sparse=false", "core.splitIndex=false")
# Git LFS ignores `OFFLINE`. With these it leaves a pointer where it would download.
_LFS_OFFLINE = (f"lfs.url=file://{os.devnull}", "lfs.skipDownloadErrors=true")
CARRIED_SETTINGS = r"^core\.(autocrlf|eol|filemode|symlinks|ignorecase)$"


class _IndexEntry(NamedTuple):
    """One entry of git's index."""

    mode: str
    object_id: str
    skip_worktree: bool


def uncommitted_paths(repository: Path) -> set[str]:
    """Return the paths that differ from HEAD, in the index or on disk."""
    flags = ("--porcelain", "-z", "--untracked-files=all", "--no-renames")
    return {line[3:] for line in _list(repository, "status", *flags)}


def sparse_paths(repository: Path, paths: Collection[str] | None = None) -> set[str]:
    """Return the tracked paths, or those among `paths`, that are skip-worktree and not on disk."""
    return set(_sparse(repository, _index(repository), paths))


def sparse_entries(
    store: Store, repository: Path, paths: Collection[str] | None = None
) -> dict[str, Entry]:
    """Store the files of `sparse_paths` as a checkout would write them, and return their entries.

    Nothing is fetched, so a file whose content a partial clone lacks has no entry.
    """
    index = _index(repository)
    if not (wanted := _sparse(repository, index, paths)):
        return {}
    missing = _missing_objects(repository)
    local = {path: entry for path, entry in index.items() if entry.object_id not in missing}
    with tempfile.TemporaryDirectory() as folder:
        # Git reads no .gitattributes outside the cone, so this uses an index that is not sparse.
        env = {**OFFLINE, "GIT_INDEX_FILE": f"{folder}/index"}
        flags = [word for setting in (*_FULL_CHECKOUT, *_LFS_OFFLINE) for word in ("-c", setting)]
        files = Path(folder, "files")
        files.mkdir()
        rows = [f"{entry.mode} {entry.object_id}\t{path}" for path, entry in local.items()]
        for command, lines in (
            (("update-index", "-z", "--index-info"), rows),
            (("checkout-index", f"--prefix={files}/", "-z", "--stdin"), wanted & local.keys()),
        ):
            stdin = b"".join(os.fsencode(line) + b"\0" for line in lines)
            run_git(*flags, *command, cwd=repository, input=stdin, env=env, user_config=True)
        return store.snapshot(files)


def working_tree(store: Store, repository: Path) -> dict[str, Entry]:
    """Store the tracked and unignored files as they are on disk, and return their tree.

    Nested repositories are included.
    """
    arguments = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    listed = split_paths(run_git(*arguments, cwd=repository, user_config=True).stdout)
    paths = sorted({path.rstrip("/") for path in listed})
    innermost = {path.rpartition("/")[0] for path in paths} - {""}
    folders = innermost.union(*map(parents, innermost))
    linked = {folder for folder in folders if os.path.islink(f"{repository}/{folder}")}
    tree: dict[str, Entry] = {}
    for path in paths:
        full_path = f"{repository}/{path}"
        if linked and not linked.isdisjoint(parents(path)):
            continue
        try:
            status = os.lstat(full_path)
            entry = store.put_path(full_path, status)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except PermissionError as error:
            raise UsageError(
                f"{full_path}: {error.strerror}", "check its permissions, or ignore it"
            ) from None
        if entry:
            tree[path] = entry
        if stat.S_ISDIR(status.st_mode) and os.path.exists(f"{full_path}/.git"):
            nested = working_tree(store, Path(full_path))
            tree |= {f"{path}/{name}": entry for name, entry in nested.items()}
    return without_parent_entries(tree)


def starting_tree(store: Store, repository: Path) -> dict[str, Entry]:
    """Store the files that a race starts from: all that is not ignored, on disk or sparse."""
    return without_parent_entries(
        sparse_entries(store, repository) | working_tree(store, repository)
    )


def describe_checkout(repository: Path) -> Checkout:
    """Collect the git state that makes `git status` in a workspace match the user's."""
    settings = {}
    for setting in ask_git(repository, "config", "--get-regexp", CARRIED_SETTINGS).splitlines():
        name, _, value = setting.partition(" ")
        settings[name] = value or "true"
    files = (_global_file(repository, "excludesFile", "ignore"), _info_file(repository, "exclude"))
    excludes = [line for text in files for line in re.split(r"\r?\n", text) if line]
    return Checkout(
        tuple(sorted(uncommitted_paths(repository))),
        (*excludes, *_self_ignoring_folders(repository)),
        settings,
        _info_file(repository, "attributes"),
        _global_file(repository, "attributesFile", "attributes"),
    )


def _self_ignoring_folders(repository: Path) -> list[str]:
    """Return ignore patterns for the folders whose own `.gitignore` holds `*`.

    Such a file ignores itself, so it is not part of the starting tree.
    """
    arguments = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    return [
        "/" + re.sub(r"[\\*?\[]", r"\\\g<0>", path)
        for path in _list(repository, *arguments)
        if path.endswith("/") and "*" in _read(repository / path / ".gitignore").split()
    ]


def _info_file(repository: Path, name: str) -> str:
    return _read(repository / ask_git(repository, "rev-parse", "--git-path", f"info/{name}"))


def _global_file(repository: Path, setting: str, name: str) -> str:
    """Read the file that a setting under `core` names, or else git's default for it."""
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    default = f"--default={folder}/git/{name}"
    return _read(repository / ask_git(repository, "config", "--path", default, f"core.{setting}"))


def _read(path: Path) -> str:
    """Return the text of an ignore or attributes file, or "" if it is unreadable, as git does."""
    try:
        return path.read_bytes().decode("utf-8-sig", "surrogateescape") if path.is_file() else ""
    except OSError:
        return ""


def _list(repository: Path, *arguments: str) -> list[str]:
    """Run a git command that prints NUL-separated items, and return them."""
    return split_paths(run_git(*arguments, cwd=repository, env=OFFLINE, user_config=True).stdout)


def _index(repository: Path) -> dict[str, _IndexEntry]:
    """Return the entries of git's index by path."""
    index = {}
    for line in _list(repository, "ls-files", "-z", "-t", "--stage"):
        fields, _, path = line.partition("\t")
        tag, mode, object_id, _ = fields.split()
        index[path] = _IndexEntry(mode, object_id, tag == "S")
    return index


def _sparse(
    repository: Path, index: Mapping[str, _IndexEntry], paths: Collection[str] | None
) -> set[str]:
    """Return the skip-worktree paths that are not on disk, among `paths` if it is given."""

    def is_absent(path: str) -> bool:
        """Return whether the path is missing and no file or link replaces a folder above it."""
        above = (f"{repository}/{parent}" for parent in parents(path))
        return not os.path.lexists(f"{repository}/{path}") and not any(
            os.path.islink(full_path) or os.path.isfile(full_path) for full_path in above
        )

    among = index.keys() if paths is None else index.keys() & paths
    return {path for path in among if index[path].skip_worktree and is_absent(path)}


def _missing_objects(repository: Path) -> set[str]:
    """Return the ids of HEAD's objects that a partial clone has not downloaded."""
    arguments = ("rev-list", "--objects", "--no-walk", "--quiet", "--missing=print", "HEAD", "--")
    done = run_git(*arguments, cwd=repository, env=OFFLINE, user_config=True, check=False)
    return {line[1:].decode() for line in done.stdout.splitlines() if line.startswith(b"?")}
