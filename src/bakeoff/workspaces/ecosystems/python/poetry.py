"""Finds the environment that Poetry keeps for a project outside the project's folder."""

import base64
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from bakeoff.core.files import in_home
from bakeoff.workspaces.ecosystems.user_tools import read_toml


def find_environment(project: Path) -> Path | None:
    """Return the active environment. Its name is NAME-HASH-pyVERSION, with a hash of the path."""
    digest = hashlib.sha256(os.fsencode(os.path.realpath(project))).digest()
    path_hash = base64.urlsafe_b64encode(digest).decode()[:8]
    for folder in _environment_folders():
        if venvs := sorted(folder.glob(f"*-{path_hash}-py*")):
            chosen = read_toml(folder / "envs.toml").items()  # written by `poetry env use`
            names = {f"{name}-py{use.get('minor')}" for name, use in chosen if type(use) is dict}
            return next((venv for venv in venvs if venv.name in names), venvs[-1])
    return None


def find_by_name(project: Path) -> Path | None:
    """Return an environment of a project with the same name, such as another clone of this one."""
    settings = read_toml(project / "pyproject.toml")
    tables = (settings.get("project"), settings.get("tool", {}).get("poetry"))
    names = (table.get("name") for table in tables if isinstance(table, dict))
    name = re.sub(r"[\W_]+", "?", str(next(filter(None, names), "non-package-mode")).lower())
    venvs = (venv for folder in _environment_folders() for venv in folder.glob(f"{name}-*"))
    return next(venvs, None)


def _environment_folders() -> Iterator[Path]:
    """Yield the folder in which Poetry keeps environments on Linux, and the one on macOS."""
    for caches in (in_home(".cache", "XDG_CACHE_HOME"), in_home("Library/Caches")):
        cache = in_home(str(caches / "pypoetry"), "POETRY_CACHE_DIR")
        yield in_home(str(cache / "virtualenvs"), "POETRY_VIRTUALENVS_PATH")
