"""Undoes edits to the settings that choose which Python tests run, and keeps all other edits."""

import ast
import re
import tomllib
import warnings
from collections.abc import Mapping
from functools import partial

from bakeoff.workspaces.ecosystems.base import RestoreSettings

_PYTEST_SECTION = re.compile(r"^\[(?:tool[.:])?pytest\b.*?(?=^\[|\Z)", re.MULTILINE | re.DOTALL)
_SETTINGS_MODULE = re.compile(r"""(?<=DJANGO_SETTINGS_MODULE)['"][\s,\]=]+['"][\w.]+""")


def _restore_ini(before: str, after: str) -> str:
    """Put back pytest's sections, and keep all other edits."""
    sections = _PYTEST_SECTION.findall(before)
    if sections == _PYTEST_SECTION.findall(after):
        return after
    return "\n".join([_PYTEST_SECTION.sub("", after), *sections])


def _restore_pyproject(before: str, after: str) -> str:
    """Put back pytest's tables, or the whole file if they are not written as plain sections."""

    def pytest_settings(text: str) -> object:
        return tomllib.loads(text).get("tool", {}).get("pytest")

    for text in (after, _restore_ini(before, after)):
        if pytest_settings(text) == pytest_settings(before):
            return text
    return before


def _restore_django_script(before: str, after: str) -> str:
    """Put back a script that starts Django's runner, unless only its settings module changed."""
    is_same = _SETTINGS_MODULE.sub("", before) == _SETTINGS_MODULE.sub("", after)
    return before if "django" in before and not is_same else after


def _restore_definition(name: str, before: str, after: str) -> str:
    """Put back a module's definition of a name, or remove one that was added."""
    if name not in before + after or not after:
        return after
    try:
        old, new = _definitions(name, before), _definitions(name, after)
    except (SyntaxError, ValueError):  # it may be for a newer Python, or not in UTF-8
        return after
    if list(map(ast.dump, old)) == list(map(ast.dump, new)):
        return after
    if any(node.col_offset for node in old):  # it depends on the code around it
        return before
    lines = after.encode().splitlines(keepends=True)
    for node in reversed(new):
        first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
        rest = lines[last][node.end_col_offset :]
        lines[first : last + 1] = [lines[first][: node.col_offset] + b"pass" + rest]
        for decorator in getattr(node, "decorator_list", ())[:1]:
            del lines[decorator.lineno - 1 : first]
    return "\n".join([b"".join(lines).decode(), *map(ast.unparse, old)])


def _definitions(name: str, text: str) -> list[ast.stmt]:
    with warnings.catch_warnings(action="ignore"):  # old code has invalid escapes
        return _definitions_in(ast.parse(text), name)


def _definitions_in(parent: ast.AST, name: str) -> list[ast.stmt]:
    """Return the statements that define a module's name, in order."""
    statements: list[ast.stmt] = []
    for node in ast.iter_child_nodes(parent):
        match node:
            case ast.FunctionDef(args=args) if node.name == name:
                # unittest passes three arguments. Any other function is the project's own.
                if len(args.posonlyargs + args.args) == 3 or args.vararg:
                    statements.append(node)
            case ast.Assign(targets=[ast.Name(id=key)]) | ast.AnnAssign(target=ast.Name(id=key)):
                if key == name:
                    statements.append(node)
            case ast.If() | ast.Try() | ast.ExceptHandler() | ast.With():
                statements += _definitions_in(node, name)
    return statements


_restore_test_runner = partial(_restore_definition, "TEST_RUNNER")

RUNNER_SETTINGS: Mapping[str, RestoreSettings] = {
    "pyproject.toml": _restore_pyproject,
    "setup.cfg": _restore_ini,
    "tox.ini": _restore_ini,
    "manage.py": _restore_django_script,
    "runtests.py": _restore_django_script,
    "settings.py": _restore_test_runner,
    "test_settings.py": _restore_test_runner,
    "__init__.py": partial(_restore_definition, "load_tests"),
}
