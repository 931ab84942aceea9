"""The adapter for OpenAI's Codex CLI."""

import base64
import json
import re
import tomllib
from collections.abc import Container, Mapping, Sequence
from datetime import UTC, datetime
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
    server_variables,
    stdio_server,
)
from bakeoff.agents.vendors.failures import (
    CONNECTION_FAILED,
    UsageLimit,
    http_error,
    reset_after_delay,
)
from bakeoff.agents.vendors.personal import Personal, in_folder
from bakeoff.agents.vendors.transcript import TokenCount, Transcript, read_tokens
from bakeoff.config import find_key
from bakeoff.core.agent import AgentSpec
from bakeoff.core.files import in_home
from bakeoff.core.usage import Usage
from bakeoff.core.variant import MCP_START_SECONDS
from bakeoff.llm.errors import CallError, ErrorKind
from bakeoff.llm.payloads import Json

_UNATTENDED = {
    "analytics.enabled": False,
    "check_for_update_on_startup": False,
    "features.apps": False,  # with a login, it could act in the account's connected apps
    "features.plugins": False,
    "features.unbounded_connection_retries": False,
    "allow_login_shell": False,  # /etc/profile would drop the project's tools from the PATH
    "web_search": "disabled",
}
# Codex reads a login only from a file. This script unlinks the file before writing to it, and links
# to its descriptor instead, so the token disappears when the command ends. Without /proc the file
# stays, and is deleted with the sandbox's scratch folder.
_WRITE_LOGIN_SCRIPT = """
mkdir -p ~/.codex && rm -f ~/.codex/auth.json && exec 9>~/.codex/auth.json || exit
[ -e /proc/$$/fd/9 ] && rm ~/.codex/auth.json && ln -s /proc/$$/fd/9 ~/.codex/auth.json
printf %s "$BAKEOFF_LOGIN" >&9; unset BAKEOFF_LOGIN
"""
# Codex gives a limit's reset as a local time, and the sandbox's time zone may not be ours.
_PRINT_ZONE_SCRIPT = """date '+{"type": "bakeoff.zone", "offset": "%z"}'"""
_USAGE_LIMIT = re.compile(
    r"You.ve (hit|reached) your usage limit|Usage limit reached|You hit your spend cap"
    r"|(Your workspace is|You.re) out of credits|Quota exceeded"
)
_RESET_TIME = re.compile(r"again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)")
_WORDINGS: dict[ErrorKind, str] = {
    "context": r"ran out of room in the model's context",
    "unusable": r"flagged for|flagged as|content_filter|limited access to this content",
    "request": r"upgrade to Plus",
    "rate": r"rate limit",
    "transient": rf"capacity|high (demand|load)|{CONNECTION_FAILED.pattern}",
}
"""How Codex words the errors for which it gives no HTTP status."""
_TOOLS = ("command_execution", "file_change", "mcp_tool_call")
_DOC_LIMIT_KEY = "project_doc_max_bytes"
_DEFAULT_DOC_BYTES = 32 * 1024
_DOC_LIMIT_ARGUMENT = re.compile(rf"(?:-c=?|--config=)?\s*{_DOC_LIMIT_KEY}\s*=\s*(\d[\d_]*)\s*")
_PERSONAL_KEYS = (
    *("model", "model_reasoning_effort", "model_reasoning_summary", "model_verbosity"),
    *("personality", "instructions", "developer_instructions", "compact_prompt", "features"),
    *("project_doc_fallback_filenames", "project_doc_max_bytes", "tool_output_token_limit"),
    *("model_context_window", "model_auto_compact_token_limit"),
)


