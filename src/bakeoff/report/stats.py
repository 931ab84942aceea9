"""The statistics, on plain numbers. docs/statistics.md names each method."""

from collections.abc import Callable, Sequence
from functools import cache
from math import ceil, comb, exp, fsum, lgamma, log, log1p, log2, sqrt
from statistics import NormalDist, fmean
from typing import NamedTuple

ALPHA = 0.05
POWER = 0.8
_UNSEEN_TASKS = 3
"""All-or-nothing tasks added to the spread. A small sample often misses the rare odd task."""


class Count(NamedTuple):
    """How one agent did on one task."""

    solved: int
    trials: int

    @property
    def rate(self) -> float:
        return self.solved / self.trials


def standard_error(values: Sequence[float]) -> float | None:
    if len(values) < 2:
        return None
    mean = fmean(values)
    return sqrt(fsum((value - mean) ** 2 for value in values) / (len(values) - 1) / len(values))


def pass_at(k: int, count: Count) -> float:
    """The chance that at least one of k trials passes, without bias."""
    return 1 - comb(count.trials - count.solved, k) / comb(count.trials, k)


def pass_all(k: int, count: Count) -> float:
    """The chance that all of k trials pass, without bias."""
    return comb(count.solved, k) / comb(count.trials, k)


def interval(counts: Sequence[Count]) -> tuple[float, float]:
    """Clopper-Pearson, on the number of independent trials that these are worth."""
    rate = fmean(count.rate for count in counts)
    size = _effective_size(counts, rate)
    solved, failed = rate * size, (1 - rate) * size
    low = _solve(lambda x: beta_cdf(x, solved, failed + 1), ALPHA / 2) if solved else 0.0
    high = _solve(lambda x: beta_cdf(x, solved + 1, failed), 1 - ALPHA / 2) if failed else 1.0
    return low, high


def _effective_size(counts: Sequence[Count], rate: float) -> float:
    """After Korn and Graubard: from the number of tasks up to the number of trials."""
    tasks, trials = len(counts), sum(count.trials for count in counts)
    if tasks == 1 or tasks == trials:
        return trials
    if rate in (0, 1):  # nothing shows how alike the repeats of a task are
        return tasks
    widest = rate * (1 - rate)
    squares = fsum((count.rate - rate) ** 2 for count in counts) + _UNSEEN_TASKS * widest
    variance = squares / (tasks - 1 + _UNSEEN_TASKS)
    most = tasks**2 / fsum(1 / count.trials for count in counts)  # fewer if repeats are uneven
    size = min(most, tasks * widest / variance)
    return max(tasks, size * (_t_critical(trials - 1) / _t_critical(tasks - 1)) ** 2)


def mcnemar(wins: int, losses: int) -> float:
    """The exact two-sided p-value, from the tasks that only one of the two solved."""
    fewer, more = sorted((wins, losses))
    return 1.0 if fewer == more else min(1.0, 2 * beta_cdf(0.5, more, fewer + 1))


def paired_t(differences: Sequence[float]) -> float:
    """The two-sided p-value, but never below the chance that all signs agree by luck."""
    mean, error = fmean(differences), standard_error(differences)
    p_value = _t_tails(mean / error, len(differences) - 1) if error else 0.0
    return min(1.0, max(p_value, 2.0 ** (1 - sum(map(bool, differences)))))


def fisher(a: Count, b: Count) -> float:
    """The exact two-sided p-value for the repeats of one task."""
    solved = a.solved + b.solved
    fewest = max(0, solved - b.trials)
    ways = [comb(a.trials, fewest) * comb(b.trials, solved - fewest)]
    for k in range(fewest, min(solved, a.trials)):  # from k of the solves being a's, to k + 1
        ways.append(
            ways[-1] * (a.trials - k) * (solved - k) // ((k + 1) * (b.trials - solved + k + 1))
        )
    return sum(way for way in ways if way <= ways[a.solved - fewest]) / sum(ways)


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = highest = min(1.0, max(highest, p_values[index] * (len(p_values) - rank)))
    return adjusted


def sample_size(gap: float, variance: float, pairs: int, repeated: bool) -> int:
    """How many tasks show a true gap with POWER, given the variance of one task's difference."""
    alpha = ALPHA / pairs
    sure, found = NormalDist().inv_cdf(1 - alpha / 2), NormalDist().inv_cdf(POWER)
    if repeated:  # Guenther's formula for the t test
        size = variance * ((sure + found) / gap) ** 2 + sure**2 / 2
    else:  # Connor's for paired proportions, with a continuity correction
        size = ((sure * sqrt(variance + gap**2) + found * sqrt(variance)) / gap) ** 2 + 2 / gap
    return ceil(max(size, 1 - log2(alpha)))


def beta_cdf(x: float, a: float, b: float) -> float:
    """The regularised incomplete beta function, by its continued fraction."""
    if not 0 < x < 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):  # it converges quickly only on this side
        return 1 - _beta_tail(1 - x, b, a)
    return _beta_tail(x, a, b)


def _beta_tail(x: float, a: float, b: float) -> float:
    """Lentz's method: the fraction is the product of the ratios of its convergents."""
    fraction, upper, lower, m = 1.0, 1.0, 0.0, 0
    while abs(upper * lower - 1) > 1e-13:
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        for term in (odd, even):
            upper, lower = 1 + term / upper, 1 / (1 + term * lower)
            fraction *= upper * lower
        m += 1
    return exp(a * log(x) + b * log1p(-x) + lgamma(a + b) - lgamma(a) - lgamma(b)) / a / fraction


def _t_tails(t: float, freedom: int) -> float:
    return beta_cdf(freedom / (freedom + t * t), freedom / 2, 0.5)


@cache
def _t_critical(freedom: int) -> float:
    return _solve(lambda t: -_t_tails(t, freedom), -ALPHA, high=13)


def _solve(rising: Callable[[float], float], target: float, high: float = 1) -> float:
    low = 0.0
    while high - low > 1e-10:
        middle = (low + high) / 2
        low, high = (middle, high) if rising(middle) < target else (low, middle)
    return (low + high) / 2
