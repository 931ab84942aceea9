"""Python: virtual environments, pyenv, pip and uv, pytest, unittest and Django."""

import ast
import configparser
import json
import os
import re
import shlex
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from bakeoff.core.errors import UsageError
from bakeoff.core.files import MB, in_home, read_untrusted
from bakeoff.core.protocols import Sandbox
from bakeoff.sandbox.view import is_within
from bakeoff.workspaces.ecosystems.base import (
    Ecosystem,
    Folder,
    ImportCheck,
    Layout,
    Mirrors,
    PinnedTool,
    ProjectFiles,
    Runner,
    StaticCheck,
    read_settings,
    read_toml,
    user_variables,
)
from bakeoff.workspaces.ecosystems.python import checks, poetry
from bakeoff.workspaces.ecosystems.python.install import PythonInstaller
from bakeoff.workspaces.ecosystems.python.reporter import PythonReporter
from bakeoff.workspaces.ecosystems.python.settings import RUNNER_SETTINGS
from bakeoff.workspaces.ecosystems.python.syntax import PythonSyntax

_MIRROR_VARIABLES = (
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST", "PIP_FIND_LINKS", "PIP_NO_INDEX"),
    *("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"),
    *("UV_INSECURE_HOST", "UV_NATIVE_TLS"),
)
_PRINT_DEFAULT_INDEX = (
    "from pip._internal.models.index import PyPI; print(PyPI.url, PyPI.file_storage_domain)"
)
_PRINT_IMPORT_ORIGINS = """\
import importlib.util, json, sys
names = [name for name in sys.argv[1:] if name not in getattr(sys, "stdlib_module_names", ())]
print("\\n" + json.dumps({name: getattr(importlib.util.find_spec(name), "origin", None) for name in names}))
"""  # noqa: E501
_PACKAGE = re.compile(r"(?:src/)?([A-Za-z]\w*)/__init__\.py|src/([A-Za-z]\w*)\.py")
_NOT_THE_PROJECT = {
    *("test", "tests", "testing"),
    *("docs", "examples", "scripts", "benchmarks", "tools"),
}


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
        return _without_imports(text, names) if path.endswith(".py") else text

    def more_test_globs(self, project: ProjectFiles) -> tuple[str, ...]:
        """A Django app keeps its tests in `tests.py`."""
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
        if not (found := re.search(r"No module named '?(\w+)|can't open file '([^\s':]+)", output)):
            return []
        module, script = found.groups()
        return [f"{module}.py", f"{module}/"] if module else [Path(script).name]

    def definitions(self, path: str, text: str) -> dict[str, str] | None:
        if not path.endswith((".py", ".pyi")):
            return None
        try:
            with warnings.catch_warnings(action="ignore"):  # old code has invalid escapes
                return dict(_signatures(ast.parse(text), ""))
        except (SyntaxError, ValueError, RecursionError):
            return None

    def read_mirrors(self) -> Mirrors:
        config = in_home(".config", "XDG_CONFIG_HOME")
        env = dict(_pip_mirrors(config))
        certificates = {"PIP_CERT": env.pop("PIP_CERT", "")}
        with suppress(TypeError, AttributeError):  # uv would reject this file too
            env |= _uv_mirrors(config)
        return Mirrors(env | user_variables(_MIRROR_VARIABLES), certificates)

    def pinned_tools(self, layout: Layout) -> Iterable[PinnedTool]:
        """In a race, yield Poetry's environment, unless the project has or installs its own."""
        project = layout.checkout if "pyproject.toml" in layout.start.tree else None
        has_own = _main_venv(layout) or layout.environment.setup
        if project and not has_own and (venv := poetry.find_environment(project)):
            yield PinnedTool(venv / "bin", (venv,), {"VIRTUAL_ENV": str(venv)})

    def installation_of(self, program: Path) -> Path | None:
        prefix = program.parent.parent
        return prefix if any(prefix.glob("lib/py*/os.py")) else None

    def required_programs(self, folder: Path) -> list[Path]:
        """Return a venv's interpreter, both by the path that the venv uses and by its real one."""
        python = folder / "bin/python"
        for name in ("python", "python3"):
            if os.path.islink(link := folder / "bin" / name) and os.path.isabs(os.readlink(link)):
                python = Path(os.readlink(link))
        is_python = re.fullmatch(r"(python|pypy)[\d.]*t?", python.resolve().name)
        return [python, python.resolve()] if is_python and python.exists() else []

    def former_roots(self, folder: Path, path: str) -> list[str]:
        """Read the path from `activate`, which keeps it after the project is copied or moved."""
        script = os.fsdecode(read_untrusted(folder, "bin/activate", MB) or b"")
        return re.findall(rf"(?m)VIRTUAL_ENV=['\"]?(/.*)/{re.escape(path)}['\"]?$", script)

    def variables(self, layout: Layout, workspace: Path, env: Mapping[str, str]) -> dict[str, str]:
        """Activate the project's venv, or point an editable install on the host at `workspace`."""
        path = env["PATH"].split(os.pathsep)
        if ".python-version" not in layout.start.tree:
            path = _bypass_pyenv_shims(path, env)
        shared_venv = _main_venv(layout)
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

    def import_check(self, layout: Layout, *, uses_host_packages: bool) -> ImportCheck | None:
        if not ((venv := _main_venv(layout)) or uses_host_packages):
            return None
        files = {
            name: match[0]
            for match in filter(None, map(_PACKAGE.fullmatch, layout.start.tree))
            if (name := match[1] or match[2]) not in _NOT_THE_PROJECT
        }
        return partial(_check_imports, files, venv) if files else None


