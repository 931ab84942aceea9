"""The sandboxes, model clients and scheduler of one command.

with Project(options, observer) as project:
    agents = project.select_agents("run")
    async with open_runtime(project, [task], agents) as runtime:
        with project.start_run("run") as run:
            await runtime.run_trials(run, [Trial(task, agent) for agent in agents])
            return run.finish(Result("run", id=run.id))
"""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from bakeoff.agents.vendors import login_paths
from bakeoff.config import load_keys, split_values, user_settings_path
from bakeoff.core.agent import AgentSpec, Limits
from bakeoff.core.candidate import Candidate
from bakeoff.core.errors import UsageError
from bakeoff.core.isolation import Policy
from bakeoff.core.outcomes import Verdict
from bakeoff.core.records import TrialRecord
from bakeoff.core.task import Task
from bakeoff.core.trial import Trial
from bakeoff.engine.local import LocalExecutor
from bakeoff.engine.project import Project
from bakeoff.engine.run import Run
from bakeoff.engine.scheduler import Scheduler
from bakeoff.engine.trial_queue import OnEnded
from bakeoff.engine.variants.files import check_files
from bakeoff.engine.variants.preflight import check_servers
from bakeoff.llm import ModelHub
from bakeoff.storage.ledger.inputs import work_is_over
from bakeoff.verify import examine, verify
from bakeoff.verify.result import VerifierFailure, VerifierResult
from bakeoff.workspaces import WorkspaceFactory

if TYPE_CHECKING:
    from bakeoff.engine.cluster import Cluster


@asynccontextmanager
async def open_runtime(
    project: Project,
    tasks: Sequence[Task] = (),
    agents: Iterable[AgentSpec] = (),
    *,
    limits: Limits | None = None,
    hidden: Iterable[Path] = (),
) -> AsyncIterator["Runtime"]:
    """Check trust, choose a sandbox backend and yield the runtime. This spends nothing.

    Raises `UsageError` if one of the tasks or agents could not run. No sandbox can read the
    `hidden` paths, the stored results, the user's settings or the vendors' logins.
    """
    options, observer, agents = project.options, project.observer, list(dict.fromkeys(agents))
    project.trust.require(tasks, agents)
    policy = _sandbox_policy(project, hidden)
    async with ModelHub({}) as hub:
        if options.executor == "ray":
            # The nodes do the checking, so this machine needs no sandbox and no vendor's CLI.
            from bakeoff.engine.cluster import Cluster

            check_files(project.store, tasks, agents, project.settings.agents, observer.warning)
            hub.keys.update(load_keys(agents))
            async with aclosing(Cluster(project.store, hub, policy, observer)) as cluster:
                await cluster.open(options.ray_address, tasks, agents, limits or options.limits())
                yield Runtime(project, hub, cluster)
        else:
            if any(agent.endpoint for agent in agents):
                hub.preload()
            images = any(task.environment.image for task in tasks)
            factory = await project.trust.open_factory(
                project.store, policy, observer.notice, images=images
            )
            executor = LocalExecutor(factory, hub, observer.warning, options.custom)
            runtime = Runtime(project, hub, executor)
            await runtime.preflight(tasks, agents, limits)
            yield runtime


def _sandbox_policy(project: Project, hidden: Iterable[Path]) -> Policy:
    """Return the settings' policy, with the flags applied and the private paths denied."""
    policy, options = project.trust.policy(), project.options
    results = (project.root, project.repository / ".bakeoff")
    private = (*results, user_settings_path().parent, *login_paths(), *hidden)
    return replace(
        policy,
        backend=options.sandbox or policy.backend,
        allow_hosts=(*policy.allow_hosts, *split_values(options.allow_hosts)),
        deny_read=(*policy.deny_read, *map(str, private)),
    )


class Runtime:
    """Runs trials and checks in sandboxes. Get one from `open_runtime`.

    This is the only route from a task to a sandbox, and it checks trust in every task it is given.
    """

    def __init__(self, project: Project, hub: ModelHub, executor: "LocalExecutor | Cluster"):
        self.project = project
        self.hub = hub
        self.scheduler = Scheduler(project, executor)
        self._executor = executor

    @property
    def backend_name(self) -> str:
        """The name of the sandbox backend that trials run under."""
        return self._executor.backend_name

    @property
    def workspaces(self) -> WorkspaceFactory:
        """The factory for workspaces and sandboxes on this machine. A Ray runtime has none."""
        return self._local().factory

    async def preflight(
        self,
        tasks: Sequence[Task] = (),
        agents: Iterable[AgentSpec] = (),
        limits: Limits | None = None,
    ) -> None:
        """Raise `UsageError` if one of these tasks or agents could not run. This spends nothing.

        Call it for work that was not yet known when the runtime was opened.
        """
        agents = list(dict.fromkeys(agents))
        self.project.trust.require(tasks, agents)
        await self._local().check_tasks(tasks)
        self.hub.keys.update(load_keys(agents))
        await self._local().check_agents(agents, limits or self.project.options.limits())
        project = self.project
        check_files(project.store, tasks, agents, project.settings.agents, project.observer.warning)
        await check_servers(self.workspaces, tasks, agents)

    async def run_trials(
        self,
        run: Run,
        trials: Sequence[Trial],
        *,
        keyed: bool = False,
        regrade: bool = False,
        on_ended: OnEnded | None = None,
    ) -> list[TrialRecord]:
        """Add the trials to the run, run those that are unfinished, and return all their records.

        `keyed` and `regrade` are as for `Run.enroll`. `on_ended` is called as each trial ends.
        """
        trust, ledger = self.project.trust, self.project.ledger
        records, missing = await run.enroll(trials, keyed=keyed, regrade=regrade)
        if not missing:
            return records
        by_id = {record.id: record for record in records}
        agents = {trial.agent for trial in missing if not work_is_over(by_id[trial.id], trial)}
        trust.require(
            (trial.task for trial in missing), agents, (by_id[trial.id] for trial in missing)
        )
        trust.remember(missing)
        self.project.agent_changes.remember(records)
        self.hub.keys.update(load_keys(agents))
        await self.scheduler.run_trials(run, missing, by_id, regrade=regrade, on_ended=on_ended)
        by_id |= {trial.id: ledger.record(trial.id) for trial in missing}
        return [by_id[record.id] for record in records]

    async def verify(self, task: Task, candidate: Candidate) -> Verdict:
        """Run the task's verifier on a candidate, as one of the scheduler's jobs."""
        async with self.scheduler.job_slot():
            return await verify(self.workspaces, task, candidate)

    async def examine(
        self, task: Task, candidate: Candidate
    ) -> tuple[Verdict, VerifierResult | VerifierFailure]:
        """Like `verify`, but also return the verifier's run, which has each test's result."""
        async with self.scheduler.job_slot():
            return await examine(self.workspaces, task, candidate)

    def _local(self) -> LocalExecutor:
        if not isinstance(self._executor, LocalExecutor):
            raise UsageError("this needs a sandbox on this machine", "use --executor local")
        return self._executor
