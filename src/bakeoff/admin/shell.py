"""Opens a shell in the same sandbox that an agent gets, on a temporary copy of the files."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from bakeoff.admin.lookup import locate
from bakeoff.admin.requests import ShellRequest
from bakeoff.config import load_settings, split_values
from bakeoff.core.candidate import Candidate
from bakeoff.core.errors import UsageError
from bakeoff.core.isolation import SandboxExtras
from bakeoff.core.observer import Observer
from bakeoff.core.result import Result
from bakeoff.core.task import Task
from bakeoff.core.text import refusal
from bakeoff.engine.options import Options
from bakeoff.engine.project import Project
from bakeoff.engine.runtime import open_runtime
from bakeoff.engine.working_tree import starting_task
from bakeoff.storage.ledger import Ledger
from bakeoff.tasks import LoadedTask, find_tasks, load_task
from bakeoff.workspaces.services import private_ports, reserve_ports, start_script


@dataclass(frozen=True)
class ShellResult(Result):
    code: int = 0

    @property
    def exit_status(self) -> int:
        return self.code


async def shell(request: ShellRequest, options: Options, observer: Observer) -> ShellResult:
    """Run a shell or a command in a sandbox, and return its exit status in the result."""

    async def on_refused(host: str) -> None:
        observer.warning(refusal(host))

    published = dict(map(_port_pair, split_values(request.publish)))
    project, task, candidate, hidden = await asyncio.to_thread(_load, request, options, observer)
    environment = task.environment
    if request.no_setup:
        task = replace(task, environment=replace(environment, setup=None, services={}))
    if task.verifier:  # a shell does not start the verifier's service, so needs no permission
        task = replace(task, verifier=replace(task.verifier, service=None))
    async with AsyncExitStack() as stack:
        stack.enter_context(project)
        project.trust.require([task])
        unverified = replace(task, verifier=None)  # a broken verifier must not prevent a shell
        runtime = await stack.enter_async_context(
            open_runtime(project, [unverified], hidden=hidden)
        )
        factory = runtime.workspaces
        async with await factory.create(task, candidate) as workspace:
            prompt = workspace.stage("prompt", "read")
            (prompt.source / "prompt.md").write_text(task.prompt, errors="replace")
            env = {"BAKEOFF_PROMPT_FILE": f"{prompt.target}/prompt.md", "BAKEOFF_TASK_ID": task.id}
            if not request.command:
                observer.notice(f"{factory.backend.name} sandbox; your changes end with `exit`")
            command = _command(request.command)
            if task.environment.services:
                env |= stack.enter_context(reserve_ports(environment, factory.backend))
                script = start_script(environment, factory.backend, factory.policy)
                command = ["bash", "--norc", "-c", f'{script} && exec "$@"', "bash", *command]
            else:  # for a service that is started by hand
                env |= {name: str(port) for name, port in private_ports(environment).items()}
            spec = replace(workspace.spec(SandboxExtras((prompt,), env)), published=published)
            code = await factory.backend.interactive(spec, command, on_refused=on_refused)
    return ShellResult("shell", code=code)


def _port_pair(text: str) -> tuple[int, int]:
    """Parse a value of `--publish` into the host's port and the sandbox's."""
    match = re.fullmatch(r"(?:([0-9]{1,5}):)?([0-9]{1,5})", text.strip())
    if not match or not all(0 < int(port) < 65536 for port in match.groups() if port):
        hint = "give a port such as 8000, or 8080:8000 to reach it at port 8080 of this machine"
        raise UsageError(f'--publish "{text}" is not a port', hint)
    return int(match[1] or match[2]), int(match[2])


def _command(words: Sequence[str]) -> list[str]:
    """Return the arguments that run `ShellRequest.command`, or else an interactive bash."""
    if len(words) > 1:
        return ["bash", "--norc", "-c", 'exec -- "$@"', "bash", *words]
    if words:
        return ["bash", "--norc", "-c", "--", *words]
    # Set here, because a bash that is not interactive removes PS1 from its environment.
    return ["bash", "--norc", "-c", r"PS1='[bakeoff] \w \$ ' exec $BASH --norc"]


def _load(
    request: ShellRequest, options: Options, observer: Observer
) -> tuple[Project, Task, Candidate | None, Sequence[Path]]:
    """Return the target's project, its task, its candidate if any, and the paths to hide."""
    target, settings = request.target, load_settings(options.cwd, here=True)
    if target is None:
        if not settings.repository:
            hint = "name a task folder or a trial's id; a command goes after --"
            raise UsageError(f"{options.cwd} is not in a git repository", hint)
        project = Project(options, observer)
        return project, starting_task(project), None, ()
    if "/" in target or (options.cwd / target).exists():
        project = Project(options, observer, settings=settings)
        loaded = _task_in(options.cwd / target, project)
        return project, loaded.task, None, loaded.hidden
    found = locate(options.cwd, target, agent=request.agent, bench_root=request.bench_root)
    project, record = Project(options, observer, found.root, settings), found.single_trial()
    with Ledger(found.root) as ledger:
        task = ledger.task_of(record.id)
    if record.candidate is None:
        observer.notice(f"the trial {record.id} has no candidate, so these are its starting files")
        return project, task, None, ()
    return project, task, project.store.candidate(record.candidate), ()


def _task_in(path: Path, project: Project) -> LoadedTask:
    """Load the one task in a folder. Raise `UsageError` if there are several."""
    first, *others = find_tasks([path])
    if others:
        raise UsageError(f"{path} holds {len(others) + 1:,} tasks", f"name one, such as {first}")
    loaded = load_task(first, project.store)
    project.trust.add_task(loaded)
    return loaded
