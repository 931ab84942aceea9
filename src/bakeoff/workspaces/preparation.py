"""Prepares a task's directory workspaces once: its setup, build caches and import check."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from bakeoff.core.candidate import Candidate
from bakeoff.core.errors import BakeoffError, InfrastructureError, UsageError
from bakeoff.core.isolation import Policy, SandboxExtras
from bakeoff.core.protocols import Backend
from bakeoff.core.task import Environment, Task
from bakeoff.storage import Store
from bakeoff.workspaces.caches import WarmCache, warm_caches
from bakeoff.workspaces.directory import DirWorkspace
from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.installing import (
    plan_after_setup,
    run_script,
    save_setup,
    setup_key,
)
from bakeoff.workspaces.plan import Planner, WorkspacePlan
from bakeoff.workspaces.scratch import key_of
from bakeoff.workspaces.workspace import on_disk

_MAX_CACHED_PATHS = 100_000
"""The limit on the paths in all plans that are kept in memory, not counting the newest plan."""


class Preparer:
    """Finishes and remembers each task's plan, and creates directory workspaces from plans."""

    def __init__(
        self,
        planner: Planner,
        store: Store,
        backend: Backend,
        policy: Policy,
        *,
        notify: Callable[[str], None],
        registry_hosts: Callable[[], Awaitable[tuple[str, ...]]],
        low_on_disk: Callable[[], bool],
    ) -> None:
        self._planner, self._store, self._backend, self._policy = planner, store, backend, policy
        self._notify = cache(notify)  # each notice once, however many tasks cause it
        self._registry_hosts, self._low_on_disk = registry_hosts, low_on_disk
        self._plans: dict[str, WorkspacePlan] = {}
        self._cached_paths = 0
        self._failures: dict[str, BakeoffError] = {}
        self._tried_caches: set[str] = set()
        """The build caches that this process has tried to fill."""
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def plan(self, task: Task, installed: WorkspacePlan | None = None) -> WorkspacePlan:
        """Return a task's finished plan. A failure is remembered, and raised again.

        With `installed`, the task gets that plan's dependencies, and its own `setup` does not run.
        """
        key = key_of(
            task.base, repr((task.environment, task.history, task.checkout, task.from_working_tree))
        )
        async with self._locks[key]:
            if key in self._failures:
                raise self._failures[key]
            if key in self._plans:
                return self._plans[key]
            try:
                plan = await self._make_plan(task, installed)
            except BakeoffError as error:
                if not self._low_on_disk():
                    self._failures[key] = error
                raise
            while self._cached_paths > _MAX_CACHED_PATHS:
                self._cached_paths -= len(self._plans.pop(next(iter(self._plans))).start.tree)
            self._plans[key] = plan
            self._cached_paths += len(plan.start.tree)
            return plan

    async def _make_plan(self, task: Task, installed: WorkspacePlan | None) -> WorkspacePlan:
        plan = await on_disk(lambda: self._planner.plan(task), "prepare the workspace")
        for notice in plan.toolchains.notices:
            self._notify(notice)
        if installed:
            shared, home = installed.shared_dirs, installed.home
            plan = replace(plan, shared_dirs=shared, home_shared_dirs=(), home=home)
        elif task.environment.setup:
            plan = await self._set_up(task, plan, task.environment.setup)
        elif not task.environment.image:
            for warm in warm_caches(plan.layout(task.environment)):
                if entry := await self._warm_up(task, plan, warm):
                    caches = (*plan.home_shared_dirs, warm.shared_from(entry))
                    plan = replace(plan, home_shared_dirs=caches)
        if not (task.verifier and task.verifier.setup):  # which would install the project again
            await self._check_imports(task, plan)
        return plan

    async def _warm_up(self, task: Task, plan: WorkspacePlan, warm: WarmCache) -> Path | None:
        """Return the entry of a build cache, filling it if needed. None if that fails."""
        scratch, overlay = self._planner.scratch(), self._backend.capabilities.overlay
        async with self._locks[warm.key]:
            if (entry := scratch.find(warm.key)) or warm.key in self._tried_caches:
                return entry
            self._tried_caches.add(warm.key)
            self._notify("filling a build cache, which later sandboxes and runs reuse")
            # The cache is shared between tasks, so no task's variables may affect the compiler.
            bare = replace(
                task, context=None, environment=Environment(mount=task.environment.mount)
            )
            async with await self.create(bare, plan, None, None, overlay) as workspace:
                with suppress(InfrastructureError):  # the tests will then show what is wrong
                    await run_script(workspace, "warm-up", warm.warm_up.command, SandboxExtras())
                    save = partial(warm.save, workspace.host_home)
                    return await on_disk(lambda: scratch.cached(warm.key, save), "keep a cache")
        return None

    async def _check_imports(self, task: Task, plan: WorkspacePlan) -> None:
        """Raise if tests would load an installed copy of the project, and not the workspace."""
        layout, overlay = plan.layout(task.environment), self._backend.capabilities.overlay
        on_host = task.from_working_tree
        checks = (
            ecosystem.import_check(layout, uses_host_packages=on_host) for ecosystem in ecosystems()
        )
        for check in filter(None, checks):
            workspace = await self.create(task, plan, None, None, overlay)
            async with workspace, workspace.sandbox() as sandbox:
                try:
                    await check(sandbox, workspace.workspace)
                except UsageError as error:
                    kind = InfrastructureError if task.environment.setup else UsageError
                    raise kind(f"{task.id}: {error.message}", error.hint) from None

    async def _set_up(self, task: Task, plan: WorkspacePlan, command: str) -> WorkspacePlan:
        """Run the task's `setup`, unless it is cached, and return the plan that results."""
        scratch = self._planner.scratch()
        key = await on_disk(lambda: setup_key(task, plan), "read the shared folders")
        if not (folder := scratch.find(key)):
            extras = SandboxExtras(hosts=await self._registry_hosts())
            bare = replace(task, context=None)
            # No overlay, so that what it installs into a shared folder is kept with the rest.
            async with await self.create(bare, plan, None, None, overlay=False) as workspace:
                await run_script(workspace, f"{task.id}: setup", command, extras)
                await on_disk(lambda: save_setup(workspace, plan), "keep what setup made")
                folder = scratch.keep(key, workspace.folder)
        return await on_disk(lambda: plan_after_setup(plan, folder), "read what setup made")

    async def create(
        self,
        task: Task,
        plan: WorkspacePlan,
        candidate: Candidate | None,
        name: str | None,
        overlay: bool,
    ) -> DirWorkspace:
        """Create a workspace in a new folder, and fill it."""
        made: list[DirWorkspace] = []

        def make() -> None:
            folder = self._planner.scratch().new(name)
            made.append(self.in_folder(task, plan, folder, name, overlay))
            made[0].fill(candidate or Candidate(task.base))

        try:
            await on_disk(make, "make the workspace")
        except BaseException:
            for workspace in made:
                await workspace.discard()
            raise
        return made[0]

    def in_folder(
        self, task: Task, plan: WorkspacePlan, folder: Path, name: str | None, overlay: bool
    ) -> DirWorkspace:
        """Return the workspace that lives in a folder, without changing the folder."""
        delete = partial(self._planner.scratch().delete, folder, name)
        parts = (self._store, self._backend, self._policy, task, plan, folder, delete)
        return DirWorkspace(*parts, overlay=overlay)
