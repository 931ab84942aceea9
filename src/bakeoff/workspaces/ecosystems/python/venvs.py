"""Makes a project's virtual environment work in a sandbox."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from bakeoff.sandbox.view import is_within
from bakeoff.workspaces.ecosystems.project_files import Layout


def interpreters(folder: Path) -> list[Path]:
    """Return a venv's interpreter, both by the path that the venv uses and by its real one."""
    python = folder / "bin/python"
    for name in ("python", "python3"):
        if os.path.islink(link := folder / "bin" / name) and os.path.isabs(os.readlink(link)):
            python = Path(os.readlink(link))
    is_python = re.fullmatch(r"(python|pypy)[\d.]*t?", python.resolve().name)
    return [python, python.resolve()] if is_python and python.exists() else []


def activate(layout: Layout, workspace: Path, env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that activate the project's venv.

    If it has none, they point an editable install on the host at `workspace`.
    """
    path = env["PATH"].split(os.pathsep)
    if ".python-version" not in layout.start.tree:
        path = _bypass_pyenv_shims(path, env)
    shared_venv = main_venv(layout)
    venv = shared_venv or ".venv"
    # A venv that is part of the tree is the candidate's, which could replace its `python`.
    if not layout.start.holds(venv):
        path.insert(0, f"{workspace}/{venv}/bin")
    added, mount = {"PATH": os.pathsep.join(path)}, layout.environment.mount
    if shared_venv:
        added |= {"VIRTUAL_ENV": f"{workspace}/{venv}", "UV_NO_SYNC": "1"}
    elif mount and mount != str(workspace):
        folders = _editable_folders(layout.readable, Path(mount))
        if sources := [str(workspace / folder) for folder in folders]:
            added["PYTHONPATH"] = os.pathsep.join(sources)
    return added


def is_venv(folder: Path) -> bool:
    return os.path.exists(f"{folder}/pyvenv.cfg")


def main_venv(layout: Layout) -> str:
    """Return the path of the shared venv to activate: `.venv`, or else the nearest to the root."""
    venvs = (path for path, source in layout.shared.items() if is_venv(source))
    return min(venvs, key=lambda path: (path != ".venv", path.count("/")), default="")


def _bypass_pyenv_shims(path: list[str], env: Mapping[str, str]) -> list[str]:
    """Put pyenv's selected version ahead of its shims, which add about 70 ms to each `python`."""
    root = Path(env.get("PYENV_ROOT", os.devnull))
    try:
        index = path.index(str(root / "shims"))
        version = env.get("PYENV_VERSION") or (root / "version").read_text().split()[0]
    except (OSError, IndexError, ValueError):
        return path
    return [*path[:index], str(root / "versions" / version / "bin"), *path[index:]]


def _editable_folders(readable: Iterable[Path], project: Path) -> Iterator[Path]:
    """Yield the project's folders that read-only venvs import from, relative to the project."""
    for venv in filter(is_venv, readable):
        for file in venv.glob("lib/*/site-packages/*.pth"):
            for line in file.read_text(errors="replace").splitlines():
                if line.startswith("/") and is_within(Path(line), project):
                    yield Path(line).relative_to(project)
        for finder in venv.glob("lib/*/site-packages/__editable__*_finder.py"):
            if f"'{project}/" in finder.read_text(errors="replace"):
                yield Path()
