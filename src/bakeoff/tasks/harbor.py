"""Loads a task in Harbor's format: task.toml, instruction.md, environment/, tests/, solution/."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from bakeoff.config.schema import read_toml, validate
from bakeoff.core.candidate import Digest
from bakeoff.core.errors import UsageError
from bakeoff.core.task import (
    ArtifactPath,
    Container,
    Environment,
    HealthCheck,
    Role,
    SeparateEnvironment,
    Task,
    Verifier,
)
from bakeoff.core.text import one_line
from bakeoff.sandbox.hosts import parse_patterns
from bakeoff.tasks.folder import TaskFolder, read_instruction, snapshot
from bakeoff.tasks.harbor_schema import (
    Artifacts,
    ArtifactTable,
    HarborFile,
    HealthCheckTable,
    ImageTable,
)
from bakeoff.tasks.load import LoadedTask, UnsupportedTask
from bakeoff.tasks.metadata import labels_of
from bakeoff.tasks.schema import BenchTable

_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*\n)+\s*", re.IGNORECASE)
_ADDRESS_RANGE = re.compile(r"([\d.]+|[\da-f]*:[\da-f:.]*)/\d+", re.IGNORECASE)
_SCRIPTS = {"tests": "test.sh", "solution": "solve.sh"}
_USUAL_ARTIFACTS = "/logs/artifacts"
_VERIFIER_FOLDERS = ("/tests", "/logs/verifier")


def load_harbor(folder: TaskFolder) -> LoadedTask:
    """Load the task. Its starting tree is its environment/ folder, from which the image is made."""
    file = read_toml(folder.file, HarborFile, "task file")
    artifacts = _artifact_tables(folder, file)
    table = file.environment
    agent = Role(file.agent.user, {}, file.agent.hosts(table.usual_hosts))
    verifier_hosts = file.verifier.hosts((file.verifier.environment or table).usual_hosts)
    hosts = (*agent.hosts, *verifier_hosts)
    _refuse_unsupported(folder, file, artifacts, hosts)
    _check_hosts(folder, hosts)
    base = _files(folder, table)
    container = Container(
        is_built=not table.docker_image,
        build_seconds=table.build_timeout_sec,
        cpus=table.cpus,
        memory_mb=table.megabytes,
        health=_health(table.healthcheck),
        agent=agent,
        solution=Role(agent.user, file.solution.env, agent.hosts),
    )
    image = table.docker_image or "environment/Dockerfile"
    warnings = [*file.warnings(), *_ignored_files(folder)]
    separate = None
    if file.verifier.is_separate:
        paths = _artifact_paths(artifacts, warnings)
        separate = _separate_environment(folder, file, base, paths)
    tests = None
    if not _image_has_tests(folder, file) and not (tests := _scripts(folder, "tests", "test.sh")):
        raise folder.error("tests/test.sh is missing", "add it, and have it write a reward")
    seconds = 600 if file.verifier.timeout_sec is None else file.verifier.timeout_sec
    role = Role(file.verifier.user, file.verifier.env, verifier_hosts)
    # `harbor init` leaves the instruction empty, and such a task can already be checked.
    instruction = read_instruction(folder.path("instruction.md", "instruction"), may_be_empty=True)
    task = Task(
        id=folder.name,
        version="1",
        instruction=_CANARY.sub("", instruction),
        base=base,
        solution=_scripts(folder, "solution", "solve.sh"),
        verifier=Verifier("/tests/test.sh", "reward", tests, seconds, role=role, separate=separate),
        environment=Environment(
            env=table.env, mount=table.workdir, image=image, container=container
        ),
    )
    if not task.instruction.strip():
        warnings.append("instruction.md is empty, so only `reference` and `idle` can run")
    limits = BenchTable(wall_seconds=file.agent.timeout_sec)
    labels = labels_of((file.model_extra or {}).get("metadata"))
    distinct = tuple(dict.fromkeys(warnings))
    return LoadedTask(task, folder.root, limits, (folder.root,), distinct, labels)


def _refuse_unsupported(
    folder: TaskFolder, file: HarborFile, artifacts: Sequence[ArtifactTable], hosts: Sequence[str]
) -> None:
    """Raise `UnsupportedTask` if the task needs a feature of Harbor that Bakeoff lacks."""
    own = file.verifier.environment
    tables = [file.environment, *([own] if own else [])]
    contexts = ["environment"]
    if file.verifier.is_separate and not (own and own.docker_image):
        contexts.append("tests")
    needs = {
        "Docker Compose": any(artifact.service not in (None, "main") for artifact in artifacts)
        or any(any((folder.root / name).glob("docker-compose.y*ml")) for name in contexts),
        "several steps": file.steps,
        "GPUs": any(table.gpus for table in tables),
        "a TPU": any(table.tpu for table in tables),
        "Windows": any(table.os.strip().lower() != "linux" for table in tables),
        "MCP servers": file.environment.mcp_servers,
        "[[verifier.collect]]": file.verifier.collect,
    }
    names = [name for name, needed in needs.items() if needed]
    if ranges := [host for host in hosts if _ADDRESS_RANGE.fullmatch(host.strip())]:
        names.append(f'an address range in "allowed_hosts" ({ranges[0]})')
    if names:
        raise UnsupportedTask.of(folder, " and ".join(names))


def _ignored_files(folder: TaskFolder) -> Iterator[str]:
    """Yield a warning for each kind of file that Harbor reads and Bakeoff does not."""
    if any(any((folder.root / name).rglob(".harborignore")) for name in ("tests", "solution")):
        yield ".harborignore is not read, so the tests and the solution get the files that it lists"


def _image_has_tests(folder: TaskFolder, file: HarborFile) -> bool:
    """Return whether the verifier has an image of its own, which must contain /tests."""
    own = file.verifier.environment
    has_image = bool(own and own.docker_image) or (folder.root / "tests/Dockerfile").is_file()
    return file.verifier.is_separate and has_image


def _separate_environment(
    folder: TaskFolder, file: HarborFile, base: Digest, artifacts: tuple[ArtifactPath, ...]
) -> SeparateEnvironment:
    """Return a separate verifier's environment.

    Its image is the one that it names, or else tests/Dockerfile, or else the agent's starting one.
    """
    own = file.verifier.environment
    if own and own.docker_image:
        image, is_built, base = own.docker_image, False, folder.store.put_tree({})
    elif tests := _scripts(folder, "tests", "Dockerfile"):
        image, is_built, base = "tests/Dockerfile", True, tests
    else:
        image = file.environment.docker_image or "environment/Dockerfile"
        is_built = not file.environment.docker_image
    table = own or file.environment
    container = Container(is_built, file.environment.build_timeout_sec, table.cpus, table.megabytes)
    environment = Environment(env=table.env, mount=table.workdir, image=image, container=container)
    return SeparateEnvironment(base, environment, artifacts)


def _artifact_tables(folder: TaskFolder, file: HarborFile) -> list[ArtifactTable]:
    """Return the artifacts that a separate verifier gets, which always include the usual folder."""
    if not file.verifier.is_separate:
        return []
    tables = validate({"artifacts": file.artifacts}, Artifacts, folder.file).artifacts
    if any(table.source == _USUAL_ARTIFACTS for table in tables):
        return tables
    return [ArtifactTable(source=_USUAL_ARTIFACTS), *tables]


def _artifact_paths(
    tables: Sequence[ArtifactTable], warnings: list[str]
) -> tuple[ArtifactPath, ...]:
    """Return the paths to copy, and add to `warnings` those that are left out.

    Harbor collects artifacts in one folder, where the first of two that overlap is kept.
    """
    kept: list[ArtifactTable] = []
    for table in tables:
        warnings += table.warnings("artifacts")
        ignored = f'the artifact "{one_line(table.source)}" is ignored'
        place = table.destination or table.source
        first = next((old for old in kept if _overlap(place, old.destination or old.source)), None)
        if any(_overlap(table.source, path) for path in _VERIFIER_FOLDERS):
            warnings.append(f"{ignored}, as it could replace the tests or their reward")
        elif first is None:
            kept.append(table)
        elif first.exclude or not PurePosixPath(table.source).is_relative_to(first.source):
            warnings.append(f'{ignored}, as in Harbor: it overlaps "{one_line(first.source)}"')
    return tuple(ArtifactPath(table.source, table.exclude) for table in kept)


def _overlap(*paths: str) -> bool:
    """Return whether two paths are the same, or one is inside the other."""
    first, second = (PurePosixPath("/", path) for path in paths)
    return first.is_relative_to(second) or second.is_relative_to(first)


def _files(folder: TaskFolder, table: ImageTable) -> Digest:
    """Store environment/, and return its hash.

    No file is left out, because a Dockerfile may copy even a `.git`.
    """
    path = folder.path("environment", "folder")
    tree = folder.store.snapshot(path) if path.is_dir() else {}
    if not table.docker_image and not ("Dockerfile" in tree and tree["Dockerfile"].type == "file"):
        hint = 'add it as a plain file, or give "docker_image" in [environment]'
        raise folder.error("environment/Dockerfile is missing", hint)
    return folder.store.put_tree(tree)


def _scripts(folder: TaskFolder, name: str, required: str) -> Digest | None:
    """Store the folder `name` and return its hash, or None if it does not contain `required`."""
    path = folder.path(name, "folder")
    if not (path / required).is_file():
        return None
    tree = snapshot(folder.store, path)
    for file, entry in tree.items():
        # Copy what a link points to, since the task's other folders are absent where this runs.
        if entry.type == "link" and (real := folder.path(path / file, "link")).is_file():
            tree[file] = folder.store.put_entry(real.read_bytes(), real.stat().st_mode)
    if (script := _SCRIPTS[name]) in tree:
        tree[script] = folder.repair_script(tree[script], script)
    return folder.store.put_tree(tree)


def _health(table: HealthCheckTable | None) -> HealthCheck | None:
    if table is None:
        return None
    wait_seconds = table.start_period_sec + table.retries * table.interval_sec
    return HealthCheck(table.command, table.timeout_sec, wait_seconds)


def _check_hosts(folder: TaskFolder, hosts: tuple[str, ...]) -> None:
    try:
        parse_patterns(hosts)
    except UsageError as error:
        raise folder.error(f'in "allowed_hosts", {error.message}', error.hint) from None
