"""What a benchmark says when it ends: the answer, what could make it misleading, and one table."""

from bakeoff.core.events import OUT_OF_BUDGET
from bakeoff.core.outcomes import Status
from bakeoff.core.text import count, duration
from bakeoff.report.advice import findings, join_names
from bakeoff.report.figures import cost_per_solve, interval_text, solve_rate_text
from bakeoff.report.summary import Summary
from bakeoff.report.table import ReportTable

_MAX_ROWS = 10


def answers(summary: Summary) -> list[str]:
    """Return each variant's verdict, and which agent to use unless those verdicts cover all."""
    compared = {agent.key for change in summary.variants for agent in (change.new, change.base)}
    ranked = [agent for agent in summary.agents if agent.ranked]
    lines = list(summary.variant_verdicts)
    if len(summary.variants) != 1 or any(agent.key not in compared for agent in ranked):
        sentences = list(findings(summary.agents, summary.pairs))
        leader = ranked[0] if ranked and ranked[0].solve_rate else None
        # Where no agent is proven best, the finding already names the cheapest and its price.
        if leader and leader.per_solve.cost_usd is not None and "$" not in sentences[0]:
            sentences.append(f"{leader.key} costs {cost_per_solve(leader)} per solve.")
        lines.insert(len(summary.variants), " ".join(sentences))
    return [summary.names.in_text(line) for line in lines]


def caveats(summary: Summary) -> list[str]:
    """Return a sentence for each thing that could make the answer misleading."""
    answer = " ".join(answers(summary))
    lines = [notice for notice in summary.notices if notice not in answer]
    if stopped := sum(record.message == OUT_OF_BUDGET.message for record in summary.records):
        lines.append(f"The budget ran out, which stopped {count(stopped, 'trial')}.")
    if errored := [agent for agent in summary.agents if agent.errored]:
        number = count(sum(len(agent.errored) for agent in errored), "trial")
        names = join_names([summary.names(agent.key) for agent in errored])
        lines.append(f"Left out of the rates: {number} of {names} that ended in an error.")
    unscored = sum(
        record.status is Status.COMPLETED and record.outcome.solved is None
        for record in summary.records
    )
    if unscored and any(agent.counts for agent in summary.agents):
        lines.append(f"Left out of the rates: {count(unscored, 'trial')} that nothing scored.")
    real = [agent for agent in summary.agents if agent.counts and not agent.control]
    if unpriced := [summary.names(a.key) for a in real if a.per_trial.cost_usd is None]:
        lines.append(f"The cost of {join_names(unpriced)} is unknown.")
    if any(agent.cost_estimated for agent in summary.agents):
        lines.append("A cost with ~ is partly estimated.")
    return lines


def table(summary: Summary) -> ReportTable:
    """Return the best agents' rates and prices, and those of any other that the answer names."""
    named = {word.strip(".,:;") for word in " ".join(answers(summary)).split()}
    rows = [
        (
            summary.names(agent.key),
            solve_rate_text(agent),
            interval_text(agent),
            f"{len(agent.counted):,}",
            cost_per_solve(agent),
            "-" if agent.per_trial.seconds is None else duration(agent.per_trial.seconds),
        )
        for place, agent in enumerate(summary.agents)
        if place < _MAX_ROWS or agent.control or summary.names(agent.key) in named
    ]
    hidden = len(summary.agents) - len(rows)
    note = f"The report has {count(hidden, 'more agent')}." if hidden else ""
    header = ("Agent", "Solved", "95% interval", "Trials", "Cost /solve", "Time /trial")
    return ReportTable("", note, header, rows)
