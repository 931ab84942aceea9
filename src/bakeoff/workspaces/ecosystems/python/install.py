"""Installs the Python packages that a candidate adds, with uv or pip."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from bakeoff.workspaces.ecosystems.installer import (
    Install,
    Installer,
    ManifestChanges,
    TreeVersion,
    beside,
)
from bakeoff.workspaces.ecosystems.python.venvs import is_venv

_KEYS = (
    *("project.dependencies", "project.optional-dependencies", "dependency-groups"),
    *("tool.uv.dev-dependencies", "tool.uv.sources", "tool.uv.workspace"),
    *("tool.poetry.dependencies", "tool.poetry.dev-dependencies", "tool.poetry.group"),
)
_TARGET = "$HOME/.bakeoff-packages"
"""Where packages go if the workspace has no venv, since the user's Python is read-only."""


class PythonInstaller(Installer):
    offline_messages = ("connectivity is disabled", "network was disabled", "(from versions: none)")
    lock_files = ("uv.lock", "poetry.lock", "*requirements*.txt", "requirements/*.txt")

    def find_installs(self, changes: ManifestChanges) -> Iterator[Install]:
        edited = changes.changed_at("pyproject.toml", _KEYS)
        locked = changes.manifests_beside("pyproject.toml", "uv.lock", "poetry.lock")
        for manifest in dict.fromkeys([*edited, *locked]):
            yield from _from_pyproject(changes, manifest)
        for path in changes.changed("*requirements*.txt", "requirements/*.txt"):
            if _lines(changes.after.text(path)) - _lines(changes.before.text(path)):
                yield _pip(changes, path, ["-r", f"./{os.path.basename(path)}"])
        for path in changes.changed("setup.py", "setup.cfg"):
            if _required(changes.after.text(path)) - _required(changes.before.text(path)):
                yield _pip(changes, path, ["-e", "."] if _venv(changes, path) else ["."])


def _from_pyproject(changes: ManifestChanges, manifest: str) -> Iterator[Install]:
    """Yield `uv sync` for a venv that uv manages, or else an install of the new requirements."""
    uv_lock, venv = changes.nearest(manifest, ["uv.lock"]), _venv(changes, manifest)
    lock = uv_lock or beside(manifest, "poetry.lock")
    try:
        if uv_lock and venv:
            yield _uv_sync(changes, manifest, venv)
        elif added := _added_requirements(changes, manifest, lock):
            yield _pip(changes, manifest, ["--", *added])
    except (ValueError, TypeError, AttributeError, KeyError):
        yield _pip(changes, manifest, ["--dry-run", "."])  # pip says what is wrong with the file


def _uv_sync(changes: ManifestChanges, manifest: str, venv: str) -> Install:
    words = ["uv", "sync", "--inexact", "--no-install-workspace"]
    for flag, key in (("extra", "project.optional-dependencies"), ("group", "dependency-groups")):
        old, new = changes.before.value(manifest, key), changes.after.value(manifest, key)
        words += (f"--{flag}={name}" for name in new if new[name] != old.get(name))
    command = f'UV_PROJECT_ENVIRONMENT="$PWD"/{shlex.quote(venv)} {shlex.join(words)}'
    return Install("uv sync", command, manifest)


def _pip(changes: ManifestChanges, manifest: str, arguments: Sequence[str]) -> Install:
    """Return an install by pip, or by uv for a Python that has no pip."""
    venv, words = _venv(changes, manifest), shlex.join(arguments)
    python = shlex.quote(f"./{venv}/bin/python") if venv else "python3"
    words = words if venv else f'--upgrade --target "{_TARGET}" {words}'
    command = (
        f"if {python} -m pip --version >/dev/null 2>&1; "
        f'then {python} -m pip install --no-input --retries 1 --log "$HOME/pip.log" {words} '
        # Only its log tells a registry that is down from a package that does not exist.
        """|| { grep -o 'Could not fetch URL.*' "$HOME/pip.log"; false; }; """
        f"else uv pip install --python {python} {words}; fi"
    )
    exports = {} if venv else {"PYTHONPATH": f"${{PYTHONPATH:+$PYTHONPATH:}}{_TARGET}"}
    return Install("pip install", command, manifest, exports)


