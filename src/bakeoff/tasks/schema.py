"""The schema of a task's project.toml."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from bakeoff.config import key_variables
from bakeoff.config.schema import Amount, Count, Percentage, StringList, Table, Text
from bakeoff.config.tables import Services, Variable, VariableNames, Variables, http_url


def safe_name(text: str) -> str:
    """Return the text changed into a valid task id."""
    return re.sub(r"[^\w.+-]+", "-", text).strip(".-")[:60] or "task"


def _name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.+ -]*", text) or len(text.encode()) > 120:
        raise ValueError(
            "names a folder, so it should be up to 120 letters, digits, dots, dashes and spaces"
        )
    return text


def _not_a_key(name: str) -> str:
    if name in key_variables():
        raise ValueError("must not name a model's key")
    return name


def _loopback(url: str) -> str:
    if urlsplit(http_url(url)).hostname not in ("127.0.0.1", "localhost"):
        raise ValueError("should be on 127.0.0.1, where the candidate's service runs")
    return url.strip()


def _relative(path: str) -> str:
    if path.startswith(("/", "~")) or ".." in path.split("/") or not path.strip("./"):
        raise ValueError("should be a relative path that stays inside the workspace")
    return path


def _absolute(path: str) -> str:
    if not path.startswith("/") or ".." in path.split("/") or not path.strip("/"):
        raise ValueError("should be an absolute path such as /app")
    return path.rstrip("/")


def _sha256(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{64}", text):
        raise ValueError("should be a SHA-256, as `bakeoff tasks mine` wrote it")
    return text


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _without_blanks(checks: dict[str, str]) -> dict[str, str]:
    return {name: command for name, command in checks.items() if command.strip()}


Checks = Annotated[dict[str, Text], AfterValidator(_without_blanks)]
Name = Annotated[Text, AfterValidator(str.strip), AfterValidator(_name)]
Url = Annotated[Text, AfterValidator(_loopback)]
Relative = Annotated[Text, AfterValidator(_relative)]


class ProjectTable(Table):
    id: Name | None = None
    version: Name = "1"
    type: Annotated[Literal["brownfield", "greenfield"], BeforeValidator(_lower)] = "brownfield"
    instruction: Text = "instruction.md"
    workspace: Text = "workspace"
    snapshot: Annotated[Text, AfterValidator(_sha256)] | None = None

    @model_validator(mode="after")
    def _one_start(self) -> Self:
        if self.snapshot and "workspace" in self.model_fields_set:
            raise ValueError('has both "workspace" and "snapshot"')
        return self


class BenchTable(Table):
    """The task's defaults for `bench`. None leaves a value to the settings."""

    models: StringList = ()
    agents: StringList = ()
    reasoning: StringList = ()
    repeat: Annotated[Count, Field(ge=1)] | None = None
    output_root: Text | None = None
    """Absolute, once the task is loaded."""
    steps: Count | None = None
    wall_seconds: Amount | None = None
    command_timeout_seconds: Amount | None = None


class EnvironmentTable(Table):
    setup: Text | None = None
    share: StringList = ()
    allow_hosts: StringList = ()
    env: Variables = Field(default_factory=dict)
    pass_env: VariableNames = ()
    mount: Annotated[Text, AfterValidator(_absolute)] | None = None
    image: Text | None = None


class VerificationTable(Table):
    command: Text | None = None
    format: Annotated[Literal["json", "junit", "exit"], BeforeValidator(_lower)] = "json"
    timeout_seconds: Amount = 3600
    report: Relative | None = None
    pass_score: Percentage = 100
    protect: StringList | None = None
    undo_hooks: bool | None = None
    inline_tests: bool = False
    required: StringList = ()
    tests: Text | None = None
    setup: Text | None = None
    start: Text | None = None
    base_url: Url | None = None
    readiness_url: Url | None = None
    readiness_seconds: Amount = 60
    token_env: Annotated[Variable, AfterValidator(_not_a_key)] | None = None

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.start and not (self.base_url or self.readiness_url):
            raise ValueError('has "start", so it needs "base_url" or "readiness_url"')
        if self.required and self.format != "junit":
            raise ValueError('has "required", which needs format = "junit"')
        if self.tests and (self.required or self.format != "junit"):
            raise ValueError('has "tests", which needs format = "junit" and no "required"')
        if self.inline_tests and self.format == "json":
            raise ValueError('has "inline_tests", which needs format = "junit" or "exit"')
        for glob in self.protect or ():
            if glob.startswith(("/", "~")) or ".." in glob.split("/"):
                raise ValueError(f'protects "{glob}", which is not a path in the workspace')
        return self


class TestsFile(Table):
    """The file that "tests" in [verification] names."""

    fail_to_pass: Annotated[StringList, Field(min_length=1)]
    pass_to_pass: StringList = ()


class TemplatesTable(Table):
    bench: Text | None = None


class ExtensionsTable(Table):
    directories: StringList = ()


class ProjectFile(Table):
    project: ProjectTable = ProjectTable()
    bench: BenchTable = BenchTable()
    environment: EnvironmentTable = EnvironmentTable()
    services: Services = Field(default_factory=dict)
    verification: VerificationTable | None = None
    checks: Checks = Field(default_factory=dict)
    templates: TemplatesTable = TemplatesTable()
    extensions: ExtensionsTable = ExtensionsTable()
    metadata: dict[str, Any] = Field(default_factory=dict)
    """Free-form values for people and their scripts. They do not affect a trial."""
