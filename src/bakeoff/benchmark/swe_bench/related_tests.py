"""Chooses the test files for a task's visible check, from its instruction and starting tree alone.

Every candidate and the starting tree then run the same tests, so a race can compare each result.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from bakeoff.core.candidate import Digest, Tree
from bakeoff.storage import Store

_FILES, _CONSIDERED = 3, 10
_MAX_BYTES = 80_000
"""The limit on the files' total size, which stands in for the time that they take."""
_SATURATION, _LENGTH_WEIGHT = 1.2, 0.75
"""The usual parameters of BM25, `k1` and `b`."""


def related_tests(store: Store, tree: Tree, files: Sequence[str], instruction: str) -> list[str]:
    """Return a few test files that match the instruction and, if possible, fit in the limit."""
    best = _ranked(store, tree, files, instruction)[:_CONSIDERED]
    chosen: list[str] = []
    for path in best:
        if len(chosen) < _FILES and sum(tree[file].size for file in [*chosen, path]) <= _MAX_BYTES:
            chosen.append(path)
    return sorted(chosen or best[:1])


def _ranked(store: Store, tree: Tree, files: Sequence[str], instruction: str) -> list[str]:
    """Return the files that are not empty, the best match first, by BM25."""
    texts = {path: _words_of_blob(store, tree[path].sha256) for path in files}
    wanted = _words(instruction).keys()
    shared = {path: sorted(wanted & words.keys()) for path, words in texts.items()}
    files_with = Counter(word for words in shared.values() for word in words)
    mean_size = sum(tree[path].size for path in files) / max(len(files), 1)

    def score(path: str) -> float:
        length = 1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * tree[path].size / mean_size
        return sum(
            math.log(1 + (len(files) - files_with[word] + 0.5) / (files_with[word] + 0.5))
            * texts[path][word]
            / (texts[path][word] + _SATURATION * length)
            for word in shared[path]
        )

    return sorted((path for path in sorted(files) if tree[path].size), key=score, reverse=True)


@lru_cache(maxsize=4096)  # most files are the same from one instance to the next
def _words_of_blob(store: Store, digest: Digest) -> Counter[str]:
    return _words(store.get(digest).decode(errors="replace"))


def _words(text: str) -> Counter[str]:
    return Counter(re.findall(r"[a-z_]\w{2,}", text.lower()))
