"""Computes a trial's record from its events, so that the transcript can always rebuild it."""

from dataclasses import replace

from bakeoff.core.candidate import Candidate
from bakeoff.core.events import (
    Ended,
    Event,
    Frozen,
    Identified,
    Noted,
    Started,
    Tally,
    Verified,
    Verifying,
)
from bakeoff.core.outcomes import ExitStatus, Status, Verdict, outcome_of
from bakeoff.core.records import TrialRecord
from bakeoff.core.start_failure import START_HINT, reports_start_failure, start_message


def initial_record(record: TrialRecord) -> TrialRecord:
    """Return the record as it was before the trial's first event."""
    names = (record.id, record.task, record.task_version)
    return TrialRecord(
        *names, record.agent, record.repeat, record.dir, record.limits, record.inputs
    )


def advance(record: TrialRecord, event: Event) -> TrialRecord:
    """Return the record after one more event. `with_totals` adds the steps, time and usage."""
    match event:
        case Started():
            return replace(
                record,
                status=Status.GENERATING,
                exit_status=None,
                message="",
                hint="",
                limit=None,
                sandbox=event.sandbox,
                image=event.image,
                candidate=None,
                left_out=(),
                used=() if event.restarted else record.used,
                caveats=(),
                verdict=Verdict(),
            )
        case Identified():
            version = event.version or record.agent_version
            files = event.files or record.agent_files
            return replace(record, agent_version=version, agent_files=files)
        case Noted(topic="refused_host") if event.text not in record.refused_hosts:
            return replace(record, refused_hosts=(*record.refused_hosts, event.text))
        case Noted(topic="used") if event.text not in record.used:
            return replace(record, used=(*record.used, event.text))
        case Noted(topic="caveat") if event.text not in record.caveats:
            return replace(record, caveats=(*record.caveats, event.text))
        case Ended():
            return replace(
                record,
                exit_status=event.exit_status,
                message=event.message,
                hint=event.hint,
                limit=event.limit,
            )
        case Frozen():
            return replace(
                record, status=Status.FROZEN, candidate=event.candidate, left_out=event.left_out
            )
        case Verifying():
            return replace(record, status=Status.VERIFYING, verdict=Verdict())
        case Verified():
            return replace(record, verdict=replace(event.verdict, checks=(), log=""))
    return record


def with_totals(record: TrialRecord, tally: Tally) -> TrialRecord:
    """Return the record with the steps, time and usage of a tally."""
    return replace(
        record,
        steps=tally.steps,
        seconds=tally.seconds,
        usage=tally.usage,
        last_context_tokens=tally.last_context_tokens,
    )


def correct_start_failure(record: TrialRecord) -> TrialRecord:
    """Return the record as a set-up error, if it blames an agent that could not start.

    The first release stored such a trial as an `AgentError` with an empty candidate.
    """
    if not (
        record.exit_status is ExitStatus.AGENT_ERROR
        and not record.steps
        and reports_start_failure(record.message)
        and record.candidate == Candidate(record.inputs.get("workspace", "")).digest
    ):
        return record
    return replace(
        record,
        status=Status.REQUEST_ERROR if record.status is Status.COMPLETED else record.status,
        exit_status=ExitStatus.REQUEST_ERROR,
        message=start_message(record.message),
        hint=START_HINT,
        verdict=Verdict(),
    )


def conclude(record: TrialRecord) -> TrialRecord:
    """Return the record with its final status, for when no run is working on it any more."""
    verdict = record.verdict
    status = outcome_of(record.exit_status, verdict.status, verdict.owner).status
    stopped = ExitStatus.INTERRUPTED if status is Status.INTERRUPTED else None
    return replace(record, status=status, exit_status=record.exit_status or stopped)
