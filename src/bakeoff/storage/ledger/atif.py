"""Exports a transcript as ATIF, the trajectory format that Harbor and its viewers read."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, TypeAlias

from bakeoff.core.events import (
    Event,
    Observed,
    Prompted,
    Replied,
    Running,
    ToolCall,
    since_restart,
)
from bakeoff.core.records import TrialRecord
from bakeoff.core.usage import Usage
from bakeoff.core.version import FORMAT_VERSION, VERSION

Json: TypeAlias = dict[str, Any]


def trajectory(record: TrialRecord, events: Sequence[Event]) -> Json:
    """Return a trial's ATIF document.

    Its steps are those since the last restart, but its totals cover all attempts.
    """
    transcript = _Transcript()
    for event in since_restart(events):
        transcript.add(event)
    if not transcript.steps:  # ATIF requires at least one step
        transcript.begin(Event(), "system", "The agent left no transcript.")
    agent = record.agent
    own_version = VERSION if agent.kind in ("builtin", "reference", "idle") else "unknown"
    totals = {f"total_{name}": value for name, value in _metrics(record.usage).items()}
    return {
        "schema_version": "ATIF-v1.8",
        "session_id": record.id,
        "agent": _without_none(
            name=agent.name,
            version=record.agent_version or own_version,
            model_name=agent.model,
            extra={"kind": agent.kind, "reasoning": agent.reasoning},
        ),
        "steps": transcript.steps,
        "final_metrics": {**totals, "total_steps": len(transcript.steps)},
        "extra": {
            "version": FORMAT_VERSION,
            "task": record.task,
            "task_version": record.task_version,
            "exit_status": record.exit_status,
            "message": record.message,
        },
    }


class _Transcript:
    """Groups events into ATIF steps, where a result belongs to the step that made the call."""

    def __init__(self) -> None:
        self.steps: list[Json] = []
        self._callers: dict[str | None, Json] = {}
        """The step that made each call, by the call's id."""
        self._last_command_id: str | None = None
        """The id for a result that names no call."""

    def add(self, event: Event) -> None:
        match event:
            case Prompted():
                self.begin(event, event.role, event.text)
            case Replied():
                step = self.begin(event, "agent", event.text)
                step |= _without_none(
                    reasoning_content=event.reasoning or None,
                    metrics=event.usage and _metrics(event.usage),
                )
                for call in event.calls:
                    self._call(step, call)
            case Running() if event.call_id not in self._callers:  # a fenced block is a call too
                self._last_command_id = event.call_id or f"command_{len(self._callers) + 1}"
                call = ToolCall(
                    self._last_command_id, "bash", json.dumps({"command": event.command})
                )
                self._call(self._agent_step(event), call)
            case Observed():
                self._observe(event)

    def begin(self, event: Event, source: str, message: str) -> Json:
        """Add a step and return it."""
        step = _without_none(
            step_id=len(self.steps) + 1,
            timestamp=datetime.fromtimestamp(event.time, UTC).isoformat() if event.time else None,
            source=source,
            message=message,
        )
        self.steps.append(step)
        self._last_command_id = None
        return step

    def _agent_step(self, event: Event) -> Json:
        """Return the last step if it is the agent's, or else a new one that is."""
        if self.steps and self.steps[-1]["source"] == "agent":
            return self.steps[-1]
        command_id, step = self._last_command_id, self.begin(event, "agent", "")
        self._last_command_id = command_id
        return step

    def _call(self, step: Json, call: ToolCall) -> None:
        self._callers[call.id] = step
        step.setdefault("tool_calls", []).append(
            {"tool_call_id": call.id, "function_name": call.name, "arguments": _arguments(call)}
        )

    def _observe(self, event: Observed) -> None:
        call_id = event.call_id or self._last_command_id
        caller = self._callers.get(call_id)
        result = _without_none(
            source_call_id=call_id if caller else None,
            content=event.text,
            extra=_without_none(exit_code=event.exit_code, timed_out=event.timed_out or None)
            or None,
        )
        step = caller or self._agent_step(event)
        step.setdefault("observation", {"results": []})["results"].append(result)


def _arguments(call: ToolCall) -> Json:
    """Return a tool call's arguments as the JSON object that ATIF requires.

    Anything else that the model wrote is kept under the key "unparsed".
    """
    try:
        parsed = json.loads(call.arguments)
        json.dumps(parsed, allow_nan=False)
    except (ValueError, RecursionError):
        parsed = None
    return parsed if isinstance(parsed, dict) else {"unparsed": call.arguments}


def _metrics(usage: Usage) -> Json:
    return _without_none(
        prompt_tokens=usage.prompt_tokens,
        completion_tokens=usage.completion_tokens,
        cached_tokens=usage.cached_tokens,
        cost_usd=usage.cost_usd,
    )


def _without_none(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
