"""Runs a chat's turns: the built-in agent's loop, with the user approving each command."""

import asyncio
import os
import re
import tempfile
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path

from bakeoff.agents.builtin import AgentLoop, render_prompt, system_prompt
from bakeoff.agents.builtin.protocol import Action, parse_actions
from bakeoff.chat.changes import ChatChanges
from bakeoff.chat.guidance import read_guidance
from bakeoff.chat.log import ChatLog
from bakeoff.chat.ui import ChatUI
from bakeoff.config.endpoints import key_names
from bakeoff.core.agent import AgentSpec, Limits
from bakeoff.core.errors import BakeoffError, InfrastructureError, UsageError
from bakeoff.core.events import Asking, Event, Metered, Noted, Observed, Prompted, Replied, Running
from bakeoff.core.files import in_home
from bakeoff.core.isolation import Completed, Mount, Policy, SandboxSpec
from bakeoff.core.outcomes import ExitStatus, Stop
from bakeoff.core.protocols import OnRefused, Sandbox
from bakeoff.core.trial_meter import TrialMeter
from bakeoff.core.usage import UNKNOWN_USAGE
from bakeoff.engine.project import Project
from bakeoff.engine.runtime import Runtime
from bakeoff.engine.working_tree import variables_and_services
from bakeoff.llm import ModelHub
from bakeoff.sandbox.backend import UNATTENDED, Unconfined
from bakeoff.sandbox.view import is_within
from bakeoff.workspaces.services import private_ports, with_ports
from bakeoff.workspaces.variables import with_variables

_ANSWERS = {"y": "yes", "n": "no", "e": "edit", "a": "always"}
_LINES_OF_A_STOPPED_COMMAND = 200


class ChatSession:
    """An open chat: its log, its model and the shell in which its commands run."""

    def __init__(
        self,
        project: Project,
        hub: ModelHub,
        runtime: Runtime | None,
        ui: ChatUI,
        log: ChatLog,
        spec: AgentSpec,
    ) -> None:
        """With a `runtime`, commands run in its sandbox without approval."""
        self.log = log
        self.spec = spec
        self.folder = project.options.cwd.resolve()
        self._root = project.settings.repository or self.folder
        self._project = project
        self._ui = ui
        self._limits = project.options.limits(Limits(outage_wait_seconds=0))
        self._hub = hub
        self._runtime = runtime
        self._approves_all = runtime is not None
        self._shell: Sandbox | None = None
        self._shells = AsyncExitStack()
        self._is_users_command = False

    async def shell(self) -> Sandbox:
        """Return the chat's shell, opening it if needed.

        All commands share it, so a server that one starts is still running for the next.
        """
        if self._shell is None:
            self._shell = await self._shells.enter_async_context(
                _open_sandboxed_shell(self._runtime, self.folder, self._on_refused_host)
                if self._runtime
                else _open_unconfined_shell(self._project, self._hub, self.folder)
            )
        return self._shell

    async def close_shell(self) -> None:
        self._shell = None
        await self._shells.aclose()

    async def answer(self, message: str) -> None:
        """Send the user's message, and run the agent until it replies without a command."""
        async with self._turn() as loop:
            if not loop.conversation.system:
                await loop.record(self._system_prompt())
            await loop.record(Prompted("user", message))
            if not (await loop.run(self._execute, self._review, self._ui.stream)).strip():
                self._ui.say("The model's reply was empty.")

    async def run_for_user(self, command: str) -> None:
        """Run the user's own command. No model is called, but the next one reads the result."""
        if not command:
            raise UsageError("there is no command after the !", "type one, as in `!git status`")
        lines: deque[str] = deque(maxlen=_LINES_OF_A_STOPPED_COMMAND)
        async with self._turn() as loop:
            if not loop.conversation.system:
                await loop.record(self._system_prompt())
            await loop.record(Prompted("user", f"!{command}"))
            await loop.record(Running(self._hub.scrub(command)))
            self._is_users_command = True
            try:
                done = await self._execute(command, lines.append)
                await loop.record(Observed(done.output, None, done.exit_code, done.timed_out))
            except asyncio.CancelledError:
                output = "\n".join(lines)[-self._limits.output_characters :]
                await loop.record(Observed(render_prompt("user_stopped", output=output)))
                raise
            finally:
                self._is_users_command = False

    async def changes(self) -> str:
        """Return a patch of what has changed since the chat's first command."""
        if not any(isinstance(event, Running) for event in self.log.events):
            return ""
        return await asyncio.to_thread(ChatChanges(self.log.header.id, self._root).patch)

    async def compact(self) -> None:
        """Replace the conversation with the model's summary of it."""
        async with self._turn() as loop:
            if loop.conversation.is_empty:
                raise UsageError("there is nothing to compact")
            loop.conversation.add(Prompted("user", render_prompt("compact")))
            reply = await loop.client.ask(loop.conversation, self._ui.stream)
            await loop.record(Metered(reply.usage or UNKNOWN_USAGE))
            if reply.cut_off or not reply.text.strip():
                raise BakeoffError(
                    "the model's summary was empty or cut off", "try again, or use /clear"
                )
            await loop.record(self._system_prompt(render_prompt("summary", summary=reply.text)))
            self._ui.show(Replied(reply.text))

    async def close_open_commands(self) -> None:
        """Record a result for each command that a kill or Ctrl-C left without one."""
        await self._loop().skip_pending()

    def show(self, event: Event) -> None:
        """Show an event. Commands are cut out of a reply, because they are shown separately."""
        if isinstance(event, Replied):
            text = event.text.replace("\r\n", "\n")
            for action in parse_actions(event, self.spec.actions, attended=True):
                block = rf"(`{{3,}}|~{{3,}}).*\n{re.escape(action.command)}\n\1"
                text = re.sub(block, "", text, count=1) if action.command else text
            event = replace(event, text=text)
        self._ui.show(event, whole=self._is_users_command)

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[AgentLoop]:
        """Yield a loop for one turn. Step and cost limits apply to each turn separately."""
        try:
            yield self._loop()
        except Stop as stop:
            raise BakeoffError(stop.message, _hint_for(stop)) from None
        finally:
            await self.close_open_commands()

    def _loop(self) -> AgentLoop:
        meter = TrialMeter(self._limits, self._emit)
        return AgentLoop(self._hub, self.spec, meter, self.log.events, attended=True)

    async def _emit(self, event: Event) -> bool:
        """Save, show and meter an event. Return whether the budget allows more."""
        if not isinstance(event, Asking):
            self.log.write(event)
        self.show(event)
        self._project.meter.record(event, self.spec)
        return not self._project.meter.is_over_budget

    async def _on_refused_host(self, host: str) -> None:
        await self._emit(Noted("refused_host", host))

    async def _review(self, action: Action) -> Action:
        """Ask the user about a command. Return it as it is, edited, or marked as refused."""
        self._ui.command(action.command)
        while not self._approves_all:
            answer = await self._ui.ask("Run it? [y]es, [n]o, [e]dit, [a]lways: ")
            word, _, reason = answer.strip().partition(" ")
            word = word.lower().rstrip(",:")
            match _ANSWERS.get(word, word), reason:
                case "yes", "":
                    break
                case "always", "":
                    self._approves_all = True
                case "no", _:
                    reason = reason or await self._ui.ask("Why not? (optional) ")
                    return replace(action, error=render_prompt("refused", reason=reason))
                case "edit", "":
                    if (edited := await self._ui.ask("$ ", default=action.command)).strip():
                        return replace(action, command=edited)
        return action

    async def _execute(
        self, command: str, on_line: Callable[[str], None] | None = None
    ) -> Completed:
        """Run a command in the chat's shell, and stream its output.

        Before the chat's first command, the files are stored for /diff.
        """

        async def stream(line: str) -> None:
            if on_line:
                on_line(line)
            self._ui.stream(line + "\n")

        timeout, limit = self._limits.command_timeout_seconds, self._limits.output_characters
        if sum(isinstance(event, Running) for event in self.log.events) == 1:
            await asyncio.to_thread(ChatChanges(self.log.header.id, self._root).remember_start)
        try:
            shell = await self.shell()
            return await shell.run(command, timeout=timeout, limit=limit, on_line=stream)
        except (Stop, InfrastructureError):  # the shell died, so open a new one next time
            await self.close_shell()
            raise

    def _system_prompt(self, summary: str = "") -> Prompted:
        files = read_guidance(self._root, self.folder, self._project.observer.warning)
        guidance = "\n\n".join([*files, summary])
        return Prompted(
            "system", system_prompt("chat", self.spec.actions, self._limits, guidance=guidance)
        )


