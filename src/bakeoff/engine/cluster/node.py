"""The Ray actor on each node. It runs a `LocalExecutor` with its own store and scratch folder."""

import itertools
import os
import resource
import signal
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial

from bakeoff.agents.vendors import login_paths
from bakeoff.config import user_settings_path
from bakeoff.core.agent import AgentSpec, Endpoint, Limits
from bakeoff.core.files import in_home
from bakeoff.core.isolation import Policy
from bakeoff.core.task import Task
from bakeoff.core.trial import Trial, scratch_name
from bakeoff.core.version import VERSION
from bakeoff.engine.cluster.blob_sync import BlobSync
from bakeoff.engine.cluster.rpc import Message, RpcChannel
from bakeoff.engine.local import LocalExecutor
from bakeoff.engine.variants.preflight import check_servers
from bakeoff.llm import CallError, ModelHub
from bakeoff.llm.rate_limiter import Admission
from bakeoff.sandbox import choose_backend
from bakeoff.storage import Store
from bakeoff.workspaces import WorkspaceFactory
from bakeoff.workspaces.scratch import Scratch, key_of, scratch_root


class Node(BlobSync):
    """The node's end of the channel.

    Ray calls only `take_outgoing` and `receive`. The driver calls the other methods through the
    channel.
    """

    async def take_outgoing(self) -> list[Message]:
        return await self.channel.take_outgoing()

    async def receive(self, messages: list[Message]) -> None:
        self.channel.receive(messages)

    async def version(self) -> str:
        return VERSION

    async def open(self, root: str, policy: Policy, keys: Mapping[str, str]) -> str:
        """Choose this node's sandbox backend, and return its name.

        `root` is the path of the driver's store. It names the node's store, so that a later command
        on the same root finds the blobs that were already copied.
        """
        _undo_rays_process_settings()
        private = (user_settings_path().parent, in_home(".ray"), *login_paths())
        policy = replace(policy, deny_read=(*policy.deny_read, *map(str, private)))
        backend = await choose_backend(policy, self._warn)
        # The store is in the cache, which sandboxes cannot read and which is cleaned up when old.
        self.store = Store(scratch_root(policy) / "cache" / key_of("store", root))
        self._scratch = Scratch(scratch_root(policy), self.store)
        self.store.root.mkdir(exist_ok=True)
        self.store.root.touch()
        self._hub = _NodeHub(keys, self.channel)
        self._executor = LocalExecutor(
            WorkspaceFactory(self.store, backend, policy), self._hub, self._warn
        )
        return backend.name

    async def check(
        self, tasks: Sequence[Task], agents: Sequence[AgentSpec], limits: Limits
    ) -> None:
        """Raise `UsageError` if this node cannot run one of the tasks or agents."""
        factory = self._executor.factory
        for task in tasks:
            # Fetch a task now only if a check reads its files. Otherwise its first trial does.
            has_service = task.verifier and task.verifier.service
            if has_service or task.environment.share or not factory.backend.capabilities.remap:
                await self.fetch_task(task)
        await self._executor.check_tasks(tasks)
        await self._executor.check_agents(agents, limits)
        for agent in agents:
            if tasks and agent.variant and agent.variant.mcp_servers:
                await self.fetch_task(tasks[0])
                await self.fetch_variant(agent)
        await check_servers(factory, tasks, agents)

    async def has_workspace(self, trial_id: str, attempt: int) -> bool:
        """Return whether that attempt left its workspace on this node."""
        return self._scratch.named(scratch_name(trial_id, attempt)) is not None

    async def run(self, trial: Trial) -> None:
        await self.fetch_task(trial.task)
        await self.fetch_variant(trial.agent)
        if trial.candidate:
            await self.fetch_candidate(trial.candidate)
        await self._executor.run(trial, partial(self.channel.call, "emit", trial.id))

    def _warn(self, text: str) -> None:
        self.channel.send("warn", text)


class _NodeHub(ModelHub):
    """A node's model hub, which asks the driver's rate limiter before each request.

    The request itself goes straight to the provider.
    """

    def __init__(self, keys: Mapping[str, str], channel: RpcChannel) -> None:
        super().__init__(keys)
        self._channel = channel
        self._tickets = itertools.count()

    @asynccontextmanager
    async def admit(
        self,
        endpoint: Endpoint,
        waiting: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> AsyncIterator[Admission]:
        ticket, limiter = next(self._tickets), RemoteLimiter()
        try:
            with waiting():
                queued = await self._channel.call("admit", ticket, endpoint)
            yield Admission(limiter, time.monotonic(), queued)
        finally:
            self._channel.send("release", ticket, limiter.errors)


class RemoteLimiter:
    """A node's `Limiter`. It notes how a request went, for the rate limiter in the main process."""

    def __init__(self) -> None:
        self.errors: list[CallError | None] = []

    def learn(self, admitted_at: float, error: CallError | None) -> None:
        # Leave out the provider's message, because it may quote the API key.
        self.errors.append(error and CallError(error.kind, "", wait=error.wait))


def _undo_rays_process_settings() -> None:
    """Leave Ray's process group, unblock signals and raise the limit on open files.

    Ray blocks SIGINT, and the commands in a sandbox would inherit that.
    """
    with suppress(OSError):  # Ctrl-C in the terminal should reach only the driver
        os.setpgid(0, 0)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    with suppress(ValueError):
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
