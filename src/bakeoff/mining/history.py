"""Reads a repository's commits and merged branches, newest first. These functions block."""

import itertools
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bakeoff.core.candidate import digest_of
from bakeoff.core.errors import UsageError
from bakeoff.core.hash_encodings import encode_commit
from bakeoff.core.text import count, one_line, printable
from bakeoff.mining.change import Change
from bakeoff.mining.journal import Dropped
from bakeoff.mining.recipe import Recipe
from bakeoff.mining.references import remote_names
from bakeoff.quality.files import NOT_PRODUCT
from bakeoff.storage import ask_git, matches, run_git

MAX_SOURCE_FILES = 50
MAX_BRANCH_COMMITS = 30
_PAGE = 200
_MERGE_LINE = re.compile(r"Merged? (pull request|(remote-tracking )?branch|tag|PR|in) .*")
_MERGE_FROM_MAIN = re.compile(r"Merge .*\b(branch|from) '?(\S+/)?(main|master|dev|develop)('|$)")
_PULL_REQUEST = re.compile(r"Merge pull request #\d+ from ([^/\s]+)/(\S+)")
_RELEASE = re.compile(
    r"^(\[\w+\] |\w+(\(.*\))?: )?((prepare|bump|publish|releas(e|ing)|version|for|to|the)[ :]+)*"
    r"v?\d+\.\d+[\w.+-]*( release)?( \(#\d+\))?\.?$"
    r"|^(\[\w+\] |\w+(\(.*\))?: )?(release|bump (the )?version\b.*|version packages)( \(#\d+\))?$"
    r"|^(\w+\(release\)|release):|^release (\S+ )?v?\d+\.\d|^Merge .*['/ ]release[/-]v?\d",
    re.IGNORECASE,
)
_REVERT = re.compile(r"^(\w+: )?revert(s|ed)?\b", re.IGNORECASE)


@dataclass(frozen=True)
class Commit:
    """One change in the history. A merge commit stands for its whole branch."""

    name: str
    parents: tuple[str, ...]
    messages: tuple[str, ...]
    paths: tuple[str, ...]
    key: str
    """A hash of what the commit changed, which stays the same after a rebase or cherry-pick."""
    skip_reason: tuple[str, str] | None = None
    """A key of `REASONS` and its detail, if the commit is dropped without running tests."""
    merge_line: str = ""
    """The line that git or the host wrote for a merge, which `messages` leaves out."""

    @property
    def subject(self) -> str:
        return one_line(next(iter(self.messages), "").partition("\n")[0], 100)


def resolve(repository: Path, revision: str, hint: str) -> str:
    """Return the commit id for a revision, or raise `UsageError` with `hint`."""
    arguments = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    if not (name := ask_git(repository, *arguments)):
        raise UsageError(f'"{revision}" is no commit of {repository}', hint)
    return name


def require_tests_and_source(change: Change) -> None:
    """Raise `Dropped` unless a change has both tests and source. Paths alone can mislead."""
    if not change.tests.paths:
        raise Dropped("no_tests")
    if all(matches(path, NOT_PRODUCT) for path in change.source.paths):
        raise Dropped("no_source")


