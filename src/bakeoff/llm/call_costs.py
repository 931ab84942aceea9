"""Reserve the likely cost of each model call, and then work out or estimate what it cost.

The model client and the gateway share this, so that every agent is charged in the same way.
"""

import math
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from bakeoff.core.agent import AgentSpec
from bakeoff.core.events import Noted
from bakeoff.core.trial_meter import TrialMeter
from bakeoff.core.usage import CostSource, Usage
from bakeoff.llm.errors import CallError, CallTimeout
from bakeoff.llm.payloads import Json, as_dict, read_count
from bakeoff.llm.prices import expected_model, missing_price_warning, price_usage
from bakeoff.llm.tiers import read_tier
from bakeoff.llm.unlisted import UnlistedCalls
from bakeoff.llm.wires.base import StreamAssembler, Wire

_BYTES_PER_TOKEN = 4
_USUAL_REPLY_TOKENS = 500
"""The assumed length of a reply, until the model has sent one to go by."""
_THINKING_TOKENS_PER_SECOND = 100
_USUAL_OUTPUT_LIMIT = 32_000
"""The assumed output limit of a request that names none."""
_OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")
_NO_CONTENT_EVENTS = 3
"""How many events a stream may send before its first content."""


@dataclass(frozen=True)
class Exchange:
    """One try of a model call: its request, and as much of the reply as has arrived."""

    wire: Wire
    model: str | None
    request: Json
    request_bytes: int
    stream: StreamAssembler
    whole_body: Json | None = None
    """The reply's body, if it arrived in full."""
    silent_seconds: float = 0
    """How long no content had arrived when the call failed."""

    @property
    def output_limit(self) -> int:
        """The most output tokens that the request allows."""
        fields = self.request | as_dict(self.request.get("generationConfig"))
        limits = (read_count(fields, name) for name in _OUTPUT_LIMITS)
        return next(filter(None, limits), _USUAL_OUTPUT_LIMIT)

    @property
    def body(self) -> Json:
        """The reply's body, or as much of it as the stream has delivered."""
        return self.whole_body or self.stream.body()

    def tokens_seen(self) -> int:
        """Estimate the tokens of the reply so far. A stream sends at least one in each event."""
        reply = self.wire.parse_reply(self.body)
        texts = (reply.text, reply.reasoning, *(call.arguments for call in reply.calls))
        by_length = math.ceil(sum(map(len, texts)) / _BYTES_PER_TOKEN)
        return max(by_length, self.stream.events - _NO_CONTENT_EVENTS)


