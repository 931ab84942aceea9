"""The `Adapter` interface, which holds everything that is specific to one vendor's CLI."""

import json
import math
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import cast

from bakeoff.agents.vendors.personal import Personal
from bakeoff.agents.vendors.transcript import Transcript
from bakeoff.config import PRESETS, key_variables
from bakeoff.config.clouds import SETTING_VARIABLES
from bakeoff.core.agent import NO_REASONING, VENDORS, AgentSpec, Limits, WireName, vendor
from bakeoff.core.files import MAX_SETTINGS_BYTES, read_text
from bakeoff.core.isolation import Completed
from bakeoff.llm.errors import CallError
from bakeoff.llm.payloads import Json

REQUEST_TIMEOUT_MS = 2_000_000_000
"""A CLI's request timeout, so long that it cannot expire while the gateway waits out an outage."""
CLI_RETRIES = 3
"""How many times a CLI behind the gateway retries a call.

The gateway does most retrying, but only the CLI can repeat a call whose reply broke off midway.
"""


@dataclass(frozen=True)
class HeadlessRun:
    """The inputs for one non-interactive run of a CLI."""

    spec: AgentSpec
    limits: Limits
    origin: str | None
    """The gateway's address, or None if the CLI uses a login."""
    token: str = ""
    """The gateway's token, which the CLI sends as its API key."""
    session: str | None = None
    """The id of the CLI session to resume, if any."""
    command: Sequence[str] = ()
    """The command that starts the CLI in the sandbox, for a prelude that has to run it."""
    mcp_servers: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The arguments that start each MCP server that the CLI is to use."""

    @property
    def model(self) -> str | None:
        return self.spec.requested_model

    @property
    def level(self) -> str | None:
        return reasoning_level(self.spec)


@dataclass(frozen=True)
class Invocation:
    """The arguments and the extra environment variables with which to start a CLI."""

    arguments: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    prelude: str = ""
    """A bash script to run in the sandbox just before the CLI."""


@dataclass(frozen=True)
class SettingsChange:
    """CLI arguments that add Bakeoff's MCP server to the settings file `path`, and remove it."""

    path: Path
    make: Sequence[str]
    undo: Sequence[str]


@dataclass(frozen=True)
class Login:
    """The access token of a subscription login.

    The refresh token is never passed to a sandbox, because using it there could revoke the user's
    own copy.
    """

    token: str = field(repr=False)
    expires: float | None
    """When the token expires, in seconds since the epoch, if that is known."""
    hosts: tuple[str, ...]
    """The hosts that the sandbox must be allowed to reach."""
    env: Mapping[str, str] = field(repr=False)
    """Variables that give the CLI the token. Unlike a file, they leave no copy after a kill."""


