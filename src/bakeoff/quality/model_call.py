"""Asks a model one question about a task, within the command's budget."""

from collections.abc import Mapping
from dataclasses import dataclass

from bakeoff.core.agent import AgentSpec
from bakeoff.core.events import Event, Noted, Prompted, Released, Reserving
from bakeoff.core.trial_meter import TrialMeter
from bakeoff.core.usage import Usage
from bakeoff.engine.run import Run
from bakeoff.engine.runtime import Runtime
from bakeoff.llm import Conversation, ModelClient
from bakeoff.llm.errors import UnusableReply
from bakeoff.llm.output_limit import is_overrun

MAX_PART_CHARACTERS = 30_000


@dataclass
class TaskModelCall:
    """The requests to a model about one task. `usage` is their sum, even if they fail."""

    runtime: Runtime
    run: Run
    agent: AgentSpec
    usage: Usage = Usage()

    async def complete(self, system: str, parts: Mapping[str, str]) -> tuple[str, str]:
        """Return the model's reply to the named `parts`, and why it is unusable or else "".

        Raise `Stop` if the call fails or the budget is used up.
        """
        project = self.runtime.project
        sections = (
            f"<{name}>\n{part[:MAX_PART_CHARACTERS]}\n</{name}>" for name, part in parts.items()
        )
        conversation = Conversation()
        conversation.add(Prompted("system", system))
        conversation.add(Prompted("user", "\n\n".join(sections)))
        limits, has_budget = project.options.limits(), project.meter.has_budget
        meter = TrialMeter(limits, self._emit, has_budget=has_budget)
        client = ModelClient(self.runtime.hub, self.agent, meter)
        try:
            reply = await client.ask(conversation)
            await meter.emit(reply)
            if is_overrun(reply) and limits.max_output_tokens is None:
                conversation.overruns += 1  # ask once more, with the next larger limit
                reply = await client.ask(conversation)
                await meter.emit(reply)
        except UnusableReply as stop:  # it is about this task, so the others need not stop
            return "", stop.message
        finally:
            project.meter.release_all(self._owner)
        written = reply.text.rpartition("</think>")[2].strip()
        return written, "its reply was empty or cut off" if reply.cut_off or not written else ""

    @property
    def _owner(self) -> str:
        return f"model call {id(self)}"

    async def _emit(self, event: Event) -> bool:
        project = self.runtime.project
        if isinstance(event, Reserving | Released):
            return await project.meter.answer(event, self.agent, self._owner)
        if usage := project.meter.record(event, self.agent):
            self.usage += usage
            self.run.charge(usage)
        if isinstance(event, Noted) and event.topic in ("outage", "warning"):
            project.observer.warning(event.text)
        return not project.meter.is_over_budget
