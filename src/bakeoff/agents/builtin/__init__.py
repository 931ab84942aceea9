"""The built-in agent: a model with a shell."""

from bakeoff.agents.builtin.agent import BuiltinAgent
from bakeoff.agents.builtin.loop import Loop
from bakeoff.agents.builtin.protocol import SUBMIT, prompt, system_prompt

__all__ = ["SUBMIT", "BuiltinAgent", "Loop", "prompt", "system_prompt"]
