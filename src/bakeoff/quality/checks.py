"""Runs the fairness and strength checks on a task, and turns their results into findings."""

from collections.abc import Collection, Sequence

from bakeoff.core.candidate import Candidate
from bakeoff.core.task import Task
from bakeoff.core.testrun import TestId
from bakeoff.quality.fairness import check_fairness
from bakeoff.quality.findings import Finding, instruction_hash
from bakeoff.quality.review import Review
from bakeoff.quality.strength import check_strength
from bakeoff.storage import Store
from bakeoff.tasks import LoadedTask
from bakeoff.workspaces import WorkspaceFactory


def fairness_of(
    store: Store,
    loaded: LoadedTask,
    reference: Candidate | None,
    failing: Sequence[str] = (),
    review: Review | None = None,
) -> tuple[Finding, str]:
    """Return a task's fairness finding, and the text that its instruction lacks. This blocks.

    An earlier review's reasons count until the instruction is edited, or a new review has a
    verdict.
    """
    task, labels = loaded.task, loaded.labels
    assert task.verifier
    fairness = check_fairness(store, task, reference, task.verifier.fail_to_pass or failing)
    reasons = [*fairness.problems, *fairness.missing]
    if review and review.is_usable:
        reasons += [*review.problems, *review.missing]
    elif labels.get("review_hash") == (instruction_hash(task.instruction),):
        reasons += labels.get("review_reasons", ())
    additions = "\n\n".join(filter(None, (fairness.additions, review.additions if review else "")))
    if not reasons and review and not review.is_usable:
        return Finding("unknown", review.problems), additions
    if not (reasons or reference):  # without one, the check sees too little to pass a task
        return Finding("unknown", ("it has no reference solution",)), additions
    return Finding.of(reasons), additions


async def strength_of(
    factory: WorkspaceFactory,
    task: Task,
    reference: Candidate,
    to_fix: Collection[TestId] = (),
    seconds: float | None = None,
    passes_alone: bool | None = None,
    all_tests: Collection[TestId] = (),
) -> Finding:
    """Return the strength finding of a task. `check_strength` describes the arguments."""
    strength = await check_strength(
        factory,
        task,
        reference,
        to_fix,
        seconds=seconds,
        passes_alone=passes_alone,
        all_tests=all_tests,
    )
    if strength.status == "strong":
        return Finding("passed")
    return Finding("flagged" if strength.is_weak else "unknown", (strength.reason,))
