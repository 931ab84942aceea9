"""Finds the issues and the pull request of a commit, in `--issues` files or through `gh`."""

import os
import shutil
import subprocess
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bakeoff.core.candidate import digest_of
from bakeoff.core.observer import Observer
from bakeoff.core.text import one_line
from bakeoff.mining.history import Commit
from bakeoff.mining.issues import Issue, parse_issues, read_issues
from bakeoff.mining.references import Reference, references, remote_names

GH_TIMEOUT_SECONDS = 15
_MAX_REFERENCES = 4
"""How many of a commit's references are followed, and how many of a pull request's."""
_GH_ENV = {
    "GH_PROMPT_DISABLED": "1",
    "GH_NO_UPDATE_NOTIFIER": "1",
    "GH_PAGER": "cat",
    "NO_COLOR": "1",
}


class IssueLookup:
    """The issues of one repository. Its methods block, and may be called from several threads.

    If files are given, `gh` is not run. Otherwise it is asked once for each number, until it fails.
    """

    def __init__(
        self, repository: Path, files: Sequence[Path], observer: Observer, *, use_gh: bool
    ) -> None:
        self._repository, self._observer = repository, observer
        self._remotes = remote_names(repository)
        self._lock = threading.Lock()
        self._known: dict[int, Issue | None] = {}
        self.has_files = bool(files)
        self.uses_gh = use_gh and not files
        self.gh_failed = False
        given = [issue for file in files for issue in read_issues(file)]
        for issue in self._own(given):
            self._known[issue.number] = _merged(self._known.get(issue.number), issue)
        issues = [issue for _, issue in sorted(self._known.items()) if issue]
        self._merged_as = {issue.merge_commit: issue.number for issue in issues}
        self.digest = "gh" if self.uses_gh else digest_of(repr(issues).encode())[:16]
        """Identifies the source of the issues: `gh`, or a hash of the files' contents."""
        if files and not given:
            observer.warning("--issues lists no issue; `gh` lists closed ones with --state all")
        elif issues and not any(issue.body for issue in issues):
            observer.warning("--issues holds no issue's text; add `body` to the fields of --json")

    def linked(self, commit: Commit) -> list[Issue] | None:
        """Return a commit's issues and then its pull requests, or None if `gh` failed."""
        text = "\n".join([commit.merge_line, *commit.messages])
        wanted = [Reference(self._merged_as[commit.name])] if commit.name in self._merged_as else []
        wanted += [*references(text, closing=True), *references(text)]
        with self._lock:
            try:
                # A pull request that another commit merged is about another change.
                issues = [
                    issue
                    for issue in self._find(wanted)
                    if not issue.is_pull_request or _is_merged_by(issue, commit)
                ]
                issues += self._find([closed for issue in issues for closed in issue.closes])
            except _GhFailed:
                return None
        return sorted(dict.fromkeys(issues), key=lambda issue: issue.is_pull_request)

    def _own(self, issues: list[Issue]) -> list[Issue]:
        """Return the issues without those of other repositories."""
        names = {issue.repository for issue in issues} - {""}
        if names & self._remotes:
            return [issue for issue in issues if issue.repository in ("", *self._remotes)]
        if len(names) > 1 or (names and self._remotes):
            self._observer.warning(
                f"the issues of {', '.join(sorted(names))} are not used, as no remote has that "
                "name; if they are this project's, add it with `git remote add upstream URL`"
            )
            return [issue for issue in issues if not issue.repository]
        self._remotes |= names
        return issues

    def _find(self, wanted: Sequence[Reference]) -> list[Issue]:
        own = [ref for ref in dict.fromkeys(wanted) if ref.repository in ("", *self._remotes)]
        issues = []
        for number, repository in own[:_MAX_REFERENCES]:
            if self.uses_gh and number not in self._known:
                self._known[number] = self._view(number)
            issue = self._known.get(number)
            if issue and (repository == issue.repository or not (repository and issue.repository)):
                issues.append(issue)
        return issues

    def _view(self, number: int) -> Issue | None:
        """Ask `gh` about a number. `gh issue view` also answers for a pull request."""
        issue = self._gh("issue", number, "number,title,body,url")
        if issue and issue.is_pull_request:
            more = self._gh("pr", number, "number,url,closingIssuesReferences,mergeCommit")
            return _merged(issue, more) if more else issue
        return issue

    def _gh(self, kind: str, number: int, fields: str) -> Issue | None:
        if self.gh_failed:
            raise _GhFailed
        if not (program := shutil.which("gh")):
            raise self._failure("gh is not installed")
        try:
            process = subprocess.run(
                [program, kind, "view", str(number), "--json", fields],
                cwd=self._repository,
                env=os.environ | _GH_ENV,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=GH_TIMEOUT_SECONDS,
                check=False,
            )
            if process.returncode == 0:
                return next(iter(parse_issues(process.stdout.decode(errors="replace"))), None)
        except subprocess.TimeoutExpired:
            raise self._failure(f"gh did not answer in {GH_TIMEOUT_SECONDS:g} s") from None
        except (OSError, ValueError) as error:
            raise self._failure(f"gh failed ({one_line(str(error), 120)})") from None
        stderr = process.stderr.decode(errors="replace").strip()
        # No issue has this number, or this release of gh is older than one of the fields.
        if "resolve to an issue" in stderr.lower() or "Unknown JSON field" in stderr:
            return None
        first_line = one_line(stderr.partition("\n")[0], 120) or f"exit status {process.returncode}"
        raise self._failure(f"gh failed ({first_line})")

    def _failure(self, cause: str) -> "_GhFailed":
        self.gh_failed = True
        self._observer.notice(
            f"{cause}, so instructions lack the text of linked issues; "
            "run this again once gh works, or give --issues FILE or --no-gh"
        )
        return _GhFailed()


class _GhFailed(Exception):
    """Raised when `gh` cannot be asked."""


def _is_merged_by(pull: Issue, commit: Commit) -> bool:
    """Return whether a pull request is the commit's own, and not one that it only mentions."""
    title = commit.merge_line or commit.messages[0].partition("\n")[0]
    named = (reference.number for reference in references(title))
    return pull.merge_commit in ("", commit.name) or pull.number in named


def _merged(first: Issue | None, second: Issue) -> Issue:
    """Combine two records of one issue, which may have different fields."""
    if not first:
        return second
    given = {name: value for name, value in vars(second).items() if value}
    return replace(first, **{**given, "closes": (*dict.fromkeys(first.closes + second.closes),)})
