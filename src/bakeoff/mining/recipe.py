"""Works out how to run a project's tests, and what to share with them. These functions block."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from bakeoff.config import SETTINGS_NAME, split_values
from bakeoff.config.permissions import environment_permissions
from bakeoff.core.candidate import digest_of
from bakeoff.core.checks import is_static_check, without_static_checks
from bakeoff.core.errors import UsageError
from bakeoff.core.hash_encodings import encode_recipe
from bakeoff.core.task import Environment
from bakeoff.engine.project import Project
from bakeoff.storage import matches, run_git
from bakeoff.storage.changes import StartingDir
from bakeoff.storage.git import split_paths
from bakeoff.workspaces.detection import checks_of, runners_of, share_of
from bakeoff.workspaces.ecosystems import CACHE_MARKER, ecosystems
from bakeoff.workspaces.ecosystems.project_files import ProjectFiles
from bakeoff.workspaces.sharing import SharedDir, find_shared, fingerprint
from bakeoff.workspaces.variables import passed_fingerprint


@dataclass(frozen=True)
class Recipe:
    """How to tell a project's tests from its source, and how to run them."""

    command: str
    """The test command. `{tests}` becomes the files to run, or nothing to run them all."""
    environment: Environment
    tests: tuple[str, ...] | None = None
    """Globs of the test files. None means the usual ones."""
    timeout_seconds: float = 3600
    installed: str = ""
    """A fingerprint of the shared dependencies and of the values in `pass_env`."""
    checks: Mapping[str, str] = field(default_factory=dict, metadata={"hashed": False})
    """The tasks' `[checks]`: what a race in this repository runs, or else all its tests."""

    @property
    def format(self) -> Literal["junit", "exit"]:
        return "junit" if "BAKEOFF_REPORT" in self.command else "exit"

    @property
    def test_globs(self) -> tuple[str, ...]:
        return self.tests or ecosystems().mined_test_globs

    @property
    def digest(self) -> str:
        return digest_of(encode_recipe(self))[:16]

    def is_verifier_file(self, path: str) -> bool:
        """Return whether a file belongs to the verifier and not to the solution.

        Runner hooks do, because the verifier would undo a candidate's changes to them.
        """
        return matches(path, (*self.test_globs, *ecosystems().mined_hooks))

    def may_hold_tests(self, path: str) -> bool:
        """Return whether a file is a test, or is source of a kind that can have tests inside."""
        known = ecosystems()
        usual = () if self.tests else known.test_globs
        return matches(path, (*self.test_globs, *usual, *known.inline_tests))

    def command_for(self, files: Sequence[str] = ()) -> str:
        """Return the command that runs these test files, or all tests if none are given."""
        root = '"$BAKEOFF_CANDIDATE"/' if re.search(r"\bcd ", self.command) else ""
        names = " ".join(root + shlex.quote(file) for file in files)
        return self.command.replace("{tests}", names).strip()


def recipe_for(
    project: Project,
    environment: Environment,
    checks: Mapping[str, str],
    command: str | None,
    globs: Sequence[str],
    last_resort: str | None = None,
) -> Recipe:
    """Build the recipe from the flags, the settings and what the repository contains.

    `last_resort` is the command to use if no test runner is found.
    """
    repository = project.repository
    if command is not None and not command.strip():
        raise UsageError("--test-command is empty", "give the command that runs the tests")
    for glob in (globs := split_values(globs)):
        if glob.startswith(("/", "~")) or ".." in glob.split("/"):
            hint = 'give a glob from its root, such as "tests" or "*_test.go"'
            raise UsageError(f'--tests "{glob}" is not a path in the repository', hint)
    tests = tuple(glob if "/" in glob else f"**/{glob}" for glob in globs)
    if not (environment.share or environment.setup):
        environment = replace(environment, share=_usual_share(repository))
    shared_dirs = _shared_dirs(project, environment)
    _warn_of_own_copy(project, shared_dirs)
    timeout = project.options.timeout
    if command:  # it replaces the test checks, since it may skip tests that are slow or cannot run
        static = {name: check for name, check in checks.items() if is_static_check(name)}
        checks = {**static, "tests": command.replace("{tests}", "").strip()}
    command = command or _find_command(repository, without_static_checks(checks), last_resort)
    recipe = Recipe(
        _with_junit_report(command),
        replace(
            environment,
            share=tuple(folder.path for folder in shared_dirs),
            share_root=str(repository),
            mount=str(repository),
            allow_hosts=tuple(split_values(project.options.allow_hosts)),
        ),
        tests or project.settings.workspace.protect or None,
        Recipe.timeout_seconds if timeout is None else timeout,
        "".join(map(fingerprint, shared_dirs)) + passed_fingerprint(environment),
        checks or {"tests": command.replace("{tests}", "").strip()},
    )
    # No need to ask: the hosts come from --allow-host, and the shared folders from the repository.
    project.trust.allow(environment_permissions(recipe.environment))
    return recipe


