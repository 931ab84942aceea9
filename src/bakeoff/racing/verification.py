"""`bakeoff verify`: pick the winner among a run's candidates.

The evidence comes from evidence.py and judges.py, the rules are in verify/ranking.py, and the
result's types are in report/race_result.py.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from bakeoff.config import SETTINGS_NAME
from bakeoff.core.agent import AgentSpec
from bakeoff.core.agent_names import AgentNames
from bakeoff.core.details import Judgement, Placing, RunDetails, RunRef
from bakeoff.core.errors import BakeoffError
from bakeoff.core.observer import Observer
from bakeoff.core.outcomes import Owner, Status, Verdict, VerificationStatus
from bakeoff.core.records import RunRecord, TrialRecord
from bakeoff.core.result import Artifact
from bakeoff.core.text import format_paths
from bakeoff.engine.check_runner import CheckRunner
from bakeoff.engine.options import Options
from bakeoff.engine.project import Project
from bakeoff.engine.runtime import open_runtime
from bakeoff.engine.working_tree import environment_of
from bakeoff.racing.base_checks import check_base
from bakeoff.racing.earlier_runs import (
    EarlierRun,
    load_earlier_run,
    restore_starting_files,
)
from bakeoff.racing.evidence import RaceEvidence, collect_evidence
from bakeoff.racing.judges import JudgeInput, ask_judges, rubric_for
from bakeoff.racing.page import write_race_page
from bakeoff.racing.repository import open_repository
from bakeoff.racing.submissions import read_race
from bakeoff.report.race_history import page_path
from bakeoff.report.race_result import RaceResult, VerificationReport
from bakeoff.storage.ledger import find_run
from bakeoff.verify.ranking import Decision, Entrant


async def verify(source: RunRef, options: Options, observer: Observer) -> RaceResult:
    """Verify the run that `source` names, with the agents in `options` as the judges."""
    async with open_repository(options, observer) as project:
        judges, again = project.select_agents("verify"), None
        if options.resume:
            again, trials = project.trials_to_resume(options.resume, "verify")
            source = RunDetails.of(again).made_from or source
            judges = [trial.agent for trial in trials] or judges
        earlier = load_earlier_run(project, source)
        async with open_runtime(project) as runtime, CheckRunner(runtime) as runner:
            return await pick_winner(runner, earlier, judges, again)


async def pick_winner(
    runner: CheckRunner,
    earlier: EarlierRun,
    judges: Sequence[AgentSpec],
    again: RunRecord | None = None,
) -> RaceResult:
    """Check, cross-test and judge an earlier run's candidates, and record the winner.

    The checks and dependencies come from the current settings, so fixing them needs no new race.
    `again` is the verification to resume, if any.
    """
    runtime, project = runner.runtime, runner.project
    task = replace(earlier.task, environment=environment_of(project))
    trials = [*earlier.records.values(), *earlier.writers]
    project.trust.require([task], judges, trials)
    await asyncio.to_thread(restore_starting_files, project, earlier.task)
    context = project.store_context(project.store.tree(task.context) if task.context else None)
    await runtime.preflight([task], judges)
    rubric = rubric_for(project.settings, earlier.run.command) if judges else ""
    if earlier.run.command == "run":
        project.observer.working("checking the candidates")
        await check_base(runner, task)
    submissions, writers = await read_race(project, trials)
    for writer in writers:
        if writer.problem and writer.record.status is not Status.INTERRUPTED:
            project.observer.warning(f"the test writer {writer.name} {writer.problem}")
    candidates = [submission for submission in submissions if not submission.problem]
    with project.start_run("verify", earlier.origin.to_json(), again) as run:
        evidence = await collect_evidence(runner, task, submissions, writers)
        if evidence.unmet:
            project.observer.warning(
                "no candidate passes these tests, so either they or all patches are wrong: "
                + format_paths(evidence.unmet)
            )
        _store_verdicts(project, run.id, earlier, evidence)
        judgements = []
        if judges and evidence.eligible:
            judged = replace(task, context=context)
            shown = JudgeInput(earlier.asked, submissions, writers, evidence)
            judgements = await ask_judges(runtime, run, judged, shown, judges, rubric)
        judge_records = project.ledger.records(run.id)
        report = _report(earlier, evidence, judgements)
        decision = _caution_if_judges_missing(report.decision, judge_records, run.id)
        report = replace(report, decision=decision)
        records = [
            _with_check_score(earlier.records[entrant.name], entrant, evidence)
            for entrant in evidence.entrants
        ]
        result = RaceResult(
            "verify",
            "succeeded" if decision.winner else "failed",
            run.id,
            project.root,
            [*records, *earlier.writers, *judge_records],
            [Artifact("report", page_path(project.root, earlier.run.id))],
            _no_winner_error(earlier, decision, bool(candidates)),
            submissions=submissions,
            made_from=earlier.origin.made_from,
            verification=report,
        )
        run.note(**result.extra)
        _record_winner(project, earlier.run.id, run.id, report)
        run.finish(result)
    await write_race_page(project, earlier.run, result, evidence)
    return result


def _report(
    earlier: EarlierRun, evidence: RaceEvidence, judgements: Sequence[Judgement]
) -> VerificationReport:
    """Add the judges' points to the evidence, pick the winner and place each candidate."""
    entrants, decision = evidence.with_points(judgements), evidence.decide(judgements)
    placings = {
        entrant.name: _placing(entrant, earlier.records[entrant.name].id, decision, evidence)
        for entrant in entrants
    }
    return VerificationReport(decision, evidence.base, placings, judgements)


