"""The built-in agent: a loop that lets a model run shell commands."""

from bakeoff.agents.builtin.agent import AgentLoop, BuiltinAgent
from bakeoff.agents.builtin.protocol import render_prompt, system_prompt

__all__ = ["AgentLoop", "BuiltinAgent", "render_prompt", "system_prompt"]
