"""Preparing each task once, and handing out workbenches."""

import asyncio
import os
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from bakeoff.core.candidate import Candidate
from bakeoff.core.errors import BakeoffError, InfrastructureError, UsageError
from bakeoff.core.files import MB
from bakeoff.core.isolation import Needs, Policy
from bakeoff.core.protocols import Backend
from bakeoff.core.task import Environment, Task
from bakeoff.environment import scratch as disk
from bakeoff.environment.bench import INSIDE, Bench, on_disk
from bakeoff.environment.ecosystems import Ecosystem, used_by
from bakeoff.environment.imports import check_imports, packages
from bakeoff.environment.installing import installed, pack_up, run_script, setup_key
from bakeoff.environment.loans import Loan, shared
from bakeoff.environment.mirrors import Mirrors, find_mirrors
from bakeoff.environment.plan import Plan
from bakeoff.environment.scratch import Scratch, key_of, scratch_root
from bakeoff.environment.seed import in_git, seed
from bakeoff.environment.toolchains import (
    Toolchains,
    find_toolchains,
    inherited_settings,
    interpreter_of,
    outermost,
    place_of,
)
from bakeoff.environment.whole import ImageBench, Starts, check_container
from bakeoff.environment.workbench import Workbench
from bakeoff.sandbox.container import Containers
from bakeoff.sandbox.processes import locked
from bakeoff.sandbox.view import is_within, system_folders
from bakeoff.workspace import Store
from bakeoff.workspace.changes import Start

_MOST_PATHS = 100_000
"""In the plans kept in memory, beside the latest."""


@dataclass(frozen=True)
class _Machine:
    scratch: Scratch
    toolchains: Toolchains
    mirrors: Mirrors


