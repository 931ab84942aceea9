"""Counts the trials in which a variant's skills and MCP servers were really used."""

from collections.abc import Sequence
from dataclasses import dataclass

from bakeoff.core.records import TrialRecord
from bakeoff.core.text import count
from bakeoff.core.variant import skill_label


@dataclass(frozen=True)
class ToolUse:
    """How often one agent used one of its skills or MCP servers."""

    agent: str
    tool: str
    used: int
    trials: int
    """The trials that count, and whose transcripts would show a use."""

    @property
    def sentence(self) -> str:
        if not self.trials:
            return f"{self.agent} records no steps, so its use of the {self.tool} is unknown."
        text = (
            f"{self.agent} used the {self.tool} in {self.used:,} of {count(self.trials, 'trial')}"
        )
        return f"{text}." if self.used else f"{text}, so they do not show whether using it helps."


def tool_uses(records: Sequence[TrialRecord]) -> list[ToolUse]:
    """Return the use of each agent's skills and MCP servers, over the trials that count."""
    by_tool: dict[tuple[str, str], list[bool]] = {}
    for record in records:
        if record.agent.variant and not record.outcome.retried:
            for tool in record.agent.variant.tools:
                uses = by_tool.setdefault((record.agent.key, tool), [])
                # A server notes its own calls, but only an agent's steps show a skill's use.
                if record.steps or tool in record.used or not tool.startswith(skill_label("")):
                    uses.append(tool in record.used)
    return [ToolUse(*key, sum(uses), len(uses)) for key, uses in sorted(by_tool.items())]
