"""One agent against another on the tasks they share, and how many tasks that takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import comb, sqrt
from statistics import fmean
from typing import NamedTuple

from bakeoff.core.text import count
from bakeoff.report import stats
from bakeoff.report.standings import Standing

_LASTING = 1 / 3
"""For planning: the share of a task's variance that repeats do not average away."""


@dataclass(frozen=True)
class Pair:
    """`a` stands above `b` in the leaderboard; the difference is a's rate less b's."""

    a: str
    b: str
    tasks: int
    difference: float
    stderr: float | None
    test: str
    p_value: float
    p_adjusted: float
    more: int | None
    """How many more tasks would settle a gap of this size; with one task, more repeats."""
    control: bool

    @property
    def better(self) -> str | None:
        if self.p_adjusted >= stats.ALPHA:
            return None
        return self.a if self.difference > 0 else self.b

    @property
    def worse(self) -> str | None:
        return self.better and (self.b if self.better == self.a else self.a)

    @property
    def words(self) -> str:
        if self.better:
            return f"{self.better} is better"
        if self.more is None:  # no gap, so nothing to size a run by
            return "cannot tell yet; they are level so far"
        more = count(self.more, "more repeat" if self.tasks == 1 else "more task")
        return f"cannot tell yet; about {more} would settle a gap this size"


def compare(agents: Sequence[Standing]) -> list[Pair]:
    """Pairs with a control are adjusted apart, so that adding a control costs no power."""
    sharing = [(a, b) for a, b in combinations(agents, 2) if a.counts.keys() & b.counts.keys()]
    found = []
    for control in (False, True):
        family = [(a, b) for a, b in sharing if (a.control or b.control) == control]
        pairs = [_pair(a, b, len(family)) for a, b in family]
        for pair, adjusted in zip(pairs, stats.holm([p.p_value for p in pairs]), strict=True):
            more = None if adjusted < stats.ALPHA else pair.more
            found.append(replace(pair, p_adjusted=adjusted, more=more))
    return found


def _pair(a: Standing, b: Standing, family: int) -> Pair:
    shared = [(mine, b.counts[task]) for task, mine in a.counts.items() if task in b.counts]
    differences = [mine.rate - theirs.rate for mine, theirs in shared]
    gap = round(fmean(differences), 12) + 0.0
    size, repeated = len(shared), any(c.trials > 1 for both in shared for c in both)
    variance = fmean([(difference - gap) ** 2 for difference in differences])
    stderr = stats.standard_error(differences)
    if not repeated:
        test, p_value = "exact McNemar", stats.mcnemar(differences.count(1), differences.count(-1))
    elif stderr is not None:
        test, p_value = "paired t", stats.paired_t(differences)
        variance = stderr**2 * size
    else:  # one task, whose repeats take the place of tasks
        test, p_value = "Fisher's exact", stats.fisher(*shared[0])
        size, repeated = min(c.trials for c in shared[0]), False
        variance = sum(c.rate * (1 - c.rate) for c in shared[0])
        stderr = sqrt(sum(c.rate * (1 - c.rate) / c.trials for c in shared[0]))
    more = None
    if gap:
        more = max(1, stats.sample_size(abs(gap), variance, family, repeated) - size)
        more = int(float(f"{more:.2g}"))  # an estimate has no third digit
    control = a.control or b.control
    return Pair(a.key, b.key, len(shared), gap, stderr, test, p_value, p_value, more, control)


class Detectable(NamedTuple):
    sentence: str
    gap: float | None
    """As a fraction; None when no gap could be shown, however wide."""


def detectable_gap(tasks: int, repeats: int, agents: int) -> Detectable:
    """The smallest gap in solve rate, around 50%, that a planned run would likely detect."""
    plan = f"{count(tasks, 'task')} tried {'once' if repeats == 1 else f'{repeats} times'}"
    unit = "repeats" if tasks == 1 else "tasks"
    if tasks == 1:
        tasks, repeats = repeats, 1
    pairs, share = max(1, comb(agents, 2)), _LASTING + (1 - _LASTING) / repeats
    for points in range(1, 101):
        gap = points / 100
        if stats.sample_size(gap, (1 - gap**2) / 2 * share, pairs, repeats > 1) <= tasks:
            return Detectable(
                f"{plan} can detect a gap of about {count(points, 'point')} between two agents' "
                "solve rates, 4 times in 5; a smaller one will often be missed.",
                gap,
            )
    return Detectable(f"{plan} cannot prove one agent better than another: add {unit}.", None)
