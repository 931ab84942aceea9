"""Rust: rustup and Cargo."""

import json
import re
from collections.abc import Iterable

from bakeoff.core.files import in_home
from bakeoff.workspaces.ecosystems.base import Ecosystem, StaticCheck
from bakeoff.workspaces.ecosystems.project_files import Layout, ProjectFiles
from bakeoff.workspaces.ecosystems.rust import checks
from bakeoff.workspaces.ecosystems.rust.install import CargoInstaller
from bakeoff.workspaces.ecosystems.rust.manifest import CargoManifest, restore_test_settings
from bakeoff.workspaces.ecosystems.rust.reporter import CargoTestReporter
from bakeoff.workspaces.ecosystems.rust.syntax import RustSyntax
from bakeoff.workspaces.ecosystems.rust.unit_tests import RustSource
from bakeoff.workspaces.ecosystems.user_tools import Folder, Mirrors, read_toml


class Rust(Ecosystem):
    name = "rust"
    syntax = RustSyntax()
    manifests = ("Cargo.toml",)
    installer = CargoInstaller()

    test_command = "cargo test"
    test_globs = ("**/tests",)
    inline_tests = ("**/*.rs",)
    mixed_files = (RustSource(), CargoManifest())
    reporters = (CargoTestReporter(),)
    missing_name_patterns = (
        r"(?:cannot find [\w ,]+?|no (?:method|field|[\w ]+ named)|unresolved imports?) `([\w:]+)`",
    )
    runner_hooks = ("**/.cargo/config", "**/.cargo/config.toml")
    runner_settings = {"Cargo.toml": restore_test_settings}

    programs = ("cargo", "rustc")
    toolchains = (Folder("RUSTUP_HOME", ".rustup"), Folder("CARGO_HOME", ".cargo", "bin"))
    toolchain_variables = ("RUSTUP_TOOLCHAIN",)
    inherited_settings = (".cargo/config.toml", ".cargo/config")
    env = {"RUSTUP_AUTO_INSTALL": "0"}
    offline_env = {"CARGO_NET_OFFLINE": "true"}

    build_folders = ("target",)
    downloads = tuple(
        Folder("CARGO_HOME", ".cargo", subfolder)
        for subfolder in ("registry/index", "registry/cache", "git/db")
    )

    def find_test_command(self, project: ProjectFiles) -> str | None:
        return checks.test_command(project) if project.has(self.manifests) else None

    def find_static_checks(self, project: ProjectFiles) -> Iterable[StaticCheck]:
        return checks.static_checks(project)

    def covers_subfolders(self, project: ProjectFiles) -> bool:
        return checks.is_workspace(project)

    def packages_used(self, manifest_lines: Iterable[str], code_lines: Iterable[str]) -> set[str]:
        used = {name for line in code_lines for name in re.findall(r"(?<![\w:])(\w+)::", line)}
        keys = (re.match(r"\s*(?:\[.*dependencies\.)?([\w-]+)", line) for line in manifest_lines)
        return {key[1] for key in keys if key and key[1].replace("-", "_") in used}

    def own_releases(self, layout: Layout) -> Iterable[str]:
        manifests = (path for path in layout.start.tree if path.split("/")[-1] == "Cargo.toml")
        pattern = r"""(?ms)^\[package\].*?^name\s*=\s*["']([\w-]+)"""
        names = (name for path in manifests for name in re.findall(pattern, layout.text(path)))
        return [f".cargo/registry/cache/*/{name}-[0-9]*.crate" for name in names]

    def locked_releases(self, layout: Layout) -> Iterable[str]:
        pattern = r'name = "(.+)"\s+version = "(.+)"\s+source = '
        locked = re.findall(pattern, layout.text("Cargo.lock"))
        return [f"{name}-{version}.crate" for name, version in locked]

    def read_mirrors(self) -> Mirrors:
        """Return the mirrors as a settings file: Cargo reads no replaced source from variables."""
        home = in_home(".cargo", "CARGO_HOME")
        settings = read_toml(home / "config.toml") or read_toml(home / "config")
        try:
            text = "".join(
                f"{table}.{json.dumps(name)}.{key} = {json.dumps(value)}\n"
                for table in ("source", "registries")
                for name, fields in settings.get(table, {}).items()
                for key, value in fields.items()
                if key in ("replace-with", "registry", "index")
            )
        except (TypeError, AttributeError):  # Cargo would reject this file too
            return Mirrors()
        return Mirrors(home_files={".cargo/config.toml": text} if text else {})
