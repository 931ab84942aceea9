"""Run an ACP agent in a trial's sandbox, and decide how the run ended."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import import_module
from typing import TYPE_CHECKING

from bakeoff.agents.acp.channel import GRACE_SECONDS, Channel
from bakeoff.agents.acp.endings import GATEWAY_HINT, START_HINT, ProtocolError, stop_for
from bakeoff.agents.acp.launch import AgentLaunch
from bakeoff.agents.acp.presets import preset_for
from bakeoff.agents.acp.updates import Updates
from bakeoff.agents.vendors.adapter import reasoning_level
from bakeoff.agents.vendors.idle import wait_unless_idle
from bakeoff.agents.vendors.sessions import (
    LOST_SESSION,
    RESUME_PROMPT,
    first_prompt,
    save_session,
    session_to_resume,
)
from bakeoff.core.agent import Limits
from bakeoff.core.errors import InfrastructureError, UsageError
from bakeoff.core.events import Identified, Metered, Noted, Prompted
from bakeoff.core.isolation import Completed, SandboxExtras
from bakeoff.core.outcomes import ExitStatus, Stop
from bakeoff.core.protocols import Attempt, Sandbox
from bakeoff.core.text import duration, one_line
from bakeoff.core.usage import UNKNOWN_USAGE
from bakeoff.llm import ModelHub

if TYPE_CHECKING:
    from bakeoff.agents.acp.client import Client
    from bakeoff.llm.gateway import Gateway

_LONGEST_START_SECONDS = 300.0
"""How long an agent may take to start if commands have no time limit."""


class AcpAgent:
    """Runs a program that speaks ACP. If it has a model, its calls go through the gateway."""

    variant_keys = ("mcp_servers",)

    def __init__(self, hub: ModelHub) -> None:
        self._hub = hub

    async def work(self, attempt: Attempt) -> str:
        from bakeoff.llm.gateway import Gateway

        spec, meter, gateway = attempt.trial.agent, attempt.allowance, None
        try:
            launch = AgentLaunch.find(spec, in_image=bool(attempt.trial.task.environment.image))
        except UsageError as error:
            raise Stop(ExitStatus.REQUEST_ERROR, error.message, error.hint) from None
        with meter.paused():  # in a thread, so that other trials keep running
            await asyncio.to_thread(import_module, "bakeoff.agents.acp.client")
        async with AsyncExitStack() as stack:
            sandbox = await stack.enter_async_context(attempt.sandbox(SandboxExtras(launch.mounts)))
            if spec.endpoint:
                gateway = Gateway(self._hub, spec, meter, open_network=attempt.open_network)
                await stack.enter_async_context(gateway.serving(await sandbox.listen()))
            summary = await _AcpAttempt(attempt, gateway).finish(sandbox, launch)
        if gateway and (preset := preset_for(spec)):
            await save_session(attempt, preset.session_paths, gateway.token, self._hub.scrub)
        return summary


class _AcpAttempt:
    """One run of an agent's program, which is given one prompt."""

    def __init__(self, attempt: Attempt, gateway: "Gateway | None") -> None:
        self._attempt, self._gateway = attempt, gateway
        self._meter, self._name = attempt.allowance, attempt.trial.agent.name
        self._updates = Updates(attempt.allowance, gateway)
        self._channel = Channel(self._updates.read)

    async def finish(self, sandbox: Sandbox, launch: AgentLaunch) -> str:
        """Run the agent to its end and return its summary, or raise `Stop`."""
        channel, limits, cwd = self._channel, self._meter.limits, str(self._attempt.workspace)
        script, env = launch.script(limits, self._gateway, self._attempt.mcp_servers)
        async with (
            channel.running(sandbox, script, env),
            _connected(channel, cwd, self._attempt.mcp_servers) as client,
        ):
            # With the clock running, an agent that hangs here would score a zero.
            with self._meter.paused():
                async with _starting(self._name, channel, limits):
                    prompt = await self._open_session(client)
            try:
                reason = await self._prompt(client, prompt)
            except (ProtocolError, ConnectionError) as error:
                raise self._failure(await _describe(error, channel)) from None
            finally:
                await self._updates.finish()
                if self._gateway and not self._gateway.calls and self._updates.has_used_tools:
                    text = f"{self._name} did not call the gateway, so its cost is unknown"
                    await self._meter.emit(Noted("warning", f"{text}; {GATEWAY_HINT}"))
                    await self._meter.emit(Metered(UNKNOWN_USAGE))
            summary = self._outcome(reason)
            if self._attempt.save_session:
                with self._meter.paused():  # an agent may write its session as it exits
                    await channel.stop()
        return summary

    async def _open_session(self, client: "Client") -> str:
        """Resume the earlier session or start a new one, and return the prompt to send."""
        if version := await client.initialize():
            await self._meter.emit(Identified(one_line(version, 100)))
        session, prompt = session_to_resume(self._attempt)
        if session and await client.resume_session(session):
            if prompt == RESUME_PROMPT:  # an agent may have dropped the prompt that was cancelled
                prompt = f"{prompt} The task was:\n\n{self._attempt.prompt}"
        else:
            if session:
                await self._meter.emit(LOST_SESSION)
            await client.new_session()
            prompt = first_prompt(self._attempt)
        await self._meter.emit(Identified(session=client.session))
        if level := reasoning_level(self._attempt.trial.agent):
            await client.set_reasoning(level)
        return prompt

    async def _prompt(self, client: "Client", prompt: str) -> str:
        """Send the prompt and return the stop reason. If the trial ends first, tell the agent."""
        channel, gateway, limits = self._channel, self._gateway, self._meter.limits
        preset = preset_for(self._attempt.trial.agent)
        await self._meter.emit(Prompted("user", prompt))
        self._updates.session = client.session
        turn = asyncio.create_task(client.prompt(prompt))
        try:
            waiting = wait_unless_idle(turn, self._name, limits, gateway, lambda: channel.lines)
            await (gateway.watch(waiting) if gateway else waiting)
            return turn.result()
        finally:
            try:
                # An agent that stops by itself leaves a complete session to resume.
                if not turn.done() and not (preset and preset.forgets_when_cancelled):
                    with self._meter.paused():
                        await client.cancel()
                        if (await asyncio.wait([turn], timeout=GRACE_SECONDS))[0]:
                            await channel.stop()
            finally:
                turn.cancel()
                await asyncio.gather(turn, return_exceptions=True)

    def _outcome(self, reason: str) -> str:
        """Return the summary if the agent submitted, or raise a `Stop` that says why it did not."""
        gateway, summary = self._gateway, self._updates.summary
        # Some agents pass a provider's error on as their message, and end their turn as usual.
        if gateway and gateway.failure:
            raise gateway.failure
        if reason != "end_turn":
            raise stop_for(self._name, reason)
        if gateway and not self._has_worked():
            raise self._failure(f'said "{one_line(summary, 1000)}" and ended its turn')
        return summary

    def _has_worked(self) -> bool:
        """Return whether a model has answered in this attempt, or the agent has used a tool."""
        return bool(self._gateway and self._gateway.steps) or self._updates.has_used_tools

    def _failure(self, what_happened: str) -> Stop:
        """Return the ending of an agent that failed after it was prompted."""
        gateway, message = self._gateway, f"{self._name} {what_happened}"
        if gateway and (stop := gateway.failure or gateway.side_failure):
            return stop
        if self._has_worked():
            return Stop(ExitStatus.AGENT_ERROR, message)
        hint = (
            GATEWAY_HINT if gateway else "give it a model, or the key and the hosts that it needs"
        )
        return Stop(ExitStatus.REQUEST_ERROR, f"before its model had answered, {message}", hint)


