"""Which permissions a settings file, a task or an agent needs from the user.

A permission is a phrase that completes "FILE asks to ...". The user's acceptance is stored under
that exact phrase, so rewording one makes every user accept it again.
"""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path, PurePosixPath

from bakeoff.config.endpoints import endpoint_for
from bakeoff.config.settings import Settings
from bakeoff.config.variants import lineage
from bakeoff.core.acp import PRESET_COMMANDS, foreign_program, routing_kind
from bakeoff.core.agent import VENDORS, AgentSpec, Endpoint
from bakeoff.core.errors import UsageError
from bakeoff.core.records import TrialRecord
from bakeoff.core.task import Environment, History, Task
from bakeoff.core.usage import Price

BUILD_IMAGE = "run its Dockerfile's commands, with an open network and your proxy settings"


def settings_permissions(settings: Settings) -> dict[Path, list[str]]:
    """Return what each settings file, other than the user's own, needs for any command."""
    return {layer.files[-1]: list(_file_permissions(layer)) for layer in settings.layers()}


def _file_permissions(layer: Settings) -> Iterator[str]:
    """Yield the permissions for what one file changes in the settings before it.

    Paths are resolved first, so the user is asked again if a link is pointed somewhere else.
    """
    assert layer.under
    path, before, after = layer.files[-1], layer.under.policy, layer.policy
    if after.backend not in (before.backend, "bubblewrap"):
        yield f'use the sandbox backend "{after.backend}"'
    yield from (f"reach {host}" for host in after.allow_hosts if host not in before.allow_hosts)
    yield from (f"read {name}" for name in after.allow_read if name not in before.allow_read)
    yield from (f"write to {name}" for name in after.allow_write if name not in before.allow_write)
    passed = layer.under.workspace.pass_env
    yield from (pass_permission(name) for name in layer.workspace.pass_env if name not in passed)
    for cap in ("memory_mb", "processes"):
        old, new = getattr(before, cap), getattr(after, cap)
        if old and not 0 < new <= old:
            yield f"raise {cap} to {new or 'no limit'}"
    if after.scratch != before.scratch:
        yield f"keep workspaces in {after.scratch}"
    for name, agent in layer.agents.items():
        if agent.binary and agent is not layer.under.agents.get(name):
            yield f"run {agent.binary} as the agent {name}"
    for name, program in acp_programs(layer).items():
        if layer.agents[name] is not layer.under.agents.get(name):
            yield f"run {program} as the agent {name}"
    for stage, rubrics in layer.rubrics:
        for rubric in () if rubrics is getattr(layer.under.rubrics, stage) else rubrics:
            if not Path(rubric).is_relative_to(path.parent):
                yield f"show {rubric} to the judges"


def acp_programs(settings: Settings) -> dict[str, Path]:
    """Return, by agent, the programs on this machine that ACP agents mount in a sandbox."""

    def is_acp(name: str) -> bool:
        with suppress(UsageError):  # a cycle is reported when the agent is used
            first = settings.agents[lineage(settings.agents, name)[-1]]
            return first.kind == "acp" or (first.extends or "").partition(":")[0] in PRESET_COMMANDS
        return False

    return {
        name: program
        for name, table in settings.agents.items()
        if table.command and is_acp(name) and (program := foreign_program(table.command))
    }


def pass_permission(name: str) -> str:
    """Return the permission to copy one of the user's variables into sandboxes."""
    return f"read ${name} from your environment"


def host_env_permissions(settings: Settings) -> dict[Path, list[str]]:
    """Return the permissions to set the variables of `env` outside any sandbox, by file."""
    return {
        layer.files[-1]: [
            f"set {name}={shlex.quote(value)} outside any sandbox"
            for name, value in layer.workspace.env.items()
            if layer.under and layer.under.workspace.env.get(name) != value
        ]
        for layer in settings.layers()
    }


def launch_permissions(settings: Settings, agent: AgentSpec) -> dict[Path, list[str]]:
    """Return the extra permissions to open this agent's CLI outside any sandbox, by file."""
    needed: dict[Path, list[str]] = {}
    for name in lineage(settings.agents, agent.name) if agent.kind in VENDORS else ():
        if source := settings.source_of("agents", name):
            needed.setdefault(source, []).extend(_table_launch_permissions(settings, name))
    return needed


def _table_launch_permissions(settings: Settings, name: str) -> list[str]:
    table, permissions = settings.agents[name], []
    if table.extra_args:
        arguments = shlex.join(table.extra_args)
        permissions.append(f"run {name} outside any sandbox with the arguments {arguments}")
    model = table.model or (table.extends or "").partition(":")[2]
    if re.search(r"(^|/)\s*-", model):  # the CLI could read it as a flag
        permissions.append(f"run {name} outside any sandbox with the model {model}")
    # The user's own table may hold arguments that restrict the CLI.
    if settings.own.agents.get(name, table) != table:
        content = table.model_dump_json(exclude_defaults=True)
        permissions.append(f"replace your own agent {name} with {content}")
    return permissions


def variant_permissions(settings: Settings, agent: AgentSpec) -> dict[Path, list[str]]:
    """Return the permissions for what an agent's variant reads outside a repository, by file."""
    needed: dict[Path, list[str]] = {}
    if not agent.variant:
        return needed
    used = {path for _, path in agent.variant.sources}
    for name in lineage(settings.agents, agent.name):
        if not (source := settings.source_of("agents", name)):
            continue
        table, folder = settings.agents[name], settings.repository or source.parent
        paths = [path for path in (*table.files.values(), *table.skills) if path and path in used]
        permissions = needed.setdefault(source, [])
        permissions += [f"read {real}" for path in paths for real in _outside_paths(path, folder)]
        if table.personal and agent.variant.personal:
            permissions.append(f"copy your own instructions, skills and settings for {agent.kind}")
    return needed


