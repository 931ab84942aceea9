"""The `Installer` class, which says how to install the dependencies that a candidate adds."""

import json
import os
import subprocess
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bakeoff.core.candidate import Tree
from bakeoff.core.files import MAX_REPORT_BYTES
from bakeoff.storage import Store, matches

_NOT_THE_PROJECT = (
    *("**/fixtures", "**/__fixtures__", "**/testdata", "**/templates", "**/vendor"),
    *("**/doc", "**/docs", "**/example", "**/examples", "**/test/*/*", "**/tests/*/*"),
)
"""Manifests in these places describe test data, or things that checks do not run."""


@dataclass(frozen=True)
class Install:
    """One command that installs dependencies into a workspace or its home."""

    name: str
    """What messages call it, such as "uv sync"."""
    command: str
    manifest: str
    """The file that it installs from. The command runs in that file's folder."""
    exports: Mapping[str, str] = field(default_factory=dict)
    """Variables for the command and for the checks. A shell expands each value first."""

    @property
    def folder(self) -> str:
        return os.path.dirname(self.manifest)


@dataclass(frozen=True)
class TreeVersion:
    """The files before or after a candidate's changes. A missing file reads as empty."""

    store: Store
    tree: Tree

    def __contains__(self, path: str) -> bool:
        return path in self.tree

    def text(self, path: str) -> str:
        entry = self.tree.get(path)
        if not entry or entry.type != "file" or entry.size > MAX_REPORT_BYTES:
            return ""
        data = self.store.get(entry.sha256)
        return data.decode(json.detect_encoding(data), errors="replace")

    def value(self, path: str, key: str) -> Any:
        """Return the value at a dotted key of a JSON or TOML file, or {} if there is none.

        Raises `ValueError` if the file is malformed.
        """
        text = self.text(path)
        value = json.loads(text or "{}") if path.endswith(".json") else tomllib.loads(text)
        for part in key.split("."):
            value = value.get(part, {}) if isinstance(value, dict) else {}
        return value


@dataclass(frozen=True)
class ManifestChanges:
    """A candidate's changes, as installers see them."""

    before: TreeVersion
    after: TreeVersion
    paths: Collection[str]
    """The files that it added or changed."""
    shared: Mapping[str, Path]
    """The source on the host of each shared path, by its place in the workspace."""

    def changed(self, *globs: str) -> list[str]:
        """Return the project's own changed files that match one of the globs, at any depth."""
        anywhere = [f"**/{glob}" for glob in globs]
        paths = (path for path in self.paths if matches(path, anywhere))
        return sorted(path for path in paths if not matches(path, _NOT_THE_PROJECT))

    def changed_at(self, name: str, keys: Sequence[str]) -> list[str]:
        """Return the manifests of this name in which one of the dotted keys has changed."""
        return [path for path in self.changed(name) if self._differs(path, keys)]

    def manifests_beside(self, name: str, *globs: str) -> list[str]:
        """Return the file `name` beside each changed file that matches a glob, where it exists."""
        places = (beside(path, name) for path in self.changed(*globs))
        return [place for place in dict.fromkeys(places) if place in self.after]

    def _differs(self, path: str, keys: Sequence[str]) -> bool:
        """Return whether one of a manifest's keys has changed, or the file is malformed."""
        try:
            return any(self.before.value(path, key) != self.after.value(path, key) for key in keys)
        except ValueError:
            return True

    def nearest(
        self, path: str, names: Sequence[str], accept: Callable[[str], bool] = bool
    ) -> str | None:
        """Return the first acceptable file with one of the names, beside `path` or above it."""
        places = (str(folder / name) for folder in Path(path).parents for name in names)
        return next((place for place in places if place in self.after and accept(place)), None)


class Installer:
    """How one ecosystem's package managers install what a candidate adds."""

    offline_messages: tuple[str, ...] = ()
    """Parts of the errors of a package manager that `offline_env` has stopped."""
    lock_files: tuple[str, ...] = ()
    """Globs of the names of the files that pin the versions of dependencies."""

    def find_installs(self, changes: ManifestChanges) -> Iterator[Install]:
        """Yield what must run before a candidate is checked. This may block.

        An install should add to what is there, and should not build the project.
        """
        yield from ()

    def default_registries(self) -> list[str]:
        """Return the addresses that the user's tools download from. This may block."""
        return []


def ask_tool(*command: str) -> str:
    """Return what one of the user's tools prints outside any project, or "" if it fails."""
    try:
        done = subprocess.run(
            command, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return "" if done.returncode else done.stdout


def beside(path: str, name: str) -> str:
    """Return the path of a file in the same folder as another."""
    return os.path.join(os.path.dirname(path), name)
