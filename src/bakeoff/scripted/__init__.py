"""A model server that answers from a script, for tests, the demo and task authors."""

from bakeoff.scripted.script import SUBMIT, Call, Reply, Request, Script, Tokens, steps
from bakeoff.scripted.server import ScriptedServer

__all__ = ["SUBMIT", "Call", "Reply", "Request", "Script", "ScriptedServer", "Tokens", "steps"]
