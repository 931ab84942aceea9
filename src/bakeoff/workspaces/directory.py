"""Workspaces that are folders on the host, each with a private home."""

import itertools
import os
import re
import stat
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path

from bakeoff.core.candidate import Candidate
from bakeoff.core.errors import UsageError
from bakeoff.core.isolation import Mount, Policy, SandboxExtras, SandboxSpec
from bakeoff.core.protocols import Backend
from bakeoff.core.task import Task
from bakeoff.sandbox.view import NO_FOLDER, is_within, is_within_any, system_folders
from bakeoff.storage import Store, remove
from bakeoff.storage.changes import freeze, group_by_folder, rebuild
from bakeoff.storage.folders import copy, make_parents, parents
from bakeoff.storage.readers import LiveReader, Reader
from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.home_links import link_allowed_paths
from bakeoff.workspaces.ignores import IgnoreRules
from bakeoff.workspaces.plan import WorkspacePlan
from bakeoff.workspaces.scratch import key_of
from bakeoff.workspaces.seed import OBJECTS_INSIDE, in_git
from bakeoff.workspaces.sharing import SharedDir, has_marker, is_cache, is_named_like_dependencies
from bakeoff.workspaces.variables import with_variables
from bakeoff.workspaces.workspace import INSIDE, NO_EXTRAS, Workspace, on_disk

_SOURCES = Path("/usr/src")


def check_mount(task: Task) -> None:
    """Raise `UsageError` if a workspace cannot be mounted at the task's `mount`."""
    mount = Path(task.environment.mount or "/workspace")
    system = () if task.environment.image else system_folders()
    is_new = not os.path.exists(mount) and not is_within(mount, _SOURCES)
    hint = 'choose another path for "mount", such as /app'
    if any(is_within(folder, mount) for folder in (*system, INSIDE)):
        message = f"{task.id}: a workspace at {mount} would cover the sandbox's own folders"
        raise UsageError(message, hint)
    if is_new and is_within_any(mount, system):
        raise UsageError(f"{task.id}: {mount} cannot be made in a read-only system folder", hint)


def check_unmounted(task: Task) -> None:
    """Raise `UsageError` if the verifier uses `mount`, for a backend that cannot mount.

    Such a verifier would fail every candidate.
    """
    mount, verifier = task.environment.mount, task.verifier
    if not mount or not verifier or os.path.exists(mount):
        return
    commands = f"{verifier.command} {verifier.service and verifier.service.start}"
    if re.search(rf"(?<![\w./-]){re.escape(mount)}(?![\w.-])", commands):
        raise UsageError(
            f"{task.id}: its verifier names {mount}, where this sandbox cannot put the workspace",
            "write $BAKEOFF_CANDIDATE in its place, or use --sandbox bubblewrap",
        )


