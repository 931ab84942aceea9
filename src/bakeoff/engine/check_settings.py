"""The settings for checking a race's candidates."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from bakeoff.engine.project import Project
from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.ecosystems.project_files import ProjectFiles


@dataclass(frozen=True)
class CheckSettings:
    """The checks and protected files: the repository's in a race, or a task's in a backtest."""

    commands: Mapping[str, str]
    """Each check's command, by name."""
    folder: Path
    """The project's files, which show what test runners it uses."""
    protect: tuple[str, ...] | None = None
    """The user's globs of test files. None means the usual ones."""
    of_task: bool = False
    """Whether the commands come from a task's file, and not from the repository's settings."""

    @classmethod
    def of(cls, project: Project) -> Self:
        return cls(project.settings.checks, project.repository, project.settings.workspace.protect)

    @property
    def protected_globs(self) -> tuple[str, ...]:
        """The globs of the test files, in which a candidate's edits are not trusted."""
        if self.protect is not None:
            return self.protect
        files = ProjectFiles(self.folder)
        more = (glob for ecosystem in ecosystems() for glob in ecosystem.more_test_globs(files))
        return (*ecosystems().test_globs, *more)

    @property
    def test_globs(self) -> tuple[str, ...]:
        """The globs that tell tests from source. The usual ones, if the user protects no file."""
        return self.protected_globs or ecosystems().test_globs
