"""Runs each of a repository's checks once in the sandbox, for `doctor` and `init`."""

import asyncio
from dataclasses import asdict, dataclass
from typing import Any, Literal

from bakeoff.config import SETTINGS_NAME, Settings
from bakeoff.core.errors import BakeoffError
from bakeoff.core.observer import Observer
from bakeoff.core.task import Task
from bakeoff.core.text import count, duration, format_paths, printable
from bakeoff.engine.check_runner import CheckRunner
from bakeoff.engine.options import Options
from bakeoff.engine.project import Project
from bakeoff.engine.runtime import open_runtime
from bakeoff.engine.working_tree import starting_task
from bakeoff.storage.ledger.root import make_root
from bakeoff.verify.comparison import CheckResult
from bakeoff.workspaces.refusals import explain_offline

_OUTPUT_LINES = 15
_OUTPUT_CHARACTERS = 2000
_GENERAL_HINT = (
    f"in {SETTINGS_NAME}, correct it under [checks], or give it what it needs with share or setup "
    "under [workspace]"
)


@dataclass(frozen=True)
class CheckRun:
    """What one check did on the working tree."""

    name: str
    command: str
    status: Literal["passes", "fails", "cannot_run"]
    message: str
    hint: str = ""
    output: str = ""
    """The end of what it printed, unless it passed."""

    @property
    def summary(self) -> str:
        return f"{self.status.replace('_', ' ')}: {self.message}"

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "hint": self.hint or None}


async def run_checks(settings: Settings, options: Options, observer: Observer) -> list[CheckRun]:
    """Run the checks as a race would, and store the results where the next race finds them.

    This never asks for trust, and never runs a check outside a sandbox.
    """
    if not (settings.repository and settings.checks):
        return []
    try:
        with Project(options, Observer(), settings=settings) as project:
            async with open_runtime(project) as runtime, CheckRunner(runtime) as runner:
                if not runtime.workspaces.backend.capabilities.files:
                    raise BakeoffError(
                        f'the sandbox "{runtime.backend_name}" would not confine it',
                        "choose another with --sandbox, or with backend in [sandbox]",
                    )
                observer.working("preparing the sandbox for the checks; --no-checks skips them")
                make_root(project.root)
                task = await asyncio.to_thread(starting_task, project)
                await runtime.preflight([task])
                runs = []
                for number, (name, command) in enumerate(settings.checks.items(), 1):
                    step = f"{number} of {len(settings.checks)}"
                    observer.working(f'running the check "{name}" ({step}); --no-checks skips this')
                    result = await runner.on_base(task, command, fresh=True)
                    runs.append(await _describe(runner, task, name, result))
                return runs
    except BakeoffError as error:
        message, hint, output = error.message, error.hint, _end_of(error.detail)
    except OSError as error:
        message, hint, output = str(error), "check who owns it, and the free space", ""
    checks = settings.checks.items()
    return [
        CheckRun(name, command, "cannot_run", message, hint, output) for name, command in checks
    ]


async def _describe(runner: CheckRunner, task: Task, name: str, result: CheckResult) -> CheckRun:
    """Summarise one check's result, with a hint if it did not pass."""
    command, verdict = runner.settings.commands[name], result.verdict
    factory = runner.runtime.workspaces
    if result.passed:
        tests = f"{count(len(result.results.passed), 'test')} in " if result.tests else ""
        return CheckRun(name, command, "passes", tests + duration(verdict.seconds))
    hint = await factory.explain_failure(task, command, verdict.log)
    hint, output = hint or await explain_offline(factory, verdict.log), _end_of(verdict.log)
    failed = [str(test.id) for test in result.results.failures if test.id.name]
    if result.passed is None or (hint and not failed):
        return CheckRun(name, command, "cannot_run", verdict.message, hint or _GENERAL_HINT, output)
    message = verdict.message
    if result.findings:
        message = count(len(result.findings), "finding")
    elif failed:
        message = f"{count(len(failed), 'test')}: {format_paths(failed)}"
    return CheckRun(name, command, "fails", message, hint, output)


def _end_of(output: str) -> str:
    lines = printable(output[-_OUTPUT_CHARACTERS:]).strip().splitlines()
    return "\n".join(lines[-_OUTPUT_LINES:])
