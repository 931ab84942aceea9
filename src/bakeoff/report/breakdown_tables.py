"""The tables that break the results down: by the cause of failure, by task and by metadata."""

from bakeoff.core.outcomes import FailureCause
from bakeoff.core.text import count, one_line
from bakeoff.report.failure_causes import UnsolvedTask
from bakeoff.report.figures import cost_per_solve, interval_text, percent
from bakeoff.report.summary import Summary
from bakeoff.report.table import ReportTable

_CAUSES = {
    FailureCause.NO_CHANGE: "No change",
    FailureCause.NOT_SUBMITTED: "Not submitted",
    FailureCause.DID_NOT_BUILD: "Did not build",
    FailureCause.BROKE_TESTS: "Broke tests",
    FailureCause.TARGETS_FAILING: "Targets fail",
    FailureCause.OTHER: "Other",
}
_SHARED_CAUSES = {
    FailureCause.NO_CHANGE: "changed nothing",
    FailureCause.DID_NOT_BUILD: "did not build",
    FailureCause.BROKE_TESTS: "broke passing tests, and failed the same ones",
    FailureCause.TARGETS_FAILING: "failed the same target tests",
}


def causes(summary: Summary) -> ReportTable:
    """Return each agent's unsolved trials by cause. It has no rows if only controls failed."""
    failing = [agent for agent in summary.agents if agent.failure_counts.causes]
    shown = failing if any(not agent.control for agent in failing) else []
    rows = [
        (
            summary.names(agent.key),
            *(f"{agent.failure_counts.causes[cause]:,}" for cause in _CAUSES),
        )
        for agent in shown
    ]
    note = (
        "Unsolved trials. Broke tests: a test that passed at the start fails. "
        "Targets fail: the tests that the task should fix still fail."
    )
    if any(agent.failure_counts.causes[FailureCause.OTHER] for agent in shown):
        note += " Other: the verifier gave no test results that show why."
    return ReportTable("Why trials failed", note, ("Agent", *_CAUSES.values()), rows)


def stops(summary: Summary) -> ReportTable:
    """Return what stopped the trials that did not submit."""
    counts = {summary.names(agent.key): agent.failure_counts.stopped_by for agent in summary.agents}
    reasons = sorted({reason for stopped_by in counts.values() for reason in stopped_by})
    rows = [
        (key, *(f"{stopped_by[reason]:,}" for reason in reasons))
        for key, stopped_by in counts.items()
        if stopped_by
    ]
    note = "The limit that each trial reached, or else how the agent ended."
    return ReportTable("Not submitted", note, ("Agent", *map(str.capitalize, reasons)), rows)


def suspect_tasks(summary: Summary, limit: int) -> ReportTable:
    """Return the tasks that every agent fails in the same way."""
    suspects = [task for task in summary.unsolved_tasks if task.same_way]
    rows = [
        (f"{task.task}@{task.task_version}", f"{task.trials:,}", _shared_failure(task))
        for task in suspects[:limit]
    ]
    note = (
        "No agent solves these, and all fail in the same way. Check the instruction, the verifier "
        "and the limits; `--exclude-task` leaves a task out."
    )
    header = ("Task", "Trials", "Every trial")
    return ReportTable("Tasks to check", note + _more(len(suspects) - limit), header, rows, (0, 2))


def groups(summary: Summary, limit: int) -> ReportTable:
    """Return the agents' results in the first `limit` groups. It has no rows without `--by`."""
    header = ("Value", "Agent", "Tasks", "Solved", "95% interval", "Cost /solve")
    if not summary.groups:
        return ReportTable("Groups", "", header, [])
    by_value = summary.groups.by_value
    rows = [
        (
            *(value, summary.names(agent.key), f"{len(agent.counts):,}"),
            *(percent(agent.solve_rate), interval_text(agent)),
            cost_per_solve(agent),
        )
        for value in list(by_value)[:limit]
        for agent in by_value[value]
    ]
    note = f"{count(len(by_value), 'group')} of tasks. A task with several values is in each."
    title = f"By {one_line(summary.groups.key)}"
    return ReportTable(title, note + _more(len(by_value) - limit), header, rows, (0, 1))


def _shared_failure(task: UnsolvedTask) -> str:
    if task.stopped_by:
        return f"did not submit ({task.stopped_by})"
    return _SHARED_CAUSES.get(task.cause or FailureCause.OTHER, "failed the same checks")


def _more(left_out: int) -> str:
    return f" The JSON report has {left_out:,} more." if left_out > 0 else ""
