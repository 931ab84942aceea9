"""The gateway between a plain HTTP client and the scripted server, both on loopback."""

import asyncio
import gzip
import json

import aiohttp
import pytest
from support.gateway import ASK, KEY, PATHS, scripted, trickling

from bakeoff.core.agent import Endpoint
from bakeoff.core.events import Metered, Noted, Observed, Replied
from bakeoff.core.usage import Usage
from bakeoff.llm import retry
from bakeoff.llm.gateway.calls import parse_call
from bakeoff.scripted import Call, Reply, ScriptedServer, Tokens
from bakeoff.scripted.encoders import ENCODERS, ReplyContent

DOLLAR = Tokens(1_000_000, 0)


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_PAUSE_SECONDS", 0.005)


def chunk(text, finish=None, **more):
    choices = [{"delta": {"content": text}, "finish_reason": finish}]
    return f"data: {json.dumps({'choices': choices, **more})}\n\n"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("wire", PATHS)
async def test_four_wires_are_metered_and_recorded_one_way(wire, stream):
    reply = Reply("Looking.", "ls", usage=Tokens(1000, 50, cached=600))
    path = PATHS[wire].replace(":g", ":streamG") if stream else PATHS[wire]
    async with scripted(reply) as proxy:
        status, _ = await proxy.ask(path, stream=stream)
    (step,) = proxy.of(Replied)
    assert (status, step.text) == (200, "Looking.")
    assert [(c.name, json.loads(c.arguments)) for c in step.calls] == [("bash", {"command": "ls"})]
    assert step.usage == Usage(1000, 600, 0, 50, 0, pytest.approx(0.00096), "configured")


@pytest.mark.parametrize("wire", PATHS)
@pytest.mark.parametrize("form", ["whole", "\n", "\r\n", "\r"])
@pytest.mark.parametrize("size", [1, 10**6, "gzip"])
async def test_a_reply_arrives_unchanged_and_is_metered_however_it_is_sent(wire, form, size):
    tokens = Tokens(100, 20, cached=30, reasoning=0 if wire == "messages" else 5)
    whole = ENCODERS[wire].whole(ReplyContent("m", "é", "", [], tokens, False))
    events = (e if isinstance(e, str) else json.dumps(e) for e in ENCODERS[wire].stream(whole))
    stream = "\ufeff" + "".join(f"data:{event}{form}{form}" for event in events)
    body = (json.dumps(whole) if form == "whole" else stream).encode()
    if size == "gzip":
        pieces, headers = [gzip.compress(body)], {"Content-Encoding": "gzip"}
    else:
        pieces, headers = [body[at : at + size] for at in range(0, len(body), size)], None
    async with trickling(*pieces, ahead=len(pieces), headers=headers) as proxy:
        assert await proxy.ask(PATHS[wire]) == (200, body.decode())
    (step,) = proxy.of(Replied)
    assert step.text == "é"
    cost = pytest.approx((70 + 30 * 0.1 + 20 * 10) / 1e6)
    assert step.usage == Usage(100, 30, 0, 20, tokens.reasoning, cost, "configured")


async def test_an_empty_reply_that_was_billed_is_passed_on_and_not_requested_again():
    async with scripted(Reply(body={"usage": {"input_tokens": 7, "output_tokens": 0}})) as proxy:
        assert (await proxy.ask(PATHS["responses"]))[0] == 200
    assert (len(proxy.requests), proxy.used.usage.prompt_tokens) == (1, 7)


async def test_a_server_that_refuses_to_stream_usage_gets_the_request_as_the_agent_made_it():
    async with scripted(Reply("Unknown field: stream_options", status=400), Reply("hi")) as proxy:
        assert (await proxy.ask(stream=True))[0] == 200
    assert proxy.requests[1].body == ASK | {"stream": True}


