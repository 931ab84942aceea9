"""Runs verifiers in Harbor's `reward` format, where a script in the image writes a number."""

import json
import math
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from bakeoff.core.errors import InfrastructureError
from bakeoff.core.files import MAX_REPORT_BYTES, read_untrusted
from bakeoff.core.isolation import Completed
from bakeoff.core.outcomes import Check, Owner, Stop
from bakeoff.core.task import Verifier
from bakeoff.core.text import one_line
from bakeoff.verify.interpret import ending
from bakeoff.verify.result import FailureReason, VerifierFailure, VerifierResult, invalid_report
from bakeoff.workspaces import ImageWorkspace

FOLDER = Path("/logs/verifier")
_HINT = f"write a number from 0 to 1 to {FOLDER}/reward.txt, or a map of them to reward.json"


async def run_reward_verifier(
    verifier: Verifier, workspace: ImageWorkspace, candidate: ImageWorkspace
) -> VerifierResult:
    """Run the verifier in `workspace`, and return its reward as a result.

    That is the candidate's own workspace, unless the verifier has a separate environment.
    """
    assert verifier.role
    seconds = verifier.timeout_seconds
    results = replace(workspace.stage("results"), target=FOLDER)
    try:
        artifacts = await candidate.pack(verifier.separate.artifacts) if verifier.separate else []
        done = await workspace.run_hidden(
            verifier.command, verifier.files, verifier.role, seconds, results, artifacts
        )
    except (Stop, InfrastructureError) as error:  # a candidate can break its own container
        raise VerifierFailure(
            FailureReason.STOPPED, Owner.INFRASTRUCTURE, error.message, error.hint
        ) from None
    try:
        return replace(_read(done, results.source, verifier), log=done.output)
    except VerifierFailure as failure:
        raise replace(failure, log=done.output) from None


def _read(done: Completed, folder: Path, verifier: Verifier) -> VerifierResult:
    """Return the result in the reward file that a finished verifier wrote to `folder`."""
    if done.timed_out:
        raise VerifierFailure(
            FailureReason.TIMED_OUT, Owner.VERIFIER, f"the verifier {ending(done, verifier)}"
        )
    for name in ("reward.json", "reward.txt"):
        if (data := read_untrusted(folder, name, MAX_REPORT_BYTES)) is not None:
            return read_reward(data, name)
    message = f"the verifier {ending(done, verifier)} and wrote no reward"
    raise VerifierFailure(FailureReason.NO_REPORT, Owner.INFRASTRUCTURE, message, _HINT)


def read_reward(data: bytes, name: str) -> VerifierResult:
    """Parse a reward file. Of several rewards, `reward` is the score, or else their mean."""
    try:
        parsed = json.loads(data) if name.endswith(".json") else float(data.decode("utf-8-sig"))
        rewards = parsed if isinstance(parsed, dict) else {"reward": parsed}
        if not rewards or not all(map(math.isfinite, rewards.values())):
            raise ValueError
    except (ValueError, TypeError, OverflowError, RecursionError):
        excerpt = one_line(data[:200].decode(errors="replace"), 80)
        raise invalid_report(f'{name} holds no reward, but "{excerpt}"', _HINT) from None
    counted = [rewards["reward"]] if "reward" in rewards else list(rewards.values())
    if max(counted) > 1:  # the scale is unknown, which is the task's error
        raise InfrastructureError(f"{name} holds the reward {max(counted):g}, over 1", _HINT)
    checks = [Check(one_line(key), value >= 1, f"{value:g}") for key, value in rewards.items()]
    return VerifierResult(
        100 * fmean(max(value, 0) for value in counted),
        checks=tuple(checks) if len(checks) > 1 else (),
    )
