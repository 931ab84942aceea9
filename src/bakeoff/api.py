"""The Python API. Its arguments are named after the command line's flags.

The signatures repeat the request dataclasses so that type checkers can read them. A test fails if
the two differ.
"""

import asyncio
import functools
import logging
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeAlias, TypedDict, TypeVar, Unpack

from bakeoff.admin import history, lookup, running
from bakeoff.admin.requests import StopRequest, WatchRequest
from bakeoff.benchmark import run as benchmarks
from bakeoff.benchmark.backtest.run import backtest as backtest_command
from bakeoff.benchmark.compare import compare as compare_command
from bakeoff.benchmark.filters import Filters
from bakeoff.benchmark.predictions import export_predictions
from bakeoff.benchmark.report import read_report
from bakeoff.benchmark.requests import DEFAULT_ROOT, BacktestRequest, BenchRequest, CompareRequest
from bakeoff.benchmark.views import view
from bakeoff.core.agent import Actions
from bakeoff.core.errors import BakeoffError, UsageError
from bakeoff.core.observer import Observer
from bakeoff.core.outcomes import ExitStatus, Stop
from bakeoff.core.protocols import Agent, Attempt
from bakeoff.core.records import TrialRecord
from bakeoff.core.result import Result
from bakeoff.engine.flags import build_request, declared_options
from bakeoff.engine.options import Options
from bakeoff.racing.applying.apply import apply as apply_command
from bakeoff.racing.applying.undo import undo as undo_command
from bakeoff.racing.auto import auto
from bakeoff.racing.requests import ApplyRequest, AutoRequest, ReviseRequest
from bakeoff.racing.revision import revise as revise_command

__all__ = ["Agent", "Attempt", "BakeoffError", "ExitStatus", "Result", "Stop", "UsageError"]

P = ParamSpec("P")
T = TypeVar("T")
PathArgument: TypeAlias = str | PathLike[str]
Paths: TypeAlias = PathArgument | Sequence[PathArgument]
Names: TypeAlias = str | Sequence[str]
_log = logging.getLogger("bakeoff")


class Choices(TypedDict, total=False):
    """The keyword arguments that the commands share: fields of `Options`."""

    agents: Names
    models: Names
    custom: Mapping[str, Agent]
    reasoning: Names
    profile: str
    base_url: str
    actions: Actions
    steps: int
    wall: float
    timeout: float
    max_cost: float
    max_output_tokens: int
    request_timeout: float
    outage_wait: float
    budget: float
    max_parallel: int
    extra_context: Paths
    sandbox: str
    allow_hosts: Names
    trust: bool
    resume: str
    cwd: PathArgument


async def bench_async(
    tasks: Paths = (),
    *,
    task: Names = (),
    exclude_task: Names = (),
    limit: int | None = None,
    fair_only: bool = False,
    repeat: int | None = None,
    bench_root: PathArgument | None = None,
    dry_run: bool = False,
    regrade: bool = False,
    redo: str | None = None,
    verify_unsubmitted: bool = False,
    fail_under: float | None = None,
    executor: Literal["local", "ray"] = "local",
    ray_address: str | None = None,
    **choices: Unpack[Choices],
) -> Result:
    """Score agents on tasks, running only the missing trials. Bad input raises `UsageError`."""
    request = _request(BenchRequest, locals())
    options = _options({**choices, "executor": executor, "ray_address": ray_address})
    return await benchmarks.bench(request, options, _LoggingObserver())


async def backtest_async(
    root: PathArgument = DEFAULT_ROOT,
    *,
    strategy: Literal["all", "first", "cascade"] = "all",
    test_writers: Names = (),
    judges: Names = (),
    **choices: Unpack[Choices],
) -> Result:
    """Pick among a benchmark's candidates as a race would, and score that: `bakeoff backtest`."""
    request = _request(BacktestRequest, {**locals(), "verify_agents": judges})
    return await backtest_command(request, _options(choices), _LoggingObserver())


async def race_async(
    description: str | None = None,
    *,
    spec: PathArgument | None = None,
    judges: Names = (),
    test_writers: Names = (),
    repeat: int = 1,
    strategy: Literal["all", "first", "cascade"] | None = None,
    rounds: int = 1,
    apply: bool = False,
    require_evidence: bool = False,
    commit: bool = False,
    to_branch: str | None = None,
    **choices: Unpack[Choices],
) -> Result:
    """Race agents on the repository at `cwd`, verify, and optionally apply, as `bakeoff auto`."""
    request = _request(AutoRequest, {**locals(), "verify_agents": judges})
    return await auto(request, _options(choices), _LoggingObserver())


async def revise_async(
    run: str | None = None, *, feedback: str | None = None, **choices: Unpack[Choices]
) -> Result:
    """Have a race's agents improve their patches, as `bakeoff revise`. `agents` picks some."""
    request = _request(ReviseRequest, locals())
    return await revise_command(request, _options(choices), _LoggingObserver())


async def apply_async(
    run: str = "last",
    *,
    agent: str | None = None,
    commit: bool = False,
    to_branch: str | None = None,
    ignore_base_mismatch: bool = False,
    cwd: PathArgument = ".",
) -> Result:
    """Apply a race's patch, as `bakeoff apply` does. A refusal raises `BakeoffError`."""
    request = _request(ApplyRequest, locals())
    return await apply_command(request, _options({"cwd": cwd}), _LoggingObserver())


