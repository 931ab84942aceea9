"""Print what `list` and `show` found: runs, trials, diffs and transcripts."""

import re
import sys
from collections.abc import Iterable
from datetime import datetime

from rich.console import Console
from rich.text import Text

from bakeoff.admin.history import ListResult, RunOverview, ShowResult, usage_so_far
from bakeoff.admin.lookup import RunOrTrial
from bakeoff.cli.evidence import print_disputes, print_failures
from bakeoff.cli.output import labelled, near, print_whole, print_wrapped, write
from bakeoff.cli.progress import trial_ending, trial_label
from bakeoff.cli.tables import print_table
from bakeoff.core.activity import shell_command
from bakeoff.core.agent_names import AgentNames
from bakeoff.core.events import (
    Ended,
    Event,
    Frozen,
    Noted,
    Observed,
    Prompted,
    Replied,
    Running,
    ToolCall,
    Verified,
)
from bakeoff.core.outcomes import Status
from bakeoff.core.records import STAGES, TrialRecord
from bakeoff.core.resuming import hint_of, starts_over
from bakeoff.core.text import count, duration, format_paths, one_line, printable, spending

_MAX_CHECKS = 20
_CONTROL_CODES = re.compile(rb"[\x07\x08\x0e\x0f\x1b]|\xc2[\x80-\x9f]")
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan", "d": "bold"}


def print_runs(console: Console, result: ListResult) -> None:
    rows = [
        (run.record.id, run.record.command, run.record.status, run.cost_text, _about(run))
        for run in result.runs
    ]
    if rows:
        print_table(console, ("Id", "Command", "Status", ">Spent", "About"), rows)
    elif not result.damaged:
        console.print("Nothing has been run here yet. `bakeoff demo` is a place to start.")
    for error in result.damaged.values():
        write(sys.stderr, labelled("warning", f"{error.message}; {error.hint}") + "\n")


def print_found(console: Console, found: RunOrTrial, result: ShowResult) -> None:
    if found.is_trial:
        _print_trial(console, found.records[0], found)
    else:
        _print_run(console, found, result)
    names = {placing.agent for placing in result.placings}
    disputes = [dispute for dispute in result.run.details.disputes if names & {*dispute.failed}]
    print_failures(console, result.placings, result.run.names, whole=found.is_trial)
    print_disputes(console, disputes, result.run.names, whole=found.is_trial)
    for artifact in result.artifacts:
        print_whole(console, "Report: ", near(artifact.path))


def print_diff(console: Console, found: RunOrTrial, patch: bytes) -> None:
    """Print a trial's patch, in colour on a terminal.

    A pipe gets the exact bytes, so that `git apply` can read them. Only terminal control codes are
    replaced, with a warning, since the pipe may lead to a terminal.
    """
    record = found.single_trial()
    if record.status is Status.GENERATING:
        if not found.is_live():
            resumed = "starts it over" if starts_over(record) else "continues from its files"
            note = f"was killed before its work was saved; resuming the run {resumed}"
        else:
            note = "is still at work" + ("" if patch else ", and has changed nothing yet")
        write(sys.stderr, labelled("note", f"{trial_label(record)} {note}") + "\n")
    if console.is_terminal:
        for line in printable(patch.decode(errors="replace")).splitlines():
            console.print(Text(line, _DIFF_STYLES.get(line[:1], "")), soft_wrap=True)
        return
    data, replaced = _CONTROL_CODES.subn(b"?", patch)
    write(sys.stdout, data)
    if replaced:
        path = found.folder(record).path / "diff.patch"
        is_saved = path.exists() and path.stat().st_size
        exact = f"the exact patch is {path}" if is_saved else "--checkout gives the exact files"
        warning = labelled("warning", f"control codes were replaced; {exact}")
        write(sys.stderr, warning + "\n")


def print_transcript(console: Console, events: Iterable[Event]) -> None:
    events = list(events)
    # The built-in agent's calls are shown as they run. A CLI's are known only from the reply.
    ran = {event.call_id for event in events if isinstance(event, Running)}
    for event in events:
        calls = event.calls if isinstance(event, Replied) else ()
        sections = [_section(event), *(_call_section(call) for call in calls if call.id not in ran)]
        for heading, text in filter(None, sections):
            console.print(Text(f"--- {one_line(heading)}", "bold"))
            console.print(Text(printable(text).rstrip()), soft_wrap=True)


def _call_section(call: ToolCall) -> tuple[str, str]:
    """Return a tool call's heading and text: its shell command, or else its name and arguments."""
    if (command := shell_command(call)) is not None:
        return "command", command
    return f"tool {call.name}", call.arguments


