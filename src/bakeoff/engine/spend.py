"""Counts what one command spends on models, and compares it with `--budget`."""

from collections.abc import Callable

from bakeoff.core.agent import AgentSpec
from bakeoff.core.events import Event, Released, Repriced, Reserving, Spending
from bakeoff.core.reservations import Reservations
from bakeoff.core.usage import Usage
from bakeoff.engine.pacing import Pacing


class SpendMeter:
    """The running total of a command's model calls: trials, mining and chat, on any machine.

    An `owner` names the trial, or other series of calls, that an event comes from.
    """

    def __init__(self, budget_usd: float, warn: Callable[[str], None]) -> None:
        """A budget of 0 means no limit."""
        self._spending = Spending()
        self._budget_usd = budget_usd
        self._warn = warn
        self._unpriced_agents: set[str] = set()
        self._reservations = Reservations(budget_usd, lambda: self.spent.capped_usd)
        self.pacing = Pacing(self._reservations.highest_call_usd)

    @property
    def spent(self) -> Usage:
        return self._spending.total

    @property
    def has_budget(self) -> bool:
        return self._budget_usd > 0

    @property
    def is_over_budget(self) -> bool:
        return 0 < self._budget_usd <= self.spent.capped_usd

    async def wait_for_room(self, agent: AgentSpec) -> None:
        """Wait until the budget is likely to cover one more trial, or is used up."""
        while (left := self._budget_usd - self.spent.capped_usd) > 0:
            if self.pacing.has_room(agent.key, left):
                return
            self.pacing.changed.clear()
            await self.pacing.changed.wait()

    async def answer(self, event: Reserving | Released, agent: AgentSpec, owner: str) -> bool:
        """Reserve a call's likely cost, or give it back. Return False if the budget is used up."""
        if isinstance(event, Reserving):
            return await self._reservations.reserve(event, owner, agent.key)
        self._reservations.release(event, owner)
        return not self.is_over_budget

    def release_all(self, owner: str) -> None:
        """Give back all of an owner's reservations, once it makes no more calls."""
        self._reservations.release_all(owner)

    def record(self, event: Event, agent: AgentSpec, owner: str = "") -> Usage | None:
        """Add the event's usage to the total and return it. Return None if it has no usage."""
        usage = self._spending.add(event, owner)
        if not usage or isinstance(event, Repriced):
            return usage
        self._reservations.learn(usage.capped_usd, agent.key)
        self.pacing.count(owner, usage.capped_usd)
        if usage.cost_usd is None and self._budget_usd and agent.name not in self._unpriced_agents:
            self._unpriced_agents.add(agent.name)
            self._warn(
                f"the cost of {agent.name}'s calls is unknown, so --budget cannot stop it; "
                "an agent needs a `model`, and a model that the catalog lacks needs [prices]"
            )
        return usage
