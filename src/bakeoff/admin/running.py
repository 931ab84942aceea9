"""Follows a run that another process is working on, and stops its agents. All of this blocks."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from bakeoff.admin.history import ShowResult, show
from bakeoff.admin.lookup import RunOrTrial, locate_live, of_agent
from bakeoff.admin.requests import StopRequest, WatchRequest
from bakeoff.core.activity import Activity
from bakeoff.core.codec import decode
from bakeoff.core.errors import BakeoffError, UsageError
from bakeoff.core.events import Event
from bakeoff.core.outcomes import Status, has_finished
from bakeoff.core.records import STAGES, RunRecord, TrialRecord
from bakeoff.core.result import Result
from bakeoff.core.resuming import restart_clause
from bakeoff.storage.ledger import Ledger
from bakeoff.storage.ledger.requests import Requests, RunEnded

_PAUSE_SECONDS = 0.2
_PAUSE_PER_READ_SECOND = 10
"""After reading the ledger, wait this many times as long as that took."""
_MAX_ACTIVITIES = 100
"""The most running trials whose activity is fetched at a time."""
_FINISHED = -1
"""The offset of a transcript that gets no more events."""


class Watcher:
    """The callbacks of `watch`. They do nothing, and a display overrides the ones it needs."""

    def began(self, target: RunOrTrial) -> None:
        """Called once, if the run is still going."""

    def looked(self, records: Sequence[TrialRecord], activities: Mapping[str, Activity]) -> None:
        """Called a few times a second with the watched trials, and what the running ones do."""

    def progressed(self, record: TrialRecord, events: Sequence[Event]) -> None:
        """Called with a trial's new events, if one agent is watched."""


@dataclass(frozen=True, kw_only=True)
class WatchResult(ShowResult):
    was_running: bool
    activities: Mapping[str, Activity] = field(default_factory=dict)
    """By trial id, what the agents were doing when `--seconds` ran out."""

    def _own_keys(self) -> dict[str, Any]:
        by_trial = {key: asdict(activity) for key, activity in self.activities.items()}
        return {**super()._own_keys(), "was_running": self.was_running, "activity": by_trial}


@dataclass(frozen=True, kw_only=True)
class StopResult(Result):
    stopped: Sequence[TrialRecord]
    """The trials whose agent was at work."""
    cancelled: Sequence[TrialRecord]
    """The trials that had not started."""

    def _own_keys(self) -> dict[str, Any]:
        return {"stopped": len(self.stopped), "cancelled": len(self.cancelled)}


def watch(cwd: Path, request: WatchRequest, watcher: Watcher) -> WatchResult:
    """Follow a run until it ends or is killed, or else one agent until it has no trial left."""
    target = locate_live(cwd, request.id, request.bench_root)
    is_one_agent = bool(request.agent) or target.is_trial
    was_running = target.run.status == "running"
    deadline = time.monotonic() + (request.seconds or float("inf"))
    requests, activities = Requests(target.root, target.run.id), dict[str, Activity]()
    watched = _chosen(target, request.agent)
    # A benchmark has many transcripts, so skip those that are already finished.
    finished = {record.id for record in watched.records if record.status is Status.COMPLETED}
    offsets = {} if watched.is_trial else dict.fromkeys(finished, _FINISHED)
    if was_running:
        watcher.began(watched)
    keys = {record.key for record in watched.records}
    while was_running:
        started = time.monotonic()
        target = _read_again(target)
        records = [record for record in target.records if not is_one_agent or record.key in keys]
        watched = replace(target, records=records, is_trial=is_one_agent and len(records) == 1)
        if is_one_agent:
            _report_new_events(watched, offsets, watcher)
        pause = max(_PAUSE_SECONDS, (time.monotonic() - started) * _PAUSE_PER_READ_SECOND)
        running = [record.id for record in records if record.status in STAGES - {Status.PENDING}]
        activities, is_over = {}, target.run.status != "running"
        with suppress(RunEnded):
            if running and not is_over:
                activities = _fetch_activities(requests, running[:_MAX_ACTIVITIES])
            elif is_one_agent and not is_over and all(map(_has_ended, records)):
                is_over = keys.isdisjoint(requests.ask("unfinished"))
        watcher.looked(records, activities)
        if is_over or time.monotonic() > deadline:
            break
        time.sleep(pause)
    shown = show(watched, transcript=watched.is_trial)
    error = _killed_error(target.run, target.records)
    return WatchResult(
        "watch",
        "aborted" if error else "succeeded",
        shown.id,
        shown.root,
        shown.records,
        shown.artifacts,
        error,
        run=shown.run,
        trial=shown.trial,
        was_running=was_running,
        activities=activities,
    )


