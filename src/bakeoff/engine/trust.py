"""Checks that the user trusts what a command is about to do, before it starts a process."""

import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from bakeoff.config import SETTINGS_NAME, Settings, endpoint_for, permissions, select_agents
from bakeoff.config.endpoints import refuse_keys
from bakeoff.config.trust import missing_permissions, record_trust, require_trust, trusted_files
from bakeoff.core.acp import routing_kind
from bakeoff.core.agent import AgentSpec
from bakeoff.core.errors import UsageError
from bakeoff.core.isolation import Policy
from bakeoff.core.observer import Observer
from bakeoff.core.records import TrialRecord
from bakeoff.core.task import History, Task
from bakeoff.core.trial import Trial
from bakeoff.core.usage import Price
from bakeoff.engine.options import Options
from bakeoff.engine.price_trust import PriceTrust
from bakeoff.sandbox import choose_backend
from bakeoff.storage import Store, ask_git, matches, run_git
from bakeoff.storage.git import split_paths
from bakeoff.tasks import LoadedTask, is_harbor, load_task, project_file, safe_name
from bakeoff.workspaces import WorkspaceFactory
from bakeoff.workspaces.ecosystems import ecosystems


def trusted_policy(settings: Settings) -> Policy:
    """Return the sandbox policy for a command that never prompts.

    That is the policy of all the settings if they are trusted, or else that of the user's own file.
    """
    needed = permissions.settings_permissions(settings)
    lacks_trust = any(missing_permissions(source, needed[source]) for source in needed)
    return (settings.own if lacks_trust else settings).policy


