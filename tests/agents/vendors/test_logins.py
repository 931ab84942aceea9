"""Subscription logins, all made up, in a home and on a PATH of the test's own."""

import json
import re
import signal
import subprocess

import pytest
from support.bench import GREET, events
from support.command import bakeoff, finish, start, wait_until
from support.files import contents, files_holding, write
from support.logins import FILES, PROFILE_HOST, REFRESH, LoginServer, bench, log_in
from support.offline import SYSTEM_PATH, offline
from support.programs import need_tool
from support.races import make_repository
from support.vendors import (
    AGENTS,
    KEY,
    KINDS,
    ending,
    make_path,
)

from bakeoff.agents.vendors import adapter_for, login_paths, resolve_access
from bakeoff.agents.vendors.adapter import HeadlessRun
from bakeoff.agents.vendors.transcript import Transcript
from bakeoff.config import Settings, select_agents
from bakeoff.config.tables import ProviderTable
from bakeoff.core.agent import Limits
from bakeoff.core.errors import UsageError
from bakeoff.core.usage import Usage
from bakeoff.llm import ModelHub
from bakeoff.scripted import Call, Reply, ScriptedServer, Tokens, steps


def access(name, hub=None, wall=3600, providers=None):
    (spec,) = select_agents(Settings(providers=providers or {}), agents=[name])
    return resolve_access(spec, hub or ModelHub({}), Limits(wall_seconds=wall))


def test_every_login_file_is_hidden_from_sandboxes(home, monkeypatch):
    assert login_paths() == [home / name for name in FILES.values()]
    monkeypatch.setenv("CODEX_HOME", str(home / "elsewhere"))
    assert home / "elsewhere/auth.json" in login_paths()


@pytest.mark.parametrize("kind", KINDS)
def test_only_its_own_access_token_enters_the_sandbox(home, kind):
    tokens = log_in(home)
    passed = str(access(kind).login.env)
    assert [name for name, token in tokens.items() if token in passed] == [kind]
    assert REFRESH not in passed and KEY not in passed


@pytest.mark.parametrize("kind", KINDS)
def test_a_login_that_would_expire_within_the_trial_is_refused(home, kind):
    log_in(home, 1800)
    with pytest.raises(UsageError, match="expires in") as raised:
        access(kind)
    assert access(kind, wall=int(re.search(r"--wall (\d+)", raised.value.hint)[1])).login
    assert ("renew" in raised.value.hint) == (kind != "gemini"), "Google's last only an hour"


def test_an_expired_gemini_login_needs_both_renewing_and_a_shorter_wall(home):
    log_in(home, -1)
    with pytest.raises(UsageError, match="has expired") as raised:
        access("gemini")
    assert re.search("renew .* --wall 1800, or set GEMINI_API_KEY", raised.value.hint)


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


def test_geminis_login_is_advised_only_for_an_organization():
    with pytest.raises(UsageError) as raised:
        access("gemini")
    assert re.match("set GEMINI_API_KEY; .* ended the login for individuals", raised.value.hint)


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


@pytest.mark.slow
@offline
def test_a_login_is_used_counted_from_the_event_stream_and_left_nowhere(home, tmp_path):
    tokens, usage = log_in(home), Tokens(1000, 50, cached=600)
    before = contents(home)
    shown = f"{GREET}; cat /proc/*/environ ~/.codex/auth.json | tr '\\0' '\\n' | grep -a access-"
    with LoginServer(steps(shown, usage=usage)) as server:
        arguments = bench(tmp_path, server, AGENTS.rpartition(",")[0])
        rows = bakeoff(*arguments, env={"PATH": make_path(tmp_path / "bin")}).rows
    offered = {request.headers["Authorization"] for request in server.requests}
    assert offered == {f"Bearer {tokens[kind]}" for kind in KINDS[:3]}
    for row in rows:
        assert (row["solved"], row["steps"], ending(row)[1]) == (True, 2, "Done.")
        counts = [row[f"{name}_tokens"] for name in ("prompt", "cached", "completion")]
        assert (counts, row["cost_source"]) == ([2000, 1200, 100], "catalog")
        assert {event["text"] for event in events(row, "noted")} <= {PROFILE_HOST}
        assert "[login]" in events(row, "observed")[0]["text"]
    assert contents(home, skip=(".cache", ".config")) == before
    for secret in (REFRESH, *tokens.values()):
        assert not files_holding(secret, tmp_path / ".bakeoff", home / ".cache")


