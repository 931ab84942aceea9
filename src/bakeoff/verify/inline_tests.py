"""Replaces the tests in files that hold source too, and keeps a candidate's source. This blocks."""

from collections.abc import Mapping

from bakeoff.core.candidate import Candidate, Entry, Tree
from bakeoff.core.task import Verifier
from bakeoff.storage import Store, matches
from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.ecosystems.mixed_files import MixedFiles, store_text


def files_to_write(
    store: Store, candidate: Candidate, verifier: Verifier, hidden: Tree
) -> Mapping[str, Entry | None]:
    """Return what to write over a candidate, given the verifier's files. None deletes a path.

    With `inline_tests`, each file of source and tests gets the tests of the verifier's version, or
    else those of the starting version. Protected files are left as they are.
    """
    if not verifier.inline_tests:
        return hidden
    base = store.tree(candidate.base)
    tree = candidate.applied_to(base)
    files: dict[str, Entry | None] = dict(hidden)
    whole = ecosystems().test_globs if verifier.protect is None else verifier.protect
    for kind in ecosystems().mixed_files:
        touched = (path for path in (*candidate.paths, *hidden) if matches(path, kind.globs))
        paths = {path for path in touched if not matches(path, whole)}
        old, new, tests = (kind.read(store, version, paths) for version in (base, tree, hidden))
        merged = _merge(kind, old, new, old | tests)
        # A path without a text is deleted, so a link cannot bring in other tests.
        files |= {
            path: store_text(store, merged[path], tree[path]) if path in merged else None
            for path in paths
            if path in new or path in tests or (path in old and path in tree)
        }
    return files


def _merge(
    kind: MixedFiles, old: Mapping[str, str], new: Mapping[str, str], wanted: Mapping[str, str]
) -> dict[str, str]:
    """Return the candidate's `new` texts with the tests of the `wanted` ones."""
    own_tests = kind.test_only_files(new) - wanted.keys()
    sources = {path: text for path, text in new.items() if path not in own_tests}
    merged = {path: kind.merge(text, wanted.get(path, "")) for path, text in sources.items()}
    for path in merged.keys() & wanted.keys():
        merged[path] = kind.with_imports(merged[path], wanted[path])
    for path in sorted(wanted.keys() - new.keys()):
        tests = kind.tests_of(wanted[path])
        if tests and (place := kind.relocate(path, tests, old, sources)):
            file, moved = place
            merged[file] = kind.with_imports(f"{merged[file]}\n{moved}", wanted[path])
    return merged
