"""Checking trajectories with Harbor's own validator."""

import subprocess

from support.offline import enclosed
from support.programs import need_tool

# Its command takes one file, and a second or more to start.
_PROGRAM = """
import sys
from harbor.utils.trajectory_validator import TrajectoryValidator
for path in sys.argv[1:]:
    validator = TrajectoryValidator()
    if not validator.validate(path):
        print(path, *validator.get_errors())
"""


def harbor_objections(*paths):
    """A line for each trajectory.json that Harbor refuses. It runs offline, with a fresh home."""
    assert paths
    command = [need_tool("harbor/bin/python"), "-c", _PROGRAM, *paths]
    ran = subprocess.run(enclosed(command), capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout.splitlines()
