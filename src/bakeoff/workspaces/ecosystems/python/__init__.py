"""Python: virtual environments, pyenv, pip and uv, pytest, unittest and Django."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from bakeoff.core.files import MB, read_untrusted
from bakeoff.workspaces.ecosystems.base import Ecosystem, ImportCheck, Runner, StaticCheck
from bakeoff.workspaces.ecosystems.project_files import Layout, ProjectFiles
from bakeoff.workspaces.ecosystems.python import checks, mirrors, poetry, source, venvs
from bakeoff.workspaces.ecosystems.python.imports import find_import_check
from bakeoff.workspaces.ecosystems.python.install import PythonInstaller
from bakeoff.workspaces.ecosystems.python.reporter import PythonReporter
from bakeoff.workspaces.ecosystems.python.settings import RUNNER_SETTINGS
from bakeoff.workspaces.ecosystems.python.syntax import PythonSyntax
from bakeoff.workspaces.ecosystems.user_tools import Folder, Mirrors, PinnedTool

_PRINT_DEFAULT_INDEX = (
    "from pip._internal.models.index import PyPI; print(PyPI.url, PyPI.file_storage_domain)"
)


class Python(Ecosystem):
    name = "python"
    syntax = PythonSyntax()
    manifests = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")
    installer = PythonInstaller()

    test_globs = ("**/tests", "**/test", "**/test_*.py", "**/*_test.py", "**/conftest.py")
    test_names = ("test_*.py", "*_test.py")
    test_support = ("**/__init__.py",)
    runners = (
        Runner(
            "pytest",
            "python -m pytest -q",
            '--continue-on-collection-errors --maxfail=0 --junitxml="$BAKEOFF_REPORT" {tests}',
            files=("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", "requirements*.txt"),
            file_arguments="--continue-on-collection-errors --maxfail=0 {tests}",
        ),
    )
    reporters = (PythonReporter(),)
    missing_name_patterns = (
        r"(?:cannot import name|No module named|keyword argument|the attribute) '([\w.]+)'",
        r"has no attribute '(\w+)'",
        r"name '(\w+)' is not defined",
    )
    runner_hooks = (
        *("**/conftest.py", "**/sitecustomize.py", "**/usercustomize.py"),
        *("**/sitecustomize", "**/usercustomize", "**/pytest.ini", "**/.pytest.ini"),
        *("**/pytest.toml", "**/.pytest.toml", "**/site-packages/*.pth"),
    )
    # `python -m` searches the current folder first, both for the runner and for its plug-ins.
    runner_shadows = (
        *(
            module + ending
            for module in ("pytest", "_pytest", "pluggy", "unittest")
            for ending in (".py", ".pyc", "/__*__.py*")
        ),
        *("django.py", "django.pyc", "django/__init__.py*"),
        "*.*-info/entry_points.txt",
    )
    runner_settings = RUNNER_SETTINGS

    programs = ("python", "python3", "uv", "uvx")
    toolchains = (
        Folder("PYENV_ROOT", ".pyenv"),
        Folder("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
    )
    toolchain_variables = ("PYENV_VERSION",)
    installation_variables = ("CONDA_PREFIX",)
    env = {"UV_LINK_MODE": "copy", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    offline_env = {"UV_OFFLINE": "1", "PIP_RETRIES": "0"}

    dependencies = ("**/.venv",)
    dependency_markers = ("pyvenv.cfg",)
    relocated = (
        *("bin/*", "lib/*/site-packages/*.pth", "lib/*/site-packages/*.egg-link"),
        *("lib/*/site-packages/_*.py", "lib/*/site-packages/*/direct_url.json"),
    )
    build_output = ("**/*.pyd", "**/*.pyc")
    generated = ("**/_version.py", "**/version.py", "**/__version__.py", "**/*_pb2*.py")
    caches = (
        *("**/__pycache__", "**/.pytest_cache", "**/.mypy_cache", "**/.ruff_cache"),
        *("**/.hypothesis", "**/.tox", "**/.nox", "**/.coverage"),
    )
    build_caches = (Folder("PYTHONUSERBASE", ".local", "lib"),)  # from `pip install --user`
    installer_caches = (".cache/pip", ".cache/uv")
    registry_command = ("python3", "-I", "-c", _PRINT_DEFAULT_INDEX)

    def without_names(self, path: str, text: str, names: Collection[str]) -> str:
        return source.without_imports(text, names) if path.endswith(".py") else text

    def more_test_globs(self, project: ProjectFiles) -> tuple[str, ...]:
        """Return `tests.py` for a Django project, whose apps keep their tests there."""
        return ("**/tests.py",) if project.has(["manage.py", "*/manage.py"]) else ()

    def find_test_command(self, project: ProjectFiles) -> str | None:
        if self.find_runners(project):
            return checks.pytest_command(project)
        return checks.django_command(project)

    def guess_test_command(self, project: ProjectFiles) -> str | None:
        return checks.guess_test_command(project)

    def find_static_checks(self, project: ProjectFiles) -> Iterable[StaticCheck]:
        return checks.static_checks(project)

    def failed_to_start(self, output: str) -> bool:
        return bool(re.match(r"\S*python[\d.]*: (No module named|can't open file)", output))

    def missing_files(self, output: str) -> list[str]:
        if not (error := re.search(r"No module named '?(\w+)|can't open file '([^\s':]+)", output)):
            return []
        module, script = error.groups()
        return [f"{module}.py", f"{module}/"] if module else [Path(script).name]

    def definitions(self, path: str, text: str) -> dict[str, str] | None:
        return source.signatures(text) if path.endswith((".py", ".pyi")) else None

    def read_mirrors(self) -> Mirrors:
        return mirrors.read_mirrors()

    def pinned_tools(self, layout: Layout) -> Iterable[PinnedTool]:
        """In a race, yield Poetry's environment, unless the project has or installs its own."""
        project = layout.checkout if "pyproject.toml" in layout.start.tree else None
        has_own = venvs.main_venv(layout) or layout.environment.setup
        if project and not has_own and (venv := poetry.find_environment(Path(project))):
            yield PinnedTool(venv / "bin", (venv,), {"VIRTUAL_ENV": str(venv)})

    def installation_of(self, program: Path) -> Path | None:
        prefix = program.parent.parent
        return prefix if any(prefix.glob("lib/py*/os.py")) else None

    def required_programs(self, folder: Path) -> list[Path]:
        return venvs.interpreters(folder)

    def former_roots(self, folder: Path, path: str) -> list[str]:
        """Return the path in `activate`, which stays when the project is copied or moved."""
        script = os.fsdecode(read_untrusted(folder, "bin/activate", MB) or b"")
        return re.findall(rf"(?m)VIRTUAL_ENV=['\"]?(/.*)/{re.escape(path)}['\"]?$", script)

    def variables(self, layout: Layout, workspace: Path, env: Mapping[str, str]) -> dict[str, str]:
        return venvs.activate(layout, workspace, env)

    def import_check(self, layout: Layout, *, uses_host_packages: bool) -> ImportCheck | None:
        return find_import_check(layout, uses_host_packages=uses_host_packages)