def _venv(changes: ManifestChanges, manifest: str) -> str | None:
    """Return the path from a manifest's folder to the nearest shared venv, beside or above it."""
    venvs = [path for path, source in changes.shared.items() if is_venv(source)]
    for folder in Path(manifest).parents:
        if here := sorted(path for path in venvs if Path(path).parent == folder):
            return os.path.relpath(f"/{here[0]}", f"/{os.path.dirname(manifest)}")
    return None


def _added_requirements(changes: ManifestChanges, manifest: str, lock: str) -> list[str]:
    """Return a project's new requirements, at their locked versions, and its updated packages."""
    added = _declared(changes.after, manifest) - _declared(changes.before, manifest)
    old, new = _locked(changes.before, lock), _locked(changes.after, lock)
    names = set(map(_package_of, added))
    pinned = (name for name in new if name in names or old.get(name, new[name]) != new[name])
    return sorted({*added, *(f"{name}=={new[name]}" for name in pinned)})


def _declared(version: TreeVersion, manifest: str) -> set[str]:
    """Return the requirements in a pyproject.toml that a registry can supply."""
    lists = [
        version.value(manifest, "project.dependencies"),
        version.value(manifest, "tool.uv.dev-dependencies"),
        *version.value(manifest, "project.optional-dependencies").values(),
        *version.value(manifest, "dependency-groups").values(),
    ]
    elsewhere = {_normalise(name) for name in version.value(manifest, "tool.uv.sources")}
    elsewhere.add(_normalise(version.value(manifest, "project.name") or ""))
    declared = {
        requirement
        for requirements in lists
        for requirement in requirements
        if isinstance(requirement, str) and _package_of(requirement) not in elsewhere
    }
    return declared | set(_poetry_requirements(version, manifest))


def _poetry_requirements(version: TreeVersion, manifest: str) -> Iterator[str]:
    """Yield Poetry's dependencies in pip's syntax. The lock file supplies the upper bounds."""
    groups = version.value(manifest, "tool.poetry.group").values()
    tables = [
        version.value(manifest, "tool.poetry.dependencies"),
        version.value(manifest, "tool.poetry.dev-dependencies"),
        *(group.get("dependencies", {}) for group in groups),
    ]
    for name, value in (item for table in tables for item in table.items()):
        fields = value if isinstance(value, dict) else {"version": value}
        if name != "python" and isinstance(constraint := fields.get("version"), str):
            constraint = re.sub(r"^(?=\d)", "==", re.sub(r"\^|~(?!=)", ">=", constraint))
            extras = f"[{','.join(fields['extras'])}]" if "extras" in fields else ""
            markers = f"; {fields['markers']}" if "markers" in fields else ""
            if constraint == "*" or "|" in constraint:
                constraint = ""
            yield name + extras + constraint + markers


def _locked(version: TreeVersion, lock: str) -> dict[str, str]:
    """Return the version of each package that a lock file takes from a registry, if it has one."""
    versions: dict[str, list[str]] = {}
    for package in version.value(lock, "package"):
        source = package.get("source", {})
        if not source or "registry" in source or source.get("type") == "legacy":
            versions.setdefault(_normalise(package["name"]), []).append(package["version"])
    return {name: locked[0] for name, locked in versions.items() if len(locked) == 1}


def _package_of(requirement: str) -> str:
    return _normalise(re.split(r"[^\w.-]", requirement)[0])


def _normalise(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _lines(text: str) -> set[str]:
    """Return the lines of a requirements file, without comments."""
    return {re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines()} - {""}


def _required(text: str) -> set[str]:
    """Return the words in the lists of requirements in a setup.py or a setup.cfg."""
    lists = re.findall(r"(?i)(?:install_requires|extras_require)\b.*(?:\n[ \t]+.*|\n\w+ =$)*", text)
    return set(re.findall(r"[\w.<>=~!-]+", " ".join(lists)))
