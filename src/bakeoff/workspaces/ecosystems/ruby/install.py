"""Installs the gems that a candidate adds, with Bundler."""

import re
from collections.abc import Iterator

from bakeoff.workspaces.ecosystems.installer import (
    Install,
    Installer,
    ManifestChanges,
    ask_tool,
    beside,
)

_PRIVATE_GEMS = {"GEM_HOME": "$HOME/.bakeoff-gems", "GEM_PATH": "$(gem env path)"}
"""The user's gems are read-only, so new ones go to the home, and both are searched."""


class BundlerInstaller(Installer):
    lock_files = ("Gemfile.lock",)

    def find_installs(self, changes: ManifestChanges) -> Iterator[Install]:
        paths = changes.changed("Gemfile", "Gemfile.lock", "*.gemspec")
        gemfiles = (changes.nearest(path, ["Gemfile"]) for path in paths)
        for manifest in dict.fromkeys(filter(None, gemfiles)):
            if beside(manifest, "vendor/bundle") in changes.shared:
                yield Install(
                    "bundle install", "BUNDLE_PATH=vendor/bundle bundle install", manifest
                )
            else:
                yield Install("bundle install", "bundle install", manifest, _PRIVATE_GEMS)

    def default_registries(self) -> list[str]:
        """Return RubyGems' sources, with the `index.` host that Bundler uses for the default."""
        sources = re.findall(r"https?://\S+", ask_tool("gem", "sources"))
        default = ask_tool("ruby", "-e", "puts Gem.default_sources").split()
        return [*sources, *(url.replace("//", "//index.") for url in sources if url in default)]
