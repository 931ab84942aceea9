"""Recognises an agent that could not start, which is a set-up error and not the agent's failure.

The message alone is not enough: the agent must also have taken no step and changed no file.
"""

import re

START_HINT = (
    "correct the agent's command and run again under the same name; a program or script outside "
    "the system's folders needs allow_read under [sandbox]"
)

_EXIT = re.compile(r"the command exited with (\d+)(?:: (.*))?", re.DOTALL)
_SHELL_CANNOT_RUN = ("126", "127")
_START_ERROR = re.compile(
    # shells
    r"command not found|bad interpreter|required file not found|sh: \d+: (cannot|Can't) open "
    r"|line \d+: .*: (No such file or directory|Permission denied)"
    r"|syntax error near unexpected token|unexpected EOF while looking for"
    # Python and uv
    r"|can't open file '|No module named |Error while finding module|Failed to spawn"
    # Ruby, Perl, Java and PHP
    r"|\(LoadError\)|Can't open perl script|Can't locate \S+ in @INC|Unable to access jarfile"
    r"|Could not find or load main class|Could not open input file"
    # a mistyped option
    r"|error: (unrecognized arguments|unknown option|unexpected argument)|Error: No such option"
    r"|flag provided but not defined"
)
_NODE_START_ERROR = re.compile(r"^Error( \[\w+\])?: Cannot find (module|package) '", re.MULTILINE)
_LAST_LINES = 3


def exit_message(exit_code: int, output: str) -> str:
    """Return the message of a command agent that failed. Stored trials hold it in this form."""
    return f"the command exited with {exit_code}{': ' if output else ''}{output}"


def is_start_error(output: str) -> bool:
    """Return whether a program's output ends by saying that something it needs is missing."""
    last_lines = "\n".join(output.strip().splitlines()[-_LAST_LINES:])
    return bool(_START_ERROR.search(last_lines) or _NODE_START_ERROR.search(output))


def reports_start_failure(message: str) -> bool:
    """Return whether an `AgentError`'s message is that of a command that could not start."""
    match = _EXIT.fullmatch(message)
    return bool(match and (match[1] in _SHELL_CANNOT_RUN or is_start_error(match[2] or "")))


def start_message(message: str) -> str:
    """Return the message for the set-up error that replaces an `AgentError`."""
    return f"the agent could not start: {message}"
