"""Describes the user's tools: their folders, mirrors and versions. Reads their settings files."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from bakeoff.core.errors import UsageError
from bakeoff.core.files import MAX_SETTINGS_BYTES, in_home, read_text


class Folder(NamedTuple):
    """A tool's folder on the user's machine, such as `~/.cargo/bin`."""

    variable: str
    """The environment variable that moves it, such as `CARGO_HOME`."""
    default: str
    """Its place in the home when that variable is not set, such as `.cargo`."""
    subfolder: str = ""

    @property
    def path(self) -> Path:
        return in_home(self.default, self.variable) / self.subfolder


@dataclass(frozen=True)
class Mirrors:
    """The user's package mirrors, in the forms in which installers read them."""

    env: Mapping[str, str] = field(default_factory=dict)
    certificates: Mapping[str, str] = field(default_factory=dict)
    """Paths of certificate files, by the variable that names each."""
    home_files: Mapping[str, str] = field(default_factory=dict)
    """The text of settings files to write into a sandbox's home, by relative path."""


@dataclass(frozen=True)
class PinnedTool:
    """The installed version of a tool that a project asks for, or a notice that it is missing."""

    programs: Path | None = None
    """The folder to put first on the PATH."""
    readable: tuple[Path, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    notice: str = ""

    @classmethod
    def missing(cls, source: str, tool: str, version: object, command: str) -> "PinnedTool":
        """Return the notice that a version which the file `source` pins is not installed.

        `command` installs the version, and may contain `{tool}` and `{version}`.
        """
        tool, version = (re.sub(r"[^\w.+*/-]", "?", str(text))[:40] for text in (tool, version))
        return cls(
            notice=f"{source} pins {tool} {version}, which is not installed, so sandboxes do not "
            f"use that version; run `{command.format(tool=tool, version=version)}`"
        )


def read_settings(path: Path | str) -> str:
    """Return the text of another tool's settings file, or "" if it cannot be read."""
    try:
        return read_text(Path(path), MAX_SETTINGS_BYTES, "settings")
    except UsageError:
        return ""


def read_toml(path: Path) -> dict[str, Any]:
    """Return another tool's TOML settings, or nothing if they cannot be read or parsed."""
    try:
        return tomllib.loads(read_settings(path))
    except tomllib.TOMLDecodeError:
        return {}


def user_variables(names: Iterable[str]) -> dict[str, str]:
    """Return those of the named environment variables that have a value."""
    return {name: os.environ[name] for name in names if os.environ.get(name)}
