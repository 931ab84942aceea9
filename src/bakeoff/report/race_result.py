"""The typed results of the commands that work on a repository, and their JSON forms."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from bakeoff.core.agent_names import AgentNames
from bakeoff.core.candidate import Candidate
from bakeoff.core.details import AppliedPatch, Evidence, Judgement, Placing, RunRef
from bakeoff.core.records import TrialRecord
from bakeoff.core.result import Result
from bakeoff.report.patches import PatchSize, patch_size
from bakeoff.verify.ranking import Decision


@dataclass(frozen=True)
class Submission:
    """What one agent of a run produced: a patch in a race, or a document for an operator."""

    name: str
    record: TrialRecord
    path: Path
    text: str = field(repr=False)
    """The patch or the document."""
    problem: str = ""
    """Why it cannot be chosen, such as "changed nothing", or "" if it can."""
    candidate: Candidate | None = None
    """The changed files. It is set only for a patch that the agent submitted."""
    is_document: bool = False

    @property
    def document(self) -> str:
        return self.text if self.is_document else ""

    @property
    def summary(self) -> str:
        """The agent's closing description of its patch."""
        return self.record.message if self.candidate else ""

    @property
    def left_out(self) -> tuple[str, ...]:
        """The files that the agent wrote and its patch lacks, except caches and dependencies."""
        return () if self.is_document else self.record.left_out

    @cached_property
    def size(self) -> PatchSize:
        return patch_size("" if self.is_document else self.text)

    def to_json(self) -> dict[str, Any]:
        common = {"agent": self.name, "trial": self.record.id, "problem": self.problem or None}
        if self.is_document:
            return {**common, "path": str(self.path) if self.text else None, "text": self.text}
        patch = {"path": str(self.path), "summary": self.summary, "left_out": list(self.left_out)}
        return {**common, **patch, **asdict(self.size)}


@dataclass(frozen=True)
class VerificationReport:
    """What `verify` decided about a run's candidates, and the evidence that it used."""

    decision: Decision
    base_checks: Mapping[str, bool]
    """Whether each check passes on the starting tree."""
    placings: Mapping[str, Placing]
    """Each candidate's place and evidence, by name."""
    judgements: Sequence[Judgement]


@dataclass(frozen=True, kw_only=True)
class RaceResult(Result):
    """The result of `run`, `spec`, `message`, `reduce` or `verify`."""

    submissions: Sequence[Submission]
    made_from: RunRef | None = None
    """The earlier run that this one started from. For `verify` it is the run that was verified."""
    verification: VerificationReport | None = None

    @cached_property
    def names(self) -> AgentNames:
        return AgentNames.of_race({entry.name: entry.record for entry in self.submissions})

    @property
    def winner(self) -> str | None:
        return self.verification.decision.winner if self.verification else None

    @property
    def evidence(self) -> Evidence:
        return self.verification.decision.evidence if self.verification else "none"

    @property
    def cautions(self) -> Sequence[str]:
        return self.verification.decision.cautions if self.verification else ()

    @property
    def ranked(self) -> list[Submission]:
        """The submissions with the best first, and those that have nothing to show last."""

        def order(submission: Submission) -> tuple[int, bool]:
            rank = self.verification and self.verification.placings[submission.name].rank
            return rank or len(self.submissions) + 1, bool(submission.problem)

        return sorted(self.submissions, key=order)

    def problem_of(self, submission: Submission) -> str:
        """Return why a submission cannot win, including any check that it failed, or else ""."""
        if self.verification:
            return self.verification.placings[submission.name].problem or ""
        return submission.problem

    def _own_keys(self) -> dict[str, Any]:
        made_from = self.made_from.to_json() if self.made_from else None
        if not self.verification:
            candidates = [submission.to_json() for submission in self.submissions]
            return {"made_from": made_from, "candidates": candidates}
        decision, placings = self.verification.decision, self.verification.placings
        return {
            "winner": decision.winner,
            "reason": decision.reason,
            "cautions": decision.cautions,
            "ground": decision.ground,
            "evidence": decision.evidence,
            "disputes": [asdict(dispute) for dispute in decision.disputes],
            "base_checks": self.verification.base_checks,
            "set_aside": decision.set_aside,
            "candidates": [
                submission.to_json() | asdict(placings[submission.name])
                for submission in self.submissions
            ],
            "judges": [asdict(judgement) for judgement in self.verification.judgements],
            "made_from": made_from,
        }


@dataclass(frozen=True, kw_only=True)
class AutoResult(RaceResult):
    """The result of `auto`: the candidates of its last stage, and the trials of every stage."""

    stages: Sequence[RaceResult]
    applied: AppliedPatch | None = None

    def _own_keys(self) -> dict[str, Any]:
        error = self.stages[-1].error
        return {
            "winner": None,
            "reason": error and error.message,
            "cautions": (),
            "evidence": "none",
            "disputes": [],
            "applied": self.applied.to_json() if self.applied else None,
            **super()._own_keys(),
            "stages": [{"command": stage.command, "id": stage.id} for stage in self.stages],
        }


@dataclass(frozen=True, kw_only=True)
class ApplyResult(Result):
    applied: AppliedPatch
    names: AgentNames = field(default_factory=AgentNames, compare=False)

    def _own_keys(self) -> dict[str, Any]:
        return {"applied": self.applied.to_json()}


@dataclass(frozen=True, kw_only=True)
class UndoResult(Result):
    undone: AppliedPatch
    names: AgentNames = field(default_factory=AgentNames, compare=False)

    def _own_keys(self) -> dict[str, Any]:
        patch = self.undone
        return {"undone": {"agent": patch.agent, "trial": patch.trial, "paths": patch.paths}}