class Adapter(ABC):
    """Starts one vendor's CLI and reads its output. Register subclasses in `core.agent.VENDORS`."""

    title: str
    package: str
    """The name of the CLI's npm package."""
    levels: tuple[str, ...]
    """The reasoning levels that the CLI accepts."""
    login_command: str
    """The command with which a user logs in or renews a login."""
    other_login_hint = ""
    """A further way to log in, which is added to the hint when there is no key and no login."""
    login_advice = ""
    """What to advise in place of `login_command`, if logging in is not open to everyone."""
    provider = "openai"
    """The provider of a model whose name has no prefix."""
    wire: WireName | None = None
    """The only wire format that the CLI speaks. None if it uses each provider's own format."""
    key_variables: tuple[str, ...] = ()
    """Variables, other than a provider's, in which the CLI looks for a key or a login."""
    home_variable = ""
    """The variable that moves the CLI's settings folder."""
    session_paths: tuple[str, ...] = ()
    """Prefixes of the paths in the home that hold a session. They must not match a login file."""
    login_seconds = math.inf
    """How long a new login is valid. Set it if that can be shorter than a trial."""
    counts_earlier_usage = False
    """Whether the usage that the CLI reports after a resume includes the earlier usage."""
    reports_usage_last = False
    """Whether the CLI reports a call's usage only after the results of the call's tools."""
    log_pattern = ""
    """A glob for the logs in the home. Under a login, their lines are passed to `read_log`."""
    skills_folder: str
    """The folder in the home from which the CLI loads skills."""

    @abstractmethod
    def headless(self, run: HeadlessRun) -> Invocation:
        """Return how to start the CLI so that it reads a prompt on stdin and prints JSON lines."""

    @abstractmethod
    def interactive(self, spec: AgentSpec, server: Sequence[str], prompt: str | None) -> Invocation:
        """Return how to start the CLI's own interface. `server` is the MCP server's command."""

    @abstractmethod
    def read_event(self, event: Json, transcript: Transcript) -> None:
        """Update `transcript` with one JSON line that a headless run printed."""

    @abstractmethod
    def instruction_files(self, present: Container[str]) -> Sequence[str]:
        """Return the instruction files that the CLI reads from a folder that has these files."""

    @abstractmethod
    def personal(self) -> Personal:
        """Return where the user's own instructions, skills and settings are."""

    @abstractmethod
    def login_path(self) -> Path:
        """Return the path of the file in which the CLI stores the user's login."""

    @abstractmethod
    def find_login(self, spec: AgentSpec) -> Login | None:
        """Return the user's subscription login, or None if there is none."""

    def cut_warning(self, spec: AgentSpec, settings: str, path: str, size: int) -> str | None:
        """Return a warning if the CLI reads only the start of an instruction file of this size.

        `settings` is the text of the personal settings that the agent gets, if any.
        """
        return None

    def read_log(self, line: str, transcript: Transcript) -> None:
        """Update `transcript` with one line of the files that `log_pattern` names."""
        return

    def read_failure(self, transcript: Transcript, completed: Completed) -> CallError | None:
        """Return the failed model call that ended a run, or None if the CLI reported none."""
        return transcript.failure

    def settings_change(self, server: Sequence[str]) -> SettingsChange | None:
        """Return how to register the MCP server, for a CLI that cannot take it as an argument."""
        return None

    def find_stored_key(self, spec: AgentSpec) -> str | None:
        """Return the API key that the CLI stores instead of a login, for the gateway to use."""
        return None

    def read_login_file(self) -> Json:
        """Return the content of the CLI's login file, or {} if it does not exist."""
        path = self.login_path()
        if not os.path.exists(path):
            return {}
        return dict(json.loads(read_text(path, MAX_SETTINGS_BYTES, "login")))


@cache
def adapter_for(kind: str) -> Adapter:
    """Return the adapter of one of `VENDORS`."""
    return cast(Adapter, vendor(kind))


def reasoning_level(spec: AgentSpec) -> str | None:
    """Return the agent's reasoning level, or None if it asks for none."""
    return None if spec.reasoning == NO_REASONING else spec.reasoning


def server_variables() -> list[str]:
    """Return the names of the set environment variables that Bakeoff's MCP server needs.

    Some CLIs pass an MCP server only the variables that are listed in its settings.
    """
    urls = (preset.url_variable for preset in PRESETS.values())
    homes = (adapter_for(kind).home_variable for kind in VENDORS)
    others = [
        name
        for name in os.environ
        if re.search(r"^(XDG|BAKEOFF|SSL)_|_(PROXY|API_KEY)$", name.upper())
        or SETTING_VARIABLES.fullmatch(name)
    ]
    return sorted({*key_variables(), *urls, *homes, *others} & set(os.environ))


def stdio_server(command: Sequence[str]) -> Json:
    """Return an MCP server's command in the form that most CLIs' settings have."""
    return {"command": command[0], "args": list(command[1:])}


def option(flag: str, value: str | None) -> list[str]:
    """Return a flag and its value as arguments, or no arguments if there is no value."""
    return [flag, value] if value else []
