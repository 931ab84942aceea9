"""The model's review of each task in `tasks check --model`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from bakeoff.core.agent import AgentSpec
from bakeoff.core.candidate import Candidate
from bakeoff.core.errors import BakeoffError
from bakeoff.core.outcomes import Stop
from bakeoff.core.result import Result
from bakeoff.core.task import Task
from bakeoff.engine.run import Run
from bakeoff.engine.runtime import Runtime
from bakeoff.quality.model_call import TaskModelCall
from bakeoff.quality.review import Review, no_verdict, review_fairness

_COMMAND = "tasks check"


@dataclass
class Reviewer:
    """The model that reviews the tasks. `error` is set once it cannot be asked again."""

    runtime: Runtime
    run: Run
    model: AgentSpec
    error: BakeoffError | None = None

    async def review(
        self, task: Task, reference: Candidate | None, failing: Sequence[str]
    ) -> Review:
        """Return the model's review of a task, or one without a verdict if it cannot be asked."""
        if self.error:
            return no_verdict(self.error.message)
        call = TaskModelCall(self.runtime, self.run, self.model)
        try:
            return await review_fairness(call, task, reference, failing)
        except Stop as stop:
            error = BakeoffError(f"{stop.message}; some tasks were not reviewed", stop.hint)
            self.error = self.error or error
            return no_verdict(stop.message)


@contextmanager
def open_reviewer(runtime: Runtime, model: AgentSpec | None) -> Iterator[Reviewer | None]:
    """Yield a reviewer if there is a model."""
    if not model:
        yield None
        return
    with runtime.project.start_run(_COMMAND, quiet=True) as run:
        reviewer = Reviewer(runtime, run, model)
        yield reviewer
        run.finish(Result(_COMMAND, "failed" if reviewer.error else "succeeded"))
