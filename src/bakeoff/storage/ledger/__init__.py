"""Stores results: a SQLite ledger, and a folder of plain files for each trial."""

from bakeoff.storage.ledger.folder import TrialFolder
from bakeoff.storage.ledger.ledger import Claim, Ledger
from bakeoff.storage.ledger.lookup import find, find_run
from bakeoff.storage.ledger.writer import TrialWriter

__all__ = ["Claim", "Ledger", "TrialFolder", "TrialWriter", "find", "find_run"]
