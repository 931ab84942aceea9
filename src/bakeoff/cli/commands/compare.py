"""`bakeoff compare`."""

import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from bakeoff.benchmark.requests import CompareRequest
from bakeoff.cli.options import with_flags
from bakeoff.cli.output import Output, print_wrapped, write
from bakeoff.core.errors import UsageError

if TYPE_CHECKING:
    from rich.console import Console

    from bakeoff.benchmark.compare import CompareResult


@with_flags()
def compare(
    request: CompareRequest,
    output: Output,
    form: Annotated[
        Literal["text", "markdown", "json"] | None,
        typer.Option("--format", metavar="FORM", help="text, json, or markdown for a CI summary."),
    ] = None,
) -> None:
    """Say whether agents got better or worse between two benchmarks.

    Pairs the results of two roots by task and agent, and compares solve rate, cost and time. It
    calls no model.

    \b
    Examples:
      bakeoff compare last-week/ today/
      bakeoff compare base/ new/ --fail-on-regression --format markdown
    """
    if output.json and form not in (None, "json"):
        raise UsageError(f"--json and --format {form} cannot both be printed", "give one of them")
    import asyncio

    from bakeoff.benchmark.compare import compare
    from bakeoff.cli.execute import execute

    output = replace(output, json=output.json or form == "json")
    show = _show_markdown if form == "markdown" else _show_text
    execute("compare", lambda _: asyncio.to_thread(compare, request), output, show)


def _show_text(console: "Console", result: "CompareResult") -> None:
    from bakeoff.cli.tables import print_report_table
    from bakeoff.report.change_tables import comparison_tables

    shown = result.comparison.names.in_text
    print_wrapped(console, "Result: ", shown(result.comparison.headline))
    for notice in result.notices:
        print_wrapped(console, "! ", shown(notice), "yellow")
    for table in comparison_tables(result.comparison, limit=10):
        print_report_table(console, table)


def _show_markdown(_console: "Console", result: "CompareResult") -> None:
    from bakeoff.report.change_tables import comparison_tables
    from bakeoff.report.formats import markdown_sections

    tables = comparison_tables(result.comparison)
    shown = result.comparison.names.in_text
    sections = markdown_sections(
        shown(result.comparison.headline), [*map(shown, result.notices)], tables
    )
    write(sys.stdout, ("\n\n".join(sections) + "\n").encode())


def register(app: typer.Typer) -> None:
    app.command()(compare)
