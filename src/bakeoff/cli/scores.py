"""Print the end of `bench` and `backtest`: the scores and the spend, or a dry run's plan.

`rich` is imported only inside the functions, so that `bench --json` starts without it.
"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from bakeoff.benchmark.forecast import Forecast
from bakeoff.benchmark.requests import DEFAULT_ROOT
from bakeoff.benchmark.run import BenchResult
from bakeoff.cli.output import near, print_whole, print_wrapped
from bakeoff.cli.progress import trial_ending, trial_label
from bakeoff.core.agent_names import AgentNames
from bakeoff.core.text import count, dollars, format_paths, spending

if TYPE_CHECKING:
    from rich.console import Console

    from bakeoff.benchmark.backtest.run import BacktestResult

_MAX_UNSCORED = 10


def show_bench(console: "Console", result: BenchResult) -> None:
    """Print the answer, its caveats, one table and the next command. `report` has the rest.

    If nothing was scored, also list the commands that show the trials.
    """
    from bakeoff.cli.tables import print_report_table
    from bakeoff.report import ending

    if result.forecast:
        _show_forecast(console, result.forecast, AgentNames.of(result.records))
        return
    summary = result.summary
    console.print()
    for answer in ending.answers(summary):
        print_wrapped(console, "Result: ", answer)
    for caveat in (*ending.caveats(summary), *_suite_caveats(result)):
        print_wrapped(console, "! ", caveat, "yellow")
    print_report_table(console, ending.table(summary))
    console.print()
    page = result.artifacts[0].path
    root = near(page.parent)
    arguments = [] if Path(root) == DEFAULT_ROOT else [root]
    if all(record.outcome.solved is None for record in result.records):
        in_root = ["--bench-root", root] if arguments else []
        for record in [record for record in result.records if record.candidate][:_MAX_UNSCORED]:
            view = [] if record.outcome.retried else ["--diff"]  # without it, `show` has the error
            command = shlex.join(["bakeoff", "show", record.id, *view, *in_root])
            print_whole(console, f"{trial_label(record)}: {trial_ending(record)}; ", command)
    run, total = spending(result.spent), spending(result.spent_in_root)
    size = f"{count(summary.trials, 'trial')} on {count(summary.tasks, 'task')}"
    print_wrapped(console, "", f"{size}. Spent by this run: {run}. In this root: {total}.")
    print_whole(console, "Report: ", near(page))
    print_whole(console, "Next: ", shlex.join(["bakeoff", "report", *arguments]))


def _suite_caveats(result: BenchResult) -> list[str]:
    """Return the warnings about tasks again, because the first ones have scrolled away."""
    kinds = (
        ("Flagged as unfair or weakly tested", [note.task for note in result.notes.flagged]),
        ("Skipped, because Bakeoff cannot run them", [note.task for note in result.notes.skipped]),
    )
    return [f"{kind}: {format_paths(tasks)}." for kind, tasks in kinds if tasks]


def show_backtest(console: "Console", result: "BacktestResult") -> None:
    from bakeoff.cli.tables import print_advice, print_profile, print_report_table
    from bakeoff.report import tables
    from bakeoff.report.backtest import advice
    from bakeoff.report.summary import FOLLOW_ADVICE, SCRIPTED

    if not (backtest := result.backtest):
        return
    for notice in [SCRIPTED] * result.scripted + list(advice.backtest_warnings(backtest)):
        print_wrapped(console, "! ", notice, "yellow")
    print_report_table(console, tables.backtest(backtest))
    names = AgentNames(backtest.specs.values())
    if profile := advice.backtest_profile(backtest, names):
        print_profile(console, FOLLOW_ADVICE, profile)
        print_advice(console, [*map(names.in_text, advice.backtest_advice(backtest))])
    console.print(f"\nSpent by this run: {spending(result.spent)}.")
    print_whole(console, "Report: ", near(result.artifacts[0].path))


def _show_forecast(console: "Console", plan: Forecast, names: AgentNames) -> None:
    from bakeoff.cli.tables import print_table

    missing = sum(agent.missing for agent in plan.agents)
    done = sum(agent.done for agent in plan.agents)
    sizes = (
        count(plan.tasks, "task"),
        count(len(plan.agents), "agent"),
        count(plan.repeats, "repeat"),
    )
    console.print(f"{' x '.join(sizes)}: {done:,} done, {missing:,} missing\n", style="bold")
    rows = [
        (names(agent.key), agent.done, agent.missing, dollars(agent.likely_cost_usd))
        for agent in plan.agents
    ]
    print_table(console, ("Agent", ">Done", ">Missing", ">Likely cost"), rows)
    if plan.likely_cost_usd is None:
        console.print("\nThe likely cost is unknown: a first run with --limit 3 would show it.")
    else:
        console.print(
            f"\nThe likely cost, from earlier trials, is {dollars(plan.likely_cost_usd)}."
        )
    console.print(plan.power)
