"""The scripted server's HTTP handling. It listens only on the loopback interface."""

import asyncio
import inspect
import json
import threading
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Self

from aiohttp import web

from bakeoff.scripted.encoders import ENCODERS, Json, ReplyContent
from bakeoff.scripted.errors import error_body, error_event
from bakeoff.scripted.script import Reply, Request, Script, Tokens, render_command

_WIRE_BY_PATH_SUFFIX = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/messages": "messages",
    "/count_tokens": "messages",
    ":countTokens": "gemini",
    ":generateContent": "gemini",
    ":streamGenerateContent": "gemini",
}
_KEY_HEADERS = ("Authorization", "x-api-key", "x-goog-api-key")


class ScriptedServer:
    """A local model API that answers each request by calling a script.

    Use `with` to serve from a background thread, or `async with` to serve from the running event
    loop. If `key` is given, requests without it get HTTP 401.
    """

    def __init__(
        self,
        script: Script,
        key: str | None = None,
        *,
        port: int = 0,
        keep: bool = True,
        models: Sequence[str] = ("scripted",),
    ) -> None:
        self.script = script
        self.key = key
        self.port = port
        self.requests: list[Request] = []
        """Every model call that had the right key. It stays empty if `keep` is false."""
        self.sent: list[Tokens] = []
        """The usage of every reply."""
        self._keep = keep
        self._models = models

    @property
    def origin(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def url(self) -> str:
        return f"{self.origin}/v1"

    async def __aenter__(self) -> Self:
        server = web.Server(self._handle, access_log=None, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, backlog=4096).start()
        self.port = self._runner.addresses[0][1]
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return asyncio.run_coroutine_threadsafe(self.__aenter__(), self._loop).result()

    def __exit__(self, *_: object) -> None:
        asyncio.run_coroutine_threadsafe(self.__aexit__(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _handle(self, http: web.BaseRequest) -> web.StreamResponse:
        data, path = await http.content.read(), http.path
        wire = next(
            (wire for suffix, wire in _WIRE_BY_PATH_SUFFIX.items() if path.endswith(suffix)), None
        )
        offered = [http.headers.get(name, "").removeprefix("Bearer ") for name in _KEY_HEADERS]
        if self.key and self.key not in offered:
            message = f"Incorrect API key provided: {''.join(offered)}"
            return _error_response(wire, Reply(message, status=401))
        if path.endswith("/models"):
            return web.json_response(_list_models(self._models, http.headers))
        if path.endswith(("/count_tokens", ":countTokens")):
            name = "totalTokens" if wire == "gemini" else "input_tokens"
            return web.json_response({name: len(data) // 4})
        if wire is None or http.method != "POST":
            message = f"nothing is served at {http.method} {path}"
            return _error_response(wire, Reply(message, status=404))
        try:
            body = dict(json.loads(data))
        except (ValueError, TypeError):
            return _error_response(wire, Reply("the body is not a JSON object", status=400))
        model = body.get("model") or path.rpartition("/")[2].rpartition(":")[0]
        stream = bool(body.get("stream")) or ":stream" in path
        return await self._answer(http, Request(wire, model, http.headers, body, stream), len(data))

    async def _answer(
        self, http: web.BaseRequest, request: Request, size: int
    ) -> web.StreamResponse:
        """Call the script for one request of `size` bytes, and send its reply."""
        if self._keep:
            self.requests.append(request)
        result = self.script(request)
        reply = await result if inspect.isawaitable(result) else result
        if reply.delay:
            await asyncio.sleep(reply.delay)
        if reply.body is not None:
            return _raw_response(reply, reply.body)
        if reply.status != 200 and not (request.stream and reply.error_after is not None):
            return _error_response(request.wire, reply)
        text, calls = render_command(request, reply)
        tokens = reply.usage or Tokens(size // 4 + 1, len(f"{text}{calls}") // 4 + 1)
        if reply.status == 200:
            self.sent.append(tokens)
        encoder = ENCODERS[request.wire]
        whole = encoder.whole(
            ReplyContent(request.model, text, reply.reasoning, calls, tokens, reply.cut_off)
        )
        if not request.stream:
            return _raw_response(reply, whole)
        events = encoder.stream(whole)
        if request.wire == "chat" and not request.body.get("stream_options"):
            # Like OpenAI, report usage in a stream only if the request asks for it.
            events = (event for event in events if isinstance(event, str) or not event["usage"])
        if reply.status != 200:
            first = list(islice(events, reply.error_after))
            error = error_event(request.wire, reply.status, _message(reply), whole, len(first))
            events = iter([*first, error])
        return await _send_stream(http, reply, events)


def _list_models(names: Sequence[str], headers: Mapping[str, str]) -> Json:
    """Return the list of models, in the format of the provider whose headers a request has."""
    if "anthropic-version" in headers:
        facts = {"type": "model", "created_at": "1970-01-01T00:00:00Z", "lifecycle": "active"}
        models = [{"id": name, "display_name": name, **facts} for name in names]
        return {"data": models, "has_more": False}
    if "x-goog-api-key" in headers:
        return {"models": [{"name": f"models/{name}"} for name in names]}
    owned = {"object": "model", "created": 0, "owned_by": "scripted"}
    return {"object": "list", "data": [{"id": name, **owned} for name in names]}


def _raw_response(reply: Reply, body: object) -> web.Response:
    text = body if isinstance(body, str | bytes) else json.dumps(body)
    data = text.encode() if isinstance(text, str) else text
    kind = "text/event-stream" if data.startswith((b"data:", b"event:")) else "application/json"
    headers = {"Content-Type": kind, **reply.headers}
    return web.Response(body=data, status=reply.status, headers=headers)


def _error_response(wire: str | None, reply: Reply) -> web.Response:
    return _raw_response(reply, error_body(wire, reply.status, _message(reply)))


def _message(error: Reply) -> str:
    return error.text or f"scripted error {error.status}"


async def _send_stream(
    http: web.BaseRequest, reply: Reply, events: Iterable[Json | str]
) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", **reply.headers})
    await response.prepare(http)
    for event in islice(events, reply.break_after):
        name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
        data = event if isinstance(event, str) else json.dumps(event)
        await response.write(f"{name}data: {data}\n\n".encode())
    if reply.break_after is not None and http.transport:
        http.transport.close()
    return response
