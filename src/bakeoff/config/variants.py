"""Follows `extends` between agents' tables, and reads the variant keys of the result."""

import os
from collections.abc import Mapping

from bakeoff.config.tables import AgentTable
from bakeoff.core.errors import UsageError, did_you_mean
from bakeoff.core.variant import McpServer, Pairs, Variant

_MERGED_BY_NAME = ("files", "env", "mcp_servers")


def lineage(tables: Mapping[str, AgentTable], name: str) -> list[str]:
    """Return the names of the tables that define an agent: its own first, and then its bases'."""
    names: list[str] = []
    while (key := name if name in tables else name.partition(":")[0]) in tables:
        if key in names:
            raise UsageError(
                f"agents extend each other in a circle: {' -> '.join([*names, key])}",
                f"remove extends from [agents.{names[-1]}], or give that table another name",
            )
        names.append(key)
        name = tables[key].extends or ""
    return names


def merge_tables(base: AgentTable, table: AgentTable) -> dict[str, object]:
    """Return the keys of `base`, overridden by those that `table` sets.

    Nested tables are merged by name, and other values are replaced.
    """
    values = {key: getattr(base, key) for key in base.model_fields_set}
    for key in table.model_fields_set:
        value = getattr(table, key)
        values[key] = getattr(base, key) | value if key in _MERGED_BY_NAME else value
    if folders := tuple(f"{path}/" for path, source in table.files.items() if not source):
        kept = {path: source for path, source in base.files.items() if not path.startswith(folders)}
        values["files"] = kept | table.files
    return values


def refuse_unknown_drops(name: str, table: AgentTable, base: AgentTable | None) -> None:
    """Raise `UsageError` if a table drops an MCP server that its base does not have."""
    known = base.mcp_servers if base else {}
    for server, settings in table.mcp_servers.items():
        if not settings and server not in known:
            reason = f"{table.extends} has no such server" if base else "it extends no agent"
            raise UsageError(
                f"[agents.{name}] has mcp_servers.{server} = false, and {reason}",
                did_you_mean(server, known) or "remove that line, or extend the agent that has it",
            )


def variant_of(name: str, table: AgentTable) -> Variant | None:
    """Return a table's variant, whose files are not read yet, or None if it has no such keys."""
    files = {path: source for path, source in sorted(table.files.items()) if source}
    skills: dict[str, str] = {}
    for folder in table.skills:
        if skills.setdefault(skill := os.path.basename(folder), folder) != folder:
            raise UsageError(f'[agents.{name}] has two skills named "{skill}"', "rename one")
    sources = {f"workspace/{path}": source for path, source in files.items()}
    sources |= {f"skills/{skill}": folder for skill, folder in skills.items()}
    variant = Variant(
        prompt=table.prompt.replace("\r\n", "\n").strip(),
        files=tuple(files),
        removed=tuple(sorted(table.files.keys() - files.keys())),
        env=_pairs(table.env),
        skills=tuple(sorted(skills)),
        mcp_servers=tuple(
            McpServer(server, settings.command, _pairs(settings.env))
            for server, settings in sorted(table.mcp_servers.items())
            if settings
        ),
        personal=table.personal,
        sources=_pairs(sources),
    )
    return variant if variant.keys else None


def _pairs(values: Mapping[str, str]) -> Pairs:
    return tuple(sorted(values.items()))
