"""Calls the candidate's service, which Bakeoff has started in a sandbox of its own."""

import json
import os
from http.client import HTTPConnection, HTTPException
from pathlib import Path


def call(path, body=None, token=os.environ["NOTES_TOKEN"]):
    connection = HTTPConnection(os.environ["BAKEOFF_BASE_URL"].removeprefix("http://"), timeout=10)
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    try:
        connection.request("POST" if body else "GET", path, body, headers)
        response = connection.getresponse()
        return (response.status, json.load(response)) if response.status < 300 else response.status
    except (OSError, HTTPException, ValueError) as error:
        return repr(error)


def check(name, found, expected):
    message = f"expected {expected}, found {found}"
    return {"name": name, "passed": found == expected, "message": message}


note = {"id": 1, "text": "milk"}
checks = [
    check("creates a note", call("/notes", '{"text": "milk"}'), (201, note)),
    check("reads it back", call("/notes/1"), (200, note)),
    check("knows a missing note", call("/notes/2"), 404),
    check("refuses broken JSON", call("/notes", "{"), 400),
    check("refuses a wrong token", call("/notes/1", token="guess"), 401),
]
percentage = 100 * sum(check["passed"] for check in checks) / len(checks)
score = {"percentage": percentage, "hardFailPassed": checks[-1]["passed"]}
report = {"version": 1, "score": score, "checks": checks}
Path(os.environ["BAKEOFF_REPORT"]).write_text(json.dumps(report))
