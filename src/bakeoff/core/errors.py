"""Errors that say what happened, where, and what to do."""

import difflib
from collections.abc import Iterable


class BakeoffError(Exception):
    """Something the user can act on. It is shown without a traceback."""

    exit_status = 1

    def __init__(self, message: str, hint: str = "", detail: str = "") -> None:
        super().__init__(message, hint, detail)
        self.message = message
        self.hint = hint
        self.detail = detail

    def __str__(self) -> str:
        return self.message


class UsageError(BakeoffError):
    """Bad flags, settings or input, found before anything was spent."""

    exit_status = 2


class InfrastructureError(BakeoffError):
    """A failure of ours or of the machine. It is never a candidate's zero."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A hint that names the nearest choice, or else lists them."""
    known = sorted(choices)
    if close := difflib.get_close_matches(word, known, n=1):
        return f'did you mean "{close[0]}"?'
    shown = ", ".join(known[:20]) + (", ..." if len(known) > 20 else "")
    return f"choose from: {shown}" if known else ""
