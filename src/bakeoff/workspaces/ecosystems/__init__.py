"""The languages that Bakeoff knows: one module for each, and those that plug-ins add."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from bakeoff.core.registry import Registry
from bakeoff.storage import matches
from bakeoff.workspaces.ecosystems.base import Ecosystem

_OWN = {
    "python": "bakeoff.workspaces.ecosystems.python:Python",
    "node": "bakeoff.workspaces.ecosystems.node:JavaScript",
    "rust": "bakeoff.workspaces.ecosystems.rust:Rust",
    "c": "bakeoff.workspaces.ecosystems.c:CMake",
    "java": "bakeoff.workspaces.ecosystems.java:Java",
    "ruby": "bakeoff.workspaces.ecosystems.ruby:Ruby",
    "go": "bakeoff.workspaces.ecosystems.go:Go",
}
_Registry = Registry[Ecosystem | type[Ecosystem]]
_ANY_CLASS = ConfigDict(arbitrary_types_allowed=True)
CACHE_MARKER = "CACHEDIR.TAG"
"""The file by which tools of any language mark a folder as a cache or as build output."""

_MINED_WITH = ("python", "node", "rust")
"""The ecosystems whose globs split a mined commit into tests and solution. More globs would change
the tasks that are already mined, and these cover the other ecosystems' tests."""

# Conventions that belong to no one ecosystem, or to one that has no module.
_OTHER_TESTS = ("**/*_test.*", "**/test_*.*", "test.*", "**/tests.py", "**/*_spec.rb")
_TEST_DATA = (
    *("**/fixtures", "**/testdata"),
    *(f"**/*.{end}" for end in ("snap", "json", "txt", "md", "xml", "html", "csv")),
    *(f"**/*.{end}" for end in ("toml", "yaml", "yml", "sql")),
)
_BUILD_OUTPUT = (
    *(f"**/{name}" for name in ("build", "_build", "dist", "out", "lib", "bin", "obj")),
    *(f"**/*.{end}" for end in ("so", "dylib", "wasm", "o", "a", "jar")),
)


class Ecosystems:
    """All ecosystems, with each of their lists of globs and names merged into one.

    The lists apply to every project, because a repository can hold code in any language anywhere.
    `Ecosystem` says what each list means.
    """

    def __init__(self, own: list[Ecosystem], plugins: list[Ecosystem]) -> None:
        self.plugins = plugins
        self._all = every = [*own, *plugins]
        self.test_globs = _merge(ecosystem.test_globs for ecosystem in every)
        mined = [*(ecosystem for ecosystem in own if ecosystem.name in _MINED_WITH), *plugins]
        self.mined_test_globs = (
            *_merge(ecosystem.test_globs for ecosystem in mined),
            *_OTHER_TESTS,
        )
        """The test globs of mined tasks, which also cover runners that only `--test-command` can
        name. Those tasks store and hash the list, so its order matters."""
        self.mined_hooks = _merge(ecosystem.runner_hooks for ecosystem in mined)
        """The hooks that a mined task keeps among its hidden files."""
        self.runner_hooks = _merge(ecosystem.runner_hooks for ecosystem in every)
        self.inline_tests = _merge(ecosystem.inline_tests for ecosystem in every)
        self.mixed_files = tuple(kind for ecosystem in every for kind in ecosystem.mixed_files)
        self.runner_shadows = _merge(ecosystem.runner_shadows for ecosystem in every)
        self.runner_settings = {
            name: restore
            for ecosystem in reversed(every)
            for name, restore in ecosystem.runner_settings.items()
        }
        self.test_support = _merge(
            [self.runner_hooks, _TEST_DATA, *(ecosystem.test_support for ecosystem in every)]
        )
        self.dependencies = _merge(ecosystem.dependencies for ecosystem in every)
        self.dependency_markers = _merge(ecosystem.dependency_markers for ecosystem in every)
        self.installer_files = _merge(ecosystem.installer_files for ecosystem in every)
        self.build_folders = _merge(ecosystem.build_folders for ecosystem in every)
        anywhere = [f"**/{name}" for name in self.build_folders]
        self.build_output = _merge(
            [anywhere, _BUILD_OUTPUT, *(ecosystem.build_output for ecosystem in every)]
        )
        self.generated = _merge(ecosystem.generated for ecosystem in every)
        self.caches = _merge(ecosystem.caches for ecosystem in every)

    def __iter__(self) -> Iterator[Ecosystem]:
        return iter(self._all)

    def used_by(self, paths: Collection[str]) -> list[Ecosystem]:
        """Return the ecosystems whose manifests are among a tree's paths."""
        return [ecosystem for ecosystem in self if ecosystem.is_used_by(paths)]

    def home_variables(self, home: Path) -> dict[str, str]:
        """Return the variables that tell the host's tools where a sandbox's home is."""
        return {
            name: text
            for ecosystem in self
            for name, text in ecosystem.home_variables(home).items()
        }

    def is_test_file(self, path: str) -> bool:
        """Return whether some ecosystem's runner can take this file as an argument."""
        return any(ecosystem.is_test_file(path) for ecosystem in self)

    def test_spans(self, path: str, text: str) -> list[tuple[int, int]]:
        """Return the start and end offsets of the test code inside a source file."""
        kinds = (kind for kind in self.mixed_files if matches(path, kind.globs))
        return [span for kind in kinds for span in kind.test_spans(text)]

    def holds_dependencies(self, folder: Path, path: str) -> bool:
        """Return whether a folder holds installed dependencies, as `node_modules` does.

        `folder` is its absolute path, and `path` is the same relative to the project.
        """
        return self.has_dependency_marker(folder) or matches(path, self.dependencies)

    def has_dependency_marker(self, folder: Path) -> bool:
        """Return whether a file in a folder marks it as dependencies, as a venv's does."""
        return _has_any(folder, self.dependency_markers)

    def installer_of(self, folder: Path, path: str) -> Ecosystem | None:
        """Return the ecosystem that installed a folder of dependencies.

        An ecosystem with `dependency_markers` is recognised by those, and any other by the path.
        """
        marked = (ecosystem for ecosystem in self if _has_any(folder, ecosystem.dependency_markers))
        unmarked = (ecosystem for ecosystem in self if not ecosystem.dependency_markers)
        named = (ecosystem for ecosystem in unmarked if matches(path, ecosystem.dependencies))
        return next(marked, None) or next(named, None)