def _usual_share(repository: Path) -> tuple[str, ...]:
    """Return the paths to share if the settings name none.

    Untracked dependencies are included even if git does not ignore them, since no commit has them.
    """
    listed = run_git("ls-files", "-z", "--others", "--directory", cwd=repository).stdout
    untracked = (path.rstrip("/") for path in split_paths(listed))
    installed = (
        path for path in untracked if ecosystems().holds_dependencies(repository / path, path)
    )
    return tuple(dict.fromkeys([*share_of(repository), *installed]))


def _find_command(repository: Path, checks: Mapping[str, str], last_resort: str | None) -> str:
    """Return a test command, preferring one that reports each test, and then the user's own."""
    runners = [runner.command for _, runner in runners_of(repository)]
    detected = [*checks_of(repository).values(), *runners]
    commands = [*checks.values(), *detected]
    reporting = (command for command in commands if "BAKEOFF_REPORT" in _with_junit_report(command))
    testing = [command for name, command in checks.items() if "test" in name + command]
    if chosen := next(reporting, None) or next(iter(testing + detected), last_resort):
        return chosen
    raise UsageError(
        f"no test runner was found in {repository}",
        f"give --test-command CMD, or name one under [checks] in {SETTINGS_NAME}",
    )


def _with_junit_report(command: str) -> str:
    """Add the flags that write a JUnit report, if the command ends in a known runner."""
    command = command.strip()
    for runner in (runner for ecosystem in ecosystems() for runner in ecosystem.runners):
        if (
            runner.junit_arguments
            and "BAKEOFF_REPORT" not in command
            and runner.is_last_in(command)
        ):
            return f"{command.replace('{tests}', '')} {runner.junit_arguments}"
    return command


def _shared_dirs(project: Project, environment: Environment) -> list[SharedDir]:
    """Return the folders to share, except build output, which contains the tasks' solutions."""
    repository = project.repository
    environment = replace(environment, share_root=str(repository))
    denied = project.settings.policy.deny_read
    shared_dirs = []
    for folder in find_shared(environment, StartingDir(repository, {}), denied, required_by=None):
        is_built = (
            matches(folder.path, ecosystems().build_output)
            or (folder.source / CACHE_MARKER).exists()
        )
        if ecosystems().holds_dependencies(folder.source, folder.path) or not is_built:
            shared_dirs.append(folder)
        else:
            project.observer.notice(
                f"{folder.path} is build output, so it is not shared with these tasks"
            )
    return shared_dirs


def _warn_of_own_copy(project: Project, shared_dirs: Sequence[SharedDir]) -> None:
    """Warn if the shared dependencies include a published release of the project itself."""
    files, folders = ProjectFiles(project.repository), [folder.source for folder in shared_dirs]
    for ecosystem in ecosystems():
        for path in ecosystem.published_copies(files, folders):
            project.observer.warning(
                f"{path} is a release of this very project, in which an agent could read a "
                "solution; mine what came after that release, with --since"
            )
