"""The fairness check: whether a task's instruction says what its failing tests demand."""

from collections.abc import Sequence
from dataclasses import dataclass

from bakeoff.core.candidate import Candidate
from bakeoff.core.task import Task
from bakeoff.quality.names import needed_names
from bakeoff.storage import Store


@dataclass(frozen=True)
class Fairness:
    """What a task's instruction lacks."""

    additions: str = ""
    """Markdown to append to the instruction. It gives no part of the fix away."""
    problems: tuple[str, ...] = ()
    """Why the task is unfair even with the additions."""
    missing: tuple[str, ...] = ()
    """Why the task is unfair as long as the additions are not made."""


def check_fairness(
    store: Store, task: Task, reference: Candidate | None, failing: Sequence[str] = ()
) -> Fairness:
    """Compare what the tests `failing` demand with the instruction and the starting tree.

    With no test named, every new or changed test counts. This function blocks and runs nothing.
    """
    if not (reference and task.verifier and task.verifier.files):
        return Fairness()
    additions = needed_names(store, reference, store.tree(task.verifier.files))
    if additions in task.prompt:
        return Fairness()
    return Fairness(additions, missing=("the tests use names that the instruction lacks",))
