"""One try of one call: the provider's answer, passed to the agent as it comes."""

import re
from collections.abc import AsyncIterator
from contextlib import suppress

import aiohttp
from aiohttp import web

from bakeoff.core.agent import AgentSpec
from bakeoff.core.files import MAX_REPLY_BYTES, MB
from bakeoff.gateway.calls import Call
from bakeoff.gateway.scribe import Scribe
from bakeoff.gateway.wires import READERS, Said
from bakeoff.models import Fault, Meter, ModelHub, classify, fault_in, unreachable
from bakeoff.models.hub import CONNECT_SECONDS
from bakeoff.models.payloads import Events, Json, is_stream, parse, table, tables

_PASSED_HEADERS = ("request-id", "x-request-id", "x-codex-turn-state")
_EVENT_END = re.compile(rb"\n\r?\n")
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete")


class Relay:
    def __init__(
        self, hub: ModelHub, spec: AgentSpec, scribe: Scribe, call: Call, http: web.BaseRequest
    ) -> None:
        self.response: web.StreamResponse | None = None
        self.has_begun = False
        """The agent has had part of the response, so the call cannot be tried again."""
        self._hub, self._spec, self._scribe, self._call, self._http = hub, spec, scribe, call, http
        self._meter = Meter(call.endpoint.wire)
        self._said = Said()
        self._held = b""

    async def run(self, idle_seconds: float) -> web.StreamResponse:
        """Raises `Fault`. The reply's end is held back until it is on disk, with its cost."""
        said = None
        try:
            await self._post(idle_seconds)
            said = self._said
        finally:
            usage = self._meter.close(self._spec, self._call.endpoint.model)
            await self._scribe.answered(self._call, said, usage)
        assert self.response is not None
        await self._send(self._held)
        return self.response

    async def _post(self, idle_seconds: float) -> None:
        hub, call = self._hub, self._call
        ours = {name.lower(): value for name, value in hub.headers_for(call.endpoint).items()}
        waits = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=idle_seconds or None)
        try:
            async with hub.session.post(
                call.url,
                data=call.body,
                headers={**ours, **call.headers},
                proxy=hub.proxy_for(call.endpoint),
                allow_redirects=False,
                timeout=waits,
            ) as upstream:
                await self._receive(upstream)
        except (aiohttp.ClientError, OSError) as error:
            if not self._said.ending:
                raise unreachable(error) from None

    async def _receive(self, upstream: aiohttp.ClientResponse) -> None:
        headers = {n: upstream.headers[n] for n in _PASSED_HEADERS if n in upstream.headers}
        headers = {name: self._hub.scrub(value) for name, value in headers.items()}
        chunks, start = self._chunks(upstream), bytearray()
        async for chunk in chunks:
            start += chunk
            if upstream.status == 200 and is_stream(bytes(start[:256])):
                headers["content-type"] = "text/event-stream"
                self.response = web.StreamResponse(headers=headers)
                return await self._stream(start, chunks)
        body = self._scrubbed(start, error=upstream.status != 200)
        payload = parse(body)
        status = 502 if 300 <= upstream.status < 400 else upstream.status
        headers["content-type"] = "application/json"
        self.response = web.Response(body=body, status=status, headers=headers)
        for event in tables(payload) or [table(payload)] if status == 200 else ():
            self._read(event)
        is_reply = self._call.free or self._said != Said()
        if status != 200 or fault_in(payload) or not is_reply:
            raise classify(upstream.status, upstream.headers, body)
        return None

    async def _stream(self, start: bytearray, rest: AsyncIterator[bytes]) -> None:
        async for raw in _events(start, rest):
            block = self._scrubbed(raw)
            data = b"".join(Events().feed(block + b"\n\n"))
            event = table(parse(data))
            if fault := fault_in(event):
                if self.has_begun:
                    await self._send(block)
                raise fault
            self._read(event)
            if is_last := data == b"[DONE]" or event.get("type") in _LAST_EVENTS:
                self._said.ending = self._said.ending or "stop"
            if self._call.usage_added and event.get("usage") and not event.get("choices"):
                continue
            if self._said.ending:
                self._held += block
            else:
                await self._send(block)
            if is_last:
                return
        if not self._said.ending:
            raise Fault("transient", "the stream was cut short")

    async def _chunks(self, upstream: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in upstream.content.iter_any():
            if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                raise Fault("unusable", f"the model's reply is over {MAX_REPLY_BYTES // MB} MB")
            self._meter.feed(chunk)
            yield chunk

    def _read(self, event: Json) -> None:
        with suppress(LookupError, TypeError, AttributeError):  # it is relayed all the same
            READERS[self._call.endpoint.wire](event, self._said)

    def _scrubbed(self, data: bytearray, *, error: bool = False) -> bytes:
        clean = self._hub.redact if error else self._hub.scrub
        return clean(data.decode(errors="replace")).encode()

    async def _send(self, data: bytes) -> None:
        """An agent that hangs up has bought the reply all the same, so it is read to its end."""
        if data and self.response is not None:
            self.has_begun = True
            with suppress(ConnectionError):
                await self.response.prepare(self._http)
                await self.response.write(data)


async def _events(buffer: bytearray, rest: AsyncIterator[bytes]) -> AsyncIterator[bytearray]:
    """Whole events, byte for byte, so that a key cannot slip through in two halves."""
    searched = 0
    while True:
        while found := _EVENT_END.search(buffer, searched):
            end, searched = found.end(), 0
            yield buffer[:end]
            del buffer[:end]
        searched = max(len(buffer) - 2, 0)
        if not (chunk := await anext(rest, b"")):
            break
        buffer += chunk
    if buffer:
        yield buffer
