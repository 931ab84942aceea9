"""Decides which prices count toward spending caps, since a low price would lift them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bakeoff.config import Settings, permissions
from bakeoff.config.catalog import with_price
from bakeoff.config.trust import missing_permissions, require_trust
from bakeoff.core.agent import AgentSpec
from bakeoff.core.errors import UsageError
from bakeoff.core.usage import NamedPrice
from bakeoff.engine.options import Options
from bakeoff.llm.prices import is_discounted, missing_price_warning, per_token_warning


class PriceTrust:
    """Asks the user about the low prices in a repository's settings or a ledger, once each."""

    def __init__(
        self,
        settings: Settings,
        options: Options,
        warn: Callable[[str], None],
        accept: Callable[[Path, Sequence[str]], bool],
        ledger: Path,
    ) -> None:
        """`accept` asks the user to trust a file. `ledger` is the source of stored prices."""
        self._settings = settings
        self._options = options
        self._warn = warn
        self._accept = accept
        self._ledger = ledger
        self._answers: dict[tuple[Path, str], bool] = {}
        """The user's answers, by file and permission."""
        self.trusted_agents: set[AgentSpec] = set()
        """The agents whose price is trusted."""

    def priced(self, agent: AgentSpec, *, capped: bool = False) -> AgentSpec:
        """Return the agent with the price that `--budget` and `--max-cost` will count.

        A price below the catalog's counts only if the user trusts it. Set `capped` if a cost limit
        applies that is not in the options, such as that of a resumed trial.
        """
        configured, key = with_price(self._settings, agent)
        capped = capped or bool(self._options.budget or self._options.max_cost)
        tables = tuple(
            self._checked_table(configured, other, capped) for other in configured.prices
        )
        agent, configured = replace(agent, prices=tables), replace(configured, prices=tables)
        other_prices = [(other.name, other.price) for other in tables]
        for name, price in [(key, configured.price), *other_prices]:
            if warning := per_token_warning(name, price):
                self._warn(warning)
        if capped and (warning := missing_price_warning(agent if agent.price else configured)):
            self._warn(warning)
        return self._with_own_price(agent, configured, key, capped)

    def _with_own_price(
        self, agent: AgentSpec, configured: AgentSpec, key: str, capped: bool
    ) -> AgentSpec:
        """Return the agent with its own model's price, and without `cap_price` if that is trusted.

        `configured` is the agent as the current settings price it, in the table `[prices.KEY]`.
        """
        if agent.price is None or agent.price == configured.price or not agent.price.is_valid:
            agent, source = configured, self._settings.source_of("prices", key)
        else:  # it was stored, and the current settings differ
            own = with_price(self._settings.own, agent)[0].price
            agent, source = replace(agent, cap_price=own or "catalog"), self._ledger
            key = agent.model or ""
        if not (source and agent.price):
            self.trusted_agents.add(agent)
            return agent
        table = NamedPrice(key, agent.price, agent.cap_price)
        if not is_discounted(agent) or self._accepts_discount(source, table, capped):
            self.trusted_agents.add(trusted := replace(agent, cap_price=None))
            return trusted
        return agent

    def _checked_table(self, agent: AgentSpec, table: NamedPrice, capped: bool) -> NamedPrice:
        """Return a price of a model that the agent may call, without `cap_price` if trusted."""
        if not (source := self._settings.source_of("prices", table.name)):
            return table
        only_table = replace(agent, price=None, prices=(table,))
        is_lower = capped and is_discounted(only_table, table.name)
        if self._accepts_discount(source, table, is_lower):
            return replace(table, cap_price=None)
        return table

    def _accepts_discount(self, source: Path, table: NamedPrice, capped: bool) -> bool:
        """Return whether the user trusts a price. Ask or warn only if it would lift a cap."""
        permission = permissions.price_permission(table.name, table.price)
        is_new = (source, permission) not in self._answers
        if self._trusts_price(source, permission, ask=capped):
            return True
        if capped and is_new:
            counted = "the catalog's price" if table.cap_price == "catalog" else "your own price"
            self._warn(
                f"{source} prices {table.name} below {counted}, so --budget and --max-cost count "
                f"{counted}; --trust accepts the lower one"
            )
        return False

    def _trusts_price(self, source: Path, permission: str, *, ask: bool) -> bool:
        """Return whether a price is trusted. With `ask` or `--trust`, try to get trust first."""
        if not missing_permissions(source, [permission]):
            return True
        if (source, permission) not in self._answers and (ask or self._options.trust):
            self._answers[source, permission] = False
            with suppress(UsageError):
                require_trust(source, [permission], self._accept)
                self._answers[source, permission] = True
        return self._answers.get((source, permission), False)
