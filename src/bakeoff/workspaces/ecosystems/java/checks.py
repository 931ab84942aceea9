"""Finds the checks of a Maven or Gradle build."""

import re
from collections.abc import Iterator

from bakeoff.core.checks import StaticKind
from bakeoff.workspaces.ecosystems.base import StaticCheck
from bakeoff.workspaces.ecosystems.project_files import ProjectFiles

GRADLE_SCRIPTS = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
_MAVEN_GOALS: dict[StaticKind, dict[str, str]] = {
    "lint": {"maven-checkstyle-plugin": "checkstyle:check", "maven-pmd-plugin": "pmd:check"},
    "format": {"spotless-maven-plugin": "spotless:check", "fmt-maven-plugin": "fmt:check"},
}
_GRADLE_TASKS: dict[StaticKind, dict[str, str]] = {
    "lint": {"checkstyle": "checkstyleMain", "detekt": "detekt"},
    "format": {"spotless": "spotlessCheck", "ktlint-gradle|gradle.ktlint": "ktlintCheck"},
}
_NOT_IN_THE_BUILD = re.compile(r"(?s)<!--.*?-->|<(reporting|profiles|pluginManagement)>.*?</\1>")


def test_command(project: ProjectFiles) -> str | None:
    """Return a command that continues after a module fails, so that every test has a result."""
    tool = _build_tool(project)
    return tool and f"{tool} test"


def static_checks(project: ProjectFiles) -> Iterator[StaticCheck]:
    """Yield the goals of the plug-ins that the build applies."""
    if not (tool := _build_tool(project)):
        return
    if project.has(["pom.xml"]):
        known, build = _MAVEN_GOALS, _NOT_IN_THE_BUILD.sub("", project.text("pom.xml"))
        # A plug-in that is bound to an early phase runs with the tests, with settings of its own.
        plugins = re.findall(r"(?s)<plugin>.*?</plugin>", build)
        build = "".join(plugin for plugin in plugins if "<phase>validate<" not in plugin)
    else:
        known, build = _GRADLE_TASKS, re.sub(r"(?m)^\s*//.*", "", project.text("build.gradle*"))
    for kind, goals in known.items():
        if used := [goal for plugin, goal in goals.items() if re.search(rf"\b({plugin})\b", build)]:
            yield StaticCheck(kind, " ".join([tool, *used]), tool.split()[0])


def _build_tool(project: ProjectFiles) -> str | None:
    """Return the start of a command, with the project's wrapper if it has one."""
    if project.has(["pom.xml"]):
        return f"{'./mvnw' if project.has(['mvnw']) else 'mvn'} --batch-mode --fail-at-end"
    if project.has(GRADLE_SCRIPTS):
        return f"{'./gradlew' if project.has(['gradlew']) else 'gradle'} --no-daemon --continue"
    return None
