"""The adapter for OpenCode."""

import json
import os
import re
import shlex
from collections.abc import Container, Sequence
from pathlib import Path

from bakeoff.agents.vendors.adapter import (
    Adapter,
    HeadlessRun,
    Invocation,
    Login,
    option,
)
from bakeoff.agents.vendors.failures import CONNECTION_FAILED, UsageLimit
from bakeoff.agents.vendors.personal import Personal, in_folder
from bakeoff.agents.vendors.transcript import TokenCount, Transcript, read_tokens
from bakeoff.config import PRESETS
from bakeoff.config.clouds import PREFIXES
from bakeoff.core.agent import AgentSpec
from bakeoff.core.errors import UsageError
from bakeoff.core.files import in_home
from bakeoff.core.variant import MCP_START_SECONDS
from bakeoff.llm.errors import CallError, classify_response, find_error
from bakeoff.llm.payloads import Json, as_dict, parse

_DISABLED_FEATURES = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD")
_PROVIDER_NAMES = {"gemini": "google"}
_LOGIN_HOSTS = {"openai": ("chatgpt.com",)}
_LOGGED_ERROR = re.compile(
    r'timestamp=\S+ level=ERROR run=\S+ message="stream error" [^"]* small=false [^"]*mode=primary'
    r' error\.error="(?:AI_\w+: )?(.*)"'
)
# OpenCode lists a model's costlier or slower modes as models, and its default is the last name in
# order, such as "MODEL-pro". This script hides the modes, so that it picks the model itself.
_HIDE_MODES_SCRIPT = r"""
modes=$(%s models --pure openai </dev/null |
  sed -nE 's#^openai/([a-z0-9.-]+-(pro|fast|ultrafast|flex))$#"\1"#p' | paste -sd, -)
OPENCODE_CONFIG_CONTENT=${OPENCODE_CONFIG_CONTENT/'"MODES"'/$modes}
"""


