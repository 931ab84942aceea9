"""`make bench`: time Bakeoff and other harnesses (its peers), and print a Markdown table.

Everything runs offline, against a scripted model. Examples:

    make bench
    make bench ARGS="short wide --runs 5 --no-peers"
"""

import argparse
import compileall
import os
import platform
import subprocess
import sys
from pathlib import Path

from bakeoff.engine.local import cores
from benchmarks.compare import compare
from benchmarks.harnesses import PEERS, ROOT
from benchmarks.parts import PARTS
from tests.support.offline import enclosed, is_offline


def parse_arguments():
    parser = argparse.ArgumentParser("python -m benchmarks")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--runs", type=int, default=3, help="runs per median (default: 3)")
    parser.add_argument(
        "--no-peers", dest="peers", action="store_false", help="measure only Bakeoff"
    )
    parser.add_argument("--against", metavar="COMMIT", help="compare with an earlier commit")
    parser.add_argument(
        "--tiny", action="store_true", help="use tiny sizes, to test the benchmarks"
    )
    parser.add_argument(
        "--clone",
        type=Path,
        metavar="DIR",
        help="for mining: a clone whose tests run, by its full path (default: a generated one)",
    )
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}; choose from {', '.join(PARTS)}")
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    args.parts = [name for name in PARTS if name in args.parts or not args.parts]
    args.peers &= bool({"short", "long", "wide"}.intersection(args.parts))
    return args


def prepare(args):
    """Install the peers, and compile Bakeoff's bytecode, which an editable install does not do."""
    for installer, _ in PEERS.values() if args.peers else ():
        subprocess.run(["sh", installer], cwd=ROOT, check=True)
    compileall.compile_dir(ROOT / "src", quiet=2)


def describe_hardware():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{cores()} cores of {next(names, platform.machine())}, {memory:.0f} GB, "
        f"Linux {platform.release()}, Python {platform.python_version()}"
    )


def measure(args):
    assert is_offline()
    print(f"{describe_hardware()}; load {os.getloadavg()[0]:.1f} at the start.")
    print(
        f"Scripted model; medians of {args.runs}.",
        "Tiny sizes: these figures mean nothing." * args.tiny,
    )
    print("\n| Work | Measured | At most | Met |\n| --- | --- | --- | --- |", flush=True)
    for name in args.parts:
        for row in PARTS[name](args):
            print("|", " | ".join((*row, "", "")[:4]), "|", flush=True)


if __name__ == "__main__":
    args = parse_arguments()
    if args.against:
        compare(args.against, args.parts, args.runs, tiny=args.tiny)
    elif args.inside:
        measure(args)
    else:
        prepare(args)
        env = {name: value for name, value in os.environ.items() if name == "TMPDIR"}
        command = [sys.executable, "-m", "benchmarks", *sys.argv[1:], "--inside"]
        sys.exit(subprocess.call(enclosed(command, env), cwd=ROOT))