class Workshop:
    """One to a process. It writes nothing until a task is prepared."""

    def __init__(self, store: Store, backend: Backend, policy: Policy) -> None:
        self.store, self.backend = store, backend
        self._root = scratch_root(policy)
        hidden = (*policy.deny_read, str(self._root), str(store.root))
        self.policy = replace(policy, deny_read=hidden)
        self._found: _Machine | None = None
        self._finding = threading.Lock()
        self._plans: dict[str, Plan] = {}
        self._paths = 0
        self._failures: dict[str, BakeoffError] = {}
        self._checked: list[Environment] = []
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._registries: tuple[str, ...] | None = None
        self._starts = Starts(store, lambda: self._machine().scratch)

    async def check(self, task: Task) -> None:
        """Refuse, before anything is spent, a task that would not be served truly."""
        environment = task.environment
        if environment.image:
            self._containers(task)
        if environment.container:
            check_container(task, self.policy)
            return
        mount = Path(environment.mount or "/workspace")
        needed = () if environment.image else system_folders()
        if self.backend.abilities.remap and any(is_within(it, mount) for it in (*needed, INSIDE)):
            raise UsageError(
                f"{task.id}: a workspace at {mount} would cover the sandbox's own folders",
                'choose another path for "mount", such as /app',
            )
        if not self.backend.abilities.remap:
            await asyncio.to_thread(lambda: self._inherited(used_by(self.store.tree(task.base))))
        if (environment.share or task.history) and environment not in self._checked:
            if environment.setup:
                await on_disk(lambda: self._seeded(task), "prepare the workspace")
            else:
                await self.prepare(task)
            self._checked.append(environment)  # once is enough for a suite that shares one

    async def prepare(self, task: Task) -> None:
        """Seed the workspace and run `setup`, unless that is cached. A failure is not repeated."""
        await self.image_of(task)
        if not task.environment.container:
            await self._plan(task)

    async def image_of(self, task: Task) -> str | None:
        """The digest of the task's image, which is pulled or built if need be."""
        if not task.environment.image:
            return None
        engine = self._containers(task).engine
        if task.environment.container:
            return (await self._starts.of(task, engine)).source.digest
        return (await engine.image(task.environment.image)).digest

    async def has_image(self, task: Task, candidate: Candidate) -> bool:
        """False for a candidate whose image was deleted, or is on another machine."""
        return not candidate.image or await self._containers(task).engine.has(candidate.image)

    async def registry_hosts(self) -> tuple[str, ...]:
        """The hosts that a `setup` may reach: the user's mirrors and the installers' defaults."""
        async with self._turns["registries"]:
            if self._registries is None:
                self._registries = await asyncio.to_thread(lambda: self._machine().mirrors.hosts())
        return self._registries

    def low_on_disk(self) -> bool:
        return self._free()[0] < disk.LOW_DISK_BYTES

    async def wait_for_disk(self, notify: Callable[[str], None]) -> None:
        if not self.low_on_disk():
            return
        async with self._turns["disk"]:  # one trial watches and speaks for all
            free, place = self._free()
            if free < disk.LOW_DISK_BYTES:
                notify(
                    f"only {free // MB} MB is free at {place}; new trials wait until there is "
                    f"{disk.LOW_DISK_BYTES // MB} MB (`bakeoff prune` frees some)"
                )
            while self.low_on_disk():
                await asyncio.sleep(1)

    async def bench(
        self, task: Task, candidate: Candidate | None = None, *, name: str | None = None
    ) -> Bench:
        """A fresh copy of the base, with the candidate's changes if there is one.

        Where paths cannot be remapped, workbenches that use one name in turn have the same path.
        """
        if task.environment.container:
            return await self.image_bench(task, candidate, name=name)
        plan = await self._plan(task)
        return await self._fresh(task, plan, candidate, name, self.backend.abilities.overlay)

    async def image_bench(
        self, task: Task, candidate: Candidate | None = None, *, name: str | None = None
    ) -> ImageBench:
        chosen = candidate or Candidate(task.base)
        if not await self.has_image(task, chosen):
            raise InfrastructureError(
                f"the candidate's image {chosen.image} is not in this machine's engine",
                "go on where it was made; if it was deleted, choose another --bench-root",
            )
        await self.prepare(task)
        folder = await on_disk(lambda: self._machine().scratch.new(name), "make the workspace")
        bench = await self._image_bench(task, folder, name)
        await on_disk(lambda: bench.fill(chosen), "make the workspace")
        return bench

    async def adopt(self, task: Task, earlier: str, name: str) -> Bench | None:
        """Go on in the folder that a dead attempt left, if it is whole and still fits the task."""
        await self.prepare(task)
        if not (folder := self._machine().scratch.take(earlier, name)):
            return None
        for state in folder.glob("sandbox-*"):
            async with locked(state):
                pass
        bench: Bench
        if task.environment.container:
            bench = await self._image_bench(task, folder, name)
            if bench.image and await self._containers(task).engine.has(bench.image):
                return bench
        else:
            plan = await self._plan(task)
            bench = self._workbench(task, plan, folder, name, self.backend.abilities.overlay)
            if (folder / "layout").is_symlink() and os.readlink(folder / "layout") == bench.layout:
                return bench
        await bench.discard()
        return None

    async def discard(self, name: str) -> None:
        def delete() -> None:
            scratch = self._machine().scratch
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

    async def _image_bench(self, task: Task, folder: Path, name: str | None) -> ImageBench:
        def delete() -> None:
            self._machine().scratch.delete(folder, name)

        backend = self._containers(task)
        start = (await self._starts.of(task, backend.engine)).image
        return ImageBench(self.store, backend, self.policy, task, start, folder, name, delete)

    def _free(self) -> tuple[int, Path]:
        return min((disk.free_bytes(path), path) for path in (self._root, self.store.root))

    def _machine(self) -> _Machine:
        with self._finding:
            if not self._found:
                scratch = Scratch(self._root, self.store)
                scratch.sweep_daily()
                opened = (*self.policy.allow_read, *self.policy.allow_write)
                toolchains = find_toolchains(scratch, opened if self._confined else ["/"])
                self._found = _Machine(scratch, toolchains, find_mirrors())
            return self._found

    @property
    def _confined(self) -> bool:
        return self.backend.abilities.files

    async def _plan(self, task: Task) -> Plan:
        key = key_of(task.base, repr(task.environment), repr(task.history))
        async with self._turns[key]:
            if key in self._failures:
                raise self._failures[key]
            if key in self._plans:
                return self._plans[key]
            try:
                plan = await self._make_plan(task)
            except BakeoffError as error:
                if not self.low_on_disk():
                    self._failures[key] = error
                raise
            while self._paths > _MOST_PATHS:
                self._paths -= len(self._plans.pop(next(iter(self._plans))).start.tree)
            self._plans[key] = plan
            self._paths += len(plan.start.tree)
            return plan

    async def _make_plan(self, task: Task) -> Plan:
        plan = await on_disk(lambda: self._seeded(task), "prepare the workspace")
        if task.environment.setup:
            plan = await self._set_up(task, plan, task.environment.setup)
        reinstalled = task.verifier and task.verifier.setup
        venv = plan.venvs[0].path if plan.venvs else ""
        if (venv or task.history) and not reinstalled and (files := packages(plan.start.tree)):
            overlay = self.backend.abilities.overlay
            async with await self._fresh(task, plan, None, None, overlay) as bench:
                try:
                    await check_imports(bench, task, files, venv)
                except UsageError as error:
                    if task.environment.setup:
                        raise InfrastructureError(*error.args) from None
                    raise
        return plan

    def _seeded(self, task: Task) -> Plan:
        machine, tree = self._machine(), self.store.tree(task.base)
        folder = seed(machine.scratch, self.store, task, remap=self.backend.abilities.remap)
        if any(".git" in path and in_git(path) for path in tree):
            tree = {path: entry for path, entry in tree.items() if not in_git(path)}
        start = Start(folder / "workspace", tree)
        rows, loans = used_by(tree), shared(task, start, self.policy.deny_read)
        readable = [*machine.toolchains.readable, *self._inherited(rows)]
        readable += [it for loan in loans for it in interpreter_of(loan.source)]
        downloads = tuple(
            Loan(place_of(it).resolve(), str(Path(it.default, it.part)))
            for row in rows
            for it in row.downloads
            if place_of(it).is_dir()
        )
        tools = (machine.toolchains, machine.mirrors, outermost(readable))
        return Plan(folder, start, *tools, tuple(loans), downloads)

    def _inherited(self, rows: list[Ecosystem]) -> list[Path]:
        in_plain_sight = self._confined and not self.backend.abilities.remap
        return list(inherited_settings(rows, self._root)) if in_plain_sight else []

    async def _set_up(self, task: Task, plan: Plan, command: str) -> Plan:
        scratch = self._machine().scratch
        key = await on_disk(lambda: setup_key(task, plan), "read the shared folders")
        if not (folder := scratch.find(key)):
            needs = Needs(hosts=await self.registry_hosts())
            bare = replace(task, context=None)
            # No overlay, so that what it installs into a shared folder is kept with the rest.
            async with await self._fresh(bare, plan, None, None, overlay=False) as bench:
                await run_script(bench, f"{task.id}: setup", command, needs)
                await on_disk(lambda: pack_up(bench, plan), "keep what setup made")
                folder = scratch.keep(key, bench.folder)
        return await on_disk(lambda: installed(plan, folder), "read what setup made")

    async def _fresh(
        self, task: Task, plan: Plan, candidate: Candidate | None, name: str | None, overlay: bool
    ) -> Workbench:
        made: list[Workbench] = []

        def make() -> None:
            folder = self._machine().scratch.new(name)
            made.append(self._workbench(task, plan, folder, name, overlay))
            made[0].fill(candidate or Candidate(task.base))

        try:
            await on_disk(make, "make the workspace")
        except BaseException:
            for bench in made:
                await bench.discard()
            raise
        return made[0]

    def _workbench(
        self, task: Task, plan: Plan, folder: Path, name: str | None, overlay: bool
    ) -> Workbench:
        def delete() -> None:
            self._machine().scratch.delete(folder, name)

        parts = (self.store, self.backend, self.policy, task, plan, folder, delete)
        return Workbench(*parts, overlay=overlay)
