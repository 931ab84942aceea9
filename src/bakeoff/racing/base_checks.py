"""Runs a race's checks on the starting tree, and tells the user which of them already fail."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass

from bakeoff.config import SETTINGS_NAME
from bakeoff.core.checks import is_static_check
from bakeoff.core.errors import UsageError
from bakeoff.core.task import Task
from bakeoff.core.text import count, format_paths
from bakeoff.core.waiting import gather_by_key
from bakeoff.engine.check_runner import CheckRunner
from bakeoff.storage.ledger.root import make_root
from bakeoff.verify.comparison import WHOLE_CHECK, CheckResult
from bakeoff.workspaces.detection import runners_of
from bakeoff.workspaces.refusals import explain_offline


@dataclass(frozen=True)
class BaseChecks:
    """A race's checks, with their results on the starting tree. Both are keyed by name."""

    commands: Mapping[str, str]
    """The checks in the settings, plus the test runner if a linter keeps them from reaching it."""
    results: Mapping[str, CheckResult]

    @property
    def passed(self) -> dict[str, bool]:
        return {name: bool(result.passed) for name, result in self.results.items()}


async def check_base(runner: CheckRunner, task: Task) -> BaseChecks:
    """Run the checks on the starting tree.

    Raise `UsageError` if a check cannot run at all, because then the settings are wrong.
    """
    if checks := runner.settings.commands:
        make_root(runner.project.root)
    results = await gather_by_key(
        {name: runner.on_base(task, command) for name, command in checks.items()}
    )
    file, table = (SETTINGS_NAME, "workspace")
    if runner.settings.of_task:
        file, table = ("the task's project.toml", "environment")
    for name, result in results.items():
        if result.passed is None:
            reason = await _sandbox_hint(runner, task, checks[name], result)
            raise UsageError(
                f'the check "{name}" does not run on the starting tree: {result.verdict.message}',
                f"{reason} (the check is in {file})"
                if reason
                else f"in {file}, correct it under [checks], or give it what it needs with "
                f"share or setup under [{table}]",
                result.verdict.log,
            )
    return await _with_unreached_tests(runner, task, BaseChecks(checks, results))


async def _with_unreached_tests(runner: CheckRunner, task: Task, base: BaseChecks) -> BaseChecks:
    """Add the project's test runner as a check of its own, if a linter stops the tests.

    In `eslint . && vitest`, one old finding would otherwise hide every broken test.
    """
    results = base.results
    is_stopped = any(run.findings for name, run in results.items() if not is_static_check(name))
    if not is_stopped or any(result.tests for result in results.values()):
        return base
    used = await runner.once(
        "runners", lambda: asyncio.to_thread(runners_of, runner.settings.folder)
    )
    for _, test_runner in used:
        result = await runner.on_base(task, test_runner.command)
        if (name := test_runner.name) not in results and any(test.passed for test in result.tests):
            commands = {**base.commands, name: test_runner.command}
            return BaseChecks(commands, {**results, name: result})
    return base


async def _sandbox_hint(
    runner: CheckRunner, task: Task, command: str, result: CheckResult
) -> str | None:
    """Return a hint on what a failed check lacked in its sandbox, if its log shows that."""
    factory = runner.runtime.workspaces
    hint = await factory.explain_failure(task, command, result.verdict.log)
    return hint or await explain_offline(factory, result.verdict.log)


async def announce_base(runner: CheckRunner, task: Task) -> BaseChecks:
    """Run the checks on the starting tree, and tell the user what fails."""
    project = runner.project
    if runner.settings.commands:
        project.observer.working("checking the starting tree")
    base = await check_base(runner, task)
    for name in base.commands.keys() - runner.settings.commands.keys():
        command = base.commands[name]
        project.observer.notice(f"a linter stops the tests, so `{command}` is run as a check too")
    for name, result in base.results.items():
        if result.passed:
            continue
        if reason := await _sandbox_hint(runner, task, base.commands[name], result):
            project.observer.notice(f'the check "{name}": {reason}')
        failures = [str(test.id) for test in result.results.failures if test.id != WHOLE_CHECK]
        if result.findings:
            detail = f", with {count(len(failures), 'finding')}"
        elif failures:
            detail = f", in {count(len(failures), 'test')}: {format_paths(failures)}"
        else:
            detail = ", and names no test, so it may miss what a patch breaks; see `bakeoff doctor`"
        project.observer.notice(f'the check "{name}" already fails on the starting tree{detail}')
    return base
