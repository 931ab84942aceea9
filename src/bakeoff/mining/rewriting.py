"""Has a model rewrite and review the instructions of one `tasks mine` command."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from bakeoff.core.agent import AgentSpec
from bakeoff.core.errors import BakeoffError
from bakeoff.core.outcomes import Stop
from bakeoff.core.result import Result
from bakeoff.engine.run import Run
from bakeoff.engine.runtime import Runtime
from bakeoff.mining.change import Change
from bakeoff.mining.checking import Instruction, complete_instruction
from bakeoff.mining.history import Commit
from bakeoff.mining.instruction import Rewrite, compose_instruction
from bakeoff.mining.journal import COMMAND, MiningJournal
from bakeoff.quality.findings import NO_VERDICT, Finding
from bakeoff.quality.model_call import TaskModelCall
from bakeoff.quality.review import Review, review_fairness


@dataclass
class Rewriter:
    """The model that writes the instructions. `error` is set once it cannot be asked again."""

    runtime: Runtime
    writer: AgentSpec
    journal: MiningJournal
    stack: ExitStack
    error: BakeoffError | None = None
    run: Run | None = None

    async def rewrite(
        self, commit: Commit, change: Change, text: str, failing: Sequence[str]
    ) -> Instruction | None:
        """Return the model's reviewed instruction in place of `text`, or None if it wrote none.

        What it cost is added to the commit's entry in the journal.
        """
        if self.error:
            return None
        project, model = self.runtime.project, self.writer.name
        rewrite = Rewrite(self.runtime, self._started_run(), self.writer)
        try:
            written, problem = await rewrite.ask(change, text)
        except Stop as stop:
            self._stop(stop)
            return None
        finally:
            self.journal.charge(commit.key, rewrite.usage.cost_usd)
        if problem:
            name = self.journal.entries[commit.key].task or commit.name[:7]
            project.observer.warning(f"{name} keeps its commits' messages: {model}: {problem}")
            return None
        instruction = await asyncio.to_thread(
            complete_instruction, project.store, change, written, "model", failing
        )
        instruction = replace(instruction, model=model, is_thin=False)
        return await self.review(commit, change, instruction, failing)

    async def review(
        self, commit: Commit, change: Change, instruction: Instruction, failing: Sequence[str]
    ) -> Instruction:
        """Have the model review an instruction, and return it with the additions and problems."""
        call = TaskModelCall(self.runtime, self._started_run(), self.writer)
        task = replace(change.task(), instruction=instruction.text)
        try:
            review = await review_fairness(call, task, change.source, failing)
        except Stop as stop:  # the rewritten text is paid for, so it is kept
            self._stop(stop)
            review = Review(problems=(f"{NO_VERDICT}: {stop.message}",))
        finally:
            self.journal.charge(commit.key, call.usage.cost_usd)
        return replace(
            instruction,
            text=compose_instruction(instruction.text, review.additions),
            fairness=Finding.of([*instruction.fairness.reasons, *review.problems]),
            review_reasons=review.problems,
        )

    def _stop(self, stop: Stop) -> None:
        message = f"{stop.message}; some tasks keep their commits' messages or are not reviewed"
        hint = stop.hint or "the same command resumes from here"
        self.error = self.error or BakeoffError(message, hint)

    def _started_run(self) -> Run:
        """Return the run under which `bakeoff list` shows what the calls cost."""
        if not self.run:
            details = {"title": f"instructions in {self.journal.path.parent.name}"}
            started = self.runtime.project.start_run(COMMAND, details, quiet=True)
            self.run = self.stack.enter_context(started)
        return self.run


@contextmanager
def open_rewriter(
    runtime: Runtime, writer: AgentSpec | None, journal: MiningJournal
) -> Iterator[Rewriter | None]:
    """Yield a rewriter if there is a model, and afterwards finish its run if it started one."""
    with ExitStack() as stack:
        rewriter = Rewriter(runtime, writer, journal, stack) if writer else None
        yield rewriter
        if rewriter and rewriter.run:
            rewriter.run.finish(Result(COMMAND, "failed" if rewriter.error else "succeeded"))
