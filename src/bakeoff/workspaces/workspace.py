"""The base class of workspaces: a private folder on the host, on which sandboxes are opened."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Literal, Self, TypeVar

from bakeoff.core.candidate import Candidate
from bakeoff.core.errors import InfrastructureError
from bakeoff.core.isolation import Mount, SandboxExtras, SandboxSpec
from bakeoff.core.protocols import Backend, OnRefused, Sandbox
from bakeoff.core.task import Task
from bakeoff.core.waiting import run_uninterrupted
from bakeoff.storage import Store, remove

T = TypeVar("T")
INSIDE = Path("/bakeoff")
NO_EXTRAS = SandboxExtras()


async def on_disk(work: Callable[[], T], doing: str) -> T:
    """Run blocking file work in a thread, and let it finish even if the caller is cancelled.

    Otherwise clean-up could race with it. `doing` completes the error message "cannot ...".
    """
    task = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        await run_uninterrupted(task)
    except OSError as error:
        hint = "check the free space, and the modes of the files named"
        raise InfrastructureError(f"cannot {doing}: {error}", hint) from error
    return task.result()


class Workspace(ABC):
    """A private copy of a task's files, for one agent or verifier.

    `workspace`, `home` and `context` are paths inside the sandbox. All others are on the host.
    """

    workspace: Path
    left_out: tuple[str, ...] = ()
    """The new paths that the last `freeze` left out, other than caches and dependencies."""

    def __init__(
        self, backend: Backend, task: Task, folder: Path, delete: Callable[[], None]
    ) -> None:
        self._backend, self._task, self._delete = backend, task, delete
        self._remap = backend.capabilities.remap
        self.folder = folder
        self.home, self.host_home = self._inside("home"), folder / "home"
        self.context = self._inside("context") if task.context else None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.discard()

    def stage(self, name: str, mode: Literal["read", "write"] = "write") -> Mount:
        """Create an empty host folder, and return the mount that shows it in a sandbox."""
        source = self.folder / "staged" / name
        remove(source)
        source.mkdir(parents=True)
        return Mount(source, self._inside(f"staged/{name}"), mode)

    def mount_of(self, folder: Path, name: str) -> Mount:
        """Return a mount that lets a sandbox write to a host folder outside this workspace."""
        return Mount(folder, INSIDE / name if self._remap else folder, "write")

    @abstractmethod
    def spec(self, extras: SandboxExtras = NO_EXTRAS, cwd: Path | None = None) -> SandboxSpec:
        """Return the mounts, variables and policy of a sandbox on this workspace."""

    def sandbox(
        self,
        extras: SandboxExtras = NO_EXTRAS,
        *,
        cwd: Path | None = None,
        network_of: Sandbox | None = None,
        on_refused: OnRefused | None = None,
    ) -> AbstractAsyncContextManager[Sandbox]:
        """Open a sandbox on this workspace. `network_of` is a sandbox whose network it joins."""
        spec = self.spec(extras, cwd)
        return self._backend.open(spec, network_of=network_of, on_refused=on_refused)

    @abstractmethod
    async def freeze(self) -> Candidate:
        """Return the workspace's changes as a candidate. All its sandboxes must have ended."""

    def peek(self, store: Store, *, names_only: bool = False) -> Candidate | None:
        """Return the changes so far while a sandbox runs, or None if that cannot be done.

        The changed files go to `store`, unless `names_only` is set. This blocks.
        """
        return None

    async def discard(self) -> None:
        """Delete the workspace's folder."""
        await on_disk(self._delete, "delete the workspace")

    def _inside(self, name: str) -> Path:
        """Return the path at which sandboxes see one of the workspace's subfolders."""
        return (INSIDE if self._remap else self.folder) / name
