"""Decide when to retry a failed model call.

A call first uses its own retries, with exponential backoff. If they all fail, the model is marked
as down, and all of its callers wait for the outage to end.
"""

import asyncio
import math
import random
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING

from bakeoff.core.agent import Endpoint
from bakeoff.core.events import Noted
from bakeoff.core.text import duration
from bakeoff.core.trial_meter import TrialMeter
from bakeoff.llm.errors import LONG_WAIT_SECONDS, CallError, CallTimeout

if TYPE_CHECKING:
    from bakeoff.llm.hub import ModelHub

FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 30.0
TIMEOUT_RETRIES = 2
"""How many times a call that timed out is retried. Each try may be billed in full."""


class EndpointHealth:
    """The outage state of one model at one endpoint, shared by all of its callers."""

    def __init__(self) -> None:
        self.outage: CallError | None = None
        self.last_success_at = -math.inf
        """When the latest successful request was sent."""
        self._down_at = self._probed_at = 0.0
        self._probe_lock = asyncio.Lock()
        self._recovered = asyncio.Event()

    def record_success(self, sent_at: float) -> None:
        """Note a successful request. It ends an outage if it was sent after the outage began."""
        self.last_success_at = max(self.last_success_at, sent_at)
        if self.outage and sent_at > self._down_at:
            self.outage = None
            self._recovered.set()

    def start_outage(self, error: CallError) -> None:
        self.outage = error
        self._down_at = self._probed_at = time.monotonic()
        self._recovered.clear()

    def remaining_wait(self, wait_seconds: float) -> float:
        """Return how much of `wait_seconds` is left since the outage began, or 0 with no outage."""
        return self._down_at + wait_seconds - time.monotonic() if self.outage else 0

    async def wait_to_probe(self, wait_seconds: float) -> None:
        """Wait until the outage ends, `wait_seconds` have passed, or this caller may test it.

        Callers take turns to test whether the model is back, so that one request that always
        fails cannot block the others.
        """
        async with self._probe_lock:
            lasted = self._probed_at - self._down_at
            pause = min(2 * FIRST_PAUSE_SECONDS + lasted / 2, LONGEST_PAUSE_SECONDS)
            delay = min(
                self._probed_at + pause - time.monotonic(), self.remaining_wait(wait_seconds)
            )
            with suppress(TimeoutError):
                await asyncio.wait_for(self._recovered.wait(), delay)
            self._probed_at = time.monotonic()


class RetryPolicy:
    """Paces the tries of one model call, and decides when to give up."""

    def __init__(self, hub: "ModelHub", endpoint: Endpoint, meter: TrialMeter) -> None:
        self._hub, self._endpoint, self._meter = hub, endpoint, meter
        self._health = hub.health[endpoint]
        self._outage_wait = meter.limits.outage_wait_seconds
        self._failures = self._timeouts = 0
        self._first_failed_at = self._failed_at = math.inf
        self._probing = False
        """Whether this call is waiting out an outage.

        The trial gives up its slot meanwhile, so its probes check the limits and the budget
        without waiting for a slot again.
        """

    @asynccontextmanager
    async def one_try(self) -> AsyncIterator[Callable[[], None]]:
        """Wait until a request may be sent, and record how the block that sends it ends.

        Raise `Stop` if a limit or the budget is used up. The block signals failure by raising
        `CallError`, and calls the yielded function whenever content arrives.
        """
        meter = self._meter
        await self._wait_until_allowed()
        # The call is closed last, because `--wall` may end the trial as soon as it is.
        async with (
            AsyncExitStack() as stack,
            self._hub.admit(self._endpoint, meter.paused) as admission,
        ):
            if admission.queued:
                await meter.permit(is_probe=self._probing)
            worked = meter.worked_seconds
            on_content = stack.enter_context(meter.open_call())
            try:
                yield on_content
            except CallError as error:
                admission.report(error)
                meter.refund(max(meter.worked_seconds - worked, 0))
                raise
            admission.report(None)
            self._health.record_success(admission.at)

    async def should_retry(self, error: CallError) -> bool:
        """Return whether to try again after an error, sleeping first if a backoff is due."""
        health, now = self._health, time.monotonic()
        others_succeeded = health.last_success_at > self._failed_at
        self._first_failed_at, self._failed_at = min(self._first_failed_at, now), now
        if not error.retryable:
            return False
        if isinstance(error, CallTimeout):  # no outage: the model may only be slow
            self._timeouts += 1
            if self._timeouts > min(TIMEOUT_RETRIES, self._meter.limits.retries):
                return False
            await self._back_off(error, self._timeouts)
            return True
        if health.outage:
            return health.remaining_wait(self._outage_wait) > 0
        # A rate limit does not use up a retry while other requests are getting through.
        if not (error.kind == "rate" and others_succeeded):
            self._failures += 1
        if error.kind != "quota" and self._failures <= self._meter.limits.retries:
            await self._back_off(error, self._failures)
            return True
        if others_succeeded and (
            error.kind != "quota" or now - self._first_failed_at > self._outage_wait
        ):
            return False  # other requests succeed, so this is not an outage
        if self._outage_wait:  # if outages are not waited out, later calls keep their own retries
            health.start_outage(error)
        return self._outage_wait > 0

    def describe(self, error: CallError) -> str:
        return f"{self._endpoint.base_url}: {error.describe(self._hub.redact)}"

    async def _wait_until_allowed(self) -> None:
        """Check the trial's limits and budget, and during an outage wait for a turn to probe."""
        health, meter = self._health, self._meter
        await meter.permit(is_probe=self._probing)
        if health.outage and (left := health.remaining_wait(self._outage_wait)) > 0:
            if not self._probing:
                text = f"{self.describe(health.outage)}; waiting for up to {duration(left)}"
                await meter.emit(Noted("outage", text))
            self._probing = True
            with meter.paused():
                await health.wait_to_probe(self._outage_wait)
            await meter.permit(is_probe=True)
        if self._probing and not health.outage:
            self._probing, self._failures = False, 0
            await meter.permit()

    async def _back_off(self, error: CallError, failures: int) -> None:
        pause = min(FIRST_PAUSE_SECONDS * 2 ** min(failures - 1, 16), LONGEST_PAUSE_SECONDS)
        pause *= random.uniform(0.5, 1)
        if error.wait is not None and error.wait <= LONG_WAIT_SECONDS:
            pause = error.wait or pause / 10
        text = f"{self.describe(error)}; trying again in {duration(pause)}"
        await self._meter.emit(Noted("retry", text))
        with self._meter.paused():
            await asyncio.sleep(pause)
