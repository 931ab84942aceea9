"""Build the built-in agent's prompts from prompts/, and turn its replies into actions."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bakeoff.agents.builtin.fences import find_shell_blocks
from bakeoff.core.agent import Actions, Limits
from bakeoff.core.events import Observed, Replied, ToolCall
from bakeoff.core.task import substitute
from bakeoff.llm.output_limit import has_no_answer
from bakeoff.llm.wires.client_wire import ToolDefinition
from bakeoff.llm.wires.reply import parse_arguments

SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
"""The marker that a command prints, on a line of its own, to submit the work."""
BASH = ToolDefinition(
    "bash",
    "Run a bash command in a fresh shell, and get its exit status and output.",
    {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
)


@dataclass(frozen=True)
class Action:
    """A command to run, or an error to show the model. Either results in one `Observed` event."""

    command: str = ""
    error: str = ""
    call_id: str | None = None
    before_submit: tuple[str, ...] = ()
    """If the action submits, the commands that come before the submit in the same reply."""


@cache
def _load_template(name: str) -> str:
    return (Path(__file__).with_name("prompts") / f"{name}.md").read_text("utf-8").rstrip()


def render_prompt(name: str, /, **values: str) -> str:
    """Return prompts/NAME.md with its placeholders filled in."""
    return substitute(_load_template(name), values).rstrip()


def system_prompt(name: str, actions: Actions, limits: Limits, **values: str) -> str:
    """Return the system prompt `name`, with instructions for the action mode and the limits."""
    seconds = limits.command_timeout_seconds
    timeout = f"after {seconds:g} seconds" if seconds else "only when it is interrupted"
    shell = render_prompt("shell", timeout=timeout)
    return render_prompt(name, actions=render_prompt(actions), shell=shell, submit=SUBMIT, **values)


def parse_actions(reply: Replied, mode: Actions, attended: bool) -> list[Action]:
    """Return the commands in a reply, or actions with an error if the reply is malformed.

    In chat (`attended`), a reply without commands is an answer to the user and has no actions.
    """

    def malformed(problem: str, call_id: str | None = None) -> Action:
        """Return the action that tells the model what was wrong with its reply."""
        text = render_prompt("format_error", problem=problem, actions=render_prompt(mode))
        return Action(error=text, call_id=call_id)

    commands, unclosed = find_shell_blocks(reply.text) if mode == "fences" else ([], False)
    count = len(commands) + len(reply.calls)
    if attended and not count and not unclosed:
        return []
    problem = ""
    if has_no_answer(reply):
        problem = "your reply was cut off while you were still thinking; think less, and act"
    elif reply.cut_off:
        problem = "your reply was cut off at the limit on its length; write a shorter one"
    elif unclosed:
        problem = "a fenced block was not closed"
    elif not count:
        problem = "your reply held no command"
    elif attended and count > 1:
        problem = f"your reply held {count} commands, and it may hold one at most"
    actions: list[Action] = []
    for call in reply.calls:
        error = problem or _check_call(call, mode)
        command = "" if error else parse_arguments(call)["command"]
        before = _before_submit([*(action.command for action in actions), command])
        actions.append(
            malformed(error, call.id) if error else Action(_sanitize(command), "", call.id, before)
        )
    if problem:
        return actions or [malformed(problem)]
    if commands:
        script = _sanitize("\n".join(commands))
        actions.append(Action(script, before_submit=_before_submit(commands)))
    return actions


def _before_submit(commands: list[str]) -> tuple[str, ...]:
    """Return the commands before the last one that holds `SUBMIT`, apart from other submits."""
    last = max((index for index, command in enumerate(commands) if SUBMIT in command), default=0)
    return tuple(command for command in commands[:last] if command and SUBMIT not in command)


def _check_call(call: ToolCall, mode: Actions) -> str:
    """Return what is wrong with a tool call, or "" if it is a valid call of the bash tool."""
    if mode != "tools" or call.name != BASH.name:
        return f'the tool "{call.name}" is unknown'
    arguments = parse_arguments(call)
    if not arguments and "".join(call.arguments.split()) not in ("{}", ""):
        return "the arguments are not a valid JSON object"
    command = arguments.get("command")
    is_given = isinstance(command, str) and command.strip()
    return "" if is_given else 'the argument "command" is missing, or is not text'


def _sanitize(command: str) -> str:
    """Remove what bash cannot run: CRLF line endings, NUL characters and lone surrogates."""
    return command.replace("\r\n", "\n").replace("\0", "").encode(errors="replace").decode()


def read_submission(command: str, result: Observed) -> str | None:
    """Return the summary printed after `SUBMIT`, or None if the command did not submit."""
    if SUBMIT not in command or result.exit_code != 0 or result.timed_out:
        return None
    lines = result.text.replace("\r\n", "\n").split("\n")
    return "\n".join(lines[lines.index(SUBMIT) + 1 :]).strip() if SUBMIT in lines else None


def format_observation(result: Observed) -> str:
    """Return the text that shows the model a command's exit status and output."""
    if result.exit_code is None:
        return result.text
    name = "timed_out" if result.timed_out else "observation"
    return render_prompt(name, exit_code=str(result.exit_code), output=result.text or "(no output)")
