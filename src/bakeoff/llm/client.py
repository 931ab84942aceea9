"""The model client: it sends a conversation, retries on errors, and returns the reply."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

from bakeoff.core.agent import AgentSpec
from bakeoff.core.errors import UsageError
from bakeoff.core.events import Metered, Noted, Replied
from bakeoff.core.trial_meter import TrialMeter
from bakeoff.core.usage import UNKNOWN_USAGE, Usage
from bakeoff.llm.call_costs import CallCosts, Exchange
from bakeoff.llm.conversation import Conversation
from bakeoff.llm.errors import CallError, classify_response, find_error, refusal_error
from bakeoff.llm.hub import ModelHub
from bakeoff.llm.payloads import Json, as_dict, dump, parse
from bakeoff.llm.prices import unknown_cost_warning
from bakeoff.llm.progress import CallProgress
from bakeoff.llm.request_builder import RequestBuilder
from bakeoff.llm.retry import RetryPolicy
from bakeoff.llm.sse import parse_event, read_response
from bakeoff.llm.wires.base import StreamAssembler
from bakeoff.llm.wires.client_wire import ClientWire, ToolDefinition

OnText: TypeAlias = Callable[[str], None]
"""Receives each piece of a reply's text as it is streamed."""

_OUT_OF_TOKENS = "model output limit was reached"
"""Marks OpenAI's HTTP 400 for a cut-off reply. It names `max_tokens`, but does not reject it."""
_BAD_SIGNATURE = re.compile(
    r"invalid\W+signature|encrypted content.{0,200}not be (verified|decrypted)", re.IGNORECASE
)
_CLOSING_SECONDS = 0.2
"""How long to wait for the end of a response after its last event, to reuse the connection."""


