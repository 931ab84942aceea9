"""The user's settings with a repository's laid over them, and what the latter asks to widen."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from bakeoff.config.schema import read_toml
from bakeoff.config.tables import (
    AgentTable,
    PriceTable,
    ProviderTable,
    SandboxTable,
    SettingsFile,
    StagesTable,
    WorkspaceTable,
)
from bakeoff.config.trust import Accept, require_trust
from bakeoff.core.codec import check_format
from bakeoff.core.errors import UsageError
from bakeoff.core.files import user_folder
from bakeoff.core.isolation import Policy

SETTINGS_NAME = "bakeoff.toml"


@dataclass(frozen=True)
class Settings:
    """Call `require_trust` before using `policy`, a `binary` or a rubric."""

    repository: Path | None = None
    files: tuple[Path, ...] = ()
    agents: Mapping[str, AgentTable] = field(default_factory=dict)
    profiles: Mapping[str, StagesTable] = field(default_factory=dict)
    checks: Mapping[str, str] = field(default_factory=dict)
    rubrics: StagesTable = StagesTable()
    workspace: WorkspaceTable = WorkspaceTable()
    policy: Policy = Policy()
    prices: Mapping[str, PriceTable] = field(default_factory=dict)
    providers: Mapping[str, ProviderTable] = field(default_factory=dict)
    asks: Mapping[Path, tuple[str, ...]] = field(default_factory=dict)
    """How each file that is not the user's own would widen the sandbox."""

    def require_trust(self, accept: Accept) -> None:
        for source, asks in self.asks.items():
            require_trust(source, asks, accept)


def user_settings_path() -> Path:
    return user_folder("XDG_CONFIG_HOME", ".config") / "config.toml"


def find_repository(cwd: Path) -> Path | None:
    """The root of the working tree that holds a folder."""
    cwd = cwd.resolve()
    for folder in (cwd, *cwd.parents):
        if os.path.isfile(folder / ".git") or os.path.exists(folder / ".git" / "HEAD"):
            return folder
    return None


def load_settings(cwd: Path, *, here: bool = False) -> Settings:
    """With `here`, or outside a repository, a file in `cwd` itself is read too."""
    cwd = cwd.resolve()
    settings = Settings(find_repository(cwd))
    if os.path.lexists(own := user_settings_path()):
        settings = _laid_over(settings, own, _read(own))
    root = settings.repository or cwd
    for folder in dict.fromkeys([root, cwd if here else root]):
        if os.path.lexists(path := folder / SETTINGS_NAME):
            file = _read(path)
            asks = {**settings.asks, path: tuple(_asks(path, file, settings.policy))}
            settings = _laid_over(replace(settings, asks=asks), path, file)
    if scratch := os.environ.get("BAKEOFF_SCRATCH"):
        policy = replace(settings.policy, scratch=_absolute(cwd, scratch))
        return replace(settings, policy=policy)
    return settings


def _read(path: Path) -> SettingsFile:
    file = read_toml(path, SettingsFile, "settings file")
    check_format(file.version, path)
    return file


def _absolute(folder: Path, path: str) -> str:
    return os.path.realpath(folder / os.path.expanduser(path))


def _program(folder: Path, binary: str) -> str:
    """A bare name is looked up on the PATH later. A link stays one: its name may matter."""
    return os.path.abspath(folder / os.path.expanduser(binary)) if "/" in binary else binary


def _laid_over(under: Settings, path: Path, file: SettingsFile) -> Settings:
    folder = path.parent
    agents = {
        name: agent.model_copy(update={"binary": agent.binary and _program(folder, agent.binary)})
        for name, agent in file.agents.items()
    }
    rubrics = {
        stage: tuple(_absolute(folder, name) for name in names)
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
        workspace=under.workspace.model_copy(update=file.workspace.model_dump(exclude_unset=True)),
        policy=_policy(under.policy, folder, file.sandbox),
        prices={**under.prices, **file.prices},
        providers={**under.providers, **file.providers},
    )


def _policy(under: Policy, folder: Path, table: SandboxTable) -> Policy:
    """Lists add up, so that a repository cannot drop what the user denies."""
    return Policy(
        backend=table.backend or under.backend,
        allow_hosts=under.allow_hosts + table.allow_hosts,
        deny_hosts=under.deny_hosts + table.deny_hosts,
        allow_read=under.allow_read + tuple(_absolute(folder, p) for p in table.allow_read),
        allow_write=under.allow_write + tuple(_absolute(folder, p) for p in table.allow_write),
        deny_read=under.deny_read + tuple(_absolute(folder, p) for p in table.deny_read),
        memory_mb=under.memory_mb if table.memory_mb is None else table.memory_mb,
        processes=under.processes if table.processes is None else table.processes,
        scratch=_absolute(folder, table.scratch) if table.scratch else under.scratch,
    )


def _asks(path: Path, file: SettingsFile, before: Policy) -> Iterator[str]:
    """Paths are named as they resolve, so that a link that is pointed elsewhere asks again."""
    if file.providers:
        raise UsageError(
            f"{path}: [providers] says where keys are sent, so only your own settings may hold it",
            f"if you trust it, move the table to {user_settings_path()}",
        )
    folder = path.parent
    after = _policy(before, folder, file.sandbox)
    if after.backend not in (before.backend, "bubblewrap"):
        yield f'use the sandbox backend "{after.backend}"'
    yield from (f"reach {host}" for host in after.allow_hosts if host not in before.allow_hosts)
    yield from (f"read {name}" for name in after.allow_read if name not in before.allow_read)
    yield from (f"write to {name}" for name in after.allow_write if name not in before.allow_write)
    for cap in ("memory_mb", "processes"):
        old, new = getattr(before, cap), getattr(after, cap)
        if old and not 0 < new <= old:
            yield f"raise {cap} to {new or 'no limit'}"
    if after.scratch != before.scratch:
        yield f"keep workspaces in {after.scratch}"
    for name, agent in file.agents.items():
        if agent.binary:
            yield f"run {_program(folder, agent.binary)} as the agent {name}"
    for rubric in (_absolute(folder, name) for _, names in file.rubrics for name in names):
        if not Path(rubric).is_relative_to(folder):
            yield f"show {rubric} to the judges"
