"""Runs a test command with the ecosystems' reporters, and collects each test's result."""

import asyncio
import os
import shlex
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from bakeoff.core.candidate import Tree
from bakeoff.core.files import MAX_REPORT_BYTES, read_untrusted
from bakeoff.core.isolation import Completed
from bakeoff.core.protocols import Sandbox
from bakeoff.core.testrun import TestId, TestResult, TestRun
from bakeoff.core.text import printable
from bakeoff.storage.globs import matches_name
from bakeoff.workspaces import Workspace
from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.ecosystems.reporter import Reporter, RunnerOutput

_FILE_COMMAND_SECONDS = 60


class TestCapture:
    """The reporters' files for one run of a test command. Add `mount` to the command's sandbox."""

    __test__ = False

    def __init__(
        self, workspace: Workspace, tree: Tree, only: Collection[TestId] = (), record: bool = True
    ) -> None:
        """Stage the hooks of the reporters that suit `tree`, the files under test. This blocks.

        With `only`, the hooks leave out other tests where their runner allows it. Without
        `record`, they just do that and cache compiled code, and no results are collected.
        """
        self._workspace, self._tree, self._record = workspace, tree, record
        names = {os.path.basename(path) for path in tree}
        self._reporters = [
            reporter
            for ecosystem in ecosystems()
            for reporter in ecosystem.reporters
            if record or only or reporter.caches_code
            if any(matches_name(name, reporter.used_with) for name in names)
        ]
        self.mount = workspace.stage("tests")
        self._lines: list[str] = []
        self._bytes_left = MAX_REPORT_BYTES
        for reporter in self._reporters:
            (folder := self.mount.source / reporter.name).mkdir()
            folder.chmod(0o777)  # an image may run as any user
            for hook in reporter.hooks:
                shutil.copy(hook, folder)
            if only and (selection := reporter.selection(only)):
                (folder / "only").write_text(selection, encoding="utf-8")
            if not record:
                (folder / "no-records").touch()

    async def run(
        self, sandbox: Sandbox, command: str, timeout: float, *, keep_going: bool = False
    ) -> tuple[Completed, TestRun]:
        """Run the command. The test run is empty if no known runner reported anything.

        `keep_going` asks runners to run the other tests when a file cannot be loaded.
        """
        writers = [reporter for reporter in self._reporters if reporter.reports and self._record]
        for reporter in writers:
            await delete_files(sandbox, reporter.reports)
        (self.mount.source / "command").write_bytes(os.fsencode(command))
        setups = [
            reporter.shell_setup(self.mount.target / reporter.name) for reporter in self._reporters
        ]
        setups += ["export BAKEOFF_KEEP_GOING=1"] if keep_going else []
        # On the command's own line, so that the line numbers in its errors stay right.
        command = "".join(f"{setup}; " for setup in setups if setup) + command
        done = await sandbox.run(command, timeout=timeout, on_line=self._keep_line)
        if not self._record:
            return done, TestRun()
        for reporter in writers:
            await copy_files(
                sandbox, reporter.reports, self.mount.target / _copies_folder(reporter)
            )
        return done, await asyncio.to_thread(lambda: TestRun.of(self._records()))

    @property
    def output(self) -> str:
        """All that the command printed, up to the size limit of a report, without colour codes."""
        return printable("\n".join(self._lines) + "\n")

    async def _keep_line(self, line: str) -> None:
        self._bytes_left -= len(line) + 1
        if self._bytes_left > 0:
            self._lines.append(line)

    def _records(self) -> Iterator[TestResult]:
        """Yield the test results that each reporter reads from the output and from its files."""
        text = self.output
        for reporter in self._reporters:
            hooks = {hook.name for hook in reporter.hooks}
            written = read_files(self.mount.source, reporter.name)
            output = RunnerOutput(
                text,
                {name: data for name, data in written.items() if name not in hooks},
                read_files(self.mount.source, _copies_folder(reporter)),
                self._workspace.workspace,
                self._tree,
            )
            # Code under test can damage the records. The tests after that point have no result.
            with suppress(ValueError):
                yield from reporter.read(output)


def _copies_folder(reporter: Reporter) -> str:
    return f"{reporter.name}.reports"


async def delete_files(sandbox: Sandbox, globs: Sequence[str]) -> None:
    """Delete the workspace's files that match any of the globs."""
    await _for_each_file(sandbox, globs, 'rm -f -- "$file"')


async def copy_files(sandbox: Sandbox, globs: Sequence[str], folder: Path) -> None:
    """Copy the workspace's files that match any of the globs to `folder`, with their paths.

    This runs in the sandbox, because the host cannot see into every kind of workspace.
    """
    copy = f'{shlex.quote(str(folder))}/"$file"'
    action = f'mkdir -p "$(dirname {copy})" && head -c {MAX_REPORT_BYTES + 1} "$file" >{copy}'
    await _for_each_file(sandbox, globs, action)


async def _for_each_file(sandbox: Sandbox, globs: Sequence[str], action: str) -> None:
    """Run the shell command `action` in the sandbox, with `$file` set to each matching file."""
    # With an empty IFS, an unquoted variable is expanded as a glob but not split at spaces.
    script = (
        f"shopt -s globstar nullglob; IFS=; for glob in {shlex.join(globs)}; do "
        f'for file in ./$glob; do [ -f "$file" ] && {action}; done; done'
    )
    await sandbox.run(script, timeout=_FILE_COMMAND_SECONDS)


def read_files(folder: Path, name: str) -> dict[str, bytes]:
    """Return the regular files under `folder/name`, which a sandbox wrote, by relative path.

    No link is followed, and reading stops just past the size limit of a report.
    """
    files: dict[str, bytes] = {}
    bytes_left, top = MAX_REPORT_BYTES + 1, folder / name
    walk = () if top.is_symlink() else os.walk(top)
    for path in sorted(Path(parent, file) for parent, _, names in walk for file in names):
        if data := read_untrusted(folder, str(path.relative_to(folder)), bytes_left):
            files[str(path.relative_to(top))] = data
            bytes_left -= len(data)
    return files
