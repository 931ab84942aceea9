"""Detects a repository's checks and installed dependencies from its files."""

import os
import re
import shlex
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from bakeoff.storage import ask_git, matches, run_git
from bakeoff.storage.folders import parents
from bakeoff.storage.git import split_paths
from bakeoff.storage.globs import matches_name
from bakeoff.workspaces.ecosystems import CACHE_MARKER, ecosystems
from bakeoff.workspaces.ecosystems.base import Ecosystem, Runner
from bakeoff.workspaces.ecosystems.makefile import Makefile
from bakeoff.workspaces.ecosystems.project_files import ProjectFiles

_MAX_DEPTH = 3
_NOT_THE_PROJECT = tuple(
    f"**/{name}"
    for name in (
        *("example", "examples", "sample", "samples", "demo", "demos", "template", "templates"),
        *("playground", "doc", "docs", "bench", "benches", "benchmark", "benchmarks", "fuzz"),
        *("fixture", "fixtures", "__fixtures__", "testdata", "vendor", "vendored", "_vendor"),
        *("third_party", "third-party", "thirdparty", "3rdparty", "external", "extern", "deps"),
        *("subprojects", "contrib", "node_modules", "googletest*", "*-[0-9]*.[0-9]*", ".*"),
    )
)
_TEST_FOLDERS = ("**/test", "**/tests", "**/__tests__", "**/spec", "**/e2e")
_LOCAL_PROGRAMS = ("node_modules/.bin", "*venv/bin", "env/bin", "vendor/bundle/ruby/*/bin")


@dataclass(frozen=True)
class DetectedCheck:
    """A check that a repository's files call for."""

    kind: str
    """One of "tests", "lint", "types" and "format"."""
    command: str
    """The shell command, to run at the top of the repository."""
    tool: str
    folder: str = ""
    ecosystem: str = ""
    is_installed: bool = True
    """False for a lint, type or format check whose tool is not on this machine."""


def runners_of(repository: Path) -> list[tuple[Ecosystem, Runner]]:
    """Return the test runners that a repository uses, each with its ecosystem."""
    project = ProjectFiles(repository, ecosystems().dependencies)
    return [
        (ecosystem, runner)
        for ecosystem in ecosystems()
        for runner in ecosystem.find_runners(project)
    ]


def checks_of(repository: Path) -> dict[str, str]:
    """Return a repository's test commands by check name."""
    checks = detect_checks(repository)
    return {name: check.command for name, check in checks.items() if check.kind == "tests"}


