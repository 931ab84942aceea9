"""Chooses the download and build caches of which each workspace gets a private view."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bakeoff.core.task import Task
from bakeoff.storage import matches
from bakeoff.storage.globs import expand
from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.ecosystems.base import WarmUp
from bakeoff.workspaces.ecosystems.project_files import Layout
from bakeoff.workspaces.scratch import key_of
from bakeoff.workspaces.sharing import SharedDir
from bakeoff.workspaces.toolchains import readable_folders


def users_caches(task: Task, layout: Layout, *, overlay: bool) -> Iterator[SharedDir]:
    """Yield the user's caches that a task's tools use, with their places in a sandbox's home.

    A benchmark gets no build cache and no release of the project, which could hold its solution.
    A build cache is too large to copy, so it also needs `overlay`.
    """
    for ecosystem in ecosystems().used_by(layout.start.tree):
        builds = ecosystem.build_caches if task.from_working_tree and overlay else ()
        releases = () if task.from_working_tree else tuple(ecosystem.own_releases(layout))
        for cache in readable_folders((*ecosystem.downloads, *builds)):
            source, place = cache.path.resolve(), str(Path(cache.default, cache.subfolder))
            globs = filter(None, (release.partition(f"{place}/")[2] for release in releases))
            own = (path for glob in globs for path in expand(source, f"./{glob}"))
            needed = tuple(ecosystem.locked_releases(layout)) if releases else ()
            withheld = {path for path in own if os.path.basename(path) not in needed}
            yield SharedDir(source, place, withheld=tuple(sorted(withheld)))


@dataclass(frozen=True)
class WarmCache:
    """A build cache that Bakeoff fills once, for all tasks with the same dependencies."""

    warm_up: WarmUp
    key: str

    def shared_from(self, entry: Path) -> SharedDir:
        """Return the cache in a saved entry, with its place in a sandbox's home."""
        return SharedDir(entry / "cache", self.warm_up.cache)

    def save(self, home: Path, entry: Path) -> None:
        """Move the cache from the home of the sandbox that filled it into a cache entry."""
        cache = home / self.warm_up.cache
        if cache.is_dir() and cache.resolve() == home.resolve() / self.warm_up.cache:
            cache.rename(entry / "cache")
        else:
            (entry / "cache").mkdir()


def warm_caches(layout: Layout) -> Iterator[WarmCache]:
    """Yield the build caches to fill before a task's first workspace is made."""
    tree = layout.start.tree
    for ecosystem in ecosystems().used_by(tree):
        if (warm_up := ecosystem.warm_up) and (program := shutil.which(ecosystem.programs[0])):
            inputs = {path: repr(tree[path]) for path in tree if matches(path, warm_up.inputs)}
            tool = (os.path.realpath(program), os.stat(program).st_mtime_ns)
            yield WarmCache(warm_up, key_of("warm", warm_up.command, tool, inputs))
