"""API keys, from the environment or else from a file that only the user can read."""

import os
from collections.abc import Iterable
from pathlib import Path

from bakeoff.config.private import read_private, write_private
from bakeoff.core.agent import AgentSpec
from bakeoff.core.errors import UsageError
from bakeoff.core.files import user_folder


def keys_path() -> Path:
    return user_folder("XDG_CONFIG_HOME", ".config") / "keys.json"


def find_key(name: str) -> str | None:
    key = os.environ.get(name, "").strip() or str(read_private(keys_path()).get(name, "")).strip()
    return _sendable(name, key) or None


def load_keys(specs: Iterable[AgentSpec]) -> dict[str, str]:
    """The keys that these agents name, by variable. One that is not set is left out."""
    names = {spec.endpoint.key_env for spec in specs if spec.endpoint}
    return {name: key for name in names if name and (key := find_key(name))}


def store_key(name: str, value: str) -> Path:
    path = keys_path()
    write_private(path, {**read_private(path), name: _sendable(name, value.strip())})
    return path


def _sendable(name: str, key: str) -> str:
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{name} holds a character that no key has", "copy the key again")
    return key
