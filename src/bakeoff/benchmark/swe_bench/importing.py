"""`tasks import swe-bench`: writes a task folder for each instance. These functions block."""

import os
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from bakeoff.benchmark.swe_bench.commands import (
    SuiteCommand,
    files_named,
    matches_any,
    suite_command,
)
from bakeoff.benchmark.swe_bench.environment import image_table, venv_for
from bakeoff.benchmark.swe_bench.instances import Instance
from bakeoff.benchmark.swe_bench.related_tests import related_tests
from bakeoff.config import split_values
from bakeoff.config.schema import validate
from bakeoff.config.trust import record_trust
from bakeoff.core.candidate import Candidate, Entry, Tree
from bakeoff.core.errors import BakeoffError, UsageError
from bakeoff.core.json_records import read_records
from bakeoff.core.observer import Observer
from bakeoff.core.result import Artifact, Result
from bakeoff.core.text import format_paths, one_line
from bakeoff.sandbox.container.images import engines
from bakeoff.storage import Store, ask_git, commit_tree
from bakeoff.storage.globs import matches_name
from bakeoff.storage.patch import apply_patch
from bakeoff.tasks import load_task, project_file
from bakeoff.tasks.folder import snapshot
from bakeoff.tasks.snapshots import SNAPSHOTS, save_snapshot
from bakeoff.tasks.writing import draft_beside, task_files
from bakeoff.workspaces.ecosystems import ecosystems

_FILE_HINT = "give the suite's instances as JSON Lines or as a JSON array"
_NEED_A_DATABASE_SERVER = ("tests/gis_tests/", "tests/postgres_tests/")  # in Django
_TIMEOUT_SECONDS = 1800
"""The default of SWE-bench's harness."""


@dataclass(frozen=True)
class ImportRequest:
    """The arguments of `tasks import swe-bench`."""

    file: Path
    out: Path
    repos: Sequence[str] = ()
    """Local clones, each as OWNER/NAME=PATH."""
    task: Sequence[str] = ()
    python: str | None = None
    setup: str | None = None
    test_command: str | None = None
    images: bool = True


@dataclass(frozen=True)
class ImportResult(Result):
    """The tasks that were written, and why any instance was skipped."""

    skipped: Sequence[tuple[str, str]] = field(kw_only=True)

    def _own_keys(self) -> dict[str, Any]:
        return {"skipped": [{"task": name, "reason": reason} for name, reason in self.skipped]}


def import_swe_bench(request: ImportRequest, observer: Observer) -> Result:
    """Write a task for each instance that can be one, and name the others."""
    importer, written = _Importer(request), dict[str, Artifact]()
    skipped: defaultdict[str, list[str]] = defaultdict(list)
    globs = split_values(request.task)
    for place, record in read_records(request.file, "instance_id", _FILE_HINT):
        name = one_line(str((record or {}).get("instance_id") or place))
        if globs and record and not matches_name(name, globs):
            continue
        try:
            if record is None:
                raise _Skipped("not a JSON object")
            if name in written:
                raise _Skipped(f"it appears a second time, at {place}")
            written[name] = Artifact("task", importer.write(_parse(record, place)))
        except _Skipped as reason:
            skipped[str(reason)].append(name)
        except OSError as failure:
            problem = f"cannot write in {request.out}: {failure.strerror}"
            raise UsageError(problem, "check the path") from None
    for why, names in skipped.items():
        observer.warning(f"skipped {format_paths(names)}: {why}")
    error = None
    if not written:
        hint = "see why each was skipped" if skipped else "check the file, and any --task"
        error = UsageError(f"{request.file}: no instance was imported", hint)
    return ImportResult(
        "tasks import",
        "errored" if error else "succeeded",
        artifacts=list(written.values()),
        error=error,
        skipped=[(name, why) for why, names in skipped.items() for name in names],
    )


class _Skipped(Exception):
    """Says why one instance cannot become a task."""


def _parse(record: Mapping[str, Any], place: str) -> Instance:
    try:
        instance = validate(record, Instance, place)
    except UsageError as error:
        raise _Skipped(error.message) from None
    if not instance.fail_to_pass:
        raise _Skipped("FAIL_TO_PASS is empty, so doing nothing would solve it")
    if instance.instance_id == SNAPSHOTS:
        raise _Skipped("its id is the name of the folder that holds the starting trees")
    return instance


def _find_clones(flags: Sequence[str]) -> dict[str, str]:
    """Return the git directory of each `--repo`, by the repository's name in lower case."""
    clones = {}
    for flag in flags:
        name, _, path = (part.strip() for part in flag.partition("="))
        if not (name and path):
            raise UsageError(f'--repo "{flag}" names no clone', "write it as OWNER/NAME=PATH")
        if not (git_dir := ask_git(Path(path).expanduser(), "rev-parse", "--absolute-git-dir")):
            raise UsageError(f"--repo {name}: {path} is not a git repository", "check the path")
        clones[name.lower()] = git_dir
    return clones


