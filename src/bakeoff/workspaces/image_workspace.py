"""Workspaces that are a container's whole file system. Their candidates are images."""

import asyncio
import hashlib
import os
import secrets
import shlex
import tarfile
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from bakeoff.core.candidate import Candidate, Digest, Entry
from bakeoff.core.errors import InfrastructureError
from bakeoff.core.files import MB
from bakeoff.core.isolation import Completed, Keep, Mount, Policy, SandboxExtras, SandboxSpec
from bakeoff.core.protocols import OnRefused, Sandbox
from bakeoff.core.task import ArtifactPath, HealthCheck, Role, Task
from bakeoff.core.text import one_line
from bakeoff.sandbox.container.backend import Containers
from bakeoff.sandbox.container.images import Image
from bakeoff.storage import Store, matches
from bakeoff.storage.folders import open_to_all
from bakeoff.storage.store import Hasher
from bakeoff.workspaces.artifacts import PackedArtifact, pack_artifact
from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.images import new_tag, resolve_variables
from bakeoff.workspaces.workspace import NO_EXTRAS, Workspace, on_disk

# An entry point starts its services and then runs its arguments. These arguments signal that it
# has got that far.
_START_ENTRY_POINT = """
exec 3< <(exec {} sh -c 'echo >&4; exec sleep infinity' 4>&1 &>/dev/null)
read -rt 15 -u 3
"""
MAX_COMPARED_PATHS = 1000


class ImageWorkspace(Workspace):
    """A workspace whose state is a container image.

    The file `image` in its folder holds the current image's digest. It is empty while a sandbox is
    changing the image.
    """

    def __init__(
        self,
        store: Store,
        backend: Containers,
        policy: Policy,
        task: Task,
        start: Image,
        folder: Path,
        name: str | None,
        delete: Callable[[], None],
    ) -> None:
        super().__init__(backend, task, folder, delete)
        assert task.environment.container
        self._container, self._engine = task.environment.container, backend.engine
        self._containers = backend
        self._store, self._policy, self._start, self._name = store, policy, start, name
        self._record = folder / "image"
        self.workspace = Path(start.workdir)

    @property
    def image(self) -> str:
        digest = self._record.read_text().strip() if self._record.exists() else ""
        return digest and "sha256:" + digest.removeprefix("sha256:")

    def fill(self, candidate: Candidate) -> None:
        """Create the home and the context, and record the image to start from. This blocks."""
        self.host_home.mkdir()
        if self._task.context:
            self._store.extract(self._store.tree(self._task.context), self.folder / "context")
        self._record.write_text(candidate.image or self._start.digest)

    def spec(self, extras: SandboxExtras = NO_EXTRAS, cwd: Path | None = None) -> SandboxSpec:
        mounts = [Mount(self.host_home, self.home, "write"), *extras.mounts]
        env = {**extras.workspace_env, **extras.env}
        if self.context:
            mounts.append(Mount(self.folder / "context", self.context))
            env["BAKEOFF_CONTEXT"] = str(self.context)
        return self._spec(
            self._container.agent, SandboxExtras(tuple(mounts), env, extras.hosts), cwd
        )

    def sandbox(
        self,
        extras: SandboxExtras = NO_EXTRAS,
        *,
        cwd: Path | None = None,
        network_of: Sandbox | None = None,
        on_refused: OnRefused | None = None,
    ) -> AbstractAsyncContextManager[Sandbox]:
        return self._open(self.spec(extras, cwd), on_refused, keep=True)

    async def run_hidden(
        self,
        script: str,
        files: Digest | None,
        role: Role,
        timeout: float,
        results: Mount | None = None,
        artifacts: Sequence[PackedArtifact] = (),
    ) -> Completed:
        """Run a script with `files` mounted over the script's folder, or else the image's own.

        If `results` is given, the script is a test, and its changes to the image are discarded.
        """
        mounts = [results] if results else []
        if files:
            mounts.insert(0, await self._stage_files(files, Path(script).parent))
        spec = self._spec(role, SandboxExtras(tuple(mounts)))
        async with self._open(spec, None, keep=not results) as sandbox:
            for artifact in artifacts:
                await artifact.put(self._containers, sandbox)
            if not files:  # the tests report it if the script is missing
                await self._containers.run_as_root(sandbox, 'chmod +x "$1" || true', script)
            done = await sandbox.run(script, timeout=timeout)
            # The image's user may be one whose files we could neither read nor delete.
            targets = shlex.join(str(mount.target) for mount in spec.mounts)
            await sandbox.run(f"chmod -R a+rwX {targets}", timeout=60)
        return done

    async def pack(self, paths: Sequence[ArtifactPath]) -> list[PackedArtifact]:
        """Pack the artifacts that exist. The archives are deleted with this workspace."""
        image, packed = self._current_image(), []
        for index, path in enumerate(paths):
            archive = self.folder / f"artifact-{index}.tar"
            if artifact := await pack_artifact(self._engine, image, path, archive):
                packed.append(artifact)
        return packed

    async def freeze(self) -> Candidate:
        image, start = self._current_image(), self._start.digest
        if image == start:
            return Candidate(self._task.base)
        before, after = self.folder / "before.tar", self.folder / "after.tar"
        if self.workspace != Path("/"):
            await self._engine.export(start, f"{self.workspace}/.", before)
            await self._engine.export(image, f"{self.workspace}/.", after)
        candidate = await on_disk(
            lambda: compare_archives(self._store, before, after), "compare the images"
        )
        return replace(candidate, image=image)

    async def discard(self) -> None:
        with suppress(InfrastructureError):  # another user's files may be undeletable
            await super().discard()

    async def _stage_files(self, files: Digest, target: Path) -> Mount:
        mount, tree = replace(self.stage("hidden"), target=target), self._store.tree(files)
        await on_disk(lambda: self._store.extract(tree, mount.source), f"stage {target}")
        return mount

    def _current_image(self) -> str:
        """Return the current image's digest. Raises if the last sandbox could not save it."""
        if not (image := self.image):
            log = self._record.with_suffix(".log")
            detail = log.read_text(errors="replace")[-2000:] if log.exists() else ""
            message = "the container's file system could not be kept"
            raise InfrastructureError(message, "check the engine's free space", detail)
        return image

    def _spec(self, role: Role, extras: SandboxExtras, cwd: Path | None = None) -> SandboxSpec:
        task, policy = self._task, self._policy
        policy = replace(
            policy,
            allow_hosts=(*policy.allow_hosts, *role.hosts, *extras.hosts),
            memory_mb=self._container.memory_mb or policy.memory_mb,
        )
        return SandboxSpec(
            self.folder / f"sandbox-{secrets.token_hex(4)}",
            cwd or self.workspace,
            extras.mounts,
            {**resolve_variables({**task.environment.env, **role.env}, task), **extras.env},
            policy,
            self._current_image(),
            owns_image=True,
            user=role.user or self._start.user,
            cpus=self._container.cpus,
        )

    @asynccontextmanager
    async def _open(
        self, spec: SandboxSpec, on_refused: OnRefused | None, *, keep: bool
    ) -> AsyncIterator[Sandbox]:
        """Open a sandbox, start the image's entry point, and wait for its health check.

        With `keep`, the sandbox's changes become the workspace's new image.
        """

        def prepare() -> SandboxSpec:
            for mount in spec.mounts:
                if mount.source.is_relative_to(self.folder) and mount.source != self.host_home:
                    open_to_all(mount.source, writable=mount.mode == "write")
            self.host_home.chmod(0o777)
            kept = Keep(new_tag(self._store, self._name), self._record) if keep else None
            return replace(spec, keep=kept)

        spec = await on_disk(prepare, "prepare the container")
        async with self._backend.open(spec, on_refused=on_refused) as sandbox:
            if self._start.entrypoint:
                await sandbox.run(
                    _START_ENTRY_POINT.format(shlex.join(self._start.entrypoint)), timeout=60
                )
            if health := self._container.health:
                done = await _wait_until_healthy(sandbox, health)
                # If the agent broke the health check, the tests decide what that costs.
                if done.exit_code and spec.image == self._start.digest:
                    message = f"{self._task.id}: its healthcheck fails: {one_line(done.output)}"
                    raise InfrastructureError(message, "try it in `bakeoff shell`", done.output)
            yield sandbox


