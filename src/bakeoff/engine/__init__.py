"""Moving trials through their stages: a driver that schedules and records, and hosts that work."""

from bakeoff.engine.budget import Budget
from bakeoff.engine.driver import Driver, is_missing
from bakeoff.engine.host import Host

__all__ = ["Budget", "Driver", "Host", "is_missing"]
