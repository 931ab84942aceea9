"""Tell a reply that is arriving from a connection that is only kept alive."""

import time
from collections.abc import Callable

from bakeoff.llm.errors import CallTimeout
from bakeoff.llm.payloads import Json
from bakeoff.llm.wires.base import Wire

_KEEP_ALIVE_TIMEOUTS = 3
"""How long a server may send only keep-alives, as a multiple of `--request-timeout`.

It is more than one, because some providers send nothing else while a model thinks.
"""


class CallProgress:
    """Watches one try of a model call. `on_content` is called for each part of the reply."""

    def __init__(self, wire: Wire, timeout_seconds: float, on_content: Callable[[], None]) -> None:
        self._wire = wire
        self._limit_seconds = _KEEP_ALIVE_TIMEOUTS * timeout_seconds
        self._on_content = on_content
        self._content_at = time.monotonic()

    @property
    def silent_seconds(self) -> float:
        """The time since the latest content or, if there was none, since the request."""
        return time.monotonic() - self._content_at

    def add(self, event: Json) -> None:
        """Note a stream event. Raise `CallTimeout` if there has been no content for too long."""
        if event and not self._wire.is_opening_event(event):
            self._content_at = time.monotonic()
            self._on_content()
        else:
            self.add_keep_alive()

    def add_keep_alive(self) -> None:
        """Note a keep-alive. Raise `CallTimeout` if there has been no content for too long."""
        if 0 < self._limit_seconds < self.silent_seconds:
            raise CallTimeout("the request timed out, as the server sent only keep-alives")