async def test_the_token_may_come_as_any_client_sends_it_and_a_body_need_not_wait():
    async with scripted(Reply("hi")) as proxy, aiohttp.ClientSession() as client:
        token, url = proxy.gateway.token, proxy.gateway.origin + PATHS["gemini"]
        for way in ({"params": {"key": token}}, {"headers": {"Authorization": f"bearer {token}"}}):
            async with client.post(url, json=ASK, expect100=True, **way) as response:
                assert response.status == 200


@pytest.mark.parametrize("refusal", [Reply(status=403), Reply("API key not valid", status=400)])
async def test_a_wrong_key_ends_the_trial_under_any_status(refusal):
    async with scripted(refusal) as proxy:
        await proxy.ask()
        assert (await proxy.stop()).status == "RequestError"


@pytest.mark.parametrize("wire", PATHS)
async def test_reasoning_and_a_cut_off_reply_are_recorded(wire):
    async with scripted(Reply("So", reasoning="Hm, well.", cut_off=True)) as proxy:
        await proxy.ask(PATHS[wire].replace(":g", ":streamG"), stream=True)
    (step,) = proxy.of(Replied)
    assert (step.reasoning, step.cut_off) == ("Hm, well.", True)
    assert step.usage.reasoning_tokens is None


async def test_a_result_is_written_once_though_its_request_comes_twice():
    async with scripted(Reply(calls=[Call("bash", {})]), Reply("no", status=400)) as proxy:
        await proxy.ask()
        (call,) = proxy.of(Replied)[0].calls
        result = {"role": "tool", "tool_call_id": call.id, "content": "out"}
        for _ in range(2):
            await proxy.ask(messages=[{"role": "assistant"}, result])
    assert [(each.call_id, each.text) for each in proxy.of(Observed)] == [(call.id, "out")]


async def test_the_key_replaces_the_token_and_billing_headers_are_dropped():
    sent = {"x-api-key": "mine", "OpenAI-Project": "other", "anthropic-beta": "kept"}
    async with scripted(Reply("hi")) as proxy:
        await proxy.ask(headers=sent)
    headers = proxy.requests[0].headers
    assert headers["Authorization"] == f"Bearer {KEY}"
    assert [name for name in sent if name in headers] == ["anthropic-beta"]
    assert proxy.gateway.token not in str(headers)


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/v1/models"),
        ("POST", "/v1/files"),
        ("POST", "/v1/messages/batches"),
        ("DELETE", "/v1/responses"),
        ("POST", "/v1/fine_tuning/chat/completions"),
        ("POST", "/v1beta/models/..%2Ffiles:generateContent"),
    ],
)
async def test_only_model_calls_are_relayed(method, path):
    async with scripted(Reply("hi")) as proxy:
        status, text = await proxy.ask(path, method)
    assert (status, proxy.gateway.calls) == (404, 0)
    assert "model calls and nothing else" in text


def test_the_endpoints_own_query_is_kept_and_the_agents_is_not():
    endpoint = Endpoint("https://example.org/v1?api-version=1", "m")
    query = {"beta": "true", "api-version": "2"}
    call = parse_call(endpoint, "/v1/messages", query, {}, json.dumps(ASK).encode())
    assert call.url == "https://example.org/v1/messages?api-version=1&beta=true"


async def test_a_token_serves_its_own_trial_and_expires_with_it():
    async with scripted(Reply("hi")) as proxy, scripted(Reply("hi")) as other:
        status, _ = await proxy.ask(headers={"Authorization": f"Bearer {other.gateway.token}"})
    assert (status, proxy.requests) == (401, [])
    assert proxy.listener.fileno() == -1  # its port may be a neighbour's by now


async def test_a_redirect_is_not_followed():
    async with ScriptedServer(lambda _: Reply("hi")) as elsewhere:
        moved = Reply(status=307, headers={"Location": f"{elsewhere.url}/chat/completions"})
        async with scripted(moved) as proxy:
            assert (await proxy.ask())[0] == 502
    assert not elsewhere.requests
    assert proxy.gateway.failure.status == "RequestError"


