"""Says in words what a backtest found, and what to do about it."""

from collections import defaultdict
from collections.abc import Iterator

from bakeoff.core.agent_names import AgentNames
from bakeoff.core.text import count, format_paths
from bakeoff.report.advice import join_names, percent
from bakeoff.report.backtest.plans import Performance
from bakeoff.report.backtest.scores import Backtest
from bakeoff.report.lineups import profile_toml
from bakeoff.report.stats import ALPHA


def backtest_advice(backtest: Backtest) -> Iterator[str]:
    """Yield whether to race, cascade or use one agent. One task is too few for any advice."""
    if not (found := backtest.recommendation):
        return
    plan, race, alone = found.plan, _result(found.race.held_out), _result(found.baseline)
    tasks = count(len(backtest.tasks), "task")
    if len(plan.agents) == 1:
        yield f"Just use {plan.agents[0]}: racing gained nothing in the backtest."
        yield (
            f"On {tasks}, the best single agent solved {alone}. "
            f"A race chosen on the other tasks solved {race}."
        )
        return
    doubt = "" if found.paired.p_value < ALPHA else ", though the gain is not proven"
    if plan.strategy == "cascade":
        yield f"Cascade {', then '.join(plan.agents)}{doubt}."
    else:
        yield f"Race {join_names(plan.agents)}{doubt}."
    yield (
        f"In a backtest on {tasks}, a race chosen on the other tasks solved {race}. "
        f"The best single agent solved {alone} ({p_text(found.paired.p_value)})."
    )
    yield "With the profile, run `bakeoff auto --profile lineup --spec FILE`."


def backtest_profile(backtest: Backtest, names: AgentNames | None = None) -> str | None:
    """Return the settings for the recommended plan, if there is one."""
    if not (found := backtest.recommendation):
        return None
    helpers = {"tests": backtest.picks.writers, "verify": backtest.picks.judges}
    specs = [backtest.specs[agent] for agent in found.plan.agents]
    if len(specs) == 1:
        return profile_toml(specs, names=names)
    return profile_toml(specs, helpers, found.plan.strategy, names)


def backtest_warnings(backtest: Backtest) -> Iterator[str]:
    """Yield which tasks were left out, and why."""
    tasks_by_reason = defaultdict(list)
    for task, reason in sorted(backtest.left_out.items()):
        tasks_by_reason[reason].append(task)
    for reason, tasks in tasks_by_reason.items():
        yield f"The backtest leaves out races on {format_paths(tasks)}: {reason}."


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def _result(performance: Performance) -> str:
    cost = performance.cost_usd
    price = "at an unknown cost" if cost is None else f"for {performance.cost_text} a task"
    return f"{percent(performance.rate)} {price}"
