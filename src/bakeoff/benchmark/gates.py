"""The checks with which `bench --fail-under` and `compare --fail-on-regression` fail a CI job."""

from collections.abc import Sequence

from bakeoff.core.agent_names import AgentNames
from bakeoff.core.errors import BakeoffError
from bakeoff.core.records import TrialRecord
from bakeoff.report.advice import join_names
from bakeoff.report.comparison import Comparison
from bakeoff.report.standings import standings


def solve_rate_error(records: Sequence[TrialRecord], minimum: float) -> BakeoffError | None:
    """Return an error if any agent's solve rate is below `minimum`, or if it has none.

    `idle` is meant to solve nothing, so it is checked only if it is the only agent.
    """
    agents, names = standings(records), AgentNames.of(records)
    agents = [agent for agent in agents if agent.spec.kind != "idle"] or agents
    unscored = [agent.key for agent in agents if agent.solve_rate is None]
    if unscored or not agents:
        return BakeoffError(
            f"--fail-under has no solve rate to check for {join_names(unscored or ['any agent'])}",
            "no trial was scored; give the tasks a verifier",
        ).shown_by(names.in_text)
    below = [
        f"{agent.key} solves {agent.solve_rate:.4g}"
        for agent in agents
        # Rounded, because a mean of rates such as 0.7 may come out just below it.
        if agent.solve_rate is not None and round(agent.solve_rate - minimum, 9) < 0
    ]
    if not below:
        return None
    return BakeoffError(
        f"below --fail-under {minimum:g}: {join_names(below)}",
        "`bakeoff show TRIAL` says why a trial failed",
    ).shown_by(names.in_text)


def regression_error(comparison: Comparison) -> BakeoffError | None:
    """Return an error if an agent got worse, or if too little was measured to tell."""
    if comparison.regressions:
        hint = "report.html in the new root has its trials"
    elif comparison.unmeasured:
        hint = "run its `bakeoff bench` again to retry errors; if the tasks changed, renew the base"
    else:
        return None
    return BakeoffError(comparison.headline, hint).shown_by(comparison.names.in_text)
