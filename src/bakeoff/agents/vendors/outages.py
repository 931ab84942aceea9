"""Wait out a usage limit or an outage for a CLI that uses a login.

There is no gateway to hold a failed call, so the CLI ends, and its session is resumed afterwards.
"""

import asyncio
import math
from dataclasses import replace

from bakeoff.agents.vendors.adapter import adapter_for
from bakeoff.agents.vendors.failures import UsageLimit
from bakeoff.core.agent import AgentSpec
from bakeoff.core.events import Noted
from bakeoff.core.outcomes import ExitStatus, Stop
from bakeoff.core.text import duration, local_time, one_line
from bakeoff.core.trial_meter import TrialMeter
from bakeoff.llm import CallError, ModelHub
from bakeoff.llm.retry import RetryPolicy


class LoginRetryPolicy(RetryPolicy):
    """A `RetryPolicy` in which one try is one run of a CLI."""

    def __init__(self, hub: ModelHub, spec: AgentSpec, meter: TrialMeter) -> None:
        assert spec.endpoint
        # Each CLI has its own login, so each gets its own outage state.
        super().__init__(hub, replace(spec.endpoint, key_env=f"{spec.kind} login"), meter)
        self._adapter = adapter_for(spec.kind)

    async def wait_to_start(self) -> None:
        """Wait until the CLI may run. Raise `Stop` if its limit resets too late to wait for."""
        limit = self._health.outage
        if isinstance(limit, UsageLimit) and limit.seconds_left:
            if limit.seconds_left > self._health.remaining_wait(self._outage_wait):
                raise self.to_stop(limit)
            await self._meter.emit(Noted("outage", f"{self.describe(limit)}; waiting until then"))
            self._probing = True
            with self._meter.paused():
                await asyncio.sleep(limit.seconds_left)
        await self._wait_until_allowed()

    def record_reply(self, sent_at: float) -> None:
        """Note that the model has answered, which ends an outage for the agent's other trials."""
        self._health.record_success(sent_at)
        self._probing, self._failures = False, 0
        self._first_failed_at = self._failed_at = math.inf

    async def should_retry(self, error: CallError) -> bool:
        self._failures = max(self._failures, self._meter.limits.retries)  # the CLI has retried
        retry = await super().should_retry(error)
        if isinstance(error, UsageLimit) and error.seconds_left:
            if not self._health.outage:
                self._health.start_outage(error)
            self._health.outage = error  # it has the latest reset time
        return retry

    def describe(self, error: CallError) -> str:
        title = self._adapter.title
        if not isinstance(error, UsageLimit):
            return f"{title}: {error.describe(self._hub.redact)}"
        reset = ""
        if error.resets_at and error.seconds_left:
            clock = local_time(error.resets_at)
            reset = f", which resets at {clock}, in {duration(error.seconds_left)}"
        return f"{title} has reached its usage limit{reset}: {one_line(error.message, 300)}"

    def to_stop(self, error: CallError) -> Stop:
        """Return the `Stop` that ends a trial because of this error."""
        message = self.describe(error)
        if isinstance(error, UsageLimit):
            hint = "run the same command again after the reset to resume"
            if error.seconds_left:
                wait = math.ceil(error.seconds_left / 60 + 5) * 60
                hint += f", or now with --outage-wait {wait} to wait for it"
            return Stop(ExitStatus.MODEL_ERROR, message, hint)
        if error.kind == "request":
            renew = self._adapter.login_advice or f"run `{self._adapter.login_command}` again"
            hint = renew if error.status in (401, 403) else "check its model and extra_args"
            return Stop(ExitStatus.REQUEST_ERROR, message, hint)
        stop = error.to_stop(self._endpoint, self._hub.redact)
        return type(stop)(stop.status, message, stop.hint)
