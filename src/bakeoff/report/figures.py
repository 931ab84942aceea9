"""Formats rates, intervals, gaps, p-values and costs, so that every report shows them alike."""

from math import ceil, floor

from bakeoff.core.text import dollars
from bakeoff.report.pairs import Pair
from bakeoff.report.standings import Standing


def percent(rate: float | None) -> str:
    """Format a rate as a whole percentage, without rounding to "0%" or "100%"."""
    if rate is None:
        return "-"
    return "<1%" if 0 < rate < 0.01 else ">99%" if 0.99 < rate < 1 else f"{rate:.0%}"


def percent_change(base: float, new: float, *, signed: bool = True) -> str:
    """Format the change from `base` to `new` as a percentage, without rounding it to "0%"."""
    change = round(new / base - 1, 9)
    if abs(change) < 0.001:
        return "<0.1%" if change else "0%"
    text = f"{change:+.0%}" if abs(change) >= 0.01 else f"{change:+.1%}"
    return text if signed else text[1:]


def range_text(interval: tuple[float, float]) -> str:
    """Format an interval of rates, rounded outwards so that it never looks narrower."""
    low, high = interval
    return f"{floor(low * 100)}-{ceil(high * 100)}%"


def interval_text(agent: Standing) -> str:
    return range_text(agent.interval) if agent.interval else "-"


def solve_rate_text(agent: Standing) -> str:
    """Format an agent's solve rate, and say so if it is too little measured to be ranked."""
    solved = percent(agent.solve_rate)
    is_unranked = agent.too_little_measured and agent.counts and not agent.control
    return f"unranked ({solved})" if is_unranked else solved


def cost_per_solve(agent: Standing) -> str:
    return dollars(agent.per_solve.cost_usd, agent.cost_estimated) if agent.solve_rate else "-"


def points(difference: float) -> str:
    """Format a difference of two rates in percentage points, with its sign and never as "-0.0"."""
    return f"{difference * 100:+z.1f}"


def stderr_cell(stderr: float | None) -> str:
    return "-" if stderr is None else f"±{stderr * 100:.1f}"


def gap_cell(pair: Pair) -> str:
    return f"{points(pair.difference)} {stderr_cell(pair.stderr)}".removesuffix(" -")


def p_cell(p_value: float) -> str:
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
