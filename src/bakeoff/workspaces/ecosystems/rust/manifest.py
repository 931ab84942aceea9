"""Undoes the changes to a `Cargo.toml` that could switch tests off."""

import tomllib
from typing import Any

from bakeoff.workspaces.ecosystems.mixed_files import MixedFiles

_TARGET_KEYS = ("test", "doctest", "harness")
_SETTINGS = (
    ("package", "autotests"),
    ("test",),
    *(("lib", key) for key in _TARGET_KEYS),
    *(
        ("profile", profile, key)
        for profile in ("dev", "test")
        for key in ("debug-assertions", "overflow-checks")
    ),
)


class CargoManifest(MixedFiles):
    """A manifest's tests are its test settings, and the dependencies that only tests have."""

    globs = ("**/Cargo.toml",)

    def with_tests(self, text: str, other: str) -> str:
        text = restore_test_settings(other, text)
        own = tomllib.loads(text)
        wanted = tomllib.loads(other).get("dev-dependencies", {})
        if "package" not in own or wanted.keys() <= own.get("dev-dependencies", {}).keys():
            return text
        import tomlkit

        return tomlkit.dumps(own | {"dev-dependencies": wanted | own.get("dev-dependencies", {})})


def restore_test_settings(before: str, after: str) -> str:
    """Return the edited manifest with the original's test settings, and all other edits."""
    if not (before and after):  # a package was added or removed
        return after
    old, new = tomllib.loads(before), tomllib.loads(after)
    for path in _SETTINGS:
        # A package that became a workspace's root has no targets any more.
        if "package" in new or path[0] == "profile":
            _put(new, path, _get(old, path))
    binaries = {binary.get("name"): binary for binary in old.get("bin", [])}
    for binary in new.get("bin", []):
        if binary.get("name") in binaries:
            for key in _TARGET_KEYS:
                _put(binary, (key,), binaries[binary.get("name")].get(key))
    if "workspace" in new:
        path = ("workspace", "default-members")
        members = _get(old, path)
        _put(new, path, members and _default_members(members, old["workspace"], new["workspace"]))
    if new == tomllib.loads(after):
        return after
    import tomlkit  # slow to import, and every trial loads this module

    return tomlkit.dumps(new)


def _default_members(members: list[str], old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """Return the edited list, plus the original's entries that are still in the workspace."""
    gone = set(old.get("members", [])) - set(new.get("members", []))
    kept = (member for member in members if member not in gone)
    return list(dict.fromkeys([*new.get("default-members", []), *kept]))


def _get(table: Any, path: tuple[str, ...]) -> Any:
    for key in path[:-1]:
        table = table.get(key, {})
    return table.get(path[-1])


def _put(table: Any, path: tuple[str, ...], value: object) -> None:
    """Set a nested key, or remove it if the value is None."""
    if _get(table, path) == value:
        return
    for key in path[:-1]:
        table = table.setdefault(key, {})
    if value is None:
        del table[path[-1]]
    else:
        table[path[-1]] = value
