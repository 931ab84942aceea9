"""Test writers: agents that write tests from a race's spec, and see none of its candidates."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from bakeoff.core.agent import AgentSpec
from bakeoff.core.records import TEST_WRITING
from bakeoff.core.task import Task
from bakeoff.core.trial import Trial
from bakeoff.engine.project import Project

_PROMPT = """\
Write tests for the change that is described below. Do not make the change: other agents are \
making it, and your tests will be run on their work to tell right from wrong.

- Put the tests in new files beside the project's own, for the same test runner.
- Test only what the description demands, edge cases included, with one behaviour in each test.
- Use only names that the description gives or that the project already has.
- Most of your tests should fail now, and all should pass once the change is made.

Only your changes to test files are kept.

## The change

{spec}"""


def writer_trials(
    project: Project, race: Task, writers: Sequence[AgentSpec], checks: Mapping[str, str]
) -> list[Trial]:
    """Return a trial for each writer, on the race's starting tree."""
    commands = "".join(f"\n    {command}" for command in checks.values())
    task = replace(
        race,
        id=TEST_WRITING,
        instruction=_PROMPT.format(spec=race.instruction),
        extensions=commands and f"The project's checks are:{commands}",
    )
    return [Trial(task, writer, project.options.limits()) for writer in writers]
