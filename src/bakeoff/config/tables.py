"""The pydantic models for the tables of a settings file."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self, TypeAlias
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from bakeoff.config.headers import clean_headers, header_name
from bakeoff.config.schema import Amount, Count, StringList, Table, Text, as_list
from bakeoff.core.agent import AGENTS, NO_REASONING, VENDORS
from bakeoff.core.isolation import SANDBOXES
from bakeoff.core.task import WorkspaceService

Stage: TypeAlias = Literal["spec", "run", "tests", "verify", "reduce", "message"]
REASONING_LEVELS = (NO_REASONING, "minimal", "low", "medium", "high", "xhigh", "max")
_LIKE_A_KEY = re.compile(r"^(gsk|hf|sk|pk|r8)_\w{16}|^AIza|(?=[A-Za-z]*\d)[A-Za-z\d]{20}")


def parse_reasoning_level(text: str) -> str:
    """Return the standard name of a reasoning level, or raise `ValueError`."""
    level = text.strip().lower()
    if level not in (*REASONING_LEVELS, "off"):
        raise ValueError(f"should be one of {', '.join(REASONING_LEVELS)}")
    return NO_REASONING if level == "off" else level


def http_url(text: str) -> str:
    """Return an HTTP or HTTPS URL without its trailing slash, or raise `ValueError`."""
    parts = urlsplit(text.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("should be a URL such as http://127.0.0.1:8080/v1")
    if "@" in parts.netloc:  # the URL is recorded with each trial
        raise ValueError("must not hold a user name or password; keys go in a variable")
    return parts.geturl().rstrip("/")


def _key_variable(name: str) -> str:
    """Accept a variable's name, and refuse a key in its place, which errors would then show."""
    is_key = _LIKE_A_KEY.search(name) and name != name.upper() and name not in os.environ
    if is_key or not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise ValueError("should be the name of a variable, not the key itself")
    return name


def _inside_repository(globs: tuple[str, ...]) -> tuple[str, ...]:
    """Return normalised globs, or raise `ValueError` if one leaves the working tree."""
    paths = [PurePosixPath(glob) for glob in globs]
    for path in paths:
        if not path.parts or path.parts[0] in ("/", "~", ".git", ".bakeoff") or ".." in path.parts:
            raise ValueError("should name paths in the working tree, relative to its root")
    return tuple(map(str, paths))


def _kind(name: str) -> str:
    if name not in AGENTS:
        raise ValueError(f"should be one of {', '.join(AGENTS.names())}, or an installed plug-in")
    return name


def _backend(name: str) -> str:
    if name != "auto" and name not in SANDBOXES:
        names = ", ".join(SANDBOXES.names())
        raise ValueError(f"should be one of auto, {names}, or an installed plug-in")
    return name


def _split_shell_words(value: object) -> object:
    return shlex.split(value) if isinstance(value, str) else value


class StagesTable(Table):
    """A list for each stage: a profile's agents, or the files of a rubric."""

    spec: StringList = ()
    run: StringList = ()
    tests: StringList = ()
    verify: StringList = ()
    reduce: StringList = ()
    message: StringList = ()

    def of(self, stage: Stage) -> tuple[str, ...]:
        values: tuple[str, ...] = getattr(self, stage)
        return values


class ProfileTable(StagesTable):
    """A [profiles.NAME] table."""

    strategy: Literal["all", "first", "cascade"] = "all"

    @property
    def agents(self) -> list[str]:
        """The agents of all stages."""
        return [name for stage in StagesTable.model_fields for name in getattr(self, stage)]


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError("should be the name of a variable")
    return name


def _boolean_as_text(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else value


def _command(text: str) -> str:
    if not text.strip():
        raise ValueError("should be a command")
    return text


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w-]*", name, re.ASCII):
        raise ValueError("should be a name of letters, digits, dashes and underscores")
    return name


Variable = Annotated[Text, AfterValidator(_variable_name)]
Variables = dict[Variable, Annotated[Text, BeforeValidator(_boolean_as_text)]]
VariableNames = Annotated[tuple[Variable, ...], BeforeValidator(as_list)]


def _none_if_false(value: object) -> object:
    return None if value is False else value


def _join_shell_words(value: object) -> object:
    return shlex.join(map(str, value)) if isinstance(value, list) else value


def _workspace_files(files: object) -> object:
    """Return a `files` table with plain paths as its keys, and None in place of false."""
    if not isinstance(files, dict):
        return files
    cleaned = {}
    for name, source in files.items():
        if isinstance(source, dict):  # TOML reads CLAUDE.md = ... as a table named CLAUDE
            raise ValueError('needs quotes around each path, as in "CLAUDE.md" = "guide.md"')
        if source is True or source == "":
            raise ValueError(f'should give "{name}" the path of a file, or false to take it out')
        (path,) = _inside_repository((name,))
        if ".git" in path.lower().split("/") or re.search(r"[\0\n\\]", path):
            raise ValueError("should name paths outside .git, with forward slashes")
        if path in cleaned:
            raise ValueError(f'names "{path}" twice')
        cleaned[path] = _none_if_false(source)
    return cleaned


