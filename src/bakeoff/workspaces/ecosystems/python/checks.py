"""Finds a Python project's test command, linters, type checkers and formatters."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bakeoff.core.checks import StaticKind
from bakeoff.core.files import in_home
from bakeoff.storage import ask_git
from bakeoff.workspaces.ecosystems.base import StaticCheck
from bakeoff.workspaces.ecosystems.project_commands import ProjectCommands, without_comments
from bakeoff.workspaces.ecosystems.project_files import ProjectFiles
from bakeoff.workspaces.ecosystems.python import poetry
from bakeoff.workspaces.ecosystems.user_tools import read_settings

_PYTEST_FILES = ("pytest.ini", "conftest.py", "*/conftest.py")
_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini")


class _Environment(NamedTuple):
    """How to start the programs of a project's environment."""

    prefix: str = ""
    """What to put before a program's name."""
    programs: Path | None = None
    """The folder that holds them."""


def pytest_command(project: ProjectFiles) -> str:
    return f"{_python(project)} -m pytest -q"


def django_command(project: ProjectFiles) -> str | None:
    """Return `manage.py test`, unless the tests are written for pytest."""
    for folder in ("", "src/", "backend/"):
        if "django" in (script := project.text(f"{folder}manage.py")):
            if project.has(folder + name for name in _PYTEST_FILES):
                return None
            command = f"{_python(project, inside=folder)} manage.py test"
            module = re.search(r"DJANGO_SETTINGS_MODULE['\"],\s*['\"](\w+(?:\.\w+)*)", script)
            settings = module and project.text(f"{folder}{module[1].replace('.', '/')}.py")
            if settings and "ManifestStaticFilesStorage" in without_comments(settings):
                command += " --debug-mode"  # or no page renders until `collectstatic` has run
            # Django looks for tests under the current folder.
            return f"cd {folder[:-1]} && {command}" if folder else command
    return None


def guess_test_command(project: ProjectFiles) -> str | None:
    """Return a command based on the test files alone."""
    tests = project.text("test_*.py") + project.text("test*/test_*.py")
    if "unittest" in tests and not re.search(r"(?m)pytest|^def test", tests):
        unittest = f"{_environment(project).prefix}python3 -m unittest"
        if project.has(["test_*.py"]):
            return unittest
        folder = min(project.root.glob("test*/test_*.py")).parent.name
        # Relative imports work only if the tests are loaded as a package from the project's root.
        is_package = project.has([f"{folder}/__init__.py"]) and re.search(r"(?m)^from \.", tests)
        return f"{unittest} discover -s {shlex.quote(folder)}" + (" -t ." if is_package else "")
    anywhere = (":(glob)**/test_*.py", ":(glob)**/*_test.py")
    paths = ask_git(project.root, "ls-files", "-z", *anywhere).split("\0")
    has_tests = tests or any(path and project.owns(path) for path in paths)
    return pytest_command(project) if has_tests else None


def static_checks(project: ProjectFiles) -> Iterator[StaticCheck]:
    """Yield the tools that the project has settings for, or that it runs."""
    commands, (prefix, programs) = ProjectCommands.of(project), _environment(project)
    settings = without_comments("\n".join(map(project.text, _SETTINGS)))

    def is_configured(tool: str, *files: str) -> bool:
        return project.has(files) or bool(re.search(rf"(?m)^\[(?:tool[.:])?{tool}[].]", settings))

    def check(kind: StaticKind, call: str, flags: str = "", default: str = ".") -> StaticCheck:
        words = (prefix + call, flags, commands.paths_given_to(call, default))
        return StaticCheck(kind, " ".join(filter(None, words)), call.split()[0], programs)

    runs_ruff = commands.mention("ruff[ -]check|id: ruff")
    if runs_ruff or is_configured("ruff", "ruff.toml", ".ruff.toml"):
        yield check("lint", "ruff check", "--no-fix")
    if is_configured("flake8", ".flake8") or commands.mention("flake8"):
        exclude = "" if "exclude" in settings else "--extend-exclude=.venv,venv"
        yield check("lint", "flake8", exclude)
    if commands.paths_given_to("pylint", ""):
        yield check("lint", "pylint")
    if is_configured("mypy", "mypy.ini", ".mypy.ini") or commands.mention("mypy"):
        own = settings + project.text("mypy.ini") + project.text(".mypy.ini")
        section = re.search(r"(?ms)^\[(?:tool\.)?mypy\](.*?)(?:^\[|\Z)", own)
        names_files = section and re.search(r"(?m)^(?:files|packages|modules)\s*=", section[1])
        yield check("types", "mypy", default="" if names_files else ".")
    if is_configured("pyright", "pyrightconfig.json") or commands.mention("pyright"):
        yield check("types", "pyright", default="")
    if is_configured(r"ruff\.format") or commands.mention("ruff[ -]format"):
        yield check("format", "ruff format", "--check")
    elif is_configured("black") or commands.mention("black"):
        yield check("format", "black", "--check")
    if is_configured("isort", ".isort.cfg") or commands.mention("isort"):
        yield check("format", "isort", "--check-only")


def _python(project: ProjectFiles, inside: str = "") -> str:
    """Return the words that start the project's interpreter, in its folder or one `inside` it."""
    prefix = "" if inside and project.above else _environment(project).prefix
    has_only_python3 = not prefix and shutil.which("python3") and not shutil.which("python")
    return "python3" if has_only_python3 else f"{prefix}python"


def _environment(project: ProjectFiles) -> _Environment:
    """Return how to take a program from the project's environment.

    An active environment needs no prefix, nor does a venv at the top: sandboxes activate that one.
    """
    if venv := next(iter(sorted(project.root.glob("*/pyvenv.cfg"))), None):
        prefix = f"{shlex.quote(venv.parent.name)}/bin/" if project.above else ""
        return _Environment(prefix, venv.parent / "bin")
    if os.environ.get("VIRTUAL_ENV"):
        return _Environment()
    if project.has(["poetry.lock"]) and shutil.which("poetry"):
        venv = poetry.find_environment(project.root) or poetry.find_by_name(project.root)
        if venv:
            return _Environment("poetry run ", venv / "bin")
    named = re.search(r"(?m)^name:\s*['\"]?([\w.-]+)", project.text("environment.y*ml"))
    if named and named[1] != os.environ.get("CONDA_DEFAULT_ENV"):
        created = read_settings(in_home(".conda/environments.txt")).splitlines()
        conda = next(filter(shutil.which, ("conda", "mamba", "micromamba")), None)
        folder = next((Path(line) for line in created if Path(line).name == named[1]), None)
        if conda and folder:
            return _Environment(f"{conda} run -n {named[1]} ", folder / "bin")
    return _Environment()
