"""Helpers that races and operators share: open the repository, choose agents, read the request."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from bakeoff.config import SETTINGS_NAME, Stage
from bakeoff.core.agent import AgentSpec
from bakeoff.core.errors import UsageError
from bakeoff.core.observer import Observer
from bakeoff.core.text import one_line
from bakeoff.engine.first_use import init_on_first_use
from bakeoff.engine.options import Options
from bakeoff.engine.project import Project, require_repository
from bakeoff.racing.applying.recovery import recover_interrupted
from bakeoff.storage import ask_git, run_git

_TITLE_CHARACTERS = 72
_MIN_CUT_TITLE_CHARACTERS = 50


@asynccontextmanager
async def open_repository(
    options: Options, observer: Observer, *, first_use: bool = False
) -> AsyncIterator[Project]:
    """Open the project of the git repository that holds the working directory.

    An interrupted apply is first finished or rolled back. With `first_use`, a repository that has
    no bakeoff.toml gets one.
    """
    repository = require_repository(options.cwd)
    await recover_interrupted(repository, observer)
    if first_use and not options.resume:
        await asyncio.to_thread(init_on_first_use, repository, observer)
    with Project(options, observer) as project:
        yield project


def agents_for(project: Project, stage: Stage) -> list[AgentSpec]:
    """Return the agents chosen for a stage. Raise `UsageError` if there are none."""
    if not (agents := project.select_agents(stage)):
        profile = f"[profiles.{project.options.profile or 'default'}]"
        hint = f'give --agent or --model, or set {stage} = ["NAME"] in {profile} of {SETTINGS_NAME}'
        raise UsageError(f"no agent is chosen for {stage}", hint)
    return agents


def named_agents(project: Project, stage: Stage, names: Sequence[str] = ()) -> list[AgentSpec]:
    """Return the named agents, or else the profile's for a stage. The racers' flags are ignored."""
    options = replace(project.options, agents=names, models=(), reasoning=(), custom={})
    return project.select_agents(stage, options)


def switch_branch(repository: Path, name: str) -> None:
    """Switch to a branch, creating it if necessary. A name that git rejects becomes a slug."""
    name = ask_git(repository, "check-ref-format", "--branch", name) or slug(name)
    known = ask_git(repository, "rev-parse", "--verify", f"refs/heads/{name}")
    arguments = ("switch", name) if known else ("switch", "--create", name)
    done = run_git(*arguments, cwd=repository, user_config=True, hooks=True, check=False)
    if done.returncode:
        stderr = done.stderr.decode(errors="replace").strip()
        raise UsageError(f"cannot switch to the branch {name}", "leave out --branch", stderr)


def slug(title: str) -> str:
    """Return a title as lower-case words joined by hyphens, for use as a branch name."""
    return "-".join(re.findall(r"\w+", title.lower()))[:50].rstrip("-") or "bakeoff"


def title_of(text: str) -> str:
    """Return the first line of a Markdown text, without front matter or heading marks.

    A long line is cut after a word, unless that would drop much of it.
    """
    lines = re.sub(r"\A---\n.*?\n---\n", "", text, flags=re.DOTALL).splitlines()
    first = next((line.strip("# ") for line in lines if line.strip("# \t")), "")
    title = one_line(first, _TITLE_CHARACTERS + 1)
    if len(title) <= _TITLE_CHARACTERS:
        return title
    space = title.rfind(" ", _MIN_CUT_TITLE_CHARACTERS, _TITLE_CHARACTERS)
    return title[: space if space > 0 else _TITLE_CHARACTERS - 1] + "…"


def required_text(text: str, what: str) -> str:
    """Return the text. Raise `UsageError` that names `what` if the text is blank."""
    if not text.strip():
        raise UsageError(f"{what} is empty", "describe what you want done")
    return text


def context_paths(project: Project) -> list[str]:
    """Return the absolute paths that were given to `--extra-context`."""
    options = project.options
    return [str(options.cwd / path) for path in options.extra_context]