class ModelClient:
    """Calls one agent's model, within the limits and the budget of the trial's meter."""

    def __init__(
        self, hub: ModelHub, spec: AgentSpec, meter: TrialMeter, tool: ToolDefinition | None = None
    ) -> None:
        if spec.endpoint is None:
            raise UsageError(f"the agent {spec.name} has no model", "name one with --model")
        self._hub = hub
        self._spec = spec
        self._endpoint = spec.endpoint
        self._meter = meter
        self._costs = CallCosts(spec, meter)
        self._warned = False
        rejected = hub.rejected_parameters[spec.endpoint]
        self._requests = RequestBuilder(
            spec.endpoint, spec.reasoning, meter.limits.max_output_tokens, tool, rejected
        )

    async def ask(self, conversation: Conversation, on_text: OnText | None = None) -> Replied:
        """Return the model's next reply, or raise `Stop` at a limit or a lasting error.

        The caller must emit the reply at once, because that is what records its cost.
        """
        retries = RetryPolicy(self._hub, self._endpoint, self._meter)
        while True:
            try:
                async with retries.one_try() as on_content:
                    request = self._requests.build(conversation, is_shown_live=bool(on_text))
                    data, model = self._requests.encode(request, conversation), self._endpoint.model
                    async with self._costs.reserved(model, len(data), until_recorded=True):
                        return await self._call(request, data, on_text, on_content)
            except CallError as error:
                if _OUT_OF_TOKENS in error.message:
                    return Replied("", usage=UNKNOWN_USAGE, cut_off=True)
                # A changed request is sent at once, and does not count as a retry.
                if (
                    await self._lower_output_limit(error, retries)
                    or await self._change_conversation(error, conversation)
                    or await self._change_parameters(error, request, conversation, retries)
                ):
                    continue
                if not await retries.should_retry(error):
                    error = self._requests.explain(error)
                    raise error.to_stop(self._endpoint, self._hub.redact) from None

    async def warn_if_unpriced(self, usage: Usage | None) -> None:
        """Warn, once, if `--max-cost` is set and the cost of a call is unknown."""
        is_unknown = usage and usage.cost_usd is None
        if is_unknown and self._meter.limits.max_cost_usd and not self._warned:
            self._warned = True
            await self._meter.emit(unknown_cost_warning(self._spec.model))

    @property
    def _wire(self) -> ClientWire:
        return self._requests.wire

    async def _lower_output_limit(self, error: CallError, retries: RetryPolicy) -> bool:
        """Lower the default output limit if the error says to. Return whether it was lowered."""
        if limit := self._requests.lower_output_limit(error):
            text = f"{retries.describe(error)}; later requests ask for {limit:,} tokens at most"
            await self._meter.emit(Noted("info", text))
        return bool(limit)

    async def _change_conversation(self, error: CallError, conversation: Conversation) -> bool:
        """Remove the part of the conversation that caused an error. Return whether there was one.

        The change is recorded as an event, so that a resumed trial makes it too.
        """
        if error.kind == "context" and conversation.can_shrink:
            note = Noted("compacted", "the context was full, so older output was dropped")
        elif _BAD_SIGNATURE.search(error.message) and conversation.has_signatures:
            # Claude's signatures cover everything before them, so dropping output invalidates them.
            text = "the model refused its earlier reasoning, which is now left out"
            note = Noted("unsigned", text)
        else:
            return False
        await self._meter.emit(note)
        conversation.add(note)
        return True

    async def _change_parameters(
        self, error: CallError, request: Json, conversation: Conversation, retries: RetryPolicy
    ) -> bool:
        """Remember a parameter that the server rejected. Return whether the request now differs."""
        if not (rejection := self._requests.reject_parameter(error, request)):
            return False
        name, is_new = rejection
        changed = self._requests.build(conversation, is_shown_live="stream" in request)
        if is_new:
            limit = self._meter.limits.max_output_tokens
            loses_limit = limit and limit not in changed.values()
            text = f"{retries.describe(error)}; later requests change or leave out {name}"
            await self._meter.emit(Noted("warning" if loses_limit else "info", text))
        return changed != request

    async def _call(
        self, request: Json, data: bytes, on_text: OnText | None, on_content: Callable[[], None]
    ) -> Replied:
        """Send one request and parse its reply. If it fails, record what it may have cost."""
        assembler = self._wire.new_assembler()
        exchange = Exchange(self._wire, self._endpoint.model, request, len(data), assembler)
        progress = CallProgress(self._wire, self._meter.limits.request_timeout_seconds, on_content)
        try:
            body = self._scrub(await self._post(data, assembler, progress, on_text))
            exchange = replace(exchange, whole_body=body)
            reply = self._wire.parse_reply(body)
            if reply.refusal:
                raise refusal_error(reply.refusal)
            if not reply.is_valid or find_error(body):
                raise classify_response(200, {}, dump(body))
        except (CallError, asyncio.CancelledError) as error:
            exchange = replace(exchange, silent_seconds=progress.silent_seconds)
            if usage := self._costs.of_failure(exchange, error):
                await self._meter.emit(Metered(usage, failed=isinstance(error, CallError)))
            raise
        broke_early = assembler.is_finished and not assembler.is_closed
        fields = self._wire.find_usage(body)
        has_usage = self._wire.count_tokens(fields).tokens or "cost" in fields
        if not (has_usage or broke_early):
            self._requests.note_missing_usage(request)
        echo = {"model": self._endpoint.model, **reply.echo} if reply.echo else None
        return replace(reply.to_event(self._costs.of_reply(exchange)), echo=echo)

    def _scrub(self, body: Json) -> Json:
        """Return a reply's body with API keys and lone surrogates replaced."""
        try:
            return as_dict(parse(self._hub.scrub(dump(body).decode())))
        except RecursionError:
            return {}

    async def _post(
        self,
        data: bytes,
        assembler: StreamAssembler,
        progress: CallProgress,
        on_text: OnText | None,
    ) -> Json:
        """Send a request and return the reply's body, whether or not the server streams it."""
        url = self._wire.url(self._endpoint.base_url, self._wire.path)
        seconds = self._meter.limits.request_timeout_seconds
        try:
            async with self._hub.post(self._endpoint, url, data, idle_seconds=seconds) as response:
                content = await read_response(response, progress.add_keep_alive)
                if not isinstance(content, bytes):
                    await _read_stream(content, assembler, progress, on_text)
                    return assembler.body()
        except CallError as error:
            # A connection that fails after the reply is complete is no reason to pay for it again.
            if error.status or not error.retryable or not assembler.is_finished:
                raise
            assembler.was_cut = True
            return assembler.body()
        body = parse(content)
        if response.status != 200 or not isinstance(body, dict):
            raise classify_response(response.status, response.headers, content)
        # An error that comes with usage is raised by `_call`, which records the usage first.
        if find_error(body) and not self._wire.find_usage(body):
            raise classify_response(response.status, response.headers, content)
        return body


async def _read_stream(
    events: AsyncIterator[bytes],
    assembler: StreamAssembler,
    progress: CallProgress,
    on_text: OnText | None,
) -> None:
    """Read a stream into an assembler. Raise `CallError` if the stream fails."""
    async for raw in events:
        event = parse_event(raw)
        if (text := assembler.add(event)) and on_text:
            on_text(text)
        if b"error" in raw and (error := find_error(event)):
            raise error
        if assembler.is_closed:
            break
        progress.add(event)
    if not assembler.is_finished:
        raise CallError("transient", "the stream was cut short")
    with suppress(TimeoutError):
        async with asyncio.timeout(_CLOSING_SECONDS):
            async for _ in events:
                pass
