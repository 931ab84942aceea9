"""Finds task folders, and reads their files without following a path out of them."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bakeoff.core.candidate import Digest, Entry
from bakeoff.core.errors import UsageError
from bakeoff.core.files import MAX_INSTRUCTION_BYTES, decode_unicode, read_text
from bakeoff.core.registry import Registry
from bakeoff.storage import Store
from bakeoff.tasks.schema import safe_name

PROJECT_FILES = ("project.toml", ".astra/project.toml")
HARBOR_FILE = "task.toml"
TASK_FORMATS: Registry[Callable[["TaskFolder"], object]] = Registry(
    "bakeoff.task_formats",
    "task format",
    {
        **dict.fromkeys(PROJECT_FILES, "bakeoff.tasks.project:load_project"),
        HARBOR_FILE: "bakeoff.tasks.harbor:load_harbor",
    },
)
"""The function that loads each format, by the name of the file that marks a folder as a task.

Built-in loaders return a `LoadedTask`, and those of plug-ins return a `Task`.
"""
HIDDEN = ("verifier", "solution")
"""The subfolders of a task that agents must not see."""
_IGNORED_NAMES = frozenset(
    {".git", ".bakeoff", ".DS_Store", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
)


def project_file(folder: Path) -> Path | None:
    """Return the file that makes a folder a task, or None if the folder is not one."""
    name = task_format(folder)
    return folder / name if name else None


def task_format(folder: Path) -> str | None:
    """Return the name, in `TASK_FORMATS`, of the format that a folder is in.

    project.toml takes precedence over Harbor's file, and both take precedence over a plug-in's.
    """

    def present(names: Iterable[str]) -> list[str]:
        return [name for name in names if os.path.lexists(f"{folder}/{name}")]

    markers = present(PROJECT_FILES) or present([HARBOR_FILE]) or present(TASK_FORMATS.plugins())
    if len(markers) > 1 and len({(folder / name).resolve() for name in markers}) > 1:
        raise UsageError(f"{folder} has both {' and '.join(markers)}", "delete one")
    return markers[0] if markers else None


def is_harbor(folder: Path) -> bool:
    return task_format(folder) == HARBOR_FILE


def find_tasks(paths: Iterable[Path]) -> list[Path]:
    """Return the task folders at or under some paths, in name order and without repeats."""
    by_real_path: dict[Path, Path] = {}
    for path in map(Path, paths):
        if path.is_file():
            path = _folder_of_task_file(path)
        if not path.is_dir():
            problem = "is not a folder" if path.exists() else "does not exist"
            raise UsageError(f"{path} {problem}", "name a task folder, or a folder of them")
        if not (folders := list(_tasks_under(path, set()))):
            names = " or a ".join([PROJECT_FILES[0], HARBOR_FILE, *TASK_FORMATS.plugins()])
            raise UsageError(
                f"{path}: no task here, as no folder has a {names}",
                "make one with `bakeoff tasks new DIR`",
            )
        for folder in folders:
            by_real_path.setdefault(folder.resolve(), folder)
    return list(by_real_path.values())


def _folder_of_task_file(file: Path) -> Path:
    """Return the task folder that a task file belongs to. Any other file is returned unchanged."""
    for name in sorted(TASK_FORMATS.names(), key=len, reverse=True):
        parts = Path(name).parts
        if file.parts[-len(parts) :] == parts:
            return file.parents[len(parts) - 1]
    return file


def _tasks_under(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if project_file(folder):
        yield folder
    elif (real := folder.resolve()) not in seen and not _holds_results(folder):
        seen.add(real)
        for child in sorted(folder.iterdir()):
            if not child.name.startswith(".") and child.name != "node_modules" and child.is_dir():
                yield from _tasks_under(child, seen)


def _holds_results(folder: Path | str) -> bool:
    return os.path.exists(f"{folder}/ledger.db") and os.path.exists(f"{folder}/benchmark.json")


def snapshot(store: Store, folder: Path, without: Iterable[str] = ()) -> dict[str, Entry]:
    """Store a folder's files and return their entries.

    Caches and Bakeoff's results are left out, so that they do not change a task's hash.
    """
    left_out = frozenset(without)

    def skip(path: str) -> bool:
        place = f"{folder}/{path}"
        if path in left_out or path.rpartition("/")[2] in _IGNORED_NAMES:
            return True
        return place == str(store.root.parent) or _holds_results(place)

    return store.snapshot(folder, skip)


def read_instruction(path: Path, *, may_be_empty: bool = False) -> str:
    text = read_text(path, MAX_INSTRUCTION_BYTES, "instruction")
    if not (text.strip() or may_be_empty):
        raise UsageError(f"{path}: the instruction is empty", "say in it what the agent should do")
    return text.rstrip() + "\n"  # trailing blank space must not change the hash


def _with_unix_line_ends(script: str) -> str:
    """Convert a script that was saved with CRLF or CR line ends. Any other CR is kept."""
    if "\n" not in script:
        is_saved_with_cr = script.endswith("\r") or script.startswith("#")
        return script.replace("\r", "\n") if is_saved_with_cr else script
    starts_with_crlf = script.partition("\n")[0].endswith("\r")
    if starts_with_crlf or script.count("\r\n") > script.count("\n") * 0.75:
        return script.replace("\r\n", "\n")
    return script


@dataclass(frozen=True)
class TaskFolder:
    """A task's folder while it is loaded, with the store that its files go into."""

    root: Path
    """The folder's path, with links resolved."""
    file: Path
    """The file that marks it as a task, such as project.toml, by the path that the user gave."""
    store: Store

    @property
    def name(self) -> str:
        """The folder's name, changed where necessary to be a valid task id."""
        return safe_name(self.root.name)

    def text(self, name: str) -> str:
        """Return the text of one of the task's files."""
        return read_text(self.path(name, "file"), MAX_INSTRUCTION_BYTES, "task file")

    def tree(self, name: str) -> Digest:
        """Put one of the task's subfolders in the store, and return the hash of its tree."""
        if not (path := self.path(name, "folder")).is_dir():
            raise self.error(f'the folder "{name}" is missing', "add it")
        return self.store.put_tree(snapshot(self.store, path))

    def error(self, message: str, hint: str) -> UsageError:
        """Return an error whose message starts with the path of the task's file."""
        return UsageError(f"{self.file}: {message}", hint)

    def path(self, name: str | Path, what: str) -> Path:
        """Resolve a path that the task names. Raises `UsageError` if it leads out of the task.

        `what` describes the path in that error.
        """
        path = Path(os.path.realpath(self.root / str(name).replace("\\", "/")))
        if not path.is_relative_to(self.root):
            raise self.error(
                f'the {what} "{name}" leads out of the task, to {path}',
                "copy it into the task folder; paths are relative to that folder",
            )
        return path

    def verifier_tree(self, folder: Path, without: Iterable[str] = ()) -> dict[str, Entry]:
        """Store the files that a verifier gets, and return their entries.

        They are copied to another place to run, so a link out of verifier/ is an error.
        """
        tree = snapshot(self.store, folder, without)
        for name, entry in tree.items():
            path = folder / name
            if entry.type == "link" and path.relative_to(self.root).parts[0] == "verifier":
                target = os.path.normpath(path.parent / os.readlink(path))
                if os.path.isabs(os.readlink(path)) or not Path(target).is_relative_to(folder):
                    raise self.error(
                        f"the link {path.relative_to(self.root)} leads out of {folder.name}/",
                        "replace it with a copy of what it leads to",
                    )
        return tree

    def repair_script(self, entry: Entry, name: str) -> Entry:
        """Return a script's entry with the executable bit and Unix line endings restored.

        Windows and zip files lose these. Any other file is returned unchanged.
        """
        if entry.type != "file" or entry.size > MAX_INSTRUCTION_BYTES:
            return entry
        data = self.store.get(entry.sha256)
        try:
            text = decode_unicode(data, name)
        except UsageError:
            return entry
        text = _with_unix_line_ends(text)
        if text.startswith("#!") or name.endswith(".sh"):
            return self.store.put_entry(text.encode(), 0o755)
        return self.store.put_entry(text.encode(), entry.mode) if name.endswith(".py") else entry
