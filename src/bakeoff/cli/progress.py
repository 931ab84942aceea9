"""Print a command's progress as plain lines on standard error."""

import signal
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from bakeoff.cli.output import labelled, write
from bakeoff.core.agent_names import AgentNames
from bakeoff.core.events import Event, Noted
from bakeoff.core.observer import Observer
from bakeoff.core.outcomes import ExitStatus, Status
from bakeoff.core.records import TEST_WRITING, TrialRecord
from bakeoff.core.result import Result
from bakeoff.core.text import count, duration, one_line, printable, refusal, spending


class Progress(Observer):
    """The observer for a pipe, a log or `--quiet`. `LiveProgress` extends it for a terminal.

    It also remembers the command's runs, so that an interrupted command can still report them.
    """

    def __init__(self, *, quiet: bool = False) -> None:
        self.last: Result | None = None
        self.total = 0
        self.done = 0
        self._quiet = quiet
        self._names = AgentNames()
        self._printed: set[str] = set()
        self._runs: dict[str | None, Result] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Remove the live display, if there is one."""

    def abandon(self) -> None:
        """Restore the terminal from a signal handler, just before the process exits."""

    def stopping(self) -> None:
        """Tell the user that a signal arrived and the command is shutting down."""
        if sys.stderr.isatty():
            self.say("")  # end the line on which the terminal echoed ^C
        self.notice("stopping; press Ctrl-C again to exit immediately")

    def so_far(self, command: str) -> Result:
        """Return a result with the trials so far, for a command that failed or was interrupted.

        `auto` makes several runs. Its result takes the id of the last race.
        """
        runs = [*self._runs.values()] or [Result(command)]
        records = {record.id: record for run in runs for record in run.records}
        main = next((run for run in runs[::-1] if run.command == "run"), runs[-1])
        return replace(runs[-1], command=command, id=main.id, records=[*records.values()])

    def say(self, line: str) -> None:
        write(sys.stderr, line + "\n")

    def notice(self, text: str) -> None:
        self._say_once("note", text)

    def warning(self, text: str) -> None:
        self._say_once("warning", text)

    def working(self, text: str) -> None:
        self._say_unless_quiet(printable(text))

    def accept(self, source: Path, permissions: Sequence[str]) -> bool:
        """Ask the user whether to trust a settings file. Without a terminal, the answer is no."""
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            return False
        self.__exit__()
        self.say(printable("\n  - ".join([f"{source} asks to:", *permissions])))
        write(sys.stderr, "Allow that, now and from now on? [y/N] ")
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            return sys.stdin.readline().strip().lower() in ("y", "yes")
        except KeyboardInterrupt:
            write(sys.stderr, "\n")
            raise
        finally:
            signal.signal(signal.SIGINT, handler)

    def began(self, result: Result) -> None:
        self.last = self._runs[result.id] = result

    ended = began

    def enrolled(self, records: Sequence[TrialRecord]) -> None:
        self._names = AgentNames.of(records)

    def label(self, record: TrialRecord) -> str:
        return trial_label(record, self._names)

    def planned(self, missing: int, finished: int) -> None:
        self.total, self.done = missing, 0
        earlier = f", {finished:,} done earlier" if finished else ""
        name = f"{self.last.command} {self.last.id}: " if self.last else ""
        self._say_unless_quiet(f"{name}{count(missing, 'trial')} to run{earlier}")

    def progressed(self, record: TrialRecord, event: Event) -> None:
        match event:
            case Noted(topic="refused_host", text=host):
                self.warning(refusal(host))
            case Noted(topic="outage" | "warning"):
                self.warning(f"{record.agent.name}: {one_line(event.text, 400)}")

    def finished(self, record: TrialRecord) -> None:
        self.done += 1
        place = f"[{self.done:{len(str(self.total))}}/{self.total}]"
        self._say_unless_quiet(f"{place} {self.label(record)}: {trial_summary(record)}")

    def _say_unless_quiet(self, line: str) -> None:
        if not self._quiet:
            self.say(line)

    def _say_once(self, kind: str, text: str) -> None:
        if text not in self._printed:
            self._printed.add(text)
            self.say(labelled(kind, text))


def trial_label(record: TrialRecord, names: AgentNames | None = None) -> str:
    """Return a short name for a trial. In a race all share one task, so the agent is enough."""
    agent = (names or AgentNames()).of_trial(record)
    if record.dir.startswith("runs/"):
        name = one_line(agent, 60)
        return f"{name} (tests)" if record.task == TEST_WRITING else name
    return one_line(f"{record.task} {agent}", 100)


def trial_summary(record: TrialRecord) -> str:
    """Return how a trial ended, with its cost and time."""
    cost = spending(record.usage) if record.usage.priced_usd else ""
    return ", ".join(filter(None, (trial_ending(record), cost, duration(record.seconds))))


def trial_ending(record: TrialRecord) -> str:
    """Return how a trial ended in a few words, such as "passed 100%" or "submitted"."""
    verdict = record.verdict
    if verdict.score is not None:
        return f"{verdict.status} {verdict.score:.4g}%"
    if record.was_stopped:
        return record.message
    if record.status is not Status.COMPLETED:
        return record.status.replace("_", " ")
    return "submitted" if record.exit_status is ExitStatus.SUBMITTED else str(record.exit_status)
