"""Turns the importer's flags into a task's [environment] table."""

import os
import shutil
import subprocess
from pathlib import Path

from bakeoff.core.candidate import digest_of
from bakeoff.core.errors import UsageError
from bakeoff.core.text import one_line
from bakeoff.storage import remove

_IMAGE_PATH = (
    "/opt/miniconda3/envs/testbed/bin:/opt/conda/envs/testbed/bin:"
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)


def image_table(image: str, *, is_python: bool) -> dict[str, object]:
    """Return the table for a suite's image.

    The workspace is mounted over the image's own checkout, which also hides its git history.
    """
    return {
        "image": image,
        "mount": "/testbed",
        "env": {"PATH": _IMAGE_PATH} if is_python else None,
    }


def venv_for(python: str, suite: Path) -> Path:
    """Return the venv that `--python` names or is in. For any other Python, make one in `suite`."""
    given = os.path.expanduser(python)
    program = shutil.which(f"{given}/bin/python" if os.path.isdir(given) else given)
    if not program:
        raise UsageError(f"--python {python}: there is no such program", "check the path")
    prefix = Path(os.path.abspath(program)).parent.parent
    if (prefix / "pyvenv.cfg").exists():
        return prefix
    venv = suite / ".pythons" / digest_of(os.fsencode(os.path.realpath(program)))[:12] / ".venv"
    if not (venv / "bin/activate").exists():  # which is written last
        command = [program, "-I", "-m", "venv", "--system-site-packages", str(venv)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode or not (venv / "pyvenv.cfg").exists():
            remove(venv)
            output = one_line(done.stdout + done.stderr)
            raise UsageError(
                f"--python {python} cannot make a venv: {output}", "name a venv instead"
            )
    return venv
