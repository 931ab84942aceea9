"""The events that a running trial reports, and their totals.

In order, a trial's events are its transcript. The class and field names are the stored format.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from bakeoff.core.agent_files import AgentFiles
from bakeoff.core.candidate import Digest
from bakeoff.core.outcomes import ExitStatus, Limit, Verdict
from bakeoff.core.usage import CostSource, Usage, least_trusted


@dataclass(frozen=True, kw_only=True)
class Event:
    """The base class of everything that a trial reports."""

    time: float = 0.0
    """Seconds since the epoch."""
    clock: float = 0.0
    """How many seconds this attempt has worked so far, not counting pauses."""


Emit: TypeAlias = Callable[[Event], Awaitable[bool]]
"""Records an event. It returns once the event is written, with False if the budget is used up."""


@dataclass(frozen=True)
class Started(Event):
    """The agent begins an attempt at the task."""

    sandbox: str
    attempt: int = 1
    restarted: bool = False
    """Whether the earlier attempts' files were lost, so their conversation is discarded."""
    renewed: bool = False
    """Whether the step, time and cost limits start again from zero."""
    image: str | None = None


@dataclass(frozen=True)
class Identified(Event):
    """Reports the agent's version, the files that it names, or a session to resume."""

    version: str | None = None
    session: str | None = None
    files: AgentFiles = field(default_factory=dict)
    session_files: Digest | None = None
    """The tree of the session's files in the home, stored so that a revision can continue it."""


@dataclass(frozen=True)
class Prompted(Event):
    """A system or user message was sent to the model."""

    role: Literal["system", "user"]
    text: str


@dataclass(frozen=True)
class Asking(Event):
    """A paid model call is about to be made. This only checks the budget, and is not stored."""

    is_probe: bool = field(default=False, metadata={"exclude": True})
    """Whether the call tests if an outage is over. The trial needs no slot for that."""


@dataclass(frozen=True)
class Reserving(Event):
    """A call is ready to be sent, and waits until the budget has room for its likely cost.

    This is not stored.
    """

    ticket: int
    request_bytes: int
    estimate_usd: float
    """What the model's price says that the call will cost, or 0 if it has no price."""


@dataclass(frozen=True)
class Released(Event):
    """The call with this ticket is over, and its cost is recorded. This is not stored."""

    ticket: int
    answered: bool = False


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request to run a tool."""

    id: str
    name: str
    arguments: str
    """The JSON text as the model wrote it, which may be invalid."""


@dataclass(frozen=True)
class Calling(Event):
    """A CLI starts a tool call whose `Replied` will come only with the result. It is not stored."""

    call: ToolCall


@dataclass(frozen=True)
class Replied(Event):
    """The model replied, which counts as one step.

    If `usage` is None, separate `Metered` events carry the cost.
    """

    text: str
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    usage: Usage | None = None
    cut_off: bool = False
    echo: dict[str, Any] | None = None
    """Data that the provider needs back in later requests, such as reasoning signatures."""


@dataclass(frozen=True)
class Metered(Event):
    """Tokens were used by a model call that is not recorded as a step."""

    usage: Usage
    failed: bool = False
    """Whether the provider charged for the call without giving a reply."""


@dataclass(frozen=True)
class Repriced(Event):
    """A CLI has reported the cost of calls for which Bakeoff had no price."""

    usage: Usage
    """The change to the trial's cost. It has no tokens."""
    total_source: CostSource
    """The source of the trial's whole cost from now on."""


@dataclass(frozen=True)
class Running(Event):
    """A command is about to start. If no `Observed` follows, it was interrupted."""

    command: str
    call_id: str | None = None


@dataclass(frozen=True)
class Observed(Event):
    """A command or tool call finished, with this output for the model."""

    text: str
    call_id: str | None = None
    exit_code: int | None = None
    timed_out: bool = False


@dataclass(frozen=True)
class Noted(Event):
    """A note for the user, which the model does not see.

    For `refused_host`, the text is the host. For `used`, it is one of `Variant.tools`. A `caveat`
    says why the trial may not test its variant's files.
    """

    topic: Literal[
        "retry",
        "outage",
        "refused_host",
        "compacted",
        "unsigned",
        "warning",
        "info",
        "used",
        "caveat",
    ]
    text: str


