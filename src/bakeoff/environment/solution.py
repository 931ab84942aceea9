"""The candidate that a task's reference solution makes."""

from bakeoff.core.candidate import Candidate
from bakeoff.core.errors import UsageError
from bakeoff.core.isolation import Needs
from bakeoff.core.task import Task
from bakeoff.environment.installing import run_script
from bakeoff.environment.workbench import on_disk
from bakeoff.environment.workshop import Workshop
from bakeoff.workspace import laid_over


async def solve(workshop: Workshop, task: Task) -> Candidate:
    if not task.solution:
        raise UsageError(f"{task.id} has no reference solution", "add one in its solution/ folder")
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
