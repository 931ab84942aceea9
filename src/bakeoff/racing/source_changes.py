"""Splits a candidate into its tests and its source, and describes the source's changes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from bakeoff.core.candidate import Candidate, Entry
from bakeoff.report.patches import patch_lines
from bakeoff.storage import Store, diff, matches

_TOKEN = re.compile(r"\w+|[^\w\s]")
_NOT_CODE = re.compile(
    r"\s*($|#+(\s|$)|//|/\*|\*(\s|/|$)|(pass|\.\.\.|raise NotImplementedError.*|todo!\(.*)\s*$)"
)
"""A blank line, a comment or a placeholder."""


@dataclass(frozen=True)
class SplitCandidate:
    """A candidate's changes, split into those to tests and those to everything else."""

    source: Candidate
    tests: Mapping[str, Entry | None]
    """The test files that it added, changed or, with None, deleted."""
    added_tokens: frozenset[str]
    """The words and symbols in the code that it added to the source."""
    removed_tokens: frozenset[str]
    size: int
    """The number of source files that it changed, plus the lines added to and removed from them."""

    @classmethod
    def of(cls, store: Store, candidate: Candidate, test_globs: Sequence[str]) -> Self:
        """Split a candidate by the globs of the test files. This blocks."""
        tests = {
            path: candidate.changed.get(path)
            for path in candidate.paths
            if matches(path, test_globs)
        }
        source = replace(
            candidate,
            changed={path: entry for path, entry in candidate.changed.items() if path not in tests},
            deleted=tuple(path for path in candidate.deleted if path not in tests),
        )
        lines = list(patch_lines(diff(store, source).decode(errors="replace")))

        def tokens(wanted: str) -> frozenset[str]:
            code = (line[1:] for kind, line in lines if kind == wanted)
            return words_of("\n".join(line for line in code if not _NOT_CODE.match(line)))

        size = sum(kind in ("file", "add", "del") for kind, _ in lines)
        return cls(source, tests, tokens("add"), tokens("del"), size)

    @property
    def changes_code(self) -> bool:
        return bool(self.added_tokens or self.removed_tokens)

    @property
    def introduced_names(self) -> frozenset[str]:
        """The words in its added code and in the paths of its source files."""
        return self.added_tokens | words_of(" ".join(self.source.changed))


def words_of(text: str) -> frozenset[str]:
    """Return the distinct words and symbols in a text."""
    return frozenset(_TOKEN.findall(text))
