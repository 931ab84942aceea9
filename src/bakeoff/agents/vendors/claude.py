"""The adapter for Claude Code."""

import json
import math
import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bakeoff.agents.vendors.adapter import (
    CLI_RETRIES,
    REQUEST_TIMEOUT_MS,
    Adapter,
    HeadlessRun,
    Invocation,
    Login,
    option,
    reasoning_level,
    stdio_server,
)
from bakeoff.agents.vendors.failures import CONNECTION_FAILED, UsageLimit, http_error
from bakeoff.agents.vendors.personal import Imports, Personal, in_folder
from bakeoff.agents.vendors.transcript import TokenCount, Transcript, read_tokens
from bakeoff.config import find_key
from bakeoff.core.agent import AgentSpec
from bakeoff.core.files import in_home
from bakeoff.llm.errors import CallError
from bakeoff.llm.payloads import Json

_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
_USAGE_LIMIT = re.compile(r"You.(ve (hit|reached) your|re out of) |Claude.{0,3} usage limit")
_PERSONAL_KEYS = (
    *("model", "effortLevel", "alwaysThinkingEnabled", "outputStyle", "language", "agent"),
    *("attribution", "includeCoAuthoredBy", "includeGitInstructions", "respectGitignore"),
)


class Claude(Adapter):
    title = "Claude Code"
    package = "@anthropic-ai/claude-code"
    levels = ("low", "medium", "high", "xhigh", "max")
    login_command = "claude auth login"
    # On macOS Claude Code stores its login in the keychain, which Bakeoff does not read.
    other_login_hint = f"set {_TOKEN} to what `claude setup-token` prints"
    provider = "anthropic"
    wire = "messages"
    key_variables = ("ANTHROPIC_AUTH_TOKEN", _TOKEN)
    home_variable = "CLAUDE_CONFIG_DIR"
    session_paths = (".claude/projects/",)
    counts_earlier_usage = True
    skills_folder = ".claude/skills"

    def headless(self, run: HeadlessRun) -> Invocation:
        env = {
            "IS_SANDBOX": "1",  # lets root use --dangerously-skip-permissions
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": str(CLI_RETRIES if run.origin else run.limits.retries),
        }
        if run.origin:
            env |= {"ANTHROPIC_BASE_URL": run.origin, "ANTHROPIC_API_KEY": run.token}
            env["API_TIMEOUT_MS"] = str(REQUEST_TIMEOUT_MS)
        if run.spec.endpoint and run.spec.endpoint.cloud in ("bedrock", "vertex"):
            # Claude Code takes the gateway for Anthropic's API, whose newest betas a cloud refuses.
            env["CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS"] = "1"
        if run.limits.max_output_tokens:
            env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(run.limits.max_output_tokens)
        arguments = [
            *_server_arguments(run.mcp_servers),
            *("-p", "--output-format", "stream-json", "--verbose"),
            *("--disallowedTools", "WebSearch", "--dangerously-skip-permissions"),
            # Only the streamed events have the output tokens of each call.
            *(() if run.origin else ("--include-partial-messages",)),
            *option("--resume", run.session),
            *_agent_arguments(run.spec),
        ]
        return Invocation(arguments, env)

    def interactive(self, spec: AgentSpec, server: Sequence[str], prompt: str | None) -> Invocation:
        attach = _server_arguments({"bakeoff": server})
        return Invocation([*_agent_arguments(spec), *attach, *option("--", prompt)])

    def read_event(self, event: Json, transcript: Transcript) -> None:
        match event:
            case {"type": "system", "subtype": "init", "session_id": str(session)}:
                transcript.session = session
            case {"type": "assistant" | "user", "message": {"content": list(blocks)}}:
                # Claude Code reports an API error as an assistant message. Leave that out.
                for block in () if event.get("error") else blocks:
                    _read_block(event["type"], block, transcript)
                if event["type"] == "assistant" and event.get("parent_tool_use_id"):
                    # A subagent's calls are not streamed. The totals have its output tokens.
                    transcript.add_usage(_read_call(event["message"]), event["message"]["id"])
            case {"type": "stream_event", "event": dict(part), "parent_tool_use_id": None}:
                _read_stream_event(part, transcript)
            case {"type": "rate_limit_event", "rate_limit_info": dict(limit)}:
                is_reached = limit.get("status") == "rejected" and not limit.get("isUsingOverage")
                transcript.resets_at = float(limit.get("resetsAt") or 0) if is_reached else None
            case {"type": "result"}:
                _read_result(event, transcript)

    def instruction_files(self, present: Container[str]) -> Sequence[str]:
        own = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
        return [name for name in own if name in present] or [*own, "AGENTS.md"]

    def personal(self) -> Personal:
        folder = self.login_path().parent
        names = ("CLAUDE.md", "rules", "skills", "agents", "commands", "output-styles")
        copied = in_folder(".claude", folder, *names)
        imports = Imports(folder, ".claude", ("CLAUDE.md", "rules"), expands_home=True)
        settings = [folder / "settings.json"]
        return Personal(copied, settings, ".claude/settings.json", _PERSONAL_KEYS, imports)

    def login_path(self) -> Path:
        return in_home(".claude", self.home_variable) / ".credentials.json"

    def find_login(self, spec: AgentSpec) -> Login | None:
        token, expires = find_key(_TOKEN), None
        if not token and (stored := self.read_login_file().get("claudeAiOauth")):
            token, expires = stored["accessToken"], stored.get("expiresAt")
        if not token:
            return None
        return Login(token, expires and expires / 1000, ("api.anthropic.com",), {_TOKEN: token})


