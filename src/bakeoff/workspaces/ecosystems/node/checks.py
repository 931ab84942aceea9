"""Finds a JavaScript project's checks among the scripts in its package.json."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from bakeoff.core.checks import StaticKind
from bakeoff.workspaces.ecosystems.base import StaticCheck
from bakeoff.workspaces.ecosystems.node.package_json import MANAGER_BY_LOCK_FILE, parse_object
from bakeoff.workspaces.ecosystems.project_commands import (
    REWRITE_FLAG,
    WATCH_FLAG,
    is_fit_for_a_check,
)
from bakeoff.workspaces.ecosystems.project_files import ProjectFiles

_EXEC = {"npm": "npx", "pnpm": "pnpm exec", "yarn": "yarn run", "bun": "bun run"}
_TEST_SCRIPTS = ("test", "test:ci", "test:run", "test:unit")
_STATIC_SCRIPTS: dict[StaticKind, tuple[str, ...]] = {
    "lint": ("lint", "lint:check", "check:lint", "test:lint", "eslint"),
    "types": (
        *("typecheck", "type-check", "check-types", "check:types", "types:check", "test:types"),
        "lint:types",
    ),
    "format": (
        *("format:check", "format-check", "check:format", "check-format", "fmt:check"),
        *("prettier:check", "test:format", "format", "fmt", "prettier"),
    ),
}
_STATIC_TOOL = re.compile(r"(?:eslint|prettier|biome|oxlint|stylelint|xo|standard|(?:vue-)?tsc)\b")
_CHECK_MODE = re.compile(r" (?:--check|-c|--list-different|-l|check|ci)(?!\S)|^biome ")
_IN_PACKAGES = re.compile(
    r"\b(?:turbo|lerna|nx|workspaces?|cd)\b| (?:-[rwF]|--filter|--recursive)\b"
)
_SCRIPT_CALL = re.compile(r"(?:(?:p?npm|yarn|bun) run|p?npm|yarn|node --run) (\S+)(.*)")
_HAS_TEST_SCRIPT = re.compile(r'"test"\s*:\s*"(?!echo )')
_WATCHES_BY_DEFAULT = {
    r"(?:react-scripts|craco|react-app-rewired) test": "--watchAll=false",
    r"ng test": "--watch=false",
}


class Package:
    """A package.json, with the package manager that runs its scripts."""

    def __init__(self, project: ProjectFiles) -> None:
        self._project, manifest = project, parse_object(project.text("package.json"))
        scripts = manifest.get("scripts")
        pairs = scripts.items() if isinstance(scripts, dict) else ()
        self._scripts = {name: text for name, text in pairs if isinstance(text, str)}
        self.has_workspaces = "workspaces" in manifest or project.has(["pnpm-workspace.yaml"])
        self._manager = next(filter(None, map(_manager_of, (project, *project.above))), "npm")

    def test_command(self) -> str | None:
        """Return the command that runs the test script once, without changing any file."""
        names = [name for name in _TEST_SCRIPTS if self._steps(name)]
        for name in names:
            text = " && ".join(self._steps(name))
            if self._is_fit(self._steps(name)):
                return self._run(name) + self._no_watch_flag(text)
        if names:
            tests = [step for step in self._steps(names[0]) if not _STATIC_TOOL.match(step)]
            return self._directly(tests)
        if self.has_workspaces and _HAS_TEST_SCRIPT.search(self._project.text("*/*/package.json")):
            commands = {"pnpm": "pnpm -r test", "npm": "npm test --workspaces --if-present"}
            return commands.get(self._manager) if self._is_fit([commands["pnpm"]]) else None
        if self._manager == "bun" and "bun:test" in self._project.text("*/*.test.*"):
            return "bun test"
        return None

    def static_checks(self) -> Iterator[StaticCheck]:
        """Yield the lint, type and format scripts, except those that the test script runs."""
        covered = self._steps("test") if self.test_command() == self._run("test") else []
        for kind, names in _STATIC_SCRIPTS.items():
            for name in filter(self._steps, names):
                steps = self._steps(name)
                if set(steps) <= set(covered):
                    break
                only_reads = kind != "format" or all(map(_CHECK_MODE.search, steps))
                command: str | None = None
                if only_reads and self._is_fit(steps):
                    command = self._run(name)
                elif all(map(_STATIC_TOOL.match, steps)):
                    command = self._directly(steps)
                if command:
                    covered += steps
                    yield StaticCheck(kind, command, self._program_of(steps[0]))
                    break

    def _is_fit(self, steps: list[str]) -> bool:
        """Return whether steps suit a check, with the scripts that they start in other packages."""
        names = {word for step in steps if _IN_PACKAGES.search(step) for word in step.split()}
        manifests = self._project.text("*/package.json") + self._project.text("*/*/package.json")
        pairs = re.findall(r'"([\w:-]+)"\s*:\s*"(.*?)(?<!\\)"', manifests)
        started = (script for name, script in pairs if name in names)
        return all(map(is_fit_for_a_check, [*steps, *started]))

    def _steps(self, name: str, callers: tuple[str, ...] = ()) -> list[str]:
        """Return the commands that a script runs, with calls of other scripts expanded."""
        if name in callers or name not in self._scripts:
            return []
        steps: list[str] = []
        for script in (f"pre{name}", name, f"post{name}"):
            for step in re.split(r"\s*(?:&&|;)\s*", self._scripts.get(script, "").strip()):
                called, arguments = self._called_by(step)
                inner = [
                    line for callee in called for line in self._steps(callee, (*callers, name))
                ]
                steps += [*inner[:-1], inner[-1] + arguments] if inner else [step]
        return [step for step in steps if step and not re.match(r"echo\b|exit\b", step)]

    def _called_by(self, step: str) -> tuple[list[str], str]:
        """Return the scripts that a command starts, and the arguments that it passes on."""
        if call := _SCRIPT_CALL.fullmatch(step):
            if pattern := re.fullmatch(r"['\"]?/\^?([\w:-]+)[.*]*/['\"]?", call[1]):  # pnpm's form
                return [name for name in self._scripts if name.startswith(pattern[1])], ""
            return [call[1]], re.sub(r"^ --(?= )", "", call[2])
        if re.match(r"(?:run-[sp]|npm-run-all2?|concurrently) ", step):
            globs = [re.sub(r"^p?npm:", "", word.strip("'\"")) for word in step.split()[1:]]
            return [name for name in self._scripts if any(fnmatchcase(name, g) for g in globs)], ""
        return [], ""

    def _run(self, script: str) -> str:
        is_built_in = script == "test" and self._manager != "bun"  # `bun test` ignores the script
        return f"{self._manager} {script if is_built_in else f'run {script}'}"

    def _no_watch_flag(self, script: str) -> str:
        """Return the flag that makes a runner exit, if it watches files by default."""
        for runner, flag in _WATCHES_BY_DEFAULT.items():
            if re.search(rf"\b{runner}\b(?!.*(?:--watch|--no-watch|&&))", script):
                return f" -- {flag}" if self._manager == "npm" else f" {flag}"
        return ""

    def _directly(self, steps: list[str]) -> str | None:
        """Return a command that runs a script's steps in check mode, if they have one."""
        commands = []
        for step in steps:
            command = WATCH_FLAG.sub("", REWRITE_FLAG.sub("", step))
            command = re.sub(r"^vitest(?: watch| dev| run)?(?!\S)", "vitest run", command)
            if re.match(r"(?:prettier|tsc|mocha|jest|vitest) ", command):
                command = re.sub(r" -[wu](?!\S)", "", command)
            if command.startswith("prettier") and not _CHECK_MODE.search(command):
                command = command.replace("prettier", "prettier --check", 1)
            if not self._is_fit([command]) or not re.match(r"[\w-]+(?!\S)", command):
                return None
            is_global = re.match(r"(?:node|npx|p?npm|yarn|bunx?) ", command)
            commands.append(command if is_global else f"{_EXEC[self._manager]} {command}")
        return " && ".join(commands) or None

    def _program_of(self, step: str) -> str:
        """Return the tool that a step needs, or the package manager where that is not known."""
        has_no_bin = any(level.has([".pnp.cjs"]) for level in (self._project, *self._project.above))
        tool = _STATIC_TOOL.match(step)
        return tool[0] if tool and not has_no_bin else self._manager


def _manager_of(project: ProjectFiles) -> str | None:
    """Return the package manager that a folder's package.json or lock file names."""
    manifest = parse_object(project.text("package.json"))
    declared = str(manifest.get("packageManager")).partition("@")[0]
    locked = (manager for file, manager in MANAGER_BY_LOCK_FILE.items() if project.has([file]))
    return declared if declared in MANAGER_BY_LOCK_FILE.values() else next(locked, None)
