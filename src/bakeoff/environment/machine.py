"""What this machine gives to a task: scratch, toolchains, mirrors and shared folders."""

import threading
from functools import cached_property
from pathlib import Path

from bakeoff.core.isolation import Abilities, Policy
from bakeoff.core.task import Task
from bakeoff.environment import toolchains as tools
from bakeoff.environment.ecosystems import used_by
from bakeoff.environment.loans import Loan, shared
from bakeoff.environment.mirrors import Mirrors, find_mirrors
from bakeoff.environment.plan import Plan
from bakeoff.environment.scratch import Scratch
from bakeoff.environment.seed import in_git, seed
from bakeoff.workspace import Store
from bakeoff.workspace.changes import Start


class Machine:
    """Its methods block, and any thread may call them. Nothing is written until one needs it."""

    def __init__(self, root: Path, store: Store, abilities: Abilities, policy: Policy) -> None:
        self._root, self._store, self._abilities, self._policy = root, store, abilities, policy
        self._scratch: Scratch | None = None
        self._opening = threading.Lock()

    def scratch(self) -> Scratch:
        with self._opening:
            if not self._scratch:
                self._scratch = Scratch(self._root, self._store)
                self._scratch.sweep_daily()
            return self._scratch

    def plan(self, task: Task) -> Plan:
        """As things stand before any `setup`."""
        (toolchains, mirrors), tree = self._tools, self._store.tree(task.base)
        folder = seed(self.scratch(), self._store, task, remap=self._abilities.remap)
        if any(".git" in path and in_git(path) for path in tree):
            tree = {path: entry for path, entry in tree.items() if not in_git(path)}
        start = Start(folder / "workspace", tree)
        loans = tuple(shared(task, start, self._policy.deny_read))
        readable = [*toolchains.readable, *map(Path, mirrors.certificates.values())]
        readable += self.inherited(task)
        readable += [it for loan in loans for it in tools.interpreter_of(loan.source)]
        downloads = tuple(
            Loan(tools.place_of(it).resolve(), str(Path(it.default, it.part)))
            for row in used_by(tree)
            for it in tools.present(row.downloads)
        )
        return Plan(folder, start, toolchains, mirrors, tools.outermost(readable), loans, downloads)

    def inherited(self, task: Task) -> list[Path]:
        """Settings above the scratch that its tools would see, and so must be let read."""
        if self._abilities.remap or not self._abilities.files:
            return []
        return list(tools.inherited_settings(used_by(self._store.tree(task.base)), self._root))

    @cached_property
    def _tools(self) -> tuple[tools.Toolchains, Mirrors]:
        opened = (*self._policy.allow_read, *self._policy.allow_write)
        visible = opened if self._abilities.files else ("/",)
        return tools.find_toolchains(self.scratch(), visible), find_mirrors()
