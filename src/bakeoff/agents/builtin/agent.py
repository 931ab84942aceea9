"""The built-in agent, and its loop, which serves both trials and chat.

The loop's state is derived from recorded events alone, so a killed run resumes by replaying them.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from typing import TypeAlias

from bakeoff.agents.builtin.protocol import (
    BASH,
    SUBMIT,
    Action,
    format_observation,
    parse_actions,
    read_submission,
    render_prompt,
    system_prompt,
)
from bakeoff.core.agent import AgentSpec, Limits
from bakeoff.core.events import Event, Observed, Prompted, Replied, Running, Started
from bakeoff.core.files import MAX_INSTRUCTION_BYTES
from bakeoff.core.isolation import Completed
from bakeoff.core.outcomes import ExitStatus, Limit, Stop
from bakeoff.core.protocols import Attempt, Sandbox
from bakeoff.core.trial_meter import TrialMeter
from bakeoff.llm import Conversation, ModelClient, ModelHub
from bakeoff.llm.client import OnText
from bakeoff.llm.output_limit import has_no_answer

Execute: TypeAlias = Callable[[str], Awaitable[Completed]]
"""Runs one shell command."""
Review: TypeAlias = Callable[[Action], Awaitable[Action]]
"""Lets the user approve a command, replace it, or refuse it by setting the action's `error`."""

MAX_MALFORMED_REPLIES = 3
MAX_UNANSWERED_REPLIES = 4
"""How many replies in a row may be all thinking: enough to try each default output limit."""


class AgentLoop:
    """Asks the model for a command, runs it, shows the model the result, and repeats.

    `history` holds the events to resume from. `attended` means that a user is present, as in chat.
    """

    def __init__(
        self,
        hub: ModelHub,
        spec: AgentSpec,
        meter: TrialMeter,
        history: Iterable[Event],
        *,
        attended: bool = False,
    ) -> None:
        self.conversation = Conversation()
        self.client = ModelClient(hub, spec, meter, BASH if spec.actions == "tools" else None)
        self._scrub = hub.scrub
        self._mode = spec.actions
        self._meter = meter
        self._attended = attended
        self._pending: deque[Action] = deque()
        self._running: str | None = None
        self._malformed = self._unanswered = 0
        self._answer: str | None = None
        self._seen_before_submit: tuple[str, ...] = ()
        """The commands before the latest ignored submit, whose output the model has now seen."""
        for event in history:
            self._apply(event)

    async def run(
        self, execute: Execute, review: Review | None = None, on_text: OnText | None = None
    ) -> str:
        """Run until the model submits or, in chat, answers the user, and return that text.

        Raise `Stop` at a limit, after a lasting API error, or after too many malformed replies.
        """
        while self._answer is None:
            if self._pending:
                await self.record(await self._run_action(self._pending[0], execute, review))
            elif self._malformed >= MAX_MALFORMED_REPLIES:
                message = f"the model gave {self._malformed} malformed replies in a row"
                raise Stop(ExitStatus.FORMAT_ERROR, message, "try the other kind of --actions")
            elif self._unanswered >= MAX_UNANSWERED_REPLIES:
                message = f"thinking used up the output limit of {self._unanswered} replies"
                hint = "raise --max-output-tokens, or lower --reasoning"
                raise Stop(ExitStatus.LIMITS_EXCEEDED, message, hint, Limit.OUTPUT)
            else:
                reply = await self.client.ask(self.conversation, on_text)
                await self.record(reply)
                await self.client.warn_if_unpriced(reply.usage)
        return self._answer

    async def record(self, event: Event) -> None:
        """Write an event to the transcript, without API keys, and then apply it to the state."""
        if isinstance(event, Prompted | Observed):
            event = replace(event, text=self._scrub(event.text))
        await self._meter.emit(event)
        self._apply(event)

    async def skip_pending(self) -> None:
        """Give each pending command a result without running it, so that a prompt can follow."""
        while self._pending:
            action = self._pending[0]
            if self._running:
                text = render_prompt("cut_off")
            else:
                text = action.error or render_prompt("not_run")
            await self.record(Observed(text, action.call_id))
        if self._attended and self._running:  # the user's own command
            await self.record(Observed(render_prompt("cut_off")))

    async def _run_action(
        self, action: Action, execute: Execute, review: Review | None
    ) -> Observed:
        """Run one action and return its result, or return its error without running anything."""
        if self._running:  # it was started before a kill, and running it twice may not be safe
            return Observed(render_prompt("cut_off"), action.call_id)
        if review and not action.error:
            action = await review(action)
        if action.error:
            return Observed(action.error, action.call_id)
        await self.record(Running(self._scrub(action.command), action.call_id))
        completed = await execute(action.command)
        return Observed(completed.output, action.call_id, completed.exit_code, completed.timed_out)

    def _apply(self, event: Event) -> None:
        """Update the loop's state and the conversation with one new or replayed event."""
        match event:
            case Started(renewed=True):
                self._malformed = self._unanswered = 0
            case Prompted():
                self._malformed, self._unanswered, self._answer = 0, 0, None
            case Replied():
                self._pending = deque(parse_actions(event, self._mode, self._attended))
                self._count_replies_without_command(event)
                self._answer = None if self._pending else event.text
            case Running():
                self._running = event.command
            case Observed() if self._pending:
                action, ran, self._running = self._pending.popleft(), self._running, None
                text = format_observation(event)
                if not self._attended:
                    self._answer = read_submission(action.command, event)
                    # The model may have made up the output of the commands before its submit.
                    if self._answer is not None and action.before_submit not in (
                        (),
                        self._seen_before_submit,
                    ):
                        self._answer, self._seen_before_submit = None, action.before_submit
                        text = render_prompt("not_submitted", result=text)
                elif ran and ran != action.command:
                    text = render_prompt("edited", command=ran, result=text)
                event = replace(event, text=text)
            case Observed() if self._attended and self._running:  # the user's own command
                result = format_observation(event)
                text = render_prompt("user_command", command=self._running, result=result)
                event, self._running = replace(event, text=text), None
        self.conversation.add(event)

    def _count_replies_without_command(self, reply: Replied) -> None:
        """Count the consecutive replies that were all thinking, and those that were malformed."""
        if has_no_answer(reply):
            self._unanswered += 1
        elif self._pending and all(action.error for action in self._pending):
            self._malformed += 1
        else:
            self._malformed = self._unanswered = 0