class Codex(Adapter):
    title = "Codex"
    package = "@openai/codex"
    levels = ("minimal", "low", "medium", "high", "xhigh", "max")
    login_command = "codex login"
    wire = "responses"
    key_variables = ("CODEX_API_KEY",)
    home_variable = "CODEX_HOME"
    session_paths = (".codex/sessions/",)
    counts_earlier_usage = True
    log_pattern = ".codex/sessions"
    skills_folder = ".agents/skills"

    def headless(self, run: HeadlessRun) -> Invocation:
        settings: Json = dict(_UNATTENDED)
        if run.origin:  # define a provider, because Codex's built-in one tries a WebSocket first
            provider = {
                "name": "Bakeoff",
                "base_url": f"{run.origin}/v1",
                "env_key": "BAKEOFF_GATEWAY_TOKEN",
                "wire_api": "responses",
                "request_max_retries": 0,
                "stream_max_retries": CLI_RETRIES,
                "stream_idle_timeout_ms": REQUEST_TIMEOUT_MS,
            }
            settings["model_provider"] = "bakeoff"
            settings |= {f"model_providers.bakeoff.{key}": value for key, value in provider.items()}
        for name, command in run.mcp_servers.items():
            server = stdio_server(command)
            server |= {"required": True, "startup_timeout_sec": MCP_START_SECONDS}
            settings |= {f"mcp_servers.{name}.{key}": value for key, value in server.items()}
        arguments = [
            *("exec", "--json", "--skip-git-repo-check"),
            # Codex's sandbox cannot start inside ours, and Codex then exits 0 having done nothing.
            "--dangerously-bypass-approvals-and-sandbox",
            *_config_arguments(settings),
            *_agent_arguments(run.spec),
            *option("resume", run.session),
            "-",
        ]
        if run.origin:
            return Invocation(arguments, {"BAKEOFF_GATEWAY_TOKEN": run.token})
        return Invocation(arguments, prelude=_WRITE_LOGIN_SCRIPT + _PRINT_ZONE_SCRIPT)

    def interactive(self, spec: AgentSpec, server: Sequence[str], prompt: str | None) -> Invocation:
        table = {"command": server[0], "args": server[1:], "env_vars": server_variables()}
        settings: Json = {f"mcp_servers.bakeoff.{key}": value for key, value in table.items()}
        settings["mcp_servers.bakeoff.tool_timeout_sec"] = 3600  # the default is one minute
        return Invocation(
            [*_config_arguments(settings), *_agent_arguments(spec), *option("--", prompt)]
        )

    def read_event(self, event: Json, transcript: Transcript) -> None:
        match event:  # "error" events are ignored, because successful runs print them too
            case {"type": "thread.started", "thread_id": str(session)}:
                transcript.session = session
            case {"type": "bakeoff.zone", "offset": str(offset)}:
                transcript.utc_offset = offset
            case {"type": "item.started" | "item.completed", "item": dict(item)}:
                _read_item(item, event["type"] == "item.completed", transcript)
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                transcript.error = message
                transcript.failure = _read_failure(message, transcript.utc_offset)
            case {"type": "turn.completed", "usage": dict(used)}:
                transcript.finished = True
                transcript.totals = [TokenCount(None, _read_usage(used))]

    def read_log(self, line: str, transcript: Transcript) -> None:
        if '"token_usage_record"' not in line:  # most lines are long, and need not be parsed
            return
        match json.loads(line):
            case {"type": "token_usage_record", "payload": {"model": str(model)} as call}:
                count = TokenCount(model, _read_usage(call["usage"]))
                transcript.add_usage(count, call.get("response_id"))

    def instruction_files(self, present: Container[str]) -> Sequence[str]:
        return ["AGENTS.override.md" if "AGENTS.override.md" in present else "AGENTS.md"]

    def cut_warning(self, spec: AgentSpec, settings: str, path: str, size: int) -> str | None:
        limit = tomllib.loads(settings).get(_DOC_LIMIT_KEY, _DEFAULT_DOC_BYTES)
        for argument in spec.extra_args:
            if match := _DOC_LIMIT_ARGUMENT.fullmatch(argument):
                limit = int(match[1].replace("_", ""))
        if not isinstance(limit, int) or size <= limit:
            return None
        return (
            f"Codex reads only the first {limit:,} of the {size:,} bytes of {path}; to raise its "
            f'limit, set extra_args = ["-c", "{_DOC_LIMIT_KEY}={size}"]'
        )

    def personal(self) -> Personal:
        folder = self.login_path().parent
        copied = in_folder(".codex", folder, "AGENTS.md", "AGENTS.override.md", "skills")
        copied |= in_folder(".agents", in_home(".agents"), "skills")
        return Personal(copied, [folder / "config.toml"], ".codex/config.toml", _PERSONAL_KEYS)

    def login_path(self) -> Path:
        return in_home(".codex", self.home_variable) / "auth.json"

    def find_login(self, spec: AgentSpec) -> Login | None:
        if not (tokens := self.read_login_file().get("tokens")):
            return None
        token = tokens["access_token"]
        kept = {name: tokens.get(name) for name in ("access_token", "id_token", "account_id")}
        staged = {
            "tokens": {**kept, "refresh_token": ""},
            "last_refresh": datetime.now(UTC).isoformat(),
        }
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        env = {"BAKEOFF_LOGIN": json.dumps(staged)}
        return Login(token, claims.get("exp"), ("chatgpt.com",), env)

    def find_stored_key(self, spec: AgentSpec) -> str | None:
        return find_key("CODEX_API_KEY") or self.read_login_file().get("OPENAI_API_KEY")


