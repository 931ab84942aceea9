"""The driver's handle on one node."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from typing import Any

from bakeoff.core.agent import Endpoint
from bakeoff.core.errors import WorkerLost
from bakeoff.core.events import Emit, Event, Frozen
from bakeoff.core.text import one_line
from bakeoff.core.trial import Trial
from bakeoff.engine.cluster.blob_sync import BlobSync
from bakeoff.engine.cluster.connection import RayMachine, start_actor, stop_actor
from bakeoff.llm import CallError, ModelHub
from bakeoff.llm.rate_limiter import Admission
from bakeoff.storage import Store


class Worker(BlobSync):
    """The driver's end of the channel to one node. It sends trials, and serves the node's calls."""

    def __init__(
        self, machine: RayMachine, store: Store, hub: ModelHub, notify: Callable[[str], None]
    ) -> None:
        super().__init__()
        self.machine = machine
        self.store = store
        self._hub = hub
        self._notify = notify
        self._emits: dict[str, Emit] = {}
        self._admitted: dict[int, tuple[AsyncExitStack, Admission]] = {}

    @property
    def load(self) -> float:
        """Trials per core after adding one more, so that the first go to the largest machines."""
        return (len(self._emits) + 1) / self.machine.cores

    async def serve(self) -> None:
        """Start the actor and exchange messages with it until it dies or this is cancelled."""
        actor, reason = start_actor(self.machine), ""
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._send(actor))
                while True:
                    self.channel.receive(await actor.take_outgoing.remote())
        except* Exception as errors:
            reason = one_line(str(errors.exceptions[0]).strip().rpartition("\n")[2])
        finally:
            stop_actor(actor)
            self.channel.close(WorkerLost(f"the worker on {self.machine.name} died", detail=reason))
            for ticket in list(self._admitted):
                await self.release(ticket, ())

    async def run(self, trial: Trial, emit: Emit) -> None:
        self._emits[trial.id] = emit
        try:
            await self.channel.call("run", trial)
        finally:
            del self._emits[trial.id]

    async def _send(self, actor: Any) -> None:
        while True:
            await actor.receive.remote(await self.channel.take_outgoing())

    # Called by the node

    async def emit(self, trial_id: str, event: Event) -> bool:
        """Record a trial's event, after fetching the files that it names."""
        if isinstance(event, Frozen):
            await self.fetch_candidate(event.candidate, event.diff)
        return await self._emits[trial_id](event)

    async def admit(self, ticket: int, endpoint: Endpoint) -> bool:
        """Wait until the rate limiter allows a request. Return whether it had to wait."""
        stack = AsyncExitStack()
        admission = await stack.enter_async_context(self._hub.admit(endpoint))
        self._admitted[ticket] = stack, admission
        return admission.queued

    async def release(self, ticket: int, errors: Sequence[CallError | None]) -> None:
        """Tell the rate limiter how the request with this ticket ended."""
        if ticket in self._admitted:
            stack, admission = self._admitted.pop(ticket)
            for error in errors:
                admission.report(error)
            await stack.aclose()

    async def warn(self, text: str) -> None:
        self._notify(f"{self.machine.name}: {text}")
