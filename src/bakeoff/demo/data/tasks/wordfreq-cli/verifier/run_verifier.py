"""Runs the candidate's command as a user would, and writes a `json` report."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

program = Path(os.environ["BAKEOFF_CANDIDATE"], "wordfreq.py")
sample = Path(tempfile.mkdtemp(), "sample.txt")
sample.write_text("Tea, tea; TEA and 2 cakes and jam")
CASES = [
    ("counts a file's top words", ["--top", "2", sample], "", (0, "3 tea\n2 and\n")),
    ("breaks ties by the alphabet", [], "pear fig", (0, "1 fig\n1 pear\n")),
    ("knows other alphabets", [], "Café café", (0, "2 café\n")),
    ("refuses a missing file", ["missing.txt"], "", (2, "")),
]


def check(name, arguments, text, expected):
    command = [sys.executable, "-X", "utf8", program, *arguments]
    try:
        ran = subprocess.run(command, input=text.encode(), capture_output=True, timeout=20)
        found = (ran.returncode, ran.stdout.decode(errors="replace"))
    except subprocess.TimeoutExpired:
        found = "a timeout"
    passed = program.exists() and found == expected
    return {"name": name, "passed": passed, "message": f"expected {expected}, found {found}"}


checks = [check(*case) for case in CASES]
percentage = 100 * sum(check["passed"] for check in checks) / len(checks)
score = {"percentage": percentage, "hardFailPassed": program.exists()}
report = {"version": 1, "score": score, "checks": checks}
Path(os.environ["BAKEOFF_REPORT"]).write_text(json.dumps(report))