class OpenCode(Adapter):
    title = "OpenCode"
    package = "opencode-ai"
    levels = ("minimal", "low", "medium", "high", "xhigh", "max")
    login_command = "opencode auth login"
    session_paths = (".local/share/opencode/opencode.db", ".local/share/opencode/storage/")
    reports_usage_last = True
    log_pattern = ".local/share/opencode/log"
    skills_folder = ".config/opencode/skills"

    def headless(self, run: HeadlessRun) -> Invocation:
        name = _headless_provider(run.spec)
        provider: Json = {"npm": "@ai-sdk/openai-compatible"} if name == "bakeoff" else {}
        env = {f"OPENCODE_DISABLE_{feature}": "1" for feature in _DISABLED_FEATURES}
        if run.origin:
            url = f"{run.origin}/{'v1beta' if name == 'google' else 'v1'}"
            timeouts = {"timeout": False, "headerTimeout": False}
            provider["options"] = {"baseURL": url, "apiKey": run.token, **timeouts}
            env["OPENCODE_DISABLE_DEFAULT_PLUGINS"] = "1"  # they would use a stored login
        if run.model:  # declare the reasoning variant, because OpenCode ignores unknown ones
            needs_variant = run.level and name not in ("anthropic", "google")
            variants = {run.level: {"reasoningEffort": run.level}} if needs_variant else {}
            provider["models"] = {run.model: {"variants": variants}}
        prelude = ""
        names_model = run.model or any(re.match("-m|--model", word) for word in run.spec.extra_args)
        if name == "openai" and not names_model:
            provider["blacklist"], prelude = ["MODES"], _HIDE_MODES_SCRIPT % shlex.join(run.command)
        settings = {"provider": {name: provider}, "enabled_providers": [name], "snapshot": False}
        if run.mcp_servers:
            settings["mcp"] = {
                server: {"type": "local", "command": command, "timeout": MCP_START_SECONDS * 1000}
                for server, command in run.mcp_servers.items()
            }
        env["OPENCODE_CONFIG_CONTENT"] = json.dumps(settings)
        arguments = [
            *("run", "--format", "json", "--auto", "--pure", "--thinking", "--title", "bakeoff"),
            *option("-m", run.model and f"{name}/{run.model}"),
            *option("--variant", run.level),
            *option("-s", run.session),
            *run.spec.extra_args,
        ]
        return Invocation(arguments, env, prelude)

    def interactive(self, spec: AgentSpec, server: Sequence[str], prompt: str | None) -> Invocation:
        try:
            settings = json.loads(os.environ.get("OPENCODE_CONFIG_CONTENT") or "{}")
            settings.setdefault("mcp", {})["bakeoff"] = {"type": "local", "command": list(server)}
        except (ValueError, AttributeError, TypeError):
            message = "OPENCODE_CONFIG_CONTENT is not a plain JSON object"
            raise UsageError(message, "correct it, or unset it") from None
        prefix, slash, _ = (spec.model or "").partition("/")
        is_opencodes_name = slash and (spec.requested_model == spec.model or prefix in PREFIXES)
        model = spec.model if is_opencodes_name else None
        if spec.model and not model:
            model = f"{_provider_name(spec)}/{spec.requested_model}"
        first = [f"--prompt={prompt}"] if prompt else []
        arguments = [*option("-m", model), *spec.extra_args, *first]
        return Invocation(arguments, {"OPENCODE_CONFIG_CONTENT": json.dumps(settings)})

    def read_event(self, event: Json, transcript: Transcript) -> None:
        if isinstance(session := event.get("sessionID"), str):
            transcript.session = session
        if event.get("type") == "step_start":
            transcript.failure = None  # a retry got through
        match event:
            case {"type": "text", "part": {"text": str(text)}}:
                transcript.add_text(text)
            case {"type": "reasoning", "part": {"text": str(text)}}:
                transcript.add_reasoning(text)
            case {"type": "tool_use", "part": {"callID": str(call_id), "tool": str(name)} as part}:
                state = part["state"]
                code = (state.get("metadata") or {}).get("exit")
                result = state.get("output", state.get("error"))
                transcript.add_finished_call(call_id, name, state.get("input"), result, code)
            case {"type": "step_finish", "part": {"tokens": dict(used)}}:
                transcript.finished = True
                cache = used["cache"]
                usage = read_tokens(
                    prompt=used["input"] + cache["read"] + cache["write"],
                    cached=cache["read"],
                    written=cache["write"],
                    completion=used["output"] + used["reasoning"],
                    reasoning=used["reasoning"],
                )
                transcript.end_step()
                transcript.add_usage(TokenCount(None, usage))
            case {"type": "error", "error": dict(error)}:
                data = error.get("data") or {}
                transcript.finished = False
                transcript.error = str(data.get("message") or error.get("name"))
                transcript.failure = _read_failure(error.get("name"), data, transcript.error)

    def read_log(self, line: str, transcript: Transcript) -> None:
        # OpenCode prints nothing while it waits to retry, which can be for hours.
        if (match := _LOGGED_ERROR.match(line)) and not transcript.error:
            is_limit = "usage limit" in match[1].lower()
            transcript.failure = (
                UsageLimit(match[1], None) if is_limit else CallError("transient", match[1])
            )

    def instruction_files(self, present: Container[str]) -> Sequence[str]:
        own = ["AGENTS.md", "opencode.json", "opencode.jsonc"]  # the settings can name other files
        return own if "AGENTS.md" in present else [*own, "CLAUDE.md"]

    def personal(self) -> Personal:
        place, folder = ".config/opencode", in_home(".config", "XDG_CONFIG_HOME") / "opencode"
        names = ("AGENTS.md", "skill", "skills", "agent", "agents", "command", "commands")
        copied = in_folder(place, folder, *names)
        copied |= in_folder(".agents", in_home(".agents"), "skills")
        settings = [folder / "opencode.jsonc", folder / "opencode.json"]
        keys = ("default_agent", "compaction", "tools")
        return Personal(copied, settings, f"{place}/opencode.json", keys)

    def login_path(self) -> Path:
        return in_home(".local/share", "XDG_DATA_HOME") / "opencode" / "auth.json"

    def find_login(self, spec: AgentSpec) -> Login | None:
        name = _provider_name(spec)
        stored = self.read_login_file().get(name, {})
        if stored.get("type") != "oauth" or name not in _LOGIN_HOSTS:
            return None
        kept = {
            key: stored[key] for key in ("type", "access", "expires", "accountId") if key in stored
        }
        env = {"OPENCODE_AUTH_CONTENT": json.dumps({name: {**kept, "refresh": ""}})}
        return Login(stored["access"], stored["expires"] / 1000, _LOGIN_HOSTS[name], env)

    def find_stored_key(self, spec: AgentSpec) -> str | None:
        stored = self.read_login_file().get(_provider_name(spec), {})
        return stored["key"] if stored.get("type") == "api" else None


def _read_failure(name: object, data: Json, message: str) -> CallError | None:
    """Return the failed call that an error event stands for, if it stands for one."""
    if name == "ContextOverflowError":
        return CallError("context", message)
    if name == "ContentFilterError":
        return CallError("unusable", message)
    if name == "ProviderAuthError":
        return CallError("request", message, 401)
    body = str(data.get("responseBody") or message).encode()
    details = as_dict(as_dict(parse(body)).get("error"))
    if details.get("type") == "usage_limit_reached":
        resets_at = details.get("resets_at")
        return UsageLimit(message, resets_at if isinstance(resets_at, int | float) else None)
    if status := data.get("statusCode"):
        return classify_response(int(status), data.get("responseHeaders") or {}, body)
    if in_stream := find_error(parse(body)):
        return in_stream
    is_transient = name == "APIError" or CONNECTION_FAILED.search(message)
    return CallError("transient", message) if is_transient else None


def _provider_name(spec: AgentSpec) -> str:
    """Return OpenCode's name for the agent's provider."""
    provider = (spec.endpoint and spec.endpoint.provider) or "openai"
    return _PROVIDER_NAMES.get(provider, provider)


def _headless_provider(spec: AgentSpec) -> str:
    """Return the OpenCode provider to configure for a headless run.

    Anthropic, Google and OpenAI use OpenCode's built-in providers. Any other endpoint gets a custom
    provider, "bakeoff", which speaks Chat Completions.
    """
    name, endpoint = _provider_name(spec), spec.endpoint
    if name in ("anthropic", "google") or not endpoint or not endpoint.model:
        return name
    return "openai" if endpoint.base_url == PRESETS["openai"].base_url else "bakeoff"
