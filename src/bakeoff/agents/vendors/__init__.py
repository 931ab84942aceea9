"""The vendors' own coding CLIs as agents. Importing this is cheap."""

from pathlib import Path

from bakeoff.agents.vendors.access import access_for, preflight
from bakeoff.agents.vendors.agent import VendorAgent
from bakeoff.agents.vendors.programs import ADAPTERS, find_program, installed, version_in

__all__ = [
    "ADAPTERS",
    "VendorAgent",
    "access_for",
    "find_program",
    "installed",
    "login_paths",
    "preflight",
    "version_in",
]


def login_paths() -> list[Path]:
    """Where the CLIs keep the user's logins, whether or not these exist."""
    return [adapter.login_path() for adapter in ADAPTERS.values()]
