"""Apply a patch from a predictions file, as an agent."""

import asyncio
import base64
from collections.abc import Iterator

from bakeoff.core.errors import InfrastructureError
from bakeoff.core.events import Observed, Running
from bakeoff.core.outcomes import ExitStatus, Stop
from bakeoff.core.predictions import read_predictions
from bakeoff.core.protocols import Attempt
from bakeoff.llm import ModelHub
from bakeoff.storage.patch import patch_spellings

_FILE = '"$HOME/prediction.patch"'
_PATCH = f"patch --batch --forward --fuzz=5 --no-backup-if-mismatch -p1 -i {_FILE}"
_COMMANDS = {
    # Without a repository, the workspace's .gitattributes cannot convert line ends.
    "git apply": f"GIT_DIR=/dev/null git apply --whitespace=nowarn {_FILE}",
    "patch": f"{_PATCH} --dry-run && {_PATCH}",
}
"""The programs that SWE-bench's harness tries, in its order. Each applies all or nothing."""
_NOT_FOUND = 127


class ReplayAgent:
    """An agent that applies the `model_patch` whose `instance_id` is the task's id."""

    def __init__(self, _hub: ModelHub) -> None:
        """Take the hub as every agent does, although this one calls no model."""

    async def work(self, attempt: Attempt) -> str:
        spec, task, meter = attempt.trial.agent, attempt.trial.task, attempt.allowance
        assert spec.predictions
        patches = await asyncio.to_thread(
            read_predictions, spec.predictions, spec.predictions_sha256
        )
        if task.id not in patches:
            raise Stop(ExitStatus.AGENT_ERROR, "the predictions have no patch for this task")
        if not patches[task.id].strip():
            return "The prediction is empty."
        missing = None
        async with attempt.sandbox() as sandbox:
            for number, (program, data) in enumerate(_tries(patches[task.id])):
                command, call_id = _COMMANDS[program], f"apply-{number}"
                await meter.emit(Running(command, call_id))
                completed = await sandbox.run(
                    f"base64 -d >{_FILE} && {command}", stdin=base64.b64encode(data).decode()
                )
                await meter.emit(Observed(completed.output, call_id, completed.exit_code))
                if not completed.exit_code:
                    return f"Applied the prediction with {program}."
                missing = program if completed.exit_code == _NOT_FOUND else missing
        if missing:
            raise InfrastructureError(
                f"the prediction needs `{missing}`, which is not in the sandbox", "install it"
            )
        raise Stop(
            ExitStatus.AGENT_ERROR, "the predicted patch does not apply", "see the transcript"
        )


def _tries(patch: str) -> Iterator[tuple[str, bytes]]:
    """Yield each program with each spelling of the patch, in the order in which to try them."""
    return ((program, data) for program in _COMMANDS for data in patch_spellings(patch))
