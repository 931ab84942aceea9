"""Turns a task folder, or an instruction given on the command line, into a `Task`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, cast

from bakeoff.config import find_repository
from bakeoff.config.permissions import output_permissions, task_permissions
from bakeoff.config.schema import validate
from bakeoff.core.candidate import digest_of
from bakeoff.core.codec import decode, encode
from bakeoff.core.errors import UsageError
from bakeoff.core.files import MAX_INSTRUCTION_BYTES, MB
from bakeoff.core.hash_encodings import encode_task_version
from bakeoff.core.task import Task
from bakeoff.storage import Store, working_tree
from bakeoff.tasks.folder import (
    HARBOR_FILE,
    HIDDEN,
    TASK_FORMATS,
    TaskFolder,
    read_instruction,
    snapshot,
    task_format,
)
from bakeoff.tasks.metadata import Labels
from bakeoff.tasks.schema import BenchTable, ProjectTable, safe_name


class UnsupportedTask(UsageError):
    """A valid task needs something that Bakeoff lacks. A suite runs without it."""

    reason = ""

    @classmethod
    def of(cls, folder: TaskFolder, needs: str) -> Self:
        message = f"{folder.file}: the task needs {needs}, which Bakeoff does not support"
        error = cls(message, "choose another task, or run this one with Harbor")
        error.reason = f"Bakeoff does not support {needs}"
        return error


@dataclass(frozen=True)
class LoadedTask:
    """A task, with the facts about its folder that are not stored with a trial."""

    task: Task
    folder: Path | None = None
    bench: BenchTable = BenchTable()
    hidden: tuple[Path, ...] = ()
    """The folders that contain its verifier and solution, which no sandbox may read."""
    warnings: tuple[str, ...] = ()
    """What the task asks for and does not get, such as a key that is ignored."""
    labels: Labels = field(default_factory=dict)
    """Its `[metadata]`."""

    @property
    def permissions(self) -> list[str]:
        """The permissions that the user must grant to the task's file."""
        needed = task_permissions(self.task)
        if self.folder and self.bench.output_root:
            needed += output_permissions(Path(self.bench.output_root), self.folder)
        return needed


def load_task(folder: Path, store: Store) -> LoadedTask:
    """Load a task folder in any format, and put its files in the store."""
    if not (name := task_format(folder)):
        raise UsageError(
            f"{folder} has no project.toml", "make a task with `bakeoff tasks new DIR`"
        )
    source = TaskFolder(folder.resolve(), folder / name, store)
    try:
        source.path(source.file.absolute(), "task file")  # refuses a link out of the folder
        load = TASK_FORMATS.load(name)
        if not TASK_FORMATS.is_plugin(name):
            return cast(LoadedTask, load(source))
        with TASK_FORMATS.blame(name, f"read {folder} with"):
            return _check_plugin_task(source, load(source))
    except OSError as error:
        raise UsageError(
            f"{error.filename or folder}: {error.strerror}", "check the path"
        ) from None


def inline_task(
    store: Store, workspace: Path | None, text: str | None, file: Path | None
) -> LoadedTask:
    """Make a task with no verifier from the flags -p, and -t or -f.

    Its version is a hash of the instruction and the workspace, so changing either makes a new one.
    """
    if text and file:
        raise UsageError("both -t and -f give the instruction", "drop one of them")
    instruction = read_instruction(file) if file else text or ""
    if not instruction.strip():
        raise UsageError("the task has no instruction", "give one with -t TEXT or -f FILE")
    if workspace is None:
        tree = {}
    elif not workspace.is_dir():
        raise UsageError(f"{workspace} is not a folder", "-p names the agent's starting workspace")
    elif _holds_answers(workspace):
        raise UsageError(
            f"{workspace} is a task folder, so -p would show the agent its verifier or solution",
            f"run `bakeoff bench {workspace}`, or give -p the task's workspace",
        )
    else:  # in a repository, ignored files such as .env stay out
        tracked = find_repository(workspace.resolve()) and working_tree(store, workspace)
        tree = tracked or snapshot(store, workspace.resolve())
    base = store.put_tree(tree)
    name = file.stem if file else workspace.resolve().name if workspace else "task"
    version = digest_of(encode_task_version(instruction, base))[:8]
    return LoadedTask(Task(safe_name(name), version, instruction, base))


def _holds_answers(folder: Path) -> bool:
    """Return whether a folder is a task that contains its verifier or its solution."""
    if not (name := task_format(folder)):
        return False
    if TASK_FORMATS.is_plugin(name):
        return True  # only the plug-in knows where they are
    answers = ("tests/test.sh", "solution") if name == HARBOR_FILE else HIDDEN
    return any((folder / path).exists() for path in answers)


def _check_plugin_task(folder: TaskFolder, task: object) -> LoadedTask:
    """Apply to a plug-in's task the checks that the built-in formats make while they load."""
    if not isinstance(task, Task):
        raise TypeError(f"it returned {type(task).__name__}, not a Task")
    task = decode(Task, encode(task))  # fails now for a value that a ledger could not give back
    validate({"id": task.id, "version": task.version}, ProjectTable, folder.file)
    if not task.instruction.strip():
        raise folder.error("the instruction is empty", "say in it what the agent should do")
    service = task.verifier and task.verifier.service
    if service and service.external:
        raise ValueError("only the flag --external-service may make a service external")
    check_prompt_size(folder, task)
    return LoadedTask(task, folder.root, hidden=(folder.root,))


def check_prompt_size(folder: TaskFolder, task: Task) -> None:
    """Raise `UsageError` if the prompt, with its template and extensions, is too large."""
    if (size := len(task.prompt.encode())) > MAX_INSTRUCTION_BYTES:
        raise folder.error(
            f"the prompt is {size:,} bytes; the limit is {MAX_INSTRUCTION_BYTES // MB} MB",
            "shorten the instruction, the template or the extensions",
        )
