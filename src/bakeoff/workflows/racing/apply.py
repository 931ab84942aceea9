"""`apply`: a race's winner, or a candidate of the user's choice, goes into the working tree."""

import asyncio
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from bakeoff.core.candidate import Candidate
from bakeoff.core.errors import BakeoffError, UsageError, did_you_mean
from bakeoff.core.observer import Observer
from bakeoff.core.result import Artifact, Result
from bakeoff.sandbox.waiting import uninterrupted
from bakeoff.workflows.options import Options
from bakeoff.workflows.racing import committing
from bakeoff.workflows.racing.contests import Contest, Source, annotate, contest_of
from bakeoff.workflows.racing.landing import entry_at, landed, plan
from bakeoff.workflows.racing.outputs import outputs_of
from bakeoff.workflows.racing.repository import repository_session
from bakeoff.workflows.session import Session


@dataclass(frozen=True, kw_only=True)
class ApplyRequest:
    run: str = "last"
    agent: str | None = None
    """None takes the winner."""
    commit: bool = False
    ignore_base_mismatch: bool = False


async def apply(request: ApplyRequest, options: Options, observer: Observer) -> Result:
    async with repository_session(options, observer) as session:
        return await land(session, request)


async def land(session: Session, request: ApplyRequest) -> Result:
    contest = contest_of(session, Source("run", request.run))
    outputs = {it.name: it for it in await outputs_of(session, contest.records)}
    choices = [name for name, it in outputs.items() if not it.problem]
    pick = f"pick one with --agent: {', '.join(choices)}" if choices else "race again"
    details, name = contest.run.details, _chosen(contest, request.agent, pick)
    output = outputs[name]
    if output.problem or not output.candidate:
        hint = f"its unfinished work is in {output.path}" if output.text else pick
        raise BakeoffError(f"there is nothing to apply: {name} {output.problem}", hint)
    for caution in details["cautions"] if name == details.get("winner") else ():
        session.observer.warning(caution)
    message = (output.record.message.strip() or details["title"]) if request.commit else None
    applied: dict[str, Any] = {"agent": name, "trial": output.record.id}

    async def carry_out(candidate: Candidate) -> None:
        merge, edited = request.ignore_base_mismatch, details["uncommitted"]
        applied.update(await asyncio.to_thread(_write, session, candidate, merge, message, edited))
        annotate(session, contest.run.id, applied={**applied, "time": time.time()})

    await uninterrupted(carry_out(output.candidate))
    return Result(
        "apply",
        id=contest.run.id,
        root=session.root,
        records=[output.record],
        artifacts=[Artifact("diff", output.path)],
        extra={"applied": applied},
    )


def _chosen(contest: Contest, agent: str | None, pick: str) -> str:
    details, run_id = contest.run.details, contest.run.id
    if agent is None:
        if winner := details.get("winner"):
            return str(winner)
        if details.get("verified_by"):
            raise BakeoffError(f"nobody won the run {run_id}: {details['reason']}", pick)
        hint = f"run `bakeoff verify --run {run_id}`, or {pick}"
        raise BakeoffError(f"the run {run_id} has no winner yet", hint)
    for name, record in contest.records.items():
        if agent in (name, record.agent.key, record.id):
            return name
    hint = did_you_mean(agent, contest.records)
    raise UsageError(f'the run {run_id} has no agent "{agent}"', hint)


def _write(
    session: Session,
    candidate: Candidate,
    merge: bool,
    message: str | None,
    edited_at_start: Collection[str],
) -> dict[str, Any]:
    """Change the working tree and, given a message, commit."""
    store, repository, commit = session.store, session.home.parent, None
    store.commit()
    changes = plan(store, repository, candidate, merge=merge)
    if message:
        committing.check_ready(repository)
        dirty = committing.uncommitted(repository).intersection(candidate.paths)
        edited = {  # what an earlier `apply` of this very patch left is not the user's edit
            path
            for path in dirty
            if path in edited_at_start
            or entry_at(store, repository, path) != candidate.changed.get(path)
        }
        committing.check_committable(repository, candidate.paths, edited)
        message = message if changes.paths or dirty else None
    with landed(store, repository, changes):
        if message:
            commit = committing.commit(repository, candidate, message)
    return {"paths": changes.paths, "commit": commit}
