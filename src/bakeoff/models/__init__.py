"""Speaking to a model: the client, what a call took and cost, and what went wrong."""

from bakeoff.models.client import ModelClient
from bakeoff.models.conversation import Conversation
from bakeoff.models.faults import Fault, classify, fault_in
from bakeoff.models.hub import ModelHub
from bakeoff.models.prices import context_window, has_price, priced

__all__ = [
    "Conversation",
    "Fault",
    "ModelClient",
    "ModelHub",
    "classify",
    "context_window",
    "fault_in",
    "has_price",
    "priced",
]
