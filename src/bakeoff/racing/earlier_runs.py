"""Loads the earlier run that a command such as `verify`, `apply` or `revise` works on."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from bakeoff.core.agent_names import records_by_name
from bakeoff.core.details import RunDetails, RunRef
from bakeoff.core.errors import BakeoffError, UsageError
from bakeoff.core.records import TEST_WRITING, RunRecord, TrialRecord
from bakeoff.core.task import Environment, Task
from bakeoff.core.text import format_paths
from bakeoff.engine.options import Options
from bakeoff.engine.project import Project
from bakeoff.storage import commit_tree
from bakeoff.storage.checkout import starting_tree
from bakeoff.storage.ledger import find_run


def one_source(options: Options, **ids: str | None) -> RunRef:
    """Return the run that the user named with exactly one flag, such as `--run` or `--spec`.

    With `--resume` no flag is allowed and a placeholder is returned, because the resumed run has
    recorded its own source.
    """
    given = [RunRef(command, typed) for command, typed in ids.items() if typed is not None]
    if len(given) != (0 if options.resume else 1):
        flags = ", ".join(f"--{name}" for name in ids)
        raise UsageError(f"give exactly one of {flags} and --resume", "for example: --run last")
    return given[0] if given else RunRef("run")


@dataclass(frozen=True)
class EarlierRun:
    """A race or an operator's run that has ended, with the task that its agents were given."""

    run: RunRecord
    task: Task
    records: dict[str, TrialRecord]
    """Its trials, by the name under which each agent is shown, without those of test writers."""
    writers: Sequence[TrialRecord] = ()

    @cached_property
    def details(self) -> RunDetails:
        return RunDetails.of(self.run)

    @property
    def asked(self) -> str:
        """The user's request, without the directions that Bakeoff added to the prompt."""
        return self.details.asked or self.task.instruction

    @property
    def origin(self) -> RunDetails:
        """The details for a run that builds on this one: the same title, and a link back."""
        inherited = self.details.model_dump(include={"title", "scripted"}, exclude_unset=True)
        return RunDetails(**inherited, made_from=RunRef(self.run.command, self.run.id))


def split_writers(records: Sequence[TrialRecord]) -> tuple[list[TrialRecord], list[TrialRecord]]:
    """Return a run's trials that are not test writers, and then those that are."""
    writers = [record for record in records if record.task == TEST_WRITING]
    return [record for record in records if record.task != TEST_WRITING], writers


def find_ended_run(project: Project, source: RunRef) -> RunRecord:
    """Return the run that `source` names. Raise `UsageError` if it is missing or still running."""
    if not project.has_ledger:
        hint = f"`bakeoff {source.command}` makes one"
        raise UsageError(f"this repository has no {source.command} yet", hint)
    for other in project.ledger.runs():
        if other.id == source.id and other.command != source.command:
            hint = f"`bakeoff list --{source.command}` lists the ones to choose from"
            raise UsageError(f"{other.id} is a {other.command}, not a {source.command}", hint)
    run = find_run(project.ledger, source.id, source.command)
    if run.status == "running":
        raise UsageError(f"the {run.command} {run.id} is still going", "wait for it, or stop it")
    return run


def load_earlier_run(project: Project, source: RunRef) -> EarlierRun:
    """Return the ended run that `source` names, with its task and its trials."""
    run = find_ended_run(project, source)
    records, writers = split_writers(project.ledger.records(run.id))
    if not records:
        raise UsageError(f"the {run.command} {run.id} has no trials", "choose another run")
    writers += map(project.ledger.record, RunDetails.of(run).earlier_writers)
    task = replace(project.ledger.task_of(records[0].id), revision=None)
    return EarlierRun(run, task, records_by_name(records), writers)


def restore_starting_files(project: Project, task: Task) -> None:
    """Put a task's starting files back in the store, if `prune` deleted them. This blocks.

    They are read from the working tree, or else from the commit that the run began on. Raise
    `UsageError` if any is in neither.
    """
    store = project.store

    def missing() -> list[str]:
        entries = store.tree(task.base).items()
        return [
            path for path, entry in entries if entry.type != "dir" and not store.has(entry.sha256)
        ]

    if missing():
        starting_tree(store, project.repository)
    if missing() and task.history:
        project.trust.require([replace(task, environment=Environment())])
        with contextlib.suppress(BakeoffError):  # the commit may be gone
            commit_tree(store, task.history.git_dir, task.history.commit)
    if lost := missing():
        raise UsageError(
            f"the run's starting files were pruned, and some have changed since: "
            f"{format_paths(lost)}",
            "it can still be shown and applied; for anything else, run the agents again",
        )
