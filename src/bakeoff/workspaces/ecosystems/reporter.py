"""The `Reporter` class, which gets per-test results from a test runner."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from bakeoff.core.candidate import Tree
from bakeoff.core.testrun import TestId, TestResult

MESSAGE_LENGTH = 1900
"""The number of characters that a reporter keeps of a test's message."""


@dataclass(frozen=True)
class RunnerOutput:
    """What a finished test command left for the reporters. All of it is untrusted."""

    text: str
    """All that the command printed, without terminal colour codes."""
    records: Mapping[str, bytes]
    """The files that the reporter's hooks wrote to its folder, by name."""
    reports: Mapping[str, bytes]
    """The files in the workspace that match the reporter's `reports`, by relative path."""
    workspace: Path
    """The workspace's path inside the sandbox, which absolute paths in the output start with."""
    tree: Tree
    """The files that were tested."""

    def relative(self, path: str) -> str:
        """Return a path that the runner printed as a path relative to the workspace."""
        return path.removeprefix(f"{self.workspace}/").removeprefix("./")


class Reporter:
    """Gets per-test results from one test runner, whatever command starts that runner.

    The user's command is never rewritten, because it may start the runner through a script. A
    reporter sets variables that make the runner record its results, or reads what the runner prints
    or writes anyway. It must never change whether the command passes.
    """

    name: str = ""
    """The runner's name, which is also that of the reporter's folder."""
    used_with: tuple[str, ...] = ()
    """Globs of file names. The reporter is used if the tested tree has such a file anywhere."""
    hooks: tuple[Path, ...] = ()
    """Files to copy into the reporter's folder, such as a plug-in for the runner."""
    reports: tuple[str, ...] = ()
    """Globs of the reports that the runner writes into the workspace. They are deleted before the
    command runs, because a candidate could have written them."""
    caches_code: bool = False
    """Whether its hooks keep compiled code in `$BAKEOFF_COMPILE_CACHE`, when that is set."""

    def shell_setup(self, folder: Path) -> str:
        """Return one line of shell text to run before the command, such as an `export`.

        `folder` is the reporter's writable folder inside the sandbox. It holds the `hooks`.
        The file `../command` has the command's text.
        """
        return ""

    def selection(self, tests: Collection[TestId]) -> str:
        """Return the text of the file `only`, from which the hooks learn which tests to run.

        They may run more. With no text there is no such file, and all tests run. The ids come from
        `read` or from a JUnit report, and one without a name stands for a whole file.
        """
        return ""

    def read(self, output: RunnerOutput) -> Iterable[TestResult]:
        """Return the runner's records, or nothing if this runner did not run.

        Raise `ValueError` if the output is damaged.
        """
        raise NotImplementedError
