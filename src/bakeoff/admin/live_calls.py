"""`doctor --live`: runs a one-step trial of each agent, and says what its model call showed."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bakeoff.admin.findings import DoctorFinding
from bakeoff.agents.vendors import resolve_access
from bakeoff.config import Settings, user_settings_path
from bakeoff.core.agent import VENDORS, AgentSpec, Limits
from bakeoff.core.events import Event, Noted, Replied, Running
from bakeoff.core.example_models import LARGE_MODEL
from bakeoff.core.observer import Observer
from bakeoff.core.outcomes import ExitStatus
from bakeoff.core.records import TrialRecord
from bakeoff.core.result import Result
from bakeoff.core.task import Task
from bakeoff.core.text import count, dollars, one_line
from bakeoff.core.trial import Trial
from bakeoff.core.usage import CostSource, Usage
from bakeoff.engine.options import Options
from bakeoff.engine.project import Project
from bakeoff.engine.runtime import open_runtime
from bakeoff.llm import ModelHub, has_price, price_usage

_INSTRUCTION = "This is a connection test. Run the shell command `echo ready`, and do nothing else."
_LIMITS = Limits(steps=1, wall_seconds=180, retries=1, outage_wait_seconds=0)
_LOGIN_LIMITS = replace(_LIMITS, steps=3)
"""With a login, most CLIs report usage only when they end, which takes a second reply."""
_CLI_KINDS = (*VENDORS, "acp")
_CLI_PROMPT_TOKENS = 20_000
"""About the size of a CLI's own instructions and tools, which it sends with every call."""
_OTHER_PROMPT_TOKENS = 1000
_REPLY_TOKENS = 200
_ABOUT_THE_KEY = re.compile(
    r"\b40[123]\b|api.?key|quota|usage limit|log ?in\b|unauthori|authenticat", re.IGNORECASE
)


@dataclass(frozen=True)
class LiveCall:
    """One agent's test call: its expected and actual cost, and what it showed."""

    agent: str
    estimated_usd: float | None
    usage: Usage
    findings: Sequence[DoctorFinding]

    def to_json(self) -> dict[str, Any]:
        return {
            "agent": self.agent,
            "estimated_usd": self.estimated_usd,
            "cost_usd": self.usage.cost_usd,
            "cost_source": self.usage.cost_source,
            "prompt_tokens": self.usage.prompt_tokens,
            "completion_tokens": self.usage.completion_tokens,
        }


class _Recorder(Observer):
    """Keeps each trial's events. Passes on warnings, and never grants trust."""

    def __init__(self, outer: Observer) -> None:
        self.events: list[tuple[str, Event]] = []
        self._outer = outer

    def warning(self, text: str) -> None:
        self._outer.warning(text)

    def progressed(self, record: TrialRecord, event: Event) -> None:
        self.events.append((record.id, event))


async def call_each(
    agents: Sequence[AgentSpec], settings: Settings, options: Options, observer: Observer
) -> list[LiveCall]:
    """State the likely cost, and then let each agent make one call. No trial is kept."""
    recorder = _Recorder(observer)
    with (
        tempfile.TemporaryDirectory() as root,
        Project(options, recorder, Path(root), settings) as project,
    ):
        agents = [project.trust.prices.priced(agent) for agent in agents]
        task = Task("doctor", "1", _INSTRUCTION, project.store.put_tree({}))
        async with open_runtime(project, [task], agents, limits=_LIMITS) as runtime:
            observer.notice(_describe_cost(agents))
            observer.working("calling each agent's model")
            with project.start_run("doctor") as run:
                trials = [Trial(task, agent, _limits_for(agent, runtime.hub)) for agent in agents]
                records = await runtime.run_trials(run, trials)
                run.finish(Result("doctor", id=run.id))
    calls = []
    for agent, record in zip(agents, records, strict=True):
        events = [event for trial_id, event in recorder.events if trial_id == record.id]
        findings = [
            replace(finding, name=f"live {agent.name} {finding.name}")
            for finding in _examine(agent, record, events)
        ]
        calls.append(LiveCall(agent.name, _likely_cost(agent), record.usage, findings))
    return calls


def _limits_for(agent: AgentSpec, hub: ModelHub) -> Limits:
    has_login = agent.kind in VENDORS and resolve_access(agent, hub, _LIMITS).login
    return _LOGIN_LIMITS if has_login else _LIMITS


