"""Turn the errors that a CLI reports into the `CallError`s that the gateway would have seen.

Only a CLI's own error event is read, never the model's text or a command's output.
"""

import json
import re
import time

from bakeoff.llm.errors import CallError, classify_response, read_delay

CONNECTION_FAILED = re.compile(
    r"connect|fetch failed|socket|stream|terminated|timed? ?out|error sending request|overloaded",
    re.IGNORECASE,
)
_LATEST_RESET_SECONDS = 366 * 86_400
"""A reset time that is further away than this is assumed to be a parsing error."""


class UsageLimit(CallError):
    """A subscription's allowance is used up until `resets_at`, in seconds since the epoch."""

    def __init__(self, message: str, resets_at: float | None) -> None:
        super().__init__("quota", message)
        is_plausible = resets_at and 0 < resets_at < time.time() + _LATEST_RESET_SECONDS
        self.resets_at = resets_at if is_plausible else None

    @property
    def seconds_left(self) -> float:
        """How long it is until the reset, or 0 if that has passed or is unknown."""
        return max((self.resets_at or 0) - time.time(), 0)


def http_error(status: int, message: str) -> CallError:
    """Return the error for an HTTP status and a message, which may be the response's JSON body."""
    body = message if message.startswith("{") else json.dumps({"error": {"message": message}})
    return classify_response(status, {}, body.encode())


def reset_after_delay(message: str) -> float | None:
    """Return when the delay that a message advises ends, in seconds since the epoch."""
    delay = read_delay(message)
    return None if delay is None else time.time() + delay
