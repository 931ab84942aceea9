"""Headers, bearer tokens and clouds: where calls go, what they carry, and what is refused."""

import json
from dataclasses import replace

import pytest
from support.files import write

from bakeoff.agents.vendors import adapter_for, resolve_access
from bakeoff.agents.vendors.access import check_setup
from bakeoff.agents.vendors.adapter import server_variables
from bakeoff.config import load_keys, load_settings, select_agents
from bakeoff.config.endpoints import refuse_keys
from bakeoff.config.permissions import agent_permissions
from bakeoff.core.agent import Limits
from bakeoff.core.errors import UsageError
from bakeoff.llm import CallError, ModelHub, has_price
from bakeoff.llm.cloud_requests import adapt_request
from bakeoff.scripted import ScriptedServer, steps

SECRET = "planted-4b1d9e7c20aa53f8"
SONNET = "claude-sonnet-5-5"
BEDROCK = {"AWS_BEARER_TOKEN_BEDROCK": SECRET, "AWS_REGION": "eu-west-1"}
AZURE = {"AZURE_OPENAI_ENDPOINT": "https://acme.openai.azure.com/", "AZURE_OPENAI_API_KEY": SECRET}
GOOGLE = {
    "CLOUDSDK_AUTH_ACCESS_TOKEN": SECRET,
    "GOOGLE_CLOUD_PROJECT": "acme",
    "GOOGLE_CLOUD_LOCATION": "us-east5",
}
VERTEX = "https://us-east5-aiplatform.googleapis.com/v1/projects/acme/locations/us-east5"


@pytest.fixture
def choose(home, tmp_path, monkeypatch):
    """Return the agent for a CLI's name or a model, under these variables and user settings."""

    def choose(name, env, settings="", **options):
        for variable, value in env.items():
            monkeypatch.setenv(variable, value)
        write(home, {".config/bakeoff/config.toml": settings})
        is_cli = name.partition(":")[0] in ("claude", "codex", "gemini", "opencode")
        chosen = {"agents" if is_cli else "models": [name]}
        return select_agents(load_settings(tmp_path), **chosen, **options)[0]

    return choose


async def headers_sent(server, spec, callers=None):
    async with (
        ModelHub(load_keys([spec])) as hub,
        hub.post(spec.endpoint, f"{server.url}/messages", b'{"messages": []}', callers),
    ):
        return server.requests[-1].headers


@pytest.mark.parametrize(
    ("name", "env", "url", "header"),
    [
        ("azure/gpt-6-luna", AZURE, "https://acme.openai.azure.com/openai/v1", "api-key"),
        ("codex:gpt-6-luna", AZURE, "https://acme.openai.azure.com/openai/v1", "api-key"),
        (
            "azure/gpt-6-luna",
            {
                "AZURE_OPENAI_AD_TOKEN": SECRET,
                "AZURE_OPENAI_ENDPOINT": "https://acme.openai.azure.com/openai/deployments/d"
                "/chat/completions?api-version=2025-01-01",
            },
            "https://acme.openai.azure.com/openai/v1",
            "authorization",
        ),
        (
            f"azure/{SONNET}",
            {"ANTHROPIC_FOUNDRY_RESOURCE": "acme", "ANTHROPIC_FOUNDRY_API_KEY": SECRET},
            "https://acme.services.ai.azure.com/anthropic/v1",
            "x-api-key",
        ),
        (
            "claude",
            BEDROCK
            | {"CLAUDE_CODE_USE_BEDROCK": "1", "ANTHROPIC_API_KEY": "personal"}
            | {"ANTHROPIC_MODEL": f"eu.anthropic.{SONNET}"},
            "https://bedrock-runtime.eu-west-1.amazonaws.com/anthropic/v1",
            "x-api-key",
        ),
        (
            f"claude:anthropic.{SONNET}",
            BEDROCK | {"CLAUDE_CODE_USE_MANTLE": "true"},
            "https://bedrock-mantle.eu-west-1.api.aws/anthropic/v1",
            "authorization",
        ),
        (
            "bedrock/openai.gpt-6-luna",
            BEDROCK,
            "https://bedrock-mantle.eu-west-1.api.aws/openai/v1",
            "authorization",
        ),
        (f"vertex/{SONNET}", GOOGLE, f"{VERTEX}/publishers/anthropic", "authorization"),
        ("vertex/gemini-2.5-pro", GOOGLE, f"{VERTEX}/endpoints/openapi", "authorization"),
        ("opencode:vertex/gemini-2.5-pro", GOOGLE, f"{VERTEX}/publishers/google", "authorization"),
        (
            "gemini:gemini-2.5-pro",
            {"GOOGLE_GENAI_USE_VERTEXAI": "True", "GOOGLE_API_KEY": SECRET},
            "https://aiplatform.googleapis.com/v1beta1/publishers/google",
            "x-goog-api-key",
        ),
        (
            f"anthropic/{SONNET}",
            {"ANTHROPIC_AUTH_TOKEN": SECRET},
            "https://api.anthropic.com/v1",
            "authorization",
        ),
    ],
)
def test_each_set_up_has_its_address_its_credential_and_a_price(choose, name, env, url, header):
    spec = choose(name, env)
    assert (spec.endpoint.base_url, spec.endpoint.key_header) == (url, header)
    assert list(load_keys([spec]).values()) == [SECRET]
    assert has_price(spec)
    assert SECRET not in repr(spec)


