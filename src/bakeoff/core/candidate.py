"""Trees of files, and candidates: the changes that an agent made to a tree."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from bakeoff.core.hash_encodings import encode_candidate

Digest: TypeAlias = str


class Entry(NamedTuple):
    """One file, link or empty folder in a tree. A link's blob holds its target."""

    type: Literal["file", "link", "dir"]
    mode: int
    sha256: Digest
    size: int


Tree: TypeAlias = Mapping[str, Entry]
"""Maps relative paths, with forward slashes, to their entries."""


def digest_of(data: bytes) -> Digest:
    return hashlib.sha256(data).hexdigest()


@dataclass(frozen=True)
class Candidate:
    """The changes that a trial made to its starting tree, whose digest is `base`."""

    base: Digest
    changed: Mapping[str, Entry] = field(default_factory=dict)
    deleted: tuple[str, ...] = ()
    image: str | None = None
    """For a container task, the image that holds the agent's work."""

    @classmethod
    def between(cls, base: Digest, before: Tree, after: Tree) -> "Candidate":
        """Return the candidate that turns the tree `before` into the tree `after`."""
        changed = {path: entry for path, entry in after.items() if before.get(path) != entry}
        return cls(base, changed, tuple(sorted(before.keys() - after.keys())))

    @property
    def paths(self) -> list[str]:
        """Every path that was added, changed or deleted."""
        return sorted({*self.changed, *self.deleted})

    @property
    def manifest(self) -> bytes:
        """The bytes that the store keeps for this candidate."""
        return encode_candidate(self)

    @property
    def digest(self) -> Digest:
        return digest_of(self.manifest)

    def applied_to(self, base: Tree) -> dict[str, Entry]:
        """Return the tree that results from applying these changes to `base`."""
        deleted = set(self.deleted)
        kept = {path: entry for path, entry in base.items() if path not in deleted}
        return {**kept, **self.changed}
