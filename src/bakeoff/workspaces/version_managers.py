"""Makes the shims of mise, asdf and similar version managers work in a sandbox.

A manager reads the project's pins inside the sandbox, because such a file can run code.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bakeoff.core.files import in_home
from bakeoff.sandbox.view import is_within
from bakeoff.workspaces.ecosystems.user_tools import Folder, read_settings, read_toml
from bakeoff.workspaces.installations import installation

_MISE_SETTINGS = ("idiomatic_version_file_enable_tools", "legacy_version_file", "disable_tools")


@dataclass(frozen=True)
class VersionManager:
    """A version manager that is in use on this machine."""

    root: Path
    """The folder that holds its shims and the versions that it installed."""
    env: dict[str, str]
    home_files: dict[str, str] = field(default_factory=dict)
    """The user's default versions, as files for a sandbox's home."""

    @property
    def shims(self) -> Path:
        return self.root / "shims"

    def readable(self) -> Iterator[Path]:
        """Yield the paths that a sandbox needs in order to run the shims."""
        yield self.root
        # mise's shims are links to mise, which may be a link itself.
        link = next(filter(Path.is_symlink, self.shims.glob("*")), None)
        if link and os.path.exists(target := self.shims / os.readlink(link)):
            yield from (Path(os.path.normpath(target)), *installation(link))


def find_version_managers(entries: Sequence[Path]) -> Iterator[VersionManager]:
    """Yield the managers that have a folder among the entries of the PATH."""
    mise = Folder("MISE_DATA_DIR", str(in_home(".local/share", "XDG_DATA_HOME") / "mise"))
    others = [Folder(f"{name.upper()}_ROOT", f".{name}") for name in ("rbenv", "nodenv", "goenv")]
    for folder in (mise, Folder("ASDF_DATA_DIR", ".asdf"), *others):
        root = folder.path
        if not (os.path.isdir(root / "shims") and any(is_within(path, root) for path in entries)):
            continue
        prefix = folder.variable.partition("_")[0]
        env = {folder.variable: str(root)} | {
            name: value
            for name, value in os.environ.items()
            if name.startswith(f"{prefix}_") and name.endswith("_VERSION")
        }
        if prefix == "MISE":
            files = _copies(".tool-versions") | {".config/mise/config.toml": _mise_defaults()}
            yield VersionManager(root, env | {"MISE_TRUSTED_CONFIG_PATHS": "/"}, files)
        else:
            names = (".tool-versions", ".asdfrc") if prefix == "ASDF" else ()
            yield VersionManager(root, env, _copies(*names))


def with_shims(entries: Sequence[Path], manager: VersionManager) -> list[Path]:
    """Put a manager's shims ahead of its versions, which the user's shell chose for one folder."""
    first = next(index for index, entry in enumerate(entries) if is_within(entry, manager.root))
    return list(dict.fromkeys([*entries[:first], manager.shims, *entries[first:]]))


def _copies(*names: str) -> dict[str, str]:
    return {name: text for name in names if (text := read_settings(in_home(name)))}


def _mise_defaults() -> str:
    """Return the versions in mise's global settings, without `[env]`, which may hold logins."""
    import tomlkit

    folder = in_home(str(in_home(".config", "XDG_CONFIG_HOME") / "mise"), "MISE_CONFIG_DIR")
    config = read_toml(in_home(str(folder / "config.toml"), "MISE_GLOBAL_CONFIG_FILE"))
    tools, settings = (
        table if isinstance(table := config.get(name), dict) else {}
        for name in ("tools", "settings")
    )
    versions = {
        name: tool.get("version", "latest") if isinstance(tool, dict) else tool
        for name, tool in tools.items()
    }
    kept = {name: settings[name] for name in _MISE_SETTINGS if name in settings}
    return tomlkit.dumps({"tools": versions, "settings": kept})
