"""Compare an agent with its baseline, task by task, on solve rate, cost and time.

The baseline is the agent that a variant extends, or the same agent in an earlier root.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from statistics import fmean
from typing import Any, Literal, NamedTuple

from bakeoff.core.records import TrialRecord
from bakeoff.core.text import count
from bakeoff.report import stats
from bakeoff.report.pairs import Pair, compare_pairs
from bakeoff.report.standings import Standing, total

_WIDEST_USEFUL_BOUND = 0.2
"""A wider bound than this is reported as "cannot tell yet", and not as "no difference"."""


class SpendChange(NamedTuple):
    """The cost or time of one trial, averaged over the tasks where it is known for both."""

    base: float
    new: float
    stderr: float | None
    p_value: float
    tasks: int

    @property
    def verdict(self) -> Literal["higher", "lower", "unclear"]:
        if self.p_value >= stats.ALPHA:
            return "unclear"
        return "higher" if self.new > self.base else "lower"

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "difference": self.new - self.base, "verdict": self.verdict}


@dataclass(frozen=True)
class Difference:
    """How an agent differs from its baseline, on the tasks that both were scored on."""

    new: Standing
    base: Standing
    pair: Pair
    """The test of the solve rates. Its `difference` is new minus base."""
    caveats: Sequence[str] = ()
    """For a variant, the reasons why its trials or its base's may not test their files."""

    @property
    def name(self) -> str:
        return " vs ".join(dict.fromkeys((self.new.key, self.base.key)))

    @cached_property
    def tasks(self) -> list[str]:
        return [task for task in self.new.counts if task in self.base.counts]

    @property
    def base_rate(self) -> float:
        return fmean(self.base.counts[task].rate for task in self.tasks)

    @property
    def new_rate(self) -> float:
        return fmean(self.new.counts[task].rate for task in self.tasks)

    @property
    def verdict(self) -> Literal["better", "worse", "unclear"]:
        if not self.pair.better:
            return "unclear"
        return "better" if self.pair.difference > 0 else "worse"

    @cached_property
    def bound(self) -> float:
        """The largest that the true gap in solve rate can be, either way, with 95% confidence."""
        new, base = self.new.counts, self.base.counts
        return stats.difference_bound([new[task].rate - base[task].rate for task in self.tasks])

    @property
    def equivalent(self) -> bool:
        """Whether no gap was found, and a large one is ruled out."""
        return self.verdict == "unclear" and self.bound <= _WIDEST_USEFUL_BOUND

    @property
    def finding(self) -> str:
        """What is known of the solve rates, in words."""
        if self.verdict != "unclear":
            return self.verdict
        points = count(ceil(self.bound * 100), "point")
        if self.equivalent:
            return f"no difference larger than {points}"
        return f"cannot tell yet; the gap may be up to {points}"

    @cached_property
    def cost(self) -> SpendChange | None:
        """The change in dollars, or None if no task's cost is known on both sides."""
        return self._spend_change(lambda record: record.usage.cost_usd)

    @cached_property
    def time(self) -> SpendChange | None:
        return self._spend_change(lambda record: record.seconds)

    @property
    def newly_failing(self) -> list[str]:
        """The ids of the tasks that the baseline solved at least once, and the agent never."""
        return self._solved_only_by(self.base, self.new)

    @property
    def newly_solved(self) -> list[str]:
        return self._solved_only_by(self.new, self.base)

    def to_json(self) -> dict[str, Any]:
        return {
            "agent": self.new.key,
            "tasks": self.pair.tasks,
            "base_rate": self.base_rate,
            "new_rate": self.new_rate,
            "difference": self.pair.difference,
            "stderr": self.pair.stderr,
            "test": self.pair.test,
            "p_value": self.pair.p_value,
            "p_adjusted": self.pair.p_adjusted,
            "verdict": self.verdict,
            "bound": self.bound,
            "equivalent": self.equivalent,
            "finding": self.finding,
            **({"caveats": list(self.caveats)} if self.caveats else {}),
            "newly_failing": self.newly_failing,
            "newly_solved": self.newly_solved,
            "cost_usd": self.cost and self.cost.to_json(),
            "seconds": self.time and self.time.to_json(),
        }

    def _solved_only_by(self, one: Standing, other: Standing) -> list[str]:
        return sorted(
            one.by_task[task][0].task
            for task in self.tasks
            if one.counts[task].solved and not other.counts[task].solved
        )

    def _spend_change(self, amount: Callable[[TrialRecord], float | None]) -> SpendChange | None:
        def mean(trials: Sequence[TrialRecord]) -> float | None:
            spent = total(map(amount, trials))
            return None if spent is None else spent / len(trials)

        means = [(mean(self.base.by_task[t]), mean(self.new.by_task[t])) for t in self.tasks]
        known = [(base, new) for base, new in means if base is not None and new is not None]
        if not known:
            return None
        # Rounded, so that equal amounts averaged over unequal repeats stay equal.
        differences = [round(new - base, 9) for base, new in known]
        return SpendChange(
            base=fmean(base for base, _ in known),
            new=fmean(new for _, new in known),
            stderr=stats.standard_error(differences),
            p_value=stats.paired_t(differences),
            tasks=len(known),
        )


def changes(candidates: Sequence[tuple[Standing, Standing]]) -> list[Difference]:
    """Compare each (agent, baseline) that share a task, adjusting for how many there are."""
    sharing = [(new, base) for new, base in candidates if new.counts.keys() & base.counts.keys()]
    pairs = {(pair.a, pair.b): pair for pair in compare_pairs(sharing)}
    return [Difference(new, base, pairs[new.key, base.key]) for new, base in sharing]
