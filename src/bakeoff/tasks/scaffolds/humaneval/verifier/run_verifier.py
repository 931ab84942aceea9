"""Runs the tests of one HumanEval problem on the candidate's function, in a child process."""

import json
import multiprocessing
import os
import runpy
from pathlib import Path

SECONDS = 30
problem = json.loads(Path(__file__).with_name("problem.json").read_bytes())
report_path = Path(os.environ["BAKEOFF_REPORT"])


def test(sender):
    # The helpers that some tests call come from the prompt, never from the candidate.
    tests, name = {}, problem["entry_point"]
    exec(problem["prompt"] + "\n" + problem["test"], tests)
    try:
        tests[name] = runpy.run_path(os.environ["BAKEOFF_CANDIDATE"] + "/solution.py")[name]
        tests["check"](tests[name])
    except BaseException as error:
        sender.send_bytes(f"{type(error).__name__}: {error}"[:1000].encode(errors="replace"))
    else:
        sender.send_bytes(b"passed")


receiver, sender = multiprocessing.Pipe(duplex=False)
child = multiprocessing.get_context("fork").Process(target=test, args=[sender])
child.start()
child.join(SECONDS)
child.kill()
message = receiver.recv_bytes().decode() if receiver.poll() else "it exited, or ran out of time"
passed = message == "passed"
report = {
    "version": 1,
    "score": {"percentage": 100 if passed else 0, "hardFailPassed": passed},
    "checks": [{"name": "check", "passed": passed, "message": message}],
}
report_path.write_text(json.dumps(report))
