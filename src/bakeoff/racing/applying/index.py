"""Reads and writes git's index and objects in the user's repository."""

import os
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple, TypeAlias

from bakeoff.core.errors import BakeoffError, InfrastructureError
from bakeoff.core.text import printable
from bakeoff.racing.applying.plan import FileChange, file_at
from bakeoff.storage import Store, run_git
from bakeoff.storage.folders import make_parents, parents
from bakeoff.storage.git import git_command, split_paths

_INDEX_WAIT_SECONDS = 3
"""Editors run `git status` all the time, and it holds `index.lock` for a moment."""
_FULL_INDEX = ("-c", "index.sparse=false")
"""Git corrupts a sparse index when it is given an entry inside a collapsed folder."""
_PLAIN_INDEX = (*_FULL_INDEX, "-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false")
# The shell holds the lock as its standard input. It outlives git, and git does not inherit it, so
# the lock is held exactly as long as git runs, whatever a hook leaves in the background.
_HOLDING_LOCK = 'trap : INT TERM HUP; input=$1; shift; "$@" <"$input"; exit $?'


class GitEntry(NamedTuple):
    """A file as the index or a commit has it."""

    mode: str
    object_id: str


GitEntries: TypeAlias = Mapping[str, GitEntry | None]
"""None stands for a path that is deleted."""


class UserGit:
    """Git in the user's repository, with the user's settings.

    A command that changes the index or a branch holds `lock` until it ends, even if Bakeoff is
    killed first. That is how the next command knows to wait for it.
    """

    def __init__(self, repository: Path, lock: IO[bytes] | None = None) -> None:
        self.repository, self._lock = repository, lock

    def run(self, *arguments: str, input: bytes = b"", index: Path | None = None) -> bytes:
        """Run git, on the temporary `index` if one is given, and return its output."""
        env = {"GIT_INDEX_FILE": str(index)} if index else {}
        return run_git(
            *arguments, cwd=self.repository, input=input, env=env, user_config=True, detached=True
        ).stdout

    def line(self, *arguments: str, input: bytes = b"", index: Path | None = None) -> str:
        """Like `run`, but return text without the last newline."""
        return os.fsdecode(self.run(*arguments, input=input, index=index)).removesuffix("\n")

    def resolve(self, name: str) -> str:
        """Return the id of the commit with this name, or "" if there is none."""
        answer = self.line("cat-file", "--batch-check", input=os.fsencode(f"{name}^{{commit}}\n"))
        return "" if answer.endswith(" missing") else answer.split()[0]

    def git_path(self, name: str) -> Path:
        """Return the path of a file in the git directory, such as `index`."""
        return self.repository / self.line("rev-parse", "--git-path", name)

    def change(
        self, *arguments: str, input: bytes, index: Path | None = None, hooks: bool = False
    ) -> tuple[int, str]:
        """Run a command under the lock, and return its exit status and output.

        It keeps the terminal only with `hooks`: a hook may prompt, and Ctrl-C should stop it.
        """
        command, env = git_command(self.repository, user_config=True, hooks=hooks)
        if hooks:
            env["LC_ALL"] = os.environ.get("LC_ALL", "")
        if index:
            env["GIT_INDEX_FILE"] = str(index)
        # Use files and not pipes, so that git can finish even if Bakeoff is killed.
        with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as output:
            source.write(input)
            source.seek(0)
            # Every hook inherits this pipe, so it reaches its end when the last of them has exited.
            reader, writer = os.pipe()
            with open(reader, "rb") as hooks_running:
                with open(writer, "wb"):
                    shell = ["sh", "-c", _HOLDING_LOCK, "sh", f"/dev/fd/{source.fileno()}"]
                    status = subprocess.call(
                        [*shell, *command, *arguments],
                        env=env,
                        stdin=self._lock or subprocess.DEVNULL,
                        stdout=output,
                        stderr=output,
                        pass_fds=[source.fileno(), writer],
                        start_new_session=not hooks,
                    )
                if was_stopped(status):  # a hook may still be putting the user's files back
                    hooks_running.read()
            output.seek(0)
            return status, printable(output.read().decode(errors="replace")).strip()

    def index_entries(self, index: Path | None = None) -> dict[str, GitEntry]:
        """Return what the index holds. A path with a merge conflict has the mode "unmerged"."""
        entries = {}
        for line in split_paths(self.run("ls-files", "-z", "--stage", index=index)):
            fields, _, path = line.partition("\t")
            mode, object_id, stage = fields.split()
            entries[path] = GitEntry(mode if stage == "0" else "unmerged", object_id)
        return entries

    def index_flags(self) -> dict[str, str]:
        """Return the paths that git is told not to look at, each with its `update-index` flag."""
        tags = {line[2:]: line[0] for line in split_paths(self.run("ls-files", "-z", "-v"))}
        return {
            path: "--skip-worktree" if tag in "Ss" else "--assume-unchanged"
            for path, tag in tags.items()
            if tag == "S" or tag.islower()
        }

    def commit_entries(self, commit: str) -> dict[str, GitEntry]:
        """Return the files of a commit, or none for ""."""
        listing = self.run("ls-tree", "-rz", "--full-tree", commit) if commit else b""
        entries = {}
        for line in split_paths(listing):
            fields, _, path = line.partition("\t")
            mode, _, object_id = fields.split()
            entries[path] = GitEntry(mode, object_id)
        return entries

    def read_commit(self, commit: str, index: Path) -> None:
        """Make a temporary index that holds a commit, or nothing for ""."""
        index.unlink(missing_ok=True)
        self.run(*_PLAIN_INDEX, "read-tree", commit or "--empty", index=index)

    def set_entries(self, entries: GitEntries, index: Path | None = None) -> None:
        """Change entries of the index, all in one step."""
        if not entries:
            return
        no_object = "0" * (64 if self.line("rev-parse", "--show-object-format") == "sha256" else 40)
        deletions_first = sorted(entries.items(), key=lambda item: item[1] is not None)
        lines = (
            f"{entry.mode} {entry.object_id}\t{path}" if entry else f"0 {no_object}\t{path}"
            for path, entry in deletions_first
        )
        self._update_index(["--index-info"], [*lines], index)

    def set_flags(self, flags: Mapping[str, str]) -> None:
        """Set flags from `index_flags` again, on the paths that are in the index without them."""
        if not flags:
            return
        lacking = (flags.keys() - self.index_flags().keys()) & self.index_entries().keys()
        for flag in {flags[path] for path in lacking}:
            paths = [path for path in lacking if flags[path] == flag]
            self._update_index([flag, "--stdin"], paths, None)

    def wait_for_index(self) -> bool:
        """Wait a moment for another git to release the index. Return whether it is free."""
        lock, deadline = self.git_path("index.lock"), time.monotonic() + _INDEX_WAIT_SECONDS
        while lock.exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        return not lock.exists()

    def _update_index(self, flags: Sequence[str], lines: Sequence[str], index: Path | None) -> None:
        """Feed lines to `git update-index`. Retry, because another git may take the index first."""
        for _ in range(3):
            if not index and not self.wait_for_index():
                raise BakeoffError(
                    f"another git process holds {self.git_path('index.lock')}",
                    "wait for that git to end, or delete the file if none is running",
                )
            update = (*_FULL_INDEX, "update-index", "-z", *flags)
            status, output = self.change(*update, input=_joined(lines), index=index)
            if status == 0:
                return
        raise InfrastructureError("git could not update the index", detail=output)