def _hint_for(stop: Stop) -> str:
    """Return what the user can do after a turn was stopped."""
    return {
        ExitStatus.CONTEXT_EXCEEDED: "/clear starts a new chat, and /model changes the model",
        ExitStatus.INTERRUPTED: "resume this chat with a larger --budget",
        ExitStatus.REQUEST_ERROR: stop.hint,
    }.get(stop.status, "send a message to continue")


@asynccontextmanager
async def _open_unconfined_shell(
    project: Project, hub: ModelHub, folder: Path
) -> AsyncIterator[Sandbox]:
    """Open a shell that runs as the user, outside any sandbox.

    API keys are removed from its environment, and its processes are killed when it closes.
    """
    project.trust.require_host_env()
    keys, scrub = key_names(project.settings.providers), hub.scrub
    env = {
        name: value
        for name, value in os.environ.items()
        if name not in keys and scrub(value) == value
    }
    with tempfile.TemporaryDirectory(prefix="bakeoff-chat-", ignore_cleanup_errors=True) as state:
        spec = SandboxSpec(
            Path(state), folder, (), env | UNATTENDED, Policy(memory_mb=0, processes=0)
        )
        # No service runs here, so a variable that names the port of one keeps the user's value.
        environment = variables_and_services(project.settings)
        filled = with_ports(environment.env, private_ports(environment))
        plain = dict(filled.items() & environment.env.items())
        spec = with_variables(spec, replace(environment, env=plain, services={}), {})
        async with Unconfined().open(spec) as shell:
            yield shell


@asynccontextmanager
async def _open_sandboxed_shell(
    runtime: Runtime, folder: Path, refused: OnRefused
) -> AsyncIterator[Sandbox]:
    """Open a sandbox in which the user's folder is writable, except for its `.git`."""
    factory = runtime.workspaces
    capabilities = factory.backend.capabilities
    if capabilities.files and is_within(in_home().resolve(), folder):
        raise UsageError(
            f"--yes would open all of {folder} to the model", "go to a project's folder first"
        )
    mounts = []
    if capabilities.remap or capabilities.masks:
        # Hooks and settings in .git would later run outside the sandbox.
        mounts = [Mount(git, git) for git in folder.glob(".git") if not git.is_symlink()]
    environment = variables_and_services(runtime.project.settings)
    async with factory.sandbox_in(folder, mounts, refused, environment) as shell:
        yield shell
