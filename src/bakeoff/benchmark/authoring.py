"""Writes task folders: an example for `tasks new`, and HumanEval problems for `tasks import`."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from importlib.resources import files
from pathlib import Path

from bakeoff.benchmark.example_checks import example_checks
from bakeoff.core.errors import UsageError
from bakeoff.core.files import MB, write_atomic
from bakeoff.core.json_records import read_maybe_gzipped
from bakeoff.core.result import Artifact, Result
from bakeoff.core.task import substitute
from bakeoff.tasks import safe_name
from bakeoff.tasks.writing import to_toml

MAX_IMPORT_BYTES = 64 * MB
_PROBLEM_KEYS = ("task_id", "prompt", "canonical_solution", "test", "entry_point")
_HUMANEVAL_HINT = "give HumanEval.jsonl, or its .gz, from the package human-eval"


def write_tasks(tasks: Mapping[Path, Mapping[str, str]]) -> None:
    """Write task folders, given as {folder: {relative path: text}}.

    Raises `UsageError`, before writing anything, if a folder exists with other contents.
    """
    for folder, texts in tasks.items():
        if _is_taken(folder) and not _has_same_files(folder, texts):
            raise UsageError(f"{folder} exists already", "name another folder, or delete it first")
    for folder, texts in tasks.items():
        try:
            if not _is_taken(folder):
                _write(folder, texts)
        except OSError as error:
            raise UsageError(f"cannot write {folder}: {error.strerror}", "check the path") from None


def _is_taken(folder: Path) -> bool:
    """Return whether anything but an empty folder is at this path."""
    return os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir()))


def _has_same_files(folder: Path, texts: Mapping[str, str]) -> bool:
    paths = {folder / name: text.encode(errors="replace") for name, text in texts.items()}
    return all(path.is_file() and path.read_bytes() == data for path, data in paths.items())


def _write(folder: Path, texts: Mapping[str, str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder) as draft:
        for name, text in texts.items():
            path = Path(draft, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode(errors="replace"))
        # Move project.toml last, so that a half-written folder is not taken for a task.
        for path in sorted(Path(draft).iterdir(), key=lambda path: path.name == "project.toml"):
            path.rename(folder / path.name)


def _template(kind: str, values: Mapping[str, str]) -> dict[str, str]:
    """Return the files of a scaffold, with `values` filled in."""
    root = Path(str(files("bakeoff.tasks") / "scaffolds" / kind))
    return {
        path.relative_to(root).as_posix(): substitute(path.read_text("utf-8"), values)
        for path in root.rglob("*.*")
        if "__pycache__" not in path.parts
    }


def new_task(folder: Path) -> Result:
    """Write a small example task that passes `tasks check` as it is."""
    write_tasks({folder: _template("new", {"id": safe_name(folder.resolve().name)})})
    return Result("tasks new", artifacts=[Artifact("task", folder)])


def import_humaneval(file: Path, out: Path) -> Result:
    """Write one task under `out` for each problem in a HumanEval file."""
    tasks: dict[Path, dict[str, str]] = {}
    without_checks = set()
    for where, problem in _read_problems(file):
        suite, _, number = problem["task_id"].rpartition("/")
        name = safe_name(f"{suite}-{number:0>3}".lower())
        if out / name in tasks:
            raise UsageError(f"{where}: {name} appears a second time", "give each its own task_id")
        hidden = {key: problem[key] for key in ("prompt", "test", "entry_point")}
        tasks[out / name] = _template("humaneval", {**problem, "id": name}) | {
            "workspace/solution.py": problem["prompt"],
            "solution/solution.py": problem["prompt"] + problem["canonical_solution"],
            "verifier/problem.json": json.dumps(hidden, indent=2) + "\n",
        }
        if _has_same_files(out / name, tasks[out / name]):  # as the first release wrote it
            without_checks.add(out / name)
        checks = example_checks(problem["prompt"], problem["entry_point"])
        tasks[out / name]["project.toml"] += "\n" + to_toml({"checks": checks})
    if not tasks:
        raise UsageError(f"{file} holds no problem", _HUMANEVAL_HINT)
    write_tasks({folder: tasks[folder] for folder in tasks if folder not in without_checks})
    for folder in without_checks:
        write_atomic(folder / "project.toml", tasks[folder]["project.toml"])
    return Result("tasks import", artifacts=[Artifact("task", folder) for folder in tasks])


def _read_problems(file: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each problem, with its file and line for use in error messages."""
    text = read_maybe_gzipped(file, MAX_IMPORT_BYTES, _HUMANEVAL_HINT)
    for number, line in enumerate(text.split("\n"), 1):
        where = f"{file}, line {number}"
        if not line.strip():
            continue
        try:
            problem = dict(json.loads(line))
        except (ValueError, TypeError, RecursionError):
            raise UsageError(f"{where}: not a JSON object", _HUMANEVAL_HINT) from None
        if missing := [key for key in _PROBLEM_KEYS if not isinstance(problem.get(key), str)]:
            raise UsageError(f"{where}: no text for {', '.join(missing)}", _HUMANEVAL_HINT)
        yield where, {key: problem[key] for key in _PROBLEM_KEYS}
