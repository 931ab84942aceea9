"""The `MixedFiles` class, for a kind of file that holds both source and tests."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping

from bakeoff.core.candidate import Entry, Tree
from bakeoff.storage import Store, matches


class MixedFiles(ABC):
    """Reads and replaces the tests in one kind of file, and leaves the source in it unchanged."""

    globs: tuple[str, ...]

    @abstractmethod
    def with_tests(self, text: str, other: str) -> str:
        """Return `text` with the tests of `other` in place of its own. May raise `ValueError`."""

    def tests_of(self, text: str) -> str:
        """Return a file's tests alone, in a form that `with_tests` accepts as `other`."""
        return text

    def imports_of(self, text: str) -> str:
        """Return the imports in a file's source that its tests may rely on."""
        return ""

    def with_imports(self, text: str, other: str) -> str:
        """Return `text`, which has the tests of `other`, with the imports that they had there."""
        return text

    def has_test_files(self, text: str) -> bool:
        """Return whether tests in other files can rely on this file's imports."""
        return False

    def merge(self, text: str, other: str) -> str:
        """Return the result of `with_tests`, or `text` unchanged if a file cannot be parsed."""
        try:
            return self.with_tests(text, other)
        except (ValueError, TypeError, AttributeError, RecursionError):
            return text

    def read(self, store: Store, tree: Tree, paths: Iterable[str]) -> dict[str, str]:
        """Return the texts of those paths that are files of this kind in `tree`."""
        return {
            path: store.get(tree[path].sha256).decode(errors="surrogateescape")
            for path in paths
            if path in tree and tree[path].type == "file" and matches(path, self.globs)
        }

    def test_spans(self, text: str) -> list[tuple[int, int]]:
        """Return the start and end offsets of the test code in a file."""
        return []

    def test_only_files(self, texts: Mapping[str, str]) -> set[str]:
        """Return the files that are built only for tests. `texts` has all files by path."""
        return set()

    def relocate(
        self, path: str, tests: str, before: Mapping[str, str], after: Mapping[str, str]
    ) -> tuple[str, str] | None:
        """Find a place for the tests of a file that a candidate lacks.

        `after` has the files that the candidate changed, and `before` their starting texts. Return
        one of those paths and the tests to add to it, or None if no file suits them.
        """
        return None


def store_text(store: Store, text: str, like: Entry) -> Entry:
    """Store a text that came from `MixedFiles.read`, as a file with the mode of `like`."""
    return store.put_entry(text.encode(errors="surrogateescape"), like.mode)
