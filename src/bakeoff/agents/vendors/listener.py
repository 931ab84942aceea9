"""Read the JSON events that a CLI prints while it runs.

With an API key, the gateway records the transcript and the usage, and these events supply only the
session id, the summary and how the run ended. With a login there is no gateway, so the transcript
and the usage come from these events too, and from the CLI's log files.
"""

import json
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

from bakeoff.agents.vendors.adapter import Adapter
from bakeoff.agents.vendors.login_usage import LoginUsage
from bakeoff.agents.vendors.logs import LogFollower
from bakeoff.agents.vendors.outages import LoginRetryPolicy
from bakeoff.agents.vendors.sessions import session_events
from bakeoff.agents.vendors.transcript import Transcript
from bakeoff.core.events import Event, Identified, Metered, Observed, Replied, Tally
from bakeoff.core.protocols import Attempt
from bakeoff.core.usage import UNKNOWN_USAGE, CostSource, Usage, least_trusted
from bakeoff.llm.unlisted import UnlistedCalls

# The agent can print or log anything, and the CLI may change, so an unreadable line is skipped.
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


@dataclass(frozen=True)
class LoginRun:
    """The state of an attempt that uses a login, and so has no gateway."""

    token: str
    retries: LoginRetryPolicy
    recorded: list[Event] = field(default_factory=list)
    """The sessions and usage that this attempt's runs have recorded so far."""


class OutputListener:
    """Turns the output of one CLI run into trial events.

    Use it with `async with`, so that a step that is still open when the CLI ends is recorded.
    """

    def __init__(
        self, attempt: Attempt, adapter: Adapter, login: LoginRun | None, session: str | None
    ) -> None:
        earlier = Usage()
        if login and session and adapter.counts_earlier_usage:
            events = [*attempt.earlier, *attempt.trial.history, *login.recorded]
            earlier = Tally.of(session_events(events, session)).usage
        self.transcript = Transcript(session)
        self.lines = 0
        self._meter = attempt.allowance
        self._adapter = adapter
        self._login = login
        self._log = LogFollower(attempt.host_home, adapter.log_pattern)
        self._replies = self._calls = 0
        self._sent_at = time.monotonic()
        """About when the CLI sent its latest model call: at its start, or after a tool's result."""
        self._worked_before_call = self._meter.worked_seconds
        self._awaits_call = False
        """Whether a tool has finished, and the next call has not been permitted yet."""
        self.usage = LoginUsage(attempt.trial.agent, earlier, guess=self._meter.has_cap)
        self._unlisted = UnlistedCalls(attempt.trial.agent, self._meter.used.usage.cost_source)

    async def __aenter__(self) -> Self:
        self.read_log()  # what is already there is from earlier runs
        self.transcript.usage, self.transcript.failure = [], None
        return self

    async def __aexit__(self, *_: object) -> None:
        transcript = self.transcript
        transcript.end_step()
        self.read_log()
        await self._record()
        if not self._login:
            return
        if transcript.totals:
            for usage in self.usage.add_totals(transcript.totals):
                await self._emit(Metered(usage))
            for model, usage in self.usage.by_model.items():
                self._unlisted.add(model, usage)
            if repriced := self._unlisted.reprice(transcript.reported_costs()):
                await self._meter.emit(repriced)
        elif transcript.open_call:  # its output tokens never arrived
            usage = self.usage.add_call(transcript.open_call)
            source = least_trusted(usage.cost_source, CostSource.ESTIMATED)
            await self._emit(Metered(replace(usage, cost_source=source)))
        elif self._replies and not self._calls:
            await self._emit(Metered(UNKNOWN_USAGE))

    async def on_line(self, line: str) -> None:
        """Handle one line of the CLI's output. Raise `Stop` if the trial has reached a limit."""
        self.lines += 1
        transcript, session = self.transcript, self.transcript.session
        self.read_log()
        with suppress(*_UNREADABLE):
            self._adapter.read_event(dict(json.loads(self.redact(line))), transcript)
        if transcript.session != session:
            await self._emit(Identified(session=transcript.session))
        if await self._record():
            await self._meter.permit()
            self._sent_at, self._worked_before_call = time.monotonic(), self._meter.worked_seconds

    def read_log(self) -> None:
        """Under a login, update the transcript with what the CLI has logged since the last call."""
        if self._login and self._adapter.log_pattern:
            for line in self._log.new_lines():
                with suppress(*_UNREADABLE):
                    self._adapter.read_log(self.redact(line), self.transcript)

    def refund_failed_call(self) -> None:
        """Take the time that the CLI spent on its last call, and on retrying it, off the clock."""
        self._meter.refund(max(self._meter.worked_seconds - self._worked_before_call, 0))

    def redact(self, text: str) -> str:
        return text.replace(self._login.token, "[login]") if self._login else text

    async def _emit(self, event: Identified | Metered) -> None:
        if self._login:
            self._login.recorded.append(event)
        await self._meter.emit(event)

    async def _record(self) -> bool:
        """With a login, emit the transcript's new events and usage. Otherwise discard them.

        Return whether a model call is about to follow, as one does after a tool's result.
        """
        transcript = self.transcript
        events, transcript.events = transcript.events, []
        calls, transcript.usage = transcript.usage, []
        started = transcript.take_started_calls()
        if not self._login:
            return False
        for event in (*events, *started):
            if isinstance(event, Replied):
                self._replies += 1
                self._login.retries.record_reply(self._sent_at)
            await self._meter.emit(event)
        for call in calls:
            self._calls += 1
            await self._emit(Metered(self.usage.add_call(call)))
        self._awaits_call |= any(isinstance(event, Observed) for event in events)
        if not self._awaits_call or (self._adapter.reports_usage_last and not calls):
            return False
        self._awaits_call = False
        return True
