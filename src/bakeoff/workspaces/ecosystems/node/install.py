"""Installs the packages that a candidate adds, with npm, pnpm, Yarn or Bun."""

import os
import re
from collections.abc import Iterator

from bakeoff.workspaces.ecosystems.installer import (
    Install,
    Installer,
    ManifestChanges,
    ask_tool,
    beside,
)
from bakeoff.workspaces.ecosystems.node.package_json import MANAGER_BY_LOCK_FILE

_KEYS = (
    *("dependencies", "devDependencies", "optionalDependencies", "peerDependencies"),
    *("overrides", "resolutions", "pnpm", "workspaces"),
)
_COMMANDS = {
    "npm": "npm install --no-save --no-audit --no-fund --fetch-retries=0",
    # The user's store is not in the sandbox, so pnpm must replace the shared node_modules.
    "pnpm": "CI=true pnpm install --no-frozen-lockfile --config.fetch-retries=0",
    "yarn": "yarn install --pure-lockfile --non-interactive",
    "bun": "bun install --no-save",
}
_MODERN_YARN = (
    'env YARN_ENABLE_IMMUTABLE_INSTALLS=false ${https_proxy:+"YARN_HTTPS_PROXY=$https_proxy"} '
    '${npm_config_registry:+"YARN_NPM_REGISTRY_SERVER=$npm_config_registry"} yarn install'
)


class NodeInstaller(Installer):
    offline_messages = ("ENOTCACHED", "ERR_PNPM_NO_OFFLINE_")
    lock_files = tuple(MANAGER_BY_LOCK_FILE)

    def find_installs(self, changes: ManifestChanges) -> Iterator[Install]:
        edited = changes.changed_at("package.json", _KEYS)
        paths = [*edited, *changes.changed(*MANAGER_BY_LOCK_FILE)]
        for manifest in dict.fromkeys(_root_manifest(changes, path) for path in paths):
            is_workspace = beside(manifest, "pnpm-workspace.yaml") in changes.after
            if manifest not in changes.after and not is_workspace:
                continue
            manager = _manager(changes, manifest)
            is_modern = "__metadata:" in changes.after.text(beside(manifest, "yarn.lock"))
            command = _MODERN_YARN if manager == "yarn" and is_modern else _COMMANDS[manager]
            yield Install(f"{manager} install", command, manifest)

    def default_registries(self) -> list[str]:
        """Return Yarn's registry, which its lock files name in place of npm's."""
        printed = ask_tool("env", "COREPACK_ENABLE_NETWORK=0", "yarn", "config", "get", "registry")
        return re.findall(r"https?://\S+", printed)


def _root_manifest(changes: ManifestChanges, path: str) -> str:
    """Return the package.json to install from: that of the workspace, if `path` is in one."""

    def is_root(place: str) -> bool:
        name = os.path.basename(place)
        if name == "package.json":
            return '"workspaces"' in changes.after.text(place)
        return name == "pnpm-workspace.yaml" or place == beside(path, name)

    root = changes.nearest(path, [*MANAGER_BY_LOCK_FILE, "package.json"], is_root)
    return beside(root or path, "package.json")


def _manager(changes: ManifestChanges, manifest: str) -> str:
    """Return the project's package manager. A lock file that the candidate added comes last."""
    named = re.search(r'"packageManager"\s*:\s*"(npm|pnpm|yarn|bun)@', changes.after.text(manifest))
    locked = (
        manager
        for version in (changes.before, changes.after)
        for name, manager in MANAGER_BY_LOCK_FILE.items()
        if beside(manifest, name) in version
    )
    return named[1] if named else next(locked, "npm")