def _store_verdicts(
    project: Project, run_id: str, earlier: EarlierRun, evidence: RaceEvidence
) -> None:
    """Save each check's verdict on each candidate in the ledger."""
    for name, verdicts in evidence.verdicts.items():
        record = earlier.records[name]
        for check, verdict in verdicts.items():
            project.ledger.add_verification(run_id, record.id, check, record.candidate, verdict)


def _caution_if_judges_missing(
    decision: Decision, judges: Sequence[TrialRecord], run_id: str
) -> Decision:
    """Add a caution if a judge did not finish and its ranking could have changed the winner."""
    missing = [record.agent.name for record in judges if record.status is not Status.COMPLETED]
    if not missing or decision.ground not in ("judges", "cross_tests", "tie"):
        return decision
    caution = f"{', '.join(missing)} did not get to judge (`bakeoff verify --resume {run_id}`)"
    return replace(decision, cautions=(*decision.cautions, caution))


def _record_winner(
    project: Project, run_id: str, verified_by: str, report: VerificationReport
) -> None:
    """Store the decision on the run that was verified, where `apply` and `list` look for it."""
    decision = report.decision
    outcome = RunDetails(
        verified_by=verified_by,
        winner=decision.winner,
        reason=decision.reason,
        cautions=decision.cautions,
        evidence=decision.evidence,
        candidates=list(report.placings.values()),
        disputes=decision.disputes,
    )
    run = find_run(project.ledger, run_id)
    project.ledger.save_run(replace(run, details={**run.details, **outcome.to_json()}))


def _placing(entrant: Entrant, trial: str, decision: Decision, evidence: RaceEvidence) -> Placing:
    """Return a candidate's rank and results, in the form in which they are stored."""
    name = entrant.name
    new_tests = (test for test in evidence.tests if test.author and test.fails_on_base)
    return Placing(
        agent=name,
        trial=trial,
        problem=entrant.objection(evidence.counted_checks) or None,
        rank=decision.order.index(name) + 1 if name in decision.order else None,
        checks={check: change.passed for check, change in entrant.checks.items()},
        with_base_tests={
            check: not change.harmed
            for check, change in entrant.checks.items()
            if change.harmed or (change.passed and change.has_edited_tests)
        },
        points=entrant.points,
        cross_tests=sum(name in test.passed for test in new_tests),
        failures=evidence.failures_of(entrant),
        flaky=evidence.flaky if entrant.checks else (),
    )


def _with_check_score(record: TrialRecord, entrant: Entrant, evidence: RaceEvidence) -> TrialRecord:
    """Return the trial's record, scored by the share of the counted checks that it passed."""
    results = [entrant.checks[name].passed for name in evidence.counted_checks if entrant.checks]
    if not results or None in results:
        return record
    score = 100 * results.count(True) / len(results)
    if all(results):
        return replace(record, verdict=Verdict(VerificationStatus.PASSED, score))
    return replace(record, verdict=Verdict(VerificationStatus.FAILED, score, owner=Owner.CANDIDATE))


def _no_winner_error(
    earlier: EarlierRun, decision: Decision, has_choice: bool
) -> BakeoffError | None:
    """Return the error for a verification without a winner, or None if there is one.

    `has_choice` says whether there is any candidate that the user could pick by hand.
    """
    if decision.winner:
        return None
    command, run_id, hints = earlier.run.command, earlier.run.id, []
    is_race = command == "run"
    if decision.ground == "no_evidence":
        if is_race and not decision.set_aside:
            hints += [f"add [checks] to {SETTINGS_NAME}"]
        hints += [f"name a judge with `bakeoff verify --{command} {run_id} --agent NAME`"]
    else:
        hints += [f"`bakeoff show {run_id}` shows what each agent did"]
    if is_race and (decision.ground != "no_evidence" or decision.set_aside):
        hints += [f"have the agents try again with `bakeoff revise --run {run_id}`"]
    if is_race and has_choice:
        hints += [f"pick one yourself with `bakeoff apply --run {run_id} --agent NAME`"]
    error = BakeoffError(f"nobody won: {decision.reason}", ", or ".join(hints))
    return error.shown_by(AgentNames.of_race(earlier.records).in_text)
