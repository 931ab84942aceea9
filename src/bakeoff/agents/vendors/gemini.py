"""The adapter for Google's Gemini CLI."""

import json
import os
import re
import shlex
from collections.abc import Container, Sequence
from pathlib import Path

from bakeoff.agents.vendors.adapter import (
    CLI_RETRIES,
    REQUEST_TIMEOUT_MS,
    Adapter,
    HeadlessRun,
    Invocation,
    Login,
    SettingsChange,
    option,
    server_variables,
    stdio_server,
)
from bakeoff.agents.vendors.failures import (
    CONNECTION_FAILED,
    UsageLimit,
    http_error,
    reset_after_delay,
)
from bakeoff.agents.vendors.personal import Imports, Personal, in_folder
from bakeoff.agents.vendors.transcript import TokenCount, Transcript, read_tokens
from bakeoff.core.agent import AgentSpec
from bakeoff.core.files import in_home
from bakeoff.core.isolation import Completed
from bakeoff.core.usage import Usage
from bakeoff.llm.errors import CallError
from bakeoff.llm.payloads import Json
from bakeoff.llm.wires.gemini import THINKING_BUDGETS

_PERSONAL_SETTINGS = ".gemini/personal.json"
_LOGIN_HOSTS = ("cloudcode-pa.googleapis.com", "www.googleapis.com")
_USAGE_LIMIT = re.compile(
    r"exhausted your (capacity|daily quota)|quota will reset|per day|daily .{0,40}quota"
    r"|spend(ing)? cap|credits",
    re.IGNORECASE,
)
_API_ERROR = "[API Error: "
_LOGIN_ENDED = re.compile(r"This client is no longer supported for Gemini Code Assist[^.]*")
_STATUS_OF_EXIT_CODE = {
    status % 256: status for status in (400, 401, 403, 404, 408, 413, 429, 499, 500, 502, 503, 504)
}
"""After an API error the CLI exits with the HTTP status, cut to its lowest byte."""