class CallCosts:
    """The costs of the calls that one agent makes in one attempt."""

    def __init__(self, spec: AgentSpec, meter: TrialMeter) -> None:
        self._spec = spec
        self._meter = meter
        self._checked_models = {expected_model(spec)}
        """The models whose price was checked. The agent's own was checked at start-up."""
        self._latest: dict[str | None, tuple[int, Usage]] = {}
        """By model, the request's size and the usage of the latest call that reported one."""
        self._unlisted = UnlistedCalls(spec, meter.used.usage.cost_source)

    @asynccontextmanager
    async def reserved(
        self, model: str | None, request_bytes: int, *, until_recorded: bool = False
    ) -> AsyncIterator[None]:
        """Hold a call's likely cost, as `TrialMeter.reserved` does, if there is a cap."""
        if not self._meter.has_cap:
            yield
            return
        if model not in self._checked_models:
            self._checked_models.add(model)
            if warning := missing_price_warning(self._spec, model):
                await self._meter.emit(Noted("warning", warning))
        likely = self._price(self._likely_tokens(model, request_bytes), model).capped_usd
        async with self._meter.reserved(request_bytes, likely, until_recorded=until_recorded):
            yield

    def of_reply(self, exchange: Exchange) -> Usage:
        """Return the usage of a call that was answered.

        If the stream broke before its usage arrived, the usage is estimated. If the server sent
        none, it is unknown, or estimated when a cap has to count it.
        """
        usage = self._reported_usage(exchange)
        if _is_missing(usage) and (exchange.stream.was_cut or self._meter.has_cap):
            estimate = self._estimate(exchange, usage, exchange.tokens_seen())
            return estimate if estimate.is_estimated else usage
        return self._remember(exchange, usage)

    def of_failure(self, exchange: Exchange, error: BaseException | None) -> Usage | None:
        """Return the usage of a call that failed or was cancelled, or None if it was not billed.

        `error` is None for a response that ended normally and held no reply.
        """
        usage, seen = self._reported_usage(exchange), exchange.tokens_seen()
        has_ended = bool(exchange.whole_body) or exchange.stream.is_finished
        if usage.cost_source is CostSource.REPORTED or (has_ended and not _is_missing(usage)):
            return self._remember(exchange, usage)
        is_refused = isinstance(error, CallError) and (error.status or not error.was_sent)
        if is_refused and not seen and not usage.tokens:
            return None
        if isinstance(error, CallTimeout):
            return self._estimate(exchange, usage, self._tokens_at_timeout(exchange, seen))
        return self._estimate(exchange, usage, seen if seen or is_refused else None)

    async def reprice(self, reported: Mapping[str, Usage]) -> None:
        """Give the calls that had no price the cost that the agent's CLI reports, by model."""
        if event := self._unlisted.reprice(reported):
            await self._meter.emit(event)

    def _tokens_at_timeout(self, exchange: Exchange, seen: int) -> int:
        """Estimate the output of a call that timed out, assuming that the model was thinking.

        A provider may finish and bill a reply that nobody reads, so with a cap this is the
        request's whole output limit.
        """
        if self._meter.has_cap:
            return exchange.output_limit
        thought = math.ceil(exchange.silent_seconds * _THINKING_TOKENS_PER_SECOND)
        usual = self._likely_tokens(exchange.model, exchange.request_bytes).completion_tokens
        return min(max(seen + thought, usual or 0), exchange.output_limit)

    def _reported_usage(self, exchange: Exchange) -> Usage:
        wire, body, guess = exchange.wire, exchange.body, self._meter.has_cap
        return wire.read_usage(body, self._spec, exchange.model, tier=_tier(exchange), guess=guess)

    def _remember(self, exchange: Exchange, usage: Usage) -> Usage:
        """Remember the usage that a server reported, and return it."""
        if usage.has_tokens:
            self._latest[exchange.model] = exchange.request_bytes, usage
        self._unlisted.add(exchange.model, usage)
        return usage

    def _estimate(self, exchange: Exchange, given: Usage, reply_tokens: int | None) -> Usage:
        """Fill in the counts that the server has not `given`, and return them with their cost."""
        model = exchange.model
        likely = self._likely_tokens(model, exchange.request_bytes)
        completion = likely.completion_tokens if reply_tokens is None else reply_tokens
        tokens = replace(
            likely if given.prompt_tokens is None else given,
            completion_tokens=max(completion or 0, given.completion_tokens or 0),
            reasoning_tokens=given.reasoning_tokens or 0,
            cost_source=CostSource.UNKNOWN,
        )
        usage = self._price(tokens, model, _tier(exchange))
        if usage.cost_usd is not None:
            usage = replace(usage, cost_source=CostSource.ESTIMATED)
        self._unlisted.add_other(usage)
        return usage

    def _likely_tokens(self, model: str | None, request_bytes: int) -> Usage:
        """Estimate a call's tokens from its size, and from the model's latest call if any."""
        prompt, cached, completion = request_bytes / _BYTES_PER_TOKEN, 0, _USUAL_REPLY_TOKENS
        if model in self._latest:
            size, latest = self._latest[model]
            prompt = (latest.prompt_tokens or 0) * request_bytes / size
            completion = latest.completion_tokens or 0
            if request_bytes >= size and (latest.cached_tokens or latest.cache_write_tokens):
                cached = latest.prompt_tokens or 0
        return Usage(math.ceil(prompt), cached, 0, completion, cost_source=CostSource.UNKNOWN)

    def _price(
        self, tokens: Usage, model: str | None, tier: Mapping[str, str] | None = None
    ) -> Usage:
        """Price estimated tokens: by a list price, or else at the rate of the latest call."""
        usage = price_usage(tokens, self._spec, model, tier=tier, guess=self._meter.has_cap)
        _, latest = self._latest.get(model, (0, Usage()))
        if latest.cost_source is not CostSource.REPORTED or not latest.tokens:
            return usage
        cost = latest.priced_usd * tokens.tokens / latest.tokens
        return replace(tokens, priced_usd=cost, cost_source=CostSource.ESTIMATED)


def _tier(exchange: Exchange) -> dict[str, str]:
    """Return the tier that served a call: the one that the reply names, or else the request."""
    served = exchange.stream.tier | read_tier(exchange.whole_body or {})
    return read_tier(exchange.request) | served


def _is_missing(usage: Usage) -> bool:
    """Return whether a reply had neither a cost nor token counts."""
    return usage.cost_usd is None and not usage.has_tokens
