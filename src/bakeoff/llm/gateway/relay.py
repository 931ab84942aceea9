"""Send one try of a model call to the provider, and pass the response on to the agent."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import replace

import aiohttp
from aiohttp import web

from bakeoff.llm.call_costs import Exchange
from bakeoff.llm.errors import CallError, classify_response, find_error
from bakeoff.llm.gateway.calls import ModelCall
from bakeoff.llm.gateway.recorder import CallRecorder
from bakeoff.llm.hub import ModelHub
from bakeoff.llm.payloads import Json, as_dict, as_dicts, parse
from bakeoff.llm.progress import CallProgress
from bakeoff.llm.sse import parse_event, read_response

_RELAYED_HEADERS = ("request-id", "x-request-id", "x-codex-turn-state")
HOLD_SECONDS = 15.0
"""How long a stream's opening events are held back. A longer wait could time the agent out."""


class Relay:
    """One try of one model call. A streamed reply reaches the agent as it arrives."""

    def __init__(
        self, hub: ModelHub, recorder: CallRecorder, call: ModelCall, http: web.BaseRequest
    ) -> None:
        self.response: web.StreamResponse | None = None
        self.has_started = False
        """Whether the agent has received part of the response, which rules out a retry."""
        self.is_blank = False
        """Whether the response held no reply. It is passed on, because a retry is billed again."""
        self.refusal = ""
        """Why the reply was refused, if it was. It is passed on, as the agent may recover."""
        self._hub, self._recorder, self._call, self._http = hub, recorder, call, http
        self._assembler = call.wire.new_assembler()
        self._whole_body: Json | None = None
        self._held_events = b""
        """The events at the stream's start or end that the agent has not been sent yet."""

    async def run(self, idle_seconds: float, on_content: Callable[[], None]) -> web.StreamResponse:
        """Make the call and return the response for the agent. Raise `CallError` if it fails.

        The end of the reply is held back until the reply and its cost are on disk, so that the
        agent cannot act on a reply that was not recorded.
        """
        progress = CallProgress(self._call.wire, idle_seconds, on_content)
        try:
            await self._post(idle_seconds, progress)
        except BaseException as error:
            exchange = replace(self._exchange(), silent_seconds=progress.silent_seconds)
            await self._recorder.record_failure(self._call, exchange, error)
            raise
        self.is_blank = not self._has_reply()
        self.refusal = self._call.wire.parse_reply(self._reply_body()).refusal
        if self.is_blank:
            await self._recorder.record_failure(self._call, self._exchange(), None)
        else:
            await self._recorder.record_reply(self._call, self._exchange())
        assert self.response is not None
        await self._send(self._held_events)
        return self.response

    def _exchange(self) -> Exchange:
        call, stream, body = self._call, self._assembler, self._whole_body
        return Exchange(call.wire, call.endpoint.model, call.request, len(call.body), stream, body)

    def _reply_body(self) -> Json:
        return self._whole_body or self._assembler.body()

    async def _post(self, idle_seconds: float, progress: CallProgress) -> None:
        call = self._call
        try:
            async with self._hub.post(
                call.endpoint, call.url, call.body, call.headers, idle_seconds=idle_seconds
            ) as upstream:
                names = (name for name in _RELAYED_HEADERS if name in upstream.headers)
                headers = {name: self._hub.scrub(upstream.headers[name]) for name in names}
                content = await read_response(upstream, progress.add_keep_alive)
                if isinstance(content, bytes):
                    self._relay_body(upstream, content, headers)
                else:
                    await self._relay_stream(content, headers, progress)
        except CallError as error:
            # A connection that drops after the reply is complete does no harm.
            if error.status or not self._assembler.is_finished:
                raise
            self._assembler.was_cut = True

    def _relay_body(
        self, upstream: aiohttp.ClientResponse, content: bytes, headers: dict[str, str]
    ) -> None:
        """Prepare the response for a body that was not streamed. Raise if it is not a reply."""
        content = self._remove_keys(content, is_error=upstream.status != 200)
        status = 502 if 300 <= upstream.status < 400 else upstream.status
        self.response = web.Response(
            body=content, status=status, headers=headers, content_type="application/json"
        )
        payload = parse(content)
        self._whole_body = as_dict(payload)
        for event in as_dicts(payload):  # Gemini can also send a stream as one JSON array
            self._assembler.add(event)
        is_billed = self._call.wire.find_usage(self._reply_body())
        if status != 200 or find_error(payload) or not (is_billed or self._has_reply()):
            raise classify_response(upstream.status, upstream.headers, content)

    def _has_reply(self) -> bool:
        """Return whether the provider sent a message, and did not abort it. Usage is not enough."""
        call, body = self._call, self._reply_body()
        if call.is_free:
            return True
        reply = call.wire.parse_reply(body)
        if reply.is_empty:
            return reply.is_valid and bool(call.wire.find_usage(body))
        return reply.is_valid or not reply.stop_reason

    async def _relay_stream(
        self, events: AsyncIterator[bytes], headers: dict[str, str], progress: CallProgress
    ) -> None:
        """Relay a stream in whole events, so that a key split between packets is still removed.

        Events before the first content are held back. A provider may report a rate limit or an
        overload right after them, and the call can be retried only while the agent has seen none.
        """
        hold_until = time.monotonic() + HOLD_SECONDS
        self.response = web.StreamResponse(headers={**headers, "content-type": "text/event-stream"})
        call, assembler = self._call, self._assembler
        async for upstream_event in events:
            raw = self._remove_keys(upstream_event)
            event = parse_event(raw)
            assembler.add(event)
            if error := find_error(event):
                if self.has_started:
                    await self._send(raw)
                elif self._held_events and not (error.retryable or assembler.is_finished):
                    await self._send(self._held_events + raw)  # the agent may be able to handle it
                raise error
            if call.added_fields and call.wire.is_usage_event(event):
                continue  # the agent did not ask for this event, and may not expect it
            self._held_events += raw
            may_hold = not self.has_started and time.monotonic() < hold_until
            is_opening = may_hold and (not event or call.wire.is_opening_event(event))
            if not (is_opening or assembler.is_finished):
                await self._send(self._held_events)
                self._held_events = b""
            if assembler.is_closed:
                return
            progress.add(event)
        if not assembler.is_finished:
            raise CallError("transient", "the stream was cut short")

    def _remove_keys(self, data: bytes, *, is_error: bool = False) -> bytes:
        """Return data without API keys. An error also loses the values of custom headers."""
        remove = self._hub.redact if is_error else self._hub.scrub
        return remove(data.decode(errors="replace")).encode()

    async def _send(self, data: bytes) -> None:
        """Write to the agent, ignoring a closed connection.

        The provider bills the reply even if the agent has gone, so it is still read to its end.
        """
        if data and self.response is not None:
            self.has_started = True
            with suppress(ConnectionError):
                await self.response.prepare(self._http)
                await self.response.write(data)
