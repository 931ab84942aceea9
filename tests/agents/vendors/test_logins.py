"""Subscription logins, all made up, in a home and on a PATH of the test's own."""

import base64
import json
import signal
import time

import pytest
from support.command import bakeoff, finish, start, wait_until
from support.files import contents, write
from support.offline import offline
from support.vendors import KEY, KINDS, SOLVE, ending, events, files_holding, make_path, make_task

from bakeoff.agents.vendors import access_for, login_paths
from bakeoff.config import Settings, select_agents
from bakeoff.config.tables import ProviderTable
from bakeoff.core.agent import Limits
from bakeoff.core.errors import UsageError
from bakeoff.models import ModelHub
from bakeoff.scripted import Reply, ScriptedServer, Tokens, steps

REFRESH = "refresh-5d41402abc4b2a76"
FILES = {
    "claude": ".claude/.credentials.json",
    "codex": ".codex/auth.json",
    "gemini": ".gemini/oauth_creds.json",
    "opencode": ".local/share/opencode/auth.json",
}


def log_in(home, seconds=7200):
    """Write all four logins, and give each one's access token."""
    expires = int(time.time() + seconds)

    def token(kind):
        claims = base64.urlsafe_b64encode(json.dumps({"exp": expires, "sub": kind}).encode())
        return f"e30.{claims.decode().rstrip('=')}.access-{kind}"

    ms, access = expires * 1000, {kind: token(kind) for kind in KINDS}
    claude = {"accessToken": access["claude"], "refreshToken": REFRESH, "expiresAt": ms}
    codex = {"access_token": access["codex"], "id_token": token("id"), "refresh_token": REFRESH}
    opencode = {"type": "oauth", "access": access["opencode"], "refresh": REFRESH, "expires": ms}
    stored = {
        "claude": {"claudeAiOauth": claude},
        "codex": {"OPENAI_API_KEY": None, "tokens": {**codex, "account_id": "account"}},
        "gemini": {"access_token": access["gemini"], "refresh_token": REFRESH, "expiry_date": ms},
        "opencode": {"openai": opencode, "deepseek": {"type": "api", "key": KEY}},
    }
    write(home, {FILES[kind]: json.dumps(stored[kind]) for kind in KINDS})
    return access


def access(name, hub=None, wall=3600, providers=None):
    (spec,) = select_agents(Settings(providers=providers or {}), agents=[name])
    return access_for(spec, hub or ModelHub({}), Limits(wall_seconds=wall))


def test_every_login_file_is_hidden_from_sandboxes(home, monkeypatch):
    assert login_paths() == [home / name for name in FILES.values()]
    monkeypatch.setenv("CODEX_HOME", str(home / "elsewhere"))
    assert home / "elsewhere/auth.json" in login_paths()


@pytest.mark.parametrize("kind", KINDS)
def test_only_its_own_access_token_is_lent(home, kind):
    tokens = log_in(home)
    lent = str(access(kind).login.env)
    assert [name for name, token in tokens.items() if token in lent] == [kind]
    assert REFRESH not in lent and KEY not in lent


@pytest.mark.parametrize("kind", KINDS)
def test_a_login_that_would_expire_within_the_trial_is_refused(home, kind):
    log_in(home, 1800)
    with pytest.raises(UsageError, match="expires in") as raised:
        access(kind)
    assert "--wall" in raised.value.hint
    assert access(kind, wall=900).login


@pytest.mark.parametrize(
    "text", ["", "[1]", "null", '{"tokens": {"access_token": 5}}', '{"tokens": 1}']
)
def test_a_login_that_cannot_be_read_is_named(home, text):
    write(home, {FILES["codex"]: text})
    with pytest.raises(UsageError, match=r"auth\.json does not hold a login"):
        access("codex")


def test_with_neither_key_nor_login_both_remedies_are_given():
    with pytest.raises(UsageError) as raised:
        access("codex")
    assert raised.value.hint == "set OPENAI_API_KEY, or log in with `codex login`"


