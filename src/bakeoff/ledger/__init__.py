"""The durable record: a SQLite ledger, and a folder of plain files for each trial."""

from bakeoff.ledger.folder import TrialFolder
from bakeoff.ledger.journal import Journal
from bakeoff.ledger.ledger import Claim, Ledger, Verification
from bakeoff.ledger.lookup import find, find_run

__all__ = ["Claim", "Journal", "Ledger", "TrialFolder", "Verification", "find", "find_run"]
