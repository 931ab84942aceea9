"""The gateway's HTTP server: it checks the token, enforces limits and retries failed calls."""

import asyncio
import logging
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Mapping
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from aiohttp import web

from bakeoff.core.agent import AgentSpec, Endpoint
from bakeoff.core.files import MB
from bakeoff.core.outcomes import ExitStatus, Stop
from bakeoff.core.text import one_line
from bakeoff.core.trial_meter import TrialMeter
from bakeoff.core.usage import Usage
from bakeoff.llm.errors import CallError, CallTimeout, refusal_error
from bakeoff.llm.gateway.calls import KEY_HEADERS, ModelCall, parse_call, wire_of_path
from bakeoff.llm.gateway.recorder import CallRecorder
from bakeoff.llm.gateway.relay import Relay
from bakeoff.llm.hub import ModelHub
from bakeoff.llm.retry import TIMEOUT_RETRIES, RetryPolicy
from bakeoff.llm.wires import WIRES

T = TypeVar("T")

MAX_REQUEST_BYTES = 64 * MB
LAST_CALLS_SECONDS = 10.0
"""How long to wait for calls that are still open when the agent ends, to record their cost."""
_SILENT = logging.Logger(__name__, logging.CRITICAL)
"""Keeps aiohttp from logging an agent's malformed requests to the user's terminal."""


class _CallAbandoned(Exception):
    """Raised instead of sending a call when the trial is over or the agent has disconnected."""