def test_a_key_comes_before_a_login(home):
    log_in(home)
    assert access("claude", ModelHub({"ANTHROPIC_API_KEY": KEY})).login is None


def test_a_key_that_a_cli_keeps_goes_through_the_gateway(home):
    log_in(home)
    found = access("opencode:deepseek/chat", hub := ModelHub({}))
    assert (found.login, hub.key_for(found.spec.endpoint)) == (None, KEY)


def test_what_a_cli_keeps_goes_to_no_other_address(home):
    log_in(home)
    mine = ProviderTable(base_url="https://example.org/v1", api_key_env="MY_KEY")
    with pytest.raises(UsageError, match="needs a key"):
        access("opencode:deepseek/chat", providers={"deepseek": mine})


def bench(tmp_path, server, agents):
    """The task's own variables lead each CLI to the scripted server, in place of its maker."""
    host = server.origin.removeprefix("http://")
    env = f'[environment]\nenv.ANTHROPIC_BASE_URL = "{server.origin}"\n'
    redirect = f"""['-c', 'openai_base_url="{server.url}"', '-c', 'chatgpt_base_url="{server.origin}"', '--disable', 'enable_request_compression']"""
    write(tmp_path, {"bakeoff.toml": f"[agents.codex]\nextra_args = {redirect}\n"})
    task = make_task(tmp_path / "task", env)
    return ["bench", task, "--agent", agents, "--allow-host", host, "--trust", "--json"]


@pytest.mark.slow
@offline
def test_a_login_is_used_counted_from_the_event_stream_and_left_nowhere(home, tmp_path):
    tokens, usage = log_in(home), Tokens(1000, 50, cached=600)
    before = contents(home)
    shown = f"{SOLVE}; cat /proc/*/environ ~/.codex/auth.json | tr '\\0' '\\n' | grep -a access-"
    with ScriptedServer(steps(shown, usage=usage)) as server:
        arguments = bench(tmp_path, server, "claude:claude-sonnet-4-5,codex:gpt-5")
        rows = bakeoff(*arguments, env={"PATH": make_path(tmp_path / "bin")}).rows
    offered = {request.headers["Authorization"] for request in server.requests}
    assert offered == {f"Bearer {tokens[kind]}" for kind in ("claude", "codex")}
    for row in rows:
        assert (row["solved"], row["steps"], ending(row)[1]) == (True, 2, "Done.")
        counts = [row[f"{name}_tokens"] for name in ("prompt", "cached", "completion")]
        assert (counts, row["cost_source"]) == ([2000, 1200, 100], "catalog")
        assert "[login]" in events(row, "observed")[0]["text"]
    assert contents(home, skip=(".cache", ".config")) == before
    for secret in (REFRESH, tokens["claude"], tokens["codex"]):
        assert not files_holding(secret, tmp_path / ".bakeoff", home / ".cache")


@pytest.mark.slow
@offline
def test_a_kill_leaves_no_copy_of_a_login(home, tmp_path):
    tokens = log_in(home)
    with ScriptedServer(lambda _: Reply(delay=200)) as server:
        arguments = bench(tmp_path, server, "claude,codex")
        process = start(*arguments, env={"PATH": make_path(tmp_path / "bin")})
        wait_until(lambda: len(server.requests) == 2 or process.poll(), 200)
        process.send_signal(signal.SIGKILL)
        finish(process, -signal.SIGKILL)
    assert files_holding("Write 42", home / ".cache"), "the scratch is still there"
    for kind in ("claude", "codex"):
        assert not files_holding(tokens[kind], home / ".cache")


@pytest.mark.slow
@offline
def test_a_login_that_is_refused_is_a_request_error(home, tmp_path):
    log_in(home)
    with ScriptedServer(steps(), key="another") as server:
        arguments = bench(tmp_path, server, "claude,codex")
        rows = bakeoff(*arguments, env={"PATH": make_path(tmp_path / "bin")}, expect=1).rows
    assert [row["exit_status"] for row in rows] == ["RequestError"] * 2