@pytest.mark.parametrize("status", [200, 400])
async def test_a_key_that_the_provider_echoes_stays_outside(status):
    async with (
        scripted(Reply(f"you sent {KEY}", status=status, headers={"request-id": KEY})) as proxy,
        proxy.send() as response,
    ):
        seen = f"{response.headers}{await response.text()}"
    assert "you sent [key]" in seen
    assert KEY not in f"{seen}{proxy.of(object)}{proxy.gateway.failure}"


async def test_a_stream_flows_before_it_ends_and_a_key_in_two_packets_stays_outside():
    head, half, tail = chunk(KEY, "stop").partition(KEY[:10])
    async with (
        trickling(chunk("first") + head + half, tail) as proxy,
        proxy.send(stream=True) as response,
    ):
        assert b"first" in await response.content.readuntil(b"\n\n")
        proxy.more.release()
        assert await response.text() == chunk("[key]", "stop")
    assert proxy.used.usage.cost_usd is None, "it gave no usage, and unknown is not zero"


@pytest.mark.parametrize(
    ("wire", "end"),
    [
        ("chat", '"finish_reason": "'),
        ("responses", "response.completed"),
        ("messages", "message_delta"),
        ("gemini", "finishReason"),
    ],
)
async def test_the_end_of_a_reply_waits_until_its_cost_is_written(wire, end):
    writing, written = asyncio.Event(), asyncio.Event()

    async def slow_disk(event):
        if isinstance(event, Replied):
            writing.set()
            await written.wait()
        return True

    async with (
        scripted(Reply("Looking.", "ls"), on_event=slow_disk) as proxy,
        proxy.send(PATHS[wire].replace(":g", ":streamG"), stream=True) as response,
    ):
        await writing.wait()
        await asyncio.sleep(0.05)
        assert end not in response.content.read_nowait().decode()
        written.set()
        assert end in (await response.content.read()).decode()


async def test_an_agent_that_hangs_up_still_pays():
    usage = {"prompt_tokens": 7, "completion_tokens": 3}
    async with trickling(chunk("first"), chunk("", "stop", usage=usage)) as proxy:
        async with proxy.send(stream=True) as response:
            response.close()
        asyncio.get_running_loop().call_later(0.05, proxy.more.release)
    assert proxy.used.usage.prompt_tokens == 7


async def test_usage_that_the_agent_did_not_ask_for_is_not_shown_to_it():
    async with scripted(Reply("hi")) as proxy:
        assert "prompt_tokens" not in (await proxy.ask(stream=True))[1]
        asked = await proxy.ask(stream=True, stream_options={"include_usage": True})
        assert "prompt_tokens" in asked[1]


@pytest.mark.parametrize(
    ("limit", "flag"), [({"steps": 3}, "--steps"), ({"max_cost_usd": 2.5}, "--max-cost")]
)
async def test_limits_end_the_agent_before_the_next_call(limit, flag):
    async with scripted(Reply("hi", usage=DOLLAR), **limit) as proxy:
        assert [(await proxy.ask())[0] for _ in range(4)] == [200, 200, 200, 400]
        stop = await proxy.stop()
    assert (stop.status, stop.hint) == ("LimitsExceeded", f"raise {flag}")
    assert (len(proxy.requests), proxy.used.usage.cost_usd) == (3, 3)


async def test_a_spent_budget_interrupts():
    async def no_money(event):
        return False

    async with scripted(Reply("hi"), on_event=no_money) as proxy:
        await proxy.ask()
        assert (await proxy.stop()).status == "Interrupted"
    assert not proxy.requests


