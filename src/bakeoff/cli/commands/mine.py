"""`bakeoff tasks mine` and `bakeoff tasks from-run`."""

import shlex
from collections import Counter
from collections.abc import Mapping, Set
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from bakeoff.cli.options import SANDBOX, with_flags
from bakeoff.cli.output import Output, near
from bakeoff.core.example_models import SMALL_MODEL
from bakeoff.core.text import cost_text, count, printable
from bakeoff.engine.options import Options
from bakeoff.mining.requests import FromRunRequest, MineRequest

if TYPE_CHECKING:
    from rich.console import Console

    from bakeoff.mining.from_run import FromRunResult
    from bakeoff.mining.mine import MineResult
    from bakeoff.quality.findings import Findings

_MODEL_OPTIONS = (
    "reasoning",
    "base_url",
    "budget",
    "max_output_tokens",
    "request_timeout",
    "outage_wait",
)
_TIMEOUT_HELP = "Time for one run of the tests (ten times their usual time, and at least 120)."


@with_flags(
    *_MODEL_OPTIONS,
    *SANDBOX,
    reworded={
        "models": "Have this model rewrite the instructions.",
        "max_parallel": "Commits tried at once (one per core).",
        "timeout": _TIMEOUT_HELP,
    },
)
def mine(request: MineRequest, options: Options, output: Output) -> None:
    """Make tasks from this repository's history.

    Keeps each commit or merged branch whose tests fail before it and pass after it. A task
    whose instruction is unfair, or whose tests are weak, is flagged. Repeating the command
    resumes where it stopped.

    \b
    Examples:
      bakeoff tasks mine --out ../my-tasks --limit 20 --fair-only
      bakeoff tasks mine --out ../my-tasks --issues issues.json
      bakeoff tasks mine --out ../my-tasks --model openai/gpt-6-luna --budget 1
    """
    from bakeoff.cli.execute import execute
    from bakeoff.mining.mine import mine

    execute("tasks mine", lambda observer: mine(request, options, observer), output, _show)


@with_flags(*SANDBOX, reworded={"timeout": _TIMEOUT_HELP})
def from_run(request: FromRunRequest, options: Options, output: Output) -> None:
    """Make a task of a race and its applied patch.

    \b
    Example:
      bakeoff tasks from-run last --out ../my-tasks
    """
    from bakeoff.cli.execute import execute
    from bakeoff.mining.from_run import from_run

    execute(
        "tasks from-run", lambda observer: from_run(request, options, observer), output, _show_task
    )


def _show(console: "Console", result: "MineResult") -> None:
    from bakeoff.mining.journal import REASONS

    kept = [commit for commit in result.commits if not commit.reason]
    lines = [f"Kept {count(len(kept), 'task')} of {count(len(result.commits), 'commit')}."]
    dropped = Counter(commit.reason for commit in result.commits if commit.reason)
    for reason, number in dropped.most_common():
        lines.append(f"  {number:5,} dropped: {REASONS[reason]}")
    lines.append(f"Each commit's reason is in {_shell_path(result.artifacts[-1].path)}.")
    if written := sum(bool(commit.model) for commit in kept):
        spent = cost_text(result.spent)
        is_unknown = result.spent.cost_usd is None
        cost = "its cost is unknown" if is_unknown else f"this command spent {spent}"
        lines.append(f"A model wrote {count(written, 'instruction')}; {cost}.")
    titles = {entry.task: f"{entry.task} (commit {entry.commit[:7]})" for entry in kept}
    titled = {titles[name]: findings for name, findings in result.findings.items()}
    lines += _findings_lines(titled, result.root)
    has_unfair = any(commit.reason == "unfair" for commit in result.commits) or any(
        findings.fairness.status == "flagged" for findings in result.findings.values()
    )
    if has_unfair and not written:
        lines.append("For better instructions, run this again with --issues FILE or --model MODEL.")
    statuses = {findings.status for findings in result.findings.values()}
    lines += [_next_step(result.root, statuses)] if kept else []
    console.print(printable("\n".join(lines)), soft_wrap=True)


def _show_task(console: "Console", result: "FromRunResult") -> None:
    folder, findings = result.artifacts[0].path, result.findings
    lines = [f"Wrote {_shell_path(folder)}.", *_findings_lines({folder.name: findings}, folder)]
    lines.append(_next_step(folder, {findings.status}))
    console.print(printable("\n".join(lines)), soft_wrap=True)


def _findings_lines(tasks: Mapping[str, "Findings"], folder: Path) -> list[str]:
    """Return the tasks that did not pass both checks, with the reasons and what to do."""
    lines = []
    for status, heading in (("flagged", "Flagged"), ("unknown", "Not fully checked")):
        named = {name: findings for name, findings in tasks.items() if findings.status == status}
        lines += [f"{heading}, {count(len(named), 'task')}:"] if named else []
        for name, findings in named.items():
            lines += [f"  {name}", *(f"    {reason}" for reason in findings.reasons)]
    check = f"  bakeoff tasks check {_shell_path(folder)}"
    if any(findings.status == "flagged" for findings in tasks.values()):
        lines += ["Edit a flagged task's instruction.md or its tests, and check it again:", check]
    elif any(findings.status == "unknown" and not findings.reasons for findings in tasks.values()):
        lines += ["To check them:", check]
    return lines


def _next_step(folder: Path, statuses: Set[str]) -> str:
    only = " --fair-only" * ({"passed", "flagged"} <= statuses)
    return f"Next:\n  bakeoff bench {_shell_path(folder)}{only} --model {SMALL_MODEL} --budget 5"


def _shell_path(path: Path) -> str:
    return shlex.quote(near(path))


def register(tasks: typer.Typer) -> None:
    tasks.command()(mine)
    tasks.command("from-run")(from_run)
