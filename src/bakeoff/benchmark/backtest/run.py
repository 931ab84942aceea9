"""`bakeoff backtest`: pick among a benchmark's candidates as a race would, and score the picks."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bakeoff.benchmark.backtest.blind import BlindRace, blind_race
from bakeoff.benchmark.backtest.keys import Selection
from bakeoff.benchmark.backtest.picking import Picker
from bakeoff.benchmark.backtest.stored import load_race, save_latest
from bakeoff.benchmark.filters import Filters
from bakeoff.benchmark.report import artifacts, export, last_benchmark
from bakeoff.benchmark.requests import BacktestRequest
from bakeoff.benchmark.selection import select
from bakeoff.benchmark.task_folders import TaskSource, current_sources
from bakeoff.config import Stage, load_settings, split_values
from bakeoff.core.agent import CONTROLS, AgentSpec
from bakeoff.core.agent_names import AgentNames
from bakeoff.core.details import RunDetails
from bakeoff.core.errors import BakeoffError, UsageError, did_you_mean
from bakeoff.core.observer import Observer
from bakeoff.core.records import TrialRecord
from bakeoff.core.result import Result
from bakeoff.core.text import count, format_paths, one_line
from bakeoff.core.usage import Usage, spend_json
from bakeoff.core.version import VERSION
from bakeoff.engine.options import Options
from bakeoff.engine.project import Project
from bakeoff.engine.run import Run
from bakeoff.engine.runtime import open_runtime
from bakeoff.racing.judges import rubric_for
from bakeoff.report.backtest.advice import backtest_advice, backtest_profile, backtest_warnings
from bakeoff.report.backtest.picks import BacktestPicks, RacePicks, finished_races
from bakeoff.report.backtest.scores import Backtest

_ADD_CHECKS = (
    'add a table such as `[checks]` with `tests = "python -m pytest"` to each task\'s '
    "project.toml, and leave its version as it is: no trial is run or scored again"
)
_BENCH_AGAIN = (
    "run the same `bakeoff bench` command again, which records the folders and reruns no "
    "finished trial"
)
_NO_CHECKS = "no [checks]"
_NO_FOLDER = "no known task folder"


@dataclass(frozen=True)
class BacktestResult(Result):
    """A backtest's statistics, and the trials of its test writers and judges."""

    backtest: Backtest | None = field(default=None, kw_only=True)
    """None if no race could be scored."""
    spent: Usage = field(default=Usage(), kw_only=True)
    scripted: bool = field(default=False, kw_only=True)

    def _own_keys(self) -> dict[str, Any]:
        scored = self.backtest
        return {
            "backtest": scored and scored.to_json(),
            "advice": list(backtest_advice(scored)) if scored else [],
            "profile": scored and backtest_profile(scored),
            "warnings": list(backtest_warnings(scored)) if scored else [],
            "scripted": self.scripted,
            "spend": spend_json(run_usd=self.spent),
        }


async def backtest(
    request: BacktestRequest, options: Options, observer: Observer
) -> BacktestResult:
    """Make the picks that the root does not have yet, score them all, and update the report."""
    if options.resume or options.extra_context or options.custom:
        hint = "leave it out; the same command resumes a backtest"
        raise UsageError("backtest takes no resume, extra_context or custom", hint)
    last_benchmark(options.cwd / request.root)
    with Project(options, observer, request.root, load_settings(options.cwd, here=True)) as project:
        records = select(project.ledger.records(), Filters()).records
        agents = _racers(project, records)
        writers = _helpers(project, "tests", request.test_writers)
        judges = _helpers(project, "verify", request.verify_agents)
        rubric = rubric_for(project.settings, "run") if judges else ""
        selection = Selection(project, writers, judges, rubric)
        sources = await asyncio.to_thread(current_sources, project.root)
        blind, left_out = _blind_races(project, records, agents, sources)
        races = await asyncio.to_thread(lambda: {selection.race_key(race): race for race in blind})
        with project.start_run("backtest", {"title": " + ".join(agents)}) as run:
            picked, errors = await _pick_missing(run, selection, races, sources)
            picks = BacktestPicks(
                VERSION,
                tuple(agents),
                request.strategy,
                tuple(picked[key] for key in races if key in picked),
                tuple(agent.name for agent in writers),
                tuple(agent.name for agent in judges),
                {task: {} for task in left_out} | {race.name: race.task.checks for race in blind},
                left_out
                | {races[key].name: one_line(error.message) for key, error in errors.items()},
            )
            result = _result(project, run, Backtest(picks, records), races, errors)
            if result.backtest:
                await asyncio.to_thread(save_latest, project.root, picks)
            run.finish(result)
        await asyncio.to_thread(export, project.root)
        return result


