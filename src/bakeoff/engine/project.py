"""Where one command works: its repository, its settings and the root that stores its results."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from bakeoff.config import (
    Settings,
    Stage,
    endpoint_for,
    find_repository,
    load_settings,
    select_agents,
)
from bakeoff.core.acp import routing_kind
from bakeoff.core.agent import AgentSpec
from bakeoff.core.candidate import Digest, Entry
from bakeoff.core.errors import UsageError
from bakeoff.core.files import MAX_CONTEXT_BYTES, read_bytes
from bakeoff.core.observer import Observer
from bakeoff.core.records import RunRecord
from bakeoff.core.trial import Trial
from bakeoff.core.url_keys import restore_keys
from bakeoff.engine.agent_changes import AgentChanges
from bakeoff.engine.options import Options
from bakeoff.engine.run import Run
from bakeoff.engine.spend import SpendMeter
from bakeoff.engine.trust import TrustCheck
from bakeoff.storage import PendingStore
from bakeoff.storage.ledger import Ledger, find
from bakeoff.storage.ledger.lock import RootLock


def require_repository(cwd: Path) -> Path:
    """Return the top folder of the git repository that holds `cwd`, or raise `UsageError`."""
    if not (repository := find_repository(cwd)):
        raise UsageError(f"{cwd} is not in a git repository", "go to one, or run `git init`")
    return repository


class Project:
    """One command's options, settings and stored results. It cannot start a sandbox; see `Runtime`.

    Creating a project locks its root against `prune`, until `close` or the end of a `with` block.
    Nothing is written under the root until the ledger is opened or the store is committed.
    """

    def __init__(
        self,
        options: Options,
        observer: Observer,
        root: Path | None = None,
        settings: Settings | None = None,
    ) -> None:
        """By default the root is `.bakeoff` in the repository."""
        self.options = options
        self.observer = observer
        self.settings = settings or load_settings(options.cwd)
        self.repository = self.settings.repository or options.cwd.resolve()
        """The top folder of the git repository. Outside a repository, the current folder."""
        self.root = (options.cwd / (root or self.repository / ".bakeoff")).resolve()
        self._resources = ExitStack()
        self._first_lock = RootLock(self.root, observer.notice)
        self._resources.enter_context(self._first_lock)
        self.store = PendingStore(self.root / "store")
        self.trust = TrustCheck(self.settings, options, observer, self.root)
        self.meter = SpendMeter(options.budget or 0, observer.warning)
        self.agent_changes = AgentChanges(observer.warning)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    @property
    def has_ledger(self) -> bool:
        return Ledger.exists(self.root)

    @cached_property
    def ledger(self) -> Ledger:
        """The root's ledger. First use creates the root, so check `has_ledger` to avoid that."""
        ledger = self._resources.enter_context(Ledger(self.root))
        # If the root is new, the first lock was on a temporary marker. Lock the folder instead.
        self._resources.enter_context(RootLock(self.root))
        self._first_lock.release()
        return ledger

    def select_agents(self, stage: Stage | None, options: Options | None = None) -> list[AgentSpec]:
        """Return the agents that the options name, or else those of the profile for `stage`."""
        options = options or self.options
        custom = [AgentSpec(name, "python") for name in options.custom]
        chosen = select_agents(
            self.settings,
            agents=options.agents,
            models=options.models,
            reasoning=options.reasoning,
            profile=options.profile,
            stage=None if custom else stage,
            base_url=options.base_url,
            actions=options.actions,
        )
        return custom + [self.trust.prices.priced(self._with_contents(agent)) for agent in chosen]

    def store_context(self, more: Mapping[str, Entry] | None = None) -> Digest | None:
        """Store the files of `--extra-context` and `more`. Return the value for `Task.context`."""
        tree = dict(more or {})
        for path in self.options.extra_context:
            data = read_bytes(self.options.cwd / path, MAX_CONTEXT_BYTES, "extra context")
            name = path.name if path.name not in tree else f"{len(tree)}-{path.name}"
            tree[name] = self.store.put_entry(data)
        return self.store.put_tree(tree) if tree else None

    def trials_to_resume(self, typed_id: str, *commands: str) -> tuple[RunRecord, list[Trial]]:
        """Return the run that `--resume` names and its trials, once the user trusts them.

        If the id names one trial, return only that trial, with its limits reset.
        """
        if not self.has_ledger:
            raise UsageError(f"there is nothing to resume in {self.root}", "leave out --resume")
        match = find(self.ledger, typed_id, *commands)
        if isinstance(match, RunRecord):
            run, records = match, self.ledger.records(match.id)
        else:
            run, records = self.ledger.first_run_of(match.id), [match]
        trials = [
            replace(
                self.ledger.trial(record),
                agent=self._with_current_endpoint(record.agent),
                limits=self.options.limits(record.limits),
                renewed=match is not run,
            )
            for record in records
        ]
        self.trust.require(
            (trial.task for trial in trials), (trial.agent for trial in trials), records
        )
        capped = any(trial.limits.max_cost_usd for trial in trials)
        agents = dict.fromkeys(trial.agent for trial in trials)
        priced = {agent: self.trust.prices.priced(agent, capped=capped) for agent in agents}
        return run, [replace(trial, agent=priced[trial.agent]) for trial in trials]

    @contextmanager
    def start_run(
        self,
        command: str,
        details: Mapping[str, Any] | None = None,
        again: RunRecord | None = None,
        *,
        quiet: bool = False,
    ) -> Iterator[Run]:
        """Add a run to the ledger, or reopen the earlier run `again`. End it with `Run.finish`.

        The observer is told when the run begins and ends, unless it is `quiet`.
        """
        observer = Observer() if quiet else self.observer
        with (
            self.ledger.running(command, details or {}, again) as record,
            Run(record, self.root, self.ledger, self.store, observer) as run,
        ):
            yield run

    def _with_contents(self, agent: AgentSpec) -> AgentSpec:
        """Return the agent with its variant's files in the store, once the user trusts them."""
        if not agent.variant:
            return agent
        from bakeoff.engine.variants.contents import store_variant
        from bakeoff.engine.variants.support import refuse_unsupported

        refuse_unsupported(agent)
        self.trust.require_variant(agent)
        return store_variant(self.store, agent, self.observer.warning)

    def _with_current_endpoint(self, agent: AgentSpec) -> AgentSpec:
        """Return a stored agent with its provider's endpoint taken from the current settings.

        A ledger may come with a cloned repository, so it must not decide where a provider's key
        is sent. A stored address is kept only if it was given with `--base-url`.
        """
        if agent.endpoint is None:
            return agent
        stored_url = restore_keys(agent.endpoint.base_url, agent.endpoint.url_keys)
        url = self.options.base_url or (None if agent.endpoint.provider else stored_url)
        endpoint = endpoint_for(routing_kind(agent), agent.model, self.settings.providers, url)
        if (cloud := agent.endpoint.cloud) and not (url or endpoint.cloud or endpoint.problem):
            message = f"{agent.name} ran on the cloud {cloud}, which nothing selects now"
            endpoint = replace(endpoint, problem=(message, "export the same variables as before"))
        return replace(agent, endpoint=endpoint)
