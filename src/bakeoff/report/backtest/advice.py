"""Says in words what a backtest found, and what to do about it."""

from collections import defaultdict
from collections.abc import Iterator

from bakeoff.core.agent_names import AgentNames
from bakeoff.core.text import count, format_paths
from bakeoff.report.advice import join_names
from bakeoff.report.backtest.plans import Performance
from bakeoff.report.backtest.scores import Backtest
from bakeoff.report.figures import p_text, percent
from bakeoff.report.lineups import profile_toml
from bakeoff.report.stats import ALPHA


def backtest_advice(backtest: Backtest) -> Iterator[str]:
    """Yield whether to race, cascade or use one agent. One task is too few for any advice."""
    if not (recommendation := backtest.recommendation):
        return
    plan, race, p_value = recommendation.plan, recommendation.race, recommendation.paired.p_value
    should_race = len(plan.agents) > 1
    doubt = "" if p_value < ALPHA else ", though the gain is not proven"
    if not should_race:
        yield f"Just use {plan.agents[0]}: racing gained nothing in the backtest."
    elif plan.strategy == "cascade":
        yield f"Cascade {', then '.join(plan.agents)}{doubt}."
    else:
        yield f"Race {join_names(plan.agents)}{doubt}."

    raced, alone = _result(race.held_out), _result(recommendation.baseline)
    test = f" ({p_text(p_value)})" if should_race else ""
    yield (
        f"In a backtest on {count(len(backtest.tasks), 'task')}, the best race "
        f"(of {join_names(race.plan.agents)}) solved {raced}. "
        f"The best single agent solved {alone}{test}."
    )
    if raced not in map(_result, backtest.strategies.values()):
        yield (
            "That race's figures differ from the table's, which are for a race of all "
            f"the agents, in the order {', '.join(backtest.plan.agents)}. Other line-ups and "
            "orders were tried too, and each task was scored with the race that did best on the "
            "remaining tasks (cross-validation)."
        )
    if should_race:
        yield "With the profile, run `bakeoff auto --profile lineup --spec FILE`."


def backtest_profile(backtest: Backtest, names: AgentNames | None = None) -> str | None:
    """Return the settings for the recommended plan, if there is one."""
    if not (recommendation := backtest.recommendation):
        return None
    helpers = {"tests": backtest.picks.writers, "verify": backtest.picks.judges}
    specs = [backtest.specs[agent] for agent in recommendation.plan.agents]
    if len(specs) == 1:
        return profile_toml(specs, names=names)
    return profile_toml(specs, helpers, recommendation.plan.strategy, names)


def backtest_warnings(backtest: Backtest) -> Iterator[str]:
    """Yield which tasks were left out, and why."""
    tasks_by_reason = defaultdict(list)
    for task, reason in sorted(backtest.left_out.items()):
        tasks_by_reason[reason].append(task)
    for reason, tasks in tasks_by_reason.items():
        yield f"The backtest leaves out races on {format_paths(tasks)}: {reason}."


def _result(performance: Performance) -> str:
    """Return a phrase such as "80% for $0.2000 a task"."""
    cost = performance.cost_usd
    price = "at an unknown cost" if cost is None else f"for {performance.cost_text} a task"
    return f"{percent(performance.rate)} {price}"
