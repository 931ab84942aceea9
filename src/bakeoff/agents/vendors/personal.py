"""What `personal = true` copies from the user's own set-up of a CLI, and what it leaves out."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from bakeoff.core.errors import UsageError
from bakeoff.core.files import MAX_SETTINGS_BYTES, read_text

Warn: TypeAlias = Callable[[str], None]

_PRIVATE_NAME = re.compile(
    r"\..*|.*\.(env|pem|key|p12|pfx)|id_(rsa|ecdsa|ed25519)"
    r"|(.*[._-])?(auth|creds|credentials?|secrets?|tokens?)(\.(json|toml|ya?ml|txt|ini))?",
    re.IGNORECASE,
)
_STRING = r'("(?:\\.|[^"\\])*")'


@dataclass(frozen=True)
class Imports:
    """Which of the user's instruction files can import others with `@PATH`."""

    folder: Path
    """The CLI's own folder. No import is copied from outside it."""
    place: str
    """Where that folder is in a trial's home."""
    names: Sequence[str]
    """The importing files in that folder, or folders of them."""
    expands_home: bool
    """Whether the CLI understands `@~/PATH`."""


@dataclass(frozen=True)
class Personal:
    """Where a CLI keeps the user's instructions, skills and settings."""

    copied: Mapping[str, Path]
    """The files and folders to copy, by their paths in a trial's home."""
    settings: Sequence[Path]
    """The names that the settings file can have."""
    settings_place: str
    """Where the settings go in a trial's home."""
    settings_keys: Sequence[str]
    """The keys to copy. Any other could hold a credential, or choose where requests go."""
    imports: Imports | None = None


def in_folder(place: str, folder: Path, *names: str) -> dict[str, Path]:
    """Return entries of `Personal.copied` for names in a folder, which a trial has at `place`."""
    return {f"{place}/{name}": folder / name for name in names}


def is_private(path: Path) -> bool:
    """Return whether a path in a copied folder is hidden, or is named like a credential."""
    if os.path.isdir(path):
        return path.name.startswith(".")
    names = (path.name, os.path.basename(os.path.realpath(path)))
    return any(_PRIVATE_NAME.fullmatch(name) for name in names)


def read_settings(personal: Personal, warn: Warn) -> str:
    """Return the text of the settings to copy, or "" if there are none. Warn about omitted keys."""
    if not (path := next(filter(os.path.isfile, personal.settings), None)):
        return ""
    text, is_toml = read_text(path, MAX_SETTINGS_BYTES, "settings"), path.suffix == ".toml"
    try:
        settings = tomllib.loads(text) if is_toml else parse_jsonc(text)
    except (ValueError, TypeError, RecursionError) as error:
        raise UsageError(f"{path} cannot be read: {error}", "correct it") from None
    kept = {key: settings[key] for key in personal.settings_keys if key in settings}
    if left_out := sorted(settings.keys() - kept.keys() - {"$schema"}):
        warn(f"personal leaves out these keys of {path}: {', '.join(left_out)}")
    if not kept:
        return ""
    import tomlkit

    return tomlkit.dumps(kept) if is_toml else json.dumps(kept, indent=2, sort_keys=True)


def parse_jsonc(text: str) -> dict[str, Any]:
    """Parse a JSON object, allowing the comments and trailing commas that some CLIs do."""
    for pattern in (r"//[^\n]*|/\*[\s\S]*?\*/", r",(?=\s*[}\]])"):
        text = re.sub(f"{_STRING}|{pattern}", lambda match: match[1] or "", text)
    return dict(json.loads(text.strip() or "{}"))