def _racers(project: Project, records: Sequence[TrialRecord]) -> list[str]:
    """Return the keys of the agents that were named, in that order, or else of all real ones."""
    options, stored = project.options, {record.agent.key: record.agent for record in records}
    names = split_values([*options.agents, *options.models])
    if options.profile and not names:
        names = [
            agent.name if agent.name in stored else agent.key
            for agent in project.select_agents("run")
        ]
    keys = [key for name in names for key in _keys_named(name, stored, project)]
    keys = list(dict.fromkeys(keys)) or [key for key in stored if stored[key].kind not in CONTROLS]
    if len(keys) < 2:
        shown = map(AgentNames(stored.values()), stored)
        raise UsageError(
            "a backtest needs at least two agents",
            f"name them with --agent A,B; the root has {', '.join(shown) or 'none'}, "
            "and `bakeoff bench` adds more",
        )
    return keys


def _keys_named(name: str, stored: Mapping[str, AgentSpec], project: Project) -> list[str]:
    """Return the keys that a name stands for: one for each reasoning level that was run."""
    levels = split_values(project.options.reasoning)
    keys = [
        key
        for key, agent in stored.items()
        if agent.name == name and (not levels or agent.reasoning in levels)
    ]
    if not keys and name not in stored:
        known = sorted({agent.name for agent in stored.values()})
        hint = f"{did_you_mean(name, known)}; `bakeoff bench` adds an agent"
        raise UsageError(f'{project.root} has no trials of the agent "{name}"', hint)
    return keys or [name]


def _helpers(project: Project, stage: Stage, names: Sequence[str]) -> list[AgentSpec]:
    """Return the test writers or judges. They cost money, so the default profile adds none."""
    if not (names or project.options.profile):
        return []
    options = replace(project.options, agents=names, models=(), reasoning=())
    agents = project.select_agents(stage, options)
    if control := next((agent for agent in agents if agent.kind in CONTROLS), None):
        raise UsageError(f"{control.name} can neither write tests nor judge", "name a real agent")
    return agents


def _blind_races(
    project: Project,
    records: Sequence[TrialRecord],
    agents: Sequence[str],
    sources: Mapping[str, TaskSource],
) -> tuple[list[BlindRace], dict[str, str]]:
    """Return the races that can be picked, and by task why the others cannot."""
    if not (finished := finished_races(records, agents)):
        raise UsageError(
            f"no task has a finished trial of each of {', '.join(agents)}",
            "run `bakeoff bench` with these agents on the same tasks, or name fewer with --agent",
        )
    races, left_out = [], {}
    for (name, _), trials in finished.items():
        if name in sources and (checks := sources[name].checks):
            races.append(blind_race(project.ledger.task_of(trials[0].id), checks, trials))
        else:
            left_out[name] = _NO_CHECKS if name in sources else _NO_FOLDER
    remedies = {_NO_CHECKS: _ADD_CHECKS, _NO_FOLDER: f"{_BENCH_AGAIN}; if need be, {_ADD_CHECKS}"}
    for reason, remedy in remedies.items():
        if tasks := [task for task in left_out if left_out[task] == reason]:
            verb = "has" if len(tasks) == 1 else "have"
            message = f"{count(len(tasks), 'task')} {verb} {reason}: {format_paths(tasks)}"
            if not races:
                raise UsageError(message, remedy)
            project.observer.warning(f"{message}; {remedy}")
    return races, left_out


async def _pick_missing(
    run: Run,
    selection: Selection,
    races: Mapping[str, BlindRace],
    sources: Mapping[str, TaskSource],
) -> tuple[dict[str, RacePicks], dict[str, BakeoffError]]:
    """Return the stored and the new picks, and the errors of the other races, all by key."""
    project = selection.project
    stored = {key: picks for key in races if (picks := load_race(project.root, key))}
    missing = {key: race for key, race in races.items() if key not in stored}
    project.observer.working(
        f"backtest {run.id}: {count(len(missing), 'race')} to pick, {len(stored):,} done earlier"
    )
    if not missing:  # a finished backtest needs no sandbox
        return stored, {}
    tasks = [race.task for race in missing.values()]
    helpers = [*selection.writers, *selection.judges]
    hidden = {Path(path) for source in sources.values() for path in source.hidden}
    async with open_runtime(project, tasks, helpers, hidden=sorted(hidden)) as runtime:
        picker = Picker(runtime, run, selection)
        await picker.pick(missing)
    return stored | picker.picked, picker.errors


def _result(
    project: Project,
    run: Run,
    scored: Backtest,
    races: Mapping[str, BlindRace],
    errors: Mapping[str, BakeoffError],
) -> BacktestResult:
    error = None
    if errors:
        key, first = next(iter(errors.items()))
        message = f"{count(len(errors), 'race')} could not be picked; {races[key].name}: {first}"
        error = BakeoffError(message, first.hint, first.detail)
    elif not scored.tasks:
        hint = "`bakeoff report` shows the errors, and the same `bakeoff bench` retries them"
        error = BakeoffError("no task has a verdict for each of the agents", hint)
    return BacktestResult(
        "backtest",
        "failed" if error else "succeeded",
        run.id,
        project.root,
        project.ledger.records(run.id),
        artifacts(project.root),
        error,
        backtest=scored if scored.tasks else None,
        spent=project.meter.spent,
        scripted=any(RunDetails.of(stored).scripted for stored in project.ledger.runs()),
    )
