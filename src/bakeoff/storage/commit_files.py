"""Reads a commit as a checkout has it, with its submodules and Git LFS files. This blocks.

Everything comes from the local clone, and no remote is contacted.
"""

import os
import re
import shlex
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bakeoff.core.candidate import Entry
from bakeoff.storage.git import OFFLINE, commit_tree, run_git, select_git_dir, split_paths
from bakeoff.storage.store import Store

_POINTER = re.compile(rb"version \S+\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\nsize (\d+)\n")
_POINTER_SIZES = range(100, 1024)


@dataclass
class CommitFiles:
    """A commit's files, and which of them git keeps outside the commit."""

    tree: dict[str, Entry]
    external: set[str] = field(default_factory=set)
    """The paths of the submodules and of the LFS files."""
    missing: dict[str, str] = field(default_factory=dict)
    """For each external path that the clone lacks, the command that fetches it. In `tree`, such a
    path is an empty folder or an LFS pointer."""


class CommitReader:
    """Stores the commits of one repository."""

    def __init__(self, store: Store, repository: Path) -> None:
        self._store, self._repository = store, repository
        self._pointers: dict[Entry, tuple[str, int] | None] = {}
        self._lfs_entries: dict[str, Entry] = {}

    def read(self, commit: str) -> CommitFiles:
        """Store a commit's files. Raise `ValueError` if a partial clone lacks some."""
        done = run_git("rev-parse", "--absolute-git-dir", cwd=self._repository, user_config=True)
        return self._read(Path(os.fsdecode(done.stdout).removesuffix("\n")), commit, "")

    def _read(self, git_dir: Path, commit: str, prefix: str) -> CommitFiles:
        """Read the repository or submodule whose folder is `prefix`, with paths from the top."""
        own = commit_tree(self._store, git_dir, commit)
        files = CommitFiles({prefix + path: entry for path, entry in own.items()})
        git = f"git -C {shlex.quote(prefix.rstrip('/'))}" if prefix else "git"
        for path, entry in self._lfs_files(git_dir, commit, own).items():
            files.external.add(prefix + path)
            if entry:
                files.tree[prefix + path] = entry
            else:
                files.missing[prefix + path] = f"{git} lfs fetch --all"
        for path in (path for path, entry in own.items() if entry.type == "dir"):
            files.external.add(prefix + path)
            self._add_submodule(files, git_dir, commit, prefix, path)
        return files

    def _add_submodule(
        self, files: CommitFiles, git_dir: Path, commit: str, prefix: str, path: str
    ) -> None:
        """Add a submodule's files to `files`, or else note the command that fetches them."""
        pinned, place = _ask(git_dir, "rev-parse", f"{commit}:{path}"), prefix + path
        checkout = self._repository / place / ".git"
        for clone in (checkout, *_submodule_clones(git_dir)):
            if _ask(clone, "cat-file", "-t", pinned) == "commit":
                inner = self._read(clone, pinned, f"{place}/")
                if inner.tree:
                    del files.tree[place]
                files.tree |= inner.tree
                files.missing |= inner.missing
                return
        if checkout.exists():
            files.missing[place] = f"git -C {shlex.quote(place)} fetch origin {pinned}"
        else:
            files.missing[place] = "git submodule update --init --recursive"
            if not checkout.parent.exists() and not prefix:  # it has been removed since
                files.missing[place] = f"git checkout {commit[:7]} && {files.missing[place]}"

    def _lfs_files(
        self, git_dir: Path, commit: str, tree: Mapping[str, Entry]
    ) -> dict[str, Entry | None]:
        """Return the content of each LFS file, or None if the clone lacks it."""
        attribute_files = (entry for path, entry in tree.items() if path.endswith(".gitattributes"))
        if not any(
            file.type == "file" and b"lfs" in self._store.get(file.sha256)
            for file in attribute_files
        ):
            return {}
        pointers = {
            path: pointer for path, entry in tree.items() if (pointer := self._pointer(entry))
        }
        storage = _common_dir(git_dir) / (_ask(git_dir, "config", "lfs.storage") or "lfs")
        return {
            path: self._lfs_entry(storage, *pointers[path], tree[path].mode)
            for path in _filtered_by_lfs(git_dir, commit, list(pointers))
        }

    def _pointer(self, entry: Entry) -> tuple[str, int] | None:
        """Return the hash and size that a file names, if it is an LFS pointer."""
        if entry.type == "file" and entry.size in _POINTER_SIZES and entry not in self._pointers:
            match = _POINTER.fullmatch(self._store.get(entry.sha256))
            self._pointers[entry] = (match[1].decode(), int(match[2])) if match else None
        return self._pointers.get(entry)

    def _lfs_entry(self, storage: Path, name: str, size: int, mode: int) -> Entry | None:
        """Store an LFS object and return its entry, or None if it is missing or damaged."""
        file = storage / "objects" / name[:2] / name[2:4] / name
        if name not in self._lfs_entries and file.is_file():
            entry = self._store.put_path(str(file.resolve()), file.stat())
            if entry and (entry.sha256, entry.size) == (name, size):
                self._lfs_entries[name] = entry
        return known._replace(mode=mode) if (known := self._lfs_entries.get(name)) else None


def _filtered_by_lfs(git_dir: Path, commit: str, paths: list[str]) -> list[str]:
    """Return the paths for which the commit's own attributes set `filter=lfs`."""
    with tempfile.TemporaryDirectory() as folder:
        env = {**OFFLINE, "GIT_INDEX_FILE": f"{folder}/index"}
        flags = (f"--git-dir={git_dir}", f"--work-tree={folder}", "-c", "core.splitIndex=false")
        run_git(*flags, "read-tree", commit, cwd=Path(folder), env=env, user_config=True)
        stdin = b"".join(os.fsencode(path) + b"\0" for path in paths)
        query = ("check-attr", "--cached", "-z", "--stdin", "filter")
        done = run_git(*flags, *query, cwd=Path(folder), input=stdin, env=env, user_config=True)
    fields = split_paths(done.stdout)
    return [path for path, value in zip(fields[::3], fields[2::3], strict=False) if value == "lfs"]


def _submodule_clones(git_dir: Path) -> Iterator[Path]:
    """Yield the clones that git keeps of a repository's submodules, also of former ones."""
    own = Path(_ask(git_dir, "rev-parse", "--absolute-git-dir"))
    for top in dict.fromkeys([own, _common_dir(git_dir)]):
        for folder, subfolders, names in os.walk(top / "modules"):
            if "HEAD" in names:
                subfolders.clear()
                yield Path(folder)


def _common_dir(git_dir: Path) -> Path:
    """Return the git folder that a repository's worktrees share."""
    return Path(_ask(git_dir, "rev-parse", "--path-format=absolute", "--git-common-dir"))


def _ask(git_dir: Path, *arguments: str) -> str:
    """Return the output of a git query, or "" if it fails."""
    done = run_git(*select_git_dir(git_dir), *arguments, env=OFFLINE, user_config=True, check=False)
    return "" if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")
