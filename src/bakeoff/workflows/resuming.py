"""Taking trials up again from a ledger, which may have come with a cloned repository."""

from collections.abc import Sequence
from dataclasses import replace

from bakeoff.config import Settings, endpoint_for
from bakeoff.core.agent import AgentSpec
from bakeoff.core.trial import Trial


def reconnected(agent: AgentSpec, settings: Settings, base_url: str | None) -> AgentSpec:
    """Today's settings say where a provider's key goes. Only a typed address is kept."""
    if agent.endpoint is None:
        return agent
    typed = base_url or (None if agent.endpoint.provider else agent.endpoint.base_url)
    return replace(agent, endpoint=endpoint_for(agent.kind, agent.model, settings.providers, typed))


def reach(trials: Sequence[Trial], *, typed_url: bool = False) -> list[str]:
    """What stored trials would do beyond the default sandbox."""
    asks: set[str] = set()
    for around in {id(trial.task): trial.task.environment for trial in trials}.values():
        asks.update(f"reach {host}" for host in around.allow_hosts)
        asks.update(f"read {around.share_root}/{name}" for name in around.share)
    for agent in {trial.agent for trial in trials}:
        if agent.binary:
            asks.add(f"run {agent.binary}")
        if (to := agent.endpoint) and to.key_env and not (to.provider or typed_url):
            asks.add(f"send {to.key_env} to {to.base_url}")
    return sorted(asks)
