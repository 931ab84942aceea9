"""The state of the files that an agent's settings name, and which of them differ between trials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from bakeoff.core.candidate import Digest


@dataclass(frozen=True, slots=True)
class FileState:
    """What a script, prompt file or program held when a trial began."""

    sha256: Digest
    stamp: str = ""
    """A large file's size and times. While they stay the same, it is not hashed again."""
    written: bool = False
    """Whether the agent wrote to it. It is then an output, and not part of the agent's identity."""


AgentFiles: TypeAlias = Mapping[str, FileState]
"""File states by absolute path. Empty if the agent names none, or the first release ran it."""


def changed_files(trials: Sequence[AgentFiles]) -> list[str]:
    """Return the paths of the files that differ between the last trial and any other.

    A file that was only moved has not changed.
    """
    written = {path for files in trials for path, state in files.items() if state.written}
    hashes = [
        {path: state.sha256 for path, state in files.items() if path not in written}
        for files in trials
        if files
    ]
    changed: set[str] = set()
    for earlier in hashes[:-1]:
        for these_files, other_files in ((earlier, hashes[-1]), (hashes[-1], earlier)):
            changed.update(
                path
                for path, sha256 in these_files.items()
                if other_files.get(path, sha256) != sha256 or sha256 not in other_files.values()
            )
    return sorted(changed)
