"""Installs the dependencies that a race's candidate adds, and says who caused a failed install."""

import asyncio
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from bakeoff.core.candidate import Candidate
from bakeoff.core.isolation import Completed, SandboxExtras
from bakeoff.core.outcomes import Owner
from bakeoff.core.task import Task
from bakeoff.core.text import one_line
from bakeoff.verify.result import FailureReason, VerifierFailure
from bakeoff.workspaces import Workspace, WorkspaceFactory
from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.ecosystems.installer import Install, ManifestChanges, TreeVersion
from bakeoff.workspaces.refusals import how_to_allow

_TIMEOUT_SECONDS = 900
REGISTRY_ERROR = re.compile(
    r"(?i)bakeoff: cannot reach|connection (?:refused|reset|broken|failed)|timed out|"
    r"\bE(?:CONN[A-Z]+|TIMEDOUT|NOTFOUND|AI_AGAIN)\b|tunnel (?:error|connection failed)|"
    r"could not (?:connect|resolve host|reach host|fetch specs)|certificate verif|"
    r"bad gateway|service unavailable|internal server error|too many requests|unauthorized|"
    r"\b403 (?:forbidden|client error)|"
    r"(?:\bE|FETCH_|status(?: code)?:? |error |got |many )(?:40[13]|429|50[0-4])\b"
)
"""What installers print when a registry is down, or wants a login."""


@dataclass(frozen=True)
class CandidateInstalls:
    """The installs that one candidate needs before it is checked."""

    factory: WorkspaceFactory
    task: Task
    changes: ManifestChanges
    installs: Sequence[Install]

    @classmethod
    async def find(
        cls, factory: WorkspaceFactory, task: Task, candidate: Candidate
    ) -> "CandidateInstalls":
        """Ask each ecosystem what the candidate's changes to manifests make it install."""
        store, shared = factory.store, await factory.shared_paths(task)

        def find() -> CandidateInstalls:
            base = store.tree(task.base)
            before, after = TreeVersion(store, base), TreeVersion(store, candidate.applied_to(base))
            changes = ManifestChanges(before, after, candidate.changed.keys(), shared)
            return cls(factory, task, changes, _find_installs(changes))

        return await asyncio.to_thread(find)

    async def run(self, workspace: Workspace) -> dict[str, str]:
        """Install into a workspace, and return the variables that its checks need.

        Raise `VerifierFailure` if an install fails.
        """
        env: dict[str, str] = {}
        for install in self.installs:
            done, refused, exported = await self._run(workspace, install)
            if done.exit_code:
                raise await self._failure(install, done, refused)
            env |= exported
        return env

    async def _run(
        self, workspace: Workspace, install: Install
    ) -> tuple[Completed, list[str], dict[str, str]]:
        """Return an install's result, the hosts that it was refused, and its variables."""
        refused: list[str] = []

        async def note(host: str) -> None:
            refused.append(host)

        extras = SandboxExtras(hosts=await self.factory.registry_hosts())
        async with workspace.sandbox(extras, on_refused=note) as sandbox:
            env = {
                name: (await sandbox.run(f'printf %s "{value}"', timeout=60, split=True)).output
                for name, value in install.exports.items()
            }
            exports = "".join(f"export {name}={shlex.quote(env[name])}; " for name in env)
            command = f"cd {shlex.quote(f'./{install.folder}')} || exit; {exports}{install.command}"
            done = await sandbox.run(f"({command})", timeout=_TIMEOUT_SECONDS)
        return done, refused, env

    async def _failure(
        self, install: Install, done: Completed, refused: Sequence[str]
    ) -> VerifierFailure:
        """Return the failure of an install.

        The candidate is blamed only if neither the registry nor the machine explains it.
        """
        owner, hint = Owner.INFRASTRUCTURE, "run `bakeoff verify` again when the registry answers"
        if refused:
            cause = f"it was refused {one_line(', '.join(refused))}, which is not your registry"
            hint = f"if you trust it, {how_to_allow(refused)}"
        elif done.timed_out or REGISTRY_ERROR.search(done.output):
            cause = "it timed out" if done.timed_out else "the registry is down or wants a login"
        elif done.exit_code in (126, 127):
            cause, hint = "a program is missing", "install it, or add its folder to allow_read"
        elif await self._fails_on_base(install):
            cause, hint = "it fails on the starting tree too", "try it in `bakeoff shell`"
        else:
            owner, cause, hint = Owner.CANDIDATE, one_line(done.output.strip()[-200:]), ""
        message = f"{install.name} failed for {one_line(install.manifest)}: {cause}"
        return VerifierFailure(FailureReason.INSTALL_FAILED, owner, message, hint, done.output)

    async def _fails_on_base(self, install: Install) -> bool:
        """Return whether the same install also fails with the starting tree's manifest."""
        before, after = self.changes.before, self.changes.after
        paths = [path for path in self.changes.paths if path in before]
        undone = ManifestChanges(after, before, paths, self.changes.shared)
        same = [
            other
            for other in await asyncio.to_thread(_find_installs, undone)
            if (other.name, other.manifest) == (install.name, install.manifest)
        ]
        if not same:
            return False
        async with await self.factory.create(self.task) as workspace:
            done, _, _ = await self._run(workspace, same[0])
        return bool(done.exit_code)


def _find_installs(changes: ManifestChanges) -> list[Install]:
    return [
        install
        for ecosystem in ecosystems()
        for install in ecosystem.installer.find_installs(changes)
    ]