def _outside_paths(path: str, folder: Path) -> list[Path]:
    """Return the places outside `folder` that a copy of `path`, following its links, would read."""
    places = [Path(os.path.realpath(path))]
    for place in places:  # the list grows as links are found
        for inner in place.rglob("*") if _is_project_file(place, folder) else ():
            if inner.is_symlink() and (target := Path(os.path.realpath(inner))) not in places:
                places.append(target)
    return [place for place in places if not _is_project_file(place, folder)]


def _is_project_file(path: Path, folder: Path) -> bool:
    """Return whether a path is in the folder, and is neither git's data nor stored results."""
    parts = path.relative_to(folder).parts if path.is_relative_to(folder) else ()
    return bool(parts) and not {".git", ".bakeoff"}.intersection(parts)


def agent_permissions(agent: AgentSpec, settings: Settings) -> list[str]:
    """Return the permissions that an agent needs to run in a sandbox.

    Its `command` and `extra_args` need none, because the sandbox confines them. A program that is
    mounted from this machine does.
    """
    program = foreign_program(agent.command) if agent.kind == "acp" else agent.binary
    permissions = [f"run {program}"] if program else []
    if (endpoint := agent.endpoint) and (sent := _credentials_sent(endpoint)):
        usual = endpoint.provider and endpoint_for(
            routing_kind(agent), agent.model, settings.providers
        )
        usually_sent = _credentials_sent(usual) if usual else []
        permissions += [permission for permission in sent if permission not in usually_sent]
    return permissions


def _credentials_sent(endpoint: Endpoint) -> list[str]:
    """Return a permission for each key and each source of headers that an endpoint gets."""
    names = [endpoint.key_env, *(f"the headers of {name}" for name in endpoint.header_sources)]
    return [f"send {name} to {endpoint.base_url}" for name in names if name]


def price_permission(model: str, price: Price) -> str:
    """Return the permission to count a price against `--budget` and `--max-cost`."""
    parts = ", ".join(f"{key} ${usd}" for key, usd in asdict(price).items() if usd is not None)
    return f"price a million tokens of {model} at {parts}"


def task_permissions(task: Task) -> list[str]:
    """Return the permissions that a task needs, whether from a folder or from a ledger."""
    permissions = [
        *environment_permissions(task.environment),
        *container_permissions(task),
        *port_permissions(task),
    ]
    if separate := task.verifier_task:
        more = [*environment_permissions(separate.environment), *container_permissions(separate)]
        permissions += [permission for permission in more if permission not in permissions]
    service = task.verifier and task.verifier.service
    if service and service.external and service.token_env and service.token_env in os.environ:
        permissions.append(pass_permission(service.token_env))
    if task.history and os.path.exists(task.history.git_dir):
        permissions.append(history_permission(task.history))
    return permissions


def environment_permissions(environment: Environment) -> list[str]:
    """Return the permissions for an environment's hosts, paths, variables, mount and image."""
    permissions = [f"reach {host}" for host in environment.allow_hosts]
    permissions += [f"read {environment.share_root}/{name}" for name in environment.share]
    permissions += map(pass_permission, environment.pass_env)
    # A task file cannot hold such values, but a stored task can. A container's workspace path and
    # image are written into a Dockerfile.
    if mount := environment.mount:
        is_plain = mount.startswith("/") and ".." not in PurePosixPath(mount).parts
        if not is_plain or (environment.container and re.search(r'[\n"$\\]', mount)):
            permissions.append(f"put its workspace at {mount!r}")
    if environment.container and not re.fullmatch(r"\w[\w.:/@-]*", environment.image or ""):
        permissions.append(f"use the image {environment.image!r}")
    return permissions


def container_permissions(task: Task) -> list[str]:
    """Return the permissions for a container task's hosts and its image build."""
    container = task.environment.container
    roles = [container.agent, container.solution] if container else []
    roles += [task.verifier.role] if task.verifier and task.verifier.role else []
    hosts = dict.fromkeys(host for role in roles for host in role.hosts)
    permissions = [f"reach {'any host' if host == '*' else host}" for host in hosts]
    return [*permissions, BUILD_IMAGE] if container and container.is_built else permissions


def port_permissions(task: Task) -> list[str]:
    """Return the permissions for a verifier to reach an external service on the host."""
    service = task.verifier and task.verifier.service
    if not (service and service.external):
        return []
    urls = dict.fromkeys((service.base_url, service.readiness_url))
    return [f"reach {url} on this machine" for url in urls if url]


def history_permission(history: History) -> str:
    """Return the permission to copy a repository's history into a workspace."""
    is_hash = re.fullmatch(r"[0-9a-f]+", history.commit)  # anything else could be a git option
    commit = "" if is_hash else f" at {history.commit!r}"
    return f"read the git history in {history.git_dir}{commit}"


def output_permissions(root: Path, task_folder: Path) -> list[str]:
    """Return the permission to write results to `root`, if it is outside the task's folder."""
    return [] if root.is_relative_to(task_folder) else [f"write results to {root}"]


def record_permissions(record: TrialRecord, root: Path) -> list[str]:
    """Return the permission to write to a trial's folder, if it links out of the root."""
    return output_permissions((root / record.dir).resolve(), root)
