"""Chooses the names shown for agents, and matches the names that users type.

An agent's key ends in its reasoning level, which is "-none" for most. Stored results and machine
formats keep the key. People see it without that suffix.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from bakeoff.core.agent import NO_REASONING, AgentSpec

if TYPE_CHECKING:
    from bakeoff.core.records import TrialRecord

_SUFFIX = f"-{NO_REASONING}"


class AgentNames:
    """Gives the shown name of each of the agents that appear together. No two get the same one."""

    def __init__(self, specs: Iterable[AgentSpec] = ()) -> None:
        names = {spec.key: spec.name for spec in specs}
        self._shown: dict[str, str] = {}
        taken = set()
        # Shorter keys go first: "x-high-none" keeps its suffix if "x" also runs at the level high.
        for key in sorted(names, key=len):
            short = key.removesuffix(_SUFFIX)
            self._shown[key] = key if short in taken else short
            taken.add(self._shown[key])
        levels = Counter(names.values())
        self._shared = {name for name in levels if levels[name] > 1}
        self._repeated: set[str] = set()

    @classmethod
    def of(cls, records: "Iterable[TrialRecord]") -> "AgentNames":
        """Return the names for the keys of these trials' agents."""
        records = list(records)
        names = cls(record.agent for record in records)
        names._repeated = {record.agent.key for record in records if record.repeat > 1}
        return names

    @classmethod
    def of_race(cls, records: "Mapping[str, TrialRecord]") -> "AgentNames":
        """Return the names for a race's candidates, such as "x", "x-none" or "x-none#2"."""
        by_key, names = cls.of(records.values()), cls()
        for name, record in records.items():
            key = record.agent.key
            stem = key if name.startswith(key) else record.agent.name
            names._shown[name] = name.replace(stem, by_key(key), 1)
        return names

    def of_trial(self, record: "TrialRecord") -> str:
        """Return the name that chooses this repeat of an agent after `--agent`, such as "x#2"."""
        key = record.agent.key
        name = self._shown.get(key) or shown_name(record.agent)
        return f"{name}#{record.repeat}" if record.repeat > 1 or key in self._repeated else name

    def __call__(self, stored: str) -> str:
        """Return the shown name for a key or a candidate's name. An unknown one is left alone."""
        return self._shown.get(stored, stored)

    def find(self, typed: str) -> str | None:
        """Return the stored name that a shown or a stored name stands for. Shown ones go first."""
        matches = (stored for stored, shown in self._shown.items() if shown == typed)
        return next(matches, typed if typed in self._shown else None)

    def in_text(self, text: str) -> str:
        """Return one of Bakeoff's own sentences with the shown names in place of the stored ones.

        After `--agent` a key stays if its short form would choose the other reasoning levels too.
        """

        def shorten(match: re.Match[str]) -> str:
            shown = self(match[0]) if _SUFFIX in match[0] else match[0]  # it may be a plain word
            is_argument = re.search(r"--(exclude-)?agent \S*$", text[: match.start()])
            return match[0] if is_argument and shown in self._shared else shown

        return self._pattern.sub(shorten, text) if _SUFFIX in text and self._shown else text

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        longest_first = sorted(self._shown, key=len, reverse=True)
        return re.compile(
            rf"(?<![\w./-])(?:{'|'.join(map(re.escape, longest_first))})(?![\w/@-]|\.\w)"
        )


def records_by_name(records: "Sequence[TrialRecord]") -> "dict[str, TrialRecord]":
    """Index trials by agent name.

    The reasoning level is added where two agents share a name, and `#N` where one is repeated.
    """
    agents = {(record.agent.name, record.agent.key) for record in records}
    levels = Counter(name for name, _ in agents)
    repeats = Counter(record.agent.key for record in records)
    keyed = {record.agent.key for record in records if levels[record.agent.name] > 1}

    def name_of(record: "TrialRecord") -> str:
        agent = record.agent
        name = agent.name if levels[agent.name] == 1 and agent.name not in keyed else agent.key
        return name if repeats[agent.key] == record.repeat == 1 else f"{name}#{record.repeat}"

    return {name_of(record): record for record in records}


def shown_name(spec: AgentSpec) -> str:
    """Return the name of an agent that is shown alone. Among others, use `AgentNames`."""
    return spec.key.removesuffix(_SUFFIX)
