"""Locks a working tree, and finishes or rolls back an apply that was interrupted there."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from bakeoff.core.errors import BakeoffError
from bakeoff.core.observer import Observer
from bakeoff.core.waiting import run_uninterrupted
from bakeoff.racing.applying.journal import Journal, locked_journal
from bakeoff.racing.applying.location import has_leftovers
from bakeoff.racing.applying.transaction import TransactionResult, recover
from bakeoff.storage import remove


@asynccontextmanager
async def transaction_lock(
    repository: Path, observer: Observer
) -> AsyncIterator[tuple[Journal, TransactionResult | None]]:
    """Wait for the lock. Yield the journal, and the result of recovering a transaction, if any."""
    async with locked_journal(repository, observer) as journal:
        assert journal
        try:
            yield journal, await _recover(journal, observer)
        finally:
            remove(journal.scratch)


async def recover_interrupted(repository: Path, observer: Observer) -> None:
    """Finish or roll back an interrupted apply or undo. One that is still running is left alone."""
    if has_leftovers(repository):
        async with locked_journal(repository, observer, wait=False) as journal:
            if journal:
                await _recover(journal, observer)


async def run_to_end(
    work: Callable[[], TransactionResult | None], observer: Observer
) -> TransactionResult | None:
    """Run a transaction in a thread. If cancelled, wait for it and tell the user how it ended."""
    task = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        await run_uninterrupted(asyncio.wait([task]))
    except asyncio.CancelledError:
        if isinstance(error := task.exception(), BakeoffError):
            observer.warning(f"{error.message}; {error.hint}")
        elif not error and (result := task.result()):
            observer.warning(f"it was too late to stop: {result.describe()}")
        raise
    return task.result()


async def _recover(journal: Journal, observer: Observer) -> TransactionResult | None:
    if result := await run_to_end(lambda: recover(journal), observer):
        how = "finished" if result.finished else "rolled back"
        observer.warning(f"an interrupted {result.intent.action} was {how}, so {result.describe()}")
    return result