class DirWorkspace(Workspace):
    """A workspace that is a folder on the host: a copy of the starting files, or an overlay."""

    def __init__(
        self,
        store: Store,
        backend: Backend,
        policy: Policy,
        task: Task,
        plan: WorkspacePlan,
        folder: Path,
        delete: Callable[[], None],
        *,
        overlay: bool,
    ) -> None:
        super().__init__(backend, task, folder, delete)
        self._store, self._policy, self._plan = store, plan.restrict(policy), plan
        self._overlay = overlay
        """Whether the home and the shared folders may be overlays."""
        self._upper = overlay and task.drop_ignored and plan.suits_overlay
        """Whether the workspace is an overlay too, so that its folder holds only the changes."""
        self._kept: Collection[str] = ()
        """The paths that the candidate it was filled from had changed."""
        self._filled_ns = 0
        self._sandboxes = itertools.count()
        self.host_workspace = folder / "workspace"
        mount = Path(task.environment.mount or "/workspace")
        self.workspace = mount if self._remap else self.host_workspace

    def spec(self, extras: SandboxExtras = NO_EXTRAS, cwd: Path | None = None) -> SandboxSpec:
        environment, policy = self._task.environment, self._policy
        if own := extras.workspace_env:
            passed = tuple(name for name in environment.pass_env if name not in own)
            environment = replace(environment, env={**environment.env, **own}, pass_env=passed)
        if hosts := (*environment.allow_hosts, *extras.hosts):
            policy = replace(policy, allow_hosts=(*policy.allow_hosts, *hosts))
        online = bool(policy.allow_hosts) or not self._backend.capabilities.filters_egress
        env = self._plan.variables(environment, self.workspace, self.home, online=online)
        if self.context:
            env["BAKEOFF_CONTEXT"] = str(self.context)
        number = next(self._sandboxes)
        state = self.folder / f"sandbox-{number}"
        if number == 0:  # after an agent's settings were written, and before anything runs
            link_allowed_paths(policy, self.host_home, self._plan.home if self._overlay else None)
        mounts = (*self._mounts(state), *extras.mounts)
        spec = SandboxSpec(state, cwd or self.workspace, mounts, env, policy, environment.image)
        if (verifier := self._task.verifier) and verifier.service and verifier.service.start:
            spec = replace(spec, own_ports=tuple(verifier.service.ports))
        return with_variables(spec, environment, extras.env)

    async def freeze(self) -> Candidate:
        reader = Reader(self.host_workspace, self._store)
        candidate, self.left_out = await on_disk(lambda: self._read(reader), "freeze the workspace")
        return candidate

    def peek(self, store: Store, *, names_only: bool = False) -> Candidate:
        reader = LiveReader(self.host_workspace, store, names_only=names_only)
        reader.trust_times(self._filled_ns, self._kept)
        return self._read(reader)[0]

    @property
    def layout(self) -> str:
        """A key of what the folder is made from. A workspace resumes only if it is unchanged."""
        shared_paths = [
            (str(shared_dir.source), shared_dir.path) for shared_dir in self._plan.shared_dirs
        ]
        return key_of(str(self._plan.start.folder), shared_paths, self._overlay, self._upper)

    def can_resume(self) -> bool:
        """Return whether the folder was filled completely, and with this workspace's layout."""
        link = self.folder / "layout"
        return link.is_symlink() and os.readlink(link) == self.layout

    def fill(self, candidate: Candidate) -> None:
        """Create the files, the home and the shared folders. This blocks."""
        plan, self._kept = self._plan, candidate.changed.keys()
        rebuild(self._store, plan.start, candidate, self.host_workspace, upper=self._upper)
        if plan.home and not self._overlay:
            copy(plan.home, self.host_home, keep_times=True)
        self.host_home.mkdir(exist_ok=True)
        if not plan.home:
            plan.write_mirror_files(self.host_home)
        if self._task.context:
            self._store.extract(self._store.tree(self._task.context), self.folder / "context")
        for shared_dir, root, _, layer in self._shared_dirs():
            paths = (*parents(shared_dir.path), shared_dir.path)
            if not any(_is_in_the_way(root / path) for path in paths):
                self._share(shared_dir, Path(make_parents(root, shared_dir.path, set())), layer)
        (self.folder / "layout").symlink_to(self.layout)
        self._filled_ns = (self.folder / "layout").lstat().st_ctime_ns

    def _share(self, shared_dir: SharedDir, place: Path, layer: Path) -> None:
        """Put a shared folder at `place`: as an overlay that writes to `layer`, or a copy."""
        if self._overlay and shared_dir.suits_overlay:
            place.mkdir(exist_ok=True)
            shared_dir.make_layer(layer)
            shared_dir.relocate(layer, self.workspace)
        else:
            shared_dir.copy_to(place, self._policy.deny_read)
            shared_dir.relocate(place, self.workspace)

    def _shared_dirs(self) -> Iterator[tuple[SharedDir, Path, Path, Path]]:
        """Yield each shared folder, its root on the host and in a sandbox, and its upper layer."""
        for index, shared_dir in enumerate(self._plan.shared_dirs):
            yield shared_dir, self.host_workspace, self.workspace, self.folder / f"lent-{index}"
        for index, shared_dir in enumerate(self._plan.home_shared_dirs):
            yield shared_dir, self.host_home, self.home, self.folder / f"lent-home-{index}"

    def _mounts(self, state: Path) -> Iterator[Mount]:
        """Yield the mounts of one sandbox. `state` is that sandbox's own folder on the host."""

        def writable_mount(lower: Path | None, upper: Path, target: Path) -> Mount:
            if not lower:
                return Mount(upper, target, "write")
            # Sandboxes share an upper layer but not a `work` folder, which each mount empties.
            layer = state / f"layer-{upper.name}"
            layer.mkdir(parents=True, exist_ok=True)
            remove(layer / "upper")
            (layer / "upper").symlink_to(upper)
            return Mount(lower, target, "overlay", layer)

        plan = self._plan
        if not self._task.environment.image:
            if is_within(self.workspace, _SOURCES) and not self.workspace.exists():
                yield Mount(NO_FOLDER, _SOURCES)  # an empty folder, to hold the mount point
            yield from (
                Mount(path, path) for path in plan.readable if not is_within(path, self.workspace)
            )
        objects = plan.seed / "objects"
        yield Mount(objects, OBJECTS_INSIDE if self._remap else objects)
        lower = plan.start.folder if self._upper else None
        yield writable_mount(lower, self.host_workspace, self.workspace)
        yield writable_mount(plan.home if self._overlay else None, self.host_home, self.home)
        for shared_dir, _, root, layer in self._shared_dirs():
            if layer.exists():
                yield writable_mount(shared_dir.source, layer, root / shared_dir.path)
        if self.context:
            yield Mount(self.folder / "context", self.context)

    def _read(self, reader: Reader) -> tuple[Candidate, tuple[str, ...]]:
        """Return the changes as a candidate, and the new paths that were left out of it."""
        plan, task, root = self._plan, self._task, self.host_workspace
        shared_paths = {shared_dir.path for shared_dir in plan.shared_dirs}
        base = self._store.tree(task.base)
        rules = IgnoreRules(plan.seed, task, base, root, self._kept) if task.drop_ignored else None
        left_out: list[str] = []

        def skip(path: str) -> bool:
            if in_git(path):
                left_out.extend([path] if path != ".git" else [])
                return True
            if path in shared_paths or is_cache(path) or has_marker(root, path):
                return True
            if not is_named_like_dependencies(path):
                return False
            # A `node_modules` that was written by hand, for a test, can be added with `git add -f`.
            is_added = rules and path in rules.added
            return not is_added or has_marker(root, path, ecosystems().installer_files)

        candidate = freeze(
            self._store,
            plan.start,
            task.base,
            root,
            upper=self._upper,
            left_out=skip,
            ignored=rules.ignored if rules else None,
            # A race's patch goes to git, which records only the executable bit.
            usual_mode=None if rules else stat.S_IMODE(self.folder.stat().st_mode),
            on_dropped=left_out.append,
            reader=reader,
        )
        if rules and plan.start.tree is not base:
            # Ignored files that `setup` generated stay out of the patch, even if they were edited.
            generated = set(rules.ignored([path for path in candidate.changed if path not in base]))
            changed = {
                path: entry for path, entry in candidate.changed.items() if path not in generated
            }
            deleted = tuple(path for path in candidate.deleted if path in base)
            candidate = Candidate(task.base, changed, deleted)
            left_out += generated
        return candidate, group_by_folder(left_out, itertools.chain(base, candidate.changed))


def _is_in_the_way(path: Path) -> bool:
    """Return whether the candidate put a file, link or deletion where a shared folder goes."""
    return path.is_symlink() or (path.exists() and not path.is_dir())
