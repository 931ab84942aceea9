"""What the settings need to know about agents that speak the Agent Client Protocol (ACP)."""

import os
import re
import shlex
import shutil
from pathlib import Path

from bakeoff.core.agent import VENDORS, AgentSpec

PRESET_COMMANDS = {
    "qwen": "qwen --acp",
    "copilot": "copilot --acp",
    "gemini-acp": "gemini --acp",
    "opencode-acp": "opencode acp",
}
"""The command of each ACP agent that needs no table in the settings, by the agent's name."""

_WORD = r"""(?:"(?:[^"\\]|\\.)*"|'[^']*'|\\.|[^\s"'\\;&|<>()])"""
_PROGRAM = re.compile(rf"(\s*(?:\w+={_WORD}*\s+)*(?:exec\s+)?)({_WORD}+)(.*)", re.DOTALL)


def split_command(command: str) -> tuple[str, str, str]:
    """Split bash text into its leading assignments, its first program, unquoted, and the rest.

    The program is empty if the text does not start with one, or if bash has to expand it.
    """
    match = _PROGRAM.fullmatch(command)
    if not match or re.search(r"[$`=]", match[2]):
        return "", "", command
    return match[1], shlex.split(match[2])[0], match[3]


def preset_program(command: str | None) -> str | None:
    """Return the name of a command's program, if it is one that Bakeoff knows how to set up."""
    name = os.path.basename(split_command(command or "")[1])
    return name if any(preset.split()[0] == name for preset in PRESET_COMMANDS.values()) else None


def routing_kind(agent: AgentSpec) -> str:
    """Return the kind that decides an agent's endpoint. A vendor's CLI keeps its own under ACP."""
    program = preset_program(agent.command) if agent.kind == "acp" else None
    return program if program and program in VENDORS else agent.kind


def foreign_program(command: str | None) -> Path | None:
    """Return the `host_program` if it needs trust. A preset's program on the PATH needs none."""
    is_known = preset_program(command) == split_command(command or "")[1]
    return None if is_known else host_program(command or "")


def host_program(command: str) -> Path | None:
    """Return the file on this machine that a command starts, or None for a system program.

    A relative path names a file in the workspace, and so is not looked up here.
    """
    program = os.path.expanduser(split_command(command)[1])
    if "/" in program and not os.path.isabs(program):
        return None
    if not (path := shutil.which(program)):
        return None
    in_system = shutil.which(os.path.basename(program), path=os.defpath)
    is_system = in_system and (program == in_system or "/" not in program)
    return None if is_system and not preset_program(command) else Path(path).absolute()
