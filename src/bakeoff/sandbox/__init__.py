"""Running commands in isolation: the backends, and the choice between them."""

from bakeoff.sandbox.backend import BaseBackend
from bakeoff.sandbox.choose import BACKENDS, choose_backend

__all__ = ["BACKENDS", "BaseBackend", "choose_backend"]