class Gateway:
    """The model proxy of one trial. The agent authenticates with `token`, not the API key.

    Tools that the provider runs reach past the sandbox, so they are refused without `open_network`.
    """

    def __init__(
        self, hub: ModelHub, spec: AgentSpec, meter: TrialMeter, *, open_network: bool = False
    ) -> None:
        assert spec.endpoint
        self.token = f"bakeoff-{secrets.token_hex(16)}"
        self.origin = ""
        self.calls = 0
        self.failure: Stop | None = None
        """Why the latest step got no reply, if it got none. The agent may still recover."""
        self.side_failure: Stop | None = None
        """Why a side call after that step failed. It matters only if the agent then fails."""
        self._hub, self._endpoint, self._meter = hub, spec.endpoint, meter
        self._open_network = open_network
        self._recorder = CallRecorder(spec, meter)
        self._answered: set[Endpoint] = set()
        """The endpoints, each with its model and wire format, that have replied to a step."""
        self._blanks_in_a_row = self._timeouts_in_a_row = 0
        self._open_calls: set[asyncio.Task[Any]] = set()
        self._ended: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()

    @property
    def steps(self) -> int:
        return self._recorder.steps

    @property
    def busy(self) -> bool:
        """Whether a call is in progress."""
        return bool(self._open_calls)

    @property
    def environment(self) -> dict[str, str]:
        """The standard SDK environment variables that point a program at this gateway."""
        env = {"OPENAI_BASE_URL": f"{self.origin}/v1", "OPENAI_API_KEY": self.token}
        env |= WIRES[self._endpoint.wire].sdk_environment(self.origin, self.token)
        return {**env, "BAKEOFF_MODEL": self._endpoint.model or ""}

    @asynccontextmanager
    async def serving(self, listener: socket.socket) -> AsyncIterator[None]:
        """Serve on a listening socket until the block ends, and then close the socket."""
        server = web.Server(self._handle, access_log=None, logger=_SILENT)
        runner = web.ServerRunner(server, shutdown_timeout=0.01)
        self.origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with listener:
            try:
                await runner.setup()
                await web.SockSite(runner, listener).start()
                yield
                self._end(Exception("the trial is over"))
                if self._open_calls:
                    with self._meter.paused():
                        await asyncio.wait(self._open_calls, timeout=LAST_CALLS_SECONDS)
            finally:
                self._end(Exception("the trial is over"))
                for task in self._open_calls:
                    task.cancel()
                await asyncio.gather(*self._open_calls, return_exceptions=True)
                await runner.cleanup()

    async def reprice(self, reported: Mapping[str, Usage]) -> None:
        """Give the calls that had no price the cost that the agent's CLI reports, by model."""
        await self._recorder.costs.reprice(reported)

    async def watch(self, work: Awaitable[T]) -> T:
        """Await the agent's work. Cancel it and raise `Stop` at a limit or a lasting API error."""
        task = asyncio.ensure_future(work)
        either: list[asyncio.Future[Any]] = [task, self._ended]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        if self._ended.done():
            raise self._ended.result()
        return task.result()

    def _end(self, reason: Exception) -> None:
        """Stop sending calls, and make `watch` raise `reason`. The first reason is kept."""
        if not self._ended.done():
            self._ended.set_result(reason)

    async def _handle(self, http: web.BaseRequest) -> web.StreamResponse:
        """Answer one HTTP request: check its token, size and path, and serve it as a call."""
        if not self._has_token(http):
            return self._error_response(http, 401, "that is not this trial's token")
        if http.headers.get("expect", "").lower() == "100-continue" and http.transport:
            http.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")  # curl waits 1 s without it
        body = bytearray()
        async for chunk in http.content.iter_any():
            body += chunk
            if len(body) > MAX_REQUEST_BYTES:
                return self._error_response(
                    http, 413, f"the request is over {MAX_REQUEST_BYTES // MB} MB"
                )
        try:
            path = http.path if http.method == "POST" else ""
            call = parse_call(self._endpoint, path, http.query, http.headers, bytes(body))
        except (LookupError, ValueError) as error:
            return self._error_response(
                http, 404 if isinstance(error, LookupError) else 400, str(error)
            )
        self.calls += 1
        task = asyncio.create_task(self._serve(call, http))
        self._open_calls.add(task)
        task.add_done_callback(self._open_calls.discard)
        return await task

    def _has_token(self, http: web.BaseRequest) -> bool:
        """Return whether a request has the token in a key header or, Google-style, its query."""
        offered = [http.query.get("key", ""), *(http.headers.get(name, "") for name in KEY_HEADERS)]
        words = (value.rpartition(" ")[2].encode(errors="replace") for value in offered)
        return any(secrets.compare_digest(word, self.token.encode()) for word in words)

    async def _serve(self, call: ModelCall, http: web.BaseRequest) -> web.StreamResponse:
        """Record and relay one call, and turn any failure into a response for the agent."""
        try:
            if not self._open_network and (tools := call.find_hosted_tools()):
                return await self._refuse(http, tools)
            await self._recorder.record_request(call)
            return await self._relay(call, http)
        except _CallAbandoned:
            return self._error_response(http, 400, "the trial is over")
        except Stop as stop:
            # A side call may follow the last step, and refusing it must not undo a submission.
            if self._recorder.is_step(call):
                self._end(stop)
            self.side_failure = stop
            return self._error_response(http, 400, stop.message)
        except Exception as error:  # an error of our own, such as a full disk: `watch` raises it
            self._end(error)
            if http.transport:  # part of a reply may already have been sent
                http.transport.close()
            return self._error_response(http, 500, "the gateway failed")

    async def _refuse(self, http: web.BaseRequest, tools: list[str]) -> web.Response:
        """Refuse a call that asks for the provider's own tools, and tell the user."""
        names = one_line(self._hub.redact(", ".join(tools)), 160)
        message = f"a model call was refused: {names} would run at the provider, past the sandbox"
        hint = "to allow that, open the whole network: --allow-host '*', and no deny_hosts"
        await self._recorder.record_refusal(f"{message}; {hint}")
        if not self._answered:  # an agent that cannot take one step this way is set up wrongly
            self.side_failure = Stop(ExitStatus.REQUEST_ERROR, message, hint)
        return self._error_response(http, 400, message)  # CLIs read a 403 as a wrong key

    async def _relay(self, call: ModelCall, http: web.BaseRequest) -> web.StreamResponse:
        """Relay a call, and retry it for as long as the agent has received none of the reply."""
        retries = RetryPolicy(self._hub, call.endpoint, self._meter)
        # Set in advance, so that an agent that times out while the call is queued is not blamed.
        self._set_failure(call, CallError("transient", "the agent gave up waiting for its turn"))
        while True:
            relay = Relay(self._hub, self._recorder, call, http)
            try:
                async with retries.one_try() as on_content, self._recorder.reserved(call):
                    if self._ended.done() or not http.transport:
                        raise _CallAbandoned
                    self._set_failure(call, None)
                    timeout = self._meter.limits.request_timeout_seconds
                    response = await relay.run(timeout, on_content)
                    self._note_response(call, relay)
                    return response
            except CallError as error:
                self._set_failure(call, error)
                if isinstance(error, CallTimeout) and self._recorder.is_step(call):
                    self._note_timeout()
                rejects_added_field = any(name in error.message for name in call.added_fields)
                if rejects_added_field and not relay.has_started:
                    call = call.without_added_fields()
                elif relay.has_started or call.is_free or not await retries.should_retry(error):
                    return self._respond_to_failure(call, http, error, relay)

    def _note_timeout(self) -> None:
        """End the trial after too many timeouts in a row, because a CLI would keep retrying."""
        self._timeouts_in_a_row += 1
        if self.failure and self._timeouts_in_a_row > TIMEOUT_RETRIES:
            self._end(self.failure)

    def _note_response(self, call: ModelCall, relay: Relay) -> None:
        """Note a response to the agent, and end the trial after too many empty ones in a row."""
        is_blank = relay.is_blank
        if relay.refusal:
            self._set_failure(call, refusal_error(relay.refusal))
        elif is_blank:
            self._set_failure(call, CallError("transient", "the response held no reply", 200))
        if not self._recorder.is_step(call):
            return
        self._timeouts_in_a_row = 0
        self._blanks_in_a_row = self._blanks_in_a_row + 1 if is_blank else 0
        if not is_blank:
            self._answered.add(call.endpoint)
        elif self.failure and self._blanks_in_a_row > self._meter.limits.retries:
            self._end(self.failure)

    def _set_failure(self, call: ModelCall, error: CallError | None) -> None:
        """Store the error of the latest step or side call, or clear it if `error` is None."""
        stop = error.to_stop(call.endpoint, self._hub.redact) if error else None
        if stop and error and self._is_agents_mistake(call, error):
            message = f"the agent sent a bad request: {stop.message}"
            stop = Stop(ExitStatus.AGENT_ERROR, message)
        if self._recorder.is_step(call):
            self.failure, self.side_failure = stop, None
        elif not call.is_free:
            self.side_failure = stop

    def _is_agents_mistake(self, call: ModelCall, error: CallError) -> bool:
        """Return whether a call was rejected for what the agent wrote, and not for a setting.

        An earlier reply from the same model shows that the settings work. Without one, only a
        complaint about an empty conversation is sure to be the agent's.
        """
        field = call.wire.messages_field
        is_empty = not call.request.get(field) and field in error.message
        return error.is_bad_request and (call.endpoint in self._answered or is_empty)

    def _respond_to_failure(
        self, call: ModelCall, http: web.BaseRequest, error: CallError, relay: Relay
    ) -> web.StreamResponse:
        """Return the response for a call that will not be retried, or raise `Stop`.

        The agent is shown the errors that it may be able to handle, such as a full context. A
        wrong key, or a temporary error that outlasted all retries, ends the trial.
        """
        response = relay.response
        if response is not None and relay.has_started:
            if http.transport and call.wire.disconnect_on_stream_error:
                http.transport.close()
            return response
        is_wrong_key = error.status == 401 or (error.is_key_error and not self.steps)
        if is_wrong_key or (error.retryable and not call.is_free):
            raise error.to_stop(call.endpoint, self._hub.redact)
        if response is not None and response.status != 200:
            return response
        return self._error_response(http, max(error.status, 400), error.describe(self._hub.redact))

    def _error_response(self, http: web.BaseRequest, status: int, message: str) -> web.Response:
        wire = wire_of_path(http.path, self._endpoint.wire)
        return web.json_response(wire.error_body(status, message), status=status)
