"""The executor that spreads trials over the nodes of a Ray cluster."""

import asyncio
from collections.abc import Collection, Coroutine, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from bakeoff.agents.vendors.access import check_setup
from bakeoff.core.agent import VENDORS, AgentSpec, Limits
from bakeoff.core.errors import BakeoffError, InfrastructureError, UsageError, WorkerLost
from bakeoff.core.events import Emit, Verified
from bakeoff.core.isolation import Policy
from bakeoff.core.observer import Observer
from bakeoff.core.task import Task
from bakeoff.core.trial import Trial
from bakeoff.core.version import VERSION
from bakeoff.core.waiting import poll_until, run_uninterrupted
from bakeoff.engine.cluster.connection import RayMachine, connect, list_machines
from bakeoff.engine.cluster.worker import Worker
from bakeoff.engine.local import infrastructure_verdict
from bakeoff.llm import ModelHub
from bakeoff.storage import Store

_WATCH_SECONDS = 2
_NO_WORKER_SECONDS = 120


class Cluster:
    """The `Executor` for Ray. It keeps one `Worker` for each node that passed the checks.

    Call `open` once, and then `aclose` even if `open` failed.
    """

    def __init__(self, store: Store, hub: ModelHub, policy: Policy, observer: Observer) -> None:
        self.backend_name = policy.backend
        self._policy = policy
        self._store = store
        self._hub = hub
        self._observer = observer
        self._workers: set[Worker] = set()
        self._tried: set[RayMachine] = set()
        self._background: set[asyncio.Task[None]] = set()
        self._connection = ExitStack()

    async def open(
        self,
        address: str | None,
        tasks: Sequence[Task],
        agents: Sequence[AgentSpec],
        limits: Limits,
    ) -> None:
        """Connect to Ray and start the workers. This spends nothing.

        Raises `UsageError` unless every node can run all of these tasks and agents.
        """
        for agent in agents:
            if agent.kind in VENDORS:  # a node cannot see the CLI's settings on this machine
                check_setup(agent, self._hub, self._observer.warning)
        for what, instead in _local_only(tasks, agents, self._hub, is_local=not address):
            raise UsageError(f"{what} cannot go to a Ray node", f"{instead}use --executor local")
        self._to_check = tasks, agents, limits
        self._observer.working("joining Ray" if address else "starting Ray")
        started = asyncio.create_task(asyncio.to_thread(connect, address, self._connection))
        await run_uninterrupted(started)
        if self.backend_name == "auto" and not started.result():  # Ray's ports may be unprotected
            self.backend_name = "bubblewrap"
        if not (machines := await asyncio.to_thread(list_machines)):
            raise UsageError("the Ray cluster has no node with a CPU", "start a worker node")
        if self.backend_name in ("landlock", "none"):
            self._observer.warning(
                f"with --sandbox {self.backend_name} agents can reach Ray's ports, and through a "
                "cluster without authentication they can run code on any node"
            )
        for failure in await asyncio.gather(
            *map(self._add_worker, machines), return_exceptions=True
        ):
            if failure:
                raise failure
        self._start(self._watch_for_nodes())

    async def aclose(self) -> None:
        self._workers.clear()
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        await run_uninterrupted(asyncio.to_thread(self._connection.close))

    async def run(self, trial: Trial, emit: Emit) -> None:
        """Run a trial on the node that has its workspace, or else on the least loaded one."""
        worker = await self._worker_with_workspace(trial) or await self._least_loaded()
        try:
            await worker.run(trial, emit)
        except WorkerLost:
            raise
        except BakeoffError as error:  # the task's files could not be copied to the node
            await emit(Verified(infrastructure_verdict(error)))

    async def _worker_with_workspace(self, trial: Trial) -> Worker | None:
        """Return the worker on whose node an unfinished attempt left its workspace, if any."""
        if trial.history and not (trial.exit_status and trial.candidate):
            for worker in list(self._workers):
                with suppress(WorkerLost):
                    if await worker.channel.call("has_workspace", trial.id, trial.attempt - 1):
                        return worker
        return None

    async def _least_loaded(self) -> Worker:
        try:
            async with asyncio.timeout(_NO_WORKER_SECONDS):
                await poll_until(lambda: self._workers)
        except TimeoutError:
            raise InfrastructureError(
                f"the Ray cluster has had no worker for {_NO_WORKER_SECONDS} s",
                "start one; then run the same command to resume",
            ) from None
        return min(self._workers, key=lambda worker: worker.load)

    async def _add_worker(self, machine: RayMachine) -> None:
        """Start a worker on a machine and check it. Raise `UsageError` if it cannot do the work."""
        self._tried.add(machine)
        worker = Worker(machine, self._store, self._hub, self._observer.warning)
        serving, call = self._start(self._serve(worker)), worker.channel.call
        hint = f"install Bakeoff {VERSION} wherever Ray runs"
        try:
            if (version := await call("version")) != VERSION:
                raise UsageError(f"it has Bakeoff {version}", hint)
            policy = replace(self._policy, backend=self.backend_name)
            self.backend_name = await call("open", str(self._store.root), policy, self._hub.keys)
            await call("check", *self._to_check)
        except WorkerLost as error:
            raise UsageError(
                f"Bakeoff did not start on {machine.name}", hint, error.detail
            ) from None
        except BakeoffError as error:
            serving.cancel()
            raise UsageError(f"on {machine.name}: {error}", error.hint, error.detail) from None
        if not serving.done():
            self._workers.add(worker)

    async def _serve(self, worker: Worker) -> None:
        """Run a worker until its actor dies, and then stop giving it trials."""
        await worker.serve()
        if worker in self._workers:
            self._workers.remove(worker)
            self._tried.remove(worker.machine)  # try again, in case only the actor died
            self._observer.warning(f"lost the worker on {worker.machine.name}; others take over")

    async def _watch_for_nodes(self) -> None:
        """Add a worker for each node that joins the cluster later."""
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            for machine in set(await asyncio.to_thread(list_machines)) - self._tried:
                self._start(self._add_late_worker(machine))

    async def _add_late_worker(self, machine: RayMachine) -> None:
        try:
            await self._add_worker(machine)
        except UsageError as error:
            self._observer.warning(f"{error}; that node gets no trials")

    def _start(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(coroutine)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task


def _local_only(
    tasks: Sequence[Task], agents: Collection[AgentSpec], hub: ModelHub, *, is_local: bool
) -> Iterator[tuple[str, str]]:
    """Yield each thing that cannot be sent to a node, and the first part of its hint."""
    for task in tasks:
        if task.history:
            yield "a repository's history", ""
        if task.environment.share and not is_local:
            yield f"{task.id}: its shared folders", "install them with `setup`, or "
        if task.environment.image:
            yield f"{task.id}: its image", ""
        if task.verifier and task.verifier.service and task.verifier.service.external:
            yield f"{task.id}: its external service", "give the task a `start` command, or "
    for agent in agents:
        if agent.kind == "python":
            yield f"the Python agent {agent.name}", "make it a command agent, or "
        if agent.kind in VENDORS and agent.endpoint and hub.lacks_key(agent.endpoint):
            yield f"{agent.name} has no key, and a login", f"set {agent.endpoint.key_env}, or "
