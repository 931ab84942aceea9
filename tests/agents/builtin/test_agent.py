"""The built-in agent in a real sandbox, through the installed command."""

import json
from pathlib import Path

from support.command import bakeoff

from bakeoff.scripted import SUBMIT, ScriptedServer, steps


def test_long_output_is_cut_but_never_a_submission():
    Path("work").mkdir()
    lines = "seq 20000"
    script = steps(
        "echo started; sleep 600",
        f"{lines}; echo {SUBMIT}; {lines}; false",
        f"{lines}; echo {SUBMIT}; {lines}",
    )
    with ScriptedServer(script) as server:
        flags = ["--model", "scripted", "--base-url", server.url, "--timeout", "2", "--json"]
        (row,) = bakeoff("bench", "-p", "work", "-t", "Count.", *flags).rows
    assert (row["exit_status"], row["steps"]) == ("Submitted", 3)
    assert row["prompt_tokens"] == sum(tokens.prompt for tokens in server.sent)
    first, timed_out, long = (request.last for request in server.requests)
    assert first.strip() == "Count."
    assert "timed out" in timed_out and "started" in timed_out
    assert len(long) < 16_100 and "cut" in long and long.endswith("20000")
    summary = json.loads(Path(row["dir"], "generation.json").read_text())["message"]
    assert summary.split() == [str(number) for number in range(1, 20_001)]
