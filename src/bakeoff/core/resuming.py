"""What to tell the user about resuming an unfinished trial."""

import re
from collections.abc import Sequence

from bakeoff.core.agent_names import AgentNames
from bakeoff.core.outcomes import ExitStatus, Status
from bakeoff.core.records import RACING, TEST_WRITING, TrialRecord, has_work


def starts_over(record: TrialRecord) -> bool:
    """Return whether the agent was cut off with no recorded reply that it could continue from."""
    is_cut_off = record.status is Status.GENERATING or record.exit_status is ExitStatus.INTERRUPTED
    return bool(record.sandbox) and is_cut_off and not has_work(record)


def restart_clause(records: Sequence[TrialRecord]) -> str:
    """Return a clause that names the agents that a resume starts over, or "" if there is none."""
    names = AgentNames.of(records)
    agents = sorted({names(record.agent.key) for record in records if starts_over(record)})
    return f"; {', '.join(agents)} will start over, having recorded no reply" if agents else ""


def hint_of(record: TrialRecord) -> str:
    """Return a trial's hint. Only a benchmark resumes when its command is given again."""
    if not record.dir.startswith("runs/"):
        return record.hint
    command = "run" if record.task in (RACING, TEST_WRITING) else record.task
    resume = f"resume with `bakeoff {command} --resume {record.dir.split('/')[1]}`"
    return re.sub("run (the same command )?again to resume", lambda _: resume, record.hint)
