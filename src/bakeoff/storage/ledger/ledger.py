"""Records the runs and trials of one root.

Every change of state is a transaction, so several commands can use the ledger at once.
"""

import json
import re
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self, TypeVar
from weakref import WeakValueDictionary

from bakeoff.core.candidate import Digest, digest_of
from bakeoff.core.codec import decode, encode
from bakeoff.core.errors import UsageError
from bakeoff.core.outcomes import Status, Verdict
from bakeoff.core.records import STAGES, RunRecord, TrialRecord, has_work
from bakeoff.core.task import Task
from bakeoff.core.trial import Trial
from bakeoff.core.usage import Usage
from bakeoff.storage.ledger.database import Database
from bakeoff.storage.ledger.folder import TrialFolder
from bakeoff.storage.ledger.inputs import inputs_of
from bakeoff.storage.ledger.lock import is_alive, mark_alive
from bakeoff.storage.ledger.root import has_ledger, make_root
from bakeoff.storage.ledger.transitions import correct_start_failure, initial_record
from bakeoff.storage.syncer import Syncer

T = TypeVar("T")
_DECODED_RECORDS: WeakValueDictionary[str, TrialRecord] = WeakValueDictionary()


@dataclass(frozen=True)
class Claim:
    """A run's exclusive right to work on a trial, which lasts while the run is alive."""

    run: str
    record: TrialRecord
    attempt: int


