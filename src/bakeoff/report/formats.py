"""Render a benchmark's summary as metrics.csv, as report.html and as Markdown."""

import csv
import io
import re
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from bakeoff.core.files import write_atomic
from bakeoff.core.outcomes import Status
from bakeoff.core.records import ROW_FIELDS, STAGES, Row, RunRecord, TrialRecord
from bakeoff.core.text import code_block, one_line, printable
from bakeoff.report import breakdown_tables, tables
from bakeoff.report.backtest.scores import Backtest
from bakeoff.report.chart import cost_chart
from bakeoff.report.figures import cost_per_solve, percent
from bakeoff.report.standings import task_of
from bakeoff.report.summary import Summary, summarise
from bakeoff.report.table import ReportTable
from bakeoff.report.templating import render

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$^]|^[-+#](?!\d)|(?<=\d)[.)](?= |$)")
# GitHub turns these into mentions, references, links or emoji even after a backslash, so an
# invisible character is inserted to break them up.
_LINKED = re.compile(r"[@#:](?=\S)|www(?=\.)|GH(?=-\d)", re.IGNORECASE)
_WORD_JOINER = "\u2060"
_WORDS = (str, bool)
USUAL_PAUSE_SECONDS = 60.0
"""How soon a page expects a live run to rewrite it, if another command wrote it."""


class TrialLinks(NamedTuple):
    """Where a page finds its trials, relative to itself."""

    prefix: str = ""
    """What goes in front of each trial's `dir`."""
    details: Mapping[str, str] = {}
    """By trial id, the folder of each detail.jsonp that is not in its trial's own folder."""


def write_report(
    root: Path,
    records: Sequence[TrialRecord],
    runs: Sequence[RunRecord],
    backtest: Backtest | None = None,
    warnings: Sequence[str] = (),
    rows: Sequence[Row] = (),
    pause_seconds: float = USUAL_PAUSE_SECONDS,
) -> Summary:
    """Write metrics.csv and report.html in a benchmark's root, and return their summary.

    `rows` are the lines of metrics.csv, if it is to have more trials than `records`.
    `pause_seconds` is the time until a live run writes them again.
    """
    summary = summarise(records, runs, backtest, warnings)
    rows = rows or [record.row() for record in records]
    write_files(root, summary, rows, TrialLinks(), pause_seconds)
    return summary


def write_files(
    folder: Path,
    summary: Summary,
    rows: Sequence[Row],
    links: TrialLinks,
    pause_seconds: float = USUAL_PAUSE_SECONDS,
) -> None:
    write_atomic(folder / "metrics.csv", _render_csv(rows))
    write_atomic(folder / "report.html", _render_page(summary, links, pause_seconds))


def _render_csv(rows: Sequence[Row]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(ROW_FIELDS)
    for row in rows:
        cells = row.values()
        writer.writerow([_csv_cell(cell) if isinstance(cell, _WORDS) else cell for cell in cells])
    return text.getvalue()


@lru_cache(maxsize=1024)  # most cells repeat those of the rows above
def _csv_cell(value: str | bool) -> str:
    """Format a CSV cell so that text stays on one line and no spreadsheet runs it as a formula."""
    if isinstance(value, bool):
        return "true" if value else "false"
    text = value if value.isprintable() else one_line(value, len(value))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _render_page(summary: Summary, links: TrialLinks, pause_seconds: float) -> str:
    """Return report.html. It holds the tables and the chart, and grid.js draws the task grid."""
    return render(
        "report.html",
        scripts=["grid.js", "live.js"],
        summary=summary,
        chart=cost_chart(summary.agents),
        data={**_grid_data(summary, links), "pause": pause_seconds},
        breakdowns=breakdown_tables,
        tables=tables,
        percent=percent,
        cost_per_solve=cost_per_solve,
    )


def _grid_data(summary: Summary, links: TrialLinks) -> dict[str, Any]:
    """Return what grid.js reads: for each task and agent, each trial's [state, repeat, folder]."""
    rows: dict[str, list[list[tuple[str, int, str]]]] = {}
    for column, agent in enumerate(summary.agents):
        for record in agent.records:
            if (task := task_of(record)) not in rows:
                rows[task] = [[] for _ in summary.agents]
            rows[task][column].append(
                (_mark_state(record, summary.running), record.repeat, links.prefix + record.dir)
            )
    return {
        "written": time.time(),
        "running": summary.running,
        "details": {
            links.prefix + record.dir: links.details[record.id]
            for record in summary.records
            if record.id in links.details
        },
        "agents": [
            {"key": agent.key, "name": one_line(summary.names(agent.key)), "control": agent.control}
            for agent in summary.agents
        ],
        "tasks": [{"name": one_line(task), "cells": cells} for task, cells in rows.items()],
    }


def _mark_state(record: TrialRecord, running: bool) -> str:
    """Return the CSS class of a trial's mark in the grid."""
    if record.status is Status.PENDING:
        return "pending"
    if record.status in STAGES and running:
        return "running"
    outcome = record.outcome
    if outcome.solved is None:
        return "error" if outcome.owner else "unscored"
    return "solved" if outcome.solved else "failed"


def render_markdown(summary: Summary) -> str:
    """Return the summary as Markdown, for a pull request or a CI job's summary."""
    parts = markdown_sections(summary.title, summary.notices, tables.main_tables(summary))
    if profile := summary.shown_profile:
        parts.append(
            f"{summary.profile_purpose}, put these tables in `bakeoff.toml`, replacing any of the "
            "same name:"
        )
        parts.append(code_block(printable(profile), "toml"))
    parts += [
        "### Advice",
        "\n".join(f"- {_escape_markdown(line)}" for line in summary.shown_advice),
    ]
    return "\n\n".join(parts) + "\n"


def markdown_sections(
    title: str, notices: Sequence[str], shown: Sequence[ReportTable]
) -> list[str]:
    """Return a heading, the caveats if there are any, and each table, as Markdown."""
    parts = [f"## Bakeoff: {_escape_markdown(title)}"]
    if notices:
        parts.append("\n".join(f"> - {_escape_markdown(notice)}" for notice in notices))
    return [*parts, *map(_markdown_table, shown)]


def _markdown_table(table: ReportTable) -> str:
    rule = ["---" if index in table.text_columns else "--:" for index in range(len(table.header))]
    rows = [table.header, rule, *(map(_escape_markdown, row) for row in table.rows)]
    lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"### {table.title}\n\n{lines}\n\n{table.note}"


def _escape_markdown(text: str) -> str:
    """Escape text so that a task's or an agent's name cannot add markup, links or mentions."""
    escaped = _MARKUP.sub(r"\\\g<0>", one_line(text, 1000))
    return _LINKED.sub(rf"\g<0>{_WORD_JOINER}", escaped)
