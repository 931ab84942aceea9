"""Makes the instruction of a change, and checks the task before it is written."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bakeoff.core.text import one_line
from bakeoff.mining.change import Change
from bakeoff.mining.history import Commit
from bakeoff.mining.instruction import compose_instruction, is_thin, join_messages
from bakeoff.mining.issue_text import describe_issues, fix_lines, without_template
from bakeoff.mining.issues import Issue
from bakeoff.mining.journal import Dropped
from bakeoff.mining.message_noise import without_noise
from bakeoff.mining.proof import Proof
from bakeoff.quality.checks import strength_of
from bakeoff.quality.fairness import check_fairness
from bakeoff.quality.findings import Finding, instruction_hash
from bakeoff.storage import Store
from bakeoff.workspaces import WorkspaceFactory


@dataclass(frozen=True)
class Instruction:
    """The text of an instruction.md, with what the fairness check says of it."""

    text: str
    source: str
    """Where the description came from: `messages`, `issue`, `model` or `spec`."""
    fairness: Finding
    is_thin: bool = False
    model: str | None = None
    review_reasons: tuple[str, ...] = ()
    """The reasons in `fairness` that came from a model's review."""

    def metadata(self) -> dict[str, object]:
        """Return the keys for `[metadata]`. A key that should be absent is None."""
        return {
            "instruction": self.source,
            "instruction_hash": instruction_hash(self.text),
            "model": self.model,
            "thin": self.is_thin,
            "review_reasons": list(self.review_reasons) or None,
            "review_hash": instruction_hash(self.text) if self.review_reasons else None,
        }


def complete_instruction(
    store: Store, change: Change, description: str, source: str, failing: Sequence[str] = ()
) -> Instruction:
    """Add what the tests need to a description, and check the result's fairness. This blocks."""
    task = replace(change.task(), instruction=description)
    fairness = check_fairness(store, task, change.source, failing)
    text = compose_instruction(description, fairness.additions)
    return Instruction(text, source, Finding.of(fairness.problems), is_thin(description))


def commit_instruction(
    store: Store,
    commit: Commit,
    change: Change,
    issues: Sequence[Issue],
    failing: Sequence[str] = (),
) -> Instruction:
    """Return the instruction that a commit's messages and its issues make. This blocks."""
    messages = without_noise([without_template(message) for message in commit.messages])
    text, source = join_messages(messages), "messages"
    fix = fix_lines(store, change.source, store.tree(change.files)) if issues else set()
    if described := describe_issues(issues, join_messages(commit.messages), fix):
        text, source = f"{text}\n\n{described}", "issue"
    return complete_instruction(store, change, text, source, failing)


def require_passed(finding: Finding, reason: str) -> None:
    """Raise `Dropped` with `reason` unless a check passed."""
    if finding.status != "passed":
        raise Dropped(reason, one_line("; ".join(finding.reasons), 400))


async def change_strength(factory: WorkspaceFactory, change: Change, proof: Proof) -> Finding:
    """Run the strength check on the task that a proven change makes."""
    task = change.task()
    assert task.verifier
    if proof.names_tests:
        verifier = replace(
            task.verifier,
            format="junit",
            fail_to_pass=tuple(proof.fail_to_pass),
            pass_to_pass=tuple(proof.pass_to_pass),
        )
        task = replace(task, verifier=verifier)
    return await strength_of(
        factory,
        task,
        change.source,
        proof.fixed,
        proof.seconds,
        proof.passes_alone,
        proof.all_tests,
    )
