"""Describes a variant: what an agent's settings add to its prompt, workspace and tools."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

Pairs: TypeAlias = tuple[tuple[str, str], ...]
"""Names with their values, sorted by name. Unlike a dict, it can be hashed."""

VARIANT_KEYS = ("prompt", "files", "env", "skills", "mcp_servers", "personal")
COMMON_KEYS = ("prompt", "files", "env", "skills")
"""The keys that the engine applies. An agent's class lists its own in `variant_keys`."""
MCP_START_SECONDS = 60
UNCHANGED = "its files are no different from the task's own"
"""A caveat that is stored with trials, and recognised by this text."""


@dataclass(frozen=True)
class McpServer:
    """An MCP server that runs in the agent's sandbox and talks on its standard input and output."""

    name: str
    command: str
    """Bash text, which runs in the workspace."""
    env: Pairs = ()


@dataclass(frozen=True)
class Variant:
    """The variant keys of an agent's settings. All but `sources` are part of its identity."""

    prompt: str = ""
    files: tuple[str, ...] = ()
    """The paths in the workspace that get a file or a folder."""
    removed: tuple[str, ...] = ()
    """The paths that are taken out of the workspace."""
    env: Pairs = ()
    skills: tuple[str, ...] = ()
    """The skills' names."""
    mcp_servers: tuple[McpServer, ...] = ()
    personal: bool = False
    contents: str | None = None
    """The tree of `workspace/PATH`, `skills/NAME/PATH` and, for `personal`, `home/PATH`."""
    sources: Pairs = field(default=(), compare=False, metadata={"hashed": False, "exclude": True})
    """The path on this machine of each file and skill, by its place in `contents`. Not stored."""

    @property
    def keys(self) -> list[str]:
        """The settings keys that it uses."""
        used = {"files"} if self.removed else set()
        return [key for key in VARIANT_KEYS if key in used or getattr(self, key)]

    @property
    def has_files(self) -> bool:
        """Whether the variant adds or removes a file in the workspace."""
        return bool(self.files or self.removed)

    @property
    def tools(self) -> list[str]:
        """Its skills and MCP servers, named as in `TrialRecord.used`."""
        servers = (server_label(server.name) for server in self.mcp_servers)
        return [*map(skill_label, self.skills), *servers]


def describe_caveats(per_item: Sequence[Sequence[str]], noun: str) -> list[str]:
    """Return each caveat of some tasks or trials once, with a count unless all of them have it."""
    counts = Counter(caveat for caveats in per_item for caveat in caveats)
    return [
        caveat
        + (f" (in {number:,} of {len(per_item):,} {noun}s)" if number < len(per_item) else "")
        for caveat, number in counts.items()
    ]


def skill_label(name: str) -> str:
    return f"skill {name}"


def server_label(name: str) -> str:
    return f"MCP server {name}"
