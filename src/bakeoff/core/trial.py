"""A trial, as the description that is sent to wherever it runs."""

from dataclasses import dataclass

from bakeoff.core.agent import AgentSpec, Limits
from bakeoff.core.candidate import Digest
from bakeoff.core.events import Event
from bakeoff.core.outcomes import ExitStatus
from bakeoff.core.task import Task


@dataclass(frozen=True)
class Trial:
    """One agent's one attempt at one task. The driver fills in the fields from `id` on."""

    task: Task
    agent: AgentSpec
    limits: Limits = Limits()
    repeat: int = 1
    verify_unsubmitted: bool = False

    id: str = ""
    attempt: int = 1
    history: tuple[Event, ...] = ()
    exit_status: ExitStatus | None = None
    """Set when the agent's work is over and need not be taken up again."""
    candidate: Digest | None = None
    """The workspace as of the end of `history`, if it was frozen then."""
    renewed: bool = False
    """The limits count afresh."""

    @property
    def key(self) -> str:
        return trial_key(self.task.id, self.task.version, self.agent, self.repeat)


def trial_key(task: str, version: str, agent: AgentSpec, repeat: int) -> str:
    return f"{task}/{version}/{agent.name}/{agent.reasoning}/{repeat}"


def scratch_name(trial_id: str, attempt: int) -> str:
    """By this name a later attempt finds the files of one that was killed."""
    return f"{trial_id}-{attempt}"
