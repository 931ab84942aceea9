"""Shares installed dependencies with workspaces, each of which gets a private, writable view."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bakeoff.core.errors import UsageError
from bakeoff.core.files import MB
from bakeoff.core.task import Environment
from bakeoff.storage import matches, remove
from bakeoff.storage.changes import StartingDir, white_out
from bakeoff.storage.folders import copy, create, make_parents, walk
from bakeoff.storage.globs import escape, expand, has_magic, parts
from bakeoff.workspaces.ecosystems import CACHE_MARKER, ecosystems
from bakeoff.workspaces.scratch import key_of


@dataclass(frozen=True)
class SharedDir:
    """A folder or file on the host that is shared with workspaces."""

    source: Path
    path: str
    """Its place, relative to the workspace or the home."""
    origins: tuple[str, ...] = ()
    """The absolute paths of the project that its files may contain."""
    mentions: Mapping[str, bytes | str] = field(default_factory=dict)
    """The content of each file, and the target of each link, that contains one of `origins`."""
    withheld: tuple[str, ...] = ()
    """Paths inside it that workspaces do not get."""

    @property
    def is_folder(self) -> bool:
        return self.source.is_dir() and not self.source.is_symlink()

    @property
    def suits_overlay(self) -> bool:
        """Whether it is the user's own folder. An overlay cannot modify another owner's files."""
        status = self.source.lstat()
        return self.is_folder and (status.st_uid, status.st_gid) == (os.getuid(), os.getgid())

    def copy_to(self, place: Path, denied: Sequence[str]) -> None:
        """Copy the source with its file times, so that it looks older than the workspace."""
        remove(place)
        if self.source.is_symlink():
            place.symlink_to(os.readlink(self.source))
        else:
            prefix = f"{self.source}/"
            hidden = {path.removeprefix(prefix) for path in denied if path.startswith(prefix)}
            copy(self.source, place, hidden.union(self.withheld).__contains__, keep_times=True)

    def make_layer(self, upper: Path) -> None:
        """Create the upper layer of an overlay, with the withheld names hidden."""
        upper.mkdir()
        for name in self.withheld:
            white_out(make_parents(upper, name, set()))

    def relocate(self, folder: Path, workspace: Path) -> None:
        """Replace the project's old paths with `workspace` in a copy or an upper layer.

        Otherwise tests would import the original project.
        """
        if not (stale := [origin for origin in self.origins if origin != str(workspace)]):
            return
        pattern, new = _path_pattern(stale), os.fsencode(workspace)
        made: set[str] = set()
        for path, old in self.mentions.items():
            place = make_parents(folder, path, made)
            moved = pattern.sub(lambda _: new, os.fsencode(old))
            if isinstance(old, str):
                remove(place)
                os.symlink(moved, os.fsencode(place))
            else:
                with open(create(place, (self.source / path).stat().st_mode), "wb") as file:
                    file.write(moved)


def share(source: Path, path: str, origin: str, *, withhold_builds: bool = False) -> SharedDir:
    """Describe dependencies that were installed while the project was at the path `origin`.

    `withhold_builds` leaves out compiled copies of the project, which may already contain the
    change that a task asks for.
    """
    ecosystem = ecosystems().installer_of(source, path)
    if not ecosystem or source.is_symlink():
        return SharedDir(source, path)
    roots = {origin, *ecosystem.former_roots(source, path)} - {"/", ""}
    if not (origins := tuple(sorted(roots, key=len, reverse=True))):
        return SharedDir(source, path)
    # A venv's interpreter keeps its path in the sandbox, even if it lies inside the project.
    programs = list(map(str, ecosystem.required_programs(source)))
    matching = _find_mentions(source, ecosystem.relocated, _path_pattern(origins))
    mentions = {
        name: old for name, old in matching if not (isinstance(old, str) and old in programs)
    }
    withheld = tuple(
        name for name in ecosystem.compiled if withhold_builds and (source / name).exists()
    )
    return SharedDir(source, path, origins, mentions, withheld)


def is_cache(path: str) -> bool:
    """Return whether a path is named like a tool's cache."""
    return matches(os.path.basename(path), ecosystems().caches)


def is_installed(root: Path, path: str) -> bool:
    """Return whether a path holds dependencies or build output, and not someone's work."""
    return is_named_like_dependencies(path) or has_marker(root, path)


def is_named_like_dependencies(path: str) -> bool:
    """Return whether a path is a folder such as `node_modules`, and not just inside one."""
    globs, (parent, name) = ecosystems().dependencies, os.path.split(path)
    # A glob of several names, such as `**/vendor/bundle`, does not match the last name alone.
    return (matches(path, globs) and not matches(parent, globs)) or matches(name, globs)


