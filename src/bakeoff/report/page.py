"""report.html. The summary is drawn here; the browser draws the grid, a screenful at a time."""

import time
from typing import Any

from bakeoff.core.outcomes import Status
from bakeoff.core.records import STAGES, TrialRecord
from bakeoff.core.text import one_line
from bakeoff.report import tables
from bakeoff.report.advice import percent
from bakeoff.report.chart import chart
from bakeoff.report.standings import task_of
from bakeoff.report.summary import Summary
from bakeoff.report.templating import render


def page(summary: Summary) -> str:
    return render(
        "report.html",
        scripts=["grid.js", "live.js"],
        summary=summary,
        chart=chart(summary.agents),
        data=_data(summary),
        tables=tables,
        percent=percent,
    )


def _data(summary: Summary) -> dict[str, Any]:
    """A row for each task, a cell for each agent, and [state, repeat, folder] for each trial."""
    rows: dict[str, list[list[tuple[str, int, str]]]] = {}
    for column, agent in enumerate(summary.agents):
        for record in agent.records:
            if (task := task_of(record)) not in rows:
                rows[task] = [[] for _ in summary.agents]
            rows[task][column].append((_state(record, summary.running), record.repeat, record.dir))
    return {
        "written": time.time(),
        "running": summary.running,
        "agents": [{"key": one_line(a.key), "control": a.control} for a in summary.agents],
        "tasks": [{"name": one_line(task), "cells": cells} for task, cells in rows.items()],
    }


def _state(record: TrialRecord, running: bool) -> str:
    if record.status is Status.PENDING:
        return "pending"
    if record.status in STAGES and running:
        return "running"
    outcome = record.outcome
    if outcome.solved is None:
        return "error" if outcome.owner else "unscored"
    return "solved" if outcome.solved else "failed"
