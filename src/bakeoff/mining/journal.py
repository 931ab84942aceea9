"""Records in a suite's mining.json what happened to each commit, so that mining can resume."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bakeoff.core.codec import check_format, decode, encode
from bakeoff.core.errors import UsageError
from bakeoff.core.files import write_json
from bakeoff.core.locks import open_descriptor, try_lock
from bakeoff.core.version import FORMAT_VERSION
from bakeoff.report.standings import total

COMMAND = "tasks mine"
FILE_NAME = "mining.json"


@dataclass(frozen=True)
class MinedCommit:
    """What happened to one commit: the task that it became, or why it was dropped."""

    commit: str
    subject: str
    task: str | None = None
    reason: str | None = None
    """Why it was dropped, as a key of `REASONS`."""
    detail: str = ""
    thin: bool = False
    """Whether its instruction is probably too short to work from."""
    model: str | None = None
    """The model that wrote its instruction, if one did."""
    cost_usd: float | None = 0.0
    recipe: str = ""
    """The digest of the recipe that it was tried with. With another, it is tried again."""
    judged_with: tuple[str, ...] = ()
    """The issue sources and models with which it was `unfair`. With others, it is tried again."""
    awaits_gh: bool = False
    """Whether its task was written while `gh` could not be asked for its issues."""

    @property
    def is_left_out(self) -> bool:
        """Whether it was dropped only because of `--fair-only`."""
        return self.reason in ("unfair", "weak", "unchecked")


class MiningJournal:
    """The contents of mining.json. `entries` is keyed by `Commit.key`."""

    def __init__(self, suite: Path) -> None:
        self.path = suite / FILE_NAME
        try:
            data = json.loads(self.path.read_bytes()) if self.path.exists() else {"commits": {}}
            check_format(data.get("version"), self.path)
            self.entries = {
                key: decode(MinedCommit, entry) for key, entry in data["commits"].items()
            }
        except (ValueError, KeyError, AttributeError):
            hint = "delete it; the tasks stay, and the commits are tried again"
            raise UsageError(f"{self.path} is not as Bakeoff wrote it", hint) from None

    def update(self, key: str, **changes: Any) -> None:
        """Change some fields of a commit's entry, and save the journal if that alters it."""
        if (entry := replace(self.entries[key], **changes)) != self.entries[key]:
            self.entries[key] = entry
            self.save()

    def charge(self, key: str, cost_usd: float | None) -> None:
        """Add the cost of a model call to a commit's entry."""
        self.update(key, cost_usd=total([self.entries[key].cost_usd, cost_usd]))

    def save(self) -> None:
        commits = {key: encode(entry) for key, entry in self.entries.items()}
        write_json(self.path, {"version": FORMAT_VERSION, "commits": commits})


@contextmanager
def open_journal(suite: Path) -> Iterator[MiningJournal]:
    """Lock a suite against other mining processes, and yield its journal.

    The folder is created if needed, and removed again if it stays empty.
    """
    with ExitStack() as stack:
        try:
            suite.mkdir(parents=True, exist_ok=True)
            folder = stack.enter_context(open_descriptor(suite, os.O_RDONLY))
        except OSError as error:
            raise UsageError(
                f"cannot write {suite}: {error.strerror}", "name another --out"
            ) from None
        if not try_lock(folder):
            raise UsageError(f"{suite} is being mined into", "wait for that, or stop it")
        try:
            yield MiningJournal(suite)
        finally:
            with suppress(OSError):
                suite.rmdir()


REASONS = {
    "no_parent": "it has no parent here",
    "release": "it is a release",
    "revert": "it is a revert",
    "too_large": "it is too large for one task",
    "no_tests": "it changes no test",
    "no_source": "it changes no source",
    "passes_before": "no test goes from failing to passing",
    "fails_after": "its tests fail with the change too",
    "breaks_tests": "it breaks tests that passed before",
    "flaky": "its tests give different results from run to run",
    "timeout": "its tests hang",
    "leak": "its solution is in the agent's sight",
    "unfair": "its instruction fails the fairness check",
    "weak": "its tests fail the strength check",
    "unchecked": "the strength of its tests could not be checked",
    "deleted": "its task was deleted",
    "error": "it could not be tried",
}
"""Why a change can fail to become a task. The keys are part of the JSON output."""


class Dropped(Exception):
    """Raised when a change cannot become a task. `reason` is a key of `REASONS`."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(describe_reason(reason, detail))
        self.reason = reason
        self.detail = detail


def describe_reason(reason: str, detail: str) -> str:
    return REASONS[reason] + f" ({detail})" * bool(detail)