class TrustCheck:
    """Tracks the permissions that one command has, and asks the user for any others.

    It looks at what a task or an agent would do, so callers need not say where one came from. A
    permission that the settings, the flags and the loaded task files do not explain is assumed to
    come from the root's ledger, and the user is asked to trust that file.
    """

    def __init__(
        self, settings: Settings, options: Options, observer: Observer, root: Path | None = None
    ) -> None:
        self._settings = settings
        self._options = options
        self._observer = observer
        self._repository = settings.repository or options.cwd.resolve()
        self._root = root or self._repository / ".bakeoff"
        self._ledger = self._root / "ledger.db"
        self._pending = permissions.settings_permissions(settings)
        """By file, the permissions that are still to be checked."""
        self._granted: set[str] = set()
        self.prices = PriceTrust(settings, options, observer.warning, self._accept, self._ledger)
        self.external_service = False
        """Whether the user gave `--external-service`, which opens a service's port."""

    def add_task(self, loaded: LoadedTask) -> None:
        """Register a task that was loaded from a folder, so that the next `require` checks it."""
        if loaded.folder and (needed := self._needed_by(loaded)):
            self._pending[project_file(loaded.folder) or loaded.folder] = needed

    def allow(self, granted: Iterable[str]) -> None:
        """Grant, for this command, permissions that the user's own flags stand for."""
        self._granted.update(granted)

    def require(
        self,
        tasks: Iterable[Task] = (),
        agents: Iterable[AgentSpec] = (),
        records: Iterable[TrialRecord] = (),
    ) -> None:
        """Raise `UsageError` unless the user trusts the settings, loaded tasks and arguments."""
        tasks = list({id(task): task for task in tasks}.values())
        passed = [name for task in tasks for name in task.environment.pass_env]
        if passed := [*passed, *self._settings.workspace.pass_env]:
            refuse_keys(passed, self._settings.providers)
        self._require_files(self._pending)
        self._pending = {}
        needed: list[str] = []
        for task in tasks:
            needed += self._missing_for_task(task)
            if task.environment.share and task.environment.share_root == str(self._repository):
                links = [link for link in self._shared_links if link not in self._granted]
                self._require_files({self._repository / SETTINGS_NAME: links})
        for agent in dict.fromkeys(agents):
            needed += self._missing_for_agent(agent)
        for record in records:
            needed += permissions.record_permissions(record, self._root)
        self._require_files({self._ledger: sorted(set(needed) - self._granted)})

    def require_launch(self, agent: AgentSpec) -> None:
        """Like `require`, for an agent's CLI that is to run outside any sandbox."""
        for source, needed in permissions.launch_permissions(self._settings, agent).items():
            self._pending[source] = [*self._pending.get(source, ()), *needed]
        self.require()

    def require_variant(self, agent: AgentSpec) -> None:
        """Ask the user to trust what an agent's variant reads from outside the repository."""
        self._require_files(permissions.variant_permissions(self._settings, agent))

    def require_host_env(self) -> None:
        """Ask the user to trust `env`, for commands that are to run outside any sandbox."""
        self._require_files(permissions.host_env_permissions(self._settings))

    def policy(self) -> Policy:
        """Return the settings' sandbox policy, once the user trusts it."""
        self.require()
        return self._settings.policy

    async def open_factory(
        self, store: Store, policy: Policy, notify: Callable[[str], None], *, images: bool = False
    ) -> WorkspaceFactory:
        """Choose a sandbox backend, and return a factory that checks trust in every task."""
        self.require()
        backend = await choose_backend(policy, notify, images=images)
        return WorkspaceFactory(store, backend, policy, lambda task: self.require([task]), notify)

    def remember(self, trials: Sequence[Trial]) -> None:
        """Record these trials' permissions as trusted for the root, so resuming does not ask."""
        allowed: list[str] = []
        for task in {id(trial.task): trial.task for trial in trials}.values():
            missing = self._missing_for_task(task)
            allowed += [need for need in permissions.task_permissions(task) if need not in missing]
        for agent in dict.fromkeys(trial.agent for trial in trials):
            if not self._missing_for_agent(agent):  # a regrade does not check its agents
                allowed += permissions.agent_permissions(agent, self._settings)
            if agent.price and agent in self.prices.trusted_agents:
                allowed.append(permissions.price_permission(agent.model or "", agent.price))
        record_trust(self._ledger, allowed)

    def accept_settings(self) -> None:
        """Ask the user to trust the settings.

        With `--trust`, also accept their prices and the arguments of agents that run outside a
        sandbox, which are otherwise asked about only when used.
        """
        self.require()
        if not self._options.trust:
            return
        self.require_host_env()
        for name in self._settings.agents:
            with suppress(UsageError):  # an agent that is disabled or incomplete cannot start
                for agent in select_agents(self._settings, agents=[name]):
                    self.require_launch(agent)
                    self.require_variant(agent)
        for model, table in self._settings.prices.items():
            if source := self._settings.source_of("prices", model):
                price = Price(**table.model_dump())
                record_trust(source, [permissions.price_permission(model, price)])

    def _accept(self, source: Path, needed: Sequence[str]) -> bool:
        """Return whether `--trust` or the user grants a file these permissions."""
        return self._options.trust or self._observer.accept(source, needed)

    def _require_files(self, needed_by_file: Mapping[Path, Sequence[str]]) -> None:
        """Grant each file its permissions, or raise `UsageError` if the user does not."""
        for source, needed in needed_by_file.items():
            require_trust(source, needed, self._accept)
            self._granted.update(needed)

    def _needed_by(self, loaded: LoadedTask) -> list[str]:
        """Return the permissions to ask about for a loaded task.

        Its ports are granted without asking, because only `--external-service` can open them.
        """
        self.allow(ports := permissions.port_permissions(loaded.task))
        return [need for need in loaded.permissions if need not in ports]

    def _missing_for_task(self, task: Task) -> list[str]:
        """Return the task's permissions that were neither granted nor implied by the settings."""
        missing = [need for need in permissions.task_permissions(task) if need not in self._granted]
        if not missing:
            return []
        implied = [f"read {self._repository}/{name}" for name in self._settings.workspace.share]
        implied += map(permissions.pass_permission, self._settings.workspace.pass_env)
        if task.history:
            own = (History(git_dir, "0") for git_dir in self._own_git_dirs)
            implied += map(permissions.history_permission, own)
        if self.external_service:
            implied += permissions.port_permissions(task)
        for_container = permissions.container_permissions(task)
        if missing_permissions(self._ledger, for_container) and self._is_in_trusted_folder(task):
            implied += for_container
        return [need for need in missing if need not in implied]

    def _missing_for_agent(self, agent: AgentSpec) -> list[str]:
        """Return the agent's permissions that were neither granted nor implied by the settings."""
        settings = self._settings
        implied = [f"run {table.binary}" for table in settings.agents.values() if table.binary]
        implied += [f"run {program}" for program in permissions.acp_programs(settings).values()]
        if self._options.base_url and agent.endpoint:
            typed = endpoint_for(routing_kind(agent), agent.model, {}, self._options.base_url)
            implied.append(f"send {typed.key_env} to {typed.base_url}")
        needed = permissions.agent_permissions(agent, settings)
        return [need for need in needed if need not in implied and need not in self._granted]

    @cached_property
    def _shared_links(self) -> list[str]:
        """The permissions for committed links that `share` would follow out of the repository.

        Sharing follows a link to a dependency folder if the starting tree does not contain the
        link, which can be the case for a stored task.
        """
        repository, share = self._settings.repository, self._settings.workspace.share
        if not (repository and share):
            return []
        listing = run_git("ls-files", "-z", cwd=repository, user_config=True)
        shared = (path for path in split_paths(listing.stdout) if matches(path, share))
        links = (path for path in shared if (repository / path).is_symlink())
        targets = [
            Path(os.path.realpath(repository / path))
            for path in links
            if ecosystems().holds_dependencies(repository / path, path)
        ]
        return [f"read {path}" for path in targets if not path.is_relative_to(repository)]

    @cached_property
    def _own_git_dirs(self) -> list[str]:
        """A list with the git folder of the repository whose `.bakeoff` is the root, if any."""
        for repository in (self._repository, self._root.parent):
            if (repository / ".bakeoff").resolve() == self._root and (repository / ".git").exists():
                common = ask_git(repository, "rev-parse", "--git-common-dir")
                return [str((repository / common).resolve())]
        return []

    def _is_in_trusted_folder(self, task: Task) -> bool:
        """Return whether a stored container task equals one in a folder that the user trusted.

        The first release recorded a container's permissions only for the task's file, and not for
        the root that stores the task.
        """
        for file in self._trusted_files:
            if safe_name(file.parent.name) == task.id and is_harbor(file.parent):
                with tempfile.TemporaryDirectory() as scratch, suppress(UsageError):
                    loaded = load_task(file.parent, Store(Path(scratch)))
                    if loaded.task == replace(task, context=None):
                        return not missing_permissions(file, loaded.permissions)
        return False

    @cached_property
    def _trusted_files(self) -> list[Path]:
        return trusted_files()
