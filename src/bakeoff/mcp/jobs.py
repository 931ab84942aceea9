"""Runs a tool's work in the background, so that it survives a client's timeout."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from bakeoff.core.agent_names import shown_name
from bakeoff.core.errors import BakeoffError, as_bakeoff_error
from bakeoff.core.events import Event, Noted, Replied
from bakeoff.core.observer import Observer
from bakeoff.core.records import TrialRecord
from bakeoff.core.result import Result
from bakeoff.core.text import one_line


@dataclass(frozen=True, kw_only=True)
class RunningResult(Result):
    """The progress of a job that has not ended yet. `done` and `total` count trials."""

    job: str
    done: int
    total: int
    doing: str

    def _own_keys(self) -> dict[str, Any]:
        return {"job": self.job, "done": self.done, "total": self.total, "doing": self.doing}


class Job(Observer):
    """One tool call's background task, with its latest progress and its notices."""

    def __init__(self, command: str, work: Callable[[Observer], Awaitable[Result]]) -> None:
        self.name = f"job-{secrets.token_hex(4)}"
        self.latest = Result(command, "running")
        self.notices: dict[str, None] = {}
        self.doing = "starting"
        self._done = self._total = 0
        self.task = asyncio.create_task(self._run(work))

    @property
    def result(self) -> Result:
        if self.task.cancelled():
            error = BakeoffError("it was cancelled", "`resume` continues from here")
            return replace(self.latest, status="aborted", error=error)
        if self.task.done():
            return self.task.result()
        latest = self.latest
        return RunningResult(
            latest.command,
            "running",
            latest.id,
            latest.root,
            latest.records,
            latest.artifacts,
            latest.error,
            job=self.name,
            done=self._done,
            total=self._total,
            doing=self.doing,
        )

    async def stop(self) -> None:
        if not self.task.cancelling():
            self.task.cancel()
        await asyncio.wait([self.task])

    def notice(self, text: str) -> None:
        self.notices[text] = None

    warning = notice

    def working(self, text: str) -> None:
        self.doing = text

    def began(self, result: Result) -> None:
        self.latest = result

    ended = began

    def planned(self, missing: int, finished: int) -> None:
        self._total += missing

    def progressed(self, record: TrialRecord, event: Event) -> None:
        if isinstance(event, Replied):
            self._set_progress(f"{shown_name(record.agent)} is at step {record.steps}")
        elif isinstance(event, Noted) and event.topic in ("outage", "warning", "refused_host"):
            self.notice(one_line(f"{record.agent.name}: {event.topic}: {event.text}", 400))

    def finished(self, record: TrialRecord) -> None:
        self._done += 1
        self._set_progress(f"{shown_name(record.agent)}: {record.status}")

    def _set_progress(self, text: str) -> None:
        self.doing = f"{self._done} of {self._total} trials have ended; {text}"

    async def _run(self, work: Callable[[Observer], Awaitable[Result]]) -> Result:
        try:
            return await work(self)
        except Exception as error:
            return replace(self.latest, status="errored", error=as_bakeoff_error(error))
