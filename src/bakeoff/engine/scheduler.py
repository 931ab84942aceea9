"""Decides how much of a command's work runs at once. All of `--max-parallel` is applied here."""

import asyncio
import resource
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager

from bakeoff.core.protocols import Executor
from bakeoff.core.records import TrialRecord
from bakeoff.core.trial import Trial
from bakeoff.engine.local import LocalExecutor, cores
from bakeoff.engine.monitor import Monitor
from bakeoff.engine.project import Project
from bakeoff.engine.run import Run
from bakeoff.engine.trial_queue import OnEnded, TrialQueue

DEFAULT_PARALLEL_AGENTS = 8
_FILES_PER_JOB = 12
_SPARE_FILES = 256


class Scheduler:
    """Runs at most `--max-parallel` jobs at once, where 0 means no limit.

    A job is an agent at work, a race's check, a task being checked, or a commit being mined.
    Without the flag, 8 agents run at once, because they mostly wait for a model. The other jobs
    run tests, so they default to one per core.
    """

    def __init__(self, project: Project, executor: Executor) -> None:
        self._project = project
        self._executor = executor
        self._job_slots = asyncio.Semaphore(min(self._limit(cores()), _jobs_within_file_limit()))
        self._running_jobs = 0
        self._monitor = Monitor(
            executor.live_workspaces if isinstance(executor, LocalExecutor) else None
        )

    async def run_trials(
        self,
        run: Run,
        trials: Sequence[Trial],
        records: Mapping[str, TrialRecord],
        *,
        regrade: bool = False,
        on_ended: OnEnded | None = None,
    ) -> None:
        """Return once every trial has ended. `records` has each trial's record, by its id."""
        parallel = min(len(trials), self._limit(DEFAULT_PARALLEL_AGENTS))
        if parallel > (possible := _jobs_within_file_limit()):
            hard_limit = _hard_file_limit()
            self._project.observer.warning(
                f"the limit of {hard_limit:,} open files allows {possible:,} trials at once; "
                "raise it with `ulimit -Hn`"
            )
            parallel = possible
        _raise_file_limit(parallel)
        run.control.monitor = self._monitor
        self._project.observer.monitored(self._monitor.look)
        queue = TrialQueue(self._project, self._executor, run, parallel, on_ended, regrade=regrade)
        await queue.run(trials, records)

    @asynccontextmanager
    async def job_slot(self) -> AsyncIterator[None]:
        """Wait until one more job may run, and count the `with` block as that job."""
        await self._acquire()
        try:
            yield
        finally:
            self._release()

    async def start_job(
        self, group: asyncio.TaskGroup, job: Callable[[], Awaitable[None]]
    ) -> asyncio.Task[None]:
        """Wait until one more job may run, start it in `group` and return its task.

        Use this when the jobs come from a long or lazy sequence, which should not be read ahead.
        """

        async def run_job() -> None:
            await job()

        await self._acquire()
        task = group.create_task(run_job())
        task.add_done_callback(lambda _: self._release())
        return task

    async def _acquire(self) -> None:
        await self._job_slots.acquire()
        self._running_jobs += 1
        _raise_file_limit(self._running_jobs)

    def _release(self) -> None:
        self._running_jobs -= 1
        self._job_slots.release()

    def _limit(self, default: int) -> int:
        """Return `--max-parallel` as a number of jobs, or `default` if it was not given."""
        asked = self._project.options.max_parallel
        return default if asked is None else asked or sys.maxsize


def _hard_file_limit() -> int:
    """Return the most open files that this process may ask for. Negative means no limit."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    # macOS reports no limit, but refuses a request for more than its OPEN_MAX.
    return min(hard, 10_240) if sys.platform == "darwin" else hard


def _jobs_within_file_limit() -> int:
    """Return how many jobs can run at once under the hard limit on open files."""
    hard = _hard_file_limit()
    return sys.maxsize if hard < 0 else max(1, (hard - _SPARE_FILES) // _FILES_PER_JOB)


def _raise_file_limit(jobs: int) -> None:
    """Raise the soft limit on open files to what this many jobs need, up to the hard limit."""
    needed = jobs * _FILES_PER_JOB + _SPARE_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if (ceiling := _hard_file_limit()) >= 0:
        needed = min(needed, ceiling)
    if 0 <= soft < needed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
