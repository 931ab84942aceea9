"""Proves a change again with its own lock files, if its tests fail on today's dependencies."""

import asyncio
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from bakeoff.core.candidate import Candidate, Entry, Tree
from bakeoff.core.errors import InfrastructureError
from bakeoff.core.task import Task
from bakeoff.core.text import one_line
from bakeoff.engine.runtime import Runtime
from bakeoff.mining.change import Change
from bakeoff.mining.journal import Dropped
from bakeoff.mining.proof import Proof, prove
from bakeoff.storage import Store
from bakeoff.verify.dependencies import REGISTRY_ERROR
from bakeoff.workspaces import WorkspaceFactory
from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.ecosystems.installer import Install, ManifestChanges, TreeVersion

_FOR_OTHER_TOOLS = re.compile(r"(?<![a-z])(docs?|lint|typing|mypy|build|release)\b[^/]*\.txt\Z")
"""Matches the requirements files that the tests do not need."""


@dataclass
class LockFileRetry:
    """Proves the changes of one command, and installs each set of lock files at most once."""

    runtime: Runtime
    today: Tree
    """The tree whose dependencies are installed on this machine."""
    _installers: dict[object, Task] = field(default_factory=dict)
    """The task whose `setup` installs each set of lock files."""

    async def prove(self, change: Change, factory: WorkspaceFactory) -> tuple[Change, Proof]:
        """Prove a change as `prove` does. Return it with the `setup` that it needed, if any."""
        try:
            return change, await prove(self.runtime, change, factory)
        except Dropped as dropped:
            # A `setup` of the user's already installs each commit's own dependencies.
            if dropped.reason != "fails_after" or change.recipe.environment.setup:
                raise
            if not (locked := await self._install(change, factory, dropped)):
                raise
        return locked, await prove(self.runtime, locked, factory)

    async def _install(
        self, change: Change, factory: WorkspaceFactory, dropped: Dropped
    ) -> Change | None:
        """Install a change's lock files for `factory`. Return None if they are today's."""
        store, shared = factory.store, await factory.shared_paths(change.task())
        locks, installs = await asyncio.to_thread(self._find_installs, store, change, shared)
        if not installs:
            return None
        locked = await asyncio.to_thread(_with_installs, store, change, locks, installs)
        key = (locked.recipe.environment.setup, *sorted(locks.items()))
        source = self._installers.setdefault(key, replace(locked.task(), id="its lock file"))
        try:
            await factory.reuse_setup(locked.task(), self.runtime.workspaces, source)
        except InfrastructureError as error:
            if REGISTRY_ERROR.search(error.detail):  # the next command tries again
                raise
            reason = one_line(f"{error.message}; {error.hint}", 400)
            raise Dropped("fails_after", f"{dropped.detail}; {reason}") from None
        return locked

    def _find_installs(
        self, store: Store, change: Change, shared: Mapping[str, Path]
    ) -> tuple[dict[str, Entry], list[Install]]:
        """Return a change's lock files, and the installs that give the versions which they pin."""
        tree = change.tests.applied_to(change.source.applied_to(store.tree(change.source.base)))
        changes = ManifestChanges(
            TreeVersion(store, self.today), TreeVersion(store, tree), tree.keys(), shared
        )
        installers = [ecosystem.installer for ecosystem in ecosystems()]
        paths = changes.changed(*(glob for tool in installers for glob in tool.lock_files))
        locks = {path: tree[path] for path in paths if not _FOR_OTHER_TOOLS.search(path)}
        older = [path for path, entry in locks.items() if entry != self.today.get(path)]
        changes = replace(changes, paths=older)
        return locks, [install for tool in installers for install in tool.find_installs(changes)]


def _with_installs(
    store: Store, change: Change, locks: Tree, installs: Sequence[Install]
) -> Change:
    """Return the change with a `setup` that runs the installs.

    A `setup` sees only the starting tree, so lock files that the change edits move there, with
    their manifests.
    """
    source, recipe = change.source, change.recipe
    edited = {**source.changed, **change.tests.changed}
    names = {os.path.basename(install.manifest) for install in installs}
    moved = {path: entry for path, entry in edited.items() if path in locks}
    if moved:
        moved |= {path: entry for path, entry in edited.items() if os.path.basename(path) in names}
    base = store.put_tree(Candidate(source.base, moved).applied_to(store.tree(source.base)))
    changed = {path: entry for path, entry in source.changed.items() if path not in moved}

    variables = {name: value for step in installs for name, value in step.exports.items()}
    exports = "".join(f'export {name}="{value}"; ' for name, value in variables.items())
    setup = " && ".join(
        f"(cd {shlex.quote(f'./{install.folder}')} || exit; {install.command})"
        for install in installs
    )
    recipe = replace(
        recipe,
        command=exports + recipe.command,
        environment=replace(recipe.environment, setup=exports + setup),
        checks={name: exports + command for name, command in recipe.checks.items()},
    )
    source, tests = replace(source, base=base, changed=changed), replace(change.tests, base=base)
    return replace(change, recipe=recipe, source=source, tests=tests)