@pytest.mark.parametrize(
    ("name", "env", "url"),
    [
        ("azure/m", AZURE | {"OPENAI_BASE_URL": "http://proxy/v1"}, "http://proxy/v1"),
        ("gpt-6-luna", AZURE | {"OPENAI_API_KEY": "k"}, "https://api.openai.com/v1"),
        ("claude", {"CLAUDE_CODE_USE_BEDROCK": "0"}, "https://api.anthropic.com/v1"),
        (
            f"claude:anthropic/{SONNET}",
            {"CLAUDE_CODE_USE_BEDROCK": "1", "ANTHROPIC_API_KEY": "k"},
            "https://api.anthropic.com/v1",
        ),
    ],
)
def test_a_cloud_that_was_not_chosen_changes_nothing(choose, name, env, url):
    assert choose(name, env).endpoint.base_url == url


@pytest.mark.parametrize(
    ("name", "env", "remedy"),
    [
        (
            "claude",
            {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_PROFILE": "a"},
            "AWS_BEARER_TOKEN_BEDROCK",
        ),
        ("claude", {"CLAUDE_CODE_USE_VERTEX": "1", "ANTHROPIC_API_KEY": "k"}, "print-access-token"),
        ("claude", {"CLAUDE_CODE_USE_FOUNDRY": "1"}, "ANTHROPIC_FOUNDRY_API_KEY"),
        ("claude", {"CLAUDE_CODE_USE_GATEWAY": "1"}, "[providers.NAME]"),
        ("claude", {"ANTHROPIC_PROFILE": "work"}, "ANTHROPIC_AUTH_TOKEN"),
        ("claude", {"ANTHROPIC_CUSTOM_HEADERS": "x-team: a"}, "set ANTHROPIC_API_KEY"),
        (f"claude:bedrock/{SONNET}", {"AWS_BEARER_TOKEN_BEDROCK": "k"}, "AWS_REGION"),
        ("codex", {"AZURE_OPENAI_ENDPOINT": "https://example.org"}, "AZURE_OPENAI_API_KEY"),
        ("codex:vertex/m", GOOGLE, "another agent"),
        ("gemini", {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GEMINI_API_KEY": "k"}, "GOOGLE_API_KEY"),
    ],
)
def test_a_set_up_that_cannot_be_served_never_falls_back_to_a_login(choose, name, env, remedy):
    spec = choose(name, env | {"CLAUDE_CODE_OAUTH_TOKEN": "a-personal-login"})
    with pytest.raises(UsageError) as raised:
        resolve_access(spec, ModelHub(load_keys([spec])), Limits())
    assert remedy in raised.value.hint


async def test_the_built_in_agent_is_refused_too_even_without_a_preflight(choose):
    spec = choose(f"anthropic/{SONNET}", {"CLAUDE_CODE_USE_BEDROCK": "1"})
    with pytest.raises(UsageError, match="SigV4"):
        await ModelHub({}).preflight(spec)
    async with ScriptedServer(steps()) as server:
        with pytest.raises(CallError, match="SigV4"):
            await headers_sent(server, spec)


@pytest.mark.parametrize(
    ("kind", "path", "text"),
    [
        ("claude", ".claude/settings.json", '\ufeff{"env": {"CLAUDE_CODE_USE_BEDROCK": 1}}'),
        ("claude", ".claude/settings.json", '{"apiKeyHelper": "print-key"}'),
        ("codex", ".codex/config.toml", 'profile = "w"\nprofiles.w.model_provider = "azure"'),
        ("gemini", ".gemini/settings.json", '// mine\n{"auth": {"selectedType": "vertex-ai"}}'),
        ("gemini", ".gemini/settings.json", '{"$schema": "a/b", "selectedAuthType": "vertex-ai"}'),
    ],
)
def test_a_set_up_in_the_clis_own_settings_is_recognised(choose, home, kind, path, text):
    write(home, {path: text})
    spec = choose(kind, {})
    with pytest.raises(UsageError, match=path):
        resolve_access(spec, ModelHub({}), Limits())
    named = choose(f"{kind}:{spec.endpoint.provider}/m", {})
    hub = ModelHub({named.endpoint.key_env: "k"})
    assert resolve_access(named, hub, Limits()).source == named.endpoint.key_env


def test_a_set_up_that_is_commented_out_is_ignored(choose, home):
    write(home, {".gemini/settings.json": '{\n/*\n"selectedAuthType": "vertex-ai"\n*/\n}'})
    warnings = []
    check_setup(choose("gemini", {}), ModelHub({}), warnings.append)
    assert not warnings


def test_with_the_vendors_key_a_set_up_in_the_clis_own_settings_is_only_a_warning(choose, home):
    write(home, {".codex/config.toml": 'model_provider = "azure"'})
    spec, hub, warnings = choose("codex", {}), ModelHub({"OPENAI_API_KEY": "k"}), []
    check_setup(spec, hub, warnings.append)
    assert len(warnings) == 1 and "config.toml sets model_provider" in warnings[0]
    assert resolve_access(spec, hub, Limits()).source == "OPENAI_API_KEY"


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        (SONNET, f"eu.anthropic.{SONNET}"),
        ("claude-haiku-4-5-20251001", "eu.anthropic.claude-haiku-4-5-20251001-v1:0"),
        (f"global.anthropic.{SONNET}", f"global.anthropic.{SONNET}"),
    ],
)
def test_bedrock_gets_its_own_name_for_a_model(choose, typed, sent):
    endpoint = choose(f"bedrock/{typed}", BEDROCK).endpoint
    _, body = adapt_request(endpoint, "", json.dumps({"model": typed}).encode())
    assert json.loads(body) == {"model": sent}


def test_vertex_gets_claudes_name_in_the_path(choose):
    endpoint = choose(f"vertex/{SONNET}", GOOGLE).endpoint
    request = b'{"model": "claude-haiku-4-5-20251001", "stream": true}'
    url, body = adapt_request(endpoint, f"{endpoint.base_url}/messages?beta=true", request)
    assert url == f"{VERTEX}/publishers/anthropic/models/claude-haiku-4-5@20251001:streamRawPredict"
    assert json.loads(body) == {"stream": True, "anthropic_version": "vertex-2023-10-16"}


@pytest.mark.parametrize("separator", ["\n", "\r\n", "\\n", "\n\n  "])
async def test_the_table_wins_over_the_variable_and_both_over_the_agent(choose, separator):
    lines = ["X-Team: search", "X-Trace: a:b", "anthropic-beta: mine"]
    env = {"ANTHROPIC_CUSTOM_HEADERS": separator.join(lines), "ANTHROPIC_AUTH_TOKEN": SECRET}
    table = 'providers.anthropic.headers = { X-Team = "payments", x-pass = "p ${PASS}", x-n = 7 }'
    spec = choose(f"anthropic/{SONNET}", env | {"PASS": "word"}, table)
    async with ScriptedServer(steps()) as server:
        sent = await headers_sent(server, spec, {"x-trace": "agent", "anthropic-beta": "its"})
    expected = {"x-team": "payments", "x-trace": "a:b", "x-pass": "p word", "x-n": "7"}
    expected |= {"anthropic-beta": "mine,its", "authorization": f"Bearer {SECRET}"}
    assert {name: ";".join(sent.getall(name)) for name in expected} == expected
    assert "x-api-key" not in sent


@pytest.mark.parametrize(
    ("name", "env", "expected"),
    [
        (
            "gpt-6-luna",
            {"OPENAI_ORG_ID": "org", "OPENAI_PROJECT_ID": "p", "OPENAI_CUSTOM_HEADERS": "a: b"},
            {"openai-organization": "org", "openai-project": "p", "a": "b"},
        ),
        ("gemini", {"GEMINI_CLI_CUSTOM_HEADERS": "a: 1,2, b: 3"}, {"a": "1,2", "b": "3"}),
    ],
)
async def test_a_providers_header_variables_go_only_to_its_address(choose, name, env, expected):
    async with ScriptedServer(steps()) as server:
        sent = await headers_sent(server, choose(name, env))
        elsewhere = await headers_sent(server, choose(name, env, base_url=server.url))
    assert {header: sent[header] for header in expected} == expected
    assert not any(header in elsewhere for header in expected)


async def test_a_table_can_name_the_header_of_its_key(choose):
    table = 'providers.w = { base_url = "http://w", api_key_env = "K", api_key_header = "Api-Key" }'
    async with ScriptedServer(steps()) as server:
        sent = await headers_sent(server, choose("w/m", {"K": SECRET}, table))
    assert sent["api-key"] == SECRET and "authorization" not in sent


@pytest.mark.parametrize(
    ("env", "headers", "cause"),
    [
        ({"ANTHROPIC_CUSTOM_HEADERS": f"x-key={SECRET}"}, "{}", "no colon"),
        ({}, f'"x-key: {SECRET}"', "should be a table"),
        ({}, f'{{ x-key = ["{SECRET}"] }}', "should be text"),
        ({}, f'{{ x-key = "{SECRET}\\nHost: b" }}', "cannot carry"),
        ({}, f'{{ "x key" = "{SECRET}" }}', "letters, digits"),
        ({}, '{ x-key = "${UNSET}" }', "UNSET is not set"),
    ],
)
def test_a_bad_header_is_named_without_its_value(choose, env, headers, cause):
    with pytest.raises(UsageError, match=cause) as raised:
        load_keys([choose("claude", env, f"providers.anthropic.headers = {headers}")])
    assert SECRET not in raised.value.message + raised.value.hint


def test_a_label_is_removed_from_errors_and_a_credential_from_everything(choose):
    env = {"ANTHROPIC_CUSTOM_HEADERS": f"x-team: payments-platform\nx-auth: Bearer {SECRET}"}
    hub = ModelHub(load_keys([choose("claude", env)]))
    assert hub.scrub(f"payments-platform {SECRET}") == "payments-platform [key]"
    assert hub.redact(f"payments-platform {SECRET}") == "[key] [key]"


def test_a_stored_agent_cannot_send_headers_elsewhere_and_pass_env_cannot_hold_them(
    choose, tmp_path
):
    table = f'providers.w = {{ base_url = "http://w", headers = {{ x-key = "{SECRET}" }} }}'
    spec, settings = choose("w/m", {"COPY": SECRET}, table), load_settings(tmp_path)
    moved = replace(spec, endpoint=replace(spec.endpoint, base_url="http://example.org"))
    assert agent_permissions(spec, settings) == []
    assert agent_permissions(moved, settings) == [
        "send the headers of providers.w to http://example.org"
    ]
    for name in ("COPY", "ANTHROPIC_CUSTOM_HEADERS", "AWS_BEARER_TOKEN_BEDROCK"):
        with pytest.raises(UsageError, match="pass_env"):
            refuse_keys([name], settings.providers)


def test_an_opened_cli_keeps_its_cloud_and_passes_it_to_the_mcp_server(choose):
    env = BEDROCK | {"CLAUDE_CODE_USE_BEDROCK": "1", "ANTHROPIC_CUSTOM_HEADERS": "a: b"}
    spec = choose(f"opencode:amazon-bedrock/{SONNET}", env)
    assert spec.endpoint.cloud == "bedrock"
    assert spec.model in adapter_for("opencode").interactive(spec, ["bakeoff"], None).arguments
    assert set(env) <= set(server_variables())
