"""Loads a task in Bakeoff's own format: a project.toml with workspace/, verifier/ and solution/."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bakeoff.config.schema import read_toml
from bakeoff.config.tables import services_of
from bakeoff.core.candidate import Digest, Tree
from bakeoff.core.files import MAX_INSTRUCTION_BYTES, read_text
from bakeoff.core.task import Environment, Task, substitute
from bakeoff.storage.changes import overlay_trees
from bakeoff.storage.globs import has_magic
from bakeoff.tasks.folder import HIDDEN, TaskFolder, project_file, read_instruction, snapshot
from bakeoff.tasks.load import LoadedTask, check_prompt_size
from bakeoff.tasks.metadata import labels_of
from bakeoff.tasks.schema import EnvironmentTable, ProjectFile, ProjectTable, safe_name
from bakeoff.tasks.snapshots import load_snapshot, snapshots_of
from bakeoff.tasks.verifier import load_verifier


def read_checks(folder: Path, version: str) -> dict[str, str] | None:
    """Return a task's `[checks]` alone, or None if the folder does not hold that version of it."""
    path = project_file(folder) if folder.is_dir() else None
    if not path or path.name != "project.toml":
        return None
    file = read_toml(path, ProjectFile, "task file")
    return file.checks if file.project.version == version else None


def read_id(folder: Path) -> str | None:
    """Return a task's id without loading its files, or None if it has no project.toml."""
    path = project_file(folder)
    if not path or path.name != "project.toml":
        return None
    project = read_toml(path, ProjectFile, "task file").project
    return project.id or safe_name(folder.resolve().name)


def load_project(folder: TaskFolder) -> LoadedTask:
    """Load a task from its project.toml, and put its files in the store."""
    file = read_toml(folder.file, ProjectFile, "task file")
    project, bench = file.project, file.bench
    environment = replace(
        _environment(folder, file.environment), services=services_of(file.services)
    )
    task = Task(
        id=project.id or folder.name,
        version=project.version,
        instruction=read_instruction(folder.path(project.instruction, "instruction")),
        base=_workspace(folder, project),
        template=_template(folder, file.templates.bench),
        extensions="\n\n".join(_extensions(folder, file.extensions.directories)),
        solution=_solution(folder),
        verifier=load_verifier(folder, file.verification),
        environment=environment,
        checks=file.checks,
    )
    check_prompt_size(folder, task)
    if bench.output_root:
        root = (folder.root / os.path.expanduser(bench.output_root)).resolve()
        bench = bench.model_copy(update={"output_root": str(root)})
    hidden = (folder.root, snapshots_of(folder.root)) if project.snapshot else (folder.root,)
    return LoadedTask(task, folder.root, bench, hidden, labels=labels_of(file.metadata))


def _workspace(folder: TaskFolder, project: ProjectTable) -> Digest:
    """Store the starting workspace. It must not overlap verifier/ or solution/.

    In a task with a snapshot, the files in workspace/ are laid over it.
    """
    path = folder.path(project.workspace, "workspace")
    for name in HIDDEN:
        hidden = folder.path(name, "folder")
        if (hidden.is_relative_to(path) or path.is_relative_to(hidden)) and hidden.exists():
            raise folder.error(
                f'the workspace "{project.workspace}" would show the agent {name}/',
                "keep the workspace in a folder of its own, such as workspace/",
            )
    files = snapshot(folder.store, path) if path.is_dir() else {}
    if project.snapshot:
        base = load_snapshot(folder, project.snapshot)
        return _overlay(folder, base, files) if files else base
    if path.is_dir():
        return folder.store.put_tree(files)
    if path.exists() or project.type == "brownfield":
        raise folder.error(
            f'the workspace "{project.workspace}" is not a folder',
            'correct "workspace" in [project], or say type = "greenfield" to start from nothing',
        )
    return folder.store.put_tree({})


def _overlay(folder: TaskFolder, base: Digest, files: Tree) -> Digest:
    """Store a tree with some files added or replaced. Empty folders add nothing."""
    added = {path: entry for path, entry in files.items() if entry.type != "dir"}
    return folder.store.put_tree(overlay_trees(folder.store.tree(base), added))


def _solution(folder: TaskFolder) -> Digest | None:
    path = folder.path("solution", "folder")
    tree = snapshot(folder.store, path) if path.is_dir() else {}
    if "solve.sh" in tree:
        tree["solve.sh"] = folder.repair_script(tree["solve.sh"], "solve.sh")
    return folder.store.put_tree(tree) if tree else None


def _template(folder: TaskFolder, name: str | None) -> str | None:
    if name is None:
        return None
    template = read_text(folder.path(name, "template"), MAX_INSTRUCTION_BYTES, "template")
    if substitute(template, {"task": ""}) == template:
        raise folder.error(
            f'the template "{name}" leaves out the instruction', "put {{task}} where it should go"
        )
    return template


def _extensions(folder: TaskFolder, directories: tuple[str, ...]) -> Iterator[str]:
    """Yield the text of each Markdown file in these folders, to be added to the prompt."""
    for name in directories:
        directory = folder.path(name, "extensions folder")
        if not directory.is_dir():
            raise folder.error(f'the extensions folder "{name}" is missing', "correct the path")
        for path in sorted(directory.iterdir()):
            if path.suffix.lower() in (".md", ".markdown") and not path.name.startswith("."):
                inside = folder.path(path.relative_to(folder.root), "extension")
                yield read_text(inside, MAX_INSTRUCTION_BYTES, "extension").strip()


def _environment(folder: TaskFolder, table: EnvironmentTable) -> Environment:
    """Turn the [environment] table into an `Environment`.

    Shared paths are made relative to `mount` if they are all under it, and otherwise to the
    deepest folder that contains them all.
    """
    paths = [folder.root / os.path.expanduser(name) for name in table.share]
    paths = [Path(os.path.realpath(path.parent), path.name) for path in paths]
    fixed = [Path(*itertools.takewhile(_is_plain, path.parent.parts)) for path in paths]
    root = os.path.commonpath(fixed) if paths else None
    if root and table.mount and all(path.parent.is_relative_to(table.mount) for path in paths):
        root = table.mount
    hidden = [folder.root / name for name in HIDDEN]
    for name, path in zip(table.share, paths, strict=True):
        real = path.resolve()
        if any(secret.is_relative_to(real) or real.is_relative_to(secret) for secret in hidden):
            raise folder.error(
                f'sharing "{name}" would show the agent the verifier or the solution',
                "share only the folders that hold dependencies",
            )
    return Environment(
        setup=table.setup,
        share=tuple(path.relative_to(root or "/").as_posix() for path in paths),
        share_root=root,
        env=table.env,
        pass_env=table.pass_env,
        mount=table.mount,
        allow_hosts=table.allow_hosts,
        image=table.image,
    )


def _is_plain(name: str) -> bool:
    return not has_magic(name)
