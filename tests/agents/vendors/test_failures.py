"""How each adapter reads its CLI's errors and usage. The wordings are those of the real CLIs."""

import json
import os
import time
from datetime import datetime

import pytest

from bakeoff.agents.vendors import adapter_for
from bakeoff.agents.vendors.failures import UsageLimit
from bakeoff.agents.vendors.login_usage import LoginUsage
from bakeoff.agents.vendors.logs import LogFollower
from bakeoff.agents.vendors.transcript import TokenCount, Transcript, read_tokens
from bakeoff.core.agent import AgentSpec
from bakeoff.core.events import Observed, Replied
from bakeoff.core.isolation import Completed
from bakeoff.core.usage import Usage

LIMIT = "You\u2019ve hit your usage limit. You have exhausted your daily quota. status 429"


def failure(kind, *events, exit_code=1, errors=""):
    adapter, transcript = adapter_for(kind), Transcript()
    for event in events:
        adapter.read_event(event, transcript)
    return adapter.read_failure(transcript, Completed(exit_code, "", errors))


def codex(message):
    return {"type": "turn.failed", "error": {"message": message}}


def claude(result, status=None, reason="api_error"):
    ending = {"api_error_status": status, "terminal_reason": reason}
    return {"type": "result", "is_error": True, "result": result, **ending}


def gemini(message):
    return {"type": "result", "status": "error", "error": {"message": message}, "stats": {}}


def opencode(name, **data):
    return {"type": "error", "error": {"name": name, "data": data}}


@pytest.mark.parametrize(
    ("kind", "event", "expected"),
    [
        ("codex", codex("Your workspace is out of credits. Add credits to continue."), "quota"),
        ("codex", codex("You hit your spend cap set in your workspace."), "quota"),
        ("codex", codex("Quota exceeded. Check your plan and billing details."), "quota"),
        ("codex", codex("We're currently experiencing high demand"), "transient"),
        ("codex", codex("stream disconnected before completion: closed"), "transient"),
        ("codex", codex("exceeded retry limit, last status: 429 Too Many Requests"), "rate"),
        ("codex", codex("This request has been flagged for possible cybersecurity"), "unusable"),
        ("codex", codex("Codex ran out of room in the model's context window."), "context"),
        ("codex", codex("To use Codex with your ChatGPT plan, upgrade to Plus: "), "request"),
        ("codex", codex("internal error; agent loop died unexpectedly"), None),
        ("claude", claude("You've hit your limit · resets 2pm (Asia/Shanghai)"), "quota"),
        ("claude", claude("API Error: Overloaded", 529), "transient"),
        ("claude", claude("API Error: Unable to connect to API (ECONNRESET)"), "transient"),
        ("claude", claude("API Error: Sonnet's safeguards flagged this message"), "unusable"),
        ("claude", claude("Prompt is too long", 400, "prompt_too_long"), "context"),
        ("claude", claude("API Error: response exceeded the 64000 output token maximum"), None),
        ("gemini", gemini("[API Error: You have exhausted your daily quota on this]"), "quota"),
        ("gemini", gemini("[API Error: fetch failed]"), "transient"),
        ("opencode", opencode("APIError", message="Bad gateway", statusCode=502), "transient"),
        ("opencode", opencode("APIError", message="Cannot connect to API"), "transient"),
        ("opencode", opencode("ContextOverflowError"), "context"),
        ("opencode", opencode("UnknownError", message="undefined is not an object"), None),
    ],
)
def test_errors_without_a_gateway_get_the_kind_that_it_would_give(kind, event, expected):
    assert getattr(failure(kind, event), "kind", None) == expected


@pytest.mark.parametrize(("exit_code", "status"), [(244, 500), (173, 429), (145, 401)])
def test_geminis_exit_status_is_the_http_status(exit_code, status):
    assert failure("gemini", gemini("[API Error: No.]"), exit_code=exit_code).status == status


def test_a_gemini_login_that_google_has_ended_is_a_set_up_error():
    errors = "Error: This client is no longer supported for Gemini Code Assist for individuals. To"
    assert failure("gemini", errors=errors).is_key_error
    assert not failure("gemini", {"type": "init", "session_id": "s"}, errors=errors)


