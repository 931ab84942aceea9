"""Splits a change to a project into hidden tests and a solution. These functions block."""

import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from bakeoff.core.candidate import Candidate, Entry, Tree
from bakeoff.core.task import Task, Verifier
from bakeoff.mining.recipe import Recipe
from bakeoff.storage import Store, matches
from bakeoff.storage.folders import parents
from bakeoff.storage.globs import escape
from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.ecosystems.languages import is_code
from bakeoff.workspaces.ecosystems.mixed_files import store_text

_FIXTURE_FOLDER = re.compile(
    r"(?i)(^|/)(_*(tests?[-_]?)?(fixtures?|snapshots|goldens?)_*|tests?[-_]?(data|files|cases))/"
)


@dataclass(frozen=True)
class Change:
    """The difference between two trees, split into its source and its tests."""

    recipe: Recipe
    source: Candidate
    tests: Candidate
    files: str
    """The digest of the tree of test files that the change adds or modifies."""
    scripts: tuple[str, ...]
    """The project's scripts that the test command runs.

    The verifier restores them, because a candidate could replace them with `exit 0`.
    """
    whole_files: tuple[str, ...] = ()
    """Globs of what belongs to the verifier although the recipe does not say so: folders of
    test data, test-only modules, and the submodules and LFS files that the change updates."""
    inline_tests: bool = False
    """Whether some files hold both source and tests.

    Such a file is in `source` with its old tests, in `tests` with its old source, and in `files`
    without source, except for the imports that the tests rely on.
    """
    adds_files_with_tests: bool = False
    """Whether it has tests inside a new source file, which cannot run before the change."""

    @classmethod
    def between(
        cls, store: Store, before: Tree, after: Tree, recipe: Recipe, external: Collection[str] = ()
    ) -> Self:
        """Return the change from `before` to `after`, split by the recipe's test globs.

        `external` has the paths of submodules and LFS files. No agent could write their new
        versions, so those go with the tests.
        """
        whole = Candidate.between(store.put_tree(before), before, after)
        whole_files = _other_verifier_globs(store, before, after, whole.paths, recipe, external)
        # The verifier would undo a solution's change to a runner's hook.
        others = (*whole_files, *ecosystems().runner_hooks)

        def is_hidden(path: str) -> bool:
            return recipe.is_verifier_file(path) or matches(path, others)

        changed = {path: entry for path, entry in whole.changed.items() if entry.type != "dir"}
        source = {path: entry for path, entry in changed.items() if not is_hidden(path)}
        tests = {path: entry for path, entry in changed.items() if is_hidden(path)}
        gone = whole.deleted
        hidden = dict(tests)
        mixed = _split_mixed(store, before, after, [p for p in whole.paths if not is_hidden(p)])
        for path, parts in mixed.items():
            hidden[path] = parts.hidden
            source.pop(path, None)
            source |= {path: parts.source} if parts.source else {}
            tests |= {path: parts.tests} if parts.tests else {}
        words = (word.removeprefix("./") for word in re.findall(r"[\w./-]+", recipe.command))
        named = (word for word in words if word in before and word not in whole.paths)
        scripts = tuple(path for path in named if re.search(r"test|check|\.sh$", path))
        return cls(
            recipe,
            Candidate(whole.base, source, tuple(path for path in gone if not is_hidden(path))),
            Candidate(whole.base, tests, tuple(filter(is_hidden, gone))),
            store.put_tree(hidden),
            scripts,
            whole_files,
            bool(mixed) or any(matches(path, ecosystems().inline_tests) for path in before),
            any(path not in before for path in mixed),
        )

    @property
    def test_files(self) -> list[str]:
        """The changed test files that can be passed to a runner, without their support files."""
        others = ecosystems().test_support
        tests = filter(self.recipe.is_verifier_file, self.tests.changed)
        files = (path for path in tests if not matches(path, others))
        return [f"./{path}" if path.startswith("-") else path for path in sorted(files)]

    def task(self, only: Sequence[str] = ()) -> Task:
        """Return a task whose verifier runs the test files in `only`, or else all tests."""
        recipe, command = self.recipe, self.recipe.command_for(only)
        # Copying the verifier's files in deletes nothing, so the command removes deleted tests.
        # A file that the change replaced with a folder is already gone by then.
        if gone := [path for path in self.tests.deleted if not self._holds_files(path)]:
            command = f"rm -rf -- {shlex.join(gone)}; {command}"
        verifier = Verifier(
            command,
            recipe.format,
            self.files,
            recipe.timeout_seconds,
            protect=(*recipe.test_globs, *self.scripts, *self.whole_files),
            undo_hooks=True,
            inline_tests=self.inline_tests,
        )
        base, environment = self.source.base, recipe.environment
        return Task("mining", "1", "", base, verifier=verifier, environment=environment)

    def parent_task(self) -> Task:
        """Return a task whose verifier runs the starting tree's own tests."""
        base = self.source.base
        task = replace(self, tests=Candidate(base)).task()
        assert task.verifier
        return replace(task, verifier=replace(task.verifier, files=None))

    def _holds_files(self, folder: str) -> bool:
        return any(path.startswith(f"{folder}/") for path in self.tests.changed)