@dataclass(frozen=True)
class Ended(Event):
    """The agent has stopped. `message` is its summary if it submitted, and otherwise the reason."""

    exit_status: ExitStatus
    message: str = ""
    hint: str = ""
    limit: Limit | None = None


@dataclass(frozen=True)
class Frozen(Event):
    """The workspace's changes were stored as a candidate, whether or not the agent submitted."""

    candidate: Digest
    diff: Digest
    """The digest of the patch that is exported as `diff.patch`."""
    left_out: tuple[str, ...] = ()
    """New paths that were left out of the candidate, apart from caches and dependencies."""


@dataclass(frozen=True)
class Verifying(Event):
    """Verification begins."""


@dataclass(frozen=True)
class Verified(Event):
    """Verification finished with this verdict."""

    verdict: Verdict


STOPPED = Ended(ExitStatus.INTERRUPTED, "it was stopped", "run again to resume")
STOPPED_BY_USER = Ended(ExitStatus.INTERRUPTED, "stopped by the user", "run again to resume")
OUT_OF_BUDGET = Ended(ExitStatus.INTERRUPTED, "the budget ran out", "run again to resume")

EVENT_TYPES: dict[str, type[Event]] = {
    kind.__name__.lower(): kind for kind in Event.__subclasses__()
}


def since_restart(events: Sequence[Event]) -> Sequence[Event]:
    """Return the events since the last restart. Earlier ones refer to files that were lost."""
    for index in range(len(events) - 1, -1, -1):
        event = events[index]
        if isinstance(event, Started) and event.restarted:
            return events[index:]
    return events


def saved_session(events: Sequence[Event]) -> Digest | None:
    """Return the tree of session files that the latest attempt stored, if it stored one."""
    for event in reversed(events):
        if isinstance(event, Started):
            break
        if isinstance(event, Identified) and event.session_files:
            return event.session_files
    return None


def usage_of(event: Event) -> Usage | None:
    """Return the tokens and cost that an event carries, if any."""
    return event.usage if isinstance(event, Replied | Metered | Repriced) else None


class Spending:
    """Adds up the usage in the events of several owners, such as trials."""

    def __init__(self) -> None:
        self.total = Usage()
        self._sources: dict[str, CostSource] = {}
        """The source of each owner's cost, which `Repriced` can improve."""

    def add(self, event: Event, owner: str = "") -> Usage | None:
        """Add the event's usage to the total and return it. Return None if it has no usage."""
        if not (usage := usage_of(event)):
            return None
        self.total += usage
        if isinstance(event, Repriced):
            self._sources[owner] = event.total_source
            self.total = replace(self.total, cost_source=least_trusted(*self._sources.values()))
        else:
            earlier = self._sources.get(owner, usage.cost_source)
            self._sources[owner] = least_trusted(earlier, usage.cost_source)
        return usage


@dataclass
class Tally:
    """The steps, time and spend of a trial, added up from its events.

    The limits and the ledger both use this class, so that they count in the same way.
    """

    steps: int = 0
    usage: Usage = Usage()
    last_context_tokens: int | None = None
    earlier_seconds: float = 0.0
    clock: float = 0.0

    @classmethod
    def of(cls, events: Iterable[Event]) -> "Tally":
        tally = cls()
        for event in events:
            tally.add(event)
        return tally

    @property
    def seconds(self) -> float:
        return self.earlier_seconds + self.clock

    def add(self, event: Event) -> None:
        if isinstance(event, Started):
            self.earlier_seconds, self.clock = self.seconds, 0.0
            if event.restarted:  # the earlier work is discarded, but its cost still counts
                self.steps, self.earlier_seconds = 0, 0.0
        self.clock = max(self.clock, event.clock)
        self.steps += isinstance(event, Replied)
        if isinstance(event, Repriced):
            self.usage = replace(self.usage + event.usage, cost_source=event.total_source)
        elif usage := usage_of(event):
            self.usage += usage
            self.last_context_tokens = usage.prompt_tokens
