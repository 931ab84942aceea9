"""The tables and advice that close a benchmark, for a terminal of 80 columns."""

from rich.console import Console
from rich.text import Text

from bakeoff.cli.output import print_wrapped
from bakeoff.cli.tables import print_report_table
from bakeoff.core.text import printable
from bakeoff.report import Summary, tables


def print_summary(console: Console, summary: Summary) -> None:
    console.print(Text(f"\n{summary.title}", "bold"))
    for notice in summary.notices:
        print_wrapped(console, "! ", notice, "yellow")
    for table in tables.in_brief(summary):
        print_report_table(console, table)
    if summary.profile:
        console.print(Text("\nTo race the best line-up, paste this into bakeoff.toml:\n", "dim"))
        console.print(Text(printable(summary.profile)), soft_wrap=True)
    console.print(Text("\nAdvice", "bold"))
    for advice in summary.advice:
        print_wrapped(console, "- ", advice)
