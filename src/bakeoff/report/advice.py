"""Turn a benchmark's statistics into advice, and into warnings about unfair comparisons."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields

from bakeoff.core.agent import Limits
from bakeoff.core.agent_files import changed_files
from bakeoff.core.records import TrialRecord, has_work
from bakeoff.core.text import count, dollars, duration, format_paths
from bakeoff.report.agent_changes import changed_settings
from bakeoff.report.figures import interval_text, percent
from bakeoff.report.lineups import Lineup
from bakeoff.report.pairs import Pair
from bakeoff.report.standings import Standing


def advise(
    agents: Sequence[Standing],
    pairs: Sequence[Pair],
    lineup: Lineup | None,
    from_backtest: Sequence[str] = (),
) -> Iterator[str]:
    """Yield at least one piece of advice. The first is the main finding, and the page's title.

    A backtest's advice, if there is any, replaces what the solve rates alone suggest.
    """
    yield from from_backtest or findings(agents, pairs)
    if lineup and len(lineup.specs) > 1 and not from_backtest:
        cost = "" if lineup.cost_usd is None else f" for {lineup.cost_text} a task"
        yield (
            f"Racing {join_names(lineup.agents)} could solve {percent(lineup.coverage)}{cost}. "
            "That is an upper bound: a race must still pick the right patch. "
            "`bakeoff backtest` shows how often it would."
        )
    if errors := sum(len(agent.errored) for agent in agents):
        lost = f"{count(errors, 'trial')} ended in an error and {'is' if errors == 1 else 'are'}"
        yield f"{lost} left out. Fix the cause, then run the same command again to retry."


def findings(agents: Sequence[Standing], pairs: Sequence[Pair]) -> Iterator[str]:
    """Yield which agent to use, or why that cannot be told yet."""
    contenders = [agent for agent in agents if agent.ranked]
    unranked = [agent for agent in _too_little_measured(agents) if agent.counts]
    if not contenders:
        yield _without_contenders(agents)
    elif not contenders[0].solve_rate:
        nobody = "No ranked agent" if unranked else "No agent"
        yield f"{nobody} solved a task. `bakeoff show TRIAL` says why a trial failed."
    elif len(contenders) == 1:
        only = contenders[0]
        rate = f"{percent(only.solve_rate)} (95% interval {interval_text(only)})"
        yield f"{only.key} solves {rate}. " + (
            "No other agent is measured enough to compare it with."
            if unranked
            else "Add another --agent or --model to compare it with."
        )
    else:
        yield from _choose(contenders, [pair for pair in pairs if pair.ranked])


def _too_little_measured(agents: Sequence[Standing]) -> list[Standing]:
    return [agent for agent in agents if agent.too_little_measured and not agent.control]


def _without_contenders(agents: Sequence[Standing]) -> str:
    """Return the advice for a benchmark in which no real agent has been scored."""
    if any(agent.counts for agent in agents):
        return "Only controls have been scored. Add --model or --agent to measure a real agent."
    if agents and not any(record.outcome.retried for a in agents for record in a.records):
        return "Nothing was scored. Give the tasks a verifier to compare agents on them."
    if agents and all(len(agent.errored) == len(agent.records) for agent in agents):
        return "No trial has been scored, because all ended in an error."
    return "No trial has been scored yet. Let the run finish, or run the same command again."


def _choose(contenders: Sequence[Standing], pairs: Sequence[Pair]) -> Iterator[str]:
    """Yield which agent to use: the one that is proven best, or else the cheapest unbeaten one."""
    beaten = {pair.worse for pair in pairs if pair.worse}
    unbeaten = [agent for agent in contenders if agent.key not in beaten] or list(contenders)
    leader, keys = unbeaten[0], [agent.key for agent in unbeaten]
    if not pairs:
        yield "No two agents were scored on the same task. Run them on the same tasks to compare."
        return
    rivals = [pair.worse for pair in pairs if pair.worse and pair.better == leader.key]
    if len(unbeaten) == 1 and rivals:
        yield f"Use {leader.key}: it is better than {join_names(rivals)}."
        return
    among = f" between {join_names(keys)}" if len(unbeaten) < len(contenders) else ""
    cheapest, advantage = _cheapest(unbeaten)
    yield f"No proven difference{among}{advantage and '; '}{advantage}."
    if cheapest.solve_rate != leader.solve_rate:  # an unproven gap may still be real
        rates = f"{percent(leader.solve_rate)} against {percent(cheapest.solve_rate)}"
        yield f"{leader.key} leads {cheapest.key} so far, {rates}: take it if solving matters most."
    if worse := [agent.key for agent in contenders if agent.key not in keys]:
        yield f"{join_names(worse)} solved fewer tasks than another agent, by more than chance."
    for pair in pairs:
        if pair.a == leader.key and pair.b in keys and pair.more and not pair.variant:
            yield f"{pair.a} against {pair.b}: {pair.finding}."
            break


def _cheapest(agents: Sequence[Standing]) -> tuple[Standing, str]:
    """Return the agent with the lowest cost per solve, and a phrase that says so.

    If the costs look the same, the time per solve decides. If the times do too, the phrase is "".
    """
    costs = [(agent, usd) for agent in agents if (usd := agent.per_solve.cost_usd) is not None]
    if lowest := _lowest(costs, dollars):
        unpriced = any(agent.solve_rate and agent.per_solve.cost_usd is None for agent in agents)
        known = " of those with a known cost" if unpriced else ""
        cost = dollars(lowest[0].per_solve.cost_usd, any(tied.cost_estimated for tied in lowest))
        return lowest[0], f"{_subject(lowest)} cheapest per solve{known} ({cost})"
    if sum(bool(agent.solve_rate) for agent in agents) == 1:
        return agents[0], f"only {agents[0].key} solved any task"
    times = [(agent, time) for agent in agents if (time := agent.per_solve.seconds) is not None]
    if lowest := _lowest(times, duration):
        took = duration(lowest[0].per_solve.seconds or 0)
        return lowest[0], f"{_subject(lowest)} fastest per solve ({took})"
    return agents[0], ""


def _lowest(
    figures: Sequence[tuple[Standing, float]], shown: Callable[[float], str]
) -> list[Standing]:
    """Return the agents whose figure is the lowest as it is shown, or none if all look the same."""
    least = shown(min((figure for _, figure in figures), default=0))
    lowest = [agent for agent, figure in figures if shown(figure) == least]
    return lowest if len(lowest) < len(figures) else []


def _subject(agents: Sequence[Standing]) -> str:
    """Return the start of a sentence about the agents: "a is" or "a and b are"."""
    return f"{join_names([agent.key for agent in agents])} {'is' if len(agents) == 1 else 'are'}"


def comparison_warnings(
    agents: Sequence[Standing], records: Sequence[TrialRecord]
) -> Iterator[str]:
    """Yield a warning for each condition that makes the figures unfair or unreliable."""
    for agent in _too_little_measured(agents):
        scored = (
            f"{count(len(agent.counted), 'scored trial')} on {count(len(agent.counts), 'task')}"
        )
        yield f"{agent.key} is too little measured to rank or recommend: it has {scored}."
    started = [record for record in records if record.sandbox]
    if len(sandboxes := {record.sandbox or "" for record in started}) > 1:
        yield f"Trials ran in different sandboxes: {join_names(sorted(sandboxes))}."
    if "none" in sandboxes:
        yield "Trials ran with no sandbox, so an agent could have read the verifier or solution."
    images = {(r.task, r.task_version, r.image) for r in started if r.image}
    counts = Counter((task, version) for task, version, _ in images)
    if mixed := sorted({task for (task, _), number in counts.items() if number > 1}):
        yield f"Trials of {join_names(mixed)} ran on different images."
    if limits := _mixed_limits(started):
        yield f"Trials of one task ran under different limits: {join_names(limits)}."
    for agent in agents:
        yield from _mixed_identities(agent)
    if any(record.external_service for record in records):
        yield "Trials were verified against an external service, outside the sandbox."
    versions = Counter(task for task, _ in {(r.task, r.task_version) for r in records})
    if tasks := sorted(task for task, number in versions.items() if number > 1):
        yield f"Each version of {join_names(tasks)} counts as a task of its own."
    if len({frozenset(agent.counts) for agent in agents if agent.counts}) > 1:
        yield "The agents were not scored on the same tasks: compare the pairs, not the rates."
    yield from _doubtful_verifiers(records)


def _doubtful_verifiers(records: Sequence[TrialRecord]) -> Iterator[str]:
    """Yield a warning for each sign that a task's verifier does not test what it should."""
    if tasks := _tasks_where(records, "idle", solved=True):
        yield f"idle changes nothing, yet solves {join_names(tasks)}: tighten the verifier."
    if tasks := _tasks_where(records, "reference", solved=False):
        yield f"reference fails {join_names(tasks)}: check the solution and the verifier."
    if tasks := sorted({record.task for record in records if record.verdict.tests_left_out}):
        yield (
            f"Some tests of {format_paths(tasks)} were not counted, because the reference solution "
            "does not pass them here: `bakeoff tasks check` names them."
        )


