"""Warns when an agent's files or version differ from those of its earlier trials."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from bakeoff.core.agent import AgentSpec
from bakeoff.core.agent_files import AgentFiles, changed_files
from bakeoff.core.records import TrialRecord, has_work
from bakeoff.core.text import format_paths
from bakeoff.engine.named_files import read_named_files

_REMEDY = "give the agent a new name to keep old and new results apart"


class AgentChanges:
    """Compares a command's agents with their earlier trials, and warns once about each change.

    It only warns, because a named file may have no effect on the agent's work.
    """

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._warned: set[str] = set()
        self._files: dict[str, dict[str, AgentFiles]] = defaultdict(dict)
        """The named files of the earlier trials, by agent key and then by trial id."""
        self._versions: dict[str, set[str]] = defaultdict(set)

    def remember(self, earlier: Iterable[TrialRecord]) -> None:
        """Add trials to compare with. Those in which the agent did no work are ignored."""
        for record in earlier:
            if record.agent_files and has_work(record):
                self._files[record.agent.key][record.id] = record.agent_files
            if record.agent_version and has_work(record):
                self._versions[record.agent.key].add(record.agent_version)

    def check_files(self, agents: Iterable[AgentSpec]) -> None:
        """Compare the agents' files as they are now on this machine. This blocks."""
        for agent in agents:
            if earlier := list(self._files[agent.key].values()):
                self.compare(agent, None, read_named_files(agent, earlier[-1]))

    def compare(self, agent: AgentSpec, version: str | None, files: AgentFiles) -> None:
        """Compare the version and the files with which an agent is about to work."""
        if version and (others := sorted(self._versions[agent.key] - {version})):
            self._warn_once(
                f"agent {agent.name} is now version {version}, and its earlier trials ran "
                f"{' and '.join(others)}; {_REMEDY}"
            )
        if files and (paths := changed_files([*self._files[agent.key].values(), files])):
            self._warn_once(
                f"agent {agent.name}: {format_paths(paths)} changed since its earlier trials; "
                f"{_REMEDY}"
            )

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self._warn(message)
