"""The options of `list`, `show`, `watch`, `stop` and `shell`, declared as in `engine/flags.py`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from bakeoff.engine.flags import Flag

BenchRoot = Annotated[Path | None, Flag("Look in this root, not under .bakeoff.", "DIR")]
RunId = Annotated[
    str, Flag("A run's or a trial's id, or a prefix (last).", "[ID]", positional=True, mcp=True)
]
AgentName = Annotated[str | None, Flag("Choose this agent's trial of the run.", "NAME", mcp=True)]


@dataclass(frozen=True, kw_only=True)
class ListRequest:
    """How many runs to list, and from where."""

    limit: Annotated[int, Flag("How many (20; 0 is all).", "N", minimum=0, mcp=True)] = 20
    bench_root: BenchRoot = None


@dataclass(frozen=True, kw_only=True)
class ShowRequest:
    """Which run or trial to show, and which parts of it."""

    id: RunId = "last"
    agent: AgentName = None
    diff: Annotated[bool, Flag("Show the trial's patch.", mcp=True)] = False
    transcript: Annotated[bool, Flag("Show the trial's steps.", mcp=True)] = False
    checkout: Annotated[Path | None, Flag("Rebuild its files in a new folder.", "DIR")] = None
    bench_root: BenchRoot = None


@dataclass(frozen=True, kw_only=True)
class WatchRequest:
    """Which run or agent to follow, and for how long."""

    id: RunId = "last"
    agent: Annotated[str | None, Flag("Follow this agent's transcript.", "NAME", mcp=True)] = None
    seconds: Annotated[float, Flag("Leave after this long (0 is never).", "N", minimum=0)] = 0
    bench_root: BenchRoot = None


@dataclass(frozen=True, kw_only=True)
class StopRequest:
    """Which agent of which run to stop."""

    id: Annotated[
        str, Flag("A run's or a trial's id, a prefix, or last.", "ID", positional=True, mcp=True)
    ]
    agent: Annotated[
        str | None, Flag("The agent to stop; NAME#2 is one repeat.", "NAME", mcp=True)
    ] = None
    bench_root: BenchRoot = None


@dataclass(frozen=True, kw_only=True)
class ShellRequest:
    """Which files the shell starts with, and what it runs."""

    target: str | None = None
    """A task folder, or the id of a run or a trial. None means the repository as it is now."""
    command: Sequence[str] = ()
    """A single word is run as shell code. Several are a program and its arguments."""
    agent: AgentName = None
    bench_root: BenchRoot = None
    no_setup: Annotated[bool, Flag("Skip `setup` and services, to try them by hand.")] = False
    publish: Annotated[
        Sequence[str], Flag("Open a sandbox's port on 127.0.0.1; or HOST_PORT:PORT.", "PORT")
    ] = ()
