"""Decides which of an agent's new files a race leaves out of its patch.

A seed keeps the rules in its folder `ignores`: the base's `.gitignore` files, and a git directory
whose `info/exclude` lists the by-products of tools and then the user's own patterns.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path

from bakeoff.core.files import MB, read_untrusted
from bakeoff.core.task import Task
from bakeoff.storage import matches, remove, run_git
from bakeoff.storage.folders import make_parents, parents
from bakeoff.storage.git import indexed_paths

BY_PRODUCTS = (
    # Coding agents. The settings that teams commit, such as .aider.conf.yml, are not here.
    *(".aider.chat.history.md", ".aider.input.history", ".aider.llm.history"),
    *(".aider.tags.cache.v*/", "**/.claude/settings.local.json", "**/.claude/*.lock"),
    *("**/.claude/todos/", "**/.claude/statsig/", "**/.claude/shell-snapshots/"),
    *("**/.claude/projects/", "**/.claude/worktrees/", "**/.claude/debug/", ".claude.json*"),
    *("**/.codex/sessions/", "**/.codex/log/", "**/.codex/history.jsonl", "**/.codex/auth.json"),
    *("**/.gemini/tmp/", "**/.gemini/history/", ".gemini-clipboard/"),
    *("**/.opencode/opencode.db*", "**/.opencode/*.log", "**/.opencode/bun.lock"),
    # Editors, patch and the shell
    *("*.orig", "*.rej", "*.bak", "*~", ".*.sw[a-p]", ".#*", r"\#*#", ".DS_Store", "nohup.out"),
    # Coverage tools and package managers. A bare `coverage/` or `.coverage.*` could be source.
    *(".coverage.*.[0-9]*.*", ".coverage.*.pid[0-9]*.*", "coverage.xml", "coverage.out"),
    *("htmlcov/", ".nyc_output/", "lcov.info", "lcov-report/", "coverage-final.json"),
    *("**/coverage/clover.xml", "*.profraw", "*.gcda", "*.gcno", "*.gcov"),
    *("npm-debug.log*", "yarn-error.log", "pnpm-debug.log"),
)
"""Patterns, as in `.gitignore`, of what tools write without being asked to."""

_TEST_DATA = ("**/testdata", "**/test_data", "**/*fixtures*", "**/tests/*", "**/test/*")
_MAX_INDEX_BYTES = 256 * MB


class IgnoreRules:
    """The rules for one workspace, read once no process is writing to it."""

    def __init__(
        self, seed: Path, task: Task, base: Collection[str], workspace: Path, kept: Collection[str]
    ) -> None:
        """`kept` holds the paths that an earlier freeze of this work included."""
        self._rules, self._task, self._base = seed / "ignores", task, base
        self._workspace, self._kept = workspace, kept

    @cached_property
    def added(self) -> set[str]:
        """The new paths that the agent gave to `git add`, and the folders above them."""
        history = self._task.history
        paths = indexed_paths(
            self._read(".git/index", _MAX_INDEX_BYTES) or b"",
            hash_bytes=32 if history and len(history.commit) == 64 else 20,
        )
        new = {path for path in (*paths, *self._kept) if path not in self._base}
        return new.union(*map(parents, new))

    def ignored(self, paths: Collection[str]) -> list[str]:
        """Return the new paths that stay out of the patch.

        The agent can include a file with `git add -f`, or by changing a `.gitignore`. Rules that it
        adds exclude nothing, so a careless `*` cannot lose its work.
        """
        ignored = self._check(self._rules, paths)
        if ignored:
            ignored = [path for path in ignored if path not in self.added]
        names = {f"{folder}/.gitignore" for path in ignored for folder in parents(path)}
        names |= {".gitignore"} if ignored else set()
        written = {name: text for name in names if (text := self._read(name, MB)) is not None}
        if all(read_untrusted(self._rules, name, MB) == text for name, text in written.items()):
            return ignored
        with tempfile.TemporaryDirectory() as folder:
            rules = shutil.copytree(self._rules, Path(folder, "rules"), symlinks=True)
            for name, text in written.items():
                place = Path(make_parents(rules, name, set()))
                remove(place)
                place.write_bytes(text)
            return self._check(rules, ignored)

    def _read(self, path: str, limit: int) -> bytes | None:
        if self._workspace.is_symlink() or not self._workspace.is_dir():
            return None
        return read_untrusted(self._workspace, path, limit)

    def _check(self, rules: Path, paths: Collection[str]) -> list[str]:
        """Ask git which paths the `.gitignore` files in `rules` and the excludes ignore."""
        if not paths:
            return []
        names = b"".join(b"./%s\0" % os.fsencode(path) for path in paths)
        env = {"GIT_DIR": f"{self._rules}/.git", "GIT_WORK_TREE": str(rules)}
        arguments = ("check-ignore", "--no-index", "--verbose", "--stdin", "-z")
        done = run_git(*arguments, cwd=rules, input=names, env=env, check=False)
        fields = iter(os.fsdecode(done.stdout).split("\0"))
        ignored = []
        for source, line, pattern, name in zip(fields, fields, fields, fields, strict=False):
            path = name.removeprefix("./")
            is_by_product = source.endswith("info/exclude") and int(line) <= len(BY_PRODUCTS)
            is_intended = is_by_product and self._is_intended(path, pattern)
            if not (is_intended or pattern.startswith("!")):
                ignored.append(path)
        return ignored

    def _is_intended(self, path: str, pattern: str) -> bool:
        """Return whether a file that is named like a by-product is really part of the work."""
        folder, _, name = path.rpartition("/")
        if re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", self._task.instruction):
            return not pattern.endswith("/")
        original, suffix = os.path.splitext(path)
        if suffix in (".orig", ".rej", ".bak"):
            # Tools put these beside the file that they changed.
            return original not in self._base and not os.path.lexists(self._workspace / original)
        return matches(folder, _TEST_DATA) and not name.startswith(".") and name[-1] != "~"


def exclude_file(*groups: Iterable[str]) -> bytes:
    """Return the content of an `info/exclude`, in which a later pattern overrules an earlier."""
    return os.fsencode("".join(f"{line}\n" for group in groups for line in group))