def has_marker(root: Path, path: str, markers: Iterable[str] | None = None) -> bool:
    """Return whether a folder has a file that marks it as made by a tool, as a venv does."""
    place = f"{root}/{path}"
    if markers is None:
        markers = (*ecosystems().dependency_markers, CACHE_MARKER)
    return not os.path.islink(place) and any(
        os.path.lexists(f"{place}/{marker}") for marker in markers
    )


def find_shared(
    environment: Environment, start: StartingDir, denied: Sequence[str], *, required_by: str | None
) -> list[SharedDir]:
    """Return the paths that `environment.share` names, except those that the starting tree has.

    `required_by` is the id of a benchmark task, which stops with an error if a path is missing.
    With None, the paths belong to the user's current working tree, and a missing one is skipped.
    """
    if not environment.share_root:
        return []
    root, sources = Path(environment.share_root), {}
    below = f"{root}/"
    hidden = [escape(path.removeprefix(below)) for path in denied if path.startswith(below)]
    for pattern in environment.share:
        if ".." in parts(pattern) or pattern.startswith(("/", "~")) or not parts(pattern):
            raise UsageError(
                f'share: "{pattern}" is not a path inside {root}',
                "name a folder in the project, or add one outside it to allow_read in [sandbox]",
            )
        matched = [path for path in _expand(root, pattern) if not matches(path, hidden)]
        if not matched and required_by and not has_magic(pattern):
            raise UsageError(
                f"{required_by}: the shared path {root / pattern} is missing, or denied",
                "install it there, or take it out of share and install it with setup",
            )
        for path in (path for match in matched for path in _new_paths(root, match, start)):
            source = root.resolve() / path
            if ecosystems().holds_dependencies(source, path):
                source = source.resolve()
            if (source.is_dir() or source.is_file()) and not matches(path, hidden):
                sources[path] = source
    return [
        share(source, path, str(root), withhold_builds=bool(required_by))
        for path, source in sorted(sources.items())
        if sources.keys().isdisjoint(map(str, Path(path).parents))
    ]


def fingerprint(shared_dir: SharedDir) -> str:
    """Return a key that changes when something is installed into a shared folder."""
    entries = [("", shared_dir.source.lstat())]
    if shared_dir.is_folder:
        entries = list(walk(shared_dir.source, is_cache))
    files = [
        (path, status.st_size, status.st_mtime_ns)
        for path, status in entries
        if status.st_nlink == 1
    ]
    return key_of(str(shared_dir.source), shared_dir.path, len(entries), sorted(files))


def _expand(root: Path, glob: str) -> Iterator[str]:
    """Yield the paths that match a glob. `**` does not look inside installed dependencies."""
    return expand(root, glob, prune=lambda path: is_installed(root, path))


def _new_paths(root: Path, path: str, start: StartingDir) -> Iterator[str]:
    """Yield `path` or, if the starting tree has it, the paths inside that the tree lacks."""
    if not start.holds(path):
        yield path
    elif not (root / path).is_symlink():
        for name in expand(root / path, "*"):
            yield from _new_paths(root, f"{path}/{name}", start)


def _path_pattern(origins: Iterable[str]) -> re.Pattern[bytes]:
    """Return a pattern that matches any of these paths, but not a longer name that contains one."""
    names = b"|".join(re.escape(os.fsencode(origin)) for origin in origins)
    return re.compile(rb"(?:(?<![\w./-])|(?<=file://))(?:%s)(?![\w.-])" % names)


def _find_mentions(
    source: Path, globs: Iterable[str], pattern: re.Pattern[bytes]
) -> Iterator[tuple[str, bytes | str]]:
    """Yield the text files that match `pattern` with their content, and links with their target."""
    for path in {match for glob in globs for match in _expand(source, glob)}:
        place = source / path
        if place.is_symlink():
            if pattern.match(os.fsencode(target := os.readlink(place))):
                yield path, target
        elif place.is_file() and place.stat().st_size < MB:
            data = place.read_bytes()
            if b"\0" not in data and pattern.search(data):
                yield path, data


def move_out(
    workspace: Path, start: StartingDir, shared_paths: Iterable[str], folder: Path
) -> list[str]:
    """Move what `setup` installed from its workspace to `folder`, and return the moved paths.

    The caches that it left behind are deleted.
    """
    shared_paths, moved = set(shared_paths), []

    def handled(path: str) -> bool:
        if start.holds(path):
            return False
        if is_cache(path):
            remove(workspace / path)
        elif path in shared_paths or is_installed(workspace, path):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(workspace / path, folder / path)
            moved.append(path)
        else:
            return path == ".git"
        return True

    for _ in walk(workspace, handled, unlock=True):
        pass
    return sorted(moved)
