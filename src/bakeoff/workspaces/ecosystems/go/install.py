"""Downloads the Go modules that a candidate adds."""

import re
from collections.abc import Iterator

from bakeoff.workspaces.ecosystems.installer import (
    Install,
    Installer,
    ManifestChanges,
    ask_tool,
)


class GoInstaller(Installer):
    offline_messages = ("disabled by GOPROXY=off",)
    lock_files = ("go.mod", "go.sum")

    def find_installs(self, changes: ManifestChanges) -> Iterator[Install]:
        for manifest in changes.manifests_beside("go.mod", "go.mod", "go.sum"):
            yield Install("go mod download", "go mod download", manifest)

    def default_registries(self) -> list[str]:
        """Return the module proxies and the checksum database."""
        proxies, _, database = ask_tool("go", "env", "GOPROXY", "GOSUMDB").partition("\n")
        return [
            *re.findall(r"https?://[^\s,|]+", proxies),
            *re.findall(r"^[\w-]+\.[\w.-]+", database),
        ]
