"""Collects the evidence on a race's candidates. verify/ranking.py decides what it means."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from bakeoff.core.checks import is_static_check, without_static_checks
from bakeoff.core.details import CheckFailure, Judgement
from bakeoff.core.outcomes import Verdict
from bakeoff.core.task import Task
from bakeoff.core.testrun import TestId, TestOutcome, TestRun
from bakeoff.core.waiting import gather_by_key
from bakeoff.engine.check_runner import CheckRunner
from bakeoff.racing.base_checks import BaseChecks, check_base
from bakeoff.racing.candidate_checks import CandidateCheck
from bakeoff.racing.cross_tests import CrossTester
from bakeoff.racing.file_selection import FileSelector
from bakeoff.racing.source_changes import SplitCandidate
from bakeoff.racing.suite_runs import AuthoredTests, SuiteRunner
from bakeoff.report.race_result import Submission
from bakeoff.verify.comparison import WHOLE_CHECK, CheckResult
from bakeoff.verify.ranking import CountedTest, Decision, Entrant, combine, counted_checks, decide
from bakeoff.workspaces.detection import runners_of

_MIN_TIMEOUT_SECONDS = 20
_TIMEOUT_FACTOR = 5
_MAX_FAILURES = 100


@dataclass(frozen=True)
class RaceEvidence:
    """What the checks and the tests show about a run's candidates."""

    base: Mapping[str, bool]
    """Whether each check passes on the starting tree."""
    entrants: Sequence[Entrant]
    tests: Sequence[CountedTest] = ()
    flaky: Sequence[str] = ()
    unmet: Sequence[str] = ()
    """The test writers' tests that no candidate passes."""
    verdicts: Mapping[str, Mapping[str, Verdict]] = field(default_factory=dict)
    """The checks' verdicts with their logs, by candidate and then by check."""
    passes: Mapping[str, Mapping[str, set[str]]] = field(default_factory=dict)
    """The tests that the runners list as passed, by candidate and then by check."""

    @property
    def counted_checks(self) -> list[str]:
        return counted_checks(self.base, self.entrants)

    @property
    def eligible(self) -> list[str]:
        counted = self.counted_checks
        return [entrant.name for entrant in self.entrants if not entrant.objection(counted)]

    @property
    def proven_leader(self) -> str | None:
        """The best candidate, if tests show that it is right. `first` and `cascade` stop then."""
        decision = self.decide()
        doubtful = [entrant.name for entrant in self.entrants if entrant.needs_own_tests]
        is_proven = decision.evidence == "tests" and decision.winner not in doubtful
        return decision.winner if is_proven else None

    def with_points(self, judgements: Sequence[Judgement]) -> list[Entrant]:
        """Return the entrants with the points that the judges' rankings give them."""
        eligible = self.eligible
        rankings = [judgement.ranking for judgement in judgements if not judgement.problem]
        points = combine([[name for name in ranking if name in eligible] for ranking in rankings])
        return [replace(entrant, points=points[entrant.name]) for entrant in self.entrants]

    def decide(self, judgements: Sequence[Judgement] = ()) -> Decision:
        """Pick the winner by this evidence and the judges' rankings."""
        answered = sum(not judgement.problem for judgement in judgements)
        return decide(self.base, self.with_points(judgements), self.tests, answered)

    def failures_of(self, entrant: Entrant) -> list[CheckFailure]:
        """Return what fails in a candidate's checks, starting with what it broke.

        A failure of the starting tree is listed only if a rival fixed it, or if it is a test and
        nothing shows that any candidate did what was asked, since fixing it may have been the task.
        """
        fixed_by_rivals = {test.name for test in self.tests if entrant.name in test.failed}
        has_evidence = any(test.fails_on_base and test.passed for test in self.tests)
        caused, old = [], []
        for check, change in entrant.checks.items():
            for failure in (*change.broken, *change.harmed):
                name = failure.id.file if change.is_lint else str(failure.id)
                caused.append(CheckFailure(check, name or None, failure.message))
            for failure in change.unfixed:
                name = str(failure.id)
                may_be_the_task = not (has_evidence or change.broken or change.is_lint)
                if not name or name in fixed_by_rivals or may_be_the_task:
                    message = f"It fails on the starting tree too.\n{failure.message}"
                    old.append(CheckFailure(check, name or None, message))
        return [*caused, *old][:_MAX_FAILURES]


