"""Runs the tests of one HumanEval problem on the candidate's function."""

import json
import os
import runpy
import signal
from pathlib import Path

SECONDS = 30


def out_of_time(*_):
    raise TimeoutError(f"no answer in {SECONDS} seconds")


def failure():
    problem = json.loads(Path(__file__).with_name("problem.json").read_bytes())
    name = problem["entry_point"]
    # The helpers that some tests call come from the prompt, never from the candidate.
    tests = {}
    exec(problem["prompt"] + "\n" + problem["test"], tests)
    signal.signal(signal.SIGALRM, out_of_time)
    signal.alarm(SECONDS)
    try:
        tests[name] = runpy.run_path(os.environ["BAKEOFF_CANDIDATE"] + "/solution.py")[name]
        tests["check"](tests[name])
    except BaseException as error:
        return f"{type(error).__name__}: {error}"
    finally:
        signal.alarm(0)
    return ""


message = failure()
report = {
    "version": 1,
    "score": {"percentage": 0 if message else 100, "hardFailPassed": not message},
    "checks": [{"name": "check", "passed": not message, "message": message}],
}
Path(os.environ["BAKEOFF_REPORT"]).write_text(json.dumps(report))
