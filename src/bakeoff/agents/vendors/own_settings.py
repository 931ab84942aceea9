"""Find a CLI's own settings that choose another server or key, which trials would ignore."""

import json
import os
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from bakeoff.agents.vendors.personal import parse_jsonc
from bakeoff.config.clouds import SWITCHES
from bakeoff.core.errors import UsageError
from bakeoff.core.files import MAX_SETTINGS_BYTES, read_text

_CLAUDE_ROUTES = (*SWITCHES["anthropic"], "ANTHROPIC_BASE_URL")
_CLAUDE_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")


class Setting(NamedTuple):
    """A setting that chooses a CLI's server or credential, and how to give Bakeoff the same."""

    name: str
    remedy: str


def find_own_setup(kind: str, folder: Path, *, has_key: bool) -> tuple[Path, Setting] | None:
    """Return the file in `folder` and the setting that redirect a CLI's calls, or None."""
    if kind not in _READERS:
        return None
    name, parse, find = _READERS[kind]
    if not os.path.isfile(path := folder / name):
        return None
    try:
        setting = find(parse(read_text(path, MAX_SETTINGS_BYTES, "settings")), has_key)
    except (UsageError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None  # the CLI could not use such a file either
    return (path, setting) if setting else None


def _in_claude(settings: Any, has_key: bool) -> Setting | None:
    env = settings.get("env") or {}
    for name in _CLAUDE_ROUTES + (() if has_key else _CLAUDE_KEYS):
        value = str(env.get(name) or "").strip().rstrip("/").lower()
        if value not in ("", "0", "false", "https://api.anthropic.com"):
            return Setting(name, "export the variables of its `env` before you run Bakeoff")
    if settings.get("apiKeyHelper") and not has_key:
        return Setting("apiKeyHelper", "export what that command prints as ANTHROPIC_API_KEY")
    return None


def _in_codex(settings: Any, _has_key: bool) -> Setting | None:
    settings = settings | settings.get("profiles", {}).get(settings.get("profile"), {})
    if settings.get("model_provider", "openai") != "openai":
        remedy = "copy its address and key variable to [providers.NAME], and name codex:NAME/MODEL"
        return Setting("model_provider", remedy)
    if settings.get("openai_base_url"):
        return Setting("openai_base_url", "export that address as OPENAI_BASE_URL")
    return None


def _in_gemini(settings: Any, _has_key: bool) -> Setting | None:
    # The key's name and its place in the file differ between versions of the CLI.
    if re.search(r'"selected(Auth)?Type": "vertex-ai"', json.dumps(settings)):
        return Setting("the login vertex-ai", "export GOOGLE_GENAI_USE_VERTEXAI=true")
    return None


_READERS: dict[str, tuple[str, Callable[[str], Any], Callable[[Any, bool], Setting | None]]] = {
    "claude": ("settings.json", json.loads, _in_claude),
    "codex": ("config.toml", tomllib.loads, _in_codex),
    "gemini": ("settings.json", parse_jsonc, _in_gemini),
}