@pytest.mark.parametrize(
    ("kind", "events"),
    [
        ("claude", [claude(LIMIT, reason="max_turns")]),
        ("codex", [{"type": "item.completed", "item": {"type": "agent_message", "text": LIMIT}}]),
        ("codex", [{"type": "error", "message": LIMIT}]),
        ("gemini", [{"type": "message", "role": "assistant", "content": LIMIT}]),
        ("gemini", [gemini(f"Error executing tool: {LIMIT}")]),
        ("opencode", [{"type": "text", "part": {"text": LIMIT}}]),
    ],
)
def test_an_agent_that_only_mentions_a_limit_is_not_excused(kind, events):
    assert failure(kind, *events, exit_code=173, errors=LIMIT) is None


def test_codexs_reset_is_read_in_the_sandboxs_time_zone_or_as_a_delay():
    zone = {"type": "bakeoff.zone", "offset": "+0530"}
    dated = failure("codex", zone, codex(f"{LIMIT} Try again at Jan 2nd, 2026 7:36 PM."))
    assert dated.resets_at == datetime.fromisoformat("2026-01-02T19:36+05:30").timestamp()
    delayed = failure("codex", codex(f"{LIMIT} or try again in 5 days 22 hours 11 minutes."))
    assert delayed.resets_at - time.time() == pytest.approx(5 * 86400 + 22 * 3600 + 660, abs=30)
    assert failure("codex", codex(f"{LIMIT} Try again later.")).resets_at is None


def test_opencodes_silent_wait_is_seen_in_its_log_until_a_retry_gets_through():
    adapter, transcript = adapter_for("opencode"), Transcript()
    line = (
        'timestamp=2026-12-31T05:36:44.008Z level=ERROR run=f9 message="stream error" providerID=o'
        ' small=false agent=build mode=primary error.error="AI_APICallError: The usage limit has"'
    )
    adapter.read_log(f"level=INFO message=evaluated pattern={json.dumps(line)}", transcript)
    assert transcript.failure is None
    adapter.read_log(line, transcript)
    assert isinstance(transcript.failure, UsageLimit)
    adapter.read_event({"type": "step_start"}, transcript)
    assert transcript.failure is None


def test_totals_add_only_what_no_call_and_no_earlier_run_has_counted():
    def count(model, prompt):
        return TokenCount(model, read_tokens(prompt=prompt, cached=0, completion=0, reasoning=0))

    usage = LoginUsage(AgentSpec("claude", "claude"), Usage(5000), guess=False)
    usage.add_call(count("main", 1000))
    added = usage.add_totals([count("main", 6000), count("side", 300)])
    assert sum(each.prompt_tokens for each in added) == 300
    renamed = LoginUsage(AgentSpec("gemini", "gemini"), Usage(), guess=False)
    renamed.add_call(count("given", 1000))
    assert renamed.add_totals([count("given", 0), count("sent", 1000)]) == []


def test_a_log_is_read_in_whole_lines_and_never_through_a_link(tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "secret").write_text("secret\n")
    (tmp_path / "logs/link").symlink_to(tmp_path / "secret")
    os.mkfifo(tmp_path / "logs/pipe")
    follower, log = LogFollower(tmp_path, "l*"), tmp_path / "logs/log"
    log.write_text("one\ntw")
    assert follower.new_lines() == ["one"]
    log.write_text("one\ntwo\n")
    assert (follower.new_lines(), follower.new_lines()) == (["two"], [])


def test_commands_that_codex_runs_at_once_are_one_step():
    def command(stage, call_id):
        item = {"type": "command_execution", "id": call_id, "command": "ls", "exit_code": 0}
        return {"type": f"item.{stage}", "item": item}

    transcript = Transcript()
    for stage in ("started", "completed"):
        for call_id in "ab":
            adapter_for("codex").read_event(command(stage, call_id), transcript)
    step, *results = transcript.events
    assert [type(event) for event in results] == [Observed, Observed]
    assert [call.id for call in step.calls] == [result.call_id for result in results] == ["a", "b"]


def test_a_call_id_can_be_used_again_after_its_result():
    transcript = Transcript()
    for _ in range(2):
        transcript.add_call("call_0", "bash", {})
        transcript.add_result("call_0", "")
    assert [type(event) for event in transcript.events] == [Replied, Observed] * 2
