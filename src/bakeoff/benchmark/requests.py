"""The options of `bench`, `backtest` and `compare`. `engine/flags.py` explains the declarations."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from bakeoff.benchmark.filters import ExcludedTaskGlobs, Filters, TaskGlobs
from bakeoff.core.errors import UsageError
from bakeoff.engine.flags import Flag

DEFAULT_ROOT = Path(".bakeoff/bench")
_RATE_HINT = "give a fraction from 0 to 1, such as 0.8 for 80%"


def _parse_rate(text: str) -> float:
    """Return the fraction that a text such as `0.8` or `80%` stands for."""
    number, percent_sign, rest = text.strip().partition("%")
    with suppress(ValueError):
        if not rest:
            return float(number) / (100 if percent_sign else 1)
    raise UsageError(f'--fail-under cannot be "{text}"', _RATE_HINT)


@dataclass(frozen=True, kw_only=True)
class BenchRequest:
    """The arguments of `bench` that are not in `Options`."""

    tasks: Annotated[
        Sequence[Path],
        Flag("A task folder, or a folder of them.", "[TASK...]", positional=True, mcp=True),
    ] = ()
    task: TaskGlobs = ()
    exclude_task: ExcludedTaskGlobs = ()
    limit: Annotated[int | None, Flag("Only the first N tasks.", "N", mcp=True)] = None
    fair_only: Annotated[
        bool, Flag("Only the tasks that passed the fairness and strength checks.", mcp=True)
    ] = False
    repeat: Annotated[int | None, Flag("Trials of each agent on each task (1).", "N", mcp=True)] = (
        None
    )
    bench_root: Annotated[
        Path | None, Flag("The folder for results (.bakeoff/bench).", "DIR", mcp=True)
    ] = None
    workspace: Annotated[
        Path | None, Flag("The workspace of an inline task.", "DIR", spelling="-p", api=False)
    ] = None
    text: Annotated[
        str | None, Flag("The inline task's instruction.", "TEXT", spelling="-t", api=False)
    ] = None
    file: Annotated[
        Path | None, Flag("A file that holds that instruction.", "FILE", spelling="-f", api=False)
    ] = None
    dry_run: Annotated[
        bool, Flag("Show the missing trials and their likely cost, and stop.", mcp=True)
    ] = False
    regrade: Annotated[
        bool, Flag("Verify the stored candidates again. Calls no model.", mcp=True)
    ] = False
    redo: Annotated[str | None, Flag("Pay again for a trial whose files are damaged.", "ID")] = None
    verify_unsubmitted: Annotated[bool, Flag("Also score work that ran into a limit.")] = False
    fail_under: Annotated[
        float | None,
        Flag(
            "Exit with status 1 if an agent's solve rate is below this fraction.",
            "RATE",
            parse=_parse_rate,
            mcp=True,
        ),
    ] = None
    external_service: Annotated[
        bool, Flag("Verify against a service that you run yourself.", api=False)
    ] = False
    scripted: bool = False
    """Whether the report says that the models' replies were scripted."""

    def __post_init__(self) -> None:
        if self.repeat is not None and self.repeat < 1:
            raise UsageError(f"--repeat cannot be {self.repeat}", "give 1 or more")
        if self.limit is not None and self.limit < 0:
            raise UsageError(f"--limit cannot be {self.limit}", "give a number, or 0 for no limit")
        if self.fail_under is not None and not 0 <= self.fail_under <= 1:
            raise UsageError(f"--fail-under cannot be {self.fail_under:g}", _RATE_HINT)


@dataclass(frozen=True, kw_only=True)
class CompareRequest(Filters):
    """The arguments of `compare`."""

    base: Annotated[Path, Flag("The folder of earlier results.", "BASE", positional=True, mcp=True)]
    new: Annotated[Path, Flag("The folder of later results.", "NEW", positional=True, mcp=True)]
    fail_on_regression: Annotated[
        bool,
        Flag("Exit with status 1 if an agent is worse, or too little is scored.", mcp=True),
    ] = False


@dataclass(frozen=True, kw_only=True)
class BacktestRequest:
    """The arguments of `backtest` that are not in `Options`, which names the racers."""

    root: Annotated[
        Path, Flag("The folder of results (.bakeoff/bench).", "[ROOT]", positional=True, mcp=True)
    ] = DEFAULT_ROOT
    strategy: Annotated[
        Literal["all", "first", "cascade"],
        Flag("The strategy to score. The table shows all three.", "all|first|cascade", mcp=True),
    ] = "all"
    test_writers: Annotated[
        Sequence[str],
        Flag(
            "An agent that writes tests from each task, and sees no candidate.",
            "NAME",
            spelling="--test-writer",
            mcp=True,
        ),
    ] = ()
    verify_agents: Annotated[
        Sequence[str], Flag("A blind judge.", "NAME", spelling="--verify-agent", mcp=True)
    ] = ()

    def __post_init__(self) -> None:
        if self.strategy not in ("all", "first", "cascade"):
            raise UsageError(f'unknown strategy "{self.strategy}"', "choose all, first or cascade")