async def test_a_side_call_costs_but_is_no_step_and_cannot_undo_a_submission():
    async with scripted(Reply("hi", usage=DOLLAR), steps=1) as proxy:
        statuses = [(await proxy.ask(tools=tools))[0] for tools in ([], ASK["tools"], [])]
        assert await proxy.gateway.watch(asyncio.sleep(0, "submitted")) == "submitted"
    assert (statuses, proxy.gateway.failure) == ([200, 200, 400], None)
    assert (len(proxy.of(Metered)), proxy.used.steps, proxy.used.usage.cost_usd) == (1, 1, 2)


async def test_counting_tokens_is_free():
    async with scripted(Reply("hi")) as proxy:
        assert "input_tokens" in (await proxy.ask("/v1/messages/count_tokens"))[1]
    assert not proxy.of(object)


@pytest.mark.parametrize(
    "failure",
    [
        Reply(status=503),
        Reply(status=429, headers={"Retry-After": "0"}),
        Reply(body="<html>Bad gateway</html>"),
        Reply(body={"error": {"code": 429}}),
        Reply(body='data: {"error": {"message": "overloaded"}}\n\n'),
    ],
)
async def test_a_temporary_error_is_retried_unseen_by_the_agent(failure):
    async with scripted(failure, Reply("hi")) as proxy:
        assert (await proxy.ask())[0] == 200
    assert ([each.topic for each in proxy.of(Noted)], proxy.used.steps) == (["retry"], 1)


async def test_an_outage_is_waited_out():
    async with scripted(*[Reply(status=503)] * 4, Reply("hi"), retries=1) as proxy:
        assert (await proxy.ask())[0] == 200
    assert [each.topic for each in proxy.of(Noted)] == ["retry", "outage"]


async def test_an_outage_past_its_wait_is_a_model_error():
    async with scripted(Reply(status=503), retries=1, outage_wait_seconds=0.05) as proxy:
        await proxy.ask()
        assert (await proxy.stop()).status == "ModelError"


async def test_an_agent_that_gives_up_during_an_outage_is_not_to_blame():
    async with scripted(Reply(status=503), retries=0) as proxy:
        asking = asyncio.create_task(proxy.ask())
        while not proxy.of(Noted):
            await asyncio.sleep(0.001)
        asking.cancel()
    assert proxy.gateway.failure.status == "ModelError"


async def test_a_full_context_is_left_for_the_agent_to_handle():
    async with scripted(Reply("prompt is too long", status=400), Reply("hi")) as proxy:
        assert "prompt is too long" in (await proxy.ask())[1]
        assert proxy.gateway.failure.status == "ContextExceeded"
        await proxy.ask()
        assert proxy.gateway.failure is None


async def test_a_stream_that_breaks_off_breaks_for_the_agent_and_its_known_cost_counts():
    async with scripted(Reply("hi", usage=Tokens(900, 50), break_after=2)) as proxy:
        with pytest.raises(aiohttp.ClientPayloadError):
            await proxy.ask(PATHS["messages"], stream=True)
    assert (proxy.used.steps, proxy.used.usage.prompt_tokens) == (0, 900)
    assert proxy.gateway.failure.status == "ModelError"


async def test_a_transcript_that_cannot_be_written_ends_the_trial():
    async def full_disk(event):
        if isinstance(event, Replied):
            raise OSError("no space left")
        return True

    async with scripted(Reply("hi"), on_event=full_disk) as proxy:
        with pytest.raises(aiohttp.ServerDisconnectedError):
            await proxy.ask()
        with pytest.raises(OSError, match="no space"):
            await proxy.gateway.watch(asyncio.sleep(30))


async def test_another_model_is_named_and_not_priced_as_the_agents_own():
    async with scripted(Reply("hi"), reasoning="high", max_cost_usd=1) as proxy:
        await proxy.ask(model="other")
    assert [each.text for each in proxy.of(Noted)] == [
        "a calls the model other",
        'a did not ask other for the reasoning level "high"',
        "other has no known price, so --budget and --max-cost hold only if its cost is reported; "
        'set input, cached_input and output (USD per million tokens) under [prices."other"]',
        "the cost of a call to other is unknown, so --max-cost misses it",
    ]
