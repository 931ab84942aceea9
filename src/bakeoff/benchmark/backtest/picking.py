"""Runs the race's own selection on blind copies of a benchmark's trials."""

import asyncio
import random
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from bakeoff.benchmark.backtest.blind import BlindRace
from bakeoff.benchmark.backtest.keys import Selection
from bakeoff.benchmark.backtest.stored import save_race
from bakeoff.core.agent import AgentSpec
from bakeoff.core.details import Judgement
from bakeoff.core.errors import BakeoffError
from bakeoff.core.records import TrialRecord
from bakeoff.core.trial import Trial
from bakeoff.engine.check_runner import CheckRunner
from bakeoff.engine.check_settings import CheckSettings
from bakeoff.engine.run import Run, unfinished_error
from bakeoff.engine.runtime import Runtime
from bakeoff.engine.scheduler import DEFAULT_PARALLEL_AGENTS
from bakeoff.racing.evidence import RaceEvidence, collect_evidence
from bakeoff.racing.judges import JudgeInput, draw_aliases, read_judgement
from bakeoff.racing.submissions import read_race, read_submissions
from bakeoff.racing.writers import writer_trials
from bakeoff.report.backtest.picks import Pick, RacePicks
from bakeoff.report.race_result import Submission
from bakeoff.report.standings import total


@dataclass
class _Work:
    """The state of one race while its picks are made."""

    key: str
    race: BlindRace
    writers: Sequence[TrialRecord] = ()
    judges: Sequence[TrialRecord] = ()
    judgements: list[Judgement] = field(default_factory=list)
    submissions: Sequence[Submission] = ()
    written: Sequence[Submission] = ()
    evidence: dict[tuple[str, ...], RaceEvidence] = field(default_factory=dict)
    """By line-up."""


