"""Runs a task's `setup` and caches what it made. A cache entry contains:

workspace/   the files as `setup` left them
lent/        the dependencies that it installed, to be shared with workspaces
home/        its home folder
made.json    the workspace's path and tree, and the paths in lent/

"lent" means shared. The name is kept so that existing cache entries stay readable.
"""

import json
from dataclasses import replace
from pathlib import Path

from bakeoff.core.candidate import Entry
from bakeoff.core.errors import InfrastructureError
from bakeoff.core.files import write_json
from bakeoff.core.isolation import SandboxExtras
from bakeoff.core.outcomes import Stop
from bakeoff.core.task import Task
from bakeoff.core.text import one_line
from bakeoff.storage import remove
from bakeoff.storage.changes import StartingDir
from bakeoff.storage.store import Hasher
from bakeoff.workspaces.directory import DirWorkspace
from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.plan import WorkspacePlan
from bakeoff.workspaces.scratch import key_of
from bakeoff.workspaces.seed import in_git
from bakeoff.workspaces.sharing import fingerprint, move_out, share
from bakeoff.workspaces.variables import passed_fingerprint
from bakeoff.workspaces.workspace import Workspace

TIMEOUT_SECONDS = 3600


def setup_key(task: Task, plan: WorkspacePlan) -> str:
    """Return the cache key of a task's `setup`. It covers the whole starting tree."""
    environment = task.environment
    described = (environment.setup, dict(environment.env), environment.mount, environment.image)
    shared = [fingerprint(shared_dir) for shared_dir in plan.shared_dirs]
    shared += filter(None, [passed_fingerprint(environment)])
    return key_of("setup", plan.seed.name, described, shared, list(map(str, plan.readable)))


async def run_script(workspace: Workspace, what: str, command: str, extras: SandboxExtras) -> None:
    """Run one of the task's own scripts. Raises `InfrastructureError` if it fails."""
    refused: dict[str, None] = {}

    async def note(host: str) -> None:
        refused[host] = None

    try:
        async with workspace.sandbox(extras, on_refused=note) as sandbox:
            done = await sandbox.run(command, timeout=TIMEOUT_SECONDS)
    except Stop as stop:
        raise InfrastructureError(f"{what} was stopped: {stop.message}", stop.hint) from None
    if done.exit_code:
        ending = "timed out" if done.timed_out else f"failed with status {done.exit_code}"
        last = one_line(done.output.strip()[-200:])
        flags = " ".join(f"--allow-host {host}" for host in refused)
        hint = f"it was refused a host; to allow that, add {flags}" if flags else "correct it"
        message = f"{what} {ending}: {last}" if last else f"{what} {ending}"
        raise InfrastructureError(message, hint, done.output)


def save_setup(workspace: DirWorkspace, plan: WorkspacePlan) -> None:
    """Turn the folder of a workspace in which `setup` has run into a cache entry."""
    folder, root = workspace.folder, workspace.host_workspace
    shared_paths = (shared_dir.path for shared_dir in plan.shared_dirs)
    moved = move_out(root, plan.start, shared_paths, folder / "lent")
    caches = (name for ecosystem in ecosystems() for name in ecosystem.installer_caches)
    for path in (workspace.host_home / name for name in caches):
        if path.parent.resolve() == path.parent:  # a link could lead out of the home
            remove(path)
    remove(folder / "sandbox-0")
    tree = Hasher().snapshot(root, in_git)
    write_json(
        folder / "made.json", {"origin": str(workspace.workspace), "lent": moved, "tree": tree}
    )


def plan_after_setup(plan: WorkspacePlan, folder: Path) -> WorkspacePlan:
    """Return `plan`, changed to start from the files that `setup` left in `folder`."""
    saved = json.loads((folder / "made.json").read_text())
    tree = {path: Entry(*fields) for path, fields in saved["tree"].items()}
    return replace(
        plan,
        start=StartingDir(folder / "workspace", tree, is_built=True),
        shared_dirs=tuple(
            share(folder / "lent" / path, path, saved["origin"]) for path in saved["lent"]
        ),
        home_shared_dirs=(),
        home=folder / "home" if any((folder / "home").iterdir()) else None,
    )
