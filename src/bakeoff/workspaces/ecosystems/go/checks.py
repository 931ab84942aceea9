"""Finds a Go project's linters and formatter."""

from collections.abc import Iterator

from bakeoff.workspaces.ecosystems.base import StaticCheck
from bakeoff.workspaces.ecosystems.project_commands import ProjectCommands
from bakeoff.workspaces.ecosystems.project_files import ProjectFiles


def static_checks(project: ProjectFiles) -> Iterator[StaticCheck]:
    if not project.has(["go.mod"]):
        return
    commands = ProjectCommands.of(project)
    if project.has([".golangci.*"]) or commands.mention("golangci-lint(?:-action)?"):
        yield StaticCheck("lint", "golangci-lint run --fix=false", "golangci-lint")
    if commands.mention("staticcheck(?:-action)?"):
        yield StaticCheck("lint", "staticcheck ./...", "staticcheck")
    if commands.mention("go[ -]vet"):
        yield StaticCheck("lint", "go vet ./...", "go")
    if commands.mention("gofmt|go[ -]fmt"):  # gofmt exits with 0 even if it lists files
        yield StaticCheck("format", "! gofmt -l . | grep -Ev '(^|/)(vendor|testdata)/'", "gofmt")
