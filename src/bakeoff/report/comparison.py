"""Compare two roots of results, paired by task and agent, and say what could not be compared."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from bakeoff.core.agent_names import AgentNames
from bakeoff.core.outcomes import VerificationStatus
from bakeoff.core.records import TrialRecord
from bakeoff.core.text import count
from bakeoff.report import stats
from bakeoff.report.advice import comparison_warnings, join_names
from bakeoff.report.changes import Difference, changes
from bakeoff.report.standings import Standing, task_of

_TASK_INPUTS = ("prompt", "workspace", "environment", "verifier")


@dataclass(frozen=True)
class Comparison:
    """How each agent's results in a new root differ from those in a base root."""

    changes: list[Difference]
    changed_tasks: list[str]
    """The ids of the tasks that are left out, because they are not the same in both roots."""
    unmeasured: list[str]
    """The agents of both roots that have too few paired tasks to be cleared of a regression."""
    omissions: list[str]
    """A sentence for each kind of agent, task or trial that is left out."""
    names: AgentNames = field(default_factory=AgentNames, compare=False)

    @cached_property
    def warnings(self) -> list[str]:
        checks = _copied_trials, _too_few_tasks, _changed_conditions
        return [*self.omissions, *(line for check in checks for line in check(self.changes))]

    @property
    def regressions(self) -> list[Difference]:
        return [change for change in self.changes if change.verdict == "worse"]

    @property
    def headline(self) -> str:
        if worse := [change.new.key for change in self.regressions]:
            return f"{join_names(worse)} got worse"
        if self.unmeasured:
            return f"too little to compare for {join_names(self.unmeasured)}"
        return "no proven regression"

    def to_json(self) -> dict[str, Any]:
        return {
            "comparisons": [change.to_json() for change in self.changes],
            "changed_tasks": self.changed_tasks,
            "unmeasured": self.unmeasured,
            "warnings": self.warnings,
        }


def compare_roots(base: Sequence[TrialRecord], new: Sequence[TrialRecord]) -> Comparison:
    """Compare the trials of two roots. Tasks that changed between them are left out."""
    changed = _changed_tasks(base, new)
    before, after = _by_agent(base), _by_agent(new)
    shared = sorted(before.keys() & after.keys())

    def unchanged(agent: Standing) -> Standing:
        return Standing([record for record in agent.records if task_of(record) not in changed])

    differences = changes([(unchanged(after[key]), unchanged(before[key])) for key in shared])
    paired = {change.new.key: change.pair.tasks for change in differences}
    left_out = sorted({record.task for record in new if task_of(record) in changed})
    omissions = list(_unpaired(before, after, left_out))
    unmeasured = []
    for key in shared:
        tried = len(_task_ids(before[key].records) & _task_ids(after[key].records))
        if key not in paired or 2 * paired[key] < tried:
            unmeasured.append(key)
            omissions.append(
                f"{key} could be compared on {paired.get(key, 0):,} of the "
                f"{count(tried, 'task')} that it has in both roots."
            )
    return Comparison(differences, left_out, unmeasured, omissions, AgentNames.of([*base, *new]))


def _by_agent(records: Sequence[TrialRecord]) -> dict[str, Standing]:
    grouped = defaultdict(list)
    for record in records:
        grouped[record.agent.key].append(record)
    return {key: Standing(trials) for key, trials in grouped.items()}


def _task_ids(records: Sequence[TrialRecord]) -> set[str]:
    return {record.task for record in records}


def _changed_tasks(base: Sequence[TrialRecord], new: Sequence[TrialRecord]) -> set[str]:
    """Return each `task@version` whose contents differ, or that the base has in another version."""
    hashes = defaultdict(set)
    for record in (*base, *new):
        if record.outcome.solved is None:
            continue
        verified = record.verdict.status is not VerificationStatus.NOT_RUN
        for name in record.inputs.keys() & _TASK_INPUTS:
            if verified or name != "verifier":  # a regrade leaves the old hash in other trials
                hashes[task_of(record), name].add(record.inputs[name])
    ids, versions = _task_ids(base), set(map(task_of, base))
    renewed = {task_of(record) for record in new if record.task in ids} - versions
    return renewed | {task for (task, _), digests in hashes.items() if len(digests) > 1}


def _unpaired(
    before: dict[str, Standing], after: dict[str, Standing], changed: Sequence[str]
) -> Iterator[str]:
    """Yield a warning for each kind of agent, task or trial that the comparison leaves out."""
    if changed:
        yield f"Left out, because the task changed between the roots: {join_names(changed)}."
    for name, mine, theirs in (("base", before, after), ("new", after, before)):
        if agents := sorted(mine.keys() - theirs.keys()):
            yield f"Only the {name} root has results of {join_names(agents)}."
        for key in sorted(mine.keys() & theirs.keys()):
            agent = mine[key]
            if tasks := sorted(_task_ids(agent.records) - _task_ids(theirs[key].records)):
                yield f"Only the {name} root has {key} on {join_names(tasks)}."
            if unscored := len(agent.records) - len(agent.counted):
                yield (
                    f"{key} has no score for {unscored:,} of {count(len(agent.records), 'trial')} "
                    f"in the {name} root ({len(agent.errored):,} ended in an error)."
                )


def _copied_trials(differences: Sequence[Difference]) -> Iterator[str]:
    """Yield a warning for each agent that is compared with itself, as after copying a root."""
    for change in differences:
        earlier = {record.id for record in change.base.counted}
        if copies := sum(record.id in earlier for record in change.new.counted):
            yield (
                f"Both roots hold the same {count(copies, 'trial')} of {change.new.key}, which "
                "hides any change: run `bakeoff bench` into an empty --bench-root."
            )


def _too_few_tasks(differences: Sequence[Difference]) -> Iterator[str]:
    """Yield a warning for each agent that would not be called worse even if it lost every task."""
    for change in differences:
        tasks = change.pair.tasks
        family = sum(other.pair.control == change.pair.control for other in differences)
        needed, alone = _fewest_tasks(family), _fewest_tasks(1)
        if change.verdict == "unclear" and tasks < needed:
            remedy = f"it takes at least {needed}"
            if alone < needed:
                remedy += (
                    f" when {family} agents are compared. Add tasks, or compare fewer agents: "
                    f"with --agent {change.new.key} it takes {alone}"
                )
            yield f"{change.new.key} has too few tasks ({tasks}) to show a regression: {remedy}."


def _fewest_tasks(agents: int) -> int:
    """Return how many tasks one of so many agents must lose, winning none, to be called worse."""
    tasks = 1
    while stats.mcnemar(0, tasks) * agents >= stats.ALPHA:
        tasks += 1
    return tasks


def _changed_conditions(differences: Sequence[Difference]) -> Iterator[str]:
    """Yield the report's warnings about each agent's paired trials, taken from both roots."""
    warnings: list[str] = []
    for change in differences:
        sides = change.base, change.new
        trials = [trial for side in sides for task in change.tasks for trial in side.by_task[task]]
        warnings += comparison_warnings([Standing(trials)], trials)
    yield from dict.fromkeys(warnings)