def _mixed_identities(agent: Standing) -> Iterator[str]:
    """Yield a warning for each way in which the agent was not the same in all its trials."""
    worked = [record for record in agent.records if has_work(record)]
    if len(versions := sorted({r.agent_version for r in worked if r.agent_version})) > 1:
        yield f"{agent.key} ran in different versions: {join_names(versions)}."
    if paths := changed_files([record.agent_files for record in worked]):
        yield f"{agent.key} ran with different contents of {join_names(paths)}."
    if len({r.inputs["agent"] for r in worked if "agent" in r.inputs}) > 1:
        changed = "; ".join(changed_settings({record.agent for record in worked}))
        yield f"{agent.key} ran with {changed or 'different kinds, models, commands or arguments'}."


def _tasks_where(records: Iterable[TrialRecord], kind: str, solved: bool) -> list[str]:
    """Return the tasks that an agent of this kind solved, or that it failed."""
    return sorted({r.task for r in records if r.agent.kind == kind and r.outcome.solved is solved})


def _mixed_limits(records: Iterable[TrialRecord]) -> list[str]:
    """Return the names of the limits that differ between trials of the same task.

    Tasks may set their own limits, so a difference between tasks is fair.
    """
    first: dict[tuple[str, str], Limits] = {}
    seen = {(first.setdefault((r.task, r.task_version), r.limits), r.limits) for r in records}
    names = (field.name for field in fields(Limits))
    return [name for name in names if any(getattr(a, name) != getattr(b, name) for a, b in seen)]


def join_names(names: Sequence[str]) -> str:
    """Join names as "a, b and c", shortening a list of more than five."""
    shown = list(names) if len(names) <= 5 else [*names[:4], f"{len(names) - 4:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
