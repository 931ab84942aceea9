"""The `Ecosystem` class, which describes a language, its test runners and its static checks."""

import os
import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bakeoff.core.checks import StaticKind
from bakeoff.core.errors import did_you_mean
from bakeoff.core.protocols import Sandbox
from bakeoff.core.testrun import TestId, TestRun
from bakeoff.storage import matches
from bakeoff.storage.globs import has_magic
from bakeoff.workspaces.ecosystems.installer import Installer
from bakeoff.workspaces.ecosystems.mixed_files import MixedFiles
from bakeoff.workspaces.ecosystems.project_files import Layout, ProjectFiles
from bakeoff.workspaces.ecosystems.reporter import Reporter
from bakeoff.workspaces.ecosystems.syntax import Syntax
from bakeoff.workspaces.ecosystems.user_tools import Folder, Mirrors, PinnedTool

ImportCheck = Callable[[Sandbox, Path], Awaitable[None]]
"""Takes a sandbox and the workspace's path in it. Raises `UsageError` if the check fails."""
RestoreSettings = Callable[[str, str], str]
"""Takes a file's original and edited text. Returns the edited text with the original's test
settings."""


class Runner(NamedTuple):
    """A test runner that a project may use."""

    name: str
    """The text that identifies it in a command, and in `files`."""
    command: str
    """The shell command that runs all tests."""
    junit_arguments: str = ""
    """Arguments that run the files `{tests}` and write JUnit XML to `$BAKEOFF_REPORT`."""
    files: tuple[str, ...] = ()
    """A project uses the runner if a file that matches one of these globs contains `name`.
    With no globs, every project that has one of the ecosystem's manifests does."""
    file_arguments: str = ""
    """Arguments that run only the files `{tests}`. Without them, a race runs the whole suite."""

    def is_last_in(self, command: str) -> bool:
        """Return whether arguments that are appended to a shell command would reach this runner."""
        pattern = rf"(^|[\s/]){re.escape(self.name)}( [^;&|<>#()\n]*)?\Z"
        return command == self.command or bool(re.search(pattern, command))


class StaticCheck(NamedTuple):
    """A linter, type checker or formatter that a project uses."""

    kind: StaticKind
    command: str
    """The shell command. It changes no file, and fails if it finds something."""
    program: str
    """The program that must be installed for it."""
    installed_in: Path | None = None
    """A folder that may hold the program, besides the PATH and the project's dependencies."""


class WarmUp(NamedTuple):
    """How to fill a build cache with a project's dependencies."""

    command: str
    """A shell command. It must neither compile nor run the project's own code, because tasks at
    other commits get the same cache."""
    cache: str
    """The folder that it fills, relative to the home."""
    inputs: tuple[str, ...]
    """Globs of the files that name the dependencies."""


