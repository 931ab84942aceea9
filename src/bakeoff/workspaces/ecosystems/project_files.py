"""The two views that ecosystems get of a project: the user's working tree, and a task's sandbox."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bakeoff.core.errors import UsageError
from bakeoff.core.files import MAX_SETTINGS_BYTES, decode_text, read_untrusted
from bakeoff.core.task import Environment
from bakeoff.storage import matches
from bakeoff.storage.changes import StartingDir
from bakeoff.workspaces.ecosystems.user_tools import read_settings


@dataclass(frozen=True)
class ProjectFiles:
    """The user's working tree, which an ecosystem searches to find out how tests are run."""

    root: Path
    dependencies: tuple[str, ...] = ()
    """Globs of installed dependencies, which `text` skips."""
    above: tuple["ProjectFiles", ...] = ()
    """For a project in a subfolder, the folders from its parent up to the repository's top."""
    others: tuple[str, ...] = ()
    """Globs of the subfolders that hold other projects, examples or vendored code."""

    def owns(self, path: str) -> bool:
        """Return whether a relative path is part of this project, and of no other."""
        return not matches(path, self.others)

    def has(self, globs: Iterable[str]) -> bool:
        """Return whether any path matches one of the globs."""
        return any(any(self.root.glob(glob)) for glob in globs)

    def text(self, glob: str) -> str:
        """Return the text of the first 200 files that match a glob, joined for searching."""
        names = (str(path.relative_to(self.root)) for path in self.root.glob(glob))
        own = [name for name in names if not matches(name, self.dependencies)][:200]
        files = (read_untrusted(self.root, name, MAX_SETTINGS_BYTES) for name in own)
        return "\n".join(_searchable(data) for data in files if data)


def _searchable(data: bytes) -> str:
    try:
        return decode_text(data, "")
    except UsageError:  # a comment in another encoding does not hide the rest
        return data.decode(errors="replace")


@dataclass(frozen=True)
class Layout:
    """What a task's sandboxes contain."""

    environment: Environment
    start: StartingDir
    """The workspace's starting files."""
    shared: Mapping[str, Path]
    """The source on the host of each shared path, by its place in the workspace."""
    readable: Sequence[Path]
    """The host's folders that are visible read-only."""
    checkout: str | None = None
    """In a race, the path of the user's working tree."""

    def text(self, path: str) -> str:
        """Return the text of one of the starting files, or "" if there is none."""
        if path not in self.start.tree or (self.start.folder / path).is_symlink():
            return ""
        return read_settings(self.start.folder / path)
