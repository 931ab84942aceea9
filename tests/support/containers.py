"""A real Podman, and a small Debian image for it that needs no registry."""

import fcntl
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
    """Point this process, and the commands that it starts, at Podman. Gives the image's name."""
    podman, archive = need("podman"), need_tool("podman/image.tar")
    (folder / "containers.conf").write_text(SETTINGS)
    monkeypatch.setenv("CONTAINERS_CONF", str(folder / "containers.conf"))
    monkeypatch.setenv("BAKEOFF_CONTAINER_ENGINE", podman)
    with archive.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if subprocess.call([podman, "image", "exists", IMAGE]):
            subprocess.run([podman, "import", "--quiet", archive, IMAGE], check=True)
    return IMAGE
