"""Typed access to `RunRecord.details`, the JSON object that a command stores about its run.

The field names in this module are the stored keys, so they cannot be renamed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, ValidationError

from bakeoff.core.errors import InfrastructureError
from bakeoff.core.records import RunRecord

Evidence: TypeAlias = Literal["tests", "judges", "disputed", "none"]
"""What shows that a race's winner is right."""


@dataclass(frozen=True)
class RunRef:
    """A reference to a run. If a user typed it, the id may also be `last` or a prefix."""

    command: str
    id: str = "last"

    def to_json(self) -> dict[str, str]:
        return asdict(self)


@dataclass(frozen=True)
class AppliedPatch:
    """The record of an `apply`: whose patch it wrote into the repository, and where."""

    agent: str
    trial: str
    paths: Sequence[str] = ()
    """The files that changed. It is empty if the repository already held the patch."""
    commit: str | None = None
    branch: str | None = None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class CheckFailure:
    """A test or a linter's finding that fails in one of a candidate's checks."""

    check: str
    test: str | None
    """None if the check does not say which part of it failed."""
    message: str


@dataclass(frozen=True)
class Dispute:
    """A test that some eligible candidates pass and others fail."""

    test: str
    author: str | None
    """The racer or test writer who wrote it, or None if it is in the starting tree."""
    passed: Sequence[str]
    failed: Sequence[str]
    message: str
    """Why the first of `failed` fails it."""


@dataclass(frozen=True, kw_only=True)
class Placing:
    """One candidate's place in a verification, with the evidence for it."""

    agent: str
    trial: str = ""
    problem: str | None
    """Why the candidate is not eligible to win, or None if it is."""
    rank: int | None
    """Its place among the eligible candidates, counted from 1."""
    checks: Mapping[str, bool | None]
    """Whether each check passed. None means that the check could not be run."""
    with_base_tests: Mapping[str, bool | None]
    """The same with the starting tree's tests restored, if the candidate changed any."""
    points: int
    """The points that the judges' rankings gave it."""
    cross_tests: int
    """How many of the race's new tests it passes. Only the tests that count are included."""
    failures: Sequence[CheckFailure] = ()
    flaky: Sequence[str] = ()
    """The tests that changed their result on a rerun, and so did not count."""


@dataclass(frozen=True)
class Judgement:
    """One judge's ranking of the candidates, best first, with a reason for each by name."""

    agent: str
    trial: str
    ranking: Sequence[str] = ()
    reasons: Mapping[str, str] = field(default_factory=dict)
    problem: str | None = None
    """Why the judge's answer does not count, or None if it does."""


class RunDetails(BaseModel):
    """What is stored about a run besides its trials. Each command sets only some of the fields."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    title: str | None = None
    scripted: bool = False
    """Whether the models' replies came from a script."""
    made_from: RunRef | None = None
    """The earlier run whose output this run started from."""
    extra_context: Sequence[str] = ()
    """The paths given to `--extra-context`. The files' contents are stored with the task."""

    # Set by `run`.
    spec: str | None = None
    """The path of the spec file."""
    head: str | None = None
    branch: str | None = None
    uncommitted: Sequence[str] = ()
    """The paths that differed from `head` when the race began."""
    checks: Mapping[str, str] = {}
    """Each check's command, by name."""
    protect: Sequence[str] = ()
    base_checks: Mapping[str, bool] = {}
    """Whether each check passed on the starting tree."""

    # Set by `revise`, besides those of `run`.
    feedback: str | None = None
    earlier_writers: Sequence[str] = ()
    """The ids of the first race's test writers' trials, whose tests still count."""

    # Set by `spec`, `message` and `reduce`.
    asked: str | None = None
    """The user's request, without the directions that Bakeoff adds to the prompt."""
    sources: Mapping[str, str] = {}
    """For a reduction, the agents' names by the aliases that the reducers saw."""

    # Set by `verify` on its own run.
    aliases: Mapping[str, Mapping[str, str]] = {}
    """For each judge, the candidates' names by the aliases that it saw."""
    judges: Sequence[Judgement] = ()

    # Set by `verify` on its own run and on the verified one, where resuming resets them.
    verified_by: str | None = None
    winner: str | None = None
    reason: str | None = None
    cautions: Sequence[str] | None = None
    evidence: Evidence | None = None
    candidates: Sequence[Placing] = ()
    disputes: Sequence[Dispute] = ()

    # Set by `apply` on the race, and reset to None by `undo`.
    applied: AppliedPatch | None = None

    @classmethod
    def of(cls, run: RunRecord) -> Self:
        """Read a run's stored details. Keys that are not fields of this class are ignored."""
        try:
            return cls.model_validate(run.details)
        except ValidationError as error:
            key = ".".join(map(str, error.errors()[0]["loc"]))
            raise InfrastructureError(
                f'the record of the run {run.id} is damaged: "{key}" is missing or invalid',
                "restore the ledger from a backup",
            ) from None

    def to_json(self) -> dict[str, Any]:
        """Return only the fields that were given, so that storing them overwrites no others."""
        return self.model_dump(exclude_unset=True, warnings=False)
