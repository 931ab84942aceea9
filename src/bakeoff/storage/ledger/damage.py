"""Detects lost or damaged trial files, so that paid work is never redone without asking."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bakeoff.core.errors import InfrastructureError
from bakeoff.core.events import Event, Tally
from bakeoff.core.outcomes import has_finished
from bakeoff.core.records import TrialRecord, has_work
from bakeoff.storage import Store
from bakeoff.storage.ledger.folder import TrialFolder
from bakeoff.storage.ledger.transitions import advance, initial_record


def find_damage(
    record: TrialRecord, folder: TrialFolder, store: Store
) -> InfrastructureError | None:
    """Return an error if a trial's transcript or candidate lacks what the ledger recorded.

    A transcript that is ahead of the record is fine, because it is written first. This reads files,
    so call it in a thread.
    """
    try:
        events = folder.events()
        if has_work(record):
            if not any(_covers(state, record) for state in _states(record, events)):
                state = "has lost events that the ledger recorded" if events else "is empty or gone"
                raise InfrastructureError(f"{folder.transcript} is damaged: it {state}")
            _check_candidate(record, store)
    except InfrastructureError as error:
        redo = f"`bakeoff bench --redo {record.id} --bench-root {store.root.parent}`"
        again = "start a new run" if record.dir.startswith("runs/") else f"run {redo}"
        hint = f"restore it from a copy; or, to pay for this trial again, {again}"
        return InfrastructureError(error.message, hint)
    return None


def _states(record: TrialRecord, events: Sequence[Event]) -> Iterator[TrialRecord]:
    """Yield the trial's record as it stood after each event."""
    state, tally = initial_record(record), Tally()
    for event in events:
        tally.add(event)
        state = replace(advance(state, event), steps=tally.steps, usage=tally.usage)
        yield state


def _covers(state: TrialRecord, record: TrialRecord) -> bool:
    """Return whether a state rebuilt from the transcript has all the work that `record` has."""
    return (
        (state.steps, state.candidate) == (record.steps, record.candidate)
        and state.sandbox == record.sandbox
        and (state.usage.prompt_tokens or 0) >= (record.usage.prompt_tokens or 0)
        and (state.exit_status is record.exit_status or not has_finished(record.exit_status))
    )


def _check_candidate(record: TrialRecord, store: Store) -> None:
    entries = store.candidate(record.candidate).changed.values() if record.candidate else ()
    for digest in {entry.sha256 for entry in entries if entry.type != "dir"}:
        path = store.path(digest)
        if not path.exists():
            raise InfrastructureError(f"{path} is missing")
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != digest:
                raise InfrastructureError(f"{path} has changed since it was hashed")
