"""Opens the ledger's SQLite file, and handles its schema, migrations and transactions."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from bakeoff.core.codec import check_format
from bakeoff.core.errors import BakeoffError, InfrastructureError, UsageError, as_bakeoff_error
from bakeoff.core.text import one_line
from bakeoff.core.version import FORMAT_VERSION
from bakeoff.storage.ledger.lock import named_lock
from bakeoff.storage.ledger.root import LEDGER, RESTORE_HINT, has_results

_COPY_ATTEMPTS = 5
_WRITTEN_ON_OPEN = (".", LEDGER, f"{LEDGER}-wal", f"{LEDGER}-shm", ".locks", ".locks/open")

SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE runs (id TEXT PRIMARY KEY, command TEXT, started REAL, record TEXT);
CREATE TABLE tasks (digest TEXT PRIMARY KEY, task TEXT);
CREATE TABLE trials (
    id TEXT PRIMARY KEY,
    key TEXT UNIQUE,             -- null outside a benchmark, whose trials alone are reused
    dir TEXT UNIQUE COLLATE NOCASE,
    task TEXT REFERENCES tasks,
    owner TEXT REFERENCES runs,  -- the run that is working on it
    ended REAL,
    record TEXT
);
CREATE TABLE members (run TEXT REFERENCES runs, trial TEXT REFERENCES trials, UNIQUE (run, trial));
CREATE TABLE attempts (
    trial TEXT REFERENCES trials, number INTEGER, run TEXT REFERENCES runs, started REAL,
    usage TEXT, PRIMARY KEY (trial, number)
);
CREATE TABLE verifications (
    run TEXT REFERENCES runs, trial TEXT REFERENCES trials, name TEXT, candidate TEXT, verdict TEXT
);
CREATE INDEX attempts_by_run ON attempts (run);
CREATE INDEX verifications_by_run ON verifications (run);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

MIGRATIONS: dict[int, str] = {1: ""}
"""For each older format version, the SQL (perhaps none) that brings its ledger to the next."""


class Database:
    """A connection whose errors name the file, the cause and a remedy."""

    def __init__(self, root: Path, *, read_only: bool = False, snapshot: bool = False) -> None:
        """Open a root's ledger. A new one is created only if the root holds no results."""
        self.path = root / LEDGER
        paths = (root / name for name in _WRITTEN_ON_OPEN)
        writable = all(os.access(path, os.W_OK) or not path.exists() for path in paths)
        self._connection = sqlite3.connect(":memory:", isolation_level=None)
        try:
            if writable and not snapshot:
                with named_lock(root, "open"):  # SQLite fails if two set the journal mode at once
                    self._open_file()
            elif read_only:
                self._load_copy()
            else:
                hint = "make it writable or work on a copy; `list`, `show` and `report` can read it"
                raise UsageError(f"{root} is read-only", hint)
            if not read_only:
                self.check("quick_check")
        except (sqlite3.Error, OSError, BakeoffError) as error:
            self.close()
            failure = self._explain(error)
            raise UsageError(failure.message, failure.hint) from None

    def close(self) -> None:
        self._connection.close()

    def execute(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        """Run a statement and return all its rows."""
        try:
            return self._connection.execute(query, values).fetchall()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise self._explain(error) from error

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute("BEGIN IMMEDIATE")
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            self._connection.rollback()
            raise

    def check(self, pragma: str) -> None:
        """Raise if one of SQLite's own checks finds a problem."""
        if self.execute(f"PRAGMA {pragma}") not in ([], [("ok",)]):
            raise self.damaged(f"it fails SQLite's {pragma}")

    def damaged(self, cause: object) -> InfrastructureError:
        return InfrastructureError(f"{self.path} is damaged: {cause}", RESTORE_HINT)

    def _open_file(self) -> None:
        # Check this before connecting, because SQLite deletes the WAL of an empty file.
        if self.path.exists() and not self.path.stat().st_size:
            self._refuse_if_used()
        self._connection.close()
        self._connection = sqlite3.connect(self.path, timeout=60, isolation_level=None)
        self._prepare()

    def _load_copy(self) -> None:
        """Read the ledger through a copy, because SQLite writes beside a WAL even to read it."""
        files = (self.path, self.path.with_name(f"{LEDGER}-wal"))

        def modified() -> list[int]:
            return [path.stat().st_mtime_ns for path in files if path.exists()]

        for remaining in reversed(range(_COPY_ATTEMPTS)):  # its owner may be writing to it
            with tempfile.TemporaryDirectory(prefix="bakeoff-") as folder:
                before = modified()
                for path in files:
                    with suppress(FileNotFoundError):
                        shutil.copyfile(path, Path(folder, path.name))
                if modified() == before or not remaining:
                    with closing(sqlite3.connect(Path(folder, LEDGER))) as copy:
                        copy.backup(self._connection)
                    break
        self._prepare()

    def _prepare(self) -> None:
        """Create the schema in a new ledger, or migrate an older one."""
        ((version,),) = self.execute("PRAGMA user_version")
        check_format(version, self.path)
        if version == 0:
            self._refuse_if_used()
            self.execute("PRAGMA journal_mode = WAL")
        self.execute("PRAGMA synchronous = NORMAL")
        if version == 0:
            self._connection.executescript(SCHEMA)
        else:
            self._migrate(version)

    def _migrate(self, version: int) -> None:
        """Bring the ledger to the current format, one transaction for each version.

        Each also updates the stored version, so that an older release refuses the migrated ledger.
        """
        for old in range(version, FORMAT_VERSION):
            step = f"BEGIN IMMEDIATE; {MIGRATIONS[old]}; PRAGMA user_version = {old + 1}; COMMIT;"
            with self._connection:
                self._connection.executescript(step)

    def _refuse_if_used(self) -> None:
        """Raise if the root holds results, which an empty ledger would have lost track of."""
        if has_results(self.path.parent):
            raise self.damaged("it is empty, but its folder holds results")

    def _explain(self, error: Exception) -> BakeoffError:
        """Convert an error to one that names the ledger's file and a remedy."""
        if isinstance(error, BakeoffError):
            return error
        name = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT")  # unnamed: undecodable text
        is_damage = name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR"))
        if is_damage and not isinstance(error, OSError):
            return self.damaged(one_line(str(error), 100))
        cause = as_bakeoff_error(error)
        return InfrastructureError(f"cannot use {self.path}: {cause.message}", cause.hint)
