"""Print what `watch` sees and what `stop` did."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

from rich.console import Console, Group
from rich.text import Text

from bakeoff.admin.lookup import RunOrTrial
from bakeoff.admin.running import StopResult, Watcher, WatchResult
from bakeoff.cli.history import print_transcript
from bakeoff.cli.output import print_whole, print_wrapped
from bakeoff.cli.panel import draw_rows, draw_totals, live_display
from bakeoff.cli.progress import trial_ending, trial_label, trial_summary
from bakeoff.core.activity import Activity
from bakeoff.core.agent_names import AgentNames
from bakeoff.core.events import Event, Replied
from bakeoff.core.records import STAGES, TrialRecord
from bakeoff.core.text import count, spending
from bakeoff.core.usage import Usage


class WatchView(Watcher):
    """Shows a run as a panel on a terminal, and elsewhere as a line for each change."""

    def __init__(self, console: Console, *, has_agent: bool) -> None:
        self._console = console
        self._is_transcript = has_agent
        self._names = AgentNames()
        self._seen: tuple[Sequence[TrialRecord], Mapping[str, Activity]] = (), {}
        self._ended: dict[str, TrialRecord] = {}
        self._speaker = ""
        self._live = live_display(console, self._draw)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._live.is_started:
            self._live.stop()

    def began(self, found: RunOrTrial) -> None:
        self._is_transcript |= found.is_trial
        self._names = AgentNames.of(found.records)
        if found.run.command == "bench":  # do not list the thousands that may have ended already
            self._ended = {trial.id: trial for trial in found.records if trial.status not in STAGES}
        self._say(f"Watching {found.run.command} {found.run.id}. Ctrl-C leaves it running.")
        if self._console.is_interactive:
            self._live.start()

    def looked(self, records: Sequence[TrialRecord], activities: Mapping[str, Activity]) -> None:
        before = self._seen[1]
        self._seen = records, activities
        for record in records:
            if record.status not in STAGES and self._ended.get(record.id) != record:
                self._ended[record.id] = record
                self._say(f"{self._label(record)}: {trial_summary(record)}")
            elif (now := activities.get(record.id)) and not self._live.is_started:
                earlier = before.get(record.id, Activity(""))
                if now.doing != earlier.doing and not self._is_transcript:
                    self._say(f"{self._label(record)}: {now.doing}")
                if now.files_text not in (earlier.files_text, ""):
                    self._say(f"{self._label(record)}: {now.files_text}")

    def progressed(self, record: TrialRecord, events: Sequence[Event]) -> None:
        if record.agent.kind == "builtin":  # its calls are shown as they run
            events = [replace(e, calls=()) if isinstance(e, Replied) else e for e in events]
        if events and self._speaker != record.id:
            self._speaker = record.id
            self._console.print(Text(f"=== {self._label(record)}", "bold"), soft_wrap=True)
        print_transcript(self._console, events)

    def _draw(self) -> Group:
        records, activities = self._seen
        running = [record for record in records if record.id in activities]
        done = sum(record.status not in STAGES for record in records)
        spent = spending(sum((record.usage for record in records if record.sandbox), Usage()))
        return Group(
            draw_rows(self._console, running, activities, self._label),
            draw_totals(self._console, done, len(records), [f"spent {spent}"]),
        )

    def _label(self, record: TrialRecord) -> str:
        return trial_label(record, self._names)

    def _say(self, line: str) -> None:
        if self._console.is_terminal:
            print_wrapped(self._console, "", line, "none")
        else:
            self._console.print(Text(line), soft_wrap=True)


def print_watched(console: Console, result: WatchResult) -> None:
    run = result.run.record
    if run.status == "running":
        news = "is still going"
    else:
        news = f"{'has' if result.was_running else 'had already'} ended ({run.status})"
    print_wrapped(console, "", f"The run {run.id} {news}.")
    flag = " --transcript" if result.trial and not result.was_running else ""
    print_whole(console, "Next: ", f"bakeoff show {result.id}{flag}")


def print_stopped(console: Console, result: StopResult) -> None:
    names = AgentNames.of(result.records)
    for record in result.stopped:
        work = f"{count(record.steps, 'step')}, cost {spending(record.usage)}"
        print_wrapped(console, "", f"{trial_label(record, names)}: {trial_ending(record)} ({work})")
        if record.candidate:
            print_whole(console, "  Its work so far: ", f"bakeoff show {record.id} --diff")
    if result.cancelled:
        console.print(f"{count(len(result.cancelled), 'queued trial')} will not start.")
    print_wrapped(console, "", "Other agents are not affected. A stop is not scored as a failure.")
