"""`bakeoff report`."""

import sys
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from bakeoff.benchmark.filters import Filters
from bakeoff.benchmark.requests import DEFAULT_ROOT
from bakeoff.cli.options import with_flags
from bakeoff.cli.output import Output, near, print_whole, write
from bakeoff.core.errors import UsageError

if TYPE_CHECKING:
    from rich.console import Console

    from bakeoff.benchmark.predictions import PredictionsResult
    from bakeoff.benchmark.report import ReportResult


class Format(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"
    SWE_BENCH = "swe-bench"


@with_flags()
def report(
    output: Output,
    root: Annotated[
        Path, typer.Argument(metavar="[ROOT]", help="The folder of results (.bakeoff/bench).")
    ] = DEFAULT_ROOT,
    more_roots: Annotated[
        list[Path] | None, typer.Argument(metavar="[ROOT...]", help="More, to merge with it.")
    ] = None,
    form: Annotated[
        Format | None,
        typer.Option(
            "--format",
            metavar="FORM",
            help="text, json, markdown for a pull request, or swe-bench for one agent's patches.",
        ),
    ] = None,
    *,
    filters: Filters,
    by: Annotated[
        str | None, typer.Option(metavar="KEY", help="Group tasks by this key of their metadata.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the report's files in this folder.")
    ] = None,
) -> None:
    """Rebuild and summarise a benchmark's report.

    Writes report.html, metrics.csv and benchmark.json again from the ledger, and says which agent
    is better, how sure that is, and what it costs. It calls no model. A report that is filtered,
    grouped or merged changes no root, and writes files only with --out.

    \b
    Examples:
      bakeoff report
      bakeoff report results/ --json
      bakeoff report --exclude-task flaky-login --by language
      bakeoff report monday/ tuesday/ --out merged/
      bakeoff report --format markdown >> "$GITHUB_STEP_SUMMARY"
      bakeoff report --format swe-bench --agent claude > predictions.jsonl
    """
    roots = [root, *(more_roots or ())]
    if form is Format.SWE_BENCH:
        if not filters.agent:
            raise UsageError("--format swe-bench and --agent go together", "add --agent NAME")
        if by is not None:
            raise UsageError("a predictions file has no groups", "leave out --by")
        _export_predictions(roots, filters, out, output)
    if output.json and form not in (None, Format.JSON):
        raise UsageError(f"--json and --format {form} cannot both be printed", "give one of them")
    import asyncio

    from bakeoff.benchmark.views import report_roots
    from bakeoff.cli.execute import execute

    execute(
        "report",
        lambda observer: asyncio.to_thread(report_roots, roots, filters, by, out, observer.warning),
        replace(output, json=output.json or form is Format.JSON),
        _show_markdown if form is Format.MARKDOWN else _show_text,
    )


def _export_predictions(
    roots: list[Path], filters: Filters, out: Path | None, output: Output
) -> NoReturn:
    import asyncio

    from bakeoff.benchmark.predictions import export_predictions
    from bakeoff.cli.execute import execute

    execute(
        "report",
        lambda observer: asyncio.to_thread(
            export_predictions, roots, filters, observer.warning, out
        ),
        output,
        _show_predictions,
    )


def _show_predictions(_console: "Console", result: "PredictionsResult") -> None:
    write(sys.stdout, result.json_lines.encode())


def _show_text(console: "Console", result: "ReportResult") -> None:
    from bakeoff.cli.tables import print_summary

    print_summary(console, result.summary)
    if result.artifacts:
        print_whole(console, "\nReport: ", near(result.artifacts[0].path))
    else:
        console.print("\nNo files were written. Add --out DIR to get this report as a page.")


def _show_markdown(_console: "Console", result: "ReportResult") -> None:
    from bakeoff.report.formats import render_markdown

    write(sys.stdout, render_markdown(result.summary).encode())


def register(app: typer.Typer) -> None:
    app.command()(report)
