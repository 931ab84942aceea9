"""Copies a variant's files, skills and personal settings into the store, as one tree.

Trials read them from there, so an edit during a run changes nothing, and Ray nodes get a copy.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from bakeoff.agents.vendors import adapter_for, login_paths
from bakeoff.agents.vendors.imports import with_imports
from bakeoff.agents.vendors.personal import Warn, is_private, read_settings
from bakeoff.config import Settings, key_variables
from bakeoff.config.permissions import variant_permissions
from bakeoff.config.trust import missing_permissions
from bakeoff.core.agent import AgentSpec
from bakeoff.core.candidate import Entry
from bakeoff.core.errors import UsageError
from bakeoff.core.files import MAX_CONTEXT_BYTES, MB, decode_text, read_bytes
from bakeoff.engine.variants.files import folder_caveats, is_under
from bakeoff.engine.variants.skills import SKILL_FILE, check_skill
from bakeoff.engine.variants.support import refuse_unsupported
from bakeoff.storage.store import Hasher, Store

MAX_VARIANT_BYTES = 256 * MB
_BY_PRODUCTS = {".git", ".DS_Store", "__pycache__"}
"""These change on their own, and would make an unchanged variant look like a new one."""
_MIN_KEY_LENGTH = 16
"""A shorter value is a placeholder, which ordinary text may well contain."""


def store_variant(store: Hasher, agent: AgentSpec, warn: Warn) -> AgentSpec:
    """Return the agent with its variant's `contents`. The user must already trust its sources."""
    if not (variant := agent.variant):
        return agent
    tree = _TreeBuilder(store, agent.name)
    for place, source in variant.sources:
        if place.startswith("skills/"):
            check_skill(Path(source))
        inside = [f"workspace/{path}" for path in variant.removed]
        inside = [path for path in inside if path.startswith(f"{place}/")]
        tree.add(place, Path(source), without=inside)
    if variant.personal:
        _add_personal(tree, agent, warn)
    contents = store.put_tree(tree.entries) if tree.entries else None
    return replace(agent, variant=replace(variant, contents=contents))


def check_variant(settings: Settings, agent: AgentSpec, warn: Warn) -> None:
    """Raise `UsageError` for a mistake in a variant. This keeps nothing, and never asks."""
    refuse_unsupported(agent)
    for source, needed in variant_permissions(settings, agent).items():
        if missing := missing_permissions(source, needed):
            warn(f"its files were not checked, because {source} needs trust to {missing[0]}")
            return
    with TemporaryDirectory() as folder:
        store = Store(Path(folder))
        agent = store_variant(store, agent, warn)
        for caveat in folder_caveats(store, agent, settings.repository or Path.cwd()):
            warn(caveat)


def _add_personal(tree: "_TreeBuilder", agent: AgentSpec, warn: Warn) -> None:
    """Add the user's own instructions, skills and settings for the agent's CLI."""
    adapter, before = adapter_for(agent.kind), len(tree.entries)
    personal = adapter.personal()
    for place, source in personal.copied.items():
        tree.add(f"home/{place}", source, is_personal=True)
    if imports := personal.imports:
        listings = (_files_under(imports.folder / name, True) for name in imports.names)
        start = [path for paths in listings for path in paths if path.suffix == ".md"]
        for path, data in with_imports(imports, start, warn):
            place = f"home/{imports.place}/{path.relative_to(imports.folder)}"
            tree.put(place, data, path, path.stat().st_mode)
    if settings := read_settings(personal, warn):
        tree.put(f"home/{personal.settings_place}", settings.encode(), personal.settings[0])
    if len(tree.entries) == before:
        raise UsageError(
            f"[agents.{agent.name}] has personal = true, and {personal.settings[0].parent} holds "
            f"no instructions, skills or settings of {adapter.title} to copy",
            "remove personal",
        )


class _TreeBuilder:
    """Collects files into a tree, and refuses any that is a login or holds a model's key."""

    def __init__(self, store: Hasher, agent: str) -> None:
        self.entries: dict[str, Entry] = {}
        self._store, self._table, self._size = store, f"[agents.{agent}]", 0
        self._logins = {os.path.realpath(path) for path in login_paths()}
        values = {name: os.environ.get(name, "").strip() for name in key_variables()}
        self._keys: Mapping[str, bytes] = {
            name: os.fsencode(key) for name, key in values.items() if len(key) >= _MIN_KEY_LENGTH
        }

    def add(
        self, place: str, source: Path, *, is_personal: bool = False, without: Sequence[str] = ()
    ) -> None:
        """Add a file, or the files in a folder. Only personal ones may be missing."""
        files = list(_files_under(source, is_personal))
        if not files and not is_personal:
            problem = "holds no file" if source.exists() else "does not exist"
            hint = "correct the path, which is relative to the settings file"
            raise UsageError(f"{self._table} names {source}, which {problem}", hint)
        for path in files:
            name = str(Path(place, path.relative_to(source)))
            if is_under(name, without):
                continue
            data = read_bytes(path, MAX_CONTEXT_BYTES, "variant's file")
            # The CLIs read UTF-8 alone, and some miss a skill's header after a byte order mark.
            if name.endswith(f"/{SKILL_FILE}") or re.fullmatch(r"workspace/.*\.md", name):
                data = decode_text(data, path).encode()
            self.put(name, data, path, path.stat().st_mode)

    def put(self, name: str, data: bytes, source: Path, mode: int = 0o644) -> None:
        """Add one file's contents, which were read from `source`."""
        if os.path.realpath(source) in self._logins:
            raise UsageError(f"{self._table} would copy the login {source}", "leave it out")
        for variable, key in self._keys.items():
            if key in data:
                message = f"{self._table} would copy {source}, which holds the key in {variable}"
                raise UsageError(message, "take the key out of that file")
        self._size += len(data)
        if self._size > MAX_VARIANT_BYTES:
            message = f"{self._table} names more than {MAX_VARIANT_BYTES // MB} MB of files"
            raise UsageError(message, "share large folders with allow_read under [sandbox]")
        self.entries[name] = self._store.put_entry(data, mode)


def _files_under(path: Path, is_personal: bool, above: tuple[str, ...] = ()) -> Iterator[Path]:
    """Yield the regular files at or under a path. Links are followed, except in a loop."""
    if os.path.isfile(path):
        yield path
    elif os.path.isdir(path) and (real := os.path.realpath(path)) not in above:
        try:
            names = sorted(set(os.listdir(path)) - _BY_PRODUCTS)
        except OSError as error:
            message = f"cannot read {path}: {error.strerror}"
            raise UsageError(message, "check its permissions") from None
        for name in names:
            if not (is_personal and is_private(path / name)):
                yield from _files_under(path / name, is_personal, (*above, real))
