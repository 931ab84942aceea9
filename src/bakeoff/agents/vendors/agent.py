"""Run a vendor's CLI in a trial's sandbox, and decide how the run ended."""

import asyncio
import shlex
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from bakeoff.agents.vendors.access import resolve_access
from bakeoff.agents.vendors.adapter import HeadlessRun, adapter_for
from bakeoff.agents.vendors.idle import wait_unless_idle
from bakeoff.agents.vendors.listener import LoginRun, OutputListener
from bakeoff.agents.vendors.outages import LoginRetryPolicy
from bakeoff.agents.vendors.programs import find_program, read_version
from bakeoff.agents.vendors.sessions import (
    LOST_SESSION,
    RESUME_PROMPT,
    first_prompt,
    last_session,
    save_session,
    session_to_resume,
)
from bakeoff.core.errors import UsageError
from bakeoff.core.events import Identified, Prompted
from bakeoff.core.isolation import Completed, SandboxExtras
from bakeoff.core.outcomes import ExitStatus, Stop
from bakeoff.core.protocols import Attempt, Sandbox
from bakeoff.core.text import one_line
from bakeoff.core.usage import Usage
from bakeoff.llm import ModelHub

if TYPE_CHECKING:
    from bakeoff.llm.gateway import Gateway

_RETRY_POLLS = 2
"""After this many idle polls, a CLI that is waiting to retry a call is ended, and Bakeoff waits."""

_versions: dict[tuple[str | None, ...], str | None] = {}
"""The version of each CLI, by image, file time and command, so that it is read only once."""


class VendorAgent:
    """The agent that runs a vendor's CLI, behind the gateway unless the CLI uses a login."""

    def __init__(self, hub: ModelHub) -> None:
        self._hub = hub

    async def work(self, attempt: Attempt) -> str:
        summary, token = await self._run(attempt)
        if token:
            paths = adapter_for(attempt.trial.agent.kind).session_paths
            await save_session(attempt, paths, token, self._hub.scrub)
        return summary

    async def _run(self, attempt: Attempt) -> tuple[str, str | None]:
        """Run the CLI. Return its summary, and the token that its saved session must not hold.

        The token is None if an earlier attempt may have used a login that is no longer known.
        """
        from bakeoff.llm.gateway import Gateway

        spec, meter = attempt.trial.agent, attempt.allowance
        try:  # preflight checked these, but a login may have expired while the trial was queued
            program = find_program(spec)
            access = resolve_access(spec, self._hub, meter.limits)
        except UsageError as error:
            raise Stop(ExitStatus.REQUEST_ERROR, error.message, error.hint) from None
        image = attempt.trial.task.environment.image
        command, mounts = program.in_sandbox(in_image=bool(image))
        login = access.login
        extras = SandboxExtras(mounts, login.env, login.hosts) if login else SandboxExtras(mounts)
        async with AsyncExitStack() as stack:
            sandbox = await stack.enter_async_context(attempt.sandbox(extras))
            installed = str(program.path.stat().st_ctime_ns)  # a CLI may be updated during a run
            version_key = (image, image and attempt.trial.task.base, installed, *command)
            if version_key not in _versions:
                _versions[version_key] = await read_version(sandbox, command)
            await meter.emit(Identified(_versions[version_key]))
            await _install_skills(attempt, sandbox)
            gateway = login_run = None
            if login:
                login_run = LoginRun(login.token, LoginRetryPolicy(self._hub, spec, meter))
            else:
                gateway = Gateway(self._hub, access.spec, meter, open_network=attempt.open_network)
                await stack.enter_async_context(gateway.serving(await sandbox.listen()))
            summary = await _CliAttempt(attempt, sandbox, command, gateway, login_run).finish()
            if gateway:
                return summary, gateway.token
            return summary, login.token if login and not attempt.trial.history else None


async def _install_skills(attempt: Attempt, sandbox: Sandbox) -> None:
    """Copy the skills of the agent's variant to where its CLI looks for them."""
    if attempt.skills:
        folder = f"~/{adapter_for(attempt.trial.agent.kind).skills_folder}"
        source = shlex.quote(f"{attempt.skills}/.")
        completed = await sandbox.run(f"mkdir -p {folder} && cp -R {source} {folder}")
        if completed.exit_code:
            message = f"the skills cannot be copied to {folder}: {one_line(completed.output)}"
            raise Stop(ExitStatus.REQUEST_ERROR, message, "make the sandbox's home writable")


