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
        task, agent = self.task, self.agent
        return f"{task.id}/{task.version}/{agent.name}/{agent.reasoning}/{self.repeat}"
