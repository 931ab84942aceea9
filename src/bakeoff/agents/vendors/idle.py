"""Notice an agent's program that has stopped doing anything."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from bakeoff.core.agent import Limits
from bakeoff.core.outcomes import ExitStatus, Stop
from bakeoff.core.text import duration

if TYPE_CHECKING:
    from bakeoff.llm.gateway import Gateway

SILENCE_SECONDS = 900.0
"""How long a CLI may be idle: well over the ten minutes that it allows one of its commands."""
_IDLE_POLLS = 20


async def wait_unless_idle(
    work: "asyncio.Future[Any]",
    title: str,
    limits: Limits,
    gateway: "Gateway | None",
    lines: Callable[[], int],
    stop_waiting: Callable[[int], bool] = lambda _idle_polls: False,
) -> None:
    """Wait for a program, and raise `Stop` if it neither prints nor calls its model for too long.

    `lines` returns how many lines it has printed. `stop_waiting` gets the number of idle polls so
    far, and can end the wait early. Count polls, not elapsed time, so that a suspended laptop does
    not trigger the timeout.
    """
    idle_seconds = max(SILENCE_SECONDS, 1.5 * limits.command_timeout_seconds)
    idle_polls, before = 0, None
    while idle_polls < _IDLE_POLLS or not limits.command_timeout_seconds:
        if (await asyncio.wait([work], timeout=idle_seconds / _IDLE_POLLS))[0]:
            return
        now = (lines(), gateway and gateway.calls)
        idle_polls = 0 if now != before or (gateway and gateway.busy) else idle_polls + 1
        before = now
        if stop_waiting(idle_polls):
            return
    message = f"{title} was silent for {duration(idle_seconds)}"
    raise Stop(ExitStatus.AGENT_ERROR, message, "if its commands take that long, raise --timeout")
