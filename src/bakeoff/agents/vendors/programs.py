"""Find a vendor's CLI on this machine, and the mounts that make it run in a sandbox."""

import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from bakeoff.agents.vendors.adapter import adapter_for
from bakeoff.core.agent import VENDORS, AgentSpec
from bakeoff.core.errors import InfrastructureError, UsageError
from bakeoff.core.isolation import Mount
from bakeoff.core.protocols import Sandbox
from bakeoff.core.text import one_line

_IN_IMAGE = Path("/opt/bakeoff-agent")


@dataclass(frozen=True)
class Program:
    """An installed CLI, with the Node.js executable that runs it if it is a script."""

    path: Path
    """The path at which the CLI was found, which may be a symbolic link."""
    node: Path | None

    def in_sandbox(self, *, in_image: bool) -> tuple[list[str], tuple[Mount, ...]]:
        """Return the command that starts the CLI in a sandbox, and the mounts that it needs.

        In a container image the mounts get their own folder, so that they hide none of its files.
        """
        real = self.path.resolve()
        packages = [folder for folder in real.parents if folder.name == "node_modules"]
        # Mount a standalone program without its folder, which may also hold login files.
        shared = packages[-1] if packages else real
        mounts = [Mount(shared, _IN_IMAGE / shared.name if in_image else shared)]
        command = [str(mounts[0].target / real.relative_to(shared))]
        if self.node:
            mounts[:0] = _node_mounts(self.node, in_image=in_image)
            command.insert(0, str(mounts[0].target))
        return command, tuple(mounts)


def _node_mounts(node: Path, *, in_image: bool) -> list[Mount]:
    """Return the mount of Node.js and, for a conda package, that of the libraries beside it."""
    prefix = node.parent.parent
    if not (prefix / "conda-meta").is_dir():
        return [Mount(node, _IN_IMAGE / node.name if in_image else node)]
    inside = _IN_IMAGE / "conda" if in_image else prefix
    return [Mount(path, inside / path.relative_to(prefix)) for path in (node, prefix / "lib")]


def installed_vendors() -> list[str]:
    """Return the names of the vendors' CLIs that are on the PATH, without starting any."""
    return [kind for kind in VENDORS if shutil.which(kind)]


def find_program(spec: AgentSpec) -> Program:
    """Locate an agent's CLI, and Node.js if it needs it. Raise `UsageError` if one is missing."""
    adapter = adapter_for(spec.kind)
    if not (path := shutil.which(spec.binary or spec.kind)):
        if spec.binary:
            raise UsageError(
                f"{spec.binary} is not a program", f"correct binary under [agents.{spec.name}]"
            )
        raise UsageError(f"{adapter.title} is not installed", f"npm install -g {adapter.package}")
    return program_at(Path(path).absolute(), adapter.title)


def program_at(path: Path, title: str) -> Program:
    """Return the program in a file. Raise `UsageError` if it needs Node.js, and there is none."""
    if not _is_node_script(path):
        return Program(path, None)
    if not (node := shutil.which("node")):
        raise UsageError(f"{title} needs Node.js", "install it, and put node on the PATH")
    return Program(path, Path(node).resolve())


async def read_version(sandbox: Sandbox, command: list[str]) -> str | None:
    """Run a CLI with `--version` in a sandbox, and return the version number if it prints one.

    Raise `InfrastructureError` if the CLI cannot start there.
    """
    completed = await sandbox.run(shlex.join([*command, "--version"]), timeout=120, split=True)
    if completed.exit_code:
        detail = one_line(completed.errors or completed.output)
        raise InfrastructureError(
            f"{command[-1]} cannot start in the sandbox: {detail}",
            "set binary to the program itself, not a wrapper; an image needs a build for its libc",
        )
    version = re.search(r"\d+\.\d+[\w.+-]*", completed.output)
    return version[0] if version else None


def _is_node_script(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return bool(re.match(rb"#!.*\bnode\b", file.read(200)))
    except OSError:
        return False
