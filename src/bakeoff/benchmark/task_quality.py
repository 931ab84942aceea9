"""The part of `tasks check` that reports fairness and strength, and records them in the task."""

from dataclasses import dataclass
from typing import get_args

from bakeoff.core.candidate import Candidate
from bakeoff.core.errors import BakeoffError, UsageError
from bakeoff.quality.facts import missing_facts
from bakeoff.quality.findings import Findings, Status, checked_hashes, instruction_hash
from bakeoff.quality.review import Review
from bakeoff.storage import Store
from bakeoff.tasks import LoadedTask, load_task, project_file
from bakeoff.tasks.writing import update_metadata

_FAIRNESS_HINT = "say it in the instruction, or loosen the tests; then check again"
_STRENGTH_HINT = "add a test that such a solution fails; then check again"


@dataclass(frozen=True)
class Problem:
    """Something that is wrong with a task, and how to fix it."""

    message: str
    hint: str = ""
    log: str = ""


def flags_of(findings: Findings, additions: str) -> tuple[Problem, ...]:
    """Return each reason for which a task is flagged. `additions` is what its instruction lacks."""
    flags = []
    if findings.fairness.status == "flagged":
        *others, last = findings.fairness.reasons
        flags += [Problem(f"unfair: {reason}", _FAIRNESS_HINT) for reason in others]
        flags.append(Problem(f"unfair: {last}", _FAIRNESS_HINT, additions))
    if findings.strength.status == "flagged":
        reasons = findings.strength.reasons
        flags += [Problem(f"weakly tested: {reason}", _STRENGTH_HINT) for reason in reasons]
    return tuple(flags)


def record_findings(
    store: Store,
    loaded: LoadedTask,
    findings: Findings,
    reference: Candidate | None,
    review: Review | None = None,
) -> None:
    """Write findings into a task's `[metadata]`, and any missing facts. This blocks.

    Raise `UsageError`, and leave the file as it was, if that cannot be done without changing the
    task: its results would no longer count.
    """
    task, folder, labels = loaded.task, loaded.folder, loaded.labels
    assert folder
    file = project_file(folder)
    if not file or file.name not in ("project.toml", "task.toml"):
        raise UsageError("its format has no [metadata]")
    for key in ("quality", "fairness", "strength"):
        if not set(labels.get(key, ())) <= set(get_args(Status)):
            raise UsageError(f'its [metadata] has its own "{key}"; rename that key')
    values = missing_facts(store, loaded, reference) | checked_hashes(task)
    if review and review.is_usable:
        values["review_reasons"] = [*review.problems, *review.missing] or None
        values["review_hash"] = instruction_hash(task.instruction)
    is_hashed = bool(task.verifier and task.verifier.format == "json")
    try:
        saved, before = file.read_bytes(), load_task(folder, store).task
        update_metadata(file, values | findings.metadata(), unhashed=is_hashed)
    except OSError as error:
        raise UsageError(f"cannot write {file}: {error.strerror}") from None
    try:
        is_same = load_task(folder, store).task == before
    except BakeoffError:
        is_same = False
    if not is_same:
        file.write_bytes(saved)
        raise UsageError(f"writing them into {file} would change the task")
