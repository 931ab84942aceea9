"""Gives mining the files of commits, and reports what the clone lacks. The methods block."""

import threading

from bakeoff.core.candidate import Tree
from bakeoff.core.errors import BakeoffError
from bakeoff.engine.runtime import Runtime
from bakeoff.mining.change import Change
from bakeoff.mining.history import Commit
from bakeoff.mining.recipe import Recipe
from bakeoff.mining.suite import without_denied_paths
from bakeoff.storage.commit_files import CommitFiles, CommitReader


class Checkouts:
    """The commits of the project's repository, each as a checkout would have it."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._project = runtime, runtime.project
        self._reader = CommitReader(self._project.store, self._project.repository)
        self._missing: dict[str, str] = {}
        self._warned: set[str] = set()
        self._lock = threading.Lock()

    def tree(self, commit: str) -> Tree:
        return self._read(commit).tree

    def change(self, commit: Commit, recipe: Recipe) -> Change:
        before, after = self._read(commit.parents[0]), self._read(commit.name)
        external = before.external | after.external
        return Change.between(self._project.store, before.tree, after.tree, recipe, external)

    def missing_files(self, commit: Commit) -> str:
        """Return a message about a submodule or LFS file that `change` could not read, or ""."""
        return self._missing.get(commit.name) or self._missing.get(commit.parents[0], "")

    def _read(self, commit: str) -> CommitFiles:
        try:
            files = self._reader.read(commit)
        except ValueError:  # git lists no size for a file that a partial clone lacks
            raise BakeoffError(f"this clone lacks files of {commit[:7]}", "fetch them") from None
        for path, command in files.missing.items():
            message = f"this clone lacks {path} of {commit[:7]}; run `{command}`"
            with self._lock:
                self._missing.setdefault(commit, message)
                if command not in self._warned:
                    self._warned.add(command)
                    self._project.observer.warning(f"{message} if the tests need it")
        files.tree = dict(without_denied_paths(files.tree, self._runtime))
        return files
