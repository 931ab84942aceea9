"""Hashes a trial's inputs, and refuses to mix results that came from different inputs."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from bakeoff.core import hash_encodings
from bakeoff.core.agent import AgentSpec
from bakeoff.core.candidate import Digest, digest_of
from bakeoff.core.errors import UsageError
from bakeoff.core.outcomes import ExitStatus, VerificationStatus, gave_up
from bakeoff.core.records import TrialRecord, has_work
from bakeoff.core.task import Task
from bakeoff.core.trial import Trial

_TASK_INPUTS = ("prompt", "workspace", "environment")
_UNSCORED = (VerificationStatus.NOT_RUN, VerificationStatus.ERROR)


def inputs_of(trials: Sequence[Trial]) -> list[dict[str, Digest]]:
    """Return each trial's input hashes. A task is hashed once, however many trials it has."""
    tasks = {id(trial.task): trial.task for trial in trials}
    by_task = {key: task_inputs(task) for key, task in tasks.items()}
    return [
        by_task[id(trial.task)]
        | _agent_inputs(trial.agent)
        | ({"solution": trial.task.solution or ""} if trial.agent.kind == "reference" else {})
        for trial in trials
    ]


def work_is_over(record: TrialRecord, trial: Trial) -> bool:
    """Return whether the agent is finished, so that at most the verification remains."""
    status = record.exit_status
    return status is ExitStatus.SUBMITTED or (gave_up(status) and not trial.renewed)


def is_stale(record: TrialRecord, inputs: Mapping[str, Digest]) -> bool:
    """Return whether the trial was scored by a different verifier than the one in `inputs`."""
    scored = record.verdict.status not in _UNSCORED
    return scored and bool(_changed(record.inputs, inputs, ["verifier"]))


def refuse_mixing(
    records: Iterable[TrialRecord], trials: Sequence[Trial], *, regrade: bool = False
) -> None:
    """Raise `UsageError` if a task or an agent has changed since `records` were made.

    With `regrade`, a changed verifier is allowed.
    """
    tasks: dict[tuple[str, str], dict[str, Digest]] = {}
    agents = {}
    first_repeats = [trial for trial in trials if trial.repeat == 1]
    for trial, inputs in zip(first_repeats, inputs_of(first_repeats), strict=True):
        tasks.setdefault((trial.task.id, trial.task.version), {}).update(inputs)
        agents[trial.agent.name, trial.agent.reasoning] = inputs
    stale = None
    for record in filter(has_work, records):
        task = tasks.get((record.task, record.task_version), {})
        agent = agents.get((record.agent.name, record.agent.reasoning), {})
        if changed := _changed(record.inputs, task, [*_TASK_INPUTS, "solution"]):
            raise UsageError(
                f"task {record.task}@{record.task_version}: its {changed} changed since the "
                "results in this root were made",
                "raise `version` in its project.toml (if any), or choose another --bench-root",
            )
        if changed := _changed(record.inputs, agent, ["agent", "actions"]):
            what = "--actions" if changed == "actions" else "kind, model, command or arguments"
            what = "predictions, kind or model" if record.agent.predictions else what
            if changed == "agent" and (keys := _variant_keys(record, trials)):
                what = f"{keys}, or its {what},"
            raise UsageError(
                f"agent {record.agent.name}: its {what} changed since the results in this root "
                "were made",
                "give the agent a new name, or choose another --bench-root",
            )
        stale = stale or (record if is_stale(record, task) else None)
    if stale and not regrade:
        raise UsageError(
            f"task {stale.task}@{stale.task_version}: its verifier changed since the results in "
            "this root were scored",
            "add --regrade to score the stored candidates again; it calls no model",
        )


def _variant_keys(record: TrialRecord, trials: Sequence[Trial]) -> str:
    """Return the variant keys that a record's agent had then or has now, joined by commas."""
    now = next(trial.agent for trial in trials if trial.agent.key == record.agent.key)
    variants = filter(None, (record.agent.variant, now.variant))
    return ", ".join(dict.fromkeys(key for variant in variants for key in variant.keys))


def task_inputs(task: Task) -> dict[str, Digest]:
    """Return the hashes of a task's prompt, workspace, environment and verifier."""
    return {
        "prompt": digest_of(hash_encodings.encode_prompt(task)),
        "workspace": task.base,
        "environment": digest_of(hash_encodings.encode_environment(task.environment)),
        "verifier": digest_of(hash_encodings.encode_verifier(task.verifier)),
    }


@cache
def _agent_inputs(agent: AgentSpec) -> dict[str, Digest]:
    return {
        "agent": digest_of(hash_encodings.encode_agent(agent)),
        "actions": digest_of(hash_encodings.encode_actions(agent)),
    }


def _changed(old: Mapping[str, Digest], new: Mapping[str, Digest], names: Sequence[str]) -> str:
    """Return the `names` whose hashes differ, joined by "and", or "" if none do."""
    shared = [name for name in names if name in old and name in new]
    return " and ".join(name for name in shared if old[name] != new[name])
