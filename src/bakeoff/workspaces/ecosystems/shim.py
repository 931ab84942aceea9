"""The `ShimReporter` class, for runners whose results are recorded by a script on the PATH."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from bakeoff.core.text import printable
from bakeoff.workspaces.ecosystems.reporter import Reporter, RunnerOutput

_MARKERS = b"\x0e\x0f\x16"
"""Control characters by which `go test -json` has a test binary mark its own lines."""


class ShimReporter(Reporter):
    """Puts the first of its `hooks` on the PATH, in front of the program called `name`.

    Unlike an exported variable, the script affects only the subcommand that runs tests, and works
    when the command sets the program's variables itself.
    """

    def shell_setup(self, folder: Path) -> str:
        programs = shlex.quote(str(folder / "bin"))
        script = shlex.quote(str(folder / self.hooks[0].name))
        shim = f"{programs}/{self.name}"
        return (
            f"command -v {self.name} >/dev/null && mkdir -p {programs} && cp {script} {shim} "
            f'&& chmod +x {shim} && export PATH={programs}:"$PATH"'
        )


class RecordedRun(NamedTuple):
    """One run of a test binary, from the files `run.ID`, `run.ID.output` and `run.ID.status`."""

    header: str
    """What the hook wrote about the binary before starting it."""
    text: str
    status: int | None
    """None if the command was stopped first."""


def recorded_runs(output: RunnerOutput) -> list[RecordedRun]:
    """Return the runs that a hook recorded, sorted by header."""

    def text(name: str) -> str:
        data = output.records.get(name, b"").translate(None, _MARKERS)
        return printable(data.decode(errors="replace"))

    runs = []
    for name in (name for name in output.records if re.fullmatch(r"run\.\w+", name)):
        status = text(f"{name}.status").strip()
        runs.append(
            RecordedRun(text(name), text(f"{name}.output"), int(status) if status else None)
        )
    return sorted(runs, key=lambda run: run.header)
