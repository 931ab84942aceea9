"""Builds the images that container tasks start from, and tags and prunes candidates' images."""

import asyncio
import json
import os
import re
import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bakeoff.core.candidate import Tree
from bakeoff.core.errors import InfrastructureError, UsageError
from bakeoff.core.isolation import Policy
from bakeoff.core.task import Task
from bakeoff.sandbox.container.images import Engine, Image, engines
from bakeoff.storage import Store
from bakeoff.storage.folders import open_to_all
from bakeoff.workspaces.scratch import Scratch, key_of
from bakeoff.workspaces.workspace import on_disk

_VARIABLE_PREFIX = "BAKEOFF_ENV_"
_REFERENCE = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")
REPOSITORY = "localhost/bakeoff-candidate"


@dataclass(frozen=True)
class StartImage:
    """The image that a task names, and the image that its trials start from."""

    source: Image
    """The task's own image, as it was pulled or built."""
    image: Image
    """`source` with the work directory and the log folders that tasks expect."""


class StartImages:
    """Builds each task's starting image once. A failure is remembered, and not retried."""

    def __init__(self, store: Store, scratch: Callable[[], Scratch]) -> None:
        self._store, self._scratch = store, scratch
        self._made: dict[str, StartImage | InfrastructureError] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def of(self, task: Task, engine: Engine) -> StartImage:
        """Return a task's starting image, pulling and building it on first use."""
        key = key_of(task.base, repr(task.environment))
        async with self._locks[key]:
            if key not in self._made:
                try:
                    self._made[key] = await self._make(task, engine)
                except InfrastructureError as error:
                    hint = f"fix {task.environment.image}, or the engine's network, and run again"
                    message = f"{task.id}: {error.message}"
                    self._made[key] = InfrastructureError(message, hint, error.detail)
        if isinstance(made := self._made[key], InfrastructureError):
            raise made
        return made

    async def _make(self, task: Task, engine: Engine) -> StartImage:
        environment, files = task.environment, self._store.tree(task.base)
        assert environment.container and environment.image
        seconds = environment.container.build_seconds
        if environment.container.is_built:
            folder = await self._context([task.base], partial(self._extract, files))
            source = await engine.build(folder, network=True, timeout=seconds)
        else:
            source = await engine.image(environment.image)
        workdir = environment.mount or source.workdir
        fill = partial(self._write_context, source, workdir, {} if "Dockerfile" in files else files)
        folder = await self._context([task.base, source.digest, source.name, workdir], fill)
        return StartImage(source, await engine.build(folder, network=False, timeout=seconds))

    async def _context(self, inputs: list[str], fill: Callable[[Path], None]) -> Path:
        """Return a cached build context, calling `fill` to create it if it is missing."""

        def cached() -> Path:
            return self._scratch().cached(
                key_of("context", inputs), lambda entry: fill(entry / "build")
            )

        return await on_disk(cached, "prepare the build") / "build"

    def _extract(self, files: Tree, folder: Path) -> None:
        self._store.extract(files, folder)
        open_to_all(folder)

    def _write_context(self, source: Image, workdir: str, files: Tree, folder: Path) -> None:
        """Write the build context that adds the work directory and log folders to an image.

        The build only copies files, so it runs none of the task's code and needs no trust.
        """
        self._extract(files, folder / "files")
        for name in ("agent", "artifacts", "verifier"):
            (folder / "logs" / name).mkdir(parents=True)
        open_to_all(folder / "logs", writable=True)
        (folder / "empty").mkdir(mode=0o755)
        copies = [("logs", "/logs"), *(("empty", volume) for volume in source.volumes)]
        copies += [("files", workdir)] if files else []
        lines = [f"# {source.digest}", f"FROM {source.name}", f'WORKDIR "{workdir}"']
        lines += [f"COPY {json.dumps(pair)}" for pair in copies]
        (folder / "Dockerfile").write_text("\n".join(lines))


def check_container(task: Task, policy: Policy) -> None:
    """Raise `UsageError` if a task needs more memory than allowed, or an unset variable."""
    container = task.environment.container
    assert container
    if 0 < policy.memory_mb < container.memory_mb:
        raise UsageError(
            f"{task.id} needs {container.memory_mb:,} MB of memory, and the cap is "
            f"{policy.memory_mb:,} MB",
            "raise memory_mb under [sandbox]",
        )
    roles = (container.solution, task.verifier and task.verifier.role)
    for env in (task.environment.env, *(role.env for role in roles if role)):
        resolve_variables(env, task)


def resolve_variables(env: Mapping[str, str], task: Task) -> dict[str, str]:
    """Replace each value of the form `${NAME}` with the user's `BAKEOFF_ENV_NAME`.

    The user's own NAME is never read, so that trusting a task does not reveal their keys to it.
    """

    def value(text: str) -> str:
        if not (reference := _REFERENCE.fullmatch(text)):
            return text
        if (given := os.environ.get(_VARIABLE_PREFIX + reference[1], reference[2])) is None:
            hint = f"to give it a value, set {_VARIABLE_PREFIX}{reference[1]}"
            raise UsageError(f"{task.id} wants your variable {reference[1]}", hint)
        return given

    return {name: value(text) for name, text in env.items()}


def new_tag(store: Store, scratch_name: str | None) -> str:
    """Return a new tag for a candidate's image, and record in the store that it owns the tag.

    The record is a file, so it still holds after the store is moved.
    """
    tag = f"{key_of(scratch_name)}-{secrets.token_hex(8)}"
    (store.root / "images").mkdir(parents=True, exist_ok=True)
    (store.root / "images" / tag).touch()
    return f"{REPOSITORY}:{tag}"


async def prune_images(
    store: Store,
    digests: Collection[str] = (),
    scratch_names: Collection[str] = (),
    *,
    dry_run: bool = False,
) -> int:
    """Delete a store's images, and return how many were deleted.

    Images with one of `digests`, and those of the workspaces in `scratch_names`, are kept.
    """
    owned = {path.name: path for path in store.root.glob("images/*")}
    resumable, count = tuple(map(key_of, scratch_names)), 0
    for engine in engines() if owned else ():
        for tag, digest in (await engine.tags(REPOSITORY)).items():
            if tag in owned and digest not in digests and not tag.startswith(resumable):
                with suppress(InfrastructureError):  # a container is using it
                    if not dry_run:
                        await engine.call("rmi", f"{REPOSITORY}:{tag}")
                        owned[tag].unlink(missing_ok=True)
                    count += 1
    return count
