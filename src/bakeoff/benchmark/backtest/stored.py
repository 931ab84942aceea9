"""Keeps a root's backtests in its `backtest` folder. These functions block."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from bakeoff.benchmark.task_folders import current_sources
from bakeoff.core.agent import CONTROLS
from bakeoff.core.codec import decode, encode
from bakeoff.core.errors import UsageError
from bakeoff.core.files import write_json
from bakeoff.core.records import TrialRecord
from bakeoff.core.version import VERSION
from bakeoff.report.backtest.picks import BacktestPicks, RacePicks, finished_races
from bakeoff.report.backtest.scores import Backtest

T = TypeVar("T")
_LATEST = "latest"


def load_race(root: Path, key: str) -> RacePicks | None:
    return _load(RacePicks, root, key)


def save_race(root: Path, key: str, race: RacePicks) -> None:
    _save(root, key, race)


def save_latest(root: Path, picks: BacktestPicks) -> None:
    _save(root, _LATEST, picks)


def backtest_for_report(
    root: Path, records: Sequence[TrialRecord]
) -> tuple[Backtest | None, list[str]]:
    """Return the root's latest backtest if a report can use it, or else a warning that says why."""
    if not (picks := _load(BacktestPicks, root, _LATEST)):
        return None, []
    if change := _change_since(picks, root, records):
        return None, [f"The backtest is not used, because {change}. Run `bakeoff backtest` again."]
    backtest = Backtest(picks, records)
    if any(spec.kind in CONTROLS for spec in backtest.specs.values()):
        return None, ["The backtest is not used, because it raced reference or idle."]
    return (backtest, []) if backtest.tasks else (None, ["The backtest has no scored race."])


def _change_since(picks: BacktestPicks, root: Path, records: Sequence[TrialRecord]) -> str:
    """Return what has changed that could change a pick, or "" if nothing has."""
    if picks.version != VERSION:
        return f"Bakeoff {picks.version} made it"
    now = {
        race: {trial.agent.key: trial.candidate for trial in trials}
        for race, trials in finished_races(records, picks.agents).items()
    }
    then = {(race.task, race.repeat): race.candidates for race in picks.races}
    added = (race for race in now.keys() - then.keys() if race[0] not in picks.left_out)
    if any(added) or any(now.get(race) != candidates for race, candidates in then.items()):
        return "its agents' trials have changed"
    try:
        sources = current_sources(root)
    except UsageError as error:
        return f"a task cannot be read ({error.message})"
    for task, checks in picks.checks.items():
        if task in sources and sources[task].checks != checks:
            return f"the [checks] of {task} have changed"
    return ""


def _load(kind: type[T], root: Path, name: str) -> T | None:
    """Return a stored value, or None if it is missing or damaged and so must be made again."""
    try:
        return decode(kind, json.loads((root / "backtest" / f"{name}.json").read_bytes()))
    except (FileNotFoundError, ValueError):
        return None


def _save(root: Path, name: str, value: object) -> None:
    (root / "backtest").mkdir(exist_ok=True)
    write_json(root / "backtest" / f"{name}.json", encode(value))
