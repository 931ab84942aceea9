"""A benchmark's predictions files: exporting an agent's patches, and checking replayed ones."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bakeoff.benchmark.filters import Filters
from bakeoff.benchmark.selection import replaced_versions
from bakeoff.benchmark.views import check_out, choose_trials, writing_in
from bakeoff.core.agent_names import AgentNames
from bakeoff.core.errors import UsageError
from bakeoff.core.files import write_atomic
from bakeoff.core.observer import Observer
from bakeoff.core.predictions import read_predictions
from bakeoff.core.records import TrialRecord
from bakeoff.core.result import Artifact, Result
from bakeoff.core.text import count, format_paths
from bakeoff.core.trial import Trial
from bakeoff.report.standings import task_of
from bakeoff.storage import Store
from bakeoff.storage.ledger.folder import TrialFolder


@dataclass(frozen=True)
class PredictionsResult(Result):
    """One record for each task, with `instance_id`, `model_name_or_path` and `model_patch`."""

    predictions: Sequence[dict[str, str]] = field(kw_only=True)

    @property
    def json_lines(self) -> str:
        return "".join(json.dumps(prediction) + "\n" for prediction in self.predictions)

    def _own_keys(self) -> dict[str, Any]:
        return {"predictions": self.predictions}


def export_predictions(
    roots: Sequence[Path], filters: Filters, warn: Callable[[str], None], out: Path | None = None
) -> PredictionsResult:
    """Return one agent's first repeat on the newest version of each task. This blocks.

    With `out`, also write them to predictions.jsonl in that folder.
    """
    if out:
        check_out(out, roots)
    merged, selection = choose_trials(roots, filters)
    names = AgentNames.of(selection.records)
    # A bare name matches all of an agent's reasoning levels. Prefer the one that is shown so.
    if len(filters.agent) == 1 and (key := names.find(filters.agent[0])):
        selection = replace(selection, records=[r for r in selection.records if r.agent.key == key])
    if len(shown := sorted({names(record.agent.key) for record in selection.records})) > 1:
        raise UsageError("a predictions file is of one agent", f"name one of {', '.join(shown)}")
    if selection.replaced:
        warn(f"left out the replaced versions {format_paths(selection.replaced)}")
    old = replaced_versions(selection.records)
    chosen: dict[str, TrialRecord] = {}
    for trial in sorted(selection.records, key=lambda trial: (trial.task, trial.repeat)):
        if task_of(trial) not in old:
            chosen.setdefault(trial.task, trial)
    if len(chosen) < len(selection.records):
        warn("a predictions file has one patch for each task: this is the first repeat's")
    predictions = [
        {
            "instance_id": task,
            "model_name_or_path": trial.agent.name,
            "model_patch": TrialFolder(merged.base / trial.dir)
            .patch(trial, Store(merged.root_of[trial.id].path / "store"))
            .decode(errors="surrogateescape"),
        }
        for task, trial in chosen.items()
    ]
    if empty := [entry["instance_id"] for entry in predictions if not entry["model_patch"]]:
        warn(f"the patch is empty where the trial changed nothing: {format_paths(empty)}")
    result = PredictionsResult(
        "report",
        id=merged.roots[-1].last_benchmark.id,
        root=merged.base,
        records=list(chosen.values()),
        artifacts=[Artifact("predictions", out / "predictions.jsonl")] if out else [],
        predictions=predictions,
    )
    if out:
        with writing_in(out):
            write_atomic(result.artifacts[0].path, result.json_lines)
    return result


def warn_of_missing_predictions(trials: Sequence[Trial], observer: Observer) -> None:
    """Warn of the tasks for which a `replay` agent has no patch. This blocks."""
    missing: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for trial in trials:
        if (agent := trial.agent).predictions:
            patches = read_predictions(agent.predictions, agent.predictions_sha256)
            if trial.task.id not in patches:
                missing[agent.name, next(iter(patches))].add(trial.task.id)
    for (name, example), tasks in missing.items():
        observer.warning(
            f"{name} has no prediction for {count(len(tasks), 'task')}, and so fails "
            f'{format_paths(sorted(tasks))}; its first instance_id is "{example}"'
        )