def _other_verifier_globs(
    store: Store,
    before: Tree,
    after: Tree,
    paths: Sequence[str],
    recipe: Recipe,
    external: Collection[str],
) -> tuple[str, ...]:
    """Return `Change.whole_files` for a change to `paths`."""
    updated = {path for file in paths for path in (file, *parents(file))} & {*external}
    files = sorted(updated | _test_only_files(store, before, after))
    folders: list[str] = []
    if recipe.tests is None:
        files += filter(_is_fixture, paths)
        folders = [glob for ecosystem in ecosystems() for glob in ecosystem.test_folders(after)]
    return (*(escape(path) for path in files if not recipe.is_verifier_file(path)), *folders)


class _Parts(NamedTuple):
    """A changed file of source and tests, split. None means that this part did not change."""

    source: Entry | None
    tests: Entry | None
    hidden: Entry


def _split_mixed(
    store: Store, before: Tree, after: Tree, paths: Sequence[str]
) -> dict[str, _Parts]:
    """Split the files that hold both source and tests, and whose tests changed."""
    split = {}
    for kind in ecosystems().mixed_files:
        olds, news = kind.read(store, before, paths), kind.read(store, after, paths)
        for path in olds.keys() | news.keys():
            old, new = olds.get(path, ""), news.get(path, "")
            with_new_tests, imports = kind.merge(old, new), kind.imports_of(new)
            has_new_tests = with_new_tests != old
            if not (
                has_new_tests or (kind.has_test_files(new) and imports != kind.imports_of(old))
            ):
                continue
            file = after[path] if path in news else before[path]
            source = kind.merge(new, old)
            # Blank lines may differ where the change did no more than add or remove a test module.
            has_source = path not in olds or _lines(source) != _lines(old)
            if path in after and path not in news:  # it became a link
                continue
            split[path] = _Parts(
                store_text(store, source, file) if path in news and has_source else None,
                store_text(store, with_new_tests, file) if path in news and has_new_tests else None,
                store_text(store, imports + kind.tests_of(new), file),
            )
    return split


def _lines(text: str) -> list[str]:
    return [line for line in text.splitlines() if line.strip()]


def _is_fixture(path: str) -> bool:
    """Return whether a file is data for tests. Code in a folder of that name may be the product."""
    return bool(_FIXTURE_FOLDER.search(path)) and not is_code(path)


def _test_only_files(store: Store, before: Tree, after: Tree) -> set[str]:
    """Return the source files that only tests use, including those that the change deletes."""
    paths: set[str] = set()
    for kind in ecosystems().mixed_files:
        old, new = (kind.test_only_files(kind.read(store, tree, tree)) for tree in (before, after))
        paths |= new | (old - after.keys())
    return paths
