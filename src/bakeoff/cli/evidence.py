"""Print the evidence on a race's candidates: failing tests, disputes and flaky tests."""

import re
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from bakeoff.cli.output import print_wrapped
from bakeoff.core.agent_names import AgentNames
from bakeoff.core.details import Dispute, Evidence, Placing
from bakeoff.core.text import count, format_paths, one_line, printable
from bakeoff.report.race import EVIDENCE_MEANINGS

_MAX_SHOWN = 5
_MESSAGE_LINES = 4


def print_evidence(console: Console, evidence: Evidence) -> None:
    style = "yellow" if evidence in ("none", "disputed") else ""
    print_wrapped(console, "Evidence: ", f"{evidence} ({EVIDENCE_MEANINGS[evidence]})", style)


def print_failures(
    console: Console,
    placings: Sequence[Placing],
    names: AgentNames,
    *,
    whole: bool = False,
) -> None:
    """Print each candidate's failing tests. Without `whole`, only the first few, shortened."""
    for placing in placings:
        shown = placing.failures[: None if whole else _MAX_SHOWN]
        for failure in shown:
            where = f"{failure.test} in {failure.check}" if failure.test else failure.check
            print_wrapped(console, "Fails: ", f"{names(placing.agent)}: {one_line(where)}")
            _print_message(console, failure.message, whole=whole)
        if more := len(placing.failures) - len(shown):
            hint = f"`bakeoff show {placing.trial}` has them"
            print_wrapped(console, "Fails: ", f"{names(placing.agent)}: {more} more; {hint}")
    if flaky := sorted({test for placing in placings for test in placing.flaky}):
        print_wrapped(console, "Flaky: ", f"{format_paths(flaky)} (not counted)")


def print_disputes(
    console: Console,
    disputes: Sequence[Dispute],
    names: AgentNames,
    *,
    whole: bool = False,
) -> None:
    """Print the tests that tell candidates apart. Without `whole`, a few of each author's."""
    for author in dict.fromkeys(dispute.author for dispute in disputes):
        own = [dispute for dispute in disputes if dispute.author == author]
        source = f"by {names(author)}" if author else "of the project"
        shown = own[: None if whole else _MAX_SHOWN]
        for dispute in shown:
            passed = ", ".join(map(names, dispute.passed))
            failed = ", ".join(map(names, dispute.failed))
            results = f"passes for {passed}, fails for {failed}"
            print_wrapped(console, "Test: ", f"{one_line(dispute.test)} ({source}) {results}")
            _print_message(console, dispute.message, whole=whole)
        if more := len(own) - len(shown):
            print_wrapped(console, "Test: ", f"{count(more, 'other')} {source}; --json has all")


def _print_message(console: Console, message: str, *, whole: bool) -> None:
    lines = [line for line in printable(message).splitlines() if line.strip()]
    if not whole and len(lines) > _MESSAGE_LINES:  # runners put the cause first or last
        failed = [line for line in lines[2:-2] if re.search(r"\bFAIL\b", line)]
        lines = [*lines[:2], "...", *(failed[:2] or lines[-2:])]
    for line in lines:
        console.print(Text(f"    {line if whole else one_line(line)}", "dim"), soft_wrap=True)
