"""Statistical tests and intervals on plain numbers. docs/statistics.md names each method."""

from collections.abc import Callable, Sequence
from functools import cache
from math import ceil, comb, exp, fsum, lgamma, log, log1p, log2, sqrt
from statistics import NormalDist, fmean
from typing import NamedTuple

ALPHA = 0.05
POWER = 0.8
_UNSEEN_TASKS = 3
"""How many imagined all-or-nothing tasks are added to the variance between tasks, because a small
sample often misses the rare task that behaves unlike the rest."""


class Count(NamedTuple):
    """How many of one agent's trials of one task solved it."""

    solved: int
    trials: int

    @property
    def rate(self) -> float:
        return self.solved / self.trials


def standard_error(values: Sequence[float]) -> float | None:
    """Return the standard error of the mean, or None for fewer than two values."""
    if len(values) < 2:
        return None
    mean = fmean(values)
    return sqrt(fsum((value - mean) ** 2 for value in values) / (len(values) - 1) / len(values))


def pass_at(k: int, count: Count) -> float:
    """Return the unbiased estimate of pass@k, the chance that at least one of k trials passes."""
    return 1 - comb(count.trials - count.solved, k) / comb(count.trials, k)


def pass_all(k: int, count: Count) -> float:
    """Return the unbiased estimate of pass^k, the chance that all of k trials pass."""
    return comb(count.solved, k) / comb(count.trials, k)


def interval(counts: Sequence[Count]) -> tuple[float, float]:
    """Return the 95% Clopper-Pearson interval for the solve rate, given a count for each task.

    Repeats of a task are not independent, so the interval uses an effective sample size.
    """
    rate = fmean(count.rate for count in counts)
    size = _effective_size(counts, rate)
    solved, failed = rate * size, (1 - rate) * size
    low = _bisect(lambda x: beta_cdf(x, solved, failed + 1), ALPHA / 2) if solved else 0.0
    high = _bisect(lambda x: beta_cdf(x, solved + 1, failed), 1 - ALPHA / 2) if failed else 1.0
    return low, high


def _effective_size(counts: Sequence[Count], rate: float) -> float:
    """Return how many independent trials the counts are worth, by Korn and Graubard's method.

    The answer lies between the number of tasks and the number of trials.
    """
    tasks, trials = len(counts), sum(count.trials for count in counts)
    if tasks == 1 or tasks == trials:
        return trials
    if rate in (0, 1):  # the data cannot show how correlated a task's repeats are
        return tasks
    widest = rate * (1 - rate)
    squares = fsum((count.rate - rate) ** 2 for count in counts) + _UNSEEN_TASKS * widest
    variance = squares / (tasks - 1 + _UNSEEN_TASKS)
    most = tasks**2 / fsum(1 / count.trials for count in counts)  # lower if repeats are uneven
    size = min(most, tasks * widest / variance)
    return max(tasks, size * (_t_critical(trials - 1) / _t_critical(tasks - 1)) ** 2)


class Share(NamedTuple):
    estimate: float
    interval: tuple[float, float]


def share_of_gap(gains: Sequence[float], gaps: Sequence[float]) -> Share | None:
    """Return sum(gains) / sum(gaps) with its 95% interval, or None if there is no gap.

    Each task has a gap from a random pick to a perfect one, and the gain that the real pick made.
    The interval is the delta method's. As in Agresti and Coull's, two right and two wrong picks are
    added first, so that a few tasks that agree do not look like certainty.
    """
    if not (open_gaps := [gap for gap in gaps if gap > 0]):
        return None
    estimate, usual = fsum(gains) / fsum(gaps), fmean(open_gaps)
    tasks = [*zip(gains, gaps, strict=True), *[(usual, usual), (usual - 1, usual)] * 2]
    whole = fsum(gap for _, gap in tasks)
    centre = fsum(gain for gain, _ in tasks) / whole
    error = sqrt(fsum((gain - centre * gap) ** 2 for gain, gap in tasks)) / whole
    margin = NormalDist().inv_cdf(1 - ALPHA / 2) * error
    low, high = min(estimate, centre - margin), max(estimate, centre + margin)
    return Share(estimate, (low, min(high, 1.0)))


def mcnemar(wins: int, losses: int) -> float:
    """Return the two-sided p-value of McNemar's exact test.

    `wins` and `losses` count the tasks that only the first agent, or only the second, solved.
    """
    fewer, more = sorted((wins, losses))
    return 1.0 if fewer == more else min(1.0, 2 * beta_cdf(0.5, more, fewer + 1))


def paired_t(differences: Sequence[float]) -> float:
    """Return the two-sided p-value of a paired t test on the differences between task rates.

    It is never below the chance that all the signs agree by luck. Otherwise a few identical
    differences, which have no variance, would look like proof.
    """
    mean, error = fmean(differences), standard_error(differences)
    p_value = _t_tails(mean / error, len(differences) - 1) if error else 0.0
    return min(1.0, max(p_value, 2.0 ** (1 - sum(map(bool, differences)))))


