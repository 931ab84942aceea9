"""A real Podman, and a small Debian image for it that needs no registry."""

import fcntl
import os
import subprocess

from support.programs import need, need_tool

IMAGE = "localhost/bakeoff-test"
SETTINGS = """
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
"""


def use_podman(monkeypatch, folder):
    """Point this process, and the commands that it starts, at Podman. Gives the image's name.

    `BAKEOFF_TEST_ENGINE=docker` tries the same tests on Docker.
    """
    engine = need(os.environ.get("BAKEOFF_TEST_ENGINE", "podman"))
    archive = need_tool("podman/image.tar")
    (folder / "containers.conf").write_text(SETTINGS)
    monkeypatch.setenv("CONTAINERS_CONF", str(folder / "containers.conf"))
    monkeypatch.setenv("BAKEOFF_CONTAINER_ENGINE", engine)
    with archive.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if subprocess.run([engine, "image", "inspect", IMAGE], capture_output=True).returncode:
            subprocess.run([engine, "import", archive, IMAGE], check=True, capture_output=True)
    return IMAGE