class Ledger:
    """The database of a root's runs, trials, spend and verifications.

    Use it in a `with` block, and only from the thread that opened it.
    """

    def __init__(self, root: Path, *, read_only: bool = False, snapshot: bool = False) -> None:
        """Open the ledger, creating the root if needed. `read_only` accepts a read-only root.

        `snapshot` reads a copy in memory, so that nothing is written, not even a migration.
        """
        read_only = read_only or snapshot
        self.root = root.absolute()
        if not (has_ledger(root) and read_only):
            make_root(self.root)
        self._database = Database(self.root, read_only=read_only, snapshot=snapshot)
        self._execute = self._database.execute
        self._syncer = Syncer()
        self.sync_later = self._syncer.add

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._syncer.close()
        self._database.close()

    exists = staticmethod(has_ledger)

    def check(self) -> None:
        """Run SQLite's full integrity checks, and raise if the file is damaged."""
        self._database.check("integrity_check")
        self._database.check("foreign_key_check")

    # Runs

    @contextmanager
    def running(
        self, command: str, details: Mapping[str, Any], again: RunRecord | None = None
    ) -> Iterator[RunRecord]:
        """Record a new run, or resume the run `again`, and mark it alive during the block."""
        run_id = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(2)}"
        run = RunRecord(run_id, command, time.time(), details=details)
        if again:
            if is_alive(self.root, again.id):
                raise UsageError(f"the run {again.id} is still going", "wait for it, or stop it")
            run = replace(again, status="running", ended=None, details={**again.details, **details})
        with mark_alive(self.root, run.id):
            self.save_run(run)
            yield run

    def save_run(self, run: RunRecord) -> None:
        values = (run.id, run.command, run.started, _dump(run))
        self._execute("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?)", values)

    def runs(self, *commands: str) -> list[RunRecord]:
        """Return the runs of these commands, or all runs, oldest first.

        A run whose process has died is returned as aborted.
        """
        rows = self._execute("SELECT command, record FROM runs ORDER BY started")
        runs = [
            self._load(RunRecord, text) for name, text in rows if name in commands or not commands
        ]
        return [
            replace(run, status="aborted")
            if run.status == "running" and not is_alive(self.root, run.id)
            else run
            for run in runs
        ]

    def spend(self, run_id: str | None = None) -> Usage:
        """Return the usage of one run, or of the whole root if `run_id` is None."""
        rows = self._execute("SELECT usage FROM attempts WHERE run = coalesce(?, run)", (run_id,))
        return self._sum_usage(rows)

    def add_spend(self, run_id: str, spent: Usage) -> None:
        """Charge a run for a model call that belongs to no trial."""
        values = (run_id, time.time(), _dump(spent))
        self._execute("INSERT INTO attempts VALUES (NULL, NULL, ?, ?, ?)", values)

    # Trials

    def records(self, run_id: str | None = None) -> list[TrialRecord]:
        """Return a run's trials in the order it enrolled them, or the root's if `run_id` is None.

        For the root, a backtest's test writers and judges are left out: they are not benchmarked.
        """
        if run_id is None:
            helpers = "SELECT trial FROM members JOIN runs ON id = run WHERE command = 'backtest'"
            query = f"SELECT record FROM trials WHERE id NOT IN ({helpers})"
            rows = self._execute(f"{query} ORDER BY rowid")
        else:
            query = "SELECT record FROM members JOIN trials ON id = trial WHERE run = ?"
            rows = self._execute(f"{query} ORDER BY members.rowid", (run_id,))
        return [self._record(text) for (text,) in rows]

    def all_records(self) -> list[TrialRecord]:
        """Return every trial of the root, including a backtest's test writers and judges."""
        rows = self._execute("SELECT record FROM trials ORDER BY rowid")
        return [self._record(text) for (text,) in rows]

    def record(self, trial_id: str) -> TrialRecord:
        (text,) = self._row("SELECT record FROM trials WHERE id = ?", trial_id)
        return self._record(text)

    def trial_ids(self, prefix: str) -> list[str]:
        """Return the ids of the trials that start with `prefix`."""
        rows = self._execute("SELECT id FROM trials WHERE instr(id, ?) = 1", (prefix,))
        return [trial_id for (trial_id,) in rows]

    def count(self, run_id: str) -> int:
        """Return how many trials a run enrolled."""
        query = "SELECT count(*) FROM members WHERE run = ?"
        return int(self._row(query, run_id)[0])

    def attempts(self, trial_id: str) -> int:
        """Return how many times a trial has been claimed."""
        query = "SELECT count(*) FROM attempts WHERE trial = ?"
        return int(self._row(query, trial_id)[0])

    def first_run_of(self, trial_id: str) -> RunRecord:
        """Return the run that first enrolled a trial."""
        query = "SELECT run FROM members WHERE trial = ? ORDER BY rowid"
        (run_id,) = self._row(query, trial_id)
        return next(run for run in self.runs() if run.id == run_id)

    def task_of(self, trial_id: str) -> Task:
        """Return the task that a trial last ran with."""
        query = "SELECT tasks.task FROM trials JOIN tasks ON digest = trials.task WHERE id = ?"
        task = self._load(Task, self._row(query, trial_id)[0])
        # The first release had no `from_working_tree`. It marked such a task only by its history.
        return replace(task, from_working_tree=True) if task.history else task

    def trial(self, record: TrialRecord) -> Trial:
        """Rebuild the `Trial` for a record, so that it can be resumed."""
        task = self.task_of(record.id)
        return Trial(task, record.agent, record.limits, record.repeat, id=record.id)

    def folder(self, record: TrialRecord) -> TrialFolder:
        return TrialFolder(self.root / record.dir)

    def enroll(self, run_id: str, trials: Sequence[Trial], *, keyed: bool = False) -> list[Trial]:
        """Add trials to a run, and return them with their ids.

        With `keyed`, as in a benchmark, a trial whose key the root already has reuses that record.
        """
        with self._database.transaction():
            known = dict(self._execute("SELECT key, id FROM trials")) if keyed else {}
            ids = [trial.id or known.get(trial.key) for trial in trials]
            new = [trial for trial, trial_id in zip(trials, ids, strict=True) if not trial_id]
            tasks = {id(trial.task): trial.task for trial in new}
            stored = {key: self._put_task(task) for key, task in tasks.items()}
            added = (
                self._add(trial, inputs, stored[id(trial.task)], None if keyed else run_id)
                for trial, inputs in zip(new, inputs_of(new), strict=True)
            )
            enrolled = [
                replace(trial, id=trial_id or next(added))
                for trial, trial_id in zip(trials, ids, strict=True)
            ]
            for trial in enrolled:
                self._execute("INSERT OR IGNORE INTO members VALUES (?, ?)", (run_id, trial.id))
        return enrolled

    def claim(self, run: RunRecord, trial: Trial) -> Claim | Literal["busy", "ended"]:
        """Claim a trial for a run, and start a new attempt.

        Return "busy" if another live run holds it, or "ended" if it was finished after this run
        began.
        """
        with self._database.transaction():
            query = "SELECT owner, ended, record FROM trials WHERE id = ?"
            owner, ended, text = self._row(query, trial.id)
            if self._is_held_by_another(owner, run.id):
                return "busy"
            record = self._record(text)
            if ended and ended > run.started and record.status is not Status.INTERRUPTED:
                return "ended"
            record = _record_for_attempt(record, trial)
            self._execute(
                "UPDATE trials SET owner = ?, ended = NULL, task = ? WHERE id = ?",
                (run.id, self._put_task(trial.task), trial.id),
            )
            attempt = self.attempts(trial.id) + 1
            values = (trial.id, attempt, run.id, time.time(), _dump(Usage()))
            self._execute("INSERT INTO attempts VALUES (?, ?, ?, ?, ?)", values)
        return Claim(run.id, record, attempt)

    def save(self, claim: Claim, record: TrialRecord, spent: Usage) -> None:
        """Store a claimed trial's record, and what the current attempt has `spent`."""
        with self._database.transaction():
            self._execute("UPDATE trials SET record = ? WHERE id = ?", (_dump(record), record.id))
            self._set_spend(record.id, claim.attempt, spent)

    def settle_spend(self, claim: Claim, total: Usage) -> None:
        """Correct the previous attempt's spend, so that the attempts add up to `total`.

        A crash can leave spend in the transcript that never reached the ledger.
        """
        trial_id, last = claim.record.id, claim.attempt - 1
        query = "SELECT usage FROM attempts WHERE trial = ? AND number < ?"
        rows = self._execute(query, (trial_id, last))
        self._set_spend(trial_id, last, total - self._sum_usage(rows))

    def release(self, record: TrialRecord) -> None:
        """Store a trial's final record, and give up the claim on it."""
        query = "UPDATE trials SET owner = NULL, ended = ?, record = ? WHERE id = ?"
        self._execute(query, (time.time(), _dump(record), record.id))

    def start_over(self, record: TrialRecord) -> None:
        """Discard a trial's work so that the next run redoes it. Its spend stays recorded."""
        with self._database.transaction():
            owner, text = self._row("SELECT owner, record FROM trials WHERE id = ?", record.id)
            if self._is_held_by_another(owner, "") or self._record(text) != record:
                raise UsageError(f"another command has taken the trial {record.id}", "wait for it")
            self.folder(record).replace_transcript(record.usage)
            fresh = replace(initial_record(record), usage=record.usage)
            update = "UPDATE trials SET owner = NULL, ended = NULL, record = ? WHERE id = ?"
            self._execute(update, (_dump(fresh), record.id))

    def end_unreached(
        self, run_id: str, trial_ids: Sequence[str], ending: Callable[[TrialRecord], TrialRecord]
    ) -> None:
        """End trials that a run never started, with the record that `ending` returns.

        Trials that have already ended, or that another live run holds, are left alone.
        """
        with self._database.transaction():
            for trial_id in trial_ids:
                query = "SELECT owner, record FROM trials WHERE id = ?"
                owner, text = self._row(query, trial_id)
                record = self._record(text)
                if record.status in STAGES and not self._is_held_by_another(owner, run_id):
                    update = "UPDATE trials SET owner = NULL, record = ? WHERE id = ?"
                    self._execute(update, (_dump(ending(record)), trial_id))

    def add_verification(
        self, run: str, trial: str | None, name: str | None, candidate: str | None, verdict: Verdict
    ) -> None:
        """Record the result of a verifier or a check.

        `trial` is None for a check on the starting tree, and `name` for the task's own verifier.
        """
        values = (run, trial, name, candidate, _dump(verdict))
        self._execute("INSERT INTO verifications VALUES (?, ?, ?, ?, ?)", values)

    def _row(self, query: str, key: str) -> Any:
        """Return a query's first row. If it has none, the ledger is damaged."""
        if not (rows := self._execute(query, (key,))):
            raise self._database.damaged(f"a record of {key} is missing")
        return rows[0]

    def _load(self, kind: type[T], text: str) -> T:
        try:
            return decode(kind, json.loads(text))
        except (ValueError, TypeError):
            raise self._database.damaged("one of its records cannot be read") from None

    def _record(self, text: str) -> TrialRecord:
        """Decode a trial's record, reusing the object if it is still in memory.

        A command reads all records several times, and decoding a large root is slow.
        """
        if (record := _DECODED_RECORDS.get(text)) is None:
            record = _DECODED_RECORDS[text] = correct_start_failure(self._load(TrialRecord, text))
        return record

    def _is_held_by_another(self, owner: str | None, run_id: str) -> bool:
        return owner is not None and owner != run_id and is_alive(self.root, owner)

    def _sum_usage(self, rows: Sequence[tuple[str]]) -> Usage:
        return sum((self._load(Usage, text) for (text,) in rows), Usage())

    def _set_spend(self, trial_id: str, attempt: int, spent: Usage) -> None:
        query = "UPDATE attempts SET usage = ? WHERE trial = ? AND number = ?"
        self._execute(query, (_dump(spent), trial_id, attempt))

    def _put_task(self, task: Task) -> Digest:
        """Store a task unless it is already there, and return its digest."""
        text = _dump(task)
        digest = digest_of(text.encode())
        self._execute("INSERT OR IGNORE INTO tasks VALUES (?, ?)", (digest, text))
        return digest

    def _add(self, trial: Trial, inputs: dict[str, Digest], task: Digest, run: str | None) -> str:
        """Insert a new trial and return its id.

        Its folder is under `runs/RUN/` if `run` is given, and is otherwise named by its task and
        agent.
        """
        name, version, agent = trial.task.id, trial.task.version, _slug(trial.agent.key)
        trial_id, key = secrets.token_hex(6), None if run else trial.key
        for suffix in ("", f"-{trial_id}"):  # different names can have the same slug
            folder = (
                f"runs/{run}/{agent}{suffix}"
                if run
                else f"{_slug(name)}@{_slug(version)}/{agent}{suffix}/run-{trial.repeat:02}"
            )
            if not self._execute("SELECT 1 FROM trials WHERE dir = ?", (folder,)):
                break
        record = TrialRecord(
            trial_id, name, version, trial.agent, trial.repeat, folder, trial.limits, inputs
        )
        values = (trial_id, key, folder, task, _dump(record))
        self._execute("INSERT INTO trials VALUES (?, ?, ?, ?, NULL, NULL, ?)", values)
        return trial_id


def _record_for_attempt(record: TrialRecord, trial: Trial) -> TrialRecord:
    """Return the record with the inputs, agent and limits of a new attempt.

    A trial whose agent has finished keeps the agent and limits that it ran with.
    """
    service = trial.task.verifier and trial.task.verifier.service
    record = replace(
        record, inputs=inputs_of([trial])[0], external_service=bool(service and service.external)
    )
    if has_work(record) and record.status is Status.COMPLETED and not trial.renewed:
        return record
    return replace(record, agent=trial.agent, limits=trial.limits)


def _slug(name: str) -> str:
    """Return a name in a form that is safe as a folder's name."""
    return re.sub(r"[^\w.+=-]+|^\.", "_", name)[:100]


def _dump(value: object) -> str:
    return json.dumps(encode(value))
