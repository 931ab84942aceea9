"""Finds the run or trial that a user means by `last` or by the start of an id."""

from bakeoff.core.errors import UsageError
from bakeoff.core.records import RunRecord, TrialRecord
from bakeoff.storage.ledger.ledger import Ledger


def find_matches(ledger: Ledger, typed: str, *commands: str) -> list[RunRecord | TrialRecord]:
    """Return the runs and trials that `last` or an id prefix could mean.

    `commands` restricts the runs, but not the trials.
    """
    runs = ledger.runs(*commands)
    if typed == "last":
        # Mining records only its spend, so there is nothing to show, resume or apply.
        runs_with_results = [run for run in runs if run.command != "tasks mine"]
        return [*runs_with_results[-1:]]
    trials = [ledger.record(trial_id) for trial_id in ledger.trial_ids(typed)[:10]]
    return [*(run for run in runs if run.id.startswith(typed)), *trials]


def find(ledger: Ledger, typed: str, *commands: str) -> RunRecord | TrialRecord:
    """Return the one run or trial that `last` or an id prefix means, or raise `UsageError`.

    If `commands` are given, the run, or the trial's first run, must be of one of them.
    """
    matches = [
        match
        for match in find_matches(ledger, typed, *commands)
        if isinstance(match, RunRecord)
        or not commands
        or ledger.first_run_of(match.id).command in commands
    ]
    check_unique([match.id for match in matches], typed, " or ".join(commands) or "run or trial")
    return matches[0]


def find_run(ledger: Ledger, typed: str, *commands: str) -> RunRecord:
    """Return the one run that `last` or an id prefix means, or raise `UsageError`."""
    runs = [run for run in find_matches(ledger, typed, *commands) if isinstance(run, RunRecord)]
    check_unique([run.id for run in runs], typed, " or ".join(commands) or "run")
    return runs[0]


def check_unique(ids: list[str], typed: str, what: str) -> None:
    """Raise `UsageError` unless exactly one id matched what the user typed."""
    if not ids:
        named = "yet" if typed == "last" else f'with the id "{typed}"'
        raise UsageError(f"there is no {what} {named}", "`bakeoff list` shows what there is")
    if len(ids) > 1:
        raise UsageError(f'"{typed}" could be {", ".join(ids[:5])}', "type more of the id")
