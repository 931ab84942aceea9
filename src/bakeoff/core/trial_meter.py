"""Records the events of one attempt at a trial, and enforces the trial's limits."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, replace

from bakeoff.core.agent import Limits
from bakeoff.core.events import (
    OUT_OF_BUDGET,
    Asking,
    Emit,
    Event,
    Metered,
    Released,
    Reserving,
    Started,
    Tally,
    usage_of,
)
from bakeoff.core.outcomes import ExitStatus, Limit, Stop
from bakeoff.core.reservations import Reservations
from bakeoff.core.text import dollars

_TICK_SECONDS = 1.0
_SUSPENDED_AFTER_SECONDS = 5.0


@dataclass(eq=False)
class _OpenCall:
    """A model call in flight. Its times are on the working-time clock."""

    sent_at: float
    content_at: float


class TrialMeter:
    """Counts an attempt's steps, working time and cost as it passes events to the engine.

    `history` holds the events of earlier attempts, which count toward the same limits. With
    `has_budget`, the engine is also sent `Reserving` and `Released` for each call.
    """

    def __init__(
        self, limits: Limits, emit: Emit, history: Sequence[Event] = (), *, has_budget: bool = False
    ) -> None:
        self.limits = limits
        self.used = Tally()
        self._emit = emit
        self._worked = 0.0
        self._read_at = time.monotonic()
        self._pauses = 0
        self._answered_usd = 0.0
        """The cost of the calls that were answered."""
        self._failed_usd = 0.0
        """The cost of this attempt's failed calls. With earlier ones, it could never resume."""
        self._is_failed_estimated = False
        self._has_budget = has_budget
        self._reservations = Reservations(
            limits.max_cost_usd, lambda: self._answered_usd + self._failed_usd
        )
        self._tickets = itertools.count()
        self._unrecorded: list[int] = []
        """The tickets of answered calls whose cost has not been emitted yet."""
        self._open_calls: set[_OpenCall] = set()
        self._call_progressed = asyncio.Event()
        for event in history:
            self._count(event)

    @property
    def has_cap(self) -> bool:
        """Whether `--budget` or `--max-cost` applies."""
        return self._has_budget or self.limits.max_cost_usd > 0

    async def emit(self, event: Event) -> bool:
        """Write an event to the transcript, and return False if the budget is used up."""
        event = replace(event, time=time.time(), clock=round(self._clock(), 3))
        self._count(event)
        within_budget = await self._emit(event)
        if self._unrecorded and usage_of(event):
            await self._release_unrecorded()
        return within_budget

    async def permit(self, *, is_probe: bool = False) -> None:
        """Raise `Stop` if a limit or the budget is used up. Call it before each paid request."""
        limits, used = self.limits, self.used
        if limits.steps and used.steps >= limits.steps:
            raise _exceeded(f"used all {limits.steps} steps", "--steps", Limit.STEPS)
        if limits.max_cost_usd:
            self._check_cost(limits.max_cost_usd)
        with self.paused():  # the scheduler may not answer until this trial has a slot again
            await self._ask(Asking(is_probe))

    @asynccontextmanager
    async def reserved(
        self, request_bytes: int, estimate_usd: float, *, until_recorded: bool = False
    ) -> AsyncIterator[None]:
        """Hold the likely cost of one call while the block sends it and emits its cost.

        Wait for other calls to end if they hold what is left of a cap, and raise `Stop` if they
        spend it. The block must not wait for a slot or a rate limiter, which a waiting call may
        hold. Set `until_recorded` if a reply's cost is emitted only after the block.
        """
        await self._release_unrecorded()
        call, answered = Reserving(next(self._tickets), request_bytes, estimate_usd), False
        try:
            with self.paused():
                if self.limits.max_cost_usd and not await self._reservations.reserve(call):
                    self._check_cost(self.limits.max_cost_usd)
                if self._has_budget:
                    await self._ask(call)
            yield
            answered = True
        finally:
            if answered and until_recorded:
                self._unrecorded.append(call.ticket)
            else:
                await self._release(Released(call.ticket, answered))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the working-time clock, such as while the agent is queued or waiting to retry."""
        self._clock()
        self._pauses += 1
        try:
            yield
        finally:
            self._clock()
            self._pauses -= 1

    @property
    def worked_seconds(self) -> float:
        """This attempt's working time so far."""
        return self._clock()

    def refund(self, seconds: float) -> None:
        """Take a failed call's time off the clock, so a provider's delay costs the agent none."""
        self._worked = max(self._clock() - seconds, 0.0)

    @contextmanager
    def open_call(self) -> Iterator[Callable[[], None]]:
        """Count the block as a model call, and yield a function to call when content arrives."""
        call = _OpenCall(self._clock(), self._clock())

        def on_content() -> None:
            call.content_at = self._clock()
            self._call_progressed.set()

        self._open_calls.add(call)
        try:
            yield on_content
        finally:
            self._open_calls.remove(call)
            self._call_progressed.set()

    async def expiry(self) -> Stop:
        """Wait until the wall-clock limit is reached, and return the `Stop` to raise.

        A model that thinks and a provider that has stalled are both silent. So a call in flight
        is waited for: content shows that the time was the agent's, and a failure refunds it.
        """
        wall = self.limits.wall_seconds or float("inf")
        while True:
            while (left := wall - self.used.earlier_seconds - self._clock()) > 0:
                before = time.monotonic()
                await asyncio.sleep(min(max(left, 0.01), _TICK_SECONDS))
                if time.monotonic() - before > _SUSPENDED_AFTER_SECONDS:  # Ctrl-Z or system sleep
                    self._read_at = time.monotonic()
            if stalled := await self._find_stalled_call(wall):
                self.refund(self._clock() - stalled.sent_at)
                return Stop(
                    ExitStatus.MODEL_ERROR,
                    f"the provider sent nothing of a reply for {wall:g} s, which is all of --wall",
                    "if the model thinks for that long, raise --wall; run again to resume",
                )
            if self.used.earlier_seconds + self._clock() >= wall:
                return _exceeded(f"used all {wall:g} s", "--wall", Limit.TIME)

    async def _find_stalled_call(self, seconds: float) -> _OpenCall | None:
        """Wait until a call in flight progresses, or return one that is silent for `seconds`."""
        if not self._open_calls:
            return None
        call = min(self._open_calls, key=lambda call: call.content_at)
        self._call_progressed.clear()
        try:
            async with asyncio.timeout(call.content_at + seconds - self._clock()):
                await self._call_progressed.wait()
        except TimeoutError:
            return call
        return None

    async def _ask(self, question: Asking | Reserving) -> None:
        """Send an event that needs budget to the engine, and raise `Stop` if there is none."""
        if not await self._emit(question):
            raise Stop(ExitStatus.INTERRUPTED, OUT_OF_BUDGET.message, OUT_OF_BUDGET.hint)

    async def _release(self, ended: Released) -> None:
        self._reservations.release(ended)
        if self._has_budget:
            await self._emit(ended)

    async def _release_unrecorded(self) -> None:
        while self._unrecorded:
            await self._release(Released(self._unrecorded.pop(), answered=True))

    def _check_cost(self, limit: float) -> None:
        """Raise `Stop` at the cost limit. It is the provider's error if failed calls reached it."""
        if self._answered_usd >= limit:
            raise _exceeded(f"reached its cost limit of ${limit:g}", "--max-cost", Limit.COST)
        if self._answered_usd + self._failed_usd >= limit:
            cost = dollars(self._failed_usd, self._is_failed_estimated)
            raise Stop(
                ExitStatus.MODEL_ERROR,
                f"calls that gave no reply cost {cost}, which used up the cost limit of ${limit:g}",
                "if they timed out, raise --request-timeout; run the same command again to resume",
            )

    def _clock(self) -> float:
        """Bring the working time up to date, and return it in seconds."""
        now = time.monotonic()
        if not self._pauses:
            self._worked += now - self._read_at
        self._read_at = now
        return self._worked

    def _count(self, event: Event) -> None:
        """Add an event to the steps, time and costs that the limits apply to."""
        if isinstance(event, Started) and (event.renewed or event.restarted):
            self.used, self._answered_usd = Tally(), 0.0
        self.used.add(event)
        if isinstance(event, Started):
            self._failed_usd, self._is_failed_estimated = 0.0, False
        elif usage := usage_of(event):
            self._reservations.learn(usage.capped_usd)
            if isinstance(event, Metered) and event.failed:
                self._failed_usd += usage.capped_usd
                self._is_failed_estimated |= usage.is_estimated
            else:
                self._answered_usd += usage.capped_usd


def _exceeded(what: str, flag: str, limit: Limit) -> Stop:
    return Stop(ExitStatus.LIMITS_EXCEEDED, f"the agent {what}", f"raise {flag}", limit)
