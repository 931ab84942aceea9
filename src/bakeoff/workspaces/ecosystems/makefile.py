"""Finds the checks among a Makefile's targets."""

import re
from collections.abc import Iterator

from bakeoff.core.checks import StaticKind
from bakeoff.workspaces.ecosystems.base import StaticCheck
from bakeoff.workspaces.ecosystems.project_commands import is_fit_for_a_check, without_comments
from bakeoff.workspaces.ecosystems.project_files import ProjectFiles

_RULE = re.compile(r"(?m)^([^\s:=][^:=\n]*)::?(?![:=])([^\n]*)\n?((?:\t.*\n?|\n)*)")
_PROGRAM = re.compile(r"(?m)^\t@?(?!cd |echo |set )(\w[\w-]*)\s")
_STATIC_TARGETS: dict[StaticKind, tuple[str, ...]] = {
    "lint": ("lint",),
    "types": ("typecheck", "type-check", "check-types"),
    "format": ("format-check", "check-format", "fmt-check", "check-fmt", "fmtcheck"),
}


class Makefile:
    """A project's Makefile, read without running it."""

    def __init__(self, project: ProjectFiles) -> None:
        text = without_comments(project.text("GNUmakefile") or project.text("[Mm]akefile"))
        self._rules: dict[str, tuple[str, str]] = {}
        for targets, needs, recipe in _RULE.findall(text):
            for target in targets.split():
                old_needs, old_recipe = self._rules.get(target, ("", ""))
                self._rules[target] = (f"{old_needs} {needs}", old_recipe + recipe)

    def test_command(self) -> str | None:
        target = next(filter(self._is_usable, ("test", "check", "tests")), None)
        return target and f"make {target}"

    def runs_tests_in(self, folder: str) -> bool:
        """Return whether the test command names a folder, and so is likely to run its tests."""
        target = (self.test_command() or "").removeprefix("make ")
        return bool(re.search(rf"(?<![\w-]){re.escape(folder)}(?![\w-])", self._recipe(target)))

    def static_checks(self) -> Iterator[StaticCheck]:
        for kind, targets in _STATIC_TARGETS.items():
            if target := next(filter(self._is_usable, targets), None):
                program = _PROGRAM.search(self._recipe(target))
                yield StaticCheck(kind, f"make {target}", program[1] if program else "make")

    def _is_usable(self, target: str) -> bool:
        return target in self._rules and is_fit_for_a_check(self._recipe(target))

    def _recipe(self, target: str) -> str:
        """Return the commands of a target, and of the targets that it needs or makes."""
        targets, recipes = [target], []
        for name in targets:
            needs, recipe = self._rules.get(name, ("", ""))
            made = re.findall(r"(?:\bmake|\$[({]MAKE[)}]) ([\w -]+)", recipe)
            targets += [word for word in " ".join([needs, *made]).split() if word not in targets]
            recipes.append(recipe)
        return "\n".join(recipes)
