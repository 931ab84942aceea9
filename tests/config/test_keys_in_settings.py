"""Keys that users put where Bakeoff expects an address or a name. Model replies are scripted."""

from pathlib import Path

import pytest
from aiohttp import web
from support.bench import make_task
from support.command import bakeoff
from support.files import write
from support.heard import Heard

from bakeoff.chat.log import ChatLog, ModelChoice
from bakeoff.config import endpoint_for, load_keys, load_settings, user_settings_path
from bakeoff.core.agent import AgentSpec, Endpoint
from bakeoff.core.codec import decode, encode
from bakeoff.core.errors import UsageError
from bakeoff.core.events import Prompted
from bakeoff.engine.options import Options
from bakeoff.engine.project import Project
from bakeoff.llm import ModelHub
from bakeoff.scripted import Reply, ScriptedServer
from bakeoff.storage.chat_copies import chats_root

SECRET = "s3cr3tPassw0rdXYZ987abc"
URL = "https://example.org/v1"


@pytest.mark.parametrize(
    ("query", "shown"),
    [
        ("api-key=short", "api-key=[key]"),
        (
            "api-version=2025-04-01-preview&code=a%2Bb==",
            "api-version=2025-04-01-preview&code=[key]",
        ),
        (f"t={SECRET}&team=payments&Sig=x", "t=[key]&team=payments&Sig=[key]"),
    ],
)
@pytest.mark.parametrize("kind", ["builtin", "claude"])
def test_a_key_in_the_query_is_not_part_of_the_stored_address(kind, query, shown):
    endpoint = endpoint_for(kind, "m", {}, f"{URL}?{query}")
    stored = decode(Endpoint, encode(endpoint))
    assert (stored.base_url, stored.url_keys) == (f"{URL}?{shown}", ())
    assert "--base-url" in endpoint_for(kind, "m", {}, stored.base_url).problem[1]


def test_a_run_that_was_stored_with_the_key_resumes_with_it():
    stored = decode(Endpoint, {"base_url": f"{URL}?api-key={SECRET}", "model": "m"})
    with Project(Options(), Heard()) as project:
        agent = project._with_current_endpoint(AgentSpec("m", "builtin", "m", endpoint=stored))
    assert (agent.endpoint.url_keys, agent.endpoint.problem) == ((SECRET,), None)


async def test_it_is_sent_and_removed_from_errors():
    queries = []

    async def handle(request):
        queries.append(dict(request.query))
        return web.json_response({})

    runner = web.ServerRunner(web.Server(handle), shutdown_timeout=0.01)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1?key={SECRET}&v=1&token=a%2Bb"
    endpoint = endpoint_for("builtin", "m", {}, url)
    async with ModelHub(load_keys([AgentSpec("m", "builtin", endpoint=endpoint)])) as hub:
        async with hub.post(endpoint, endpoint.base_url, b"{}"):
            await hub.models(endpoint)
        assert hub.redact(f"no {SECRET}, a+b") == "no [key], [key]"
    await runner.cleanup()
    assert queries == [{"key": SECRET, "v": "1", "token": "a+b"}] * 2


def test_a_chat_does_not_save_it():
    log = ChatLog.new(Path.cwd(), ModelChoice("m", f"{URL}?api-key={SECRET}"))
    log.write(Prompted("user", "hi"))
    log.close()
    assert f"{URL}?api-key=[key]" in (chats_root() / log.header.id / "chat.json").read_text()


@pytest.mark.slow
def test_nothing_that_a_run_stores_or_shows_holds_it():
    make_task()
    with ScriptedServer(lambda _: Reply(f"No such key: {SECRET}", status=404)) as server:
        env = {"OPENAI_BASE_URL": f"{server.url}?subscription-key={SECRET}"}
        ran = bakeoff("bench", "tasks", "--model", "m", env=env, expect=1)
    assert server.requests and "subscription-key=[key]" in ran.stdout + ran.stderr
    assert SECRET not in ran.stdout + ran.stderr
    stored = [path for path in Path(".bakeoff").rglob("*") if path.is_file()]
    assert not [path for path in stored if SECRET.encode() in path.read_bytes()]


def load(line):
    path = user_settings_path()
    write(path.parent, {path.name: f"[providers.work]\n{line}\n"})
    return load_settings(Path.cwd()).providers["work"]


@pytest.mark.parametrize(
    "line",
    [
        *(f'api_key_env = "{start}{SECRET}"' for start in ("sk-proj-", "gsk_", "AIza", "")),
        f'base_url = "example.org/v1?key={SECRET}"',
        f'base_url = "https://bob:{SECRET}@example.org"',
    ],
)
def test_a_pasted_key_is_refused_and_not_repeated(line):
    with pytest.raises(UsageError) as raised:
        load(line)
    assert SECRET[:8] not in f"{raised.value.message} {raised.value.hint}"


@pytest.mark.parametrize("name", ["WORK_API_KEY", "my_key_2", "CompanyGatewayProductionKey"])
def test_a_variables_name_is_not_taken_for_a_key(name):
    assert load(f'api_key_env = "{name}"').api_key_env == name
