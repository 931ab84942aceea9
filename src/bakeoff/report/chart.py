"""Cost against solve rate: where each agent lies, and which of them are on the frontier."""

from collections.abc import Callable, Sequence
from math import ceil, floor, log10
from typing import NamedTuple

from bakeoff.core.text import dollars, duration
from bakeoff.report.standings import Standing


class Point(NamedTuple):
    rank: int
    agent: Standing
    price: str
    x: float
    """From 0 to 1 along the axis."""
    frontier: bool
    """No other agent is at least as good and as cheap, and better at one of the two."""


class Chart(NamedTuple):
    title: str
    axis: str
    ticks: list[tuple[float, str]]
    points: list[Point]
    missing: list[str]
    """The agents whose cost is unknown."""

    @property
    def frontier(self) -> list[Point]:
        return sorted((point for point in self.points if point.frontier), key=lambda p: p.x)


def chart(agents: Sequence[Standing]) -> Chart | None:
    """Time stands in for cost when no agent has one."""
    ranked = {rank: a for rank, a in enumerate(agents, 1) if a.counts and not a.control}
    priced = any(agent.per_trial.cost_usd for agent in ranked.values())
    spends = {r: a.per_trial.cost_usd if priced else a.per_trial.seconds for r, a in ranked.items()}
    known = {rank: spend for rank, spend in spends.items() if spend is not None}
    if len(ranked) < 2 or not any(known.values()):
        return None
    merits = {rank: (ranked[rank].solve_rate or 0, -spend) for rank, spend in known.items()}
    place, ticks, scale = _axis(list(known.values()))
    measure, show, unit = ("Cost", dollars, "${}") if priced else ("Time", duration, "{}s")
    return Chart(
        f"{measure} against solve rate",
        f"{measure} per trial{scale}",
        [(place(tick), unit.format(f"{tick:.10f}".rstrip("0").rstrip("."))) for tick in ticks],
        [
            Point(rank, ranked[rank], show(spend), place(spend), _unbeaten(merits[rank], merits))
            for rank, spend in known.items()
        ],
        [agent.key for rank, agent in ranked.items() if rank not in known],
    )


def _unbeaten(own: tuple[float, float], merits: dict[int, tuple[float, float]]) -> bool:
    return not any(m != own and m[0] >= own[0] and m[1] >= own[1] for m in merits.values())


def _axis(values: Sequence[float]) -> tuple[Callable[[float], float], list[float], str]:
    """Logarithmic when the values are far apart and none is zero."""
    least, most = min(values), max(values)
    if least and most / least > 20:
        low, high = floor(log10(least)), ceil(log10(most))
        ticks = [10.0**power for power in range(low, high + 1)]
        return lambda value: (log10(value) - low) / (high - low), ticks, ", log scale"
    unit = 10.0 ** floor(log10(most / 4))
    step = next(unit * times for times in (1, 2, 5, 10, 20) if unit * times * 4 > most)
    ticks = [step * index for index in range(floor(most / step) + 2)]
    return lambda value: value / ticks[-1], ticks, ""