class BuiltinAgent:
    """Runs `AgentLoop` on a trial's prompt in a sandbox, with no user present."""

    def __init__(self, hub: ModelHub) -> None:
        self._hub = hub

    async def work(self, attempt: Attempt) -> str:
        spec, limits = attempt.trial.agent, attempt.allowance.limits
        history = attempt.trial.history
        loop = AgentLoop(self._hub, spec, attempt.allowance, [*attempt.earlier, *history])
        if not loop.conversation.system:
            await loop.record(Prompted("system", system_prompt("trial", spec.actions, limits)))
        if loop.conversation.is_empty:
            await loop.record(Prompted("user", attempt.prompt))
        elif attempt.follow_up and not any(isinstance(event, Prompted) for event in history):
            await loop.skip_pending()
            await loop.record(Prompted("user", attempt.follow_up))
        async with attempt.sandbox() as sandbox:
            return await loop.run(lambda command: _execute(sandbox, command, limits))


async def _execute(sandbox: Sandbox, command: str, limits: Limits) -> Completed:
    """Run a command in the sandbox, and truncate its output unless it is a submission."""
    timeout, limit = limits.command_timeout_seconds, limits.output_characters
    if SUBMIT not in command or not limit:
        return await sandbox.run(command, timeout=timeout, limit=limit)
    # Read more than the limit, so that truncation cannot remove the marker or the summary.
    completed = await sandbox.run(command, timeout=timeout, limit=max(limit, MAX_INSTRUCTION_BYTES))
    result = Observed(completed.output, None, completed.exit_code, completed.timed_out)
    if len(completed.output) <= limit or read_submission(command, result) is not None:
        return completed
    head, tail = (
        completed.output[: limit // 2],
        completed.output[len(completed.output) - limit // 2 :],
    )
    return replace(completed, output=f"{head}\n[... output cut ...]\n{tail}")
