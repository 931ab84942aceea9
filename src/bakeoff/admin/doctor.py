"""`doctor`: checks what is ready on this machine and says how to fix the rest."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from bakeoff.admin.check_runs import CheckRun, run_checks
from bakeoff.admin.findings import DoctorFinding
from bakeoff.admin.live_calls import LiveCall, call_each
from bakeoff.agents import preflight
from bakeoff.agents.vendors import find_program, read_version, resolve_access
from bakeoff.config import (
    SETTINGS_NAME,
    Settings,
    keys_path,
    load_keys,
    load_settings,
    select_agents,
    split_values,
)
from bakeoff.core.acp import preset_program
from bakeoff.core.agent import AGENTS, VENDORS, AgentSpec, Limits
from bakeoff.core.errors import BakeoffError
from bakeoff.core.files import MB
from bakeoff.core.observer import Observer
from bakeoff.core.result import Result
from bakeoff.core.text import count
from bakeoff.engine.first_use import init_on_first_use
from bakeoff.engine.options import Options
from bakeoff.engine.project import Project
from bakeoff.engine.runtime import open_runtime
from bakeoff.engine.trust import TrustCheck
from bakeoff.engine.variants.contents import check_variant
from bakeoff.llm import ModelHub
from bakeoff.storage import run_git
from bakeoff.storage.ledger.root import make_root
from bakeoff.workspaces import WorkspaceFactory
from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.scratch import free_bytes, scratch_root

_LOW_DISK_BYTES = 2048 * MB
_FIX_HINT = "run `bakeoff doctor --fix`"


@dataclass(frozen=True, kw_only=True)
class DoctorResult(Result):
    findings: Sequence[DoctorFinding]
    check_runs: Sequence[CheckRun] = ()
    """The runs of the repository's own checks. They do not affect the status."""
    live_calls: Sequence[LiveCall] | None = None
    """The calls of `--live`, or None without it. Their findings are among `findings`."""

    def _own_keys(self) -> dict[str, Any]:
        keys = {
            "checks": [finding.to_json() for finding in self.findings],
            "check_runs": [run.to_json() for run in self.check_runs],
        }
        if self.live_calls is not None:
            keys["live"] = [call.to_json() for call in self.live_calls]
        return keys


async def doctor(
    fix: bool, options: Options, observer: Observer, *, no_checks: bool = False, live: bool = False
) -> DoctorResult:
    """Run every check. A broken agent is only a warning unless the settings or a flag name it.

    No model is called, unless `live` is set.
    """
    findings = [_check_git()]
    try:
        settings = load_settings(options.cwd, here=True)
        findings += _repairs(settings, fix)
        settings = load_settings(options.cwd, here=True)
        TrustCheck(settings, options, Observer()).require()  # it reports, and never prompts
        ecosystems()  # a broken plug-in stops every command that builds a workspace
        findings.append(
            DoctorFinding("settings", "ok", ", ".join(map(str, settings.files)) or "none")
        )
    except BakeoffError as error:
        findings.append(_error_finding("settings", error))
        settings = Settings()
    async with AsyncExitStack() as stack:
        sandbox, factory = await _check_sandbox(settings, options, stack)
        findings += [sandbox, _check_disk(settings)]
        observer.working("trying each agent")
        examined = await _check_agents(settings, options, factory)
    findings += [finding for finding, _ in examined]
    calls: list[LiveCall] = []
    if live and factory:
        try:
            ready = [spec for _, spec in examined if spec and spec.endpoint]
            if not ready:
                hint = "fix an agent above, or name one with --agent or --model"
                raise BakeoffError("no agent is ready to call a model", hint)
            calls = await call_each(ready, settings, options, observer)
            findings += [finding for call in calls for finding in call.findings]
        except BakeoffError as error:
            findings.append(_error_finding("live", error))
    runs = [] if no_checks else await run_checks(settings, options, observer)
    failed = [finding.name for finding in findings if finding.status == "failed"]
    summary = BakeoffError(f"{count(len(failed), 'check')} failed: {', '.join(failed)}")
    return DoctorResult(
        "doctor",
        "failed" if failed else "succeeded",
        error=summary if failed else None,
        findings=findings,
        check_runs=runs,
        live_calls=calls if live else None,
    )


def _error_finding(name: str, error: BakeoffError, *, needed: bool = True) -> DoctorFinding:
    return DoctorFinding(name, "failed" if needed else "warning", error.message, error.hint)


def _check_git() -> DoctorFinding:
    if not shutil.which("git"):
        return DoctorFinding("git", "failed", "git is not installed", "install the package git")
    text = run_git("--version", cwd=Path("/")).stdout.decode(errors="replace")
    return DoctorFinding("git", "ok", text.strip().removeprefix("git version "))


def _repairs(settings: Settings, fix: bool) -> Iterator[DoctorFinding]:
    """Yield the problems that can be repaired, and with `fix` repair them.

    A repair only adds one of Bakeoff's files or tightens permissions, so it cannot lose data.
    """
    keys, repository = keys_path(), settings.repository
    repairs: list[tuple[str, str, str, Callable[[], None]]] = []
    if keys.exists() and keys.stat().st_mode & 0o077:
        problem, done = f"others can read {keys}", f"only you can read {keys} now"
        repairs.append(("keys", problem, done, lambda: keys.chmod(0o600)))
    if (
        repository
        and (home := repository / ".bakeoff").is_dir()
        and not (home / ".gitignore").exists()
    ):
        problem, done = f"git does not ignore {home}", f"git ignores {home} again"
        repairs.append(("results", problem, done, lambda: make_root(home)))
    if (
        repository
        and shutil.which("git")
        and not os.path.lexists(path := repository / SETTINGS_NAME)
    ):
        problem, done = f"there is no {path}", f"wrote {path}"
        repairs.append(("set-up", problem, done, lambda: init_on_first_use(repository, Observer())))
    for name, problem, done, repair in repairs:
        try:
            if fix:
                repair()
            yield (
                DoctorFinding(name, "fixed", done)
                if fix
                else DoctorFinding(name, "warning", problem, _FIX_HINT)
            )
        except OSError as error:
            yield DoctorFinding(name, "failed", f"{problem}: {error.strerror}", "check who owns it")


