"""Finds the new names and signatures that a change's tests use."""

from bakeoff.mining.change import Change
from bakeoff.quality import names
from bakeoff.storage import Store


def needed_names(store: Store, change: Change) -> str:
    """Return an instruction section that lists those names, or "" if there are none."""
    return names.needed_names(store, change.source, change.tests.changed)
