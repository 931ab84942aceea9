"""Works out, once for each task, what all of the task's workspaces have in common."""

import os
import sys
import threading
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from bakeoff.core.isolation import Capabilities, Policy
from bakeoff.core.task import Environment, Task
from bakeoff.storage import Store
from bakeoff.storage.changes import StartingDir
from bakeoff.workspaces.caches import users_caches
from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.ecosystems.project_files import Layout
from bakeoff.workspaces.ecosystems.user_tools import Mirrors
from bakeoff.workspaces.installations import required_installations
from bakeoff.workspaces.scratch import Scratch
from bakeoff.workspaces.seed import build_seed, in_git
from bakeoff.workspaces.sharing import SharedDir, find_shared
from bakeoff.workspaces.toolchains import (
    Toolchains,
    find_mirrors,
    find_toolchains,
    inherited_settings,
    outermost,
)

LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
"""A UTF-8 locale that the system is sure to have."""
LARGE_TREE = 500
"""The number of files from which a workspace is an overlay. A smaller tree is copied, which is
cheap and, unlike an overlay, lets programs rename its folders."""


@dataclass(frozen=True)
class WorkspacePlan:
    """The files, shared folders and tools that a task's workspaces start with."""

    seed: Path
    start: StartingDir
    """The seed's workspace, or what `setup` made of it."""
    toolchains: Toolchains
    mirrors: Mirrors
    readable: tuple[Path, ...]
    """The host paths that the task's tools need. `setup` cannot add to them."""
    shared_dirs: tuple[SharedDir, ...] = ()
    home_shared_dirs: tuple[SharedDir, ...] = ()
    """The download and build caches, which are shared into the home."""
    home: Path | None = None
    """What `setup` left in its home."""

    def write_mirror_files(self, home: Path) -> None:
        """Write the settings files that name the user's mirrors and versions into a new home."""
        for path, text in {**self.toolchains.home_files, **self.mirrors.home_files}.items():
            (home / path).parent.mkdir(parents=True, exist_ok=True)
            (home / path).write_text(text)

    def restrict(self, policy: Policy) -> Policy:
        """Return a policy that also hides the logins inside the toolchains."""
        hidden = tuple(map(str, self.toolchains.hidden))
        return replace(policy, deny_read=(*policy.deny_read, *hidden)) if hidden else policy

    def layout(self, environment: Environment) -> Layout:
        """Return the parts of the plan that ecosystems are shown."""
        shared = {shared_dir.path: shared_dir.source for shared_dir in self.shared_dirs}
        return Layout(environment, self.start, shared, self.readable)

    @cached_property
    def suits_overlay(self) -> bool:
        """Whether to mount the starting files as an overlay instead of copying them.

        An overlay shows the seed's old file times, so shared build output would look up to date.
        """
        if len(self.start.tree) < LARGE_TREE:
            return False
        return self.start.is_built or all(
            ecosystems().holds_dependencies(shared_dir.source, shared_dir.path)
            for shared_dir in self.shared_dirs
            if shared_dir.is_folder
        )

    def variables(
        self, environment: Environment, workspace: Path, home: Path, *, online: bool
    ) -> dict[str, str]:
        """Return the environment variables for a sandbox that has these two paths inside."""
        # Not TERM=dumb, under which Node's readline ignores keys and real test suites fail.
        env = {"LANG": LOCALE, "TERM": "xterm", "HOME": str(home), **self.mirrors.env}
        if environment.image:
            return env
        env |= self.mirrors.certificates
        if os.getuid() == 0:  # as root, tar changes the owners of files, which sandboxes forbid
            env["TAR_OPTIONS"] = "--no-same-owner"
        env |= self.toolchains.env
        layout = self.layout(environment)
        for ecosystem in ecosystems():
            env |= {**ecosystem.env, **({} if online else ecosystem.offline_env)}
            env |= ecosystem.variables(layout, workspace, env)
        return env | ecosystems().home_variables(home)


class Planner:
    """Makes plans from what this machine has. Its methods block, and are thread-safe."""

    def __init__(
        self, root: Path, store: Store, capabilities: Capabilities, policy: Policy
    ) -> None:
        self._root, self._store = root, store
        self._capabilities, self._policy = capabilities, policy
        self._scratch: Scratch | None = None
        self._scratch_lock = threading.Lock()

    def scratch(self) -> Scratch:
        """Return the scratch folder, creating it on first use."""
        with self._scratch_lock:
            if not self._scratch:
                self._scratch = Scratch(self._root, self._store)
                self._scratch.sweep_daily()
            return self._scratch

    def plan(self, task: Task) -> WorkspacePlan:
        """Return a task's plan as it is before the task's `setup` has run."""
        (toolchains, mirrors), tree = self._tools, self._store.tree(task.base)
        folder = build_seed(self.scratch(), self._store, task, remap=self._capabilities.remap)
        if any(".git" in path and in_git(path) for path in tree):
            tree = {path: entry for path, entry in tree.items() if not in_git(path)}
        start = StartingDir(folder / "workspace", tree)
        required_by = None if task.from_working_tree else task.id
        shared_dirs = tuple(
            find_shared(task.environment, start, self._policy.deny_read, required_by=required_by)
        )
        shared = {shared_dir.path: shared_dir.source for shared_dir in shared_dirs}
        checkout = task.environment.mount if task.from_working_tree else None
        layout = Layout(task.environment, start, shared, toolchains.readable, checkout)
        if not task.environment.image:
            toolchains = toolchains.with_pins(layout)
        readable = [*toolchains.readable, *map(Path, mirrors.certificates.values())]
        readable += self.inherited_settings(task)
        readable += [
            path for shared_dir in shared_dirs for path in required_installations(shared_dir.source)
        ]
        caches = tuple(users_caches(task, layout, overlay=self._capabilities.overlay))
        return WorkspacePlan(
            folder, start, toolchains, mirrors, outermost(readable), shared_dirs, caches
        )

    def plan_for_folder(self, folder: Path) -> WorkspacePlan:
        """Return the plan for working directly in a host folder, with nothing copied or shared."""
        toolchains, mirrors = self._tools
        readable = [*toolchains.readable, *map(Path, mirrors.certificates.values())]
        readable += required_installations(folder / ".venv")
        return WorkspacePlan(
            folder, StartingDir(folder, {}), toolchains, mirrors, outermost(readable)
        )

    def inherited_settings(self, task: Task) -> list[Path]:
        """Return the settings files above the scratch folder that a task's tools must read."""
        if self._capabilities.remap or not self._capabilities.files:
            return []
        used = ecosystems().used_by(self._store.tree(task.base))
        return list(inherited_settings(used, self._root))

    @cached_property
    def _tools(self) -> tuple[Toolchains, Mirrors]:
        allowed = (*self._policy.allow_read, *self._policy.allow_write)
        visible = allowed if self._capabilities.files else ("/",)
        return find_toolchains(self.scratch(), visible, self._policy.deny_read), find_mirrors()
