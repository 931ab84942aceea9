"""The parts of `make bench`. Each yields table rows: a label, a result, and any target.

`--against` matches rows by label, so a changed label cannot be compared with earlier commits.
"""

from dataclasses import replace
from statistics import median

from benchmarks import finished_root
from benchmarks.harnesses import BAKEOFF, PEERS, Measurement, run, timed
from benchmarks.model import Workload

WORKLOADS = {
    "short": Workload(trials=1, steps=50),
    "long": Workload(trials=1, steps=500, output_bytes=4000),
    "wide": Workload(trials=200, steps=10, parallel=100, delay=1),
    "crowd": Workload(trials=1000, steps=10, parallel=1000, delay=5),
}


def short(args):
    return _against_peers("short", args, 0.12)


def long(args):
    return _against_peers("long", args, 0.18)


def wide(args):
    work, results = _run_alternately("wide", args, args.peers)
    yield from _timing_rows("wide", results)
    yield _against_model("wide", work, results["bakeoff"], 1.4)
    yield _target_row("wide: the driver's memory", results["bakeoff"].driver_mb, 150, " MB")


def crowd(args):
    work, results = _run_alternately("crowd", args, peers=False, sample_memory=True)
    yield from _timing_rows("crowd", results)
    yield _against_model("crowd", work, results["bakeoff"], 1.5)
    yield _target_row("crowd: PSS a trial, with its sandbox", results["bakeoff"].trial_mb, 8, " MB")
    yield "crowd: trials that did every step", f"all {work.trials:,}", "all", "yes"


def startup(args):
    seconds = median(timed([BAKEOFF, "--help"]).seconds for _ in range(5 * args.runs))
    yield _target_row("`--help`", seconds, 0.2, " s")


def rerun(args):
    sizes = (20, 200) if args.tiny else (1000, 10_000)
    found = [finished_root.measure(trials, args.runs) for trials in sizes]
    (small, small_mb), (large, large_mb) = found
    yield f"a finished root of {sizes[0]:,} trials, again", f"{small:.2f} s, {small_mb:.0f} MB"
    yield _target_row(
        f"a finished root of {sizes[1]:,} trials, again ({large_mb:.0f} MB)", large, 3, " s"
    )
    yield _target_row("ten times the trials: times the time", large / small, 12)


def costs(args):
    """Estimate the CPU time of startup, of a trial and of a step.

    They follow from three workloads: one trial, many that only submit, and many of ten steps.
    """
    trials, steps = 10 if args.tiny else 300, 10
    works = (Workload(1, 0), Workload(trials, 0, 20), Workload(trials, steps, 20))
    one, bare, full = (_medians([run("bakeoff", work) for _ in range(args.runs)]) for work in works)
    for label, name in (("the driver's CPU", "driver_cpu"), ("CPU with sandboxes", "all_cpu")):
        start, no_steps, with_steps = (
            1000 * getattr(measured, name) for measured in (one, bare, full)
        )
        yield f"{label}: a command of one trial", f"{start:.0f} ms"
        yield f"{label}: each further trial", f"{(no_steps - start) / (trials - 1):.1f} ms"
        yield f"{label}: each step", f"{(with_steps - no_steps) / (trials * steps):.2f} ms"
    yield f"disk for a trial of {steps} steps", f"{full.trial_disk_kb:.0f} kB"


def repository(args):
    from benchmarks import large_repository

    found = large_repository.measure(600 if args.tiny else 20_000, args.runs)
    yield _target_row(
        "8 agents in a large repository: of `git worktree add`", found.pop("ratio"), 0.5
    )
    yield from ((f"large repository: {name}", f"{value:g}") for name, value in found.items())


def gateway(args):
    from benchmarks import gateway

    for size, added in gateway.measure(20 if args.tiny else 200).items():
        name = f"the gateway adds, to a request of {size} (95th percentile {added['p95_ms']} ms)"
        yield _target_row(name, added["median_ms"], 5, " ms")


def race(args):
    from benchmarks import race

    found = race.measure(args.runs, tiny=args.tiny)
    yield "a race of 3 agents: runs of the whole suite", f"{found.pop('ratio'):g}"
    yield from ((f"race: {name}", f"{value:g}") for name, value in found.items())


def mining(args):
    from benchmarks import mining

    found = mining.measure(args.clone, tiny=args.tiny)
    yield _target_row("mining: runs of the whole suite for a kept task", found.pop("ratio"), 2.5)
    yield from ((f"mining: {name}", f"{value:g}") for name, value in found.items())


def report(args):
    from benchmarks import report

    if not args.tiny:  # this benchmark has no tiny size
        yield from (
            (f"report: {name}", f"{value:g}") for name, value in report.measure(args.runs).items()
        )


# A child's peak memory starts at its parent's, so the parts that grow this process come last.
PARTS = {
    part.__name__: part
    for part in (
        *(short, long, wide, crowd, startup, costs, rerun),
        *(repository, race, mining, gateway, report),
    )
}


def _against_peers(name, args, target):
    _, results = _run_alternately(name, args, args.peers)
    yield from _timing_rows(name, results)
    if args.peers:
        faster = min(results[peer].seconds for peer in PEERS)
        yield _target_row(
            f"{name}: of the faster peer's time", results["bakeoff"].seconds / faster, target
        )


def _against_model(name, work, measured, target):
    alone = work.model_seconds
    return _target_row(f"{name}: times the model's {alone:g} s", measured.seconds / alone, target)


def _run_alternately(name, args, peers, **options):
    """Return a workload and each harness's median measurement of it.

    The harnesses alternate, so that a drift in the machine's speed affects them equally.
    """
    work = WORKLOADS[name]
    if args.tiny:
        few = {"trials": min(work.trials, 4), "parallel": min(work.parallel, 4)}
        work = replace(work, steps=3, delay=work.delay / 10, **few)
    results = {harness: [] for harness in ("bakeoff", *(PEERS if peers else ()))}
    run("bakeoff", Workload(1, 1))  # a warm-up, which also compiles any missing bytecode
    for _ in range(args.runs):
        for harness, runs in results.items():
            runs.append(run(harness, work, **options))
    return work, {harness: _medians(runs) for harness, runs in results.items()}


def _medians(runs):
    return Measurement(
        *map(median, zip(*(vars(measured).values() for measured in runs), strict=True))
    )


def _timing_rows(name, results):
    for harness, measured in results.items():
        yield (
            f"{name}: {harness}",
            f"{measured.seconds:.2f} s, {measured.driver_mb:.0f} MB "
            f"(CPU s: driver {measured.driver_cpu:.1f}, in all {measured.all_cpu:.1f}, "
            f"server {measured.model_cpu:.1f})",
        )


def _target_row(name, value, target, unit=""):
    """Return a row that says whether `value` is at most `target`."""
    return name, f"{value:.3g}{unit}", f"{target:g}{unit}", "yes" if value <= target else "**no**"
