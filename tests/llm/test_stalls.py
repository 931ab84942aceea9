"""Calls that stall: how often they are paid for, and whose time they take. Replies are scripted."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web
from support.builtin import agent_at, play, work
from support.gateway import PATHS, gateway_to

from bakeoff.core.agent import Limits
from bakeoff.core.events import Metered, Prompted, Started
from bakeoff.core.outcomes import Stop
from bakeoff.core.trial_meter import TrialMeter
from bakeoff.core.usage import Price
from bakeoff.llm import ModelHub, call_costs, progress
from bakeoff.llm.client import ModelClient
from bakeoff.llm.conversation import Conversation
from bakeoff.scripted import Reply

PING = b'event: ping\ndata: {"type": "ping"}\n\n'
COMMENT = b": PROCESSING\n\n"
WORD = f"data: {json.dumps({'choices': [{'delta': {'content': 'so '}}]})}\n\n".encode()


@asynccontextmanager
async def repeating(piece, first=b"", then=None, after=0):
    """A server that sends `first`, and then `piece` for ever, or `then` once `after` s are over."""
    calls = []

    async def handle(request):
        calls.append(await request.read())
        now = asyncio.get_running_loop().time
        response, switch_at = web.StreamResponse(), now() + after
        await response.prepare(request)
        await response.write(first)
        while True:
            await response.write(then if then and now() > switch_at else piece)
            await asyncio.sleep(0.005)

    runner = web.ServerRunner(web.Server(handle, handler_cancellation=True), shutdown_timeout=0.01)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield SimpleNamespace(url=f"http://127.0.0.1:{runner.addresses[0][1]}/v1", calls=calls)
    finally:
        await runner.cleanup()


async def silent(**limits):
    limits = Limits(request_timeout_seconds=0.05, **limits)
    return await play(script=lambda _: Reply(delay=600), limits=limits, price=Price(0, 10))


async def test_a_call_that_times_out_is_tried_three_times_and_is_no_outage():
    worked = await silent()
    assert (worked.status, len(worked.of(Metered)), worked.notes("outage")) == ("ModelError", 3, [])
    assert "--request-timeout" in worked.stop.hint


async def test_its_silence_counts_as_thinking_up_to_the_output_limit(monkeypatch):
    monkeypatch.setattr(call_costs, "_THINKING_TOKENS_PER_SECOND", 10**6)
    worked = await silent(retries=0, max_output_tokens=9000)
    assert worked.usage.completion_tokens == 9000


async def test_a_cap_counts_its_whole_output_limit():
    worked = await silent(max_cost_usd=0.1, max_output_tokens=8000)
    assert [event.usage.cost_usd for event in worked.of(Metered)] == [0.08, 0.08]
    assert worked.status == "ModelError" and "cost ~$0.16" in worked.stop.message
    assert "--request-timeout" in worked.stop.hint


@pytest.fixture
def brief_keep_alives(monkeypatch):
    """Shorten only the limit on keep-alives, so that a busy machine is not taken for silence."""
    monkeypatch.setattr(progress, "_KEEP_ALIVE_TIMEOUTS", 0.05 / Limits().request_timeout_seconds)


@pytest.mark.usefixtures("brief_keep_alives")
@pytest.mark.parametrize(
    ("wire", "piece"), [("messages", PING), ("responses", PING), ("chat", COMMENT), ("chat", b"\n")]
)
async def test_keep_alives_alone_time_out(wire, piece):
    limits = Limits(retries=0)
    async with repeating(piece) as server, ModelHub({}) as hub:
        worked = await work(hub, agent_at(server, wire=wire), limits)
    assert worked.status == "ModelError" and "keep-alives" in worked.stop.message


@pytest.mark.usefixtures("brief_keep_alives")
async def test_the_gateway_ends_an_agent_that_keeps_retrying_a_stream_that_stalls():
    async with (
        repeating(COMMENT, first=WORD) as server,
        gateway_to(server.url) as proxy,
    ):
        for _ in range(4):
            with suppress(aiohttp.ClientError):
                await proxy.ask(PATHS["chat"], stream=True)
        stop = await proxy.stop()
    assert (stop.status, len(server.calls)) == ("ModelError", 3)
    assert "--request-timeout" in stop.hint


async def at_the_wall(server, wall=1, worked_seconds=0.0, **limits):
    """Call the server after some work, and return how the call or the wall clock ends the trial."""

    async def emit(event):
        return True

    history = [Prompted("user", "Do it.", clock=worked_seconds), Started("none", 2)]
    meter = TrialMeter(Limits(wall_seconds=wall, **limits), emit, history)
    conversation = Conversation()
    conversation.add(Prompted("user", "Do it."))
    async with ModelHub({}) as hub:
        call = asyncio.create_task(ModelClient(hub, agent_at(server), meter).ask(conversation))
        expiry = asyncio.create_task(meter.expiry())
        await asyncio.wait([call, expiry], return_when=asyncio.FIRST_COMPLETED)
        call.cancel(), expiry.cancel()
        endings = await asyncio.gather(call, expiry, return_exceptions=True)
    return next(ending for ending in endings if isinstance(ending, Stop)), meter.worked_seconds


@pytest.mark.slow
@pytest.mark.parametrize(("piece", "first"), [(b"", b""), (COMMENT, b""), (COMMENT, WORD)])
async def test_a_call_that_stalls_for_the_whole_wall_is_the_providers(piece, first):
    async with repeating(piece, first) as server:
        stop, worked_seconds = await at_the_wall(server)
    assert stop.status == "ModelError" and worked_seconds < 1


@pytest.mark.slow
async def test_a_model_that_was_thinking_at_the_wall_has_used_the_agents_time():
    async with repeating(COMMENT, then=WORD, after=0.4) as server:
        stop, _ = await at_the_wall(server, 60, 59.8)
    assert stop.status == "LimitsExceeded"


@pytest.mark.slow
async def test_a_call_that_times_out_after_the_wall_is_the_providers():
    async with repeating(b"") as server:
        stop, _ = await at_the_wall(server, 60, 59.7, request_timeout_seconds=0.6, retries=0)
    assert stop.status == "ModelError" and "timed out" in stop.message


@pytest.mark.slow
async def test_the_gateway_times_out_on_a_server_that_does_not_read_the_request():
    writers = []
    listener = await asyncio.start_server(lambda _, writer: writers.append(writer), "127.0.0.1", 0)
    url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/v1"
    try:
        async with gateway_to(url, request_timeout_seconds=0.3, retries=0) as proxy:
            async with asyncio.timeout(10):
                status, text = await proxy.ask(padding="x" * 20_000_000)
            stop = await proxy.stop()
    finally:
        for writer in (*writers, listener):
            writer.close()
    assert status == 400 and "timed out" in text
    assert stop.status == "ModelError"