def _without_imports(text: str, names: Collection[str]) -> str:
    """Remove these names from a module's top-level imports."""
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError):
        return text
    lines = text.split("\n")
    for node in (node for node in statements if isinstance(node, ast.Import | ast.ImportFrom)):
        module = getattr(node, "module", None) or ""
        paths = (f"{module}.{alias.name}".split(".") for alias in node.names)
        kept = [
            alias
            for alias, path in zip(node.names, paths, strict=True)
            if set(path).isdisjoint(names)
        ]
        if kept != node.names:
            node.names, end = kept, node.end_lineno or node.lineno
            # Keep the line numbers, which appear in failures' messages.
            lines[node.lineno - 1 : end] = [
                ast.unparse(node) if kept else "",
                *[""] * (end - node.lineno),
            ]
    return "\n".join(lines)


def _signatures(node: ast.AST, prefix: str) -> Iterator[tuple[str, str]]:
    """Yield the qualified name and the signature of each definition in a module or a class."""
    for child in ast.iter_child_nodes(node):
        match child:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                keyword = "def" if isinstance(child, ast.FunctionDef) else "async def"
                decorators = "".join(
                    f"@{each.id} " for each in child.decorator_list if isinstance(each, ast.Name)
                )
                parameters = ast.unparse(child.args)
                result = f" -> {ast.unparse(child.returns)}" if child.returns else ""
                yield prefix + name, f"{decorators}{keyword} {prefix}{name}({parameters}){result}"
            case ast.ClassDef(name=name):
                bases = ", ".join(map(ast.unparse, child.bases))
                yield prefix + name, f"class {prefix}{name}" + (f"({bases})" if bases else "")
                yield from _signatures(child, f"{prefix}{name}.")
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                yield prefix + name, prefix + name
            case ast.If() | ast.Try():
                yield from _signatures(child, prefix)


def _pip_mirrors(config: Path) -> Iterator[tuple[str, str]]:
    """Yield the mirror settings in pip's files as environment variables."""
    parser = configparser.RawConfigParser(strict=False)
    personal = (in_home(".pip/pip.conf"), config / "pip/pip.conf")
    named = os.environ.get("PIP_CONFIG_FILE", os.devnull)
    for file in ("/etc/xdg/pip/pip.conf", "/etc/pip.conf", *personal, named):
        with suppress(configparser.Error):
            parser.read_string(read_settings(file))
    for section in filter(parser.has_section, ("global", "install")):
        for key, value in parser.items(section):
            if (name := "PIP_" + key.upper().replace("-", "_")) in (*_MIRROR_VARIABLES, "PIP_CERT"):
                yield name, " ".join(value.split())


def _uv_mirrors(config: Path) -> Iterator[tuple[str, str]]:
    """Yield the indexes in uv's files as environment variables."""
    settings = read_toml(Path("/etc/uv/uv.toml")) | read_toml(config / "uv/uv.toml")
    tables = settings.get("index", ())
    indexes = [index for index in tables if isinstance(index, dict) and "url" in index]
    defaults = (index["url"] for index in indexes if index.get("default"))
    if default := next(defaults, settings.get("index-url")):
        yield "UV_DEFAULT_INDEX", str(default)
    if others := [
        index for index in indexes if not (index.get("default") or index.get("explicit"))
    ]:
        yield "UV_INDEX", " ".join(index["url"] for index in others)


def _is_venv(folder: Path) -> bool:
    return os.path.exists(f"{folder}/pyvenv.cfg")


def _main_venv(layout: Layout) -> str:
    """Return the path of the shared venv to activate: `.venv`, or else the nearest to the root."""
    venvs = (path for path, source in layout.shared.items() if _is_venv(source))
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
    for venv in filter(_is_venv, readable):
        for file in venv.glob("lib/*/site-packages/*.pth"):
            for line in file.read_text(errors="replace").splitlines():
                if line.startswith("/") and is_within(Path(line), project):
                    yield Path(line).relative_to(project)
        for finder in venv.glob("lib/*/site-packages/__editable__*_finder.py"):
            if f"'{project}/" in finder.read_text(errors="replace"):
                yield Path()


async def _check_imports(
    files: Mapping[str, str], venv: str, sandbox: Sandbox, workspace: Path
) -> None:
    """Raise `UsageError` if importing one of the project's packages finds an installed copy.

    `files` has each package's file by its name. `venv` is the shared venv's path, or empty.
    """
    python = f"{workspace}/{venv}/bin/python" if venv else "python3"
    command = "cd / && " + shlex.join([python, "-c", _PRINT_IMPORT_ORIGINS, *files])
    done = await sandbox.run(command, timeout=120, split=True)
    try:
        origins = json.loads(done.output.splitlines()[-1])
    except (IndexError, ValueError):
        if not venv:
            return
        raise UsageError(
            f"the Python of {venv} does not run in the sandbox: {done.errors.strip()}",
            "create the environment again, or add its interpreter to allow_read in [sandbox]",
        ) from None
    for name, origin in origins.items():
        # Without a venv, `python -m` finds a package at the root before any installed copy.
        if not origin or not (venv or files[name].startswith("src/")):
            continue
        if not is_within(Path(origin), workspace) or "site-packages" in Path(origin).parts:
            raise UsageError(
                f"in the sandbox, `import {name}` finds {origin} and not the "
                f"workspace's {files[name]}, so tests would not see an agent's changes",
                f"install the project into {venv or 'a .venv'} as editable: pip install -e .",
            )
