"""Loads and merges the user's and the repository's settings, and stores private JSON files."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from bakeoff.config.schema import read_toml
from bakeoff.config.tables import (
    AgentTable,
    PriceTable,
    ProfileTable,
    ProviderTable,
    SandboxTable,
    ServiceTable,
    SettingsFile,
    StagesTable,
    WorkspaceTable,
)
from bakeoff.core.codec import check_format
from bakeoff.core.errors import UsageError
from bakeoff.core.files import MAX_SETTINGS_BYTES, read_text, user_folder, write_atomic
from bakeoff.core.isolation import Policy
from bakeoff.core.repository import find_repository
from bakeoff.core.version import FORMAT_VERSION

SETTINGS_NAME = "bakeoff.toml"


@dataclass(frozen=True)
class Settings:
    """The merged settings files. A repository's part must pass `TrustCheck` before it is used."""

    repository: Path | None = None
    files: tuple[Path, ...] = ()
    agents: Mapping[str, AgentTable] = field(default_factory=dict)
    profiles: Mapping[str, ProfileTable] = field(default_factory=dict)
    checks: Mapping[str, str] = field(default_factory=dict)
    rubrics: StagesTable = StagesTable()
    workspace: WorkspaceTable = WorkspaceTable()
    services: Mapping[str, ServiceTable] = field(default_factory=dict)
    policy: Policy = Policy()
    prices: Mapping[str, PriceTable] = field(default_factory=dict)
    providers: Mapping[str, ProviderTable] = field(default_factory=dict)
    under: "Settings | None" = None
    """The settings before the last file was merged in, or None if that is the user's own."""

    @property
    def own(self) -> "Settings":
        """The user's own settings, without any repository's."""
        return self.under.own if self.under else self

    def layers(self) -> list["Settings"]:
        """Return the settings as they stood after each file that is not the user's own."""
        return [*self.under.layers(), self] if self.under else []

    def source_of(self, section: Literal["agents", "prices"], name: str) -> Path | None:
        """Return the file that gave a table, or None if the table is absent or the user's own."""
        if not self.under:
            return None
        if getattr(self, section).get(name) is getattr(self.under, section).get(name):
            return self.under.source_of(section, name)
        return self.files[-1]


def user_settings_path() -> Path:
    return user_folder("XDG_CONFIG_HOME", ".config") / "config.toml"


def load_settings(cwd: Path, *, here: bool = False) -> Settings:
    """Load the user's settings, and merge the repository's `bakeoff.toml` over them.

    With `here`, or outside a repository, a `bakeoff.toml` in `cwd` itself is merged in last.
    """
    cwd = cwd.resolve()
    settings = Settings(find_repository(cwd))
    if os.path.lexists(own := user_settings_path()):
        settings = _merge_file(settings, own, _read(own))
    scratch = os.environ.get("BAKEOFF_SCRATCH")

    def with_scratch(layer: Settings) -> Settings:
        """Apply BAKEOFF_SCRATCH, which overrides every file."""
        if not scratch:
            return layer
        return replace(layer, policy=replace(layer.policy, scratch=_resolved(cwd, scratch)))

    settings, root = with_scratch(settings), settings.repository or cwd
    for folder in dict.fromkeys([root, cwd if here else root]):
        if os.path.lexists(path := folder / SETTINGS_NAME):
            if (file := _read(path)).providers:
                raise UsageError(
                    f"{path}: [providers] says where keys are sent, so only your own settings "
                    "may hold it",
                    f"if you trust it, move the table to {own}",
                )
            settings = with_scratch(replace(_merge_file(settings, path, file), under=settings))
    return settings


def _read(path: Path) -> SettingsFile:
    file = read_toml(path, SettingsFile, "settings file")
    check_format(file.version, path)
    return file


def _resolved(folder: Path, path: str) -> str:
    """Make a path absolute, expanding `~` and resolving its links."""
    return os.path.realpath(folder / os.path.expanduser(path))


def _absolute_keeping_links(folder: Path, path: str) -> str:
    """Make a path absolute without resolving its links, so that it keeps its last name."""
    return os.path.abspath(folder / os.path.expanduser(path))