class Gemini(Adapter):
    title = "Gemini CLI"
    package = "@google/gemini-cli"
    levels = ("minimal", "low", "medium", "high")
    login_command = "gemini"
    login_advice = (
        "set GEMINI_API_KEY; Google has ended the login for individuals, "
        "so logging in with `gemini` needs an organization's Code Assist licence"
    )
    provider = "gemini"
    wire = "gemini"
    home_variable = "GEMINI_CLI_HOME"
    session_paths = (".gemini/tmp/", ".gemini/projects.json")
    login_seconds = 3600
    log_pattern = ".gemini/tmp/*/chats"
    skills_folder = ".gemini/skills"

    def headless(self, run: HeadlessRun) -> Invocation:
        auth = "gemini-api-key" if run.origin else "oauth-personal"
        attempts = 1 + (CLI_RETRIES if run.origin else run.limits.retries)
        settings: Json = {
            "security": {"auth": {"selectedType": auth}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "maxAttempts": attempts},
            "tools": {"exclude": ["google_web_search", "web_fetch"]},
        }
        if run.level:
            settings["modelConfigs"] = {
                "customOverrides": _thinking_overrides(run.model, run.level)
            }
        if servers := run.mcp_servers:
            settings["mcpServers"] = {
                name: stdio_server(command) for name, command in servers.items()
            }
        env = {"GEMINI_CLI_NO_RELAUNCH": "true"}  # by default the CLI restarts itself
        if run.origin:
            env |= {"GOOGLE_GEMINI_BASE_URL": run.origin, "GEMINI_API_KEY": run.token}
            env["GEMINI_API_HEADERS_TIMEOUT_MS"] = str(REQUEST_TIMEOUT_MS)
        arguments = [
            *("-o", "stream-json", "--approval-mode", "yolo", "--skip-trust"),
            *option("-m", run.model),
            *option("--resume", run.session),
            *run.spec.extra_args,
        ]
        write_settings = f"printf %s {shlex.quote(json.dumps(settings))} >~/.gemini/settings.json"
        prelude = f"mkdir -p ~/.gemini && {write_settings} || exit"
        if run.spec.variant and run.spec.variant.personal:  # as defaults, which ours override
            prelude += f"\nexport GEMINI_CLI_SYSTEM_DEFAULTS_PATH=~/{_PERSONAL_SETTINGS}"
        return Invocation(arguments, env, prelude)

    def interactive(self, spec: AgentSpec, server: Sequence[str], prompt: str | None) -> Invocation:
        first = [f"--prompt-interactive={prompt}"] if prompt else []
        return Invocation([*option("-m", spec.requested_model), *spec.extra_args, *first])

    def settings_change(self, server: Sequence[str]) -> SettingsChange | None:
        path = self.login_path().with_name("settings.json")
        if os.path.isfile(path) and re.search(rb'"bakeoff"\s*:', path.read_bytes()):
            return None
        # Store references to the variables, so that no key is written to the settings file.
        passed = [f"--env={name}=${name}" for name in server_variables()]
        make = ["mcp", "add", "--scope=user", *passed, "bakeoff", server[0], "--", *server[1:]]
        return SettingsChange(path, make, ["mcp", "remove", "--scope=user", "bakeoff"])

    def read_event(self, event: Json, transcript: Transcript) -> None:
        match event:
            case {"type": "init", "session_id": str(session)}:
                transcript.session = session
            case {"type": "message", "role": "assistant", "content": str(text)}:
                transcript.add_text(text, delta=True)
            case {"type": "tool_use", "tool_id": str(call_id), "tool_name": str(name)}:
                transcript.add_call(call_id, name, event.get("parameters"))
            case {"type": "tool_result", "tool_id": str(call_id)}:
                transcript.add_result(call_id, event.get("output") or event.get("error") or "")
            case {"type": "error", "severity": "error", "message": str(message)}:
                transcript.error = message
            case {"type": "result"}:
                _read_result(event, transcript)

    def read_log(self, line: str, transcript: Transcript) -> None:
        if '"tokens"' not in line:
            return
        match json.loads(line):  # a message is written again each time that it changes
            case {"type": "gemini", "id": str(call_id), "model": str(model), "tokens": dict(used)}:
                usage = _read_usage(used["total"], used["input"], used["output"], used["cached"])
                transcript.add_usage(TokenCount(model, usage), call_id)

    def read_failure(self, transcript: Transcript, completed: Completed) -> CallError | None:
        if not transcript.session and (ended := _LOGIN_ENDED.search(completed.errors)):
            return CallError("request", ended[0], 403)
        if transcript.error.startswith("The model response was blocked"):
            return CallError("unusable", transcript.error)
        if not transcript.error.startswith(_API_ERROR):
            return None
        text = transcript.error.removeprefix(_API_ERROR)
        # What follows the error is advice for the interactive CLI.
        message = re.split(r"\]?\n\n\W*Tip:|\](?:\n[A-Z]|$)", text)[0]
        coded = re.search(r'"code\\?": ?(\d{3})\b', message)
        status = int(coded[1]) if coded else _STATUS_OF_EXIT_CODE.get(completed.exit_code or 0)
        if status in (None, 429) and _USAGE_LIMIT.search(message):
            return UsageLimit(message, reset_after_delay(message))
        if status:
            return http_error(status, message)
        return CallError("transient", message) if CONNECTION_FAILED.search(message) else None

    def instruction_files(self, present: Container[str]) -> Sequence[str]:
        return ["GEMINI.md", ".gemini/settings.json"]  # the settings can name other files

    def personal(self) -> Personal:
        folder = self.login_path().parent
        copied = in_folder(".gemini", folder, "GEMINI.md", "skills", "commands")
        copied |= in_folder(".agents", folder.with_name(".agents"), "skills")
        keys = ("model", "context", "skills")
        imports = Imports(folder, ".gemini", ("GEMINI.md",), expands_home=False)
        return Personal(copied, [folder / "settings.json"], _PERSONAL_SETTINGS, keys, imports)

    def login_path(self) -> Path:
        return in_home(variable=self.home_variable) / ".gemini" / "oauth_creds.json"

    def find_login(self, spec: AgentSpec) -> Login | None:
        stored = self.read_login_file()
        if not (token := stored.get("access_token")):
            return None
        env = {"GOOGLE_GENAI_USE_GCA": "true", "GOOGLE_CLOUD_ACCESS_TOKEN": token}
        if project := os.environ.get("GOOGLE_CLOUD_PROJECT"):
            env["GOOGLE_CLOUD_PROJECT"] = project
        return Login(token, stored["expiry_date"] / 1000, _LOGIN_HOSTS, env)


def _thinking_overrides(model: str | None, level: str) -> list[Json]:
    """Return the settings that ask for a reasoning level: a budget for Gemini 2.5, else a level.

    Google refuses a request with both. An alias such as "flash" is resolved before these apply, so
    they name the CLI's two families of models, and also the model in case it is in neither.
    """
    by_budget = {"thinkingBudget": THINKING_BUDGETS[level]}
    by_level = {"thinkingLevel": level.upper()}
    configs: dict[str, Json] = {"chat-base-2.5": by_budget, "chat-base-3": by_level}
    if model:
        configs[model] = by_budget if "gemini-2.5" in model else by_level
    return [
        {
            "match": {"model": name},
            "modelConfig": {"generateContentConfig": {"thinkingConfig": config}},
        }
        for name, config in configs.items()
    ]


def _read_result(event: Json, transcript: Transcript) -> None:
    transcript.finished = event.get("status") == "success"
    if error := event.get("error"):
        transcript.error = str(error.get("message"))
    transcript.totals = [
        TokenCount(
            model,
            _read_usage(
                used["total_tokens"], used["input_tokens"], used["output_tokens"], used["cached"]
            ),
        )
        for model, used in event["stats"].get("models", {}).items()
    ]


def _read_usage(total: int, prompt: int, output: int, cached: int) -> Usage:
    completion = total - prompt
    return read_tokens(
        prompt=prompt, cached=cached, completion=completion, reasoning=completion - output
    )
