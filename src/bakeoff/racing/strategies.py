"""Runs a race's agents: all to the end, all until one is shown to be right, or one by one."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from bakeoff.core.errors import BakeoffError
from bakeoff.core.outcomes import Status
from bakeoff.core.records import TEST_WRITING, TrialRecord
from bakeoff.core.task import Task
from bakeoff.core.trial import Trial
from bakeoff.engine.check_runner import CheckRunner
from bakeoff.engine.run import Run
from bakeoff.racing.evidence import collect_evidence
from bakeoff.racing.requests import Strategy
from bakeoff.racing.submissions import read_race


@dataclass(frozen=True)
class RaceTrials:
    """The trials of one race, and the ways to run them."""

    runner: CheckRunner
    run: Run
    task: Task
    trials: Sequence[Trial]
    """The racers in the user's order, and then the test writers."""

    async def run_by(self, strategy: Strategy, *, will_verify: bool) -> str | None:
        """Run the trials. Return the name of the candidate that ended the race early, if any.

        With `will_verify`, each candidate is checked as soon as it is frozen.
        """
        if strategy == "cascade":
            return await self._run_cascade()
        if strategy == "first":
            return await self._run_until_first()
        await self.runner.runtime.run_trials(
            self.run, self.trials, on_ended=self._start_checks if will_verify else None
        )
        return None

    async def _run_cascade(self) -> str | None:
        """Run the racers one by one until one is proven right. The writers run with the first."""
        writers = [trial for trial in self.trials if trial.task.id == TEST_WRITING]
        racers = [trial for trial in self.trials if trial.task.id != TEST_WRITING]
        self.run.control.expect(self.trials)
        for number, racer in enumerate(racers):
            await self.runner.runtime.run_trials(self.run, [racer, *(() if number else writers)])
            if racer is not racers[-1] and (leader := await self._leader_with_evidence()):
                return leader
        return None

    async def _run_until_first(self) -> str | None:
        """Run all trials at once, and cancel the rest when a candidate is proven right."""
        leader: asyncio.Future[str] = asyncio.get_running_loop().create_future()

        async def look_for_leader() -> None:
            if (name := await self._leader_with_evidence()) and not leader.done():
                leader.set_result(name)

        def on_ended(record: TrialRecord) -> None:
            if not leader.done():
                self.runner.start(("look", record.id), look_for_leader)

        try:
            async with asyncio.TaskGroup() as group:
                work = group.create_task(
                    self.runner.runtime.run_trials(self.run, self.trials, on_ended=on_ended)
                )
                either: list[asyncio.Future[Any]] = [work, leader]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                stopped_early = work.cancel()
        except ExceptionGroup as errors:  # callers catch `BakeoffError`, and not a group
            raise errors.exceptions[0] from None
        return leader.result() if stopped_early else None

    def _start_checks(self, record: TrialRecord) -> None:
        if record.status is Status.COMPLETED:
            self.runner.start(("look", record.id), self._leader_with_evidence)

    async def _leader_with_evidence(self) -> str | None:
        """Return the best of the finished candidates, if tests show that it is right."""
        project = self.runner.project
        records = project.ledger.records(self.run.id)
        racers, writers = await read_race(project, records, finished_only=True)
        # An error can be ignored here, because the verification that follows raises it again.
        with suppress(BakeoffError):
            evidence = await collect_evidence(self.runner, self.task, racers, writers)
            return evidence.proven_leader
        return None