class _CliAttempt:
    """One attempt of a CLI at a trial, in a sandbox that is already open."""

    def __init__(
        self,
        attempt: Attempt,
        sandbox: Sandbox,
        command: list[str],
        gateway: "Gateway | None",
        login: LoginRun | None,
    ) -> None:
        self._attempt = attempt
        self._adapter = adapter_for(attempt.trial.agent.kind)
        self._sandbox = sandbox
        self._command = command
        self._gateway = gateway
        self._login = login

    async def finish(self) -> str:
        """Run the CLI to its end and return its summary, or raise `Stop`.

        An interrupted session, or that of the candidate under revision, is resumed if the CLI
        still has it. Otherwise a new one is started.
        """
        attempt = self._attempt
        steps = attempt.allowance.used.steps
        session, message = session_to_resume(attempt)
        if session and not last_session(attempt.trial.history):
            await attempt.allowance.emit(Identified(session=session))
        if session:
            listener, completed = await self._run_through_outages(message, session)
            reached_model = attempt.allowance.used.steps > steps or self._provider_error(listener)
            if reached_model or listener.transcript.finished:
                return self._outcome(listener, completed)
            await attempt.allowance.emit(LOST_SESSION)
        return self._outcome(*await self._run_through_outages(first_prompt(attempt), None))

    async def _run_through_outages(
        self, prompt: str, session: str | None
    ) -> tuple[OutputListener, Completed]:
        """Run the CLI. Under a login, run it again when a usage limit or an outage is over."""
        if not self._login:
            return await self._start(prompt, session)
        retries, meter = self._login.retries, self._attempt.allowance
        while True:
            await retries.wait_to_start()
            steps = meter.used.steps
            listener, completed = await self._start(prompt, session)
            transcript = listener.transcript
            if (transcript.finished and not completed.exit_code) or not transcript.failure:
                return listener, completed
            listener.refund_failed_call()
            if not await retries.should_retry(transcript.failure):
                return listener, completed
            if meter.used.steps > steps and transcript.session:
                prompt, session = RESUME_PROMPT, transcript.session

    async def _start(self, prompt: str, session: str | None) -> tuple[OutputListener, Completed]:
        """Run the CLI once with a prompt, resuming `session` if it is given."""
        attempt, gateway = self._attempt, self._gateway
        origin, token = (gateway.origin, gateway.token) if gateway else (None, "")
        headless_run = HeadlessRun(
            attempt.trial.agent,
            attempt.allowance.limits,
            origin,
            token,
            session,
            self._command,
            attempt.mcp_servers,
        )
        invocation = self._adapter.headless(headless_run)
        script = f"{invocation.prelude}\n{shlex.join([*self._command, *invocation.arguments])}"
        await attempt.allowance.emit(Prompted("user", prompt))
        async with OutputListener(attempt, self._adapter, self._login, session) as listener:
            running = self._sandbox.run(
                script, env=invocation.env, stdin=prompt, split=True, on_line=listener.on_line
            )
            work = asyncio.ensure_future(gateway.watch(running) if gateway else running)
            try:
                completed = await self._wait_unless_idle(work, listener)
            finally:
                work.cancel()
                await asyncio.gather(work, return_exceptions=True)
        if gateway:
            await gateway.reprice(listener.transcript.reported_costs())
        listener.transcript.failure = self._adapter.read_failure(listener.transcript, completed)
        return listener, completed

    async def _wait_unless_idle(
        self, work: "asyncio.Future[Completed]", listener: OutputListener
    ) -> Completed:
        """Wait until the CLI has ended, or is only waiting to retry a call under a login."""

        def awaits_retry(idle_polls: int) -> bool:
            listener.read_log()
            return bool(self._login and listener.transcript.failure) and idle_polls >= _RETRY_POLLS

        limits, title = self._attempt.allowance.limits, self._adapter.title
        await wait_unless_idle(
            work, title, limits, self._gateway, lambda: listener.lines, awaits_retry
        )
        return work.result() if work.done() else Completed(1, "")

    def _provider_error(self, listener: OutputListener) -> Stop | None:
        """Return the provider's error, if a failed model call may explain why the CLI ended."""
        failure, gateway = listener.transcript.failure, self._gateway
        if not gateway:
            return self._login.retries.to_stop(failure) if self._login and failure else None
        if stop := gateway.failure or gateway.side_failure:
            return stop
        # The gateway sees every failed call, but only the CLI knows that it gave up at a refusal.
        if failure and failure.kind == "unusable" and self._attempt.trial.agent.endpoint:
            return failure.to_stop(self._attempt.trial.agent.endpoint, listener.redact)
        return None

    def _outcome(self, listener: OutputListener, completed: Completed) -> str:
        """Return the CLI's summary if it succeeded, or raise a `Stop` that says why it failed."""
        transcript, title = listener.transcript, self._adapter.title
        used = self._attempt.allowance.used
        answered = used.steps or used.usage != Usage()  # without tools, no call counts as a step
        failed = completed.exit_code or (self._gateway and self._gateway.failure)
        if transcript.finished and answered and not failed:
            return transcript.summary.strip()
        if provider_error := self._provider_error(listener):
            raise provider_error
        detail = one_line(transcript.error or listener.redact(completed.errors)[-1000:], 1000)
        if not used.steps:
            raise Stop(
                ExitStatus.REQUEST_ERROR,
                f"{title} ended with {completed.exit_code} before its model had answered: {detail}",
                "check its model and extra_args; `bakeoff doctor` says whether it is ready",
            )
        raise Stop(ExitStatus.AGENT_ERROR, f"{title} ended with {completed.exit_code}: {detail}")