async def probe(sandbox: Sandbox, launch: AgentLaunch) -> str | None:
    """Start an agent and return its version, or raise `InfrastructureError`. No model is called."""

    async def ignore(_update: object) -> None:
        return

    channel, limits = Channel(ignore), Limits()
    try:
        async with (
            channel.running(sandbox, *launch.script(limits, None, {})),
            _connected(channel, "/", {}) as client,
            _starting(launch.spec.name, channel, limits),
        ):
            return await client.initialize()
    except Stop as stop:
        raise InfrastructureError(stop.message, stop.hint) from None


@asynccontextmanager
async def _connected(
    channel: Channel, cwd: str, commands: Mapping[str, Sequence[str]]
) -> AsyncIterator["Client"]:
    """Yield a client on a channel. `commands` start the MCP servers that its session gets."""
    from bakeoff.agents.acp.client import Client

    servers = [
        {"name": name, "command": command[0], "args": command[1:], "env": []}
        for name, command in commands.items()
    ]
    client = Client(channel, cwd, servers)
    try:
        yield client
    finally:
        await client.close()


@asynccontextmanager
async def _starting(name: str, channel: Channel, limits: Limits) -> AsyncIterator[None]:
    """Limit the time of the handshake, and turn any failure in it into a set-up error."""
    seconds, hint = limits.command_timeout_seconds or _LONGEST_START_SECONDS, START_HINT
    try:
        async with asyncio.timeout(seconds):
            yield
            return
    except TimeoutError:
        output = _output(channel, await channel.stop())
        what_happened = f"opened no ACP session in {duration(seconds)}{output}"
        hint += "; if it is only slow, raise --timeout"
    except (ProtocolError, ConnectionError) as error:
        try:
            what_happened = await _describe(error, channel)
        except Stop as stop:
            what_happened, hint = f"was stopped: {stop.message}", stop.hint or hint
        if isinstance(error, ProtocolError) and error.code is not None:
            hint = GATEWAY_HINT
    raise Stop(ExitStatus.REQUEST_ERROR, f"the agent could not start: {name} {what_happened}", hint)


async def _describe(error: Exception, channel: Channel) -> str:
    """Describe how the agent failed. If a limit or the sandbox ended it, raise that error."""
    if isinstance(error, ProtocolError):
        return one_line(str(error), 1000)
    completed = await channel.stop()
    return f"exited with {completed.exit_code}{_output(channel, completed)}"


def _output(channel: Channel, completed: Completed) -> str:
    """Return the end of what the agent printed besides its messages, to follow a sentence."""
    printed = one_line(f"{channel.noise[-300:]} {completed.errors[-1000:]}", 1400)
    return f": {printed}" if printed else ""
