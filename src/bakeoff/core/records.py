"""The records that the ledger keeps of trials and runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, TypeAlias

from bakeoff.core.agent import AgentSpec, Limits
from bakeoff.core.agent_files import AgentFiles
from bakeoff.core.candidate import Candidate, Digest
from bakeoff.core.errors import UsageError
from bakeoff.core.events import STOPPED_BY_USER
from bakeoff.core.outcomes import (
    ExitStatus,
    FailureCause,
    Limit,
    Outcome,
    Status,
    Verdict,
    has_finished,
    outcome_of,
)
from bakeoff.core.trial import trial_key
from bakeoff.core.usage import Usage

RunStatus: TypeAlias = Literal["running", "succeeded", "failed", "errored", "aborted"]
Row: TypeAlias = dict[str, str | int | float | bool | None]

RACING = "run"
"""The task id of a race's racers."""
TEST_WRITING = "tests"
"""The task id of a race's test writers."""
STAGES = frozenset({Status.PENDING, Status.GENERATING, Status.FROZEN, Status.VERIFYING})
ROW_FIELDS = (
    *("id", "task", "task_version", "agent", "model", "reasoning", "repeat", "status"),
    *("exit_status", "steps", "seconds", "sandbox", "prompt_tokens", "cached_tokens"),
    *("completion_tokens", "reasoning_tokens", "last_context_tokens", "cost_usd", "cost_source"),
    *("verification_status", "verification_score", "solved_score", "verification_hard_pass"),
    *("solved", "failure_owner", "dir", "failure_cause"),
)


@dataclass(frozen=True, slots=True, weakref_slot=True)
class TrialRecord:
    """The stored state of a trial: what it ran with, how far it got and what it cost."""

    id: str
    task: str
    task_version: str
    agent: AgentSpec
    repeat: int
    dir: str
    """The trial's folder, relative to the root."""
    limits: Limits = Limits()
    inputs: Mapping[str, Digest] = field(default_factory=dict)
    """Hashes of the prompt, the workspace, the agent and the verifier."""
    status: Status = Status.PENDING
    exit_status: ExitStatus | None = None
    message: str = ""
    """The agent's summary if it submitted, and otherwise the reason that it stopped."""
    hint: str = ""
    steps: int = 0
    seconds: float = 0.0
    usage: Usage = Usage()
    last_context_tokens: int | None = None
    sandbox: str | None = None
    image: str | None = None
    agent_version: str | None = None
    refused_hosts: tuple[str, ...] = ()
    external_service: bool = False
    candidate: Digest | None = None
    verdict: Verdict = Verdict()
    """The verdict without its checks and log, which are in the trial's `verifier.json`."""
    left_out: tuple[str, ...] = ()
    """New paths that were left out of the candidate, apart from caches and dependencies."""
    agent_files: AgentFiles = field(default_factory=dict)
    """The files that the agent's command, arguments and binary named."""
    used: tuple[str, ...] = ()
    """Those of its variant's skills and MCP servers that the agent used. See `Variant.tools`."""
    limit: Limit | None = None
    """The limit that stopped the agent, if one did."""
    caveats: tuple[str, ...] = ()
    """The reasons why the trial may not test its variant's files."""

    def __post_init__(self) -> None:
        _require_inside_root(self.id, self.dir)

    @property
    def key(self) -> str:
        return trial_key(self.task, self.task_version, self.agent, self.repeat)

    @property
    def outcome(self) -> Outcome:
        if self.status in STAGES or self.status is Status.INTERRUPTED:
            return Outcome(self.status, None, None, retried=True)
        return outcome_of(self.exit_status, self.verdict.status, self.verdict.owner)

    @property
    def was_stopped(self) -> bool:
        """Whether the user ended the trial with `bakeoff stop`."""
        is_cut_off = self.exit_status is ExitStatus.INTERRUPTED
        return is_cut_off and self.message == STOPPED_BY_USER.message

    @property
    def failure_cause(self) -> FailureCause | None:
        """Why the trial is unsolved. None if it is solved, or is left out of the rates."""
        if self.outcome.solved is not False:
            return None
        if self.exit_status is not ExitStatus.SUBMITTED:
            return FailureCause.NOT_SUBMITTED
        if self.candidate == _unchanged(self.inputs.get("workspace", "")):
            return FailureCause.NO_CHANGE
        return self.verdict.cause or FailureCause.OTHER

    def row(self) -> Row:
        """Return the trial's public fields, as they appear in `metrics.csv` and in `--json`."""
        agent, usage, verdict, outcome = self.agent, self.usage, self.verdict, self.outcome
        values = (
            *(self.id, self.task, self.task_version, agent.name, agent.model, agent.reasoning),
            *(self.repeat, self.status, self.exit_status, self.steps, round(self.seconds, 3)),
            *(self.sandbox, usage.prompt_tokens, usage.cached_tokens, usage.completion_tokens),
            *(usage.reasoning_tokens, self.last_context_tokens, usage.cost_usd, usage.cost_source),
            *(verdict.status, verdict.score, "NA" if verdict.score is None else verdict.score),
            *(verdict.hard_pass, outcome.solved, outcome.owner, self.dir, self.failure_cause),
        )
        return dict(zip(ROW_FIELDS, values, strict=True))


@dataclass(frozen=True)
class RunRecord:
    """The stored state of one invocation of a command, such as `bench` or `run`."""

    id: str
    command: str
    started: float
    status: RunStatus = "running"
    ended: float | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    """What the command stores about the run, as JSON. Read it with `RunDetails.of`."""

    def __post_init__(self) -> None:
        _require_inside_root(self.id)


def has_work(record: TrialRecord) -> bool:
    """Return whether the agent took a step or finished.

    Until it has, the user may fix the task or the agent without giving it a new name or version.
    """
    return record.steps > 0 or has_finished(record.exit_status)


@lru_cache(maxsize=4096)
def _unchanged(base: Digest) -> Digest:
    """Return the digest of the candidate that changes nothing in this tree."""
    return Candidate(base).digest


def _require_inside_root(*paths: str) -> None:
    """Raise if a stored id or folder would lead out of the root when used as a path."""
    for path in paths:
        if path.startswith("/") or ".." in path.split("/"):
            raise UsageError(
                f"the ledger names {path!r}, which is outside its root",
                "Bakeoff never writes that, so do not use this root; nothing was changed",
            )