class McpServerTable(Table):
    """An [agents.NAME.mcp_servers.SERVER] table."""

    command: Annotated[Text, AfterValidator(_command), BeforeValidator(_join_shell_words)]
    env: Variables = Field(default_factory=dict)


class AgentTable(Table):
    """An [agents.NAME] table."""

    kind: Annotated[Text, AfterValidator(_kind)] | None = None
    model: Text | None = None
    reasoning: Annotated[Text, AfterValidator(parse_reasoning_level)] = NO_REASONING
    command: Text | None = None
    enabled: bool = True
    binary: Text | None = None
    extra_args: Annotated[StringList, BeforeValidator(_split_shell_words)] = ()
    predictions: Text | None = None
    extends: Annotated[Text, AfterValidator(str.strip)] | None = None
    prompt: Text = ""
    files: Annotated[dict[str, Text | None], BeforeValidator(_workspace_files)] = Field(
        default_factory=dict
    )
    """The source of each path in the workspace, or None for a path to remove."""
    skills: StringList = ()
    env: Variables = Field(default_factory=dict)
    mcp_servers: dict[
        Annotated[str, AfterValidator(_plain_name)],
        Annotated[McpServerTable | None, BeforeValidator(_none_if_false)],
    ] = Field(default_factory=dict)
    personal: bool = False

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if self.kind == "acp" and not (self.command or self.extends):
            raise ValueError('needs a command that speaks ACP, such as command = "qwen --acp"')
        if self.kind not in (None, "acp") and (self.kind == "command") != bool(self.command):
            raise ValueError('needs kind = "command" and a command, or neither')
        kind = self.kind or ("replay" if self.predictions and not self.command else None)
        if (kind == "replay") != bool(self.predictions):
            raise ValueError('needs kind = "replay" and predictions, or neither')
        is_no_cli = self.command or (self.kind and self.kind not in VENDORS)
        if (self.binary or self.extra_args) and is_no_cli:
            raise ValueError(f"has binary or extra_args, which are for {', '.join(VENDORS)}")
        return self


class ServiceTable(Table):
    """A [services.NAME] table."""

    start: Annotated[Text, AfterValidator(_command)]
    ready: Annotated[Text, AfterValidator(_command)] | None = None
    port: Annotated[Count, Field(ge=1, le=65535)] | None = None
    ready_seconds: Amount = WorkspaceService.ready_seconds


Services = dict[Annotated[str, AfterValidator(_plain_name)], ServiceTable]


def services_of(tables: Mapping[str, ServiceTable]) -> dict[str, WorkspaceService]:
    return {name: WorkspaceService(**table.model_dump()) for name, table in tables.items()}


class WorkspaceTable(Table):
    """The [workspace] table."""

    share: Annotated[StringList, AfterValidator(_inside_repository)] = ()
    setup: Text | None = None
    protect: Annotated[StringList, AfterValidator(_inside_repository)] | None = None
    """Globs of the test files to restore for checks. None means the usual ones."""
    env: Variables = Field(default_factory=dict)
    pass_env: VariableNames = ()


class SandboxTable(Table):
    """The [sandbox] table."""

    backend: Annotated[Text, AfterValidator(_backend)] | None = None
    allow_hosts: StringList = ()
    deny_hosts: StringList = ()
    allow_read: StringList = ()
    allow_write: StringList = ()
    deny_read: StringList = ()
    memory_mb: Count | None = None
    processes: Count | None = None
    scratch: Text | None = None


class PriceTable(Table):
    """A [prices.MODEL] table, in USD per million tokens."""

    input: Amount
    output: Amount
    cached_input: Amount | None = None
    cache_write: Amount | None = None


class ProviderTable(Table):
    """A [providers.NAME] table."""

    base_url: Annotated[Text, AfterValidator(http_url)] | None = None
    api_key_env: Annotated[Text, AfterValidator(_key_variable)] | None = None
    api_key_header: Annotated[Text, AfterValidator(header_name)] | None = None
    headers: Annotated[dict[str, Text], AfterValidator(clean_headers)] = Field(
        default_factory=dict, repr=False
    )
    wire: Literal["chat", "responses", "messages"] | None = None
    max_parallel: Count = 0
    rpm: Count = 0


class SettingsFile(Table):
    """A whole `bakeoff.toml`, or the user's `config.toml`."""

    version: Count = 1
    agents: dict[str, AgentTable] = Field(default_factory=dict)
    profiles: dict[str, ProfileTable] = Field(default_factory=dict)
    checks: dict[str, Text] = Field(default_factory=dict)
    rubrics: StagesTable = StagesTable()
    workspace: WorkspaceTable = WorkspaceTable()
    services: Services = Field(default_factory=dict)
    sandbox: SandboxTable = SandboxTable()
    prices: dict[str, PriceTable] = Field(default_factory=dict)
    providers: dict[str, ProviderTable] = Field(default_factory=dict)
