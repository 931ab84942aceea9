"""Read a patch in git's format, to classify its lines and count what it changes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class PatchSize:
    """How many files a patch touches, and how many lines it adds and removes."""

    files: int
    added: int
    removed: int


def patch_lines(patch: str) -> Iterator[tuple[str, str]]:
    """Yield (kind, text) for each line. The kind is "file", "hunk", "add", "del" or ""."""
    part = "head"
    for line in patch.removesuffix("\n").split("\n") if patch else ():
        if line.startswith("diff --git "):
            part, both = "head", line.removeprefix("diff --git ")
            yield "file", both[: len(both) // 2].replace("a/", "", 1)
        elif part == "head" and line == "GIT binary patch":
            part = "binary"
            yield "hunk", "binary"
        elif part != "binary" and line.startswith("@@"):
            part = "body"
            yield "hunk", line
        elif part == "body":
            yield {"+": "add", "-": "del"}.get(line[:1], ""), line
        elif part == "head" and not line.startswith(("index ", "--- ", "+++ ")):
            yield "hunk", line


def patch_size(patch: str) -> PatchSize:
    kinds = Counter(kind for kind, _ in patch_lines(patch))
    return PatchSize(files=kinds["file"], added=kinds["add"], removed=kinds["del"])
