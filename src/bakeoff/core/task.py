"""The values that describe a task. Its files are trees in a store, so any machine can run it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal
from urllib.parse import urlsplit

from bakeoff.core.candidate import Digest


@dataclass(frozen=True)
class Service:
    """A server that the candidate provides and the verifier sends requests to."""

    start: str | None = None
    base_url: str | None = None
    readiness_url: str | None = None
    readiness_seconds: float = 60
    token_env: str | None = None
    external: bool = False
    """Whether the user runs the service. The verifier may then reach its port on the host."""

    @property
    def ports(self) -> list[int]:
        return sorted({port_of(url) for url in (self.base_url, self.readiness_url) if url})


def port_of(url: str) -> int:
    """Return a URL's port, or the default port of its scheme."""
    parts = urlsplit(url)
    return parts.port or (443 if parts.scheme == "https" else 80)


@dataclass(frozen=True)
class Role:
    """The user, variables and hosts for the agent, solution or verifier of a container task."""

    user: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    hosts: tuple[str, ...] = ()


@dataclass(frozen=True)
class HealthCheck:
    """A command that must succeed before a container counts as ready."""

    command: str
    timeout_seconds: float
    patience_seconds: float
    """How long to keep retrying the command."""


@dataclass(frozen=True)
class Container:
    """The settings of a task in which the agent may change an image's whole file system.

    The task's base tree is then the image's build context, and not a workspace.
    """

    is_built: bool = False
    """Whether the image is built from the base tree's Dockerfile, and not pulled."""
    build_seconds: float = 0
    cpus: float = 0
    memory_mb: int = 0
    health: HealthCheck | None = None
    agent: Role = Role()
    solution: Role = Role()


@dataclass(frozen=True)
class WorkspaceService:
    """A server that the project's code needs, such as a database. Each sandbox has its own."""

    start: str
    ready: str | None = None
    """A command that succeeds once the server can be used."""
    port: int | None = None
    """Its port where the sandbox has a private network."""
    ready_seconds: float = 60


@dataclass(frozen=True)
class Environment:
    """The dependencies, variables and network access that a task's workspace needs."""

    setup: str | None = None
    share: tuple[str, ...] = ()
    """Globs under `share_root`. Each match appears at the same path in the workspace."""
    share_root: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    mount: str | None = None
    """The workspace's path inside the sandbox."""
    allow_hosts: tuple[str, ...] = ()
    image: str | None = None
    container: Container | None = None
    pass_env: tuple[str, ...] = ()
    """The names of the variables to copy from the user's environment. A task holds no value."""
    services: Mapping[str, WorkspaceService] = field(default_factory=dict)


@dataclass(frozen=True)
class ArtifactPath:
    """A file or folder that is copied from a candidate's image to the same path in a verifier's."""

    source: str
    exclude: tuple[str, ...] = ()
    """Patterns as for `tar --exclude`."""


@dataclass(frozen=True)
class SeparateEnvironment:
    """A container of the verifier's own, which gets nothing from the agent's but the artifacts."""

    base: Digest
    """The digest of its image's build context."""
    environment: Environment
    artifacts: tuple[ArtifactPath, ...] = ()


@dataclass(frozen=True)
class Verifier:
    """A command that scores a candidate. A race's check is a verifier too."""

    command: str
    format: Literal["json", "junit", "exit", "reward"] = "json"
    files: Digest | None = None
    """The digest of the verifier's files.

    For the `json` format they are the task folder without its solution. For the others they are
    written over a copy of the candidate's workspace.
    """
    timeout_seconds: float = 3600
    report: str | None = None
    pass_score: float = 100
    protect: tuple[str, ...] | None = ()
    """Globs of the files that are restored from the starting tree before verification.

    None means the usual test files, unless the task seems to require editing those.
    """
    required: tuple[str, ...] = ()
    setup: str | None = None
    service: Service | None = None
    undo_hooks: bool = False
    """Whether to undo changes to test-runner hooks, and distrust a runner that exits early."""
    fail_to_pass: tuple[str, ...] = ()
    """Tests that the change must fix. If there are any, they alone make the score."""
    pass_to_pass: tuple[str, ...] = ()
    """Tests that must keep passing. Breaking one is a hard failure."""
    role: Role | None = None
    """For the `reward` format, who runs the command."""
    separate: SeparateEnvironment | None = None
    """For the `reward` format, where the command runs. None means in the candidate's image.

    If the verifier has no `files`, this environment's image contains them.
    """
    inline_tests: bool = False
    """Whether a file that holds both source and tests keeps the candidate's source, and gets the
    tests of its version in `files`, or else of its starting version."""


