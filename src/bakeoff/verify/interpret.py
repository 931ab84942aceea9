"""Turns a verifier command's exit status, output and report into a result."""

import re
import signal
from collections.abc import Mapping
from pathlib import Path

from bakeoff.core.candidate import Candidate
from bakeoff.core.files import MAX_REPORT_BYTES, MB, read_untrusted
from bakeoff.core.isolation import Completed
from bakeoff.core.junit import read_junit
from bakeoff.core.outcomes import Owner
from bakeoff.core.task import Task, Verifier
from bakeoff.core.testrun import TestResult, TestRun, number_duplicates
from bakeoff.core.text import duration, one_line
from bakeoff.verify.grading import to_check
from bakeoff.verify.heuristics import TaskHeuristics
from bakeoff.verify.json_report import EXPECTED, read_json
from bakeoff.verify.result import FailureReason, VerifierFailure, VerifierResult, invalid_report
from bakeoff.workspaces.ecosystems import ecosystems


def interpret(
    heuristics: TaskHeuristics,
    candidate: Candidate,
    done: Completed,
    report: Path,
    *,
    copies: Mapping[str, bytes],
    reported: TestRun,
    workspace: Path,
) -> VerifierResult:
    """Return the result of a finished command, or raise `VerifierFailure`. This blocks.

    If the command wrote no `report`, the `copies` of the reports that it wrote into its `workspace`
    are read. Without those, the tests are the reporters' results in `reported`.
    """
    task, verifier = heuristics.task, heuristics.verifier
    data = read_untrusted(report.parent, report.name, MAX_REPORT_BYTES + 1)
    if done.timed_out and verifier.format == "json":
        raise VerifierFailure(
            FailureReason.TIMED_OUT, Owner.VERIFIER, f"the verifier {ending(done, verifier)}"
        )
    if done.timed_out:
        raise VerifierFailure(
            FailureReason.TIMED_OUT, Owner.CANDIDATE, f"the tests {ending(done, verifier)}"
        )
    has_no_report = data is None and not copies
    if has_no_report and _could_not_start(done) and not _was_to_be_written(task, done.output):
        cause = one_line(done.output[-200:]) or f"it {ending(done, verifier)}"
        message = f"the command could not start: {cause}"
        raise VerifierFailure(
            FailureReason.COULD_NOT_START,
            Owner.INFRASTRUCTURE,
            message,
            "install what it needs, or correct it",
        )
    if verifier.format == "exit":
        score = 0 if done.exit_code else 100
        message = "; ".join(filter(None, (f"it {ending(done, verifier)}", status_hint(done))))
        failures = reported.failures if done.exit_code else ()
        checks = tuple(to_check(str(failure.id), failure) for failure in failures)
        return VerifierResult(score, message=message, checks=checks, tests=reported)
    if not data and copies:
        if sum(map(len, copies.values())) > MAX_REPORT_BYTES:
            raise invalid_report(f"is over the limit of {MAX_REPORT_BYTES // MB} MB")
        return read_reports(copies, done.exit_code, str(workspace))
    if not data and reported:
        return _ungraded(reported, done.exit_code, is_from_report=False)
    if not data:
        raise _no_report(done, verifier)
    if len(data) > MAX_REPORT_BYTES:
        limit = f"the limit is {MAX_REPORT_BYTES // MB} MB"
        raise invalid_report(f"is {report.lstat().st_size:,} bytes; {limit}")
    if verifier.format == "junit":
        return read_reports({"": data}, done.exit_code, str(workspace))
    # A script that stops its service with `kill 0` also kills itself.
    killed_itself = done.exit_code == 128 + signal.SIGTERM and heuristics.mentions(r"\bkill")
    if 128 < done.exit_code < 128 + 32 and not killed_itself:
        raise invalid_report(
            f"is ignored, because signal {done.exit_code - 128} killed the verifier"
        )
    identity = {"taskId": task.id, "taskVersion": task.version, "candidateSha256": candidate.digest}
    return read_json(data, identity)


def read_reports(reports: Mapping[str, bytes], exit_code: int, root: str = "") -> VerifierResult:
    """Return the tests in JUnit reports, given by path, with a score of 0 until they are graded."""
    records: list[TestResult] = []
    for path, data in reports.items():
        try:
            records += read_junit(data, root)
        except ValueError as error:
            report = f"the tests' report {one_line(path)}".strip()
            raise VerifierFailure(
                FailureReason.INVALID_REPORT, Owner.CANDIDATE, f"{report} is not XML: {error}"
            ) from None
    return _ungraded(TestRun.of(number_duplicates(records)), exit_code, is_from_report=True)


def _ungraded(tests: TestRun, exit_code: int, *, is_from_report: bool) -> VerifierResult:
    """Return a result with a score of 0. Raise if no test ran, or the run was cut short."""
    if not tests:
        raise VerifierFailure(FailureReason.NO_TESTS, Owner.CANDIDATE, "no test ran")
    # A runner that is interrupted lists only the tests that it finished.
    if exit_code and not tests.failures:
        message = f"the tests exited with status {exit_code}, yet none failed"
        raise VerifierFailure(FailureReason.INCOMPLETE_RUN, Owner.CANDIDATE, message, tests=tests)
    return VerifierResult(0, tests=tests, is_from_report=is_from_report)


def ending(done: Completed, verifier: Verifier) -> str:
    """Return how a command ended, as a phrase such as "exited with status 1"."""
    if done.timed_out:
        return f"timed out after {duration(verifier.timeout_seconds)}"
    return f"exited with status {done.exit_code}"


def status_hint(done: Completed) -> str:
    """Return advice for the status with which a shell says that it found no such program."""
    if done.exit_code != 127:
        return ""
    return "status 127 means that a program was not found: install it, or correct the command"


def _could_not_start(done: Completed) -> bool:
    """Return whether the command failed because its program is missing or not executable."""
    if done.exit_code in (126, 127):
        return True
    return bool(done.exit_code) and any(
        ecosystem.failed_to_start(done.output) for ecosystem in ecosystems()
    )


def _was_to_be_written(task: Task, output: str) -> bool:
    """Return whether the missing program is one that the task asks the agent to write."""
    if task.from_working_tree:
        return False
    names = [name for ecosystem in ecosystems() for name in ecosystem.missing_files(output)]
    if not names and (script := re.search(r": \./([^\s':]+)", output)):  # as the shell names it
        names = [Path(script[1]).name]
    return any(name in task.prompt for name in names)


def _no_report(done: Completed, verifier: Verifier) -> VerifierFailure:
    """Return the failure for a command that wrote no report."""
    what = f"{ending(done, verifier)} and wrote no report"
    if verifier.format == "json":
        hint = f"write {EXPECTED} to $BAKEOFF_REPORT"
        return VerifierFailure(
            FailureReason.NO_REPORT, Owner.INFRASTRUCTURE, f"the verifier {what}", hint
        )
    # A crash shows in the exit status. With status 0, the command may just lack the report flag.
    crashed = done.exit_code or "_REPORT" in verifier.command
    owner = Owner.CANDIDATE if crashed else Owner.INFRASTRUCTURE
    return VerifierFailure(
        FailureReason.NO_REPORT,
        owner,
        f"the tests {what}",
        "have the runner write JUnit XML to $BAKEOFF_REPORT",
    )