def _config_arguments(settings: Mapping[str, object]) -> list[str]:
    """Return `-c key=value` arguments. Codex expects TOML, which matches JSON for these values."""
    pairs = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in settings.items())
    return [word for pair in pairs for word in ("-c", pair)]


def _agent_arguments(spec: AgentSpec) -> list[str]:
    """Return the arguments for the agent's model, reasoning level and `extra_args`."""
    effort = {"model_reasoning_effort": level} if (level := reasoning_level(spec)) else {}
    return [*option("-m", spec.requested_model), *_config_arguments(effort), *spec.extra_args]


def _read_usage(used: Json) -> Usage:
    return read_tokens(
        prompt=used["input_tokens"],
        cached=used["cached_input_tokens"],
        written=used.get("cache_write_input_tokens", 0),
        completion=used["output_tokens"],
        reasoning=used.get("reasoning_output_tokens"),
    )


def _read_failure(message: str, utc_offset: str) -> CallError | None:
    """Return the failed call that a `turn.failed` message stands for, if it stands for one."""
    if _USAGE_LIMIT.match(message):
        return UsageLimit(message, _read_reset(message, utc_offset))
    if message.startswith("{"):  # Codex passes on the body of an HTTP 400
        return http_error(400, message)
    # After a 401 Codex tries to renew the login, which fails because it has no refresh token.
    if re.search(r"/oauth/token|access token|(log|sign) in again|Not logged in", message):
        return CallError("request", f"the login was refused: {message}", 401)
    if match := re.search(r"status:? (\d{3})\b", message):
        return http_error(int(match[1]), message)
    kinds = (kind for kind, words in _WORDINGS.items() if re.search(words, message, re.I))
    return next((CallError(kind, message) for kind in kinds), None)


def _read_reset(message: str, utc_offset: str) -> float | None:
    """Return the time in "again at 7:36 AM", which is today, or "at Jan 2nd, 2027 7:36 AM"."""
    if not (match := _RESET_TIME.search(message)):
        return reset_after_delay(message)
    try:
        today = datetime.now(datetime.strptime(utc_offset, "%z").tzinfo)
        day = f"{match[1]} {match[2]}" if match[1] else f"{today:%b %d %Y}"
        return datetime.strptime(
            f"{day} {match[3]} {utc_offset}", "%b %d %Y %I:%M %p %z"
        ).timestamp()
    except ValueError:
        return None


def _read_item(item: Json, completed: bool, transcript: Transcript) -> None:
    match item:
        case {"type": "agent_message", "text": str(text)} if completed:
            transcript.add_text(text)
        case {"type": "reasoning", "text": str(text)} if completed:
            transcript.add_reasoning(text)
        case {"type": str(name), "id": str(call_id)} if name in _TOOLS:
            arguments = {
                key: item[key] for key in ("command", "changes", "arguments") if key in item
            }
            transcript.add_call(call_id, name, arguments)
            if completed:
                result = item.get("aggregated_output", item.get("result") or item.get("status"))
                transcript.add_result(call_id, result, item.get("exit_code"))
