"""What races and operators share: the user's repository as a task, and their earlier runs."""

import asyncio
import glob
import re
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from bakeoff.config import SETTINGS_NAME, Stage
from bakeoff.core.agent import AgentSpec
from bakeoff.core.errors import UsageError
from bakeoff.core.observer import Observer
from bakeoff.core.records import RunRecord, TrialRecord
from bakeoff.core.task import Environment, History, Task
from bakeoff.core.text import one_line
from bakeoff.ledger import Ledger, find_run
from bakeoff.workflows.options import Options
from bakeoff.workflows.racing.committing import ask_git
from bakeoff.workflows.session import Session
from bakeoff.workflows.setup.init import init_on_first_use, require_repository
from bakeoff.workspace import run_git, working_tree


class Source(NamedTuple):
    """An earlier run, as the user names it. The id may be `last` or a prefix."""

    command: Literal["run", "spec", "message", "reduce", "verify"]
    id: str = "last"


def one_source(options: Options, **ids: str | None) -> Source:
    given: list[Any] = [pair for pair in ids.items() if pair[1] is not None]
    if len(given) != (0 if options.resume else 1):
        flags = ", ".join(f"--{name}" for name in ids)
        raise UsageError(f"give exactly one of {flags} and --resume", "for example: --run last")
    return Source(*given[0]) if given else Source("run")


@dataclass(frozen=True)
class Contest:
    """An earlier run, found."""

    run: RunRecord
    task: Task
    records: dict[str, TrialRecord]

    @property
    def asked(self) -> str:
        """What its agents were to do, without our own directions."""
        return str(self.run.details.get("asked") or self.task.instruction)

    @property
    def origin(self) -> dict[str, Any]:
        """The details that a run made from this one records."""
        made_from = {"command": self.run.command, "id": self.run.id}
        kept = {key: it for key, it in self.run.details.items() if key in ("title", "scripted")}
        return {**kept, "made_from": made_from}


@asynccontextmanager
async def repository_session(
    options: Options, observer: Observer, *, first_use: bool = False
) -> AsyncIterator[Session]:
    repository = require_repository(options.cwd)
    if first_use and not options.resume:
        await asyncio.to_thread(init_on_first_use, repository, observer)
    async with Session(options, observer) as session:
        yield session


def agents_for(session: Session, stage: Stage, options: Options | None = None) -> list[AgentSpec]:
    if not (agents := session.select(stage, options)):
        profile = f"[profiles.{session.options.profile or 'default'}]"
        hint = f'give --agent or --model, or set {stage} = ["NAME"] in {profile} of {SETTINGS_NAME}'
        raise UsageError(f"no agent is chosen for {stage}", hint)
    return agents


def environment_of(session: Session) -> Environment:
    """The workspace lies at the repository's own path, where editable installs point."""
    root, table = session.home.parent, session.settings.workspace
    share = tuple(it for it in table.share if glob.has_magic(it) or (root / it).exists())
    return Environment(table.setup, share, share_root=str(root), mount=str(root))


def starting_task(session: Session, instruction: str = "") -> Task:
    """The working tree as it is now, with the history up to there. This blocks."""
    repository, store = session.home.parent, session.store
    tree = working_tree(store, repository)
    denied = tuple(f"{path}/" for path in session.settings.policy.deny_read)
    inside = tuple(path for path in denied if path.startswith(f"{repository}/"))
    shown = {
        path: it for path, it in tree.items() if not f"{repository}/{path}/".startswith(inside)
    }
    head = ask_git(repository, "rev-parse", "--verify", "HEAD")
    if head and len(shown) < len(tree):
        session.observer.notice("agents get no git history, which may hold what deny_read hides")
        head = ""
    base = store.put_tree(
        {path: it for path, it in shown.items() if path.split("/")[0] != ".bakeoff"}
    )
    git_dir = repository / ask_git(repository, "rev-parse", "--git-common-dir")
    return Task(
        "run",
        "1",
        instruction,
        base,
        environment=environment_of(session),
        context=session.context(),
        history=History(str(git_dir.resolve()), head) if head else None,
        drop_ignored=True,
    )


def switch_branch(repository: Path, name: str) -> None:
    """Switch to the branch of this name, or of its nearest valid form, making it if need be."""
    name = ask_git(repository, "check-ref-format", "--branch", name) or slug(name)
    known = ask_git(repository, "rev-parse", "--verify", f"refs/heads/{name}")
    arguments = ("switch", name) if known else ("switch", "--create", name)
    done = run_git(*arguments, cwd=repository, user_config=True, hooks=True, check=False)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        raise UsageError(f"cannot switch to the branch {name}", "leave out --branch", said)


def slug(title: str) -> str:
    return "-".join(re.findall(r"\w+", title.lower()))[:50].rstrip("-") or "bakeoff"


def title_of(text: str) -> str:
    lines = re.sub(r"\A---\n.*?\n---\n", "", text, flags=re.DOTALL).splitlines()
    return one_line(next((line.strip("# ") for line in lines if line.strip("# \t")), ""), 72)


def required_text(text: str, what: str) -> str:
    if not text.strip():
        raise UsageError(f"{what} is empty", "say what you want done")
    return text


def labelled(records: Sequence[TrialRecord]) -> dict[str, TrialRecord]:
    """By agent's name, with its level of reasoning where the name alone is not enough."""
    names = Counter(record.agent.name for record in records)
    return {it.agent.name if names[it.agent.name] == 1 else it.agent.key: it for it in records}


def context_details(session: Session) -> dict[str, Any]:
    """Where `--extra-context` came from. What the files held is kept with the task."""
    options = session.options
    return {"extra_context": [str(options.cwd / path) for path in options.extra_context]}


def earlier_run(session: Session, source: Source) -> RunRecord:
    if not Ledger.exists(session.root):
        hint = f"`bakeoff {source.command}` makes one"
        raise UsageError(f"this repository has no {source.command} yet", hint)
    run = find_run(session.ledger, source.id, source.command)
    if run.status == "running":
        raise UsageError(f"the {run.command} {run.id} is still going", "wait for it, or stop it")
    return run


def contest_of(session: Session, source: Source) -> Contest:
    run = earlier_run(session, source)
    if not (records := session.ledger.records(run.id)):
        raise UsageError(f"the {run.command} {run.id} has no trials", "choose another")
    return Contest(run, session.ledger.task_of(records[0].id), labelled(records))


def annotate(session: Session, run_id: str, **details: Any) -> None:
    """Add to what is kept about a run that is over."""
    run = find_run(session.ledger, run_id)
    session.ledger.save_run(replace(run, details={**run.details, **details}))