def _likely_cost(agent: AgentSpec, model: str | None = None) -> float | None:
    prompt = _CLI_PROMPT_TOKENS if agent.kind in _CLI_KINDS else _OTHER_PROMPT_TOKENS
    usage = Usage(prompt, 0, 0, _REPLY_TOKENS, cost_source=CostSource.UNKNOWN)
    return price_usage(usage, agent, model).cost_usd


def _describe_cost(agents: Sequence[AgentSpec]) -> str:
    parts = []
    for agent in agents:
        if (cost := _likely_cost(agent)) is None:
            example = dollars(_likely_cost(replace(agent, endpoint=None), LARGE_MODEL))
            parts.append(f"{agent.name} unknown (about {example} at the price of {LARGE_MODEL})")
        else:
            parts.append(f"{agent.name} about {dollars(cost)}")
    return f"making {count(len(agents), 'paid call')}, with this likely cost: {', '.join(parts)}"


def _examine(
    agent: AgentSpec, record: TrialRecord, events: Sequence[Event]
) -> Iterator[DoctorFinding]:
    """Yield the findings of an agent's live call, or only the reason why it got no reply."""
    replies = [event for event in events if isinstance(event, Replied)]
    if not replies:
        yield _explain_no_reply(record)
        return
    model = _called_model(agent, events)
    yield DoctorFinding("key", "ok", "accepted")
    yield DoctorFinding("model", "ok", f"{model or 'its default model'} replied")
    if agent.kind != "command":  # a command may use its model without tools
        ran = agent.kind == "builtin" and any(isinstance(event, Running) for event in events)
        has_call = agent.kind in _CLI_KINDS and any(reply.calls for reply in replies)
        yield _check_tools(agent, replies[0], ran or has_call)
    yield from _check_cost(agent, record.usage, model)


def _explain_no_reply(record: TrialRecord) -> DoctorFinding:
    """Return the finding for a trial that got no reply, named for the likely cause."""
    message, status = record.message or "the agent called no model", record.exit_status
    if status is ExitStatus.INTERRUPTED or status is None:
        return DoctorFinding("call", "failed", message, "raise --budget, or leave it out")
    hint = record.hint.replace(" to resume", "") or "check the agent's settings"
    if _ABOUT_THE_KEY.search(message):
        return DoctorFinding("key", "failed", message, hint)
    if status is not ExitStatus.REQUEST_ERROR:
        return DoctorFinding("call", "failed", message, hint)
    return DoctorFinding("tools" if "--actions" in hint else "model", "failed", message, hint)


def _called_model(agent: AgentSpec, events: Sequence[Event]) -> str | None:
    """Return the model's name. The gateway notes it when a CLI chooses one itself."""
    start = f"{agent.name} calls the model "
    texts = (event.text for event in events if isinstance(event, Noted))
    noted = next((text.removeprefix(start) for text in texts if text.startswith(start)), None)
    return noted or (agent.endpoint.model if agent.endpoint else None)


def _check_tools(agent: AgentSpec, reply: Replied, has_command: bool) -> DoctorFinding:
    if has_command:
        return DoctorFinding("tools", "ok", "the model asked for a command")
    hint = "use a model and a server that can call tools"
    if reply.cut_off:
        hint = "the reply was cut off: choose a lower --reasoning level"
    elif agent.kind == "builtin":
        other = "fences" if agent.actions == "tools" else "tools"
        hint = f"try --actions {other}, or a stronger model"
    message = f'the model asked for no command, and said "{one_line(reply.text, 100)}"'
    return DoctorFinding("tools", "failed", message, hint)


def _check_cost(agent: AgentSpec, usage: Usage, model: str | None) -> Iterator[DoctorFinding]:
    """Yield the findings about usage and price. Trials run without either, so they are warnings."""
    # Under --budget, missing counts and missing prices are both replaced by estimates.
    if not usage.prompt_tokens or (usage.is_estimated and has_price(agent, model)):
        message = "the server reported no token counts, so costs cannot be exact"
        yield DoctorFinding("usage", "warning", message, "have the server or proxy pass `usage` on")
        return
    tokens = f"{usage.prompt_tokens:,} tokens in, {usage.completion_tokens or 0:,} out"
    yield DoctorFinding("usage", "ok", tokens)
    if usage.cost_usd is not None and not usage.is_estimated:
        yield DoctorFinding("price", "ok", f"{dollars(usage.cost_usd)} ({usage.cost_source})")
        return
    hint = (
        f'add [prices."{model or "MODEL"}"] to {user_settings_path()}, '
        "with `input` and `output` in USD per million tokens"
    )
    yield DoctorFinding("price", "warning", "the model has no known price", hint)
