"""What is measured. Each part yields rows: the work, what was found, and its target if any."""

from dataclasses import replace
from statistics import median

from benchmarks import finished_root
from benchmarks.harnesses import BAKEOFF, PEERS, Took, run, timed
from benchmarks.model import Workload

WORKLOADS = {
    "short": Workload(trials=1, steps=50),
    "long": Workload(trials=1, steps=500, output_bytes=4000),
    "wide": Workload(trials=200, steps=10, parallel=100, delay=1),
    "crowd": Workload(trials=1000, steps=10, parallel=1000, delay=5),
}


def short(asked):
    return _against_peers("short", asked, 0.2)


def long(asked):
    return _against_peers("long", asked, 0.25)


def wide(asked):
    work, took = _in_turns("wide", asked, asked.peers)
    yield from _times("wide", took)
    yield _against_model("wide", work, took["bakeoff"], 1.4)
    yield _held("wide: the driver's memory", took["bakeoff"].driver_mb, 150, " MB")


def crowd(asked):
    work, took = _in_turns("crowd", asked, peers=False, weigh=True)
    yield from _times("crowd", took)
    yield _against_model("crowd", work, took["bakeoff"], 1.5)
    yield _held("crowd: PSS a trial, with its sandbox", took["bakeoff"].trial_mb, 8, " MB")
    yield "crowd: trials that did every step", f"all {work.trials:,}", "all", "yes"


def startup(asked):
    seconds = median(timed([BAKEOFF, "--help"]).seconds for _ in range(5 * asked.runs))
    yield _held("`--help`", seconds, 0.2, " s")


def rerun(asked):
    sizes = (20, 200) if asked.tiny else (1000, 10_000)
    found = [finished_root.measure(trials, asked.runs) for trials in sizes]
    (small, small_mb), (large, large_mb) = found
    yield f"a finished root of {sizes[0]:,} trials, again", f"{small:.2f} s, {small_mb:.0f} MB"
    yield _held(
        f"a finished root of {sizes[1]:,} trials, again ({large_mb:.0f} MB)", large, 3, " s"
    )
    yield _held("ten times the trials: times the time", large / small, 12)


def costs(asked):
    """From the differences between one trial, many that only submit, and many of ten steps."""
    trials, steps = 10 if asked.tiny else 300, 10
    works = (Workload(1, 0), Workload(trials, 0, 20), Workload(trials, steps, 20))
    one, bare, full = (_medians([run("bakeoff", it) for _ in range(asked.runs)]) for it in works)
    for whose, name in (("the driver's CPU", "driver_cpu"), ("CPU with sandboxes", "all_cpu")):
        start, many, most = (1000 * getattr(it, name) for it in (one, bare, full))
        yield f"{whose}: a command of one trial", f"{start:.0f} ms"
        yield f"{whose}: each further trial", f"{(many - start) / (trials - 1):.1f} ms"
        yield f"{whose}: each step", f"{(most - many) / (trials * steps):.2f} ms"
    yield f"disk for a trial of {steps} steps", f"{full.trial_disk_kb:.0f} kB"


def repository(asked):
    from benchmarks import large_repository

    found = large_repository.measure(600 if asked.tiny else 20_000, asked.runs)
    yield _held("8 agents in a large repository: of `git worktree add`", found.pop("ratio"), 0.5)
    yield from ((f"large repository: {name}", f"{value:g}") for name, value in found.items())


def gateway(asked):
    from benchmarks import gateway

    for size, added in gateway.measure(20 if asked.tiny else 200).items():
        name = f"the gateway adds, to a request of {size} (95th percentile {added['p95_ms']} ms)"
        yield _held(name, added["median_ms"], 5, " ms")


def report(asked):
    from benchmarks import report

    if not asked.tiny:  # it has one size
        yield from (
            (f"report: {name}", f"{it:g}") for name, it in report.measure(asked.runs).items()
        )


# A child's peak memory starts at its parent's, so the parts that grow this process come last.
PARTS = {
    part.__name__: part
    for part in (short, long, wide, crowd, startup, costs, rerun, repository, gateway, report)
}


def _against_peers(name, asked, most):
    _, took = _in_turns(name, asked, asked.peers)
    yield from _times(name, took)
    if asked.peers:
        faster = min(took[peer].seconds for peer in PEERS)
        yield _held(f"{name}: of the faster peer's time", took["bakeoff"].seconds / faster, most)


def _against_model(name, work, took, most):
    alone = work.model_seconds
    return _held(f"{name}: times the model's {alone:g} s", took.seconds / alone, most)


def _in_turns(name, asked, peers, **options):
    """Harnesses alternate, so that a machine whose speed drifts is as fair to each."""
    work = WORKLOADS[name]
    if asked.tiny:
        few = {"trials": min(work.trials, 4), "parallel": min(work.parallel, 4)}
        work = replace(work, steps=3, delay=work.delay / 10, **few)
    took = {harness: [] for harness in ("bakeoff", *(PEERS if peers else ()))}
    run("bakeoff", Workload(1, 1))  # compiles whatever an install by hand did not
    for _ in range(asked.runs):
        for harness, runs in took.items():
            runs.append(run(harness, work, **options))
    return work, {harness: _medians(runs) for harness, runs in took.items()}


def _medians(runs):
    return Took(*map(median, zip(*(vars(it).values() for it in runs), strict=True)))


def _times(name, took):
    for harness, it in took.items():
        cpu = f"driver {it.driver_cpu:.1f}, in all {it.all_cpu:.1f}, server {it.model_cpu:.1f}"
        yield f"{name}: {harness}", f"{it.seconds:.2f} s, {it.driver_mb:.0f} MB (CPU s: {cpu})"


def _held(name, value, most, unit=""):
    return name, f"{value:.3g}{unit}", f"{most:g}{unit}", "yes" if value <= most else "**no**"