def _section(event: Event) -> tuple[str, str] | None:
    """Return an event's heading and text in a transcript, or None if it is not shown."""
    match event:
        case Prompted():
            return event.role, event.text
        case Replied() if event.text:
            return "agent", event.text
        case Running():
            return "command", event.command
        case Observed():
            return "result", event.text
        case Noted():
            return event.topic.replace("_", " "), event.text
        case Ended():
            return event.exit_status, event.message
        case Frozen() if event.left_out:
            return "left out", "\n".join(map(one_line, event.left_out))
        case Verified(verdict=verdict):
            return f"verification: {verdict.status}", f"{verdict.message}\n{verdict.log}".strip()
    return None


def _about(run: RunOverview) -> str:
    """Return a run's title or else its number of trials, followed by its winner."""
    about = one_line(run.details.title or "", 40) or count(run.trials, "trial")
    return f"{about}; {run.names(run.details.winner)} won" if run.details.winner else about


def _print_run(console: Console, found: RunOrTrial, result: ShowResult) -> None:
    run, details = result.run.record, result.run.details
    shown = result.run.names.in_text
    console.print(Text(f"{run.command} {run.id}: {run.status}", "bold"))
    _print_facts(
        console,
        {
            "About": details.title,
            "Started": f"{datetime.fromtimestamp(found.run.started):%Y-%m-%d %H:%M:%S}",
            "Spent": result.run.cost_text,
            "Replies": details.scripted and "scripted",
            "Winner": details.winner and shown(details.winner),
            "Reason": details.reason and shown(details.reason),
            "Evidence": details.winner and details.evidence,
            "Applied": details.applied and shown(details.applied.agent),
        },
    )
    problems = {placing.trial: placing.problem for placing in result.placings if placing.checks}
    names, is_live = AgentNames.of(found.records), found.is_live()
    rows = [
        (
            record.id,
            trial_label(record, names),
            problems.get(record.id) or _ending(record, is_live),
            record.steps,
            spending(usage_so_far(record)),
            duration(record.seconds),
        )
        for record in found.records
    ]
    if rows:
        console.print()
        print_table(console, ("Id", "Trial", "Result", ">Steps", ">Cost", ">Time"), rows)
    for record in found.records:
        if record.left_out:
            print_wrapped(
                console, "Left out: ", f"of {trial_label(record)}, {format_paths(record.left_out)}"
            )


def _print_trial(console: Console, record: TrialRecord, found: RunOrTrial) -> None:
    folder = found.folder(record)
    verdict, usage = folder.verdict(), usage_so_far(record)
    known = usage.prompt_tokens is not None and usage.completion_tokens is not None
    console.print(Text(f"{trial_label(record)}: {_ending(record, found.is_live())}", "bold"))
    _print_facts(
        console,
        {
            "Id": record.id,
            "Model": record.agent.model,
            "Ended": record.exit_status,
            "Message": record.message,
            "Hint": hint_of(record),
            "Work": f"{count(record.steps, 'step')} in {duration(record.seconds)}",
            "Tokens": f"{usage.prompt_tokens:,} in, {usage.completion_tokens:,} out"
            if known
            else "unknown",
            "Cost": spending(usage),
            "Sandbox": record.sandbox,
            "Refused": ", ".join(record.refused_hosts),
            "Left out": format_paths(record.left_out),
            "Verifier": verdict.message,
            "Remedy": verdict.hint,
            "Caused by": record.outcome.owner,
            "Failure": record.failure_cause and record.failure_cause.replace("_", " "),
        },
    )
    failed = [check for check in verdict.checks if not check.passed]
    if failed:
        console.print(f"\n{len(failed):,} of {count(len(verdict.checks), 'check')} failed:")
        rows = [(check.name, check.message) for check in failed[:_MAX_CHECKS]]
        print_table(console, ("Check", "Message"), rows)
    elif verdict.log and not verdict.passed:
        console.print(Text("\n" + printable(verdict.log[-2000:]).rstrip(), "dim"))
    print_whole(console, "\nFiles: ", near(folder.path))


def _ending(record: TrialRecord, is_live: bool) -> str:
    """Return how a trial ended. It was killed if it is mid-way and no run is working on it."""
    is_killed = not is_live and record.status in STAGES - {Status.PENDING}
    return "killed" if is_killed else trial_ending(record)


def _print_facts(console: Console, facts: dict[str, object]) -> None:
    """Print a line for each name and value, skipping the empty values."""
    for name, value in facts.items():
        if value:
            print_wrapped(console, f"{name:10}", str(value))