async def collect_evidence(
    runner: CheckRunner,
    task: Task,
    submissions: Sequence[Submission],
    writers: Sequence[Submission] = (),
) -> RaceEvidence:
    """Run the checks and the new tests on the candidates.

    It can be called again as more agents finish: the runner remembers what has been run.
    """
    if any(submission.is_document for submission in submissions):
        documents = [
            Entrant(draft.name, draft.problem, size=len(draft.text)) for draft in submissions
        ]
        return RaceEvidence({}, documents)
    base = await check_base(runner, task)
    commands = base.commands
    selector = await runner.once(
        ("selector", task.base), partial(asyncio.to_thread, _file_selector, runner, task)
    )
    patches = [submission for submission in submissions if not submission.problem]
    checking = runner.once(
        ("checks", *((patch.name, patch.record.id) for patch in patches)),
        lambda: gather_by_key(
            {
                patch.name: _check_candidate(runner, task, commands, patch, selector)
                for patch in patches
            }
        ),
    )
    splits = await _split(runner, patches)
    written = splits | await _split(runner, [writer for writer in writers if not writer.problem])
    timed = list(base.results.values())
    if not all(result.passed for result in timed):  # a failing run may have stopped early
        timed += [
            check.result for results in (await checking).values() for check in results.values()
        ]
    timeout = _cross_test_timeout(timed, len(commands))
    tester = CrossTester(
        SuiteRunner(runner, task, selector, _test_commands(base), timeout),
        splits,
        TestRun.of(test for result in base.results.values() for test in result.tests),
    )
    checks, (new_tests, flaky) = await asyncio.gather(
        checking,
        tester.run([AuthoredTests(name, split.tests) for name, split in written.items()]),
    )
    entrants = [
        _entrant(submission.name, checks[submission.name], splits[submission.name])
        if submission.name in checks
        else Entrant(submission.name, submission.problem)
        for submission in submissions
    ]
    return RaceEvidence(
        base.passed,
        entrants,
        [*_fixed_old_tests(entrants, checks), *new_tests],
        sorted(flaky | _flaky_names(runner, commands)),
        tester.unmet,
        {name: dict(_verdicts(results)) for name, results in checks.items()},
        {name: _passes(results) for name, results in checks.items()},
    )


def _file_selector(runner: CheckRunner, task: Task) -> FileSelector:
    return FileSelector(runners_of(runner.settings.folder), runner.project.store.tree(task.base))


async def _split(
    runner: CheckRunner, submissions: Sequence[Submission]
) -> dict[str, SplitCandidate]:
    """Split each submission's candidate into its source and its tests."""
    project, globs = runner.project, runner.settings.test_globs
    return await gather_by_key(
        {
            submission.name: runner.once(
                ("split", submission.candidate.digest),
                partial(
                    asyncio.to_thread, SplitCandidate.of, project.store, submission.candidate, globs
                ),
            )
            for submission in submissions
            if submission.candidate
        }
    )


async def _check_candidate(
    runner: CheckRunner,
    task: Task,
    commands: Mapping[str, str],
    patch: Submission,
    selector: FileSelector,
) -> dict[str, CandidateCheck]:
    """Run all the checks on one candidate."""
    assert patch.candidate
    candidate, trial_id = patch.candidate, patch.record.id
    return await gather_by_key(
        {
            name: runner.once(
                ("check", trial_id, candidate.digest, command),
                partial(CandidateCheck.run, runner, task, command, candidate, trial_id, selector),
            )
            for name, command in commands.items()
        }
    )


def _test_commands(base: BaseChecks) -> list[str]:
    """Return the commands of the checks that run tests, or else all that are not linters."""
    possible = without_static_checks(base.commands)
    testing = [
        command
        for name, command in base.commands.items()
        if base.results[name].tests or (name in possible and "test" in f"{name} {command}".lower())
    ]
    return testing or list(possible.values())


def _cross_test_timeout(runs: Sequence[CheckResult], checks: int) -> float:
    """Return the time that one author's tests get, in proportion to the checks' own time."""
    seconds = checks * max((run.verdict.seconds for run in runs if not run.timed_out), default=0)
    return max(_MIN_TIMEOUT_SECONDS, _TIMEOUT_FACTOR * seconds)


def _entrant(name: str, checks: Mapping[str, CandidateCheck], split: SplitCandidate) -> Entrant:
    return Entrant(
        name,
        checks={check_name: check.change() for check_name, check in checks.items()},
        changes_code=split.changes_code,
        tokens=split.added_tokens,
        size=split.size,
    )


def _fixed_old_tests(
    entrants: Sequence[Entrant], checks: Mapping[str, Mapping[str, CandidateCheck]]
) -> Iterator[CountedTest]:
    """Yield the tests and checks that fail on the starting tree and that some candidate fixes."""
    fixers: dict[tuple[str, TestId], set[str]] = {}
    for entrant in entrants:
        for check, change in entrant.checks.items():
            for test in change.fixed if not change.harmed else ():
                if not (is_static_check(check) and test == WHOLE_CHECK):
                    fixers.setdefault((check, test), set()).add(entrant.name)
    for (check, test), passed in sorted(fixers.items()):
        failures = {
            name: results[check].result.failure_of(test)
            for name, results in checks.items()
            if name not in passed
        }
        failed = {name: failure.message for name, failure in failures.items() if failure}
        yield CountedTest(str(test) or check, None, frozenset(passed), failed)


def _flaky_names(runner: CheckRunner, commands: Mapping[str, str]) -> set[str]:
    """Return the names of the tests and checks that failed in only some runs on the same files."""
    return {
        str(test) or name
        for name, command in commands.items()
        for test in runner.flaky(command) & runner.ever_failed(command)
    }


def _passes(checks: Mapping[str, CandidateCheck]) -> dict[str, set[str]]:
    """Return each check's passed tests. For an edited test, its original version decides."""
    passes = {}
    for name, check in checks.items():
        tests = (*check.result.tests, *(check.restored.tests if check.restored else ()))
        outcomes = {str(test.id): test.outcome for test in tests}
        passes[name] = {test for test, outcome in outcomes.items() if outcome is TestOutcome.PASSED}
    return passes


def _verdicts(checks: Mapping[str, CandidateCheck]) -> Iterator[tuple[str, Verdict]]:
    """Yield each check's name and verdict, and the same for a run with the tests restored."""
    for name, check in checks.items():
        yield name, check.result.verdict
        if check.restored:
            yield f"{name}, with the base's tests", check.restored.verdict
