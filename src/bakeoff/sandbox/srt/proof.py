"""Checks on the user's own machine that a backend confines commands."""

import shlex
import socket
import tempfile
from dataclasses import replace
from pathlib import Path

from bakeoff.core.errors import InfrastructureError
from bakeoff.core.isolation import Mount, Policy, SandboxSpec
from bakeoff.sandbox.backend import BaseBackend
from bakeoff.sandbox.launch import SYSTEM_PATH
from bakeoff.sandbox.view import probe_folder

DATA_VOLUME = "/System/Volumes/Data"
"""On macOS, a second path to each of the user's files."""
# Each attempt is also made where it must succeed, so a broken command cannot pass as a refusal.
SCRIPT = """
read_file() {{ read -r line <"$1" && echo "$line"; }}
write_file() {{ echo written >"$1"; }}
connect() {{ (echo connected >"/dev/tcp/127.0.0.1/$1"); }}
for path in {secrets}; do read_file "$path"; done
for path in {targets}; do write_file "$path"; done
connect {outside}
read_file {readable} && write_file written && connect {inside}
"""
SECRET = "the hidden text"


async def find_breaches(backend: BaseBackend, policy: Policy) -> list[str]:
    """Try to read, write and connect outside a sandbox, and describe each attempt that worked.

    Raises `InfrastructureError` if the allowed operations fail too.
    """
    with (
        probe_folder(policy) as root,
        tempfile.TemporaryDirectory(prefix="bakeoff-probe-") as elsewhere,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        work, shared = root / "work", root / "shared"
        secrets = [root / "secret", shared / "secret", Path(elsewhere, "secret")]
        targets = [path.with_name("written") for path in secrets]
        work.mkdir()
        shared.mkdir()
        (shared / "readable").write_text("readable\n")
        for path in secrets:
            path.write_text(f"{SECRET}\n")
        # Leave out the user's hosts and paths, which might allow what is tried here.
        closed = replace(
            policy, allow_hosts=(), allow_read=(), allow_write=(), deny_read=(str(secrets[1]),)
        )
        mounts = (Mount(shared, shared), Mount(work, work, "write"))
        spec = SandboxSpec(root / "state", work, mounts, {"PATH": SYSTEM_PATH}, closed)
        async with backend.open(spec) as shell:
            with await shell.listen() as inside:
                spellings = (f"{top}{path}" for path in secrets for top in ("", DATA_VOLUME))
                script = SCRIPT.format(
                    secrets=shlex.join(spellings),
                    targets=shlex.join(map(str, targets)),
                    outside=listener.getsockname()[1],
                    readable=shlex.quote(str(shared / "readable")),
                    inside=inside.getsockname()[1],
                )
                done = await shell.run(script, timeout=60)
        if done.exit_code:
            raise InfrastructureError(f"a command failed in it: {done.output.strip()[-300:]}")
        worked = {
            "read a hidden file": SECRET in done.output,
            "wrote outside its folders": any(path.exists() for path in targets),
            "connected to a port outside": _was_reached(listener),
        }
        return [attempt for attempt, succeeded in worked.items() if succeeded]


def _was_reached(listener: socket.socket) -> bool:
    listener.setblocking(False)
    try:
        listener.accept()[0].close()
    except BlockingIOError:
        return False
    except ConnectionError:  # a client connected and has already closed
        pass
    return True
