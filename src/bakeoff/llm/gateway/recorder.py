"""Write a trial's transcript and spend from its model calls, the same way for every agent."""

from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace

from bakeoff.core.acp import preset_program
from bakeoff.core.agent import NO_REASONING, AgentSpec
from bakeoff.core.events import Metered, Noted, Observed, Replied
from bakeoff.core.trial_meter import TrialMeter
from bakeoff.core.usage import Usage
from bakeoff.llm.call_costs import CallCosts, Exchange
from bakeoff.llm.gateway.calls import ModelCall
from bakeoff.llm.prices import unknown_cost_warning

_MAX_NOTES = 50


class CallRecorder:
    """Emits transcript events for the requests and replies that pass through one gateway."""

    def __init__(self, spec: AgentSpec, meter: TrialMeter) -> None:
        self.steps = 0
        self.costs = CallCosts(spec, meter)
        self._spec = spec
        self._meter = meter
        self._pending: dict[str | None, str | None] = {}
        """The tool name of each call that awaits a result, by call id.

        The key None stands for a reply without calls, which the next user message answers.
        """
        self._notes: set[Noted] = set()
        self._may_use_no_tools = spec.kind == "acp" and not preset_program(spec.command)

    def is_step(self, call: ModelCall) -> bool:
        """Return whether a call is a step of the agent's work.

        Vendor CLIs also make side calls, such as for a title, which offer no tools. Each call of an
        unknown ACP agent is a step until one offers tools, since it may never offer any.
        """
        if call.is_free or call.is_compaction:
            return False
        if self._spec.kind == "command":
            return True
        if offers_tools := call.wire.offers_tools(call.request):
            self._may_use_no_tools = False
        return offers_tools or self._may_use_no_tools

    async def record_request(self, call: ModelCall) -> None:
        """Record the tool results in a request that have not been recorded yet."""
        if not (is_step := self.is_step(call)) and not self._pending:
            return
        for text, call_id, tool_name in call.wire.find_tool_results(call.request):
            # A compaction may be the only call that holds a tool's result. Skip its other input.
            if not is_step and (call_id is None or call_id not in self._pending):
                continue
            if tool_name and call_id not in self._pending:
                call_id = next(
                    (id_ for id_, name in self._pending.items() if name == tool_name), ""
                )
            if call_id in self._pending:
                del self._pending[call_id]
                await self._meter.emit(Observed(text, call_id))
        if is_step and not self.steps:
            await self._check_model_and_reasoning(call)

    async def record_refusal(self, message: str) -> None:
        """Warn that a call was refused. Warnings are limited, as the agent can vary their text."""
        if len(self._notes) < _MAX_NOTES:
            await self._note_once(Noted("warning", message))

    def reserved(self, call: ModelCall) -> AbstractAsyncContextManager[None]:
        """Hold the likely cost of a call while it is sent and recorded."""
        if call.is_free:
            return nullcontext()
        return self.costs.reserved(call.endpoint.model, len(call.body))

    async def record_reply(self, call: ModelCall, exchange: Exchange) -> None:
        """Record a reply and its cost."""
        if call.is_free and not call.wire.find_usage(exchange.body):
            return
        usage, reply = self.costs.of_reply(exchange), call.wire.parse_reply(exchange.body)
        if self.is_step(call):
            await self._record_step(reply.to_event(usage))
        else:
            await self._meter.emit(Metered(reply.correct_usage(usage)))
        await self._warn_if_unpriced(call, usage)

    async def record_failure(
        self, call: ModelCall, exchange: Exchange, error: BaseException | None
    ) -> None:
        """Record the cost of a call that gave no reply, unless it was not billed."""
        if not call.is_free and (usage := self.costs.of_failure(exchange, error)):
            await self._meter.emit(Metered(usage, failed=True))
            await self._warn_if_unpriced(call, usage)

    async def _warn_if_unpriced(self, call: ModelCall, usage: Usage) -> None:
        if usage.cost_usd is None and self._meter.limits.max_cost_usd:
            await self._note_once(unknown_cost_warning(call.endpoint.model))

    async def _record_step(self, reply: Replied) -> None:
        self.steps += 1
        calls = tuple(
            replace(call, arguments="{}") if call.arguments in ("", "null") else call
            for call in reply.calls
        )
        self._pending.pop(None, None)
        self._pending |= {call.id: call.name for call in calls} if calls else {None: None}
        await self._meter.emit(replace(reply, calls=calls))

    async def _check_model_and_reasoning(self, call: ModelCall) -> None:
        """Add a note if the request does not use the configured model or reasoning level.

        An agent may silently ignore either setting, and the report would still be labelled with it.
        """
        spec, model = self._spec, call.endpoint.model
        if spec.endpoint and model != spec.endpoint.model:
            await self._note_once(Noted("info", f"{spec.name} calls the model {model}"))
        if spec.reasoning != NO_REASONING and not call.wire.asks_for(call.request, spec.reasoning):
            text = f'{spec.name} did not ask {model} for the reasoning level "{spec.reasoning}"'
            await self._note_once(Noted("warning", text))

    async def _note_once(self, note: Noted) -> None:
        if note not in self._notes:
            self._notes.add(note)
            await self._meter.emit(note)
