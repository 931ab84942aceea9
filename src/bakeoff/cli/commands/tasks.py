"""`bakeoff tasks`."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

import typer

from bakeoff.cli.commands import mine
from bakeoff.cli.options import SANDBOX, with_flags
from bakeoff.cli.output import Output, leave, write
from bakeoff.core.errors import UsageError
from bakeoff.core.example_models import SMALL_MODEL
from bakeoff.core.text import cost_text, count, printable
from bakeoff.engine.options import Options

if TYPE_CHECKING:
    from rich.console import Console

    from bakeoff.benchmark.task_check import TaskCheckResult
    from bakeoff.core.result import Result

Argument, Option = typer.Argument, typer.Option
_LOG_LINES = 15


@with_flags()
def new(
    output: Output, folder: Annotated[Path, Argument(metavar="DIR", help="The folder to make.")]
) -> None:
    """Make a small working task, to edit into your own.

    \b
    Example:
      bakeoff tasks new tasks/fix-login
    """
    from bakeoff.benchmark.authoring import new_task

    _report_new_tasks(new_task(folder), folder, output)


@with_flags()
def import_(
    output: Output,
    kind: Annotated[
        Literal["humaneval", "swe-bench"],
        Argument(metavar="FORMAT", help="humaneval or swe-bench."),
    ],
    file: Annotated[Path, Argument(metavar="FILE", help="The problems, as .jsonl or .jsonl.gz.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the task folders go.")],
    repo: Annotated[
        list[str] | None, Option(metavar="OWNER/NAME=PATH", help="swe-bench: a local clone.")
    ] = None,
    task: Annotated[
        list[str] | None, Option(metavar="GLOB", help="swe-bench: only the ids that match.")
    ] = None,
    python: Annotated[
        str | None, Option(metavar="PATH", help="swe-bench: the Python, or venv, for the tests.")
    ] = None,
    setup: Annotated[
        str | None, Option(metavar="CMD", help="swe-bench: installs the dependencies.")
    ] = None,
    test_command: Annotated[
        str | None, Option(metavar="CMD", help="swe-bench: runs the test files in {tests}.")
    ] = None,
    no_images: Annotated[
        bool, Option("--no-images", help="swe-bench: ignore the images that instances name.")
    ] = False,
) -> None:
    """Make a task of each problem in a public benchmark.

    \b
    Examples:
      bakeoff tasks import humaneval HumanEval.jsonl.gz --out tasks/humaneval
      bakeoff tasks import swe-bench lite.jsonl --out swe --repo a/app=../app
    """
    from bakeoff.benchmark.authoring import import_humaneval
    from bakeoff.benchmark.swe_bench import ImportRequest, import_swe_bench
    from bakeoff.cli.progress import Progress

    request = ImportRequest(
        file, out, repo or (), task or (), python, setup, test_command, images=not no_images
    )
    if kind == "swe-bench":
        with Progress(quiet=output.quiet) as progress:
            result = import_swe_bench(request, progress)
        _report_new_tasks(result, out, output)
    if request != ImportRequest(file, out):
        raise UsageError("humaneval takes only FILE and --out", "leave out the other flags")
    _report_new_tasks(import_humaneval(file, out), out, output)


def _report_new_tasks(result: "Result", folder: Path, output: Output) -> NoReturn:
    if not (output.json or result.error):
        path = shlex.quote(str(folder))
        made = f"Wrote {count(len(result.artifacts), 'task')} to {path}."
        steps = f"  bakeoff tasks check {path}\n  bakeoff bench {path} --model {SMALL_MODEL}"
        write(sys.stdout, printable(f"{made} Next:\n{steps}\n"))
    leave(result, output)


@with_flags(
    *("reasoning", "base_url", "budget", "max_output_tokens"),
    *("request_timeout", "outage_wait", "max_parallel", *SANDBOX),
    reworded={"models": "Have this model review the instructions, too."},
)
def check(
    options: Options,
    output: Output,
    tasks: Annotated[
        list[Path], Argument(metavar="TASK...", help="A task folder, or a folder of them.")
    ],
    repeat: Annotated[int, Option(metavar="N", help="Verifications that must agree (2).")] = 2,
    fair_only: Annotated[
        bool, Option("--fair-only", help="Fail a task that is unfair or weakly tested.")
    ] = False,
    write_findings: Annotated[
        bool, Option("--write", help="Record the findings in tasks that were not mined, too.")
    ] = False,
) -> None:
    """Check that tasks score fairly. Calls no model unless you name one.

    The reference solution must pass, the untouched workspace must fail, repeats must agree, and
    the solution must not be in the workspace or a shared folder. It warns of tests that demand
    what the instruction does not say, and of tests that accept a trivial solution.

    \b
    Example:
      bakeoff tasks check tasks/
    """
    from bakeoff.benchmark.requests import BenchRequest
    from bakeoff.benchmark.task_check import CheckRequest, check_tasks
    from bakeoff.cli.execute import execute

    request = CheckRequest(BenchRequest(tasks=tasks, repeat=repeat), fair_only, write_findings)
    execute("tasks check", lambda observer: check_tasks(request, options, observer), output, _show)


def _show(console: "Console", result: "TaskCheckResult") -> None:
    for task in result.tasks:
        if not task.problems:
            solved = task.reference_score
            reference = "no solution/ to try" if solved is None else f"reference {solved:.4g}%"
            console.print(f"ok    {task.task}: {reference}, idle {task.idle_score:.4g}%")
        for problem in task.problems:
            console.print(printable(f"FAIL  {task.task}: {problem.message}"), style="red")
            for line in printable(problem.log).strip().splitlines()[-_LOG_LINES:]:
                console.print(f"      | {line}", style="dim", no_wrap=True, overflow="ellipsis")
            if problem.hint:
                console.print(printable(f"      hint: {problem.hint}"))
        for warning in task.warnings:
            console.print(printable(f"warn  {task.task}: {warning.message}"), style="yellow")
            for line in printable(warning.log).strip().splitlines():
                console.print(f"      | {line}", style="dim", soft_wrap=True)
            console.print(printable(f"      hint: {warning.hint}"))
        if task.quality.status == "unknown" and task.reference_score and not task.problems:
            reasons = "; ".join(task.quality.reasons)
            console.print(printable(f"      not fully checked: {reasons}"), style="dim")
    if result.spent is not None:
        console.print(f"The reviews cost {cost_text(result.spent)}.")


def register(app: typer.Typer) -> None:
    tasks = typer.Typer(rich_markup_mode=None)
    tasks.command()(new)
    tasks.command()(check)
    tasks.command("import")(import_)
    mine.register(tasks)
    about = "Make and validate tasks.\n\n\b\nExample:\n  bakeoff tasks new tasks/fix-login"
    app.add_typer(tasks, name="tasks", help=about)
