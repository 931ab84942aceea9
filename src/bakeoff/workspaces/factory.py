"""Checks that a task can run on this machine, and creates its workspaces of either kind."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from bakeoff.core.candidate import Candidate
from bakeoff.core.errors import InfrastructureError, UsageError
from bakeoff.core.files import MB
from bakeoff.core.isolation import Mount, Policy, SandboxExtras, SandboxSpec
from bakeoff.core.protocols import Backend, OnRefused, Sandbox
from bakeoff.core.task import Environment, Task
from bakeoff.sandbox.container.backend import Containers
from bakeoff.sandbox.processes import locked
from bakeoff.sandbox.view import is_within
from bakeoff.storage import Store
from bakeoff.workspaces import scratch as disk
from bakeoff.workspaces.diagnosis import explain_failure
from bakeoff.workspaces.directory import check_mount, check_unmounted
from bakeoff.workspaces.disk_watch import DiskWatch
from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.ecosystems.base import Ecosystem
from bakeoff.workspaces.home_links import link_allowed_paths
from bakeoff.workspaces.image_workspace import ImageWorkspace
from bakeoff.workspaces.images import StartImages, check_container
from bakeoff.workspaces.plan import Planner, WorkspacePlan
from bakeoff.workspaces.preparation import Preparer
from bakeoff.workspaces.scratch import scratch_root
from bakeoff.workspaces.services import reserve_ports, run_services
from bakeoff.workspaces.toolchains import find_registry_hosts
from bakeoff.workspaces.variables import passed_values, with_variables
from bakeoff.workspaces.workspace import INSIDE, Workspace, on_disk

_BARE = Environment()


class WorkspaceFactory:
    """Creates the workspaces of one process. It writes nothing until a task is prepared."""

    def __init__(
        self,
        store: Store,
        backend: Backend,
        policy: Policy,
        require_trust: Callable[[Task], None] = lambda _: None,
        notify: Callable[[str], None] = lambda _: None,
    ) -> None:
        """`require_trust` is called before anything is done for a task, and may refuse it."""
        self.store, self.backend, self.require_trust = store, backend, require_trust
        self.compile_cache: Path | None = None
        """A folder in which verifiers keep compiled code for one another. Never set for trials."""
        self._root = scratch_root(policy)
        hidden = (*policy.deny_read, str(self._root), str(store.root))
        self.policy = replace(policy, deny_read=hidden)
        self._planner = Planner(self._root, store, backend.capabilities, self.policy)
        self._preparer = Preparer(
            self._planner,
            store,
            backend,
            self.policy,
            notify=notify,
            registry_hosts=self.registry_hosts,
            low_on_disk=self.low_on_disk,
        )
        self._checked: list[Environment] = []
        """The environments whose shared paths and tools are known to be in order."""
        self._started: list[Environment] = []
        """The environments whose services are known to start."""
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._registries: dict[str, tuple[str, ...]] = {}
        self._start_images = StartImages(store, self._planner.scratch)

    async def check(self, task: Task) -> None:
        """Raise, before anything is spent, if a task cannot run correctly on this machine."""
        self.require_trust(task)
        ecosystems()  # a broken plug-in would otherwise fail each trial
        environment = task.environment
        passed_values(environment)
        if environment.image:
            self._containers(task)
        if environment.container:
            check_container(task, self.policy)
            if separate := task.verifier_task:
                check_container(separate, self.policy)
            return
        if self.backend.capabilities.remap:
            check_mount(task)
        else:
            check_unmounted(task)
            await asyncio.to_thread(self._planner.inherited_settings, task)
        if (environment.share or task.from_working_tree) and environment not in self._checked:
            if environment.setup:
                await on_disk(lambda: self._planner.plan(task), "prepare the workspace")
            else:
                await self.prepare(task)
            self._checked.append(environment)  # a suite's tasks often have the same one
        if environment.services and environment not in self._started:
            await self.try_services(task)
            self._started.append(environment)

    async def try_services(self, task: Task) -> None:
        """Start a task's services on its starting files. Raises `ServiceError` if one fails."""
        with reserve_ports(task.environment, self.backend) as ports:
            async with (
                await self.create(task) as workspace,
                workspace.sandbox(SandboxExtras(env=ports)) as sandbox,
                self.run_services(sandbox, task.environment),
            ):
                pass

    def run_services(
        self, sandbox: Sandbox, environment: Environment
    ) -> AbstractAsyncContextManager[None]:
        """Start the services in a new sandbox, which has the variables from `reserve_ports`."""
        return run_services(sandbox, environment, self.backend, self.policy)

    async def prepare(self, task: Task) -> None:
        """Build the task's image or seed and run its `setup`, unless they are cached.

        A failure is remembered and raised again, without a second try.
        """
        await self.image_of(task)
        if not task.environment.container:
            await self._plan(task)
        elif separate := task.verifier_task:  # so that a failed build wastes no agent's work
            await self._start_images.of(separate, self._containers(task).engine)

    async def reuse_setup(self, task: Task, factory: "WorkspaceFactory", source: Task) -> None:
        """Give a task what the `setup` of `source` installs in `factory`, in place of its own.

        What that setup left in its workspace, other than dependencies, is not carried over.
        """
        self.require_trust(task)
        await self._preparer.plan(task, installed=await factory._plan(source))

    async def image_of(self, task: Task) -> str | None:
        """Return the digest of the task's image, if it has one. Pull or build it if needed."""
        self.require_trust(task)
        if not task.environment.image:
            return None
        engine = self._containers(task).engine
        if task.environment.container:
            return (await self._start_images.of(task, engine)).source.digest
        return (await engine.image(task.environment.image)).digest

    async def has_image(self, task: Task, candidate: Candidate) -> bool:
        """Return False if the candidate's image was deleted, or is on another machine."""
        return not candidate.image or await self._containers(task).engine.has(candidate.image)

    async def registry_hosts(self, ecosystem: Ecosystem | None = None) -> tuple[str, ...]:
        """Return the hosts that installs may reach, for one ecosystem or for all."""
        if not ecosystem:
            groups = await asyncio.gather(*map(self.registry_hosts, ecosystems()))
            return tuple(sorted({host for group in groups for host in group}))
        async with self._locks[f"registries of {ecosystem.name}"]:
            if ecosystem.name not in self._registries:
                hosts = await asyncio.to_thread(find_registry_hosts, ecosystem)
                self._registries[ecosystem.name] = hosts
        return self._registries[ecosystem.name]

    async def shared_paths(self, task: Task) -> Mapping[str, Path]:
        """Return the source on the host of each shared path, by its place in the workspace."""
        return (await self._plan(task)).layout(task.environment).shared

    async def explain_failure(self, task: Task, command: str, output: str) -> str | None:
        """Return what a command that failed on the task's base could not see, with the fix."""
        if task.environment.image or not self.backend.capabilities.files:
            return None
        mount = task.environment.mount
        return await asyncio.to_thread(
            explain_failure,
            command,
            output,
            checkout=Path(mount) if mount and task.from_working_tree else None,
            readable=(await self._plan(task)).readable,
            policy=self.policy,
        )

    def low_on_disk(self) -> bool:
        return self._least_free_space()[0] < disk.LOW_DISK_BYTES

    def watch_disk(self, workspace: Workspace) -> DiskWatch:
        return DiskWatch(workspace.folder, self._locks["disk watch"])

    async def wait_for_disk(self, notify: Callable[[str], None]) -> None:
        """Wait until enough disk space is free. `notify` gets one message about the wait."""
        if not self.low_on_disk():
            return
        async with self._locks["disk"]:  # so that only one trial polls and notifies
            free, place = self._least_free_space()
            if free < disk.LOW_DISK_BYTES:
                notify(
                    f"only {free // MB} MB is free at {place}; new trials wait until there is "
                    f"{disk.LOW_DISK_BYTES // MB} MB (`bakeoff prune` frees some)"
                )
            while self.low_on_disk():
                await asyncio.sleep(1)

    async def create(
        self, task: Task, candidate: Candidate | None = None, *, name: str | None = None
    ) -> Workspace:
        """Create a copy of the task's base, with the candidate's changes if one is given.

        Workspaces that are created with the same `name`, one after another, get the same host path.
        That matters to backends that cannot remap paths.
        """
        if task.environment.container:
            return await self.image_workspace(task, candidate, name=name)
        plan = await self._plan(task)
        return await self._preparer.create(
            task, plan, candidate, name, self.backend.capabilities.overlay
        )

    @asynccontextmanager
    async def sandbox_in(
        self,
        folder: Path,
        mounts: Sequence[Mount] = (),
        on_refused: OnRefused | None = None,
        environment: Environment = _BARE,
    ) -> AsyncIterator[Sandbox]:
        """Open a sandbox that belongs to no task, in which a host folder is writable in place.

        It has the same tools and policy as a trial's sandbox, and a temporary home. Only the
        variables and the services are taken from `environment`.
        """
        planner, capabilities = self._planner, self.backend.capabilities
        plan = await on_disk(lambda: planner.plan_for_folder(folder), "prepare the sandbox")
        scratch = await on_disk(lambda: planner.scratch().new(), "prepare the sandbox")
        try:
            host_home = scratch / "home"
            home = INSIDE / "home" if capabilities.remap else host_home
            host_home.mkdir()
            plan.write_mirror_files(host_home)
            link_allowed_paths(self.policy, host_home)
            online = bool(self.policy.allow_hosts) or not capabilities.filters_egress
            env = plan.variables(_BARE, folder, home, online=online)
            tools = (Mount(path, path) for path in plan.readable if not is_within(path, folder))
            mounts = (
                *tools,
                Mount(host_home, home, "write"),
                Mount(folder, folder, "write"),
                *mounts,
            )
            spec = SandboxSpec(
                scratch / "sandbox-0", folder, mounts, env, plan.restrict(self.policy)
            )
            with reserve_ports(environment, self.backend) as ports:
                spec = with_variables(spec, environment, ports)
                async with (
                    self.backend.open(spec, on_refused=on_refused) as sandbox,
                    self.run_services(sandbox, environment),
                ):
                    yield sandbox
        finally:
            await on_disk(lambda: planner.scratch().delete(scratch), "delete the sandbox's files")

    async def image_workspace(
        self, task: Task, candidate: Candidate | None = None, *, name: str | None = None
    ) -> ImageWorkspace:
        """Create a workspace from the candidate's image, or else from the task's."""
        chosen = candidate or Candidate(task.base)
        if not await self.has_image(task, chosen):
            raise InfrastructureError(
                f"the candidate's image {chosen.image} is not in this machine's engine",
                "resume where it was made; if it was deleted, choose another --bench-root",
            )
        await self.prepare(task)
        return await self._new_image_workspace(task, chosen, name)

    async def verifier_workspace(self, task: Task) -> ImageWorkspace:
        """Create a workspace from the image of the task's separate verifier environment."""
        await self.prepare(task)
        separate = task.verifier_task
        assert separate
        return await self._new_image_workspace(separate, Candidate(separate.base), None)

    async def adopt(self, task: Task, earlier: str, name: str) -> Workspace | None:
        """Take over the workspace named `earlier`, which an interrupted attempt left behind.

        Returns None if it is missing, incomplete, or no longer fits the task.
        """
        await self.prepare(task)
        if not (folder := self._planner.scratch().take(earlier, name)):
            return None
        for state in folder.glob("sandbox-*"):
            async with locked(state):  # wait until the old sandbox's processes have ended
                pass
        workspace: Workspace
        if task.environment.container:
            workspace = await self._image_workspace(task, folder, name)
            if workspace.image and await self._containers(task).engine.has(workspace.image):
                return workspace
        else:
            plan = await self._plan(task)
            workspace = self._preparer.in_folder(
                task, plan, folder, name, self.backend.capabilities.overlay
            )
            if workspace.can_resume():
                return workspace
        await workspace.discard()
        return None

    async def discard(self, name: str) -> None:
        """Delete the workspace that has this name, if there is one."""

        def delete() -> None:
            scratch = self._planner.scratch()
            if folder := scratch.named(name):
                scratch.delete(folder, name)

        await on_disk(delete, "delete the workspace")

    def _containers(self, task: Task) -> Containers:
        if not isinstance(self.backend, Containers):
            raise UsageError(
                f"{task.id} needs a container, and the sandbox is {self.backend.name}",
                "use --sandbox container, or leave out the task",
            )
        return self.backend

    async def _new_image_workspace(
        self, task: Task, candidate: Candidate, name: str | None
    ) -> ImageWorkspace:
        folder = await on_disk(lambda: self._planner.scratch().new(name), "make the workspace")
        workspace = await self._image_workspace(task, folder, name)
        await on_disk(lambda: workspace.fill(candidate), "make the workspace")
        return workspace

    async def _image_workspace(self, task: Task, folder: Path, name: str | None) -> ImageWorkspace:
        backend = self._containers(task)
        delete = partial(self._planner.scratch().delete, folder, name)
        start = (await self._start_images.of(task, backend.engine)).image
        return ImageWorkspace(self.store, backend, self.policy, task, start, folder, name, delete)

    def _least_free_space(self) -> tuple[int, Path]:
        """Return the free bytes and the path of the fuller of the scratch folder and the store."""
        return min((disk.free_bytes(path), path) for path in (self._root, self.store.root))

    async def _plan(self, task: Task) -> WorkspacePlan:
        self.require_trust(task)
        return await self._preparer.plan(task)
