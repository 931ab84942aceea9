"""Choosing a backend, by trying it for real before anything is spent."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from bakeoff.core.errors import InfrastructureError, UsageError, did_you_mean
from bakeoff.core.files import user_folder
from bakeoff.core.isolation import Mount, Policy, SandboxSpec
from bakeoff.sandbox.backend import BaseBackend
from bakeoff.sandbox.bubblewrap import Bubblewrap
from bakeoff.sandbox.host import Unconfined

BACKENDS = ("auto", "bubblewrap", "landlock", "container", "none")


async def choose_backend(
    policy: Policy, notify: Callable[[str], None], *, images: bool = False
) -> BaseBackend:
    if policy.backend not in BACKENDS:
        hint = did_you_mean(policy.backend, BACKENDS)
        raise UsageError(f'unknown sandbox "{policy.backend}"', hint)
    if policy.backend == "none":
        notify("no sandbox: agents can read and change all that you can, your keys included")
        return Unconfined()
    program = shutil.which("bwrap") or "bwrap"
    try:
        return await _probed(Bubblewrap(program, overlay=True), policy)
    except InfrastructureError:
        return await _probed(Bubblewrap(program, overlay=False), policy)


async def _probed(backend: BaseBackend, policy: Policy) -> BaseBackend:
    """Run a command as a trial would, on the file system that trials will use."""
    scratch = Path(policy.scratch or user_folder("XDG_CACHE_HOME", ".cache"))
    scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="probe-", dir=scratch) as name:
        work, layer = Path(name, "work"), Path(name, "layer")
        work.mkdir()
        mount = Mount(work, work, "overlay" if backend.abilities.overlay else "write", layer)
        env = {"PATH": os.environ.get("PATH", os.defpath)}
        async with backend.open(SandboxSpec(Path(name, "state"), work, (mount,), env)) as shell:
            done = await shell.run(": > written", timeout=60)
    if done.exit_code:
        raise InfrastructureError(f"a command failed in it: {done.output.strip()}")
    return backend