class Picker:
    """Makes and stores the picks of races. A race that fails does not stop the others."""

    def __init__(self, runtime: Runtime, run: Run, selection: Selection) -> None:
        self.picked: dict[str, RacePicks] = {}
        self.errors: dict[str, BakeoffError] = {}
        """By key, why a race has no picks."""
        self._runtime = runtime
        self._project = runtime.project
        self._run = run
        self._selection = selection
        self._total = 0

    async def pick(self, races: Mapping[str, BlindRace]) -> None:
        """Work through races by key, a few at a time, so that an interruption loses few checks."""
        self._total = len(races)
        waiting = [_Work(key, race) for key, race in races.items()]
        size = self._project.options.max_parallel or DEFAULT_PARALLEL_AGENTS
        while waiting:
            batch, waiting = waiting[:size], waiting[size:]
            await self._write_tests(batch)
            async with asyncio.TaskGroup() as group:
                for work in self._unfinished(batch):
                    group.create_task(self._check(work))
            await self._judge(self._unfinished(batch))

    def _unfinished(self, batch: Sequence[_Work]) -> list[_Work]:
        return [work for work in batch if not (work.key in self.errors or work.key in self.picked)]

    async def _write_tests(self, batch: Sequence[_Work]) -> None:
        def trials_for(race: BlindRace) -> list[Trial]:
            trials = writer_trials(
                self._project, race.task, self._selection.writers, race.task.checks
            )
            return [
                _keyed(trial, self._selection.writer_key(race, trial.agent)) for trial in trials
            ]

        records = await self._run_trials({work.key: trials_for(work.race) for work in batch})
        for work in batch:
            work.writers = records[work.key]

    async def _check(self, work: _Work) -> None:
        """Collect the evidence for each line-up. Smaller ones reuse the runs of the first."""
        race, project, store = work.race, self._project, self._project.store
        try:
            work.submissions, work.written = await read_race(
                project, [*race.records, *work.writers]
            )
            with tempfile.TemporaryDirectory(prefix="bakeoff-backtest-") as folder:
                await asyncio.to_thread(store.extract, store.tree(race.task.base), Path(folder))
                settings = CheckSettings(race.task.checks, Path(folder), of_task=True)
                async with CheckRunner(self._runtime, settings) as runner:
                    for lineup in race.lineups:
                        racers = [
                            entry for entry in work.submissions if entry.record.agent.key in lineup
                        ]
                        work.evidence[lineup] = await collect_evidence(
                            runner, race.task, racers, work.written
                        )
        except BakeoffError as error:
            self.errors[work.key] = error
            return
        if not (self._selection.judges and work.evidence[race.lineups[0]].eligible):
            await self._finish(work)

    async def _judge(self, batch: Sequence[_Work]) -> None:
        """Have each judge rank all of a race's candidates, once for all its line-ups."""
        judges = self._selection.judges
        trials = {
            work.key: [await asyncio.to_thread(self._judge_trial, work, agent) for agent in judges]
            for work in batch
        }
        records = await self._run_trials(trials)
        for work in self._unfinished(batch):
            work.judges = records[work.key]
            for judge, record in zip(judges, work.judges, strict=True):
                (answer,) = await read_submissions(self._project, {judge.name: record})
                work.judgements.append(read_judgement(answer, self._aliases(work, judge)))
                if problem := work.judgements[-1].problem:
                    self._project.observer.warning(
                        f"{work.race.name}: the judge {judge.name} {problem}"
                    )
            await self._finish(work)

    def _judge_trial(self, work: _Work, judge: AgentSpec) -> Trial:
        race, selection = work.race, self._selection
        evidence = work.evidence[race.lineups[0]]
        shown = JudgeInput(race.task.instruction, work.submissions, work.written, evidence)
        aliases = self._aliases(work, judge)
        trial = shown.trial(self._project, race.task, judge, selection.rubric, aliases)
        return _keyed(trial, selection.judge_key(race, judge))

    def _aliases(self, work: _Work, judge: AgentSpec) -> dict[str, str]:
        """Return a judge's aliases. Its key seeds them, so they are the same after a resume."""
        names = [entry.name for entry in work.submissions if not entry.problem]
        return draw_aliases(names, random.Random(self._selection.judge_key(work.race, judge)))

    async def _run_trials(
        self, trials: Mapping[str, Sequence[Trial]]
    ) -> dict[str, list[TrialRecord]]:
        """Run the races' trials as one batch. A race with an unfinished trial gets an error."""
        unique = {trial.key: trial for of_race in trials.values() for trial in of_race}
        records = {}
        if unique:
            ended = await self._runtime.run_trials(self._run, [*unique.values()], keyed=True)
            records = dict(zip(unique, ended, strict=True))
        by_race = {
            key: [records[trial.key] for trial in of_race] for key, of_race in trials.items()
        }
        for key, own in by_race.items():
            if error := unfinished_error(own):
                self.errors[key] = error
        return by_race

    async def _finish(self, work: _Work) -> None:
        """Decide the winner of each line-up, and store the race's picks."""
        race = work.race
        key_of = {entry.name: entry.record.agent.key for entry in work.submissions}
        picks = []
        for lineup, evidence in work.evidence.items():
            decision = evidence.decide(work.judgements)
            winner = key_of[decision.winner] if decision.winner else None
            ends_race = evidence.proven_leader is not None
            picks.append(Pick(lineup, winner, decision.reason, decision.evidence, ends_race))
        stored = RacePicks(
            race.name,
            race.repeat,
            {record.agent.key: record.candidate for record in race.records},
            tuple(picks),
            total(record.usage.cost_usd for record in (*work.writers, *work.judges)),
        )
        await asyncio.to_thread(save_race, self._project.root, work.key, stored)
        self.picked[work.key] = stored
        place = f"[{len(self.picked)}/{self._total}]"
        self._project.observer.working(f"{place} {race.name}: {picks[0].reason}")


def _keyed(trial: Trial, key: str) -> Trial:
    """Return the trial under a version by which the ledger recognises it in a later backtest."""
    return replace(trial, task=replace(trial.task, version=key))