def _program(folder: Path, binary: str) -> str:
    """Make a program's path absolute, leaving a bare name to be found on the PATH later.

    Links are not resolved, because a program may depend on the name that it is called by.
    """
    return _absolute_keeping_links(folder, binary) if "/" in binary else binary


def _with_absolute_paths(agent: AgentTable, folder: Path) -> AgentTable:
    paths = {
        "binary": agent.binary and _program(folder, agent.binary),
        "predictions": agent.predictions and _resolved(folder, agent.predictions),
        "files": {
            name: path and _absolute_keeping_links(folder, path)
            for name, path in agent.files.items()
        },
        "skills": tuple(
            _absolute_keeping_links(folder, path).removesuffix("/SKILL.md") for path in agent.skills
        ),
    }
    # A key that the table leaves out must stay unset, so that `extends` can supply it.
    return agent.model_copy(update={key: path for key, path in paths.items() if path})


def _merge_file(under: Settings, path: Path, file: SettingsFile) -> Settings:
    """Return the settings with one more file merged in. Its paths are relative to it."""
    folder = path.parent
    agents = {name: _with_absolute_paths(agent, folder) for name, agent in file.agents.items()}
    rubrics = {
        stage: tuple(_resolved(folder, name) for name in names)
        for stage, names in file.rubrics
        if names
    }
    checks = {**under.checks, **file.checks}
    return replace(
        under,
        files=(*under.files, path),
        agents={**under.agents, **agents},
        profiles={**under.profiles, **file.profiles},
        checks={name: command for name, command in checks.items() if command.strip()},
        rubrics=under.rubrics.model_copy(update=rubrics),
        workspace=_merge_workspace(under.workspace, file.workspace),
        services={**under.services, **file.services},
        policy=_merge_policy(under.policy, folder, file.sandbox),
        prices={**under.prices, **file.prices},
        providers={**under.providers, **file.providers},
    )


def _merge_workspace(under: WorkspaceTable, table: WorkspaceTable) -> WorkspaceTable:
    """Merge in a [workspace] table. Variables are merged by name, and other keys are replaced."""
    passed = [name for name in under.pass_env if name not in table.env]
    variables = {
        "env": under.env | table.env,
        "pass_env": tuple(dict.fromkeys([*passed, *table.pass_env])),
    }
    return under.model_copy(update=table.model_dump(exclude_unset=True) | variables)


def _merge_policy(under: Policy, folder: Path, table: SandboxTable) -> Policy:
    """Merge in a [sandbox] table. Lists are joined, so a repository cannot drop a denial."""
    return Policy(
        backend=table.backend or under.backend,
        allow_hosts=under.allow_hosts + table.allow_hosts,
        deny_hosts=under.deny_hosts + table.deny_hosts,
        allow_read=under.allow_read + tuple(_resolved(folder, path) for path in table.allow_read),
        allow_write=under.allow_write
        + tuple(_resolved(folder, path) for path in table.allow_write),
        deny_read=under.deny_read + tuple(_resolved(folder, path) for path in table.deny_read),
        memory_mb=under.memory_mb if table.memory_mb is None else table.memory_mb,
        processes=under.processes if table.processes is None else table.processes,
        scratch=_resolved(folder, table.scratch) if table.scratch else under.scratch,
    )


def read_private(path: Path) -> dict[str, Any]:
    """Return the object in a file that `write_private` wrote, or {} if there is no file."""
    if not os.path.exists(path):  # also False if the home folder is not accessible
        return {}
    try:
        data = dict(json.loads(read_text(path, MAX_SETTINGS_BYTES, "file")))
    except (ValueError, TypeError):
        raise UsageError(f"{path} is not a JSON object", "fix the file, or delete it") from None
    check_format(data.pop("version", None), path)
    return data


def write_private(path: Path, data: Mapping[str, object]) -> None:
    """Write a JSON object to a file that only the user can read."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomic(path, json.dumps({"version": FORMAT_VERSION, **data}, indent=2) + "\n", 0o600)
    except OSError as error:
        raise UsageError(
            f"cannot write {path}: {error.strerror}", "set XDG_CONFIG_HOME to a writable folder"
        ) from None
