"""Checks that tests import the workspace's packages, and not an installed copy of the project."""

import json
import re
import shlex
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from bakeoff.core.errors import UsageError
from bakeoff.core.protocols import Sandbox
from bakeoff.sandbox.view import is_within
from bakeoff.workspaces.ecosystems.base import ImportCheck
from bakeoff.workspaces.ecosystems.project_files import Layout
from bakeoff.workspaces.ecosystems.python.venvs import main_venv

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


def find_import_check(layout: Layout, *, uses_host_packages: bool) -> ImportCheck | None:
    """Return the check, or None if the project has no package or cannot be installed anywhere."""
    if not ((venv := main_venv(layout)) or uses_host_packages):
        return None
    files = {
        name: match[0]
        for match in filter(None, map(_PACKAGE.fullmatch, layout.start.tree))
        if (name := match[1] or match[2]) not in _NOT_THE_PROJECT
    }
    return partial(_check_imports, files, venv) if files else None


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