async def undo_async(*, cwd: PathArgument = ".") -> Result:
    """Revert the last apply, as `bakeoff undo` does. A refusal raises `BakeoffError`."""
    return await undo_command(_options({"cwd": cwd}), _LoggingObserver())


def load(
    root: Paths = DEFAULT_ROOT,
    id: str | None = None,
    *,
    task: Names = (),
    exclude_task: Names = (),
    agent: Names = (),
    exclude_agent: Names = (),
    all_versions: bool = False,
    by: str | None = None,
    out: PathArgument | None = None,
) -> Result:
    """Return the trials of one or more roots with their statistics, as `bakeoff report`.

    Files are written only with `out`. With `id`, return only that run or trial.
    """
    filters, paths = _request(Filters, locals()), _paths(root)
    if len(paths) > 1 or filters.flags or by is not None or out is not None:
        if id is not None:
            raise UsageError("an id goes with one root and no other argument", "leave those out")
        return view(paths, filters, by, None if out is None else Path(out))
    (folder,) = lookup.roots(Path.cwd(), paths[0])
    if id is not None:
        return history.show(lookup.locate(Path.cwd(), id, bench_root=folder))
    return read_report(folder)


def watch(
    id: str = "last",
    *,
    agent: str | None = None,
    seconds: float = 0,
    bench_root: PathArgument | None = None,
    cwd: PathArgument = ".",
) -> Result:
    """Wait until a run or one of its agents ends, or for `seconds`, as `bakeoff watch` does."""
    return running.watch(Path(cwd).absolute(), _request(WatchRequest, locals()), running.Watcher())


def stop(
    id: str,
    *,
    agent: str | None = None,
    bench_root: PathArgument | None = None,
    cwd: PathArgument = ".",
) -> Result:
    """Stop one agent of a run, as `bakeoff stop` does. Call it from another thread or process."""
    return running.stop(Path(cwd).absolute(), _request(StopRequest, locals()))


def compare(
    base: PathArgument,
    new: PathArgument,
    *,
    fail_on_regression: bool = False,
    task: Names = (),
    exclude_task: Names = (),
    agent: Names = (),
    exclude_agent: Names = (),
    all_versions: bool = False,
) -> Result:
    """Compare two roots, as `bakeoff compare`. If nothing pairs, it raises `UsageError`."""
    return compare_command(_request(CompareRequest, locals()))


def import_swe_bench(
    file: PathArgument,
    out: PathArgument,
    *,
    repos: Mapping[str, PathArgument],
    task: Names = (),
    python: PathArgument | None = None,
    setup: str | None = None,
    test_command: str | None = None,
    images: bool = True,
) -> Result:
    """Write tasks, as `bakeoff tasks import swe-bench`. `repos` maps OWNER/NAME to a clone."""
    from bakeoff.benchmark import swe_bench

    request = swe_bench.ImportRequest(
        Path(file),
        Path(out),
        repos=[f"{name}={fspath(path)}" for name, path in repos.items()],
        task=[task] if isinstance(task, str) else task,
        python=fspath(python) if python else None,
        setup=setup,
        test_command=test_command,
        images=images,
    )
    return swe_bench.import_swe_bench(request, _LoggingObserver())


def predictions(
    agent: str,
    root: Paths = DEFAULT_ROOT,
    *,
    task: Names = (),
    exclude_task: Names = (),
    all_versions: bool = False,
) -> list[dict[str, str]]:
    """Return an agent's patches, as the records that `report --format swe-bench` prints."""
    filters = _request(Filters, locals())
    return list(export_predictions(_paths(root), filters, _log.warning).predictions)


def _paths(roots: Paths) -> list[Path]:
    if paths := [Path(roots)] if isinstance(roots, str | PathLike) else list(map(Path, roots)):
        return paths
    raise UsageError("the list of roots is empty", "name at least one folder of results")


def _blocking(function: Callable[P, Coroutine[Any, Any, Result]]) -> Callable[P, Result]:
    """Return a blocking version of an async function.

    It runs on its own thread, because a notebook's main thread already has an event loop.
    """

    @functools.wraps(function, assigned=("__doc__", "__module__", "__annotations__"))
    def call(*arguments: P.args, **keywords: P.kwargs) -> Result:
        loop = asyncio.new_event_loop()
        task = loop.create_task(function(*arguments, **keywords))

        def run() -> None:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(asyncio.wait([task]))

        with ThreadPoolExecutor(1) as thread:
            ended = thread.submit(run)
            try:
                ended.result()
            except KeyboardInterrupt:
                loop.call_soon_threadsafe(task.cancel)
                ended.result()
                raise
        return task.result()

    call.__name__ = call.__qualname__ = function.__name__.removesuffix("_async")
    return call


bench = _blocking(bench_async)
backtest = _blocking(backtest_async)
race = _blocking(race_async)
revise = _blocking(revise_async)
apply = _blocking(apply_async)
undo = _blocking(undo_async)


class _LoggingObserver(Observer):
    """Sends notices and finished trials to the `bakeoff` logger."""

    def notice(self, text: str) -> None:
        _log.warning(text)

    warning = notice

    def finished(self, record: TrialRecord) -> None:
        _log.info("%s: %s, %s", record.key, record.status, record.verdict.status)


def _request(model: type[T], arguments: Mapping[str, Any]) -> T:
    """Create a request from those arguments of an API function that are its options."""
    names = declared_options(model).keys() & arguments
    return build_request(model, {name: arguments[name] for name in names})


def _options(choices: Mapping[str, Any]) -> Options:
    return build_request(Options, {**choices, "cwd": Path(choices.get("cwd", ".")).absolute()})
