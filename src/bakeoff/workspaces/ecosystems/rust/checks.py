"""Finds a Rust project's test command, and whether it uses Clippy and rustfmt."""

from collections.abc import Iterator

from bakeoff.workspaces.ecosystems.base import StaticCheck
from bakeoff.workspaces.ecosystems.project_commands import ProjectCommands
from bakeoff.workspaces.ecosystems.project_files import ProjectFiles
from bakeoff.workspaces.ecosystems.user_tools import read_toml


def is_workspace(project: ProjectFiles) -> bool:
    return "workspace" in read_toml(project.root / "Cargo.toml")


def test_command(project: ProjectFiles) -> str:
    """Return a command that also tests the members of a workspace whose root is a package."""
    manifest = read_toml(project.root / "Cargo.toml")
    workspace = manifest.get("workspace") if "package" in manifest else None
    settings = workspace if isinstance(workspace, dict) else {}
    skips_members = settings.get("members") and "default-members" not in settings
    return "cargo test --workspace" if skips_members else "cargo test"


def static_checks(project: ProjectFiles) -> Iterator[StaticCheck]:
    commands = ProjectCommands.of(project)
    if project.has(["clippy.toml", ".clippy.toml"]) or commands.mention("clippy"):
        calls = commands.arguments_of("cargo clippy")
        usable = (words for words in calls if not {"--fix", "--manifest-path"} & set(words))
        command = " ".join(["cargo clippy", *next(usable, ["--", "-D", "warnings"])])
        yield StaticCheck("lint", command, "cargo-clippy")
    if project.has(["rustfmt.toml", ".rustfmt.toml"]) or commands.mention(r"cargo (?:\+\S+ )?fmt"):
        yield StaticCheck("format", "cargo fmt --all --check", "cargo-fmt")
