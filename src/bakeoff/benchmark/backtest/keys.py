"""Hashes the inputs of a race's picks, so that stored work is reused only if they are unchanged."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bakeoff.benchmark.backtest.blind import BlindRace
from bakeoff.core.agent import AgentSpec
from bakeoff.core.candidate import digest_of
from bakeoff.core.hash_encodings import canonical_json
from bakeoff.core.trial import Trial
from bakeoff.core.version import VERSION
from bakeoff.engine.project import Project
from bakeoff.storage.changes import StartingDir
from bakeoff.storage.ledger.inputs import inputs_of, task_inputs
from bakeoff.workspaces.sharing import find_shared, fingerprint


@dataclass(frozen=True)
class Selection:
    """The test writers and judges of a backtest, and the keys under which work is stored."""

    project: Project
    writers: Sequence[AgentSpec] = ()
    judges: Sequence[AgentSpec] = ()
    rubric: str = ""
    _installed: dict[object, list[str]] = field(default_factory=dict)

    def writer_key(self, race: BlindRace, writer: AgentSpec) -> str:
        """Return the key of a test writer's trial. All the races on a task share that trial."""
        return _digest(_task(race), self._agent(race, writer))

    def judge_key(self, race: BlindRace, judge: AgentSpec) -> str:
        return _digest(self._evidence(race), self._agent(race, judge), self.rubric)

    def race_key(self, race: BlindRace) -> str:
        """Return the key of a race's stored picks. This blocks."""
        options = self.project.options
        return _digest(
            VERSION,
            self._evidence(race),
            [self.judge_key(race, judge) for judge in self.judges],
            race.lineups,
            ascii((self.project.settings.policy, options.sandbox, sorted(options.allow_hosts))),
            self._dependencies(race),
        )

    def _evidence(self, race: BlindRace) -> object:
        candidates = [
            (trial.id, trial.agent.key, trial.exit_status, trial.candidate, trial.message)
            for trial in race.records
        ]
        return _task(race), candidates, [self.writer_key(race, agent) for agent in self.writers]

    def _agent(self, race: BlindRace, agent: AgentSpec) -> object:
        return agent.key, inputs_of([Trial(race.task, agent)]), self.project.options.limits()

    def _dependencies(self, race: BlindRace) -> list[str]:
        """Return the fingerprints of the task's shared folders. They are cached across tasks."""
        environment, project = race.task.environment, self.project
        if (place := (environment.share_root, environment.share)) not in self._installed:
            start, denied = StartingDir(project.repository, {}), project.settings.policy.deny_read
            shared = find_shared(environment, start, denied, required_by=None)
            self._installed[place] = [fingerprint(folder) for folder in shared]
        return self._installed[place]


def _task(race: BlindRace) -> object:
    environment = race.task.environment
    reach = (environment.mount, environment.allow_hosts)
    return race.name, task_inputs(race.task), reach, list(race.task.checks.items())


def _digest(*values: object) -> str:
    return digest_of(canonical_json(values))[:20]