def _server_arguments(commands: Mapping[str, Sequence[str]]) -> list[str]:
    servers = {name: stdio_server(command) for name, command in commands.items()}
    return ["--mcp-config", json.dumps({"mcpServers": servers})] if servers else []


def _agent_arguments(spec: AgentSpec) -> list[str]:
    """Return the arguments for the agent's model, reasoning level and `extra_args`."""
    chosen = [*option("--model", spec.requested_model), *option("--effort", reasoning_level(spec))]
    return [*chosen, *spec.extra_args]


def _read_block(role: str, block: Json, transcript: Transcript) -> None:
    match block:
        case {"type": "text", "text": str(text)} if role == "assistant":
            transcript.add_text(text)
        case {"type": "thinking", "thinking": str(text)}:
            transcript.add_reasoning(text)
        case {"type": "tool_use", "id": str(call_id), "name": str(name)}:
            transcript.add_call(call_id, name, block.get("input"))
        case {"type": "tool_result", "tool_use_id": str(call_id)}:
            transcript.add_result(call_id, block.get("content", ""))


def _read_call(message: Json) -> TokenCount:
    """Return the tokens of the model call that a message belongs to."""
    used = message["usage"]
    cached = used.get("cache_read_input_tokens") or 0
    written = used.get("cache_creation_input_tokens") or 0
    usage = read_tokens(
        prompt=used["input_tokens"] + cached + written,
        cached=cached,
        written=written,
        completion=used["output_tokens"],
        reasoning=0,  # a later event or the totals have these
    )
    hour_writes = (used.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0
    return TokenCount(str(message["model"]), usage, max(int(hour_writes), 0))


def _read_stream_event(event: Json, transcript: Transcript) -> None:
    """Count a streamed call: its input tokens at the start, and its output tokens at the end."""
    match event, transcript.open_call:
        case {"type": "message_start", "message": dict(message)}, _:
            transcript.open_call = _read_call(message)
        case {"type": "message_delta", "usage": dict(used)}, TokenCount() as call:
            thinking = (used.get("output_tokens_details") or {}).get("thinking_tokens") or 0
            usage = replace(
                call.usage,
                completion_tokens=max(int(used["output_tokens"]), 0),
                reasoning_tokens=max(int(thinking), 0),
            )
            transcript.add_usage(replace(call, usage=usage))
            transcript.open_call = None


def _read_result(event: Json, transcript: Transcript) -> None:
    # The subtype is "success" even after an API error, so `is_error` must be checked too.
    transcript.finished = not event.get("is_error") and event.get("subtype") == "success"
    if transcript.finished:
        transcript.summary = str(event.get("result") or "")
    else:
        errors = "; ".join(map(str, event.get("errors") or ()))
        transcript.error = str(event.get("result") or errors or event.get("subtype"))
        transcript.failure = _read_failure(event, transcript)
    totals = (event.get("modelUsage") or {}).items()
    transcript.totals = [_read_total(model, used) for model, used in totals]


def _read_failure(event: Json, transcript: Transcript) -> CallError | None:
    """Return the failed call that an error result reports. Other results may quote the model."""
    message, status = transcript.error, event.get("api_error_status")
    if event.get("terminal_reason") in ("prompt_too_long", "blocking_limit"):
        return CallError("context", message)
    if not status and event.get("terminal_reason") != "api_error":
        return None
    is_limit = event.get("api_error") == "usage_limit_reached" or _USAGE_LIMIT.match(message)
    if is_limit or (status == 429 and transcript.resets_at is not None):
        return UsageLimit(message, transcript.resets_at)
    if status:
        return http_error(int(status), message)
    if "output token maximum" in message:  # the model wrote too much; the provider did not fail
        return None
    if "/login" in message:
        return CallError("request", message, 401)
    return CallError("transient" if CONNECTION_FAILED.search(message) else "unusable", message)


def _read_total(model: str, used: Json) -> TokenCount:
    """Return one model's tokens and list-price cost for the whole run."""
    cached, written = used["cacheReadInputTokens"], used["cacheCreationInputTokens"]
    usage = read_tokens(
        prompt=used["inputTokens"] + cached + written,
        cached=cached,
        written=written,
        completion=used["outputTokens"],
        reasoning=used.get("thinkingTokens"),
    )
    hour_writes = max(int(used.get("cacheCreationEphemeral1hInputTokens") or 0), 0)
    cost = used.get("costUSD") if used.get("costBasis", "list") == "list" else None
    reported_usd = float(cost) if isinstance(cost, int | float) and 0 <= cost < math.inf else None
    return TokenCount(model.removesuffix("[1m]"), usage, hour_writes, reported_usd)
