"""Price the tokens that a CLI reports under a login, one model call at a time.

A total cannot be priced as one call, because prices depend on the length of each call's prompt.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace

from bakeoff.agents.vendors.transcript import TokenCount
from bakeoff.core.agent import AgentSpec
from bakeoff.core.usage import CostSource, Usage
from bakeoff.llm import price_usage


class LoginUsage:
    """The usage of one run of a CLI.

    `earlier` is what earlier runs have recorded, if the CLI's totals include it. With `guess`, a
    model with no price is estimated, so that a cap can stop it.
    """

    def __init__(self, spec: AgentSpec, earlier: Usage, *, guess: bool) -> None:
        self._spec, self._earlier, self._guess = spec, earlier, guess
        self._counted: defaultdict[str | None, Usage] = defaultdict(Usage)
        self._hour_writes: defaultdict[str | None, int] = defaultdict(int)

    @property
    def by_model(self) -> Mapping[str | None, Usage]:
        """The usage counted so far, by model."""
        return self._counted

    def add_call(self, call: TokenCount) -> Usage:
        """Count one model call, and return its usage with its cost."""
        priced = price_usage(
            call.usage, self._spec, call.model, hour_writes=call.hour_writes, guess=self._guess
        )
        self._counted[call.model] += priced
        self._hour_writes[call.model] += call.hour_writes
        return priced

    def add_totals(self, totals: Sequence[TokenCount]) -> list[Usage]:
        """Count what the run's totals hold beyond its calls, such as side calls, and return it."""
        if self._earlier.prompt_tokens is None and self._counted:
            return []  # the earlier usage is unknown, so it cannot be subtracted
        # Calls that the totals have under another name, or under none, must not count twice.
        # Gemini CLI logs the name that it was given, and totals the one that it sent.
        by_name = {total.model: total.usage for total in totals}
        recorded = self._earlier
        for name, used in self._counted.items():
            recorded += _without(used, by_name.get(name, Usage()))
        added = []
        # `recorded` is not split by model, so the main model, which comes last, gets what is left.
        for total in sorted(totals, key=lambda total: total.usage.prompt_tokens or 0):
            uncounted = _without(total.usage, self._counted[total.model])
            rest, recorded = _without(uncounted, recorded), _without(recorded, uncounted)
            if rest.prompt_tokens or rest.completion_tokens or rest.reasoning_tokens:
                hour_writes = max(total.hour_writes - self._hour_writes[total.model], 0)
                added.append(self.add_call(replace(total, usage=rest, hour_writes=hour_writes)))
        return added


def _without(usage: Usage, other: Usage) -> Usage:
    """Return the tokens that `usage` has beyond those of `other`, with no cost."""
    prompt, cached, written, completion, reasoning = (
        None if own is None else max(own - (theirs or 0), 0)
        for own, theirs in zip(astuple(usage)[:5], astuple(other)[:5], strict=True)
    )
    return Usage(prompt, cached, written, completion, reasoning, 0.0, CostSource.UNKNOWN)
