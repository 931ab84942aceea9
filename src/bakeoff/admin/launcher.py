"""Opens a vendor's interactive CLI, outside any sandbox, with Bakeoff's MCP server attached."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from bakeoff.agents.vendors import adapter_for, find_program
from bakeoff.config import find_repository, load_settings, select_agents
from bakeoff.core.agent import VENDORS, AgentSpec
from bakeoff.core.errors import BakeoffError, UsageError
from bakeoff.core.observer import Observer
from bakeoff.engine.first_use import init_on_first_use
from bakeoff.engine.options import Options
from bakeoff.engine.trust import TrustCheck
from bakeoff.storage.ledger import Ledger


@dataclass(frozen=True)
class LaunchTarget:
    """An agent that can be opened, and its executable."""

    spec: AgentSpec
    program: Path


class Launcher:
    """Lists the agents that can be opened in a folder, and opens one."""

    def __init__(self, cwd: Path, observer: Observer) -> None:
        if repository := find_repository(cwd):
            init_on_first_use(repository, observer)
        self._settings = load_settings(cwd)
        self._cwd, self._observer = cwd, observer

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*VENDORS, *self._settings.agents]))

    def choice(self, name: str) -> LaunchTarget:
        """Look up an agent, or raise `UsageError` if it cannot start. Its login is not checked."""
        if len(specs := select_agents(self._settings, agents=[name])) != 1:
            raise UsageError("one agent can be opened at a time", "name one with --agent")
        if (spec := specs[0]).kind not in VENDORS:
            hint = f"bakeoff chat --agent {name}" if spec.kind == "builtin" else ""
            raise UsageError(f"{name} has no interface of its own", hint)
        if spec.variant:
            message = f"{name} has {' and '.join(spec.variant.keys)}, which only a trial can have"
            raise UsageError(message, f"open {spec.extends or 'an agent without them'} instead")
        return LaunchTarget(spec, find_program(spec).path)

    def launch(
        self,
        target: LaunchTarget,
        server: Sequence[str],
        prompt: str | None,
        ask: Callable[[str], bool],
    ) -> int:
        """Give the terminal to the agent, and return its exit status."""
        spec, settings = target.spec, self._settings
        TrustCheck(settings, Options(cwd=self._cwd), self._observer).require_launch(spec)
        invocation = adapter_for(spec.kind).interactive(spec, server, prompt)
        title = f"{spec.name}: {prompt}" if prompt else spec.name
        details = {"title": title, "agent": spec.name, "model": spec.model, "prompt": prompt}
        with (
            Ledger((settings.repository or self._cwd) / ".bakeoff") as ledger,
            self._attached(target, server, ask) as attached,
            ledger.running("interactive", {**details, "attached": attached}) as run,
        ):
            command = [str(target.program), *invocation.arguments]
            code = _run_in_foreground(command, {**os.environ, **invocation.env})
            run = replace(run, ended=time.time(), details={**run.details, "exit_code": code})
            ledger.save_run(replace(run, status="failed" if code else "succeeded"))
        return code

    @contextmanager
    def _attached(
        self, target: LaunchTarget, server: Sequence[str], ask: Callable[[str], bool]
    ) -> Iterator[bool]:
        """Yield whether the MCP server is attached, asking first if that edits a settings file."""
        adapter = adapter_for(target.spec.kind)
        if not (change := adapter.settings_change(server)):
            yield True
        elif ask(f"Add Bakeoff's tools to {change.path} until {adapter.title} ends?"):
            _run_quietly([str(target.program), *change.make], f"cannot change {change.path}")
            try:
                yield True
            finally:
                _run_quietly([str(target.program), *change.undo], f"cannot restore {change.path}")
        else:
            self._observer.notice(f"{adapter.title} starts without Bakeoff's tools")
            yield False


def _run_quietly(command: list[str], failure: str) -> None:
    completed = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    if completed.returncode:
        raise BakeoffError(failure, 'check the server "bakeoff" in it', completed.stderr[-2000:])


def _run_in_foreground(command: list[str], env: dict[str, str]) -> int:
    """Run the agent and return its exit status. SIGTERM and SIGHUP are forwarded to it."""
    process: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def forward(number: int, _frame: object) -> None:
        if process:
            process.send_signal(number)
        else:  # the agent may already run before `Popen` has returned
            early.append(number)

    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):
            stack.callback(signal.signal, number, signal.signal(number, forward))
        # The terminal sends these to the agent as well.
        for number in (signal.SIGINT, signal.SIGQUIT):  # not SIG_IGN, which would be inherited
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: None))
        try:
            process = subprocess.Popen(command, env=env)
        except OSError as error:
            message = f"cannot start {command[0]}: {error.strerror}"
            raise UsageError(message, "install it again") from None
        for received in early:
            process.send_signal(received)
        code = process.wait()
    return code if code >= 0 else 128 - code