class _Notices(Observer):
    """Collects notices in place of showing them, and never grants trust."""

    def __init__(self) -> None:
        self.texts: list[str] = []

    def notice(self, text: str) -> None:
        self.texts.append(text)


async def _check_sandbox(
    settings: Settings, options: Options, stack: AsyncExitStack
) -> tuple[DoctorFinding, WorkspaceFactory | None]:
    notices, root = _Notices(), Path(stack.enter_context(tempfile.TemporaryDirectory()))
    project = stack.enter_context(Project(options, notices, root, settings))
    try:
        factory = (await stack.enter_async_context(open_runtime(project))).workspaces
    except BakeoffError as error:
        return _error_finding("sandbox", error), None
    text = "; ".join(notice.removeprefix("sandbox: ") for notice in notices.texts)
    finding = DoctorFinding("sandbox", "warning" if text else "ok", text or factory.backend.name)
    return finding, factory


def _check_disk(settings: Settings) -> DoctorFinding:
    root = scratch_root(settings.policy)
    text = f"{(free := free_bytes(root)) / 1024 / MB:,.1f} GB free at {root}"
    if free < _LOW_DISK_BYTES:
        return DoctorFinding("disk", "warning", text, "run `bakeoff prune`, or set BAKEOFF_SCRATCH")
    return DoctorFinding("disk", "ok", text)


async def _check_agents(
    settings: Settings, options: Options, factory: WorkspaceFactory | None
) -> list[tuple[DoctorFinding, AgentSpec | None]]:
    """Check the agents that the flags name, or else all. Return each one that is ready too."""
    listed = [name for profile in settings.profiles.values() for name in profile.agents]
    needed = [*settings.agents, *listed]
    disabled = {name for name, table in settings.agents.items() if not table.enabled}
    agents, models = split_values(options.agents), split_values(options.models)
    is_chosen = bool(agents or models)

    async def examine(name: str, *, is_model: bool) -> tuple[DoctorFinding, AgentSpec | None]:
        try:
            (spec,) = select_agents(
                settings,
                agents=[] if is_model else [name],
                models=[name] if is_model else [],
                base_url=options.base_url,
                actions=options.actions,
            )
            warnings: list[str] = []
            if spec.variant:
                check_variant(settings, spec, warnings.append)
                spec = replace(spec, variant=None)  # --live tests the way to the model alone
            description = await _check_agent(spec, factory, warnings.append)
            status: Literal["ok", "warning"] = "warning" if warnings else "ok"
            return DoctorFinding(f"agent {name}", status, description, "; ".join(warnings)), spec
        except BakeoffError as error:
            is_needed = is_chosen or (name in needed and name not in disabled)
            return _error_finding(f"agent {name}", error, needed=is_needed), None

    if not is_chosen:
        agents = list(dict.fromkeys([*VENDORS, *AGENTS.plugins(), *needed]))
    return await asyncio.gather(
        *(examine(name, is_model=False) for name in agents),
        *(examine(name, is_model=True) for name in models),
    )


async def _probe_acp(
    spec: AgentSpec, factory: WorkspaceFactory, warn: Callable[[str], None]
) -> str:
    """Start an ACP agent in an empty sandbox and describe it, or raise `BakeoffError`."""
    from bakeoff.agents.acp import AgentLaunch, probe

    launch = AgentLaunch.find(spec)
    with tempfile.TemporaryDirectory() as folder:
        async with factory.sandbox_in(Path(folder).resolve(), launch.mounts) as sandbox:
            try:
                return f"{await probe(sandbox, launch) or 'installed'}, speaks ACP"
            except BakeoffError as error:
                if preset_program(spec.command):
                    raise
                # Another command may need the workspace's files, an image or the gateway.
                warn(f"in an empty sandbox, {error.message}; {error.hint}")
                return "did not answer"


async def _check_agent(
    spec: AgentSpec, factory: WorkspaceFactory | None, warn: Callable[[str], None]
) -> str:
    """Check that an agent can start and return a description of it, or raise `BakeoffError`."""
    async with ModelHub(load_keys([spec])) as hub:
        await preflight(spec, hub, Limits(), warn)
        access = resolve_access(spec, hub, Limits()) if spec.kind in VENDORS else None
        endpoint = (access.spec if access else spec).endpoint
        if endpoint and not (access and access.login) and await hub.models(endpoint) is None:
            hint = f"set {endpoint.key_env or 'its key'} to a key that this endpoint takes"
            raise BakeoffError(f"{endpoint.base_url} refuses the key", hint)
    if spec.is_plugin:
        return f"the plug-in {spec.kind}"
    if not access:
        description = f"{endpoint.model} at {endpoint.base_url}" if endpoint else spec.kind
        if spec.kind == "acp" and factory:
            return await _probe_acp(spec, factory, warn) + (f", {description}" if endpoint else "")
        return description
    program, version = find_program(spec), None
    if factory:
        command, mounts = program.in_sandbox(in_image=False)
        with tempfile.TemporaryDirectory() as folder:
            async with factory.sandbox_in(Path(folder).resolve(), mounts) as sandbox:
                version = await read_version(sandbox, command)
    return f"{version or 'installed'} at {program.path}, using {access.source}"