def _report_new_events(watched: RunOrTrial, offsets: dict[str, int], watcher: Watcher) -> None:
    """Pass each trial's unread events to the watcher, and advance its entry in `offsets`."""
    for record in watched.records:
        if record.status is not Status.PENDING and offsets.get(record.id) != _FINISHED:
            events, offset = watched.folder(record).events_after(offsets.get(record.id, 0))
            offsets[record.id] = _FINISHED if record.status is Status.COMPLETED else offset
            watcher.progressed(record, events)


def stop(cwd: Path, request: StopRequest) -> StopResult:
    """Stop one agent's running and queued trials, and return once their work is stored."""
    target = locate_live(cwd, request.id, request.bench_root)
    run = target.run
    if killed := _killed_error(run, target.records):
        raise UsageError(f"{killed.message}, so there is nothing to stop", killed.hint)
    if run.status != "running":
        message = f"the run {run.id} has already ended, so there is nothing to stop"
        raise UsageError(message, f"`bakeoff show {run.id}` has its results")
    if not (request.agent or target.is_trial):
        hint = "add --agent NAME; Ctrl-C in the run's own terminal stops all its agents"
        raise UsageError("say which agent to stop", hint)
    requests = Requests(target.root, run.id)
    chosen = _chosen(target, request.agent).records
    unfinished = requests.ask("unfinished")
    to_stop = {
        record.key: record
        for record in chosen
        if record.key in unfinished and _has_work_left(record)
    }
    with suppress(RunEnded):  # the run may have had no other agent
        requests.ask("stop", *to_stop)
        while any(key in to_stop and id_ for key, id_ in requests.ask("unfinished").items()):
            time.sleep(_PAUSE_SECONDS)
    after = {record.key: record for record in _read_again(target).records}
    stopped, cancelled = list[TrialRecord](), list[TrialRecord]()
    for key, before in to_stop.items():
        record = after.get(key, before)
        if before.status is Status.GENERATING or record.sandbox != before.sandbox:
            if record.was_stopped:
                stopped.append(record)
        else:
            cancelled.append(record)
    if not (stopped or cancelled):
        if any(after[key].status is Status.GENERATING for key in to_stop):
            hint = "give that run's id, from `bakeoff list`"
            raise UsageError("another run in this root is working on those trials", hint)
        raise UsageError(
            f"{request.agent or 'its agent'} is not at work in the run {run.id}",
            f"it has finished or was stopped; `bakeoff show {run.id}` says which",
        )
    records = [after[record.key] for record in chosen if record.key in after]
    return StopResult(
        "stop", id=run.id, root=target.root, records=records, stopped=stopped, cancelled=cancelled
    )


def _chosen(target: RunOrTrial, agent: str | None) -> RunOrTrial:
    """Return one agent's trials, including those that a cascade has not reached."""
    if not agent:
        return target
    if target.run.status == "running" and not target.is_trial:
        with suppress(RunEnded):
            later = Requests(target.root, target.run.id).ask("unenrolled")
            records = (
                *(decode(TrialRecord, fields) for fields in later),
                *_read_again(target).records,
            )
            target = replace(
                target, records=list({record.key: record for record in records}.values())
            )
    return of_agent(target, agent)


def _read_again(target: RunOrTrial) -> RunOrTrial:
    """Return the run and all its own trials as they are now."""
    with Ledger(target.root, read_only=True) as ledger:
        for _ in range(2):  # a run that ends while it is read looks killed
            run = next(run for run in ledger.runs(target.run.command) if run.id == target.run.id)
            if not _killed_error(run):
                break
        return replace(target, run=run, records=ledger.records(run.id), is_trial=False)


def _fetch_activities(requests: Requests, trial_ids: Sequence[str]) -> dict[str, Activity]:
    return {
        key: decode(Activity, fields) for key, fields in requests.ask("look", *trial_ids).items()
    }


def _has_ended(record: TrialRecord) -> bool:
    return record.status not in STAGES


def _has_work_left(record: TrialRecord) -> bool:
    return not has_finished(record.exit_status)


def _killed_error(run: RunRecord, records: Sequence[TrialRecord] = ()) -> BakeoffError | None:
    """Return an error if the run's process died before it recorded an ending, or else None."""
    if run.status != "aborted" or run.ended:
        return None
    hint = f"`bakeoff {run.command} --resume {run.id}` resumes it{restart_clause(records)}"
    can_resume = run.command in ("run", "bench", "verify", "spec", "message", "reduce")
    return BakeoffError(f"the run {run.id} was killed", hint if can_resume else "")
