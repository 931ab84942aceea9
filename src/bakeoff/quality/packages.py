"""Finds the packages that hidden tests use, and that only the reference solution depends on."""

from posixpath import basename

from bakeoff.quality.files import text_of
from bakeoff.quality.task_text import TaskText, contains_words
from bakeoff.storage.globs import matches_name
from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.ecosystems.base import Ecosystem


def needed_packages(task: TaskText) -> list[str]:
    """Return the packages that the tests need, and that no instruction or old manifest names."""
    return sorted(name for ecosystem in ecosystems() for name in _needed_in(ecosystem, task))


def _needed_in(ecosystem: Ecosystem, task: TaskText) -> set[str]:
    def is_manifest(path: str) -> bool:
        return matches_name(basename(path), ecosystem.manifests)

    # Dependencies that only the tests have are in the verifier's manifest, not the solution's.
    added = [line.text for file in task.solution if is_manifest(file.path) for line in file.added]
    code = [line.code for line in (*task.failing.lines, *task.failing.must_compile)]
    if not (packages := ecosystem.packages_used(added, code)):
        return set()
    manifests = (
        text_of(task.store, entry) for path, entry in task.tree.items() if is_manifest(path)
    )
    known = "\n".join([task.instruction, *manifests]).replace("-", "_")
    return {name for name in packages if not contains_words(known, name.replace("-", "_"))}
