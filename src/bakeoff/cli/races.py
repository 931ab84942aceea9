"""Print the results of races, verifications, operators, `apply` and `undo`."""

import shlex

from rich.console import Console
from rich.text import Text

from bakeoff.cli.evidence import print_disputes, print_evidence, print_failures
from bakeoff.cli.output import near, print_whole, print_wrapped
from bakeoff.cli.tables import print_report_table
from bakeoff.core.agent_names import AgentNames
from bakeoff.core.details import AppliedPatch
from bakeoff.core.resuming import hint_of
from bakeoff.core.text import count, format_paths, one_line, printable
from bakeoff.report.race import candidates_table
from bakeoff.report.race_result import ApplyResult, AutoResult, RaceResult, UndoResult


def show_candidates(console: Console, result: RaceResult) -> None:
    """Print the table of candidates, the winner if there is one, and the command to run next."""
    names = result.names
    documents = [submission for submission in result.submissions if submission.document]
    if result.command in ("message", "reduce"):
        for submission in documents:
            console.print(Text(f"\n{one_line(names(submission.name))}", "bold"))
            console.print(Text(printable(submission.document)), soft_wrap=True)
    print_report_table(console, candidates_table(result))
    console.print()
    _print_problems(console, result)
    if verification := result.verification:
        print_failures(
            console, [verification.placings[entry.name] for entry in result.ranked], names
        )
        print_disputes(console, verification.decision.disputes, names)
        if result.winner:
            print_wrapped(
                console,
                "Winner: ",
                f"{names(result.winner)} ({names.in_text(verification.decision.reason)})",
            )
        if result.winner and not documents:
            print_evidence(console, result.evidence)
    for caution in result.cautions:
        print_wrapped(console, "Caution: ", names.in_text(caution), "yellow")
    for submission in documents:
        if result.winner in (None, submission.name):
            print_whole(console, "File: ", near(submission.path))
    print_whole(console, "Page: ", near(result.artifacts[0].path))
    if isinstance(result, AutoResult) and result.applied:
        _print_applied(console, result.applied, names)
    elif not result.error and (command := _next_command(result)):
        print_whole(console, "Next: ", command)
        if result.evidence == "disputed" and result.made_from:
            print_whole(console, "Or: ", f"bakeoff revise --run {result.made_from.id}")


def show_applied(console: Console, result: ApplyResult) -> None:
    _print_applied(console, result.applied, result.names)


def show_undone(console: Console, result: UndoResult) -> None:
    undone = result.undone
    files = count(len(undone.paths), "file") if undone.paths else "it was already gone"
    print_wrapped(console, "Undone: ", f"the patch of {result.names(undone.agent)}: {files}")


def _print_problems(console: Console, result: RaceResult) -> None:
    """Print what went wrong for each candidate, without repeating the command's own error."""
    error_hint = result.error.hint if result.error else ""
    for submission in result.ranked:
        problem, hint = result.problem_of(submission), hint_of(submission.record)
        if problem and not result.error:
            print_wrapped(console, "", f"{result.names(submission.name)} {problem}")
        if problem and hint not in error_hint:
            print_wrapped(console, "Hint: ", f"for {result.names(submission.name)}, {hint}")
    for submission in result.ranked:
        if paths := submission.left_out:
            print_wrapped(
                console,
                "Left out: ",
                f"of {result.names(submission.name)}'s patch, {format_paths(paths)}",
            )


def _print_applied(console: Console, applied: AppliedPatch, names: AgentNames) -> None:
    files = count(len(applied.paths), "file") if applied.paths else "it was already there"
    commit = f", committed as {applied.commit[:12]}" if applied.commit else ""
    branch = f" on the branch {applied.branch}" if applied.branch else ""
    print_wrapped(
        console, "Applied: ", f"the patch of {names(applied.agent)}: {files}{commit}{branch}"
    )


def _next_command(result: RaceResult) -> str:
    """Return the command that usually follows this one, or "" if there is none."""
    usable = [submission for submission in result.ranked if not result.problem_of(submission)]
    if result.verification and result.made_from:
        command = result.made_from.command
        if command == "run":
            return f"bakeoff apply --run {result.made_from.id}"
    elif result.command in ("run", "revise"):
        return f"bakeoff verify --run {result.id}"
    elif len(usable) > 1:
        return f"bakeoff verify --{result.command} {result.id}"
    else:
        command = result.command
    return f"bakeoff run --spec {shlex.quote(near(usable[0].path))}" if command == "spec" else ""
