"""The settings that point well-known ACP agents at the gateway, by the name of their program."""

import json
import shlex
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from bakeoff.agents.vendors.adapter import (
    CLI_RETRIES,
    REQUEST_TIMEOUT_MS,
    HeadlessRun,
    Invocation,
    adapter_for,
    option,
    stdio_server,
)
from bakeoff.core.acp import preset_program
from bakeoff.core.agent import AgentSpec, WireName

# OpenCode downloads its library for plug-ins at each start, unless this lock file lists it.
_SKIP_OPENCODE_DOWNLOAD = """
mkdir -p ~/.config/opencode/node_modules || exit
echo '{"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}' \\
  >~/.config/opencode/package-lock.json
"""


class AcpPreset(NamedTuple):
    """What Bakeoff knows about one well-known ACP program."""

    title: str
    package: str
    """The name of its npm package."""
    set_up: Callable[[HeadlessRun], Invocation]
    """Points the program at the gateway. The arguments it returns go before the command's own."""
    session_paths: tuple[str, ...]
    """Prefixes of the paths in the home that it needs to resume a session."""
    forgets_when_cancelled: bool = False
    """Whether `session/cancel` makes it drop the work since the prompt, which a kill does not."""


def preset_for(spec: AgentSpec) -> AcpPreset | None:
    """Return the preset for an agent's command, or None if its program is not a known one."""
    program = preset_program(spec.command)
    if program in _VENDOR_SET_UPS:
        adapter = adapter_for(program)
        set_up, forgets = _VENDOR_SET_UPS[program], program == "gemini"
        return AcpPreset(adapter.title, adapter.package, set_up, adapter.session_paths, forgets)
    return _OTHER_PRESETS.get(program or "")


def _wire(run: HeadlessRun) -> WireName:
    assert run.spec.endpoint
    return run.spec.endpoint.wire


def _qwen(run: HeadlessRun) -> Invocation:
    auth = {"messages": "anthropic", "responses": "openai-responses"}.get(_wire(run), "openai")
    generation = {"timeout": REQUEST_TIMEOUT_MS, "maxRetries": CLI_RETRIES}
    settings = {
        "security": {"auth": {"selectedType": auth}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
        "model": {"name": run.model, "generationConfig": generation},
        # Otherwise it asks the model if a command is safe, what to remember and what to suggest.
        "tools": {"approvalMode": "yolo"},
        "memory": {"enableManagedAutoMemory": False, "enableManagedAutoDream": False},
        "ui": {"enableFollowupSuggestions": False},
    }
    write_settings = f"printf %s {shlex.quote(json.dumps(settings))} >~/.qwen/settings.json"
    env = dict.fromkeys(("OPENAI_MODEL", "ANTHROPIC_MODEL"), run.model or "")
    env["QWEN_CODE_LEGACY_MCP_BLOCKING"] = "1"  # otherwise its first call may lack the MCP tools
    return Invocation((), env, f"mkdir -p ~/.qwen && {write_settings} || exit")


def _copilot(run: HeadlessRun) -> Invocation:
    is_anthropic = _wire(run) == "messages"
    env = {
        "COPILOT_PROVIDER_TYPE": "anthropic" if is_anthropic else "openai",
        "COPILOT_PROVIDER_BASE_URL": f"{run.origin}{'' if is_anthropic else '/v1'}",
        "COPILOT_PROVIDER_API_KEY": run.token,
        "COPILOT_PROVIDER_WIRE_API": "responses" if _wire(run) == "responses" else "completions",
        "COPILOT_MODEL": run.model or "",
        "COPILOT_OFFLINE": "true",
        "COPILOT_AUTO_UPDATE": "false",
    }
    # It ignores the servers in `session/new` that talk on standard input and output.
    servers = {
        name: {**stdio_server(command), "tools": ["*"]} for name, command in run.mcp_servers.items()
    }
    config = json.dumps({"mcpServers": servers}) if servers else None
    arguments = option("--reasoning-effort", run.level) + option("--additional-mcp-config", config)
    return Invocation(arguments, env)


def _headless(kind: str, run: HeadlessRun) -> Invocation:
    """Return a vendor's usual set-up, without the MCP servers, which the session supplies."""
    return adapter_for(kind).headless(replace(run, mcp_servers={}))


def _gemini(run: HeadlessRun) -> Invocation:
    headless = _headless("gemini", run)
    env = {"GEMINI_MODEL": run.model or "", "GEMINI_CLI_TRUST_WORKSPACE": "true"}
    return Invocation((), {**headless.env, **env}, headless.prelude)


def _opencode(run: HeadlessRun) -> Invocation:
    headless = _headless("opencode", run)
    settings = json.loads(headless.env["OPENCODE_CONFIG_CONTENT"])
    settings["model"] = f"{settings['enabled_providers'][0]}/{run.model}"
    settings["agent"] = {"title": {"disable": True}}
    env = {"OPENCODE_CONFIG_CONTENT": json.dumps(settings), "OPENCODE_PURE": "1"}
    return Invocation((), {**headless.env, **env}, headless.prelude + _SKIP_OPENCODE_DOWNLOAD)


_VENDOR_SET_UPS = {"gemini": _gemini, "opencode": _opencode}
_OTHER_PRESETS = {
    "qwen": AcpPreset("Qwen Code", "@qwen-code/qwen-code", _qwen, (".qwen/projects/",)),
    "copilot": AcpPreset("Copilot CLI", "@github/copilot", _copilot, (".copilot/session-state/",)),
}