def detect_checks(repository: Path) -> dict[str, DetectedCheck]:
    """Return the checks of all the projects in a repository by name, the tests first."""
    listed = ask_git(repository, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    paths = [path for path in listed.split("\0") if 0 < path.count("/") <= _MAX_DEPTH]
    top = ProjectFiles(repository, ecosystems().dependencies)
    # An ecosystem that only guesses its command from test files comes last.
    ordered = sorted(ecosystems(), key=lambda ecosystem: not ecosystem.find_test_command(top))
    checks = [check for ecosystem in ordered for check in _checks_in(repository, ecosystem, paths)]
    checks = _with_make_targets(checks, top)
    return _by_name(sorted(checks, key=lambda check: (check.kind != "tests", check.folder)))


def _with_make_targets(detected: list[DetectedCheck], top: ProjectFiles) -> list[DetectedCheck]:
    """Return the checks, with a Makefile's targets for the kinds that no ecosystem found."""
    makefile, checks = Makefile(top), list(detected)
    has_tests_at_top = any(check.kind == "tests" and not check.folder for check in checks)
    if not has_tests_at_top and (command := makefile.test_command()):
        checks = [
            check
            for check in checks
            if check.kind != "tests" or not makefile.runs_tests_in(check.folder)
        ]
        checks.insert(0, DetectedCheck("tests", command, "make"))
    for kind, command, program, _ in makefile.static_checks():
        if not any(check.kind == kind for check in checks):
            is_installed = _is_installed(program, top)
            checks.append(DetectedCheck(kind, command, program, is_installed=is_installed))
    return checks


def _checks_in(repository: Path, ecosystem: Ecosystem, paths: Sequence[str]) -> list[DetectedCheck]:
    """Return one ecosystem's checks: at the top, and in the subfolders that those do not cover."""
    folders = _project_folders(ecosystem, paths)
    checks: list[DetectedCheck] = []
    covering: set[str] = set()
    for folder in ("", *folders):
        above = ["", *parents(folder)] if folder else []
        if covering.intersection(above):
            continue
        prefix = f"{folder}/" if folder else ""
        inner = (other.removeprefix(prefix) for other in folders if other.startswith(prefix))
        project = ProjectFiles(
            repository / folder,
            ecosystems().dependencies,
            tuple(ProjectFiles(repository / parent) for parent in reversed(above)),
            (*_NOT_THE_PROJECT, *inner),
        )
        has_manifest = project.has(ecosystem.manifests)
        # The command at the top may be one that changes to this folder, as Django's does.
        is_tested = any(
            check.kind == "tests" and check.command.startswith(_cd(folder)) for check in checks
        )
        if not is_tested and (tests := _test_check(ecosystem, project, folder)):
            checks.append(tests)
            if has_manifest and ecosystem.covers_subfolders(project):
                covering.add(folder)
        if has_manifest:
            inherited = {(check.kind, check.tool) for check in checks if check.folder in above}
            checks += _static_checks(ecosystem, project, folder, inherited)
    return checks


def _project_folders(ecosystem: Ecosystem, paths: Sequence[str]) -> list[str]:
    """Return the subfolders that have a manifest, other than examples, tests and vendored code."""
    folders = {
        folder
        for folder, name in map(os.path.split, paths)
        if matches_name(name, ecosystem.manifests)
    }
    excluded = (*_NOT_THE_PROJECT, *_TEST_FOLDERS)
    return sorted(folder for folder in folders if not matches(folder, excluded))


def _test_check(ecosystem: Ecosystem, project: ProjectFiles, folder: str) -> DetectedCheck | None:
    command = ecosystem.find_test_command(project) or ecosystem.guess_test_command(project)
    if not command:
        return None
    program = re.sub(r"^cd \S+ && ", "", command).split()[0]
    tool = program if re.fullmatch(r"[\w-]+", program) else ecosystem.name  # it may be a path
    return DetectedCheck("tests", _cd(folder) + command, tool, folder, ecosystem.name)


def _static_checks(
    ecosystem: Ecosystem, project: ProjectFiles, folder: str, inherited: set[tuple[str, str]]
) -> Iterator[DetectedCheck]:
    """Yield a project's static checks. `inherited` has the kind and tool of those above it."""
    for kind, command, program, installed_in in ecosystem.find_static_checks(project):
        if (kind, program) in inherited and ecosystem.covers_subfolders(project.above[-1]):
            continue
        is_installed = _is_installed(program, project, installed_in)
        command = _cd(folder) + command
        yield DetectedCheck(kind, command, program, folder, ecosystem.name, is_installed)


def _cd(folder: str) -> str:
    """Return what to put before a command so that it runs in a folder."""
    return f"cd {shlex.quote(folder)} && " if folder else ""


def _is_installed(program: str, project: ProjectFiles, folder: Path | None = None) -> bool:
    """Return whether a program is on the PATH, or among the project's installed dependencies."""
    if folder and os.path.isfile(folder / program):
        return True
    if "/" in program:
        return project.has([program])
    local = [f"{place}/{program}" for place in _LOCAL_PROGRAMS]
    return bool(shutil.which(program)) or any(
        level.has(local) for level in (project, *project.above)
    )


def _by_name(checks: Sequence[DetectedCheck]) -> dict[str, DetectedCheck]:
    """Name each check by its kind. Its folder and its tool come first if the kind is not unique."""
    kinds = Counter(check.kind for check in checks)
    places = Counter((check.kind, check.folder) for check in checks)
    named: dict[str, DetectedCheck] = {}
    for check in checks:
        folder = check.folder if kinds[check.kind] > 1 else ""
        tool = check.tool if places[check.kind, check.folder] > 1 else ""
        names = (
            "-".join(re.findall(r"\w+", f"{folder} {part} {check.kind}", re.ASCII))
            for part in chain([tool, check.ecosystem], count(2))
        )
        named[next(name for name in names if name not in named)] = check
    return named


def share_of(repository: Path) -> list[str]:
    """Return the ignored paths that a repository's tests are likely to need."""
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    ignored = split_paths(run_git(*listing, cwd=repository, user_config=True).stdout)
    return [entry for path in ignored if (entry := _share_entry(repository, path.rstrip("/")))]


def _share_entry(repository: Path, path: str) -> str | None:
    """Return what to list under `share` for an ignored path.

    Only known kinds of path are shared, because any other may hold a secret.
    """
    known, place = ecosystems(), repository / path
    if glob := next((glob for glob in known.dependencies if matches(path, [glob])), None):
        return glob if "/" in path else path
    is_build_folder = path in known.build_folders and (place / CACHE_MARKER).exists()
    is_generated = matches(path, known.generated) and place.is_file()
    is_needed = known.holds_dependencies(place, path) or is_build_folder or is_generated
    return path if is_needed else None
