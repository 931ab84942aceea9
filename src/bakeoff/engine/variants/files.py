"""Checks a variant's `files` against the tasks, and says why they may have no effect."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from posixpath import basename, dirname, normpath

from bakeoff.agents.vendors import adapter_for
from bakeoff.config.tables import AgentTable
from bakeoff.config.variants import lineage
from bakeoff.core.agent import VENDORS, AgentSpec
from bakeoff.core.candidate import Entry, Tree
from bakeoff.core.errors import UsageError
from bakeoff.core.files import MAX_INSTRUCTION_BYTES
from bakeoff.core.task import Task
from bakeoff.core.variant import UNCHANGED, Variant, describe_caveats
from bakeoff.storage import Store
from bakeoff.storage.folders import parents

_INSTRUCTION_FILES = {
    *("agents.md", "agents.override.md", "agent.md", "claude.md", "claude.local.md", "gemini.md"),
    *(".cursorrules", "copilot-instructions.md"),
}
"""The names, in lower case, of the files from which some agent reads its instructions."""


def workspace_files(store: Store, variant: Variant) -> dict[str, Entry]:
    """Return the files that a variant puts into the workspace, by their paths there."""
    tree = store.tree(variant.contents) if variant.contents else {}
    return {
        path.removeprefix("workspace/"): entry
        for path, entry in tree.items()
        if path.startswith("workspace/")
    }


def check_files(
    store: Store,
    tasks: Sequence[Task],
    agents: Sequence[AgentSpec],
    tables: Mapping[str, AgentTable],
    warn: Callable[[str], None],
) -> None:
    """Warn of `files` that would have no effect. Raise `UsageError` if one cannot be placed."""
    for agent in {agent.name: agent for agent in agents}.values():
        if agent.variant and agent.variant.has_files:
            expected = [UNCHANGED] * _may_equal_task(agent, tables)
            per_task = [
                [caveat for caveat in task_caveats(store, agent, task) if caveat not in expected]
                for task in tasks
            ]
            for caveat in describe_caveats(per_task, "task"):
                warn(f"agent {agent.name}: {caveat}")


def _may_equal_task(agent: AgentSpec, tables: Mapping[str, AgentTable]) -> bool:
    """Return whether the agent is a baseline, whose files may well equal the task's own."""
    assert agent.variant
    is_base = any(table.extends == agent.name for table in tables.values())
    base_has_files = any(tables[name].files for name in lineage(tables, agent.extends or ""))
    return base_has_files or (is_base and not agent.variant.files)


def task_caveats(store: Store, agent: AgentSpec, task: Task) -> list[str]:
    """Return the reasons why a trial of this task may not test the agent's `files`."""
    if not (agent.variant and agent.variant.has_files):
        return []
    if task.environment.container:  # an image's files are not in the store
        return tree_caveats(store, agent, None)
    base = store.tree(task.base)
    for path in (*workspace_files(store, agent.variant), *agent.variant.removed):
        _refuse_blocked(agent, task, base, path)
    return tree_caveats(store, agent, base)


def tree_caveats(store: Store, agent: AgentSpec, base: Tree | None) -> list[str]:
    """Return the caveats of the agent's `files` in a workspace, whose files may be unknown."""
    assert agent.variant
    added, removed = workspace_files(store, agent.variant), agent.variant.removed
    before = base or {}
    kept = {path: entry for path, entry in before.items() if not is_under(path, removed)}
    after = kept | added
    changed = [path for path, entry in added.items() if before.get(path) != entry]
    changed += removed if base is None else sorted(before.keys() - kept.keys())
    return [
        *_unread(store, agent, changed or list(added), before, after),
        *_read_instead(agent, before, after),
        *_cut_short(store, agent, added, after),
        *_misspelled(removed, before, after),
        *[UNCHANGED] * (not changed),
    ]


def folder_caveats(store: Store, agent: AgentSpec, folder: Path) -> list[str]:
    """Return the caveats that the agent would have in tasks with a folder's instruction files."""
    base = {}
    paths = [path for path in folder.glob("*") if path.name.lower() in _INSTRUCTION_FILES]
    for path in (*paths, folder / ".claude/CLAUDE.md", folder / ".gemini/settings.json"):
        with suppress(OSError):
            if entry := store.put_path(str(path), path.lstat()):
                base[str(path.relative_to(folder))] = entry
    return [caveat for caveat in tree_caveats(store, agent, base) if caveat != UNCHANGED]