class _Importer:
    """Writes the tasks of one suite."""

    def __init__(self, request: ImportRequest) -> None:
        if project_file(request.out):
            raise UsageError(f"{request.out} is a task", "give the suite a folder of its own")
        self._request, self._clones = request, _find_clones(request.repos)
        self._store = Store(request.out / SNAPSHOTS)

    @cached_property
    def _venv(self) -> Path | None:
        python = self._request.python
        return venv_for(python, self._request.out.resolve()) if python else None

    def write(self, instance: Instance) -> Path:
        """Write an instance's task, unless it is there already, and return its folder."""
        store, folder = self._store, self._request.out / instance.instance_id
        files = self._files(instance)
        with draft_beside(folder) as draft:
            try:
                store.extract(files, draft)
                if os.path.lexists(folder) and snapshot(store, folder) != snapshot(store, draft):
                    raise _Skipped("its folder has other contents; delete it to import it again")
                # Only --python can make the task need a permission, and the user just gave that.
                record_trust(folder.resolve() / "project.toml", load_task(draft, store).permissions)
                if not folder.exists():
                    draft.rename(folder)
            except UsageError as error:
                raise _Skipped(error.message.replace(draft.name, folder.name)) from None
        return folder

    def _files(self, instance: Instance) -> dict[str, Entry]:
        """Return the files of an instance's task folder."""
        store = self._store
        start, solved, tested = self._trees(instance)
        if not (command := suite_command(instance, start, self._request.test_command)):
            raise _Skipped("nothing says how to run its tests; give --test-command")
        base = save_snapshot(store, start, self._request.out)
        solution, tests = (Candidate.between(base, start, tree) for tree in (solved, tested))
        named = files_named((*instance.fail_to_pass, *instance.pass_to_pass), tested)
        tables: dict[str, Mapping[str, object]] = {
            "project": {"id": instance.instance_id, "version": 1, "snapshot": base},
            "environment": self._environment(instance, start, command),
            "checks": self._checks(instance.problem_statement, start, command),
            "verification": _verification(command, named, tests, solution),
            "metadata": instance.metadata,
        }
        lists = {"fail_to_pass": instance.fail_to_pass, "pass_to_pass": instance.pass_to_pass}
        hidden = {path: tested[path] for path in named} | dict(tests.changed)
        return task_files(store, tables, instance.problem_statement, lists, hidden, solution)

    def _trees(self, instance: Instance) -> tuple[Tree, Tree, Tree]:
        """Return the starting tree, that tree with the solution, and that tree with the tests."""
        tree = self._commit_tree(instance)
        patched = self._apply(tree, instance.patch, "patch")
        if not instance.patch_adds_bug:
            return tree, patched, self._apply(tree, instance.test_patch, "test_patch")
        hidden = set(files_named(instance.fail_to_pass, tree))
        hidden = {path for path in hidden if ecosystems().is_test_file(path)}
        start, solved = (
            {path: entry for path, entry in files.items() if path not in hidden}
            for files in (patched, tree)
        )
        return start, solved, patched

    def _commit_tree(self, instance: Instance) -> Tree:
        repo, commit = instance.repo, instance.base_commit
        if not (git_dir := self._clones.get(repo.lower())):
            given = f", only of {', '.join(self._clones)}" if self._clones else ""
            name = one_line(repo)
            raise _Skipped(f"there is no clone of {name}{given}; give --repo {name}=PATH")
        try:
            return commit_tree(self._store, git_dir, commit)
        except (BakeoffError, ValueError):
            raise _Skipped(f"the clone lacks commit {commit[:12]} or its files; fetch it") from None

    def _apply(self, tree: Tree, patch: str, name: str) -> Tree:
        try:
            return apply_patch(self._store, tree, patch) if patch.strip() else tree
        except ValueError as error:
            raise _Skipped(f"its {name} does not apply: {one_line(str(error))}") from None

    def _environment(
        self, instance: Instance, start: Tree, command: SuiteCommand
    ) -> dict[str, object]:
        request = self._request
        if instance.image and request.images and not request.python and engines():
            is_python = "python" in command.template or "pytest" in command.template
            return image_table(instance.image, is_python=is_python) | {"setup": request.setup}
        if (venv := self._venv) and any(path.split("/")[0] == venv.name for path in start):
            raise _Skipped(f"the venv would cover the repository's {venv.name}; rename the venv")
        return {"share": venv and [str(venv)], "setup": request.setup}

    def _checks(self, instruction: str, start: Tree, command: SuiteCommand) -> dict[str, str]:
        """Return the visible check. It must not depend on the patches or on the lists of tests."""
        if not command.takes_files:
            return {"tests": command.template}
        files = [path for path in command.test_files(start) if start[path].type == "file"]
        files = [path for path in files if not path.startswith(_NEED_A_DATABASE_SERVER)]
        related = related_tests(self._store, start, files, instruction)
        return {"tests": command.for_files(related, and_edited_files=True)} if related else {}


def _verification(
    command: SuiteCommand, named: Sequence[str], tests: Candidate, solution: Candidate
) -> dict[str, object]:
    """Return the table that runs the files which the test ids name or the test patch changes."""
    files = sorted({*named, *command.test_files(tests.changed)})
    removal = f"rm -f -- {shlex.join(tests.deleted)}\n" if tests.deleted else ""
    return {
        "format": "junit",
        "command": removal + command.for_files(files),
        "tests": "tests.json",
        # The files of verifier/ replace the listed tests. The usual globs would also match source
        # code, such as django/test/.
        "protect": [],
        "undo_hooks": not matches_any(solution.paths, ecosystems().runner_hooks),
        "timeout_seconds": _TIMEOUT_SECONDS,
    }
