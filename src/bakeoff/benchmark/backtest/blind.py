"""Copies from a benchmark only what a race could have known.

`picking.py` is given nothing but these copies, so no verifier, solution or verdict can reach a
pick. Fields are copied by name, which also leaves out any field that is added later.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bakeoff.core.outcomes import Status
from bakeoff.core.records import RACING, TrialRecord
from bakeoff.core.task import Task
from bakeoff.report.backtest.picks import lineups_to_pick
from bakeoff.report.standings import task_of


@dataclass(frozen=True)
class BlindRace:
    """One trial of each agent on one task, as a race would have seen them."""

    name: str
    """The benchmark's `task@version`."""
    repeat: int
    task: Task
    records: Sequence[TrialRecord]
    lineups: Sequence[tuple[str, ...]]
    """The sets of agents to pick among. The first has them all."""


def blind_race(task: Task, checks: Mapping[str, str], trials: Sequence[TrialRecord]) -> BlindRace:
    """Return a task and its trials without the verifier, the solution and the verdicts."""
    visible = Task(
        id=task.id,
        version=task.version,
        instruction=task.prompt,
        base=task.base,
        environment=task.environment,
        context=task.context,
        drop_ignored=task.drop_ignored,
        checks=checks,
    )
    records = [_blind_record(trial) for trial in sorted(trials, key=lambda trial: trial.agent.key)]
    return BlindRace(
        task_of(trials[0]), trials[0].repeat, visible, records, lineups_to_pick(trials)
    )


def _blind_record(trial: TrialRecord) -> TrialRecord:
    return TrialRecord(
        trial.id,
        RACING,
        "1",
        trial.agent,
        1,
        trial.dir,
        status=Status.COMPLETED,
        exit_status=trial.exit_status,
        message=trial.message,
        candidate=trial.candidate,
    )