class Ecosystem:
    """Everything that Bakeoff knows about one language and its tools.

    Pass the fields as keyword arguments, or set them in a subclass, which can also override
    methods. `name`, `manifests`, `test_command` and `test_globs` are enough for `init`, races and
    mining. Globs start at the project's root, and one that matches a folder covers all it holds.
    """

    name: str = ""
    manifests: tuple[str, ...] = ()
    """Names or globs of the files that mark the root of a project, such as `Cargo.toml`."""
    syntax: Syntax | None = None
    """How the language writes functions, which the strength check of tasks needs."""

    # Tests
    test_command: str = ""
    """The shell command that runs a project's tests, if the project uses none of `runners`."""
    test_globs: tuple[str, ...] = ()
    """Globs of tests and their data. A candidate's edits to them are undone; mining hides them."""
    test_names: tuple[str, ...] = ()
    """Globs of the names of the test files that a runner takes as arguments. By default it takes
    every file that `test_globs` matches."""
    test_support: tuple[str, ...] = ()
    """Globs of files that lie among tests but contain none."""
    inline_tests: tuple[str, ...] = ()
    """Globs of source files that may hold tests too. A candidate need not have those that the
    reference solution adds."""
    mixed_files: tuple[MixedFiles, ...] = ()
    """How mining and its verifiers separate the tests from the source in files that hold both."""
    package_manifest: str = ""
    """In a monorepo, a test is run from the nearest folder that has a file of this name."""
    runners: tuple[Runner, ...] = ()
    """The test runners, in order of preference."""
    reporters: tuple[Reporter, ...] = ()
    """How to get per-test results from the test runners."""
    missing_name_patterns: tuple[str, ...] = ()
    """Regular expressions for an error about an undefined name, each with the name as its group."""
    runner_hooks: tuple[str, ...] = ()
    """Globs of files that control a test runner. A candidate's changes to them are undone."""
    runner_shadows: tuple[str, ...] = ()
    """Globs of files that would be loaded in place of a runner. New ones are removed."""
    runner_settings: Mapping[str, RestoreSettings] = {}
    """By file name, how to undo changes to the test settings in a file that also holds others."""

    # Toolchains
    programs: tuple[str, ...] = ()
    """Programs to make visible in sandboxes. A plug-in's default is that of its `test_command`."""
    toolchains: tuple[Folder, ...] = ()
    """Folders that every sandbox can read. They must not contain credentials."""
    toolchain_variables: tuple[str, ...] = ()
    """The user's environment variables that select a toolchain. Sandboxes inherit them."""
    installation_variables: tuple[str, ...] = ()
    """The user's variables that name installations, such as `JAVA_HOME`. Sandboxes inherit them,
    and can read those folders."""
    inherited_settings: tuple[str, ...] = ()
    """Settings files that the tools look for in every folder above a project, and must read."""
    env: Mapping[str, str] = {}
    """Variables to set in every sandbox."""
    offline_env: Mapping[str, str] = {}
    """Variables to set in sandboxes that can reach no host."""

    # Dependencies and by-products
    dependencies: tuple[str, ...] = ()
    """Globs of folders of installed dependencies. They are shared, and left out of candidates."""
    dependency_markers: tuple[str, ...] = ()
    """Files that mark a folder of any name as installed dependencies, such as `pyvenv.cfg`."""
    installer_files: tuple[str, ...] = ()
    """Files that show that a package manager, and not a person, wrote a folder of dependencies."""
    relocated: tuple[str, ...] = ()
    """Globs, inside a folder of dependencies, of files that may contain the project's path."""
    compiled: tuple[str, ...] = ()
    """Names, inside a folder of dependencies, that hold builds of the project. Only races get
    them, because they could reveal the solution of a benchmark task."""
    build_folders: tuple[str, ...] = ()
    """Build folders at the root that are worth sharing in a race if they have a `CACHEDIR.TAG`."""
    build_output: tuple[str, ...] = ()
    """Globs of other build output. Mined tasks get none, because it contains their solutions."""
    generated: tuple[str, ...] = ()
    """Globs of generated source files that git ignores but tests need."""
    caches: tuple[str, ...] = ()
    """Globs of the caches that tools leave in a project. They are left out of candidates."""
    downloads: tuple[Folder, ...] = ()
    """The user's download caches. A project's sandboxes get private copies in their homes."""
    build_caches: tuple[Folder, ...] = ()
    """The user's build caches. Only races get them, because they could reveal a solution."""
    warm_up: WarmUp | None = None
    """How to fill a build cache that is safe for benchmarks too."""
    installer_caches: tuple[str, ...] = ()
    """Download caches, relative to the home, that are deleted after a task's `setup`."""
    registry_command: tuple[str, ...] = ()
    """A command that prints the addresses that the installer uses by default."""
    installer: Installer = Installer()
    """How to install the dependencies that a race's candidate adds."""

    def __init__(self, name: str = "", **fields: Any) -> None:
        for key, value in (fields | {"name": name} if name else fields).items():
            if key not in Ecosystem.__annotations__:
                hint = did_you_mean(key, Ecosystem.__annotations__)
                raise TypeError(f'an Ecosystem has no field "{key}"; {hint}')
            setattr(self, key, value)

    def is_used_by(self, paths: Collection[str]) -> bool:
        """Return whether a tree with these paths has one of the manifests."""
        globs = tuple(name for name in self.manifests if has_magic(name))
        if globs and any(matches(path, globs) for path in paths):
            return True
        return any(name in paths for name in self.manifests)

    def find_runners(self, project: ProjectFiles) -> list[Runner]:
        """Return the runners that a project uses."""
        return [
            runner
            for runner in self.runners
            if any(runner.name in project.text(glob) for glob in runner.files)
            or (not runner.files and project.has(self.manifests))
        ]

    def find_test_command(self, project: ProjectFiles) -> str | None:
        """Return the test command that a project's manifests and settings call for, if any."""
        if runners := self.find_runners(project):
            return runners[0].command
        return self.test_command if self.test_command and project.has(self.manifests) else None

    def guess_test_command(self, project: ProjectFiles) -> str | None:
        """Return a command based on the test files alone, for when `find_test_command` has none."""
        return None

    def find_static_checks(self, project: ProjectFiles) -> Iterable[StaticCheck]:
        """Return the linters, type checkers and formatters that a project with a manifest uses."""
        return ()

    def covers_subfolders(self, project: ProjectFiles) -> bool:
        """Return whether a project's test command also tests the projects in its subfolders."""
        return True

    def more_test_globs(self, project: ProjectFiles) -> tuple[str, ...]:
        """Return globs that are tests in this project, although they may be source in another."""
        return ()

    def test_folders(self, paths: Collection[str]) -> list[str]:
        """Return globs of more folders that mining hides, in a project with these files."""
        return []

    def was_cut_off(self, test: TestId, run: TestRun) -> bool:
        """Return whether a test has no result because another test's crash ended the run."""
        return False

    def is_test_file(self, path: str) -> bool:
        """Return whether one of the runners can take this file as an argument."""
        if self.test_names:
            return matches(os.path.basename(path), self.test_names)
        return matches(path, self.test_globs) and not matches(path, self.test_support)

    def without_names(self, path: str, text: str, names: Collection[str]) -> str:
        """Return a test file's text, changed so that it loads where these names are undefined.

        Tests that use one of them may be removed, or left to fail for lack of it.
        """
        return text

    def failed_to_start(self, output: str) -> bool:
        """Return whether a failed command's output says that its program was not found."""
        return False

    def missing_files(self, output: str) -> list[str]:
        """Return the possible file names of the program that failed to start, from the output."""
        return []

    def definitions(self, path: str, text: str) -> dict[str, str] | None:
        """Return the signatures in a source file by name, or None to use a generic search."""
        return None

    def packages_used(self, manifest_lines: Iterable[str], code_lines: Iterable[str]) -> set[str]:
        """Return the dependencies that these lines of a manifest declare and that the code uses."""
        return set()

    def read_mirrors(self) -> Mirrors:
        """Read the user's mirrors from the tools' settings. The caller strips passwords."""
        return Mirrors()

    def installation_of(self, program: Path) -> Path | None:
        """Return the folder that a program was installed in, if this ecosystem recognises it."""
        return None

    def pinned_tools(self, layout: Layout) -> Iterable[PinnedTool]:
        """Return the tools that a project pins for a manager without shims. Run no program."""
        return ()

    def own_releases(self, layout: Layout) -> Iterable[str]:
        """Return globs, from the home, of the project's own releases in `downloads`."""
        return ()

    def locked_releases(self, layout: Layout) -> Iterable[str]:
        """Return the file names of the project's own releases that its lock file depends on."""
        return ()

    def required_programs(self, folder: Path) -> list[Path]:
        """Return the host's programs that a folder of dependencies needs in order to work."""
        return []

    def former_roots(self, folder: Path, path: str) -> list[str]:
        """Return where a project was when its dependencies in `folder` were installed at `path`."""
        return []

    def published_copies(self, project: ProjectFiles, folders: Sequence[Path]) -> list[Path]:
        """Return the releases of the project itself that are in these folders of dependencies."""
        return []

    def variables(self, layout: Layout, workspace: Path, env: Mapping[str, str]) -> dict[str, str]:
        """Return the variables to add to `env`, or to replace in it, for one sandbox."""
        return {}

    def home_variables(self, home: Path) -> dict[str, str]:
        """Return the variables that locate a sandbox's home, for tools that ignore `HOME`."""
        return {}

    def import_check(self, layout: Layout, *, uses_host_packages: bool) -> ImportCheck | None:
        """Return a check that tests load the workspace's code and not a copy, if one is needed.

        `uses_host_packages` says that the project may be installed on the user's machine.
        """
        return None