class HistoryWalker:
    """Lists commits, and marks those that clearly cannot become tasks."""

    def __init__(self, repository: Path, recipe: Recipe, mined: Collection[str] = ()) -> None:
        """`mined` has the commits that are tasks already. A merge of any of them is skipped."""
        self._repository, self._recipe, self._mined = repository, recipe, mined
        self._owners = {name.partition("/")[0] for name in remote_names(repository)}

    def commits(self, tip: str, known: Sequence[str]) -> Iterator[Commit]:
        """Yield the first-parent commits from `tip`, stopping at those in `known`.

        A merge that is too large or is a release is followed by its branch's own commits.
        """
        for commit in map(self._screen, self._first_parents(tip, known)):
            yield commit
            if commit.skip_reason and commit.skip_reason[0] in ("too_large", "release"):
                for branch in commit.parents[1:]:
                    yield from self.commits(branch, [*known, commit.parents[0]])

    def _screen(self, commit: Commit) -> Commit:
        """Return the commit with its `skip_reason`, and for a merge its branch's messages."""
        first_line, skip_reason = commit.subject, None
        if len(commit.parents) > 1:
            branch = self._log("--no-merges", "--reverse", commit.name, f"^{commit.parents[0]}")
            own = commit.messages[0]
            if _MERGE_LINE.fullmatch(own.partition("\n")[0]):
                merge_line, _, own = own.partition("\n")
                commit, own = replace(commit, merge_line=merge_line), own.strip()
            messages = filter(None, (own, *(message for _, message in branch)))
            commit = replace(commit, messages=(*messages,) or commit.messages)
            if (
                len(branch) > MAX_BRANCH_COMMITS
                or (len(branch) > 1 and self._merges_main_branch(first_line))
                or any(names[0] in self._mined for names, _ in branch)
            ):
                detail = f"a merge of {count(len(branch), 'commit')}, tried one by one"
                skip_reason = "too_large", detail
        if _RELEASE.search(first_line) or _RELEASE.search(commit.subject):
            skip_reason = "release", ""
        if skip_reason := skip_reason or self._reason_to_skip(commit):
            # Key it by its id, because a commit in its branch may have the same changes.
            return replace(commit, skip_reason=skip_reason, key=commit.name)
        return commit

    def _merges_main_branch(self, subject: str) -> bool:
        """Return whether a merge brings in a long-lived branch, which holds unrelated changes.

        A pull request from a fork is one change, whatever its author called the branch.
        """
        if not _MERGE_FROM_MAIN.match(subject):
            return False
        if not (pull := _PULL_REQUEST.match(subject)):
            return True
        if self._owners:
            return pull[1].lower() in self._owners
        return pull[2] not in ("main", "master")

    def _reason_to_skip(self, commit: Commit) -> tuple[str, str] | None:
        recipe = self._recipe
        source = [
            path
            for path in commit.paths
            if not (recipe.is_verifier_file(path) or matches(path, NOT_PRODUCT))
        ]
        if not commit.parents:
            return "no_parent", ""
        if _REVERT.match(commit.subject):
            return "revert", ""
        if not any(map(recipe.may_hold_tests, commit.paths)):
            return "no_tests", ""
        if len(source) > MAX_SOURCE_FILES:
            return "too_large", count(len(source), "source file")
        return None if source else ("no_source", "")

    def _first_parents(self, tip: str, known: Sequence[str]) -> Iterator[Commit]:
        for skip in itertools.count(0, _PAGE):
            paging = (f"--skip={skip}", f"--max-count={_PAGE}")
            page = self._log("--first-parent", *paging, tip, *(f"^{commit}" for commit in known))
            changes = self._changes([names[:2] for names, _ in page])
            for (name, *parents), message in page:
                paths = changes.get(name, {})
                key = digest_of(encode_commit(name, paths))
                yield Commit(name, (*parents,), (message,), (*paths,), key)
            if len(page) < _PAGE:
                return

    def _log(self, *arguments: str) -> list[tuple[list[str], str]]:
        """Run `git rev-list`, and return ([id, *parent ids], message) for each commit."""
        output = self._git(
            "rev-list", "--encoding=UTF-8", "--format=%H %P%n%B%x00", *arguments, "--"
        )
        entries = output.decode(errors="replace").split("\0")[:-1]
        fields = (entry.lstrip("\n").split("\n", 2) for entry in entries)
        return [(names.split(), printable(message).strip()) for _, names, message in fields]

    def _changes(self, pairs: Sequence[Sequence[str]]) -> dict[str, dict[str, bytes]]:
        """Return git's raw diff line for each changed path, by commit and then by path."""
        stdin = "".join(" ".join(pair) + "\n" for pair in pairs).encode()
        output = self._git("diff-tree", "--stdin", "-r", "-z", "--no-renames", input=stdin)
        changes: dict[str, dict[str, bytes]] = {}
        fields, name = iter(output.split(b"\0")), ""
        for field in fields:
            if field.startswith(b":"):
                changes.setdefault(name, {})[os.fsdecode(next(fields))] = field
            else:
                name = field.decode()
        return changes

    def _git(self, *arguments: str, input: bytes = b"") -> bytes:
        return run_git(*arguments, cwd=self._repository, input=input, user_config=True).stdout
