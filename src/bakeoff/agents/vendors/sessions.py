"""Finds the session that a CLI can continue, and saves one from a sandbox's home for a revision."""

import asyncio
import stat
from collections.abc import Callable, Sequence
from pathlib import Path

from bakeoff.core.events import Event, Identified, Noted, Replied, saved_session
from bakeoff.core.files import MB, read_untrusted
from bakeoff.core.protocols import Attempt
from bakeoff.storage.folders import walk

RESUME_PROMPT = "You were interrupted. Go on with the task from where you were."
RESTART_NOTE = "An earlier attempt at this was interrupted, and its changes are in the workspace."
LOST_SESSION = Noted("info", "its session is lost, so a new one begins")
_MAX_BYTES = 100 * MB
_MAX_FILES = 2000
_TOKEN_PIECE = 20
"""A token is searched for in pieces of this length, because a database may split it over pages."""


def last_session(events: Sequence[Event]) -> str | None:
    """Return the id of the latest session that the events name."""
    sessions = (event.session for event in reversed(events) if isinstance(event, Identified))
    return next(filter(None, sessions), None)


def session_to_resume(attempt: Attempt) -> tuple[str | None, str]:
    """Return the interrupted session or that of the candidate under revision, and its prompt."""
    session = last_session(attempt.trial.history)
    if not session and saved_session(attempt.earlier):
        return last_session(attempt.earlier), attempt.follow_up
    return session, RESUME_PROMPT


def first_prompt(attempt: Attempt) -> str:
    """Return the prompt for a new session, which says so if an earlier attempt did some work."""
    if any(isinstance(event, Replied) for event in attempt.trial.history):
        return f"{attempt.prompt.rstrip()}\n\n{RESTART_NOTE}"
    return attempt.prompt


def session_events(events: Sequence[Event], session: str) -> Sequence[Event]:
    """Return the events since a session began."""
    for index, event in enumerate(events):
        if isinstance(event, Identified) and event.session == session:
            return events[index:]
    return ()


async def save_session(
    attempt: Attempt, prefixes: Sequence[str], token: str, scrub: Callable[[str], str]
) -> None:
    """Store the files that `read_session` finds, if the trial can be revised."""
    if attempt.save_session:
        with attempt.allowance.paused():
            files = await asyncio.to_thread(read_session, attempt.host_home, prefixes, token, scrub)
            if files:
                await attempt.save_session(files)


def read_session(
    home: Path, prefixes: Sequence[str], token: str, scrub: Callable[[str], str]
) -> dict[str, bytes]:
    """Return the regular files under `home` whose paths start with one of `prefixes`. This blocks.

    Return no files if they are too large, or if one holds the token or a key that `scrub` removes.
    Editing a secret out could damage a CLI's database.
    """

    def is_elsewhere(path: str) -> bool:
        return not any(
            path.startswith(prefix) or prefix.startswith(f"{path}/") for prefix in prefixes
        )

    sizes = {
        path: status.st_size
        for path, status in walk(home, is_elsewhere, skip_errors=True)
        if stat.S_ISREG(status.st_mode)
    }
    if len(sizes) > _MAX_FILES or sum(sizes.values()) > _MAX_BYTES:
        return {}
    starts = range(0, max(len(token) - _TOKEN_PIECE, 0) + 1, _TOKEN_PIECE)
    pieces = [token[start : start + _TOKEN_PIECE] for start in starts]
    files = {}
    for path in sizes:
        if (data := read_untrusted(home, path, _MAX_BYTES)) is None:
            return {}
        text = f"{path}\n{data.decode('latin-1')}"
        if any(piece in text for piece in pieces) or scrub(text) != text:
            return {}
        files[path] = data
    return files
