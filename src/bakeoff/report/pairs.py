"""Compare agents in pairs on the tasks that they share, and estimate how many are needed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from math import comb, sqrt
from statistics import fmean
from typing import NamedTuple

from bakeoff.core.text import count
from bakeoff.report import stats
from bakeoff.report.standings import Standing

_PERSISTENT_VARIANCE = 1 / 3
"""The share of a task's variance that `detectable_gap` assumes repeats cannot average away."""


@dataclass(frozen=True)
class Pair:
    """The comparison of two agents. The field names are keys of `report --json`.

    `difference` is a's solve rate minus b's. In a report, `a` is above `b` in the leaderboard.
    """

    a: str
    b: str
    tasks: int
    difference: float
    stderr: float | None
    test: str
    p_value: float
    p_adjusted: float
    more: int | None
    """How many more tasks (or repeats, if there is one task) would confirm a gap of this size."""
    control: bool
    """Whether either agent is a control."""
    too_little_measured: bool
    """Whether either agent was scored too little to be ranked."""
    variant: bool = False
    """Whether one agent extends the other. `p_adjusted` is then that of the report's `variants`."""

    @property
    def ranked(self) -> bool:
        """Whether both agents are ranked."""
        return not (self.control or self.too_little_measured)

    @property
    def better(self) -> str | None:
        """The agent that is significantly better, or None if the gap could be chance."""
        if self.p_adjusted >= stats.ALPHA:
            return None
        return self.a if self.difference > 0 else self.b

    @property
    def worse(self) -> str | None:
        return self.better and (self.b if self.better == self.a else self.a)

    @property
    def finding(self) -> str:
        """The result of the comparison, in words."""
        if self.better:
            return f"{self.better} is better"
        if self.more is None:  # with no gap there is no sample size to suggest
            return "cannot tell yet; they are level so far"
        return f"cannot tell yet; about {self.more_text}"

    @property
    def more_text(self) -> str:
        more = count(self.more or 0, "more repeat" if self.tasks == 1 else "more task")
        return f"{more} would settle a gap this size" + ", for this task only" * (self.tasks == 1)


def compare(agents: Sequence[Standing]) -> list[Pair]:
    """Compare every two agents that share a task, and adjust the p-values by Holm's method.

    Pairs that include a control, or an agent that is too little measured, are adjusted separately,
    so that adding one does not make it harder to tell the other agents apart.
    """
    return compare_pairs(
        [(a, b) for a, b in combinations(agents, 2) if a.counts.keys() & b.counts.keys()]
    )


def compare_pairs(sharing: Sequence[tuple[Standing, Standing]]) -> list[Pair]:
    """Compare only these pairs, each of which shares a task, in the way that `compare` does."""
    compared = []
    for kind in product((False, True), repeat=2):
        family = [(a, b) for a, b in sharing if _family_of(a, b) == kind]
        pairs = [_compare_two(a, b, len(family)) for a, b in family]
        for pair, adjusted in zip(pairs, stats.holm([pair.p_value for pair in pairs]), strict=True):
            more = None if adjusted < stats.ALPHA else pair.more
            compared.append(replace(pair, p_adjusted=adjusted, more=more))
    return compared


def _family_of(a: Standing, b: Standing) -> tuple[bool, bool]:
    """Return whether either agent is a control, and whether either is too little measured."""
    return a.control or b.control, a.too_little_measured or b.too_little_measured


def _compare_two(a: Standing, b: Standing, comparisons: int) -> Pair:
    """Compare two agents by the test that suits their trials. The p-value is not yet adjusted."""
    shared = [(mine, b.counts[task]) for task, mine in a.counts.items() if task in b.counts]
    differences = [mine.rate - theirs.rate for mine, theirs in shared]
    gap = round(fmean(differences), 12) + 0.0  # adding 0.0 turns -0.0 into 0.0
    size, repeated = len(shared), any(c.trials > 1 for both in shared for c in both)
    variance = fmean([(difference - gap) ** 2 for difference in differences])
    stderr = stats.standard_error(differences)
    if not repeated:
        test, p_value = "exact McNemar", stats.mcnemar(differences.count(1), differences.count(-1))
    elif stderr is not None:
        test, p_value = "paired t", stats.paired_t(differences)
        variance = stderr**2 * size
        # Unequal repeats skew the differences, and the t test alone then finds false gaps.
        if any(mine.trials != theirs.trials for mine, theirs in shared):
            p_value = max(p_value, stats.shuffle_test(shared))
    else:  # there is one task, so its repeats are the sample
        test, p_value = "Fisher's exact", stats.fisher(*shared[0])
        size, repeated = min(c.trials for c in shared[0]), False
        variance = sum(c.rate * (1 - c.rate) for c in shared[0])
        stderr = sqrt(sum(c.rate * (1 - c.rate) / c.trials for c in shared[0]))
    more = None
    if gap:
        more = max(1, stats.sample_size(abs(gap), variance, comparisons, repeated) - size)
        more = int(float(f"{more:.2g}"))  # round the estimate to two significant digits
    family = _family_of(a, b)
    return Pair(a.key, b.key, len(shared), gap, stderr, test, p_value, p_value, more, *family)


class DetectableGap(NamedTuple):
    sentence: str
    gap: float | None
    """The gap as a fraction, or None if the run is too small to detect any."""


def detectable_gap(tasks: int, repeats: int, agents: int) -> DetectableGap:
    """Return the smallest gap in solve rate that a planned run would detect 4 times in 5.

    It assumes solve rates around 50%.
    """
    plan = f"{count(tasks, 'task')} tried {'once' if repeats == 1 else f'{repeats} times'}"
    unit = "repeats" if tasks == 1 else "tasks"
    if tasks == 1:
        tasks, repeats = repeats, 1
    pairs = max(1, comb(agents, 2))
    share = _PERSISTENT_VARIANCE + (1 - _PERSISTENT_VARIANCE) / repeats
    for points in range(1, 101):
        gap = points / 100
        if stats.sample_size(gap, (1 - gap**2) / 2 * share, pairs, repeats > 1) <= tasks:
            return DetectableGap(
                f"{plan} can detect a gap of about {count(points, 'point')} between two agents' "
                "solve rates, 4 times in 5; a smaller one will often be missed.",
                gap,
            )
    return DetectableGap(f"{plan} cannot prove one agent better than another: add {unit}.", None)
