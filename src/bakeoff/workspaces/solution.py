"""Turns a task's reference solution into a candidate."""

from bakeoff.core.candidate import Candidate
from bakeoff.core.errors import InfrastructureError, UsageError
from bakeoff.core.isolation import SandboxExtras
from bakeoff.core.outcomes import Stop
from bakeoff.core.task import Task
from bakeoff.storage import overlay_trees
from bakeoff.workspaces.factory import WorkspaceFactory
from bakeoff.workspaces.installing import TIMEOUT_SECONDS, run_script
from bakeoff.workspaces.workspace import on_disk


async def solve(factory: WorkspaceFactory, task: Task) -> Candidate:
    """Return the candidate that a task's reference solution produces."""
    if not task.solution:
        raise UsageError(f"{task.id} has no reference solution", "add one in its solution/ folder")
    if task.environment.container:
        return await _solve_in_image(factory, task)
    store = factory.store
    base, files = store.tree(task.base), store.tree(task.solution)
    if "solve.sh" not in files:
        return Candidate.between(task.base, base, overlay_trees(base, files))
    async with await factory.create(task) as workspace:
        mount = workspace.stage("solution", "read")
        await on_disk(lambda: store.extract(files, mount.source), "stage the solution")
        extras = SandboxExtras((mount,), {"BAKEOFF_SOLUTION": str(mount.target)})
        await run_script(
            workspace, f"{task.id}: solve.sh", 'bash "$BAKEOFF_SOLUTION/solve.sh"', extras
        )
        return await workspace.freeze()


async def _solve_in_image(factory: WorkspaceFactory, task: Task) -> Candidate:
    """Run solve.sh in the task's image. As in Harbor, its exit status is ignored."""
    assert task.solution and task.environment.container
    role = task.environment.container.solution
    async with await factory.image_workspace(task) as workspace:
        try:
            await workspace.run_hidden("/solution/solve.sh", task.solution, role, TIMEOUT_SECONDS)
        except Stop as stop:
            raise InfrastructureError(f"{task.id}: solve.sh was stopped: {stop.message}") from None
        return await workspace.freeze()
