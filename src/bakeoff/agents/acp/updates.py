"""Read the `session/update` notifications that an ACP agent sends while it works.

The gateway writes the transcript, so these usually supply only the summary. They are the
transcript of an agent whose model calls do not pass through the gateway.
"""

from typing import TYPE_CHECKING

from bakeoff.agents.vendors.transcript import Transcript
from bakeoff.core.events import Observed
from bakeoff.core.files import MB
from bakeoff.core.trial_meter import TrialMeter
from bakeoff.llm.payloads import as_dict, as_dicts, as_str

if TYPE_CHECKING:
    from bakeoff.llm.gateway import Gateway

_MAX_STEP_CHARACTERS = MB


class Updates:
    """Turns the updates about one prompt into a summary and, if need be, trial events."""

    def __init__(self, meter: TrialMeter, gateway: "Gateway | None") -> None:
        self.session: str | None = None
        """The session that has been prompted. Earlier updates only replay a past attempt."""
        self.has_used_tools = False
        self._meter, self._gateway = meter, gateway
        self._transcript = Transcript()
        self._characters = 0

    @property
    def summary(self) -> str:
        """The agent's last message."""
        return self._transcript.summary.strip()

    async def read(self, params: object) -> None:
        """Handle one update. Raise `Stop` if the trial has reached a limit."""
        if not self.session or as_dict(params).get("sessionId") != self.session:
            return
        transcript, update = self._transcript, as_dict(as_dict(params).get("update"))
        kind, call_id = update.get("sessionUpdate"), as_str(update.get("toolCallId"))
        text = as_str(as_dict(update.get("content")).get("text"))
        text = text[: max(_MAX_STEP_CHARACTERS - self._characters, 0)]
        self._characters += len(text)
        if kind == "agent_message_chunk":
            transcript.add_text(text, delta=True)
        elif kind == "agent_thought_chunk":
            transcript.add_reasoning(text)
        elif kind == "tool_call":
            name = as_str(update.get("name") or update.get("title")) or "tool"
            transcript.add_call(call_id, name, update.get("rawInput") or {})
            for calling in transcript.take_started_calls():
                if not (self._gateway and self._gateway.calls):
                    await self._meter.emit(calling)
        if call_id and update.get("status") in ("completed", "failed"):
            self.has_used_tools, self._characters = True, 0
            blocks = (as_dict(item.get("content")) for item in as_dicts(update.get("content")))
            output = "\n".join(as_str(block.get("text")) for block in blocks)
            transcript.add_result(call_id, output or update.get("rawOutput") or "")
            if await self._record():
                await self._meter.permit()

    async def finish(self) -> None:
        """Record the last step, unless no tool was used: a lone message may be an error."""
        self._transcript.end_step()
        if self.has_used_tools:
            await self._record()

    async def _record(self) -> bool:
        """Emit the new events and return True, or return False if the gateway records them."""
        events, self._transcript.events = self._transcript.events, []
        if self._gateway and self._gateway.calls:
            return False
        for event in events:
            if isinstance(event, Observed):
                event = Observed(event.text[:_MAX_STEP_CHARACTERS], event.call_id)
            await self._meter.emit(event)
        return True
