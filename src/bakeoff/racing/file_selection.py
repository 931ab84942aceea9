"""Builds commands that run only some of a project's test files."""

import re
import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from bakeoff.core.candidate import Tree
from bakeoff.storage import matches
from bakeoff.storage.folders import parents
from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.ecosystems.base import Ecosystem, Runner


@dataclass(frozen=True)
class FileSelector:
    """Limits a check, or one of the repository's test runners, to some test files."""

    runners: Sequence[tuple[Ecosystem, Runner]]
    """The runners that the repository seems to use."""
    base: Tree

    def from_check(self, check: str, paths: Collection[str]) -> str | None:
        """Return the user's own command, limited to these test files, if it can be limited."""
        for ecosystem in ecosystems():
            if re.search(r"\bcd ", check) or not all(map(ecosystem.is_test_file, paths)):
                continue
            for runner in ecosystem.runners:
                if paths and runner.file_arguments and runner.is_last_in(check.strip()):
                    return _with_files(_without_tests(check.strip(), runner), runner, paths)
        return None

    def from_runners(self, paths: Collection[str]) -> list[str]:
        """Return commands that start a runner directly on these files, the likeliest first.

        They lack whatever the project's own script sets up, so any of them may fail.
        """
        usable: dict[Ecosystem, list[Runner]] = {}
        for ecosystem, runner in self.runners:
            if runner.file_arguments:
                usable.setdefault(ecosystem, []).append(runner)
        packages = self._by_package(paths, usable)
        commands = []
        for choice in range(max((len(usable[ecosystem]) for ecosystem, _ in packages), default=0)):
            steps = []
            for (ecosystem, folder), names in packages.items():
                runner = usable[ecosystem][min(choice, len(usable[ecosystem]) - 1)]
                command = _with_files(runner.command, runner, names)
                steps.append(f"cd {shlex.quote(folder)} && {command}")
            commands.append(run_all(steps))
        return commands

    def _by_package(
        self, paths: Iterable[str], used: Iterable[Ecosystem]
    ) -> dict[tuple[Ecosystem, str], list[str]]:
        """Group test files by ecosystem and package folder. Their paths start at that folder."""
        packages: dict[tuple[Ecosystem, str], list[str]] = {}
        for path in paths:
            for ecosystem in (known for known in used if known.is_test_file(path)):
                manifest = ecosystem.package_manifest
                folders = [
                    parent
                    for parent in parents(path)
                    if manifest and f"{parent}/{manifest}" in self.base
                ]
                folder = folders[-1] if folders else ""
                name = path.removeprefix(f"{folder}/")
                packages.setdefault((ecosystem, f"./{folder}"), []).append(name)
        return packages


def run_all(commands: Sequence[str]) -> str:
    """Return shell text that runs every command, and fails if any of them does."""
    if len(commands) == 1:
        return commands[0]
    return "".join(f"(\n{command}\n) || failed=1; " for command in commands) + "exit ${failed:-0}"


def _with_files(command: str, runner: Runner, paths: Iterable[str]) -> str:
    """Return a command with the runner's arguments for these test files appended."""
    names = shlex.join(f"./{path}" for path in sorted(paths))
    return f"{command} {runner.file_arguments.replace('{tests}', names)}"


def _without_tests(command: str, runner: Runner) -> str:
    """Remove the test folders and files that a command passes to its runner."""
    head, name, arguments = command.rpartition(runner.name)
    if re.search("['\"\\\\]", arguments):
        return command
    words = arguments.split()
    kept = [
        word
        for previous, word in zip(["", *words], words, strict=False)
        if word.startswith("-")
        or re.fullmatch(r"--[\w-]+", previous)  # it may be that option's value
        or not matches(word.removeprefix("./").rstrip("/"), ecosystems().test_globs)
    ]
    return " ".join([head + name, *kept])
