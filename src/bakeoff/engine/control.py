"""Answers what `watch`, `stop` and `show --diff` ask of a run from another process."""

import asyncio
import base64
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict

from bakeoff.core.codec import encode
from bakeoff.core.errors import BakeoffError, as_bakeoff_error
from bakeoff.core.records import TrialRecord
from bakeoff.core.trial import Trial
from bakeoff.engine.monitor import Monitor
from bakeoff.storage.ledger.requests import Requests

_POLL_SECONDS = 0.2


class RunControl:
    """One run's unfinished trials, and which of them the user has stopped.

    Trials are identified by key, because a cascade's later trials have no id yet.
    """

    def __init__(self, requests: Requests) -> None:
        self.monitor = Monitor({})
        self.stoppers: list[Callable[[], None]] = []
        """Callbacks that run after `stopped` has grown. Each ends the trials in its queue."""
        self.stopped: set[str] = set()
        self._requests = requests
        self._unfinished: dict[str, Trial] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._serving: set[asyncio.Task[None]] = set()

    def open(self) -> None:
        """Start polling for requests."""
        self._requests.clear()
        with suppress(RuntimeError):  # a command without an event loop runs no trials
            self._timer = asyncio.get_running_loop().call_later(_POLL_SECONDS, self._poll)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        for task in self._serving:
            task.cancel()
        self._requests.close()

    def expect(self, trials: Iterable[Trial]) -> None:
        """Note trials that the run is going to work on."""
        self._unfinished |= {trial.key: trial for trial in trials}

    def done(self, trial: Trial) -> None:
        """Note that a trial has ended."""
        self._unfinished.pop(trial.key, None)
        self.monitor.forget(trial.id)

    def _poll(self) -> None:
        for name, request in self._requests.take().items():
            task = asyncio.create_task(self._serve(name, request))
            self._serving.add(task)
            task.add_done_callback(self._serving.discard)
        self._timer = asyncio.get_running_loop().call_later(_POLL_SECONDS, self._poll)

    async def _serve(self, name: str, request: Sequence[str]) -> None:
        try:
            self._requests.answer(name, await self._answer(request))
        except Exception as error:
            self._requests.answer(name, None, as_bakeoff_error(error))

    async def _answer(self, request: Sequence[str]) -> object:
        """Carry out a request, which is its kind and then its arguments. Return JSON data."""
        match request:
            case ["unfinished"]:
                return {key: trial.id for key, trial in self._unfinished.items()}
            case ["unenrolled"]:
                trials = self._unfinished.values()
                return [encode(_record(trial)) for trial in trials if not trial.id]
            case ["look", *trial_ids]:
                activities = self.monitor.look(trial_ids)
                return {trial_id: asdict(activity) for trial_id, activity in activities.items()}
            case ["patch", trial_id]:
                patch = await asyncio.to_thread(self.monitor.patch, trial_id)
                return None if patch is None else base64.b64encode(patch).decode()
            case ["stop", *keys]:
                self.stopped |= self._unfinished.keys() & keys
                for stop in self.stoppers:
                    stop()
                return None
        raise BakeoffError("the run does not know this request", "use the Bakeoff that started it")


def _record(trial: Trial) -> TrialRecord:
    """Return a record that stands for a trial that is not in the ledger yet."""
    return TrialRecord("", trial.task.id, trial.task.version, trial.agent, trial.repeat, "runs/")