def was_stopped(status: int) -> bool:
    """Return whether an exit status from `UserGit.change` means that a signal ended git."""
    return status < 0 or status > 128


def write_git_objects(
    git: UserGit, store: Store, parent: str, changes: Sequence[FileChange], scratch: Path
) -> dict[str, GitEntry | None]:
    """Write the changed files to git's object database as `git add` would, on top of `parent`.

    That applies clean filters and line-end conversion. The files come from the store, so an edit
    that the user saves meanwhile cannot get into a commit.
    """
    tree = {path: after for path, _, after in changes if after}
    if not tree:
        return dict.fromkeys(change.path for change in changes)
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        files, index = Path(name, "files"), Path(name, "index")
        store.extract(tree, files)
        _copy_attributes(git.repository, files, tree, {change.path for change in changes})
        git.read_commit(parent, index)
        env = {
            "GIT_DIR": git.line("rev-parse", "--absolute-git-dir"),
            "GIT_WORK_TREE": str(files),
            "GIT_INDEX_FILE": str(index),
        }
        add = (*_PLAIN_INDEX, "update-index", "--add", "--replace", "-z", "--stdin")
        run_git(
            *_filter_settings(git), *add, cwd=files, input=_joined(tree), env=env, user_config=True
        )
        added = git.index_entries(index)
    entries: dict[str, GitEntry | None] = {}
    for path, before, after in changes:
        entries[path] = added[path] if after else None
        if after and after.type == "file" and after.mode != (before.mode if before else 0o644):
            # With core.fileMode off, git would not notice that the patch made the file executable.
            entries[path] = added[path]._replace(mode=f"100{after.mode & 0o755:o}")
    return entries


def _copy_attributes(
    repository: Path, target: Path, paths: Collection[str], changed: Collection[str]
) -> None:
    """Copy the `.gitattributes` files that apply to these paths, committed or not."""
    folders = {"", *(f"{parent}/" for path in paths for parent in parents(path))}
    for path in {f"{folder}.gitattributes" for folder in folders}.difference(changed):
        if (entry := file_at(repository, path)) and entry.type == "file":
            shutil.copyfile(repository / path, make_parents(target, path, set()))


def _filter_settings(git: UserGit) -> list[str]:
    """Return flags that run each clean filter in the user's working tree, as it expects."""
    flags = []
    change_folder = f"unset GIT_WORK_TREE GIT_DIR; cd {shlex.quote(str(git.repository))}"
    for setting in split_paths(git.run("config", "--list", "-z")):
        key, _, command = setting.partition("\n")
        if key.startswith("filter.") and key.endswith((".clean", ".process")):
            # In a clean command, git expands %f and %%.
            prefix = change_folder.replace("%", "%%") if key.endswith(".clean") else change_folder
            flags += ["-c", f"{key}={command and f'{prefix} && {command}'}"]
    return flags


def _joined(lines: Collection[str]) -> bytes:
    """Return the lines as input for a git command with `-z`."""
    return b"".join(os.fsencode(line) + b"\0" for line in lines)
