"""Bare `bakeoff`: choose an agent, and open it."""

import os
import sys
from pathlib import Path

from bakeoff.cli.interrupted import recover_interrupted_apply
from bakeoff.cli.output import labelled, write
from bakeoff.cli.progress import Progress
from bakeoff.core.errors import UsageError
from bakeoff.core.text import one_line


def launch(prompt: str | None, agent: str | None) -> int:
    """Open an agent, asking which one if none is named, and return its exit status."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError(
            "with no command Bakeoff opens an agent, and that needs a terminal",
            "name a command: demo, bench, report, run, verify, apply, auto, spec, message, "
            "reduce, list, show, init, doctor or mcp; `bakeoff --help` has them all",
        )
    from bakeoff.admin.launcher import Launcher

    recover_interrupted_apply()
    progress = Progress()
    launcher = Launcher(Path.cwd(), progress)
    if not agent:
        ready, reasons = [], {}
        for name in launcher.names:
            try:
                ready.append(launcher.choice(name).spec.name)
            except UsageError as error:
                reasons[name] = error.message + (f" ({error.hint})" if error.hint else "")
        agent = _choose(ready, reasons)
    choice = launcher.choice(agent)
    progress.working(f"opening {agent}")
    executable = [os.path.abspath(sys.argv[0])]
    if executable[0].endswith("__main__.py"):
        executable = [sys.executable, "-P", "-m", "bakeoff"]
    code = launcher.launch(choice, [*executable, "mcp", "--stdio"], prompt, _confirm)
    if code:
        progress.say(labelled("error", f"{agent} ended with exit status {code}"))
    return code


def _choose(ready: list[str], reasons: dict[str, str]) -> str:
    """Ask which of the `ready` agents to open. `reasons` says why each other one cannot start."""
    width = max(map(len, [*ready, *reasons]))
    lines = [f"{number:3}  {name}" for number, name in enumerate(ready, 1)]
    lines += [f"  -  {name:{width}}  {one_line(reason)}" for name, reason in reasons.items()]
    write(sys.stderr, "\n".join(["Agents:", *lines, ""]))
    if not ready:
        raise UsageError("no agent can start", "install one of these, or try `bakeoff chat`")
    numbered = {str(number): name for number, name in enumerate(ready, 1)}
    named = {name.lower(): name for name in ready}
    while len(ready) > 1:
        typed = _ask(f"Open which? [1-{len(ready)}, or a name] ")
        if chosen := numbered.get(typed) or named.get(typed.lower()):
            return chosen
        if typed:
            write(sys.stderr, one_line(reasons.get(typed, f'there is no choice "{typed}"')) + "\n")
    return ready[0]


def _confirm(question: str) -> bool:
    return _ask(f"{one_line(question, 1000)} [y/N] ").lower() in ("y", "yes")


def _ask(question: str) -> str:
    """Return the line that the user types. The end of input counts as Ctrl-C."""
    write(sys.stderr, question)
    if not (line := sys.stdin.buffer.readline()):
        write(sys.stderr, "\n")
        raise KeyboardInterrupt
    return line.decode(errors="replace").strip()
