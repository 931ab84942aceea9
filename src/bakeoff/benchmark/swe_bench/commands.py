"""Builds the commands that run some of an instance's test files."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from bakeoff.benchmark.swe_bench.instances import Instance
from bakeoff.core.candidate import Tree
from bakeoff.storage import matches
from bakeoff.workspaces.ecosystems import ecosystems

_PYTEST = "python -m pytest --continue-on-collection-errors --maxfail=0 {tests}"
_DJANGO = 'PYTHONPATH="$PWD" python tests/runtests.py --settings=test_sqlite --parallel 1 {tests}'
_SYMPY = "PYTHONHASHSEED=0 python bin/test --no-colors --no-subprocess --seed 0 {tests}"
_PYTHON_TESTS = ("**/test_*.py", "**/*_test.py", "**/tests.py", "**/unittest_*.py")
_DJANGO_ID = re.compile(r"\w+ \(([\w.]+)\)")
_TO_DJANGO_LABEL = r"sed 's,^tests/,,; s,\.py$,,; s,/,.,g'"


@dataclass(frozen=True)
class SuiteCommand:
    """How a repository's tests are run."""

    template: str
    """Shell text in which `{tests}` stands for the files. Without that, it runs all tests."""
    globs: tuple[str, ...] = _PYTHON_TESTS
    """The test files that it can run."""

    @property
    def takes_files(self) -> bool:
        return "{tests}" in self.template

    def test_files(self, paths: Iterable[str]) -> list[str]:
        return [path for path in paths if matches(path, self.globs)]

    def for_files(self, files: Sequence[str], *, and_edited_files: bool = False) -> str:
        """Return the command for these files and, if asked, those that a candidate edited."""
        has_labels = "tests/runtests.py" in self.template
        words = shlex.join(map(_django_label, files) if has_labels else files)
        if and_edited_files:
            globs = shlex.join(f":(glob){glob}" for glob in self.globs)
            added = f"git ls-files --others --exclude-standard -- {globs}"
            listing = f"{{ {added}; git diff --name-only --diff-filter=M -- {globs}; }}"
            words += f" $({listing} | {_TO_DJANGO_LABEL})" if has_labels else f" $({listing})"
        return self.template.replace("{tests}", words)


def suite_command(instance: Instance, base: Tree, given: str | None) -> SuiteCommand | None:
    """Return the user's command, the instance's own, or the usual one for such a repository."""
    own = "\n".join(instance.test_commands).strip()
    if re.search(r"\bpy\.?test\b[^;&|>\n]*\Z", own) and not re.search(r"\bcd ", own):
        own += " {tests}"
    if "tests/runtests.py" in base and "django/__init__.py" in base:
        return SuiteCommand(given or own or _DJANGO, ("tests/*/**/test*.py",))
    if "bin/test" in base and "sympy/__init__.py" in base:
        return SuiteCommand(given or own or _SYMPY, ("sympy/**/test_*.py",))
    if given or own:
        names = (name for ecosystem in ecosystems() for name in ecosystem.test_names)
        globs = dict.fromkeys([*_PYTHON_TESTS, *(f"**/{name}" for name in names)])
        return SuiteCommand(given or own, tuple(globs))
    is_python = any(".py" in name for name in instance.fail_to_pass)
    return SuiteCommand(_PYTEST) if is_python or matches_any(base, _PYTHON_TESTS) else None


def matches_any(paths: Iterable[str], globs: Sequence[str]) -> bool:
    return any(matches(path, globs) for path in paths)


def files_named(test_ids: Iterable[str], tree: Tree) -> list[str]:
    """Return the files of a tree that pytest's or Django's test ids point to."""
    paths = (path for test_id in test_ids for path in _possible_files(test_id))
    return [path for path in dict.fromkeys(paths) if path in tree]


def _possible_files(test_id: str) -> Iterator[str]:
    if match := _DJANGO_ID.match(test_id):
        parts = match[1].split(".")  # from Python 3.11 on, the method follows the class
        yield from (f"tests/{'/'.join(parts[:end])}.py" for end in (-1, -2))
    else:
        yield test_id.partition("::")[0]


def _django_label(path: str) -> str:
    return path.removeprefix("tests/").removesuffix(".py").replace("/", ".")
