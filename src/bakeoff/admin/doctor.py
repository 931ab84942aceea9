"""`doctor`: checks what is ready on this machine and says how to fix the rest."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bakeoff.admin.agent_checks import check_agents
from bakeoff.admin.check_runs import CheckRun, run_checks
from bakeoff.admin.findings import DoctorFinding
from bakeoff.admin.live_calls import LiveCall, call_each
from bakeoff.config import (
    SETTINGS_NAME,
    Settings,
    keys_path,
    load_settings,
)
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
        settings = load_settings(options.cwd, here=True)  # a repair may have written the file
        TrustCheck(settings, options, Observer()).require()  # it reports, and never prompts
        ecosystems()  # a broken plug-in stops every command that builds a workspace
        findings.append(
            DoctorFinding("settings", "ok", ", ".join(map(str, settings.files)) or "none")
        )
    except BakeoffError as error:
        findings.append(DoctorFinding.of_error("settings", error))
        settings = Settings()
    async with AsyncExitStack() as stack:
        sandbox, factory = await _check_sandbox(settings, options, stack)
        findings += [sandbox, _check_disk(settings)]
        observer.working("trying each agent")
        examined = await check_agents(settings, options, factory)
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
            findings.append(DoctorFinding.of_error("live", error))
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
        if not fix:
            yield DoctorFinding(name, "warning", problem, _FIX_HINT)
            continue
        try:
            repair()
        except OSError as error:
            yield DoctorFinding(name, "failed", f"{problem}: {error.strerror}", "check who owns it")
        else:
            yield DoctorFinding(name, "fixed", done)


class _Notices(Observer):
    """Collects notices in place of showing them, and never grants trust."""

    def __init__(self) -> None:
        self.texts: list[str] = []

    def notice(self, text: str) -> None:
        self.texts.append(text)


async def _check_sandbox(
    settings: Settings, options: Options, stack: AsyncExitStack
) -> tuple[DoctorFinding, WorkspaceFactory | None]:
    """Open a runtime on `stack`. Return a finding, and its workspace factory if it opened."""
    notices, root = _Notices(), Path(stack.enter_context(tempfile.TemporaryDirectory()))
    project = stack.enter_context(Project(options, notices, root, settings))
    try:
        factory = (await stack.enter_async_context(open_runtime(project))).workspaces
    except BakeoffError as error:
        return DoctorFinding.of_error("sandbox", error), None
    text = "; ".join(notice.removeprefix("sandbox: ") for notice in notices.texts)
    finding = DoctorFinding("sandbox", "warning" if text else "ok", text or factory.backend.name)
    return finding, factory


def _check_disk(settings: Settings) -> DoctorFinding:
    root = scratch_root(settings.policy)
    text = f"{(free := free_bytes(root)) / 1024 / MB:,.1f} GB free at {root}"
    if free < _LOW_DISK_BYTES:
        return DoctorFinding("disk", "warning", text, "run `bakeoff prune`, or set BAKEOFF_SCRATCH")
    return DoctorFinding("disk", "ok", text)
