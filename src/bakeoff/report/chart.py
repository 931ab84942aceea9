"""Lay out the chart of cost against solve rate. report.html draws it."""

from collections.abc import Callable, Sequence
from math import ceil, floor, log10
from typing import NamedTuple

from bakeoff.core.text import dollars, duration
from bakeoff.report.standings import Standing


class Point(NamedTuple):
    """One agent on the chart."""

    rank: int
    agent: Standing
    price: str
    x: float
    """The position on the cost axis, from 0 to 1."""
    frontier: bool
    """Whether it is on the Pareto frontier of solve rate and cost."""


class Chart(NamedTuple):
    title: str
    axis: str
    ticks: list[tuple[float, str]]
    points: list[Point]
    missing: list[str]
    """The agents whose cost is unknown."""

    @property
    def frontier(self) -> list[Point]:
        return sorted((point for point in self.points if point.frontier), key=lambda point: point.x)

    @property
    def has_line(self) -> bool:
        """Whether the frontier has two different points to join."""
        return len({point.x for point in self.frontier}) > 1


def cost_chart(agents: Sequence[Standing]) -> Chart | None:
    """Return the chart, or None if there are too few agents or no spend to plot.

    If no agent has a cost, the chart plots time.
    """
    ranked = {rank: agent for rank, agent in enumerate(agents, 1) if agent.ranked}
    priced = any(agent.per_trial.cost_usd for agent in ranked.values())
    spends = {
        rank: agent.per_trial.cost_usd if priced else agent.per_trial.seconds
        for rank, agent in ranked.items()
    }
    known = {rank: spend for rank, spend in spends.items() if spend is not None}
    if len(ranked) < 2 or not any(known.values()):
        return None
    values = {rank: (ranked[rank].solve_rate or 0, -spend) for rank, spend in known.items()}
    place, ticks, scale = _axis(list(known.values()))
    measure, unit = ("Cost", "${}") if priced else ("Time", "{}s")
    texts = {
        rank: dollars(spend, ranked[rank].cost_estimated) if priced else duration(spend)
        for rank, spend in known.items()
    }
    return Chart(
        f"{measure} against solve rate",
        f"{measure} per trial{scale}",
        [(place(tick), unit.format(f"{tick:.10f}".rstrip("0").rstrip("."))) for tick in ticks],
        [
            Point(
                rank,
                ranked[rank],
                texts[rank],
                place(spend),
                _is_on_frontier(values[rank], values),
            )
            for rank, spend in known.items()
        ],
        [agent.key for rank, agent in ranked.items() if rank not in known],
    )


def _is_on_frontier(own: tuple[float, float], points: dict[int, tuple[float, float]]) -> bool:
    """Return whether no other point is as good in both respects. Higher is better in each."""
    return not any(
        other != own and other[0] >= own[0] and other[1] >= own[1] for other in points.values()
    )


def _axis(values: Sequence[float]) -> tuple[Callable[[float], float], list[float], str]:
    """Return a function that places a value from 0 to 1, the ticks, and a suffix for the label.

    The scale is logarithmic if the values are far apart and none is zero.
    """
    least, most = min(values), max(values)
    if least and most / least > 20:
        low, high = floor(log10(least)), ceil(log10(most))
        ticks = [10.0**power for power in range(low, high + 1)]
        return lambda value: (log10(value) - low) / (high - low), ticks, ", log scale"
    unit = 10.0 ** floor(log10(most / 4))
    step = next(unit * times for times in (1, 2, 5, 10, 20) if unit * times * 4 > most)
    ticks = [step * index for index in range(floor(most / step) + 2)]
    return lambda value: value / ticks[-1], ticks, ""
