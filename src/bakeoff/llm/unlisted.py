"""Replace the cost of calls to models without a price by what the agent's CLI reports."""

from collections.abc import Mapping

from bakeoff.core.agent import AgentSpec
from bakeoff.core.events import Repriced
from bakeoff.core.usage import CostSource, Usage, least_trusted
from bakeoff.llm.prices import has_price


class UnlistedCalls:
    """Keeps the calls that had no price apart from the rest of a trial's calls.

    `earlier_source` is the source of the trial's cost before these calls.
    """

    def __init__(self, spec: AgentSpec, earlier_source: CostSource) -> None:
        self._spec = spec
        self._by_model: dict[str | None, Usage] = {}
        self._other_source = earlier_source

    def add(self, model: str | None, usage: Usage) -> None:
        """Count a call whose token counts the server reported."""
        is_priced = usage.cost_usd is not None and not usage.is_estimated
        if is_priced or not usage.has_tokens or has_price(self._spec, model):
            self.add_other(usage)
        else:
            self._by_model[model] = self._by_model.get(model, Usage()) + usage

    def add_other(self, usage: Usage) -> None:
        """Count a call that will not be repriced."""
        self._other_source = least_trusted(self._other_source, usage.cost_source)

    def reprice(self, reported: Mapping[str, Usage]) -> Repriced | None:
        """Return the event that applies a CLI's totals by model, or None if none is needed.

        The report comes from inside the sandbox, so it never lowers what the caps have counted.
        """
        models = [name for name in reported if name in self._by_model and reported[name].tokens]
        if not models:
            return None
        change = Usage()
        for model in models:
            counted, report = self._by_model.pop(model), reported[model]
            # The CLI's total may include an earlier session, or lack a call that was retried.
            share = counted.tokens / report.tokens
            added_usd = report.priced_usd * share - counted.priced_usd
            source = CostSource.REPORTED if share == 1 else CostSource.ESTIMATED
            change += Usage(
                priced_usd=added_usd, cost_source=source, discount_usd=max(-added_usd, 0)
            )
        self.add_other(change)
        left = (usage.cost_source for usage in self._by_model.values())
        return Repriced(change, least_trusted(self._other_source, *left))