@cache
def ecosystems() -> Ecosystems:
    """Load every ecosystem, once. Raises `UsageError` if a plug-in is broken."""
    registry: _Registry = Registry("bakeoff.ecosystems", "ecosystem", _OWN)
    own = [_instantiate(registry.load(name)) for name in _OWN]
    return Ecosystems(own, [_load_plugin(registry, name) for name in registry.plugins()])


def _instantiate(target: Ecosystem | type[Ecosystem]) -> Ecosystem:
    return target() if isinstance(target, type) else target


def _load_plugin(registry: _Registry, name: str) -> Ecosystem:
    """Return the ecosystem that an entry point names, with its fields checked and completed."""
    with registry.blame(name):
        ecosystem = _instantiate(registry.load(name))
        _validate(ecosystem)
    fields = vars(ecosystem)
    fields["name"] = ecosystem.name or name
    fields["test_command"] = ecosystem.test_command.strip()
    program = re.match(r"[\w.+-]+(?=\s|$)", ecosystem.test_command)
    fields["programs"] = ecosystem.programs or ((program[0],) if program else ())
    return ecosystem


def _validate(ecosystem: object) -> None:
    """Raise if a field has the wrong type or value, and turn lists into tuples."""
    if not isinstance(ecosystem, Ecosystem):
        raise TypeError(f"expected a bakeoff.plugins.Ecosystem, found {type(ecosystem).__name__}")
    known = get_type_hints(Ecosystem)
    for field in (name for name in dir(ecosystem) if not hasattr(Ecosystem, name)):
        # A subclass may have attributes of its own, so only a likely typo is refused.
        if not field.startswith("_") and (meant := get_close_matches(field, known, 1, 0.9)):
            raise TypeError(f'an Ecosystem has no field "{field}"; did you mean "{meant[0]}"?')
    fields = vars(ecosystem)  # not `setattr`, which a frozen dataclass refuses
    for field, kind in known.items():
        if (value := getattr(ecosystem, field)) is getattr(Ecosystem, field):
            continue
        try:
            fields[field] = TypeAdapter(kind, config=_ANY_CLASS).validate_python(value)
        except ValidationError as error:
            raise TypeError(f"{field} is {value!r}: {error.errors()[0]['msg']}") from None
    runner_files = (glob for runner in ecosystem.runners for glob in runner.files)
    for glob in (*ecosystem.manifests, *ecosystem.test_globs, *runner_files):
        if not glob.strip("./") or glob.startswith(("/", "~")) or ".." in glob.split("/"):
            raise ValueError(f'"{glob}" is not a path inside a project')
    if "{tests}" in ecosystem.test_command:
        raise ValueError(
            "test_command runs all tests; {tests} belongs in a Runner's junit_arguments"
        )
    if not ecosystem.manifests and ecosystem.test_command:
        raise ValueError("test_command needs manifests, which say which projects it is for")


def _merge(lists: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item for items in lists for item in items))


def _has_any(folder: Path, names: Iterable[str]) -> bool:
    return any(os.path.exists(f"{folder}/{name}") for name in names)
