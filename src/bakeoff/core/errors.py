"""Errors that say what happened, where, and what to do."""

import difflib
import errno
import os
import traceback
from collections.abc import Callable, Iterable
from typing import Self


class BakeoffError(Exception):
    """An error that the user can act on, which is shown without a traceback.

    `message` says what happened, `hint` says what to do, and `detail` holds any longer output.
    """

    exit_status = 1

    def __init__(self, message: str, hint: str = "", detail: str = "") -> None:
        super().__init__(message, hint, detail)
        self.message = message
        self.hint = hint
        self.detail = detail
        self.shown: Callable[[str], str] = str
        """Rewrites the message, hint and detail for the terminal. `--json` has the originals."""

    def __str__(self) -> str:
        return self.message

    def shown_by(self, shown: Callable[[str], str]) -> Self:
        """Set `shown`, and return the error."""
        self.shown = shown
        return self


class UsageError(BakeoffError):
    """Bad flags, settings or input, found before anything was spent."""

    exit_status = 2


class InfrastructureError(BakeoffError):
    """A failure of Bakeoff or the machine. It never counts against a candidate."""


class SandboxStartError(InfrastructureError):
    """A sandbox could not be started. `reason` is what its program or the system reported."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"the sandbox did not start: {reason}")
        self.reason = reason

    def __reduce__(self) -> tuple[type["SandboxStartError"], tuple[str]]:
        return type(self), (self.reason,)  # Ray pickles errors


class WorkerLost(InfrastructureError):
    """The process that was running a trial died. Another attempt may resume the trial."""


def as_bakeoff_error(error: BaseException) -> BakeoffError:
    """Convert any exception to a `BakeoffError`. For a group, convert its first one."""
    import sqlite3  # `bakeoff --help` imports this module, and has no other use for SQLite

    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, BakeoffError):
        return error
    is_out_of_space = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
    if is_out_of_space or "disk is full" in str(error):
        return InfrastructureError("the disk is full", "free some space and run again to resume")
    if isinstance(error, sqlite3.Error):
        hint = "check the disk and the folder's permissions, and close any program that has it open"
        return InfrastructureError(f"SQLite reports: {error}", hint)
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        return InfrastructureError(f"{where}{error.strerror or error}", "fix that and run again")
    return InfrastructureError(
        f"unexpected {type(error).__name__}: {error}",
        "this is a bug in Bakeoff; BAKEOFF_DEBUG=1 shows where",
        "".join(traceback.format_exception(error)) if os.environ.get("BAKEOFF_DEBUG") else "",
    )


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a hint that suggests the choice closest to `word`, or else lists the choices."""
    known = sorted(choices)
    if close := difflib.get_close_matches(word, known, n=1):
        return f'did you mean "{close[0]}"?'
    shown = ", ".join(known[:20]) + (", ..." if len(known) > 20 else "")
    return f"choose from: {shown}" if known else ""
