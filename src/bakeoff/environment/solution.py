"""The candidate that a task's reference solution makes."""

from bakeoff.core.candidate import Candidate
from bakeoff.core.errors import InfrastructureError, UsageError
from bakeoff.core.isolation import Needs
from bakeoff.core.outcomes import Stop
from bakeoff.core.task import Task
from bakeoff.environment.bench import on_disk
from bakeoff.environment.installing import TIMEOUT_SECONDS, run_script
from bakeoff.environment.workshop import Workshop
from bakeoff.workspace import laid_over


async def solve(workshop: Workshop, task: Task) -> Candidate:
    if not task.solution:
        raise UsageError(f"{task.id} has no reference solution", "add one in its solution/ folder")
    if task.environment.container:
        return await _solve_in_image(workshop, task)
    store = workshop.store
    base, files = store.tree(task.base), store.tree(task.solution)
    if "solve.sh" not in files:
        return Candidate.between(task.base, base, laid_over(base, files))
    async with await workshop.bench(task) as bench:
        mount = bench.stage("solution", "read")
        await on_disk(lambda: store.lay(files, mount.source), "stage the solution")
        needs = Needs((mount,), {"BAKEOFF_SOLUTION": str(mount.target)})
        await run_script(bench, f"{task.id}: solve.sh", 'bash "$BAKEOFF_SOLUTION/solve.sh"', needs)
        return await bench.freeze()


async def _solve_in_image(workshop: Workshop, task: Task) -> Candidate:
    """As in Harbor, the script's exit status is ignored: the tests say whether it worked."""
    assert task.solution and task.environment.container
    role = task.environment.container.solution
    async with await workshop.image_bench(task) as bench:
        try:
            await bench.run_hidden("/solution/solve.sh", task.solution, role, TIMEOUT_SECONDS)
        except Stop as stop:
            raise InfrastructureError(f"{task.id}: solve.sh was stopped: {stop.message}") from None
        return await bench.freeze()