@pytest.mark.slow
@offline
def test_a_revision_with_a_login_counts_only_its_own_tokens(home):
    tokens = log_in(home)
    with LoginServer(lambda _: Reply("Done.", usage=Tokens(1000, 50))) as server:
        claude = ["--settings", json.dumps({"env": {"ANTHROPIC_BASE_URL": server.origin}})]
        codex = ["-c", f"openai_base_url={server.url}", "-c", f"chatgpt_base_url={server.origin}"]
        codex += ["--disable", "enable_request_compression"]
        more = f"[agents.claude]\nextra_args = {claude}\n[agents.codex]\nextra_args = {codex}\n"
        repository = make_repository({}, {}, more)
        flags = ["--allow-host", server.origin.removeprefix("http://"), "--trust", "--json"]
        env = {"PATH": make_path(home / "bin")}
        bakeoff("run", "--spec", "change.md", "--agent", "claude,codex", *flags, env=env)
        rows = bakeoff("revise", "--run", "last", *flags, env=env).rows
    assert [request.turn for request in server.requests[-2:]] == [1, 1]
    assert [(row["steps"], row["prompt_tokens"]) for row in rows] == [(1, 1000)] * 2
    for secret in tokens.values():
        assert not files_holding(secret, repository / ".bakeoff")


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
    assert files_holding("write hello", home / ".cache"), "the scratch is still there"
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


@pytest.mark.slow
@offline
def test_opencode_takes_its_login_and_its_events_give_the_steps_and_tokens(home, tmp_path):
    """Its login cannot be led to another address, so the two halves are tried apart."""
    log_in(home)
    found, adapter = access("opencode:gpt-5"), adapter_for("opencode")
    program = need_tool("opencode/node_modules/.bin/opencode")

    def run(arguments, env):
        command = [program, *arguments]
        env = {"PATH": SYSTEM_PATH, "HOME": str(tmp_path), **env}
        return subprocess.run(command, env=env, input="Go.", capture_output=True, text=True).stdout

    quiet = adapter.headless(HeadlessRun(found.spec, Limits(), None)).env
    assert "oauth" in run(["auth", "list"], {**quiet, **found.login.env})
    transcript, usage = Transcript(), Tokens(1000, 50, cached=600, reasoning=20)
    two_commands = [Call("bash", {"command": f"echo {word}"}) for word in ("one", "two")]

    def script(request):
        return Reply("Done.", calls=() if request.turn else two_commands, usage=usage)

    with ScriptedServer(script) as server:
        invocation = adapter.headless(HeadlessRun(found.spec, Limits(), server.origin, "dummy"))
        for line in run(invocation.arguments, invocation.env).splitlines():
            adapter.read_event(json.loads(line), transcript)
    assert [type(event).__name__ for event in transcript.events] == [
        "Replied",
        "Observed",
        "Observed",
        "Replied",
    ]
    assert [call.usage for call in transcript.usage] == [
        Usage(1000, 600, 0, 50, 20, 0, "unknown")
    ] * 2


@pytest.mark.slow
@offline
def test_doctor_live_lets_a_cli_with_a_login_run_until_it_reports_its_usage(home, tmp_path):
    log_in(home)
    with LoginServer(steps("echo ready", usage=Tokens(1000, 50))) as server:
        redirect = [
            "-c",
            f"openai_base_url={server.url}",
            "-c",
            f"chatgpt_base_url={server.origin}",
        ]
        settings = f"""
            sandbox.allow_hosts = ["127.0.0.1:{server.port}"]
            agents.codex.extra_args = {[*redirect, "--disable", "enable_request_compression"]}
        """
        write(home, {".config/bakeoff/config.toml": settings})
        env = {"PATH": make_path(tmp_path / "bin")}
        ran = bakeoff("doctor", "--live", "--agent", "codex:gpt-6-luna", "--json", env=env)
    live = [check["status"] for check in ran.json["checks"] if check["name"].startswith("live")]
    assert live == ["ok"] * 5
    assert ran.json["live"][0]["prompt_tokens"] == 2000
