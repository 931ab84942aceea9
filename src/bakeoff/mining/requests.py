"""The options of `tasks mine` and `tasks from-run`. `engine/flags.py` explains the declarations."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from bakeoff.core.errors import UsageError
from bakeoff.engine.flags import Flag

Out = Annotated[Path, Flag("Where the task folders go.", "DIR")]
Tests = Annotated[Sequence[str], Flag("Which files are tests (the usual names).", "GLOB")]
TestCommand = Annotated[
    str | None,
    Flag(
        "Runs the tests. JUnit XML in $BAKEOFF_REPORT is read, else its exit status; "
        "{tests} stands for the changed test files.",
        "CMD",
    ),
]


@dataclass(frozen=True, kw_only=True)
class MineRequest:
    """The arguments of `tasks mine` that are not in `Options`."""

    out: Out
    limit: Annotated[int | None, Flag("Stop once N tasks are kept.", "N")] = None
    since: Annotated[str | None, Flag("Only commits after this one.", "REV")] = None
    tests: Tests = ()
    test_command: TestCommand = None
    issues: Annotated[
        Sequence[Path], Flag("Issues and pull requests, in the JSON that gh prints.", "FILE")
    ] = ()
    no_gh: Annotated[bool, Flag("Do not ask gh for the text of linked issues.")] = False
    fair_only: Annotated[
        bool, Flag("Keep only tasks that pass the fairness and strength checks.")
    ] = False

    def __post_init__(self) -> None:
        if self.limit is not None and self.limit < 0:
            raise UsageError(f"--limit cannot be {self.limit}", "give a number, or 0 for no limit")


@dataclass(frozen=True, kw_only=True)
class FromRunRequest:
    """The arguments of `tasks from-run` that are not in `Options`."""

    run: Annotated[
        str, Flag("A race that was applied, or `last`.", "ID", positional=True, required=True)
    ] = "last"
    out: Out
    tests: Tests = ()
    test_command: TestCommand = None