async def _wait_until_healthy(sandbox: Sandbox, health: HealthCheck) -> Completed:
    """Repeat a health check until it passes or its time is up, and return the last run."""
    deadline = time.monotonic() + health.patience_seconds
    while True:
        done = await sandbox.run(health.command, timeout=health.timeout_seconds)
        if not done.exit_code or time.monotonic() >= deadline:
            return done
        await asyncio.sleep(1)


def compare_archives(store: Store, before: Path, after: Path) -> Candidate:
    """Compare two tar archives of the work directory, without unpacking them.

    The candidate is only for display, because the image is what is scored. Its base holds just the
    files that changed.
    """
    old, new = (dict(_entries(Hasher(), archive)) for archive in (before, after))
    paths = Candidate.between("", old, new).paths
    compared = set(sorted(paths, key=lambda path: path.count("/"))[:MAX_COMPARED_PATHS])
    old, new = (dict(_entries(store, archive, compared)) for archive in (before, after))
    return Candidate.between(store.put_tree(old), old, new)


def _entries(
    store: Hasher, archive: Path, only: Collection[str] | None = None
) -> Iterator[tuple[str, Entry]]:
    left_out = ("**/.git", *ecosystems().dependencies, *ecosystems().caches)
    with suppress(FileNotFoundError, tarfile.TarError), tarfile.open(archive, "r:") as tar:
        for member in tar:
            path = "/".join(PurePosixPath(member.name.lstrip("/")).parts)
            if not path or (only is not None and path not in only) or matches(path, left_out):
                continue
            if member.issym():
                yield path, store.put_link(os.fsencode(member.linkname))
            elif member.isfile() or member.islnk():
                yield path, store.put_entry(_content(tar, member), member.mode)


def _content(tar: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    """Return a file's content or, for a large file, one line with its size and hash."""
    try:
        file = tar.extractfile(member)
    except KeyError:
        file = None
    if file is None:
        return b"[a hard link]\n"
    if len(data := file.read(MB + 1)) <= MB:
        return data
    digest = hashlib.sha256(data)
    while data := file.read(MB):
        digest.update(data)
    return f"[{file.tell():,} bytes, SHA-256 {digest.hexdigest()}]\n".encode()