def shuffle_test(tasks: Sequence[tuple[Count, Count]]) -> float:
    """Return the two-sided p-value of shuffling each task's trials between two agents.

    It is the normal approximation, with the exact variance of the shuffled differences in rate.
    """
    variance = 0.0
    for a, b in tasks:
        both = Count(a.solved + b.solved, a.trials + b.trials)
        spread = both.rate * (1 - both.rate) * both.trials / (both.trials - 1)
        variance += spread * (1 / a.trials + 1 / b.trials)
    gap = fsum(a.rate - b.rate for a, b in tasks)
    return 2 * NormalDist().cdf(-abs(gap) / sqrt(variance)) if variance else 1.0


def difference_bound(differences: Sequence[float]) -> float:
    """Return a size that the true gap in solve rate does not exceed, with 95% confidence.

    `differences` has one value from -1 to 1 for each task. The bound is the end of the gap's 95%
    interval that is further from zero.
    """
    return max(_upper_limit(differences), _upper_limit([-value for value in differences]))


def _upper_limit(values: Sequence[float]) -> float:
    """Return the upper end of Gaffke's 95% interval for the mean of values that are at most 1.

    That is a quantile of their mean under uniformly random weights, after adding one value of 1
    for what the sample may have missed. So equal values do not look like certainty, as they do in
    a t interval. The quantile is taken from the beta distribution with the same mean and variance,
    which for all-or-nothing values gives Clopper and Pearson's limit exactly.
    """
    if (lowest := min(values)) == 1:
        return 1.0
    scaled = [(value - lowest) / (1 - lowest) for value in (*values, 1)]
    mean = fmean(scaled)
    variance = fmean([(value - mean) ** 2 for value in scaled]) / (len(scaled) + 1)
    size = mean * (1 - mean) / variance - 1
    quantile = _bisect(lambda x: beta_cdf(x, mean * size, (1 - mean) * size), 1 - ALPHA / 2)
    return lowest + (1 - lowest) * quantile


def fisher(a: Count, b: Count) -> float:
    """Return the two-sided p-value of Fisher's exact test on two agents' repeats of one task."""
    solved = a.solved + b.solved
    fewest = max(0, solved - b.trials)
    ways = [comb(a.trials, fewest) * comb(b.trials, solved - fewest)]
    for k in range(fewest, min(solved, a.trials)):  # step from k solves by a to k + 1
        ways.append(
            ways[-1] * (a.trials - k) * (solved - k) // ((k + 1) * (b.trials - solved + k + 1))
        )
    return sum(way for way in ways if way <= ways[a.solved - fewest]) / sum(ways)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values for multiple comparisons by Holm's method, keeping their order."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = highest = min(1.0, max(highest, p_values[index] * (len(p_values) - rank)))
    return adjusted


def sample_size(gap: float, variance: float, pairs: int, repeated: bool) -> int:
    """Return how many tasks are needed to detect a true gap in solve rate with chance `POWER`.

    `variance` is that of one task's difference, `pairs` is the number of comparisons being made,
    and `repeated` says whether tasks are tried more than once.
    """
    alpha = ALPHA / pairs
    z_alpha, z_power = NormalDist().inv_cdf(1 - alpha / 2), NormalDist().inv_cdf(POWER)
    if repeated:  # Guenther's formula for the t test
        size = variance * ((z_alpha + z_power) / gap) ** 2 + z_alpha**2 / 2
    else:  # Connor's formula for paired proportions, with a continuity correction
        size = ((z_alpha * sqrt(variance + gap**2) + z_power * sqrt(variance)) / gap) ** 2 + 2 / gap
    return ceil(max(size, 1 - log2(alpha)))


def beta_cdf(x: float, a: float, b: float) -> float:
    """Return the CDF of the beta distribution (the regularised incomplete beta function)."""
    if not 0 < x < 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):  # the fraction converges quickly only below this point
        return 1 - _beta_tail(1 - x, b, a)
    return _beta_tail(x, a, b)


def _beta_tail(x: float, a: float, b: float) -> float:
    """Evaluate the incomplete beta function's continued fraction by Lentz's method."""
    fraction, upper, lower, m = 1.0, 1.0, 0.0, 0
    while abs(upper * lower - 1) > 1e-13:
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        for term in (odd, even):
            upper, lower = 1 + term / upper, 1 / (1 + term * lower)
            fraction *= upper * lower
        m += 1
    return exp(a * log(x) + b * log1p(-x) + lgamma(a + b) - lgamma(a) - lgamma(b)) / a / fraction


def _t_tails(t: float, degrees: int) -> float:
    """Return the two-sided tail probability of Student's t distribution."""
    return beta_cdf(degrees / (degrees + t * t), degrees / 2, 0.5)


@cache
def _t_critical(degrees: int) -> float:
    """Return the value of t whose two-sided tail probability is `ALPHA`."""
    return _bisect(lambda t: -_t_tails(t, degrees), -ALPHA, high=13)


def _bisect(rising: Callable[[float], float], target: float, high: float = 1) -> float:
    """Return the x between 0 and `high` at which an increasing function reaches `target`."""
    low = 0.0
    while high - low > 1e-10:
        middle = (low + high) / 2
        low, high = (middle, high) if rising(middle) < target else (low, middle)
    return (low + high) / 2
