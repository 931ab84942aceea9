"""Gathers the texts that the fairness check compares: instruction, tests, solution and tree."""

import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Self

from bakeoff.core.candidate import Candidate, Tree
from bakeoff.core.task import Task
from bakeoff.quality.failing_code import FailingCode, failing_code
from bakeoff.quality.files import NOT_PRODUCT, text_of
from bakeoff.quality.source_lines import ChangedFile, Line, compare
from bakeoff.storage import Store, matches
from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.ecosystems.languages import is_code

_ADDITIONS = re.compile(
    r"^The tests use these new names and signatures:$"
    r"|^(In `.*`|The tests expect these .*):\n\n(- .*\n?)+",
    re.MULTILINE,
)
_ENDING = re.compile(r"(?<=\w{3})(ations?|ings?|ions?|ility|ies|ied|ed|es|ly|(?<!s)s|e|y)$")
# "status" loses its last letter as if it were a plural, so "statuses" must lose it too.
_SINGULAR_S = re.compile(r"(?<=\w{3}[aiu])s$")


@dataclass(frozen=True)
class TaskText:
    """What an agent is given, and what is hidden from it."""

    store: Store
    instruction: str
    tree: Tree
    """The files that the agent can read."""
    failing: FailingCode
    solution: Sequence[ChangedFile]
    """What the reference solution changes, without documentation. Empty if there is none."""

    @classmethod
    def read(
        cls, store: Store, task: Task, reference: Candidate | None, failing: Sequence[str]
    ) -> Self:
        """Read a task's texts from the store. `failing` has the ids of the failing tests."""
        base, hidden = store.tree(task.base), _hidden_files(store, task)

        def changed(files: Tree, used: Container[str] = ()) -> list[ChangedFile]:
            return [
                compare(path, text_of(store, base.get(path)), text_of(store, entry))
                for path, entry in sorted(files.items())
                if entry.type == "file" and (path in used or not matches(path, NOT_PRODUCT))
            ]

        # The verifier overwrites the solution's copy of a hidden file, except for the source
        # around a file's inline tests.
        written, inline = reference.changed if reference else {}, ecosystems().inline_tests
        own = {
            path: written[path] for path in written if path not in hidden or matches(path, inline)
        }
        tests = changed(hidden)
        # A new module among the documentation is part of the solution if the tests load it.
        lines = (line for file in tests for line in file.added if line.code)
        imports = " ".join(line.text for line in lines if re.search("import|require", line.code))
        new_code = (path for path in own if is_code(path) and path not in base)
        used = {path for path in new_code if contains_words(imports, PurePosixPath(path).stem)}
        solution = changed(own, used)
        context = store.tree(task.context) if task.context else {}
        tree = {**base, **{f"$BAKEOFF_CONTEXT/{path}": entry for path, entry in context.items()}}
        return cls(store, task.prompt, tree, failing_code(tests, failing), solution)

    @cached_property
    def added(self) -> list[Line]:
        """The lines of code that the solution adds."""
        return [line for file in self.solution for line in file.added if line.code]

    @cached_property
    def description(self) -> str:
        """The instruction without the lists that the fairness check adds."""
        return _ADDITIONS.sub("", self.instruction).strip()

    @cached_property
    def topics(self) -> set[str]:
        """The description's words. `PowerShell` counts both whole and in parts."""
        return stems(self.description) | stems(self.description.lower())

    def says(self, text: str) -> bool:
        """Return whether the instruction contains `text`, however it is wrapped."""
        return contains_words(self._one_line, " ".join(text.split()))

    def not_in_tree(self, texts: Iterable[str]) -> set[str]:
        """Return the texts that no file of the starting tree contains."""
        missing = set(texts)
        for entry in self.tree.values():
            if not missing:
                break
            content = text_of(self.store, entry)
            missing = {text for text in missing if not contains_words(content, text)}
        return missing

    @cached_property
    def _one_line(self) -> str:
        return " ".join(self.instruction.split())


def _hidden_files(store: Store, task: Task) -> Tree:
    """Return the verifier's files, without the rest of the task's folder."""
    if not (task.verifier and task.verifier.files):
        return {}
    files = store.tree(task.verifier.files)
    if task.verifier.format != "json":
        return files
    return {path: entry for path, entry in files.items() if path.startswith("verifier/")}


def contains_words(content: str, text: str) -> bool:
    """Return whether `text` is in `content`, other than as part of a longer word."""
    if text not in content:
        return False
    start = r"(?<!\w)" if re.match(r"\w", text) else ""
    end = r"(?!\w)" if re.match(r"\w", text[-1:]) else ""
    return bool(re.search(start + re.escape(text) + end, content))


def stems(text: str) -> set[str]:
    """Return the words of prose or of names such as `maxItems`, in lower case without endings."""
    words = re.findall(
        r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", text)
    )
    return {_SINGULAR_S.sub("", _ENDING.sub("", word.lower())) for word in words}