def is_under(path: str, tops: Collection[str]) -> bool:
    """Return whether a path is one of `tops`, or lies in one of them."""
    return any(path == top or path.startswith(f"{top}/") for top in tops)


def _refuse_blocked(agent: AgentSpec, task: Task, base: Tree, path: str) -> None:
    """Raise if a path leads through a link or a file. The change would then reach the patch."""
    for parent in parents(path):
        if parent in base and base[parent].type != "dir":
            raise UsageError(
                f"[agents.{agent.name}] changes {path}, and in the task {task.id} {parent} is a "
                f"{base[parent].type}, not a folder",
                "name the path at which the file really is",
            )


def _unread(
    store: Store, agent: AgentSpec, changed: Sequence[str], before: Tree, after: Tree
) -> Iterator[str]:
    """Yield a warning if the variant changes instruction files, but none that its agent reads."""
    paths = [path for path in changed if basename(path).lower() in _INSTRUCTION_FILES]
    if not paths:
        return
    if agent.variant and any(basename(path) in agent.variant.prompt for path in paths):
        return
    if agent.kind == "builtin":
        yield f"the built-in agent does not read {paths[0]} unless asked to; say so in prompt"
    elif agent.kind in VENDORS:
        adapter = adapter_for(agent.kind)
        for path in paths:
            tree = after if path in after else before
            folder = path.rpartition("/")[0]
            for prefix in {"", folder and f"{folder}/"}:
                read = adapter.instruction_files(_Folder(tree, prefix))
                if any(_leads_to(store, tree, prefix + name, path) for name in read):
                    return
        usual = adapter.instruction_files(after)[0]
        yield f"{adapter.title} does not read {paths[0]} by itself here; it reads {usual}"


def _read_instead(agent: AgentSpec, before: Tree, after: Tree) -> Iterator[str]:
    """Yield a warning if taking out an instruction file makes a CLI read another in its place."""
    if agent.kind in VENDORS:
        adapter = adapter_for(agent.kind)
        for name in set(adapter.instruction_files(after)) - set(adapter.instruction_files(before)):
            if name in before and before[name] == after.get(name):
                yield f"{adapter.title} now reads {name} instead; take that out too to give it none"


def _cut_short(store: Store, agent: AgentSpec, added: Tree, after: Tree) -> Iterator[str]:
    """Yield a warning if a CLI reads only the start of one of the variant's instruction files."""
    if agent.kind not in VENDORS or not (agent.variant and agent.variant.contents):
        return
    adapter, settings = adapter_for(agent.kind), ""
    if agent.variant.personal:
        place = f"home/{adapter.personal().settings_place}"
        if own := store.tree(agent.variant.contents).get(place):
            settings = store.get(own.sha256).decode()
    for name in adapter.instruction_files(after):
        entry = after.get(name)
        is_link = entry and entry.type == "link"
        path = normpath(os.fsdecode(store.get(entry.sha256))) if entry and is_link else name
        if path in added and (cut := adapter.cut_warning(agent, settings, path, added[path].size)):
            yield cut


def _misspelled(removed: Sequence[str], before: Tree, after: Tree) -> Iterator[str]:
    """Yield a warning if a path to take out is not there, and a very similar one stays."""
    for path in removed:
        if any(is_under(other, (path,)) for other in (*before, *after)):
            continue
        folder = dirname(path)
        names = {name for other in after for name in (other, *parents(other))}
        beside = {basename(name).lower(): name for name in names if dirname(name) == folder}
        for close in get_close_matches(basename(path).lower(), beside, 1, 0.85):
            yield f"there is no {path} to take out, and the similar {beside[close]} stays"


class _Folder:
    """One folder of a tree, as a container of the relative paths in it."""

    def __init__(self, tree: Mapping[str, Entry], prefix: str) -> None:
        self._tree, self._prefix = tree, prefix

    def __contains__(self, name: object) -> bool:
        return f"{self._prefix}{name}" in self._tree


def _leads_to(store: Store, tree: Tree, read: str, path: str) -> bool:
    """Return whether the file `read` is `path`, or links to it, imports it or mentions it."""
    if read == path:
        return True
    entry = tree.get(read)
    if not entry or entry.type == "dir" or entry.size > MAX_INSTRUCTION_BYTES:
        return False
    return basename(path).encode() in store.get(entry.sha256)