@dataclass(frozen=True)
class History:
    """The git commit whose history a workspace gets, and the repository that holds it."""

    git_dir: str
    commit: str


@dataclass(frozen=True)
class Checkout:
    """The git state of the user's checkout when a race began, apart from files and commits."""

    uncommitted: tuple[str, ...] = ()
    excludes: tuple[str, ...] = ()
    """Ignore patterns from outside the starting tree. A later one overrules an earlier one."""
    settings: Mapping[str, str] = field(default_factory=dict)
    """The git settings that decide whether a file counts as changed."""
    attributes: str = ""
    """The text of `info/attributes`."""
    global_attributes: str = ""


@dataclass(frozen=True)
class Revision:
    """The earlier work from which one agent continues, and what it is asked to improve."""

    candidate: Digest
    prompt: str
    """The feedback and the failures. An agent that still has its session is sent only this."""
    history: Digest
    """The digest of the agent's events in all earlier rounds, as JSON lines."""


@dataclass(frozen=True)
class Task:
    """An instruction, the files to start from, and how to verify the result."""

    id: str
    version: str
    instruction: str
    base: Digest
    """The digest of the tree that the workspace starts with."""
    template: str | None = None
    """A template for the prompt, in which `{{task}}` stands for the instruction."""
    extensions: str = ""
    """Extra text that is appended to the prompt."""
    solution: Digest | None = None
    verifier: Verifier | None = None
    environment: Environment = Environment()
    context: Digest | None = None
    """The digest of read-only files that the agent finds at `$BAKEOFF_CONTEXT`."""
    history: History | None = None
    drop_ignored: bool = False
    """Whether to leave ignored files and tools' by-products out of the candidate."""
    checkout: Checkout | None = field(default=None, metadata={"hashed": False})
    from_working_tree: bool = field(default=False, metadata={"hashed": False})
    """The workspace is a copy of the user's working tree as it is now, as in a race.

    Its shared folders then match its code, a shared path that is missing is skipped, and a check
    that cannot start is a mistake in the settings.
    """
    revision: Revision | None = field(default=None, metadata={"hashed": False})
    """Set for one trial of a revised race. Its text is hashed as part of the prompt."""
    checks: Mapping[str, str] = field(default_factory=dict, metadata={"hashed": False})
    """The commands that a race on this task could run, by name. Only `backtest` uses them."""

    @property
    def verifier_task(self) -> "Task | None":
        """This task with its verifier's separate environment in place of its own, if it has one."""
        if not (separate := self.verifier and self.verifier.separate):
            return None
        return replace(self, base=separate.base, environment=separate.environment, context=None)

    @property
    def prompt(self) -> str:
        """The full text for the agent: the instruction in its template, and any extensions."""
        text = self.instruction
        if self.template is not None:
            text = substitute(self.template, {"task": text, "task_id": self.id})
        for addition in (self.extensions, self.revision and self.revision.prompt):
            text = f"{text.rstrip()}\n\n{addition}" if addition else text
        return text


def substitute(template: str, values: Mapping[str, str]) -> str:
    """Fill `{{name}}` in an untrusted template, in one pass. Other braces stay as they are."""
    return re.sub(r"\{\{\s*(\w+)\s*\}\}", lambda match: values.get(match[1], match[0]), template)
