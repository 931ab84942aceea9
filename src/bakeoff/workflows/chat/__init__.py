"""`bakeoff chat`: the built-in agent in the user's own folder, with the user in the loop."""

from bakeoff.workflows.chat.start import chat
from bakeoff.workflows.chat.ui import ChatUI, Interrupted

__all__ = ["ChatUI", "Interrupted", "chat"]
