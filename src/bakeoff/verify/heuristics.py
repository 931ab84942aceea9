"""Infers from a task's files what its settings do not say about verifying it."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from posixpath import dirname

from bakeoff.core.candidate import Candidate, Digest, Entry
from bakeoff.core.task import Task, Verifier
from bakeoff.core.testrun import TestId, TestRun
from bakeoff.storage import Store, matches
from bakeoff.storage.globs import escape
from bakeoff.verify.expected import is_inline, last_name
from bakeoff.verify.instruction import asks_to_add_tests, asks_to_change_tests, names_file
from bakeoff.workspaces.ecosystems import ecosystems

_SKIP = r"(?i)skip|xfail|expectedFailure|\.todo\b|todo: true|@Disabled|@Ignore|#\[ignore|\bxit\b"


@dataclass(frozen=True)
class TaskHeuristics:
    """Answers questions about a task by reading its stored files. The methods block."""

    store: Store
    task: Task

    @property
    def verifier(self) -> Verifier:
        assert self.task.verifier
        return self.task.verifier

    def mentions(self, pattern: str) -> bool:
        """Return whether a regular expression matches the verifier's command or its files."""
        verifier, search = self.verifier, re.compile(pattern.encode()).search
        files = (entry for entry in self._tree(verifier.files).values() if entry.type == "file")
        texts = (self.store.get(entry.sha256) for entry in files)
        return bool(search(verifier.command.encode())) or any(map(search, texts))

    def has_tests(self) -> bool:
        """Return whether the task seems to run tests that a reporter could report."""
        paths = (*self._tree(self.task.base), *self._tree(self.verifier.files))
        if any(matches(path, ecosystems().test_globs) for path in paths):
            return True
        return self._starts_a_runner()

    def _starts_a_runner(self) -> bool:
        """Return whether the verifier's command or files seem to start a test runner."""
        names = [runner.name for ecosystem in ecosystems() for runner in ecosystem.runners]
        names += [reporter.name for ecosystem in ecosystems() for reporter in ecosystem.reporters]
        tools = [*(name for ecosystem in ecosystems() for name in ecosystem.programs), "make"]
        runners = "|".join(re.escape(name) for name in {*names, "unittest"} - {*tools})
        commands = rf"(?:{'|'.join(map(re.escape, tools))})\b.*\btest"
        return self.mentions(rf"\b(?:{runners}|{commands})\b")

    def has_skips(self, paths: Iterable[str]) -> bool:
        """Return whether the verifier's files, or these starting files, may skip a test."""
        base = self._tree(self.task.base)
        entries = (base[path] for path in paths if path in base and base[path].type == "file")
        texts = (self.store.get(entry.sha256) for entry in entries)
        return self.mentions(_SKIP) or any(re.search(_SKIP.encode(), text) for text in texts)

    def own_skips(self, skipped: Iterable[TestId], start: TestRun) -> frozenset[TestId]:
        """Return the skipped tests that the candidate added. `start` lacks all of `skipped`."""
        files = {**self._tree(self.task.base), **self._tree(self.verifier.files)}
        ran = {test.file for test in start.results if test.name}
        sources = [path for path in files if matches(path, ecosystems().inline_tests)]

        def is_own(test: TestId) -> bool:
            could_run = bool(ran) and start.result_for(test) is None
            if is_inline(test):
                return could_run or not self._has_word(files, sources, last_name(test))
            # A runner that stops at the first failure leaves out the later tests of a file.
            is_new = test.file in files and not self._has_word(files, [test.file], last_name(test))
            return could_run and test.file in ran and is_new

        return frozenset(test for test in skipped if test.name and is_own(test))

    def protected_globs(self, candidate: Candidate, reference: Candidate | None) -> tuple[str, ...]:
        """Return the globs of the files to restore before a candidate is verified.

        If the task names none, these are the usual test files, unless a correct solution may have
        to edit them.
        """
        if self.verifier.protect is not None:
            return self.verifier.protect
        usual, prompt = ecosystems().test_globs, self.task.prompt
        if reference is not None:
            return () if self.edited_tests(reference) else usual
        if not self.verifier.files:  # only the workspace's tests decide
            return usual
        if not self.verifier.undo_hooks or asks_to_change_tests(prompt):
            return ()
        # Hidden checks that are not tests may be there to inspect the agent's tests.
        has_hidden_tests = any(matches(path, usual) for path in self._tree(self.verifier.files))
        if not has_hidden_tests and (asks_to_add_tests(prompt) or not self._starts_a_runner()):
            return ()
        edited = self.edited_tests(candidate)
        return tuple(escape(path) for path in edited if not names_file(prompt, path))

    def edited_tests(self, candidate: Candidate) -> frozenset[str]:
        """Return the starting test files that a candidate changed or deleted, but no hidden one."""
        base = self._tree(self.task.base)
        return self.own_tests(
            path for path in candidate.paths if path in base and base[path].type != "dir"
        )

    def own_tests(self, paths: Iterable[str]) -> frozenset[str]:
        """Return the paths that are test files and that the verifier does not overwrite."""
        hidden, globs = self._tree(self.verifier.files), ecosystems().test_globs
        return frozenset(path for path in paths if matches(path, globs) and path not in hidden)

    def added_tests(self, candidate: Candidate) -> list[str]:
        """Return the test files that a candidate added and that could collide with hidden tests.

        Two Go files of a package, for example, cannot declare one name. A file that the
        instruction asks for is not among them.
        """
        base, hidden = self._tree(candidate.base), self._tree(self.verifier.files)
        languages = [
            ecosystem for ecosystem in ecosystems() if any(map(ecosystem.is_test_file, hidden))
        ]
        folders, protect = {dirname(path) for path in hidden}, self.verifier.protect
        return [
            path
            for path, entry in candidate.changed.items()
            if entry.type != "dir" and path not in base and not names_file(self.task.prompt, path)
            if any(language.is_test_file(path) for language in languages)
            if not protect or matches(path, protect) or dirname(path) in folders
        ]

    def dependent_tests(self, candidate: Candidate) -> list[str]:
        """Return the added test files to leave out once any of a candidate's files is put back.

        They may need a fixture that is gone, or declare what a restored file declares too. Those
        that the task asks for are not among them.
        """
        verifier, prompt, base = self.verifier, self.task.prompt, self._tree(candidate.base)
        if asks_to_add_tests(prompt):
            return []
        globs = verifier.protect or ecosystems().test_globs
        languages = ecosystems().used_by(base)
        languages += [ecosystem for ecosystem in ecosystems() if ecosystem.test_names]
        old_tests = [path for path in base if matches(path, ecosystems().test_globs)]
        listed = (*verifier.required, *verifier.fail_to_pass)
        names = {last_name(TestId(name=name.partition("[")[0])) for name in listed}
        wanted = [name for name in names if not self._has_word(base, old_tests, name)]
        return [
            path
            for path, entry in candidate.changed.items()
            if entry.type != "dir" and path not in base and matches(path, globs)
            if any(language.is_test_file(path) for language in languages)
            if not names_file(f"{prompt}\n{verifier.command}", path)
            if not any(self._has_word(candidate.changed, [path], name) for name in wanted)
        ]

    def _has_word(self, tree: Mapping[str, Entry], paths: Collection[str], word: str) -> bool:
        """Return whether any of these files contains `word` as a whole word."""
        pattern = re.compile(rf"(?<!\w){re.escape(word)}(?!\w)".encode(errors="replace"))
        entries = (tree[path] for path in paths if tree[path].type == "file")
        return any(pattern.search(self.store.get(entry.sha256)) for entry in entries)

    def _tree(self, digest: Digest | None) -> Mapping[str, Entry]:
        return self.store.tree(digest) if digest else {}
