"""Downloads the crates that a candidate adds."""

import re
from collections.abc import Iterator

from bakeoff.core.files import MAX_SETTINGS_BYTES, in_home, read_untrusted
from bakeoff.workspaces.ecosystems.installer import Install, Installer, ManifestChanges

_KEYS = (
    *("dependencies", "dev-dependencies", "build-dependencies", "target", "features"),
    *("workspace", "patch"),
)
_DOWNLOAD_ADDRESS = re.compile(r'"dl"\s*:\s*"(https://[^"/{]+)')


class CargoInstaller(Installer):
    offline_messages = (
        "you're using offline mode",
        "--offline was specified",
        "in the offline mode",
    )
    lock_files = ("Cargo.lock",)

    def find_installs(self, changes: ManifestChanges) -> Iterator[Install]:
        edited = changes.changed_at("Cargo.toml", _KEYS)
        locked = changes.manifests_beside("Cargo.toml", "Cargo.lock")
        for manifest in dict.fromkeys([*edited, *locked]):
            yield Install("cargo fetch", "cargo fetch", manifest)

    def default_registries(self) -> list[str]:
        """Return the registries that the user's Cargo has downloaded from, going by its cache."""
        addresses = []
        for index in (in_home(".cargo", "CARGO_HOME") / "registry/index").glob("*-*"):
            settings = read_untrusted(index, "config.json", MAX_SETTINGS_BYTES) or b""
            if address := _DOWNLOAD_ADDRESS.search(settings.decode(errors="replace")):
                addresses.append(address[1])
                if not (index / ".git").exists():  # a git index's host serves much else
                    addresses.append(index.name.rpartition("-")[0])
        return addresses
